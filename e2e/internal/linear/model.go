package linear

import (
	"fmt"
	"strings"

	"github.com/anishathalye/porcupine"
	"github.com/mark3labs/mcp-go/mcp"
)

type verb string

const (
	get      verb = "get"
	journal  verb = "journal"
	renew    verb = "renew"
	step     verb = "step"
	write    verb = "write output"
	output   verb = "output"
	answer   verb = "answer"
	cancel   verb = "cancel"
	complete verb = "complete"
	// These are for the records that race for a key, a quota and places.
	create verb = "create"
	take   verb = "take a place"
	finish verb = "finish"
	erase  verb = "erase"
	next   verb = "next in line"
	count  verb = "count"
	// getLate is a get made when every brief retention is over.
	getLate verb = "get late"
)

// A lifetime says how long a task is kept once it has ended.
type lifetime string

const (
	lasting lifetime = "lasting" // longer than the check
	brief   lifetime = "brief"   // it may expire at any moment of the check
	none    lifetime = "none"
)

// A call is one operation on one task. Its mark tells its write from any other.
type call struct {
	verb verb
	mark string
	life lifetime // of cancel and complete
}

// offset is where a call writes output. Clients share offsets, so that the first must win.
func (c call) offset() int { return int(c.mark[1] - '0') }

// A reply is what a call saw. Each verb fills in only some fields.
type reply struct {
	missing bool
	refused bool // the task had ended, or there was no room
	status  mcp.TaskStatus
	version int64
	marks   string // of the writes that took effect, in order
	outcome string
}

// A task is the state of the sequential specification.
type task struct {
	status  mcp.TaskStatus
	version int64
	marks   string
	life    lifetime
	// Only a store shows the rest. Its journal has the marks of steps too, as a set: no reply
	// reveals their order at once, so the checker would try every one.
	journal, outcome string
	output           [callsPerClient]string
}

var newTask = task{status: mcp.TaskStatusWorking, version: 1}

func (t task) ended() bool { return t.status != mcp.TaskStatusWorking }

// expiry reports whether a task is missing, and its state afterwards. The model
// has no clock: a brief task expires when somebody first finds that it has, and
// must stay expired from then on.
func (t task) expiry(c call, got reply) (task, bool) {
	if t.life == brief && (got.missing || c.verb == getLate) {
		t.life = none
	}
	return t, t.life == none
}

// stepStore is the specification of a record in a Store.
func stepStore(t task, c call, got reply) (task, reply) {
	switch {
	case (c.verb == renew || c.verb == step) && t.ended():
		return t, reply{refused: true}
	case c.verb == renew:
		return t, reply{version: t.version}
	case c.verb == step:
		t.journal = withMark(t.journal, c.mark)
		return t, reply{}
	case c.verb == write:
		if !t.ended() && t.output[c.offset()] == "" {
			t.output[c.offset()] = c.mark
		}
		return t, reply{}
	}
	t, missing := t.expiry(c, got)
	switch {
	case missing:
		return t, reply{missing: true}
	case c.verb == journal:
		return t, reply{marks: t.journal}
	case c.verb == output:
		return t, reply{marks: strings.Join(t.output[:], "")}
	case c.verb == get || c.verb == getLate:
	case t.ended():
		return t, reply{refused: true}
	default:
		t = t.after(c)
	}
	return t, reply{status: t.status, version: t.version, marks: t.marks, outcome: t.outcome}
}

// after returns an unfinished task as a write leaves it.
func (t task) after(c call) task {
	t.version++
	t.marks, t.journal = t.marks+c.mark, withMark(t.journal, c.mark)
	switch c.verb {
	case cancel:
		t.status, t.life, t.outcome = mcp.TaskStatusCancelled, c.life, c.mark
	case complete:
		t.status, t.life, t.outcome = mcp.TaskStatusCompleted, c.life, c.mark
	}
	return t
}

// withMark adds to a set of marks.
func withMark(set, mark string) string { return sortedMarks(append(strings.Fields(set), mark)) }

// model makes a specification, which returns the right reply, into a model.
func model[S comparable](start S, step func(S, call, reply) (S, reply)) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, output any) (bool, any) {
			next, want := step(state.(S), input.(call), output.(reply))
			return want == output.(reply), next
		},
		DescribeOperation: func(input, output any) string { return fmt.Sprintf("%+v → %+v", input, output) },
	}
}
