package runner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/replay"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is the ways in which an attempt comes to its end.

const (
	// lateStepTime is the longest that a step which is in flight holds up a hand-over, or the place
	// and the end function of a task that has ended.
	lateStepTime = time.Minute
	// partingTime is what a handler, or output, is given even when a shutdown has no time left.
	partingTime = 300 * time.Millisecond
	// outputTime is the longest that an attempt's last write waits for its output to be stored.
	outputTime = time.Minute
)

// lose is for a task that is no longer the attempt's. If seen is nil, the handler starts no step
// until the store has said why.
func (a *Attempt) lose(seen *task.Task) {
	if seen != nil {
		a.cancel(replay.LossCause(seen, nil))
	}
	a.lease.Lose()
	a.endSoon(0, nil, seen)
}

// stop ends the handler's context, and gives the task up with a last write. It does not wait for
// a handler that may not be listening.
func (a *Attempt) stop(cause error, last task.Transition) { a.stopWithin(0, cause, last) }

// handOver passes a resumable task to another process.
func (a *Attempt) handOver() { a.stopWithin(partingTime, task.ErrShutdown, task.HandOver) }

func (a *Attempt) stopWithin(delay time.Duration, cause error, last task.Transition) {
	a.mu.Lock()
	if a.ctx.Err() == nil {
		a.stopped = last
	} else if a.stopped != nil {
		last = a.stopped
	}
	a.cancel(cause)
	returned := a.returned
	a.mu.Unlock()
	if a.lease.Held() && !returned {
		a.endSoon(delay, last, nil)
	}
}

// finish delivers the server's response: to the waiting request, or to the task.
func (a *Attempt) finish(response mcp.JSONRPCMessage) {
	_, succeeded := response.(mcp.JSONRPCResponse)
	a.mu.Lock()
	stopped, last := a.ctx.Err() != nil, a.stopped // whatever the handler made of being stopped
	if succeeded && !stopped {
		last = a.instead
	}
	a.returned = true
	a.Finished.Store(last == nil && !stopped)
	a.cancel(task.ErrEnded)
	a.mu.Unlock()
	a.session.Close()

	if journal, waived := a.lease.Waive(); waived {
		if a.policy.OnEnd != nil && a.current() >= attemptRunning && !wire.ResultIn(response).NeedsInput() {
			if last == nil {
				last = task.End(a.outcome(response))
			}
			a.runner.ender.runInPlace(a, last, journal)
		}
		var printed output.Part
		if buffer := a.Replay.Printer.Buffer(); buffer != nil {
			printed = buffer.Close()
		}
		a.Caller.Answer(response, printed)
		a.runner.forget(a)
		return
	}
	if last == nil && !stopped {
		o := a.outcome(response)
		o.Final = !a.Replay.Activities.Busy()
		if o.Succeeded() {
			o.History = a.Replay.History()
		}
		last = task.End(o)
	}
	a.end(last, nil)
}

func (a *Attempt) outcome(response mcp.JSONRPCMessage) (o task.Outcome) {
	defer a.runner.Monitor.RecoverAs(func() { o = task.Failure(wire.ErrInternal.Error()) }, "encoding a result")
	return task.ResponseOutcome(response, a.runner.Limits)
}

// endSoon is end for a caller that must not block.
func (a *Attempt) endSoon(delay time.Duration, write task.Transition, seen *task.Task) {
	if life := a.runner.Life; a.current() < attemptEnding {
		life.Writes.Go(func() {
			if delay > 0 {
				async.Sleep(life.Alive, delay, a.over)
			}
			a.end(write, seen)
		})
	}
}

// end is the one way out of an attempt that has a task, and the first call wins. It makes the last
// write, and keeps trying while the store is down. Without one the task is no longer the attempt's,
// and last is what it has become, if that is known.
func (a *Attempt) end(write task.Transition, last *task.Task) {
	if !a.advance(attemptEnding) {
		return
	}
	r, alive := a.runner, a.runner.Life.Alive
	var err error
	if write != nil {
		a.prepareToEnd()
		if last, err = a.lease.Write(alive, write); errors.Is(err, driver.ErrLimit) {
			last, _ = a.lease.Write(alive, task.End(task.Failure(err.Error())))
		}
	} else if last == nil { // only the store says whether it was a cancel, which a handler must know
		last, err = repo.Retry(alive, func() (*task.Task, error) { return r.Repo.LoadAny(alive, a.ID) })
		a.cancel(replay.LossCause(last, err))
		if err == nil && a.Caller != nil {
			a.Caller.Changed(last)
		}
	}
	r.forget(a)
	close(a.over)
	last = cmp.Or(last, &task.Task{})
	if last.Ended() && last.DueAt.After(last.UpdatedAt) {
		hasPlace := last.Place == driver.PlaceTaken
		r.Life.Writes.Go(func() { a.letGo(hasPlace) })
	}
	a.endSpan(last)
}

// prepareToEnd waits for what should be stored before the last write. A step that is in flight at a
// hand-over would be run again, so it gets what time the shutdown has. Output that is late still
// follows, for as long as the process lives.
func (a *Attempt) prepareToEnd() {
	life := a.runner.Life
	if cause := context.Cause(a.ctx); a.Replay.Resumable && life.Stopping() && errors.Is(cause, task.ErrShutdown) {
		began := time.Now()
		for looks := 0; a.Replay.Activities.Busy() && time.Since(began) < lateStepTime && async.Sleep(life.Patient, a.runner.pollPause(looks), nil); {
			looks++
		}
	}
	a.Replay.KeepPanics()
	if a.Replay.Printer.Buffer() != nil {
		ctx, cancel := context.WithTimeout(life.Alive, outputTime)
		defer cancel()
		defer context.AfterFunc(life.Accepting, func() { time.AfterFunc(partingTime, cancel) })()
		a.Replay.Printer.Flush(ctx)
	}
}

// letGo keeps an ended task's place, and holds off its end function, while its work goes on here.
func (a *Attempt) letGo(hasPlace bool) {
	r, began := a.runner, time.Now()
	busy := func() bool {
		a.mu.Lock()
		running := hasPlace && !a.returned
		a.mu.Unlock()
		return running || a.Replay.Activities.Busy()
	}
	for renewed, looks := began.Add(-r.Term.Base), 0; busy() && time.Since(began) < lateStepTime; looks++ {
		if looks > 0 && time.Since(renewed) >= r.renewalPeriod() {
			renewed = time.Now()
			_, _ = r.Repo.Update(r.Life.Alive, a.ID, task.StillBusy(r.Term.Length()))
		}
		if !async.Sleep(r.Life.Alive, r.pollPause(looks), nil) {
			return
		}
	}
	_, _ = r.Repo.Update(r.Life.Alive, a.ID, task.Amendment(task.LetGo)) // or else its lease lapses
}
