package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/async"
)

// A task is one call in one run, with the user and the service that it waits for.
type task struct {
	world   *world
	program *node
	ledger  *ledger
	// model is the same call in the run whose answers this one is to get, or nil.
	model *task

	// submitted is closed once id is known. It stays empty for a plain call.
	submitted chan struct{}
	id        string
	changed   async.Wakeup
	// last is the task when the run is over.
	last mcptasks.Detail

	mu        sync.Mutex
	cancelled bool
	// latest is its last attempt to begin. The world's lock guards it.
	latest  *attempt
	endRuns []*endRun
}

// An endRun is one call of the end function.
type endRun struct {
	status    mcp.TaskStatus
	steps     map[string]json.RawMessage
	succeeded bool
}

func (t *task) submit(p *process) {
	defer close(t.submitted)
	handle, err := p.client().Submit(context.WithValue(t.world.ctx, taskKey{}, t), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: p.tool}})
	if err != nil {
		t.ledger.failf("submit: %v", err)
	}
	t.id, t.last.Task = handle.ID, handle
	if t.id != "" {
		t.changed.Raise()
		t.world.actors.Go(t.follow)
	}
}

// follow is the user, who watches the task's progress and answers each question.
func (t *task) follow() {
	var reached float64
	for async.Sleep(t.world.ctx, time.Hour, t.changed) {
		now, err := t.world.operator.Get(t.world.ctx, t.id)
		if err != nil || now.Status.IsTerminal() {
			return
		}
		if now.Progress < reached {
			t.ledger.failf("progress went from %v back to %v", reached, now.Progress)
		}
		reached = now.Progress
		for key, request := range now.InputRequests {
			if t.ledger.first("question " + key) {
				t.world.actors.Go(func() { t.answer(key, request.Elicitation.Message) })
			}
		}
	}
}

// delay returns how long to take over an answer or a signal, or false for never. If that
// may be too long, a run that has a model repeats what came of it there.
func (t *task) delay(visit string, takes time.Duration, timed bool) (time.Duration, bool) {
	if t.model == nil || !timed {
		return takes, true
	}
	return 0, t.model.ledger.inTime[visit]
}

func (t *task) answer(key, message string) {
	var q query
	_ = json.Unmarshal([]byte(message), &q)
	t.ledger.notef("%s asks %s", key, message)
	takes, ever := t.delay(q.Text, q.Takes, q.Timed)
	if q.Never || !ever || !async.Sleep(t.world.ctx, takes, nil) {
		return
	}
	yes := mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept, Content: map[string]any{"to": message, "key": key}}
	t.world.insist("answer "+key, func(p *process) error {
		if now, err := t.world.operator.Get(t.world.ctx, t.id); err == nil && now.InputRequests[key].Elicitation == nil {
			return nil
		}
		return p.client().Update(t.world.ctx, t.id, mcp.InputResponses{key: {Elicitation: &mcp.ElicitationResult{ElicitationResponse: yes}}})
	})
}

// send is the service that sends the signals of one visit, in order, some of them twice.
func (t *task) send(n *node, name, visit string) {
	takes, ever := t.delay(visit, n.takes, n.timeout > 0)
	<-t.submitted
	for i := 0; i < n.count && ever && t.id != "" && async.Sleep(t.world.ctx, takes, nil); i++ {
		value := fmt.Sprint(visit, "#", i)
		if n.variant%3 == 0 { // which is not safe to repeat, and so goes by a store that works
			_ = t.world.operator.Signal(t.world.ctx, t.id, name, value)
			continue
		}
		for range n.variant % 3 {
			t.world.insist("signal "+value, func(p *process) error { return p.tasks.SignalOnce(t.world.ctx, t.id, name, value, value) })
		}
	}
}

func (t *task) cancel() {
	t.mu.Lock()
	t.cancelled = true
	t.mu.Unlock()
	if t.id != "" {
		t.world.insist("cancel", func(p *process) error { return p.tasks.Cancel(t.world.ctx, t.id) })
	}
}

var faultOfEnd = fault{Kind: crash, Lasts: time.Second}

func (t *task) isCulprit() bool { return t.world.OnEnd && t.world.EndCulprit && t == t.world.tasks[0] }

// onEnd is the tool's end function.
func (t *task) onEnd(ctx context.Context, p *process, ended mcptasks.Task, steps map[string]json.RawMessage) error {
	run := &endRun{status: ended.Status, steps: steps}
	t.mu.Lock()
	t.endRuns = append(t.endRuns, run)
	var fault endFault
	if n := len(t.endRuns); n <= len(t.world.EndFaults) {
		fault = t.world.EndFaults[n-1]
	}
	t.mu.Unlock()
	t.ledger.notef("the end function runs in %s with %d steps, and %s", p, len(steps), cmp.Or(fault, "works"))
	switch {
	case !async.Sleep(ctx, 200*time.Millisecond, nil) || p.dead.Load() || fault == endFails:
		return errors.New("not now")
	case t.isCulprit() || fault == endCrashes:
		return t.world.strike(ctx, faultOfEnd, p, nil)
	case fault == endPanics:
		panic("not now")
	case fault == endHangs:
		<-ctx.Done()
		return ctx.Err()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	run.succeeded = true
	return nil
}

// checkEnd checks how the task ended, and that the end function learned all of it.
func (t *task) checkEnd() {
	if status := t.last.Status; status != mcp.TaskStatusCompleted && (status != mcp.TaskStatusCancelled || !t.cancelled) {
		t.ledger.failf("the task is %s (%s): %s", status, t.last.Message, t.last.Reason)
		return
	}
	if gaveUp := t.last.EndFunctionError != ""; gaveUp || t.isCulprit() {
		if gaveUp != t.isCulprit() {
			t.ledger.failf("the end function was given up: %v (%s)", gaveUp, t.last.EndFunctionError)
		}
		return
	}
	var finished []string
	for name, p := range t.ledger.done {
		if t.ledger.recorded[name] || !p.troubled.Load() {
			finished = append(finished, name)
		}
	}
	sawAll := func(run *endRun) bool {
		missed := slices.ContainsFunc(finished, func(name string) bool { return run.steps[name] == nil })
		return !missed && run.status == t.last.Status && (run.succeeded || t.id == "") // that of a plain call dies with its process
	}
	if t.world.OnEnd && !slices.ContainsFunc(t.endRuns, sawAll) {
		t.ledger.failf("none of %d runs of the end function succeeded with all of %q", len(t.endRuns), finished)
	}
}

// effects lists the tries that ran. Those that only a cancel or a timeout ends may not begin.
func (t *task) effects() (visits []string) {
	for visit := range t.ledger.runners {
		if strings.HasPrefix(visit, string(step)) || strings.HasPrefix(visit, string(retry)) {
			visits = append(visits, visit)
		}
	}
	slices.Sort(visits)
	return visits
}

// record lists what the task's history has of steps, pauses, sleeps and signals.
func (t *task) record() (lines []string) {
	for _, a := range t.last.History {
		if a.Kind != mcptasks.ActivityAttempt && a.Kind != mcptasks.ActivityQuestion && a.Kind != mcptasks.ActivityUntaken {
			lines = append(lines, fmt.Sprintf("%s %s %s", a.Kind, a.Name, a.Error))
		}
	}
	slices.Sort(lines)
	return lines
}

// compare checks a task that met faults against the same one undisturbed.
func (t *task) compare(calm *task) {
	if t.last.Result == nil || calm.last.Result == nil {
		for _, visit := range t.effects() {
			if calm.ledger.runners[visit] == nil {
				t.ledger.failf("%s ran, which it does not when undisturbed", visit)
			}
		}
		return
	}
	same := func(what string, got, want []string) {
		if !slices.Equal(got, want) {
			t.ledger.failf("%s\n\t%q, and undisturbed\n\t%q", what, got, want)
		}
	}
	text := func(t *task) []string { return []string{mcp.GetTextFromContent(t.last.Result.Content[0])} }
	same("the result is", text(t), text(calm))
	same("the effects are", t.effects(), calm.effects())
	if t.id != "" && calm.id != "" {
		same("the record is", t.record(), calm.record())
	}
}
