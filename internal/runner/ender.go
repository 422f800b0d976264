package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	// endTryTime bounds one try of an end function.
	endTryTime = 10 * time.Minute
	// A process runs up to triesPerParty end functions at once for one tool and owner. Once it runs
	// triesInAll, a party gets only one, so that no party ever waits for another.
	triesPerParty, triesInAll = 100, 1000
)

// An EndFunc is the function of mcptasks.OnEnd.
type EndFunc func(ctx context.Context, t *task.Task, steps map[string]json.RawMessage) error

type endedKey struct{}

// EndedTask returns the task whose end function a context belongs to, or nil.
func EndedTask(ctx context.Context) *task.Task {
	t, _ := ctx.Value(endedKey{}).(*task.Task)
	return t
}

// An ender runs the end functions that are owed. It learns of them from the news, and from a
// listing once a lease.
type ender struct {
	*Runner

	mu sync.Mutex
	// known holds the tasks that wait here or are being tried, each with whether to look at it again.
	known   map[string]bool
	parties map[string]*party
	running int
}

// A party is one owner's tasks of one tool.
type party struct {
	waiting []string
	running int
}

func (e *ender) changed(n repo.News) {
	if n.Task != nil {
		e.offer(n.Task)
	}
}

func (e *ender) run() {
	hasCleanup := func(p *Policy) bool { return p.OnEnd != nil || p.Limit != task.PlaceLimit{} }
	for ctx, pause := e.Life.Accepting, e.tick; async.Sleep(ctx, pause, nil); {
		pause = e.tick
		if e.config.Tools.named(hasCleanup) == nil {
			continue
		}
		began := time.Now()
		for t, err := range e.Repo.Find(ctx, driver.Query{Due: driver.DueEnded, Within: 2 * e.Term.Base, Limit: duePageSize}) {
			switch {
			case err != nil:
			case t.Holder != "" || t.Place != driver.PlaceNone || !t.Due(e.Repo.Now()):
				e.alarms.set(t.ID, t.DueAt)
			default:
				e.offer(t)
			}
		}
		pause = max(e.Term.Base, 10*time.Since(began))
	}
}

func (e *ender) has(id string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, known := e.known[id]
	return known
}

// offer has a task's end function run, if that is due and this process has it.
func (e *ender) offer(t *task.Task) {
	if !t.Ended() || !t.Owed || t.Locked != nil || t.Holder != "" || !t.Due(e.Repo.Now()) || e.Life.Patient.Err() != nil {
		return
	}
	id, tool, tries, key := t.ID, t.Tool, t.Cleanup.Tries, t.Tool+"\x00"+t.Owner
	if _, policy := e.config.Tools.Find(tool); policy.OnEnd == nil {
		return
	}
	if s := t.Suspicion; s.Level() > 0 { // so that it spoils no other's trial
		e.probation.add(&suspect{Suspicion: s, id: id, try: func(alone bool) {
			over := async.NewWakeup()
			e.Life.Writes.Go(func() { defer over.Raise(); e.try(id, tries, alone) })
			async.Sleep(e.Life.Accepting, s.TrialTime(e.Term.Base), over)
		}})
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	_, known := e.known[id]
	lazymap.Put(&e.known, id, known)
	if known {
		return
	}
	if e.parties[key] == nil {
		lazymap.Put(&e.parties, key, &party{})
	}
	p := e.parties[key]
	p.waiting = append(p.waiting, id)
	if p.running == 0 || p.running < triesPerParty && e.running < triesInAll {
		p.running++
		e.running++
		e.Life.Writes.Go(func() { e.work(key, p) }) // where Shutdown waits for it
	}
}

// work makes a party's tries until none is left. A backlog in a database does not hold up a shutdown.
func (e *ender) work(key string, p *party) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for first := true; len(p.waiting) > 0 && (first || !e.Life.Stopping() || !e.Repo.Durable()); first = false {
		id := p.waiting[0]
		p.waiting, e.known[id] = p.waiting[1:], false
		e.mu.Unlock()
		if !e.try(id, -1, false) {
			async.Sleep(e.Life.Accepting, time.Millisecond, nil) // in case the store's clock has yet to get there
		}
		e.mu.Lock()
		if e.known[id] {
			p.waiting = append(p.waiting, id)
		} else {
			delete(e.known, id)
		}
	}
	e.running--
	if p.running--; p.running == 0 {
		delete(e.parties, key)
	}
}

// try makes one try, and reports false unless the task was due for it. For a suspect, after is the
// number of tries already made, and the try is skipped if that has changed. Otherwise it is -1.
func (e *ender) try(id string, after int, alone bool) bool {
	alive := e.Life.Alive
	t, err := e.Repo.Update(alive, id, task.Amendment(func(d *task.Draft) error {
		if d.Level() > 0 && d.Cleanup.Tries != after {
			return task.ErrUnchanged
		}
		return task.Claim{Process: e.Repo.Process, Lease: e.Term.Length(), TriedAlone: alone}.TryEndFunction(d)
	}))
	if err != nil {
		return false
	}
	tries, journal := t.Cleanup.Tries, task.Summary{Steps: map[string]json.RawMessage{}}
	next := task.TryAgain(0) // a shutdown is no fault of the function's
	if interrupted, err := e.attend(t, func(ctx context.Context) error { return e.runStored(ctx, id, &journal) }); !interrupted {
		next = task.SettleEndFunction(journal.History.Entry(t.UpdatedAt), "")
		if pause, again := e.nextPause(t, tries, err); again {
			next = task.TryAgain(pause)
		} else if err != nil {
			next = task.SettleEndFunction(journal.History.Entry(t.UpdatedAt), wire.Clip(err.Error(), wire.MaxErrorBytes))
		}
	}
	ctx, cancel := context.WithTimeout(e.Life.Accepting, endTryTime)
	defer cancel()
	t, err = e.Repo.UpdatePatiently(ctx, id, task.DuringTry(tries, next))
	if err == nil && t.Clean() && t.Cleanup.Deleted { // at worst it is purged, having expired
		_, _ = repo.Retry(ctx, func() (bool, error) { return true, e.Repo.Erase(alive, id) })
	}
	return true
}

// attend renews the lease of a try while f runs, and clears the task once the try has outlived its
// crashes. It reports whether a shutdown has run out of time for f.
func (e *ender) attend(t *task.Task, f func(context.Context) error) (interrupted bool, _ error) {
	ctx, cancel := context.WithTimeout(e.Life.Patient, endTryTime)
	defer cancel()
	done, began := make(chan error, 1), time.Now()
	go func() { done <- f(ctx) }() // Shutdown does not wait for one that ignores its context
	for {
		select {
		case err := <-done:
			return err != nil && e.Life.Patient.Err() != nil, err
		case <-e.Life.Patient.Done():
			select {
			case err := <-done:
				return err != nil, err
			case <-time.After(partingTime):
				return true, nil
			}
		case <-time.After(e.renewalPeriod()):
		}
		_, _ = e.Repo.Update(e.Life.Patient, t.ID, task.DuringTry(t.Cleanup.Tries, func(d *task.Draft) error { // or else the next does
			if time.Since(began) >= t.TrialTime(e.Term.Base) {
				d.Suspicion = task.Suspicion{}
			}
			return task.Extend(e.Term.Length())(d)
		}))
	}
}

// runStored reads a task and its journal, and calls its end function.
func (e *ender) runStored(ctx context.Context, id string, journal *task.Summary) error {
	t, err := e.Repo.LoadAny(ctx, id)
	if err == nil {
		err = cmp.Or(t.Locked, e.Repo.ReadJournal(ctx, id, journal.Add))
	}
	if err != nil {
		return err
	}
	if _, policy := e.config.Tools.Find(t.Tool); policy.OnEnd != nil {
		return e.call(ctx, policy.OnEnd, t, journal)
	}
	return nil
}

// call calls an end function on a goroutine of its own, which that may panic in or exit.
func (e *ender) call(ctx context.Context, f EndFunc, t *task.Task, journal *task.Summary) error {
	err := errors.New("it panicked")
	async.Aside(func() {
		defer e.Monitor.Recover("an end function")
		ctx := context.WithValue(ctx, endedKey{}, t)
		if journal.Call != nil && e.config.Restore != nil {
			var failure error
			if ctx, failure = e.config.Restore(ctx, journal.Call.Context); failure != nil {
				err = fmt.Errorf("restoring its context: %w", failure)
				return
			}
		}
		err = f(ctx, t, journal.Steps)
	})
	return err
}

// nextPause logs a try's error, and says whether and when to make another.
func (e *ender) nextPause(t *task.Task, tries int, err error) (pause time.Duration, again bool) {
	hint := exact.HintIn(err)
	switch {
	case err == nil:
		return 0, false
	case hint.Permanent || e.Repo.Now().Sub(t.UpdatedAt) >= task.CleanupTime:
		e.logGivingUp(t, err, "tries", tries)
		return 0, false
	case tries&(tries-1) == 0: // ever more seldom
		e.Monitor.Logger.Warn("mcptasks: an end function failed, and will be tried again", "task", t.ID, "tool", t.Tool, "tries", tries, "error", err)
	}
	return cmp.Or(min(hint.Delay, time.Hour), async.Pause(250*time.Millisecond, time.Minute, tries-1)), true
}

func (e *ender) logGivingUp(t *task.Task, err error, attrs ...any) {
	e.Monitor.Logger.Error("mcptasks: an end function failed for good", append(attrs, "task", t.ID, "tool", t.Tool, "error", err)...)
}

// runInPlace runs the end function of a call that never became a task, and would have ended by
// last. Its context has the values of the request.
func (e *ender) runInPlace(a *Attempt, last task.Transition, entries [][]byte) {
	d := task.Draft{Now: e.Repo.Now()}
	unstored := task.Task{Record: driver.Record{ID: a.ID, Owner: a.Owner, Tool: a.Tool}, State: task.State{RunTime: a.policy.RunTime}}
	d.Task = *task.Begin(unstored, e.Repo.Process, e.Term.Base, d.Now)
	_ = last.Apply(&d)
	if !d.Ended() { // it was stopped for a shutdown, and nobody can go on with it
		d.Resumable = false
		_ = task.Transition(task.HandOver).Apply(&d)
	}
	journal := task.Summary{Steps: map[string]json.RawMessage{}}
	for _, encoded := range entries {
		var entry task.Entry
		if json.Unmarshal(encoded, &entry) == nil {
			journal.Add(&entry)
		}
	}
	f, values := a.policy.OnEnd, bridge.Outside(context.WithoutCancel(a.ctx))
	e.Life.Writes.Go(func() {
		for tries, again := 1, true; again; tries++ {
			ctx, stop := async.EndingWith(values, e.Life.Alive)
			ctx, cancel := context.WithTimeout(ctx, endTryTime)
			err := e.call(ctx, f, &d.Task, &journal)
			cancel()
			stop()
			var pause time.Duration
			pause, again = e.nextPause(&d.Task, tries, err)
			again = again && async.Sleep(e.Life.Accepting, pause, nil)
		}
	})
}
