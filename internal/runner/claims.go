package runner

import (
	"context"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// This file is how a later attempt begins: from the queue, or straight from a dead process.

var (
	errCannotRun = errors.New("this process cannot run the task now")
	// errClaimed means that a claim which is tried again had landed, though its reply was lost.
	errClaimed = errors.New("this process has claimed the task")
)

func (r *Runner) dispatch(ctx context.Context) error {
	w := driver.Worker{Namespace: r.Repo.Namespace, Concurrency: r.config.Workers, Lease: r.Term.Base, Run: r.resume, Tools: r.runnable}
	if err := r.Repo.Dispatch(ctx, w); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return r.queue.Dispatch(ctx, w)
}

// runnable returns the names under which this process would resume a task, sorted.
func (r *Runner) runnable() []string {
	if r.config.Workers == 0 {
		return nil
	}
	return r.config.Tools.onServer(r.tick)
}

// resume is [driver.Worker.Run].
func (r *Runner) resume(id string) bool {
	if r.Life.Stopping() || !r.workers.TakeUnless(r.Life.Accepting) {
		return false
	}
	a, t, err := r.claim(id, false, func(d *task.Draft) error {
		if d.Phase != driver.PhaseQueued {
			return task.ErrUnchanged
		}
		return nil
	})
	switch {
	case a != nil:
		if t.NeedsClearing(r.Limits.Attempts) {
			a.observe(t.Suspicion)
		}
		<-a.over
	case errors.Is(err, task.ErrUnavailable):
		_, err = r.Repo.Update(r.Life.Alive, id, task.SetAside(r.Term.Base)) // in case it is locked
		return err == nil
	}
	return !errors.Is(err, errCannotRun)
}

// takeOver applies lapse to a task whose holder is gone. If the task need not be watched and there
// is a free worker here, the same write claims it.
func (r *Runner) takeOver(t *task.Task, lapse task.Transition) {
	next := t.Suspicion
	next.Crashes++
	tool, _ := r.config.Tools.Find(t.Tool)
	var err error
	if t.Resumable && tool != nil && !next.NeedsClearing(r.Limits.Attempts) && r.workers.TryTake() {
		_, _, err = r.claim(t.ID, false, lapse)
	} else {
		_, err = r.Repo.Update(r.Life.Alive, t.ID, lapse)
	}
	if err == nil { // otherwise another replica was first, or the holder came back
		r.Monitor.Measure(monitor.Measurement{Kind: monitor.Takeover, Tool: t.Tool})
	}
}

// claim applies first to a task, takes the task if it is then ready, and starts an attempt if that
// succeeds. The caller has taken a worker, which is released when there is no attempt any more.
func (r *Runner) claim(id string, alone bool, first task.Transition) (a *Attempt, t *task.Task, err error) {
	r.Life.Handlers.Enter()
	defer r.Life.Handlers.Leave()
	if !r.beginClaim(id) {
		r.workers.Release()
		return nil, nil, errCannotRun
	}
	var (
		tool   *server.ServerTool
		policy Policy
		epoch  int64
		waited time.Duration
	)
	take := task.Transition(func(d *task.Draft) error {
		if d.Phase == driver.PhaseHeld && d.Epoch == epoch && d.Holder == r.Repo.Process {
			return errClaimed
		}
		if err := first(d); err != nil || d.Ended() {
			return err
		}
		if tool, policy = r.config.Tools.Find(d.Tool); tool == nil {
			return errCannotRun
		}
		waited = d.Now.Sub(d.Entered())
		err := task.Claim{Process: r.Repo.Process, Lease: r.Term.Length(), Limit: policy.Limit, TriedAlone: alone}.Take(d)
		epoch = d.Epoch
		return err
	})
	asked := time.Now()
	ctx, cancel := context.WithTimeout(r.Life.Accepting, r.Term.Base/2)
	defer cancel()
	t, err = r.Repo.UpdatePatiently(ctx, id, take)
	if err != nil && !errors.Is(err, errClaimed) || t.Phase != driver.PhaseHeld {
		r.endClaim(id, nil)
		r.workers.Release()
		return nil, t, err
	}

	r.Monitor.Measure(monitor.Measurement{Kind: monitor.Queue, Tool: t.Tool, Duration: waited})
	policy.Resumable = true
	a = r.newAttempt(context.Background(), id, Call{Tool: *tool, Policy: policy, Owner: t.Owner, StoredName: t.Tool})
	a.Replay.Resume(t)
	a.followsAnother = t.Attempts > 1
	a.changed(r.endClaim(id, a)) // a cancel may have overtaken the claim's reply
	a.hold(t, asked)
	r.Life.Handlers.Go(a.run)
	return a, t, nil
}

// A pendingClaim is one whose write is under way.
type pendingClaim struct {
	// news is the latest of its task, and the runner's lock guards it.
	news repo.News
	over chan struct{}
}

// beginClaim waits until this process has no other claim on the task, since that one may come to
// nothing. It reports false in a shutdown.
func (r *Runner) beginClaim(id string) bool {
	for !r.Life.Stopping() {
		r.mu.Lock()
		other := r.claims[id]
		if other == nil {
			r.claims[id] = &pendingClaim{over: make(chan struct{})}
		}
		r.mu.Unlock()
		if other == nil {
			return true
		}
		<-other.over
	}
	return false
}

// endClaim tracks the attempt, if there is one, and returns the latest news of its task.
func (r *Runner) endClaim(id string, a *Attempt) repo.News {
	r.mu.Lock()
	defer r.mu.Unlock()
	claim := r.claims[id]
	delete(r.claims, id)
	close(claim.over)
	if a != nil {
		r.attempts[id] = a
	}
	return claim.news
}
