package linear

import (
	"fmt"

	"github.com/anishathalye/porcupine"
	"github.com/mark3labs/mcp-go/mcp"
)

type verb string

const (
	get      verb = "get"
	journal  verb = "journal"
	renew    verb = "renew"
	answer   verb = "answer"
	cancel   verb = "cancel"
	complete verb = "complete"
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

// A reply is what a call saw. Each verb fills in only some fields.
type reply struct {
	missing bool
	refused bool // the task had ended
	status  mcp.TaskStatus
	version int64
	marks   string // of the writes that took effect, in order
}

// A task is the state of the sequential specification.
type task struct {
	status  mcp.TaskStatus
	version int64
	marks   string
	life    lifetime
}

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
	if c.verb == renew {
		if t.ended() {
			return t, reply{refused: true}
		}
		return t, reply{version: t.version}
	}
	t, missing := t.expiry(c, got)
	switch {
	case missing:
		return t, reply{missing: true}
	case c.verb == journal:
		return t, reply{marks: t.marks}
	case c.verb == get || c.verb == getLate:
	case t.ended():
		return t, reply{refused: true}
	default:
		t = t.after(c)
	}
	return t, reply{status: t.status, version: t.version, marks: t.marks}
}

// after returns an unfinished task as a write leaves it.
func (t task) after(c call) task {
	t.version++
	t.marks += c.mark
	switch c.verb {
	case cancel:
		t.status, t.life = mcp.TaskStatusCancelled, c.life
	case complete:
		t.status, t.life = mcp.TaskStatusCompleted, c.life
	}
	return t
}

// model makes a specification, which returns the right reply, into a model.
func model(step func(task, call, reply) (task, reply)) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return task{status: mcp.TaskStatusWorking, version: 1} },
		Step: func(state, input, output any) (bool, any) {
			next, want := step(state.(task), input.(call), output.(reply))
			return want == output.(reply), next
		},
		DescribeOperation: func(input, output any) string { return fmt.Sprintf("%+v → %+v", input, output) },
	}
}
