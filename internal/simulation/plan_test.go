package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A plan is all that a seed decides.
type plan struct {
	seed     uint64
	programs []*node
	faults   []fault
	settings
}

type settings struct {
	Processes int
	Encrypted bool
	// PageBytes is the most that the store gives of a journal at a time.
	PageBytes int
	// Each of these is zero if the tool lacks the option.
	After, ParkAfter, InputWait time.Duration
	Places                      int
	OnEnd                       bool
	// EndFaults are what befalls the first runs of each task's end function. With EndCulprit, every run of the first task's crashes.
	EndFaults  []endFault
	EndCulprit bool
	// Changes lets the two releases differ in their options and in the names of the tool and of some steps.
	Changes bool
	// Skew is how far the store's clock is ahead of the processes'.
	Skew time.Duration
	// Careless handlers take any error for a step's own, and go on.
	Careless bool
}

type endFault string

const (
	endFails   endFault = "fails"
	endPanics  endFault = "panics"
	endHangs   endFault = "hangs"
	endCrashes endFault = "crashes"
)

// A node is one piece of a generated handler.
type node struct {
	kind     kind
	id       int
	children []*node
	// takes is how long a step works or a sleep lasts, or until an answer or a signal comes.
	takes time.Duration
	// timeout, unless zero, is that of a context, an Await or each try of a Retry.
	timeout time.Duration
	// count is of turns, tries or signals, and failures of the tries that fail.
	count, failures int
	// variant picks among the ways of a kind.
	variant int
}

type kind string

const (
	sequence kind = "sequence"
	parallel kind = "parallel"
	loop     kind = "loop"
	branch   kind = "branch" // on what its first child learned
	race     kind = "race"   // its child, against a wait that only a cancel ends
	step     kind = "step"   // in a loop of the handler's own
	retry    kind = "retry"
	overrun  kind = "overrun" // a step or a sleep that outlasts its context
	sleep    kind = "sleep"
	question kind = "question"
	await    kind = "await" // signals that are sent while its child runs, or later
)

func (n *node) describe(out *strings.Builder, depth int) {
	fmt.Fprintf(out, "%*s%s %d: takes %v, timeout %v, count %d, failures %d, variant %d\n",
		2*depth, "", n.kind, n.id, n.takes, n.timeout, n.count, n.failures, n.variant)
	for _, child := range n.children {
		child.describe(out, depth+1)
	}
}

func (p *plan) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%+v\nfaults: %+v\n", p.settings, p.faults)
	for _, program := range p.programs {
		program.describe(&out, 0)
	}
	return out.String()
}

// A fault strikes the process that makes a certain write, or at a certain time one that
// runs a handler.
type fault struct {
	Kind  faultKind
	Write int
	At    time.Duration
	Lasts time.Duration
}

type faultKind string

const (
	crash       faultKind = "crash"
	crashAfter  faultKind = "crash after the commit"
	handOver    faultKind = "hand over"
	cutOff      faultKind = "cut off"
	stall       faultKind = "stall"
	outage      faultKind = "stall for all"
	deafen      faultKind = "deafen"
	loseReply   faultKind = "lose the reply"
	replyLate   faultKind = "reply late"
	arriveLate  faultKind = "arrive late"
	cancelATask faultKind = "cancel"
)

// A dice makes a plan. Times are on a coarse grid, so that things often happen at once.
type dice struct {
	*rand.Rand
	nodes int
}

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d *dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d *dice) millis(choices ...time.Duration) time.Duration {
	return pick(d, choices...) * time.Millisecond
}

func newPlan(seed uint64) *plan {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 0))}
	p := &plan{seed: seed, settings: settings{
		Processes: pick(d, 1, 2, 2, 3), Encrypted: d.oneIn(6), PageBytes: pick(d, 1, 600, 1<<20, 1<<20),
		After: d.millis(0, 0, 0, 0, 500), ParkAfter: d.millis(0, 0, 10, 500), InputWait: d.millis(0, 0, 0, 3000),
		OnEnd: d.oneIn(2), Changes: d.oneIn(3), Skew: d.millis(0, 0, 0, 60_000, -60_000, 1500, -1500), Careless: d.oneIn(3),
	}}
	for range pick(d, 0, 0, 1, 2) {
		p.EndFaults = append(p.EndFaults, pick(d, endFails, endFails, endFails, endPanics, endPanics, endCrashes, endCrashes, endCrashes, endCrashes, endHangs))
	}
	if p.After > 0 { // a crash would take the calls that are not tasks yet
		p.EndFaults = slices.DeleteFunc(p.EndFaults, func(f endFault) bool { return f == endCrashes })
	}
	p.EndCulprit = p.After == 0 && d.oneIn(20)
	tasks := pick(d, 1, 1, 1, 2)
	if d.oneIn(6) {
		p.Places = pick(d, 1, 1, 2)
		tasks = p.Places + 1
	}
	for range tasks {
		p.programs = append(p.programs, &node{kind: sequence, children: d.some(2+d.IntN(4-tasks), 2)})
	}
	for range 1 + d.IntN(5) {
		f := fault{
			Kind: pick(d, crash, crash, crashAfter, crashAfter, handOver, handOver, handOver, handOver,
				cutOff, stall, outage, deafen, loseReply, loseReply, replyLate, arriveLate, cancelATask),
			Lasts: d.millis(0, 100, 500, 2000, 12000, 25000),
		}
		if d.oneIn(3) {
			f.At = time.Duration(d.IntN(50)) * 100 * time.Millisecond
		} else {
			f.Write = 1 + d.IntN(d.nodes*2)
		}
		p.faults = append(p.faults, f)
	}
	return p
}

func (d *dice) some(n, depth int) (nodes []*node) {
	for range n {
		nodes = append(nodes, d.node(depth))
	}
	return nodes
}

func (d *dice) node(depth int) *node {
	d.nodes++
	n := &node{id: d.nodes, variant: d.IntN(60), takes: d.millis(0, 0, 100, 200, 500, 1000, 2000), count: 1}
	n.kind = pick(d, step, step, retry, overrun, sleep, question, question, question, await)
	if depth > 0 && !d.oneIn(3) {
		n.kind = pick(d, sequence, parallel, loop, loop, branch, race, step, step, step, retry, await)
		n.children = d.some(map[kind]int{sequence: 1, parallel: 1, branch: 2}[n.kind]+1, depth-1)
	}
	switch n.kind {
	case loop:
		n.count = 2
	case step, retry:
		n.count, n.failures = pick(d, 1, 2, 3), pick(d, 0, 0, 1, 2)
		if n.kind == retry && n.children == nil {
			n.timeout = d.millis(0, 500)
		}
	case overrun:
		n.timeout = d.millis(100, 1000)
	case question, await:
		n.timeout = d.millis(0, 0, 500, 1000)
		if n.kind == await && n.timeout == 0 {
			n.count = pick(d, 1, 2, 3)
		}
	}
	return n
}
