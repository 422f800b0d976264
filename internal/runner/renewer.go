package runner

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/repo"
)

// A renewer extends all this process's leases in one call, about three times a lease. A lease
// that does not come back reveals a cancel whose news was lost.
type renewer struct {
	*Runner
	// doubt is raised when news may have been missed.
	doubt async.Wakeup
}

func (r *renewer) changed(n repo.News) {
	if n.ID == "" {
		r.doubt.Raise()
	}
}

func (r *renewer) run() {
	period := r.renewalPeriod()
	var doubted time.Time
	renewed := time.Now()
	for due := time.Now().Add(period); async.Sleep(r.Life.Alive, time.Until(due), r.doubt); {
		now := time.Now()
		if now.Before(due) {
			again := now.Sub(doubted) < r.Term.Base // as each second, on a store that cannot listen
			doubted = now
			if again {
				r.catchUp(due)
				continue
			}
		}
		due = now.Add(period)
		if r.renewPatiently(time.Until(renewed.Add(2*period)), period) {
			renewed = now
		} else {
			due = time.Now().Add(r.Term.Base / 100)
		}
	}
}

// catchUp reads the held tasks if they are few. More wait for the next renewal.
func (r *renewer) catchUp(until time.Time) {
	const few = 32
	ctx, cancel := context.WithDeadline(r.Life.Alive, until)
	defer cancel()
	if held := r.Holding(); len(held) <= few {
		async.Each(ctx, held, few, func(a *Attempt) {
			if t, err := r.Repo.Load(ctx, a.ID); err == nil {
				r.Repo.Publish(t)
			}
		})
	}
}

// renewPatiently gives a renewal much time, since it may only be slow. But it may also be stuck on
// a dead connection, so once it is late, short tries are made beside it: a lease must be fresh
// again within moments of the store's coming back.
func (r *renewer) renewPatiently(late, period time.Duration) bool {
	pending, settle := context.WithCancel(r.Life.Alive)
	began, overtaken := time.Now(), make(chan bool, 1)
	beside := time.AfterFunc(max(late, r.Term.Base/40), func() { overtaken <- r.overtake(pending, began, period) })
	renewed := r.renew(r.Term.Base) // not on a new goroutine, which a busy processor would keep waiting
	settle()
	if !beside.Stop() && <-overtaken {
		return false // its lease may be older than the one granted beside it
	}
	return renewed
}

// overtake makes short tries for as long as a renewal is pending, and reports whether any succeeded.
// A try and its pause take 3/100 of a lease, half of what sweeper.giveHoldersAChance waits.
func (r *renewer) overtake(pending context.Context, began time.Time, period time.Duration) (renewed bool) {
	for pause := time.Duration(0); async.Sleep(pending, pause, nil); {
		pause = r.Term.Base / 200
		starved := time.Since(began) < r.Term.Slack() // it waits for the processor, and so would another
		if !starved && r.renew(r.Term.Base/40) {
			renewed, pause = true, period
		}
	}
	return renewed
}

func (r *renewer) renew(timeout time.Duration) bool {
	lost := map[string]*Attempt{}
	var held []driver.Lease
	for _, a := range r.Holding() {
		lost[a.ID], held = a, append(held, driver.Lease{ID: a.ID, Epoch: a.lease.Epoch()})
	}
	if len(held) == 0 {
		return true
	}
	asked := time.Now()
	renewed, err := r.Repo.Renew(r.Life.Alive, held, r.Term.Length(), timeout+r.Term.Slack())
	if err != nil {
		return false
	}
	for _, lease := range renewed {
		if a := lost[lease.ID]; a != nil {
			a.lease.Renewed(asked)
			delete(lost, lease.ID)
		}
	}
	for _, a := range lost {
		a.lose(nil)
	}
	return true
}
