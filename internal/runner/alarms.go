package runner

import (
	"errors"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// headStart is left to the process that made a change, so that others seldom race with it for what follows.
const headStart = 50 * time.Millisecond

// alarms attends to each task that nobody holds at the moment when it falls due. It knows only of
// those that soon will, from the news and from listings, so a task that sleeps long costs nothing.
type alarms struct {
	*Runner
	woken async.Wakeup

	mu  sync.Mutex
	due map[string]time.Time // by task
}

func (as *alarms) changed(n repo.News) {
	due, horizon := n.DueAt, 2*as.tick
	if n.Phase == driver.PhaseEnded {
		horizon = 2 * as.Term.Base // the ender lists these more seldom
	}
	switch {
	case n.Phase == driver.PhaseHeld || as.Repo.Until(due) > horizon:
		due = time.Time{}
	case n.Phase != driver.PhaseEnded:
	case n.Task == nil:
		due = due.Add(headStart)
	case as.Repo.Until(due) <= 0: // the ender has this news too
		due = time.Time{}
	}
	as.set(n.ID, due)
}

// set replaces a task's alarm. The zero time removes it.
func (as *alarms) set(id string, due time.Time) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if due.IsZero() {
		delete(as.due, id)
	} else if !as.due[id].Equal(due) && !as.Life.Stopping() {
		lazymap.Put(&as.due, id, due)
		as.woken.Raise()
	}
}

func (as *alarms) run() {
	for ctx := as.Life.Accepting; ctx.Err() == nil; {
		ids, next := as.takeDue()
		async.Each(ctx, ids, writesAtOnce, as.attend)
		if len(ids) > 0 {
			async.Sleep(ctx, time.Millisecond, nil) // in case the store's clock has yet to get there
		} else {
			async.Sleep(ctx, as.Repo.Until(next), as.woken)
		}
	}
}

// takeDue removes the alarms that are due, and returns when the next is.
func (as *alarms) takeDue() (ids []string, next time.Time) {
	as.mu.Lock()
	defer as.mu.Unlock()
	now := as.Repo.Now()
	for id, due := range as.due {
		if task.Reached(due, now) {
			ids = append(ids, id)
			delete(as.due, id)
		} else {
			next = task.Earliest(next, due)
		}
	}
	return ids, next
}

// attend does what a task is due for. Whatever it finds becomes news, for whoever has more to do.
func (as *alarms) attend(id string) {
	t, err := as.Repo.Update(as.Life.Alive, id, task.EditFunc(func(d *task.Draft) error {
		switch {
		case d.Locked != nil && task.SetAside(as.Term.Base).Apply(d) == nil:
			return nil
		case d.Locked != nil:
			return d.Locked
		case !d.Ended():
			return task.Transition(task.FallDue).Apply(d)
		case d.Holder == as.Repo.Process && as.ender.has(id): // only late in being renewed
			return task.ErrUnchanged
		}
		return task.LapseCleanup(as.Limits.Attempts, as.Term.Base)(d)
	}))
	if err == nil && t.Cleanup.GaveUp != "" { // after an error the next listing brings it back
		as.ender.logGivingUp(t, errors.New(t.Cleanup.GaveUp))
	}
}
