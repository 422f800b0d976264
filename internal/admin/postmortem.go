package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A postmortem finds the failures that ended a task, so that its rerun can be given the rest of its
// journal. A failure that the handler got past must stay, or the rerun might take both the way that
// follows a success and the way that followed the failure.
//
// Call read with each entry, then blame, and then keeps with each entry again.
type postmortem struct {
	call      *task.StoredCall
	attempted bool

	failures []failure // in the journal's order
	// gotPast is how many of the failures came before the beginning of something that succeeded.
	gotPast int
	// ofEarlierAttempts is how many came before the attempt that is being read.
	ofEarlierAttempts int
	// failuresBefore holds how many came before each wait began, by the wait's ID or question key.
	failuresBefore map[string]int

	// closed holds the waits that ended, by ID or question key.
	closed map[string]bool
	// dropped holds what the rerun must meet anew: such waits, and the entry keys of steps and signals.
	dropped map[string]bool
	// keptEndings holds the IDs of the endings that are copied, whose verdicts go with them.
	keptEndings map[string]bool
}

// A failure is a step that failed, or a wait that came to nothing.
type failure struct {
	// key goes into dropped if the failure is blamed, as does signal, the ID of one that did not fit.
	key, signal string
	text        string
	at          time.Time
}

func (p *postmortem) read(e *task.Entry) {
	switch {
	case e.Call != nil:
		p.call = e.Call
	case e.Attempt != nil:
		p.attempted, p.ofEarlierAttempts = true, len(p.failures)
	case e.Wait != nil:
		lazymap.Put(&p.failuresBefore, cmp.Or(e.Wait.Key, e.Wait.ID), len(p.failures))
	case e.End != nil:
		p.readEnding(e.End)
	case e.Reply != nil:
		lazymap.Put(&p.closed, e.Reply.Key, true)
		if e.Reply.Answer != nil {
			p.waitSucceeded(e.Reply.Key)
		} else if !e.Reply.Superseded {
			p.failures = append(p.failures, failure{key: e.Reply.Key, at: e.Reply.At})
		}
	case e.Step != nil:
		// A step that was already under way at a failure does not show that the handler got past it.
		// Times are compared only within one attempt, since the earlier formats had a clock for each.
		before := len(p.failures)
		for before > p.ofEarlierAttempts && !e.Step.Began.IsZero() && e.Step.Began.Before(p.failures[before-1].at) {
			before--
		}
		p.gotPast = max(p.gotPast, before)
	}
}

func (p *postmortem) readEnding(end *task.Ending) {
	lazymap.Put(&p.closed, end.ID, true)
	switch {
	case end.Kind == task.KindRefusal: // a new task meets none
		lazymap.Put(&p.dropped, end.ID, true)
	case end.Error != nil && end.Kind == task.KindStep:
		p.failures = append(p.failures, failure{key: task.StepKey(end.Name), text: end.Error.Text, at: end.At})
	case end.Error != nil:
		p.failures = append(p.failures, failure{key: end.ID, signal: end.Signal, text: end.Error.Text, at: end.At})
	case end.Kind != task.KindRetry:
		p.waitSucceeded(end.ID)
	}
}

func (p *postmortem) waitSucceeded(key string) {
	before, recorded := p.failuresBefore[key]
	if !recorded { // it was over at once
		before = len(p.failures)
	}
	p.gotPast = max(p.gotPast, before)
}

// blame drops the failures that the handler did not get past. It also drops the last one that the
// task's message quotes, since a handler may note a failure, do more, and then return it.
func (p *postmortem) blame(message string) {
	foundQuoted := false
	for i, f := range slices.Backward(p.failures) {
		quoted := !foundQuoted && f.text != "" && strings.Contains(message, f.text)
		foundQuoted = foundQuoted || quoted
		if quoted || i >= p.gotPast {
			lazymap.Put(&p.dropped, f.key, true)
			lazymap.Put(&p.dropped, task.SignalKey(f.signal), true)
		}
	}
}

// keeps reports whether the rerun is given an entry.
func (p *postmortem) keeps(e *task.Entry) bool {
	ofDroppedStep := func(kind task.ActivityKind, name string) bool {
		return (kind == task.KindStep || kind == task.KindRetry) && p.dropped[task.StepKey(name)]
	}
	switch {
	case e.Wait != nil:
		key := cmp.Or(e.Wait.Key, e.Wait.ID)
		return p.closed[key] && !p.dropped[key] && !ofDroppedStep(e.Wait.Kind, e.Wait.Name)
	case e.End != nil:
		lazymap.Put(&p.keptEndings, e.End.ID, !p.dropped[e.End.ID] && !ofDroppedStep(e.End.Kind, e.End.Name))
		return p.keptEndings[e.End.ID]
	case e.Reply != nil:
		return !p.dropped[e.Reply.Key]
	case e.Signal != nil:
		return !p.dropped[e.Key()]
	case e.Verdict != nil:
		return p.keptEndings[e.Verdict.Of]
	}
	return e.Step != nil
}
