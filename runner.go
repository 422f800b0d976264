package mcptasks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A runner starts, tracks and stops this process's attempts. Requests start first
// attempts through it, and the scheduler later ones.
type runner struct {
	env       *attemptEnv
	tools     *toolPolicies
	probation *probation
	// workers has a place for each later attempt that may run at once.
	workers chan struct{}
	// private marks the default store, whose tasks nobody could ever take over.
	private bool

	mu   sync.RWMutex
	byID map[string]*attempt
}

// start begins the first attempt at a call.
func (r *runner) start(ctx context.Context, tool server.ServerTool, p policy, call *pendingCall) *attempt {
	a := newAttempt(ctx, r.env, uuid.NewString(), call.owner, tool, p)
	a.call, a.forget = call, r.forget
	if r.env.life.stopping() { // it cannot detach, so the request outlasts it
		go a.run()
		return a
	}
	r.track(a)
	r.env.life.handlers.Go(a.run)
	return a
}

// resume claims a queued task, and returns when its attempt has ended. It is
// [Worker.Run], and so returns false if the task is still queued.
func (r *runner) resume(id string) bool {
	life, term := r.env.life, r.env.term
	life.handlers.Enter()
	defer life.handlers.Leave()
	if life.stopping() {
		return false
	}
	rec, err := r.env.repo.load(life.alive, id)
	if err != nil || rec.Phase != PhaseQueued {
		return err == nil || errors.Is(err, ErrNotFound)
	}
	s, err := rec.state()
	tool, p := r.tools.toResume(r.env.bridge.Server, rec.Tool)
	if err != nil || tool == nil {
		return false
	}
	release, admitted := r.probation.admit(life.accepting, &s)
	if !admitted {
		return false
	}
	defer release()
	if !async.Send(life.accepting, r.workers) {
		return false
	}
	a, err := r.take(&rec, tool, p, func(d *draft) error {
		if d.Record.Phase == PhaseQueued && d.Record.Epoch != rec.Epoch {
			return errAsleep // it has run elsewhere meanwhile, and may need another trial
		}
		return claim(term.now(), term.process, p.places)(d)
	})
	if a == nil {
		return err == nil || errors.Is(err, errUnchanged) || errors.Is(err, ErrEnded) || errors.Is(err, ErrNotFound)
	}
	if r.probation.watches(s.suspicion()) {
		watchSuspect(a, 2*s.Lived+term.base, release)
	}
	<-a.over
	return true
}

// takeOver applies lapse to a task whose holder is gone, and in the same write
// claims it if there is a free worker here and it need not be tried apart.
func (r *runner) takeOver(rec *Record, lapse transition) {
	life, term := r.env.life, r.env.term
	life.handlers.Enter()
	defer life.handlers.Leave()
	s, _ := rec.state()
	tool, p := r.tools.toResume(r.env.bridge.Server, rec.Tool)
	var err error
	if s.Resumable && tool != nil && !life.stopping() && !r.probation.watches(s.suspicion()+1) && async.TrySend(r.workers) {
		_, err = r.take(rec, tool, p, func(d *draft) error {
			if err := lapse(d); err != nil || d.Record.Phase != PhaseQueued {
				return err
			}
			return claim(term.now(), term.process, Quota{})(d) // it keeps its place
		})
	} else {
		_, err = r.env.repo.change(life.alive, rec.ID, lapse)
	}
	if err == nil { // otherwise another replica was first, or the holder came back
		r.env.monitor.measure(Measurement{Kind: "takeover", Tool: rec.Tool})
	}
}

// take starts an attempt if t gives this process the task. The caller has taken a
// worker's place for it, which is freed when there is no attempt any more.
func (r *runner) take(seen *Record, tool *server.ServerTool, p policy, t transition) (*attempt, error) {
	a := newAttempt(context.Background(), r.env, seen.ID, seen.Owner, *tool, p)
	a.forget = func(a *attempt) { r.forget(a); <-r.workers }
	if !r.replace(seen, a) { // before the claim, to hear of a cancel that overtakes its reply
		a.forget(a)
		return nil, errAsleep
	}
	var waited time.Duration
	claim := func(d *draft) error {
		if d.Record.Phase == PhaseHeld && d.Holder == r.env.term.process && d.Record.Epoch > seen.Epoch {
			return errClaimed
		}
		if d.Record.Phase == PhaseQueued {
			waited = min(d.Now.Sub(d.since()), d.Now.Sub(d.Record.Marks.WakeAt))
		}
		return t(d)
	}
	asked := time.Now()
	ctx, cancel := context.WithTimeout(r.env.life.accepting, r.env.term.base/2)
	defer cancel()
	rec, err := retry(ctx, func() (Record, error) { return r.env.repo.change(r.env.life.alive, seen.ID, claim) })
	if err != nil && !errors.Is(err, errClaimed) || rec.Phase != PhaseHeld {
		a.forget(a)
		return nil, err
	}
	r.env.monitor.measure(Measurement{Kind: "queue", Tool: rec.Tool, Duration: waited})

	s, _ := rec.state() // it has just been encoded
	reached := rec.progress()
	a.replay.past.inherit(&s)
	a.progress.reached, a.replay.owed = &reached, rec.Marks.Owed
	a.hold(&rec, s.RunTime, asked)
	r.env.life.handlers.Go(a.run)
	return a, nil
}

// errClaimed means that a claim which is tried again had landed, though its reply was lost.
var errClaimed = errors.New("this process has claimed the task")

// replace tracks a in the place of any attempt that had the task before it was seen.
// It reports false if another has begun to claim it since.
func (r *runner) replace(seen *Record, a *attempt) bool {
	r.mu.Lock()
	old := r.byID[a.id]
	free := old == nil || old.lease.epoch.Load() <= seen.Epoch && (old.lease.held() || old.call != nil)
	if free {
		put(&r.byID, a.id, a)
	}
	r.mu.Unlock()
	if free && old != nil {
		old.changed(change{Stamp: seen.Stamp(), record: seen})
	}
	return free
}

func (r *runner) track(a *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	put(&r.byID, a.id, a)
}

func (r *runner) forget(a *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID[a.id] == a {
		delete(r.byID, a.id)
	}
}

func (r *runner) get(id string) *attempt {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID[id]
}

func (r *runner) all() []*attempt {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byID))
}

// holding returns the attempts that have a task.
func (r *runner) holding() []*attempt {
	return slices.DeleteFunc(r.all(), func(a *attempt) bool { return !a.lease.held() })
}

// keeps reports whether a task runs here, and would stay here through a shutdown.
func (r *runner) keeps(id string) bool {
	a := r.get(id)
	return a != nil && !a.movable()
}

func (r *runner) changed(c change) {
	if a := r.get(c.ID); a != nil {
		a.changed(c)
	}
}

// drain hands resumable tasks over at once, and lets the others finish until ctx ends.
func (r *runner) drain(ctx context.Context) error {
	life := r.env.life
	_, bounded := ctx.Deadline()
	staying := r.handOver((*attempt).movable)
	if !bounded && ctx.Err() == nil && len(staying) > 0 {
		r.env.monitor.logger.Info("mcptasks: Shutdown is waiting for running tasks; to bound that, give its context a deadline")
	}
	// Alone on a memory store, tasks finish if they can. But another manager may yet
	// come to one that the user made, so rather than fail, or wait for ever, they are
	// left for that.
	leavable := func(a *attempt) bool { return a.policy.resumable && a.lease.held() && !r.private }
	for began := time.Now(); slices.ContainsFunc(staying, leavable) && async.Sleep(ctx, 20*time.Millisecond, nil); {
		staying = r.handOver(func(a *attempt) bool {
			return a.movable() || leavable(a) && !bounded && time.Since(began) >= r.env.term.base
		})
	}
	err := life.idle(ctx)
	if err == nil {
		return nil
	}
	late := r.handOver(leavable)
	for _, a := range late {
		a.stop(ErrShutdown, 0)
	}
	if async.Briefly(life.idle) && len(late) == 0 {
		return nil // only hand-overs were left
	}
	return fmt.Errorf("mcptasks: Shutdown ran out of time, and stopped %d running calls: %w", len(late), err)
}

// handOver hands over the attempts that may go, and returns the rest.
func (r *runner) handOver(mayGo func(*attempt) bool) (staying []*attempt) {
	for _, a := range r.all() {
		if mayGo(a) {
			a.handOver()
		} else {
			staying = append(staying, a)
		}
	}
	return staying
}
