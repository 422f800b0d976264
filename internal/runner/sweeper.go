package runner

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
)

const (
	// pageSize is how many tasks a job reads at a time. A store may have to sort all that are due
	// for each page, so those come duePageSize at a time.
	pageSize, duePageSize = 1000, 10_000
	// writesAtOnce is enough for a store to commit a job's writes together.
	writesAtOnce = 256
)

// A sweeper lists the unfinished tasks that are due or soon will be. It takes those that are held
// from their dead processes, and sets alarms for the rest. It also purges the expired.
type sweeper struct {
	*Runner
	// notBefore is until when no lease lapses. After the store was down or the machine asleep,
	// living processes get the time of a lease to renew theirs.
	notBefore time.Time
	// behind is set while more tasks have expired than have been purged.
	behind bool
}

func (s *sweeper) run() {
	for round := 0; ; round++ {
		if errors.Is(s.sweep(), task.ErrUnavailable) {
			s.notBefore = time.Now().Add(s.Term.Base)
		} else {
			s.purge(round)
		}
		expected := time.Now().Add(s.tick).Round(0) // only the wall clock runs while a machine sleeps
		if !async.Sleep(s.Life.Accepting, s.tick, nil) {
			return
		}
		if time.Since(expected) > s.Term.Base/2 {
			s.notBefore = time.Now().Add(s.Term.Base)
		}
	}
}

func (s *sweeper) sweep() error {
	var abandoned, lapsed []*task.Task
	for t, err := range s.Repo.Find(s.Life.Accepting, driver.Query{Due: driver.DueUnfinished, Within: 2 * s.tick, Limit: duePageSize}) {
		if err != nil {
			return err
		}
		switch a := s.Attempt(t.ID); {
		case t.Phase != driver.PhaseHeld:
			s.alarms.set(t.ID, t.DueAt)
		case !t.Due(s.Repo.Now()) || time.Now().Before(s.notBefore):
		case a != nil && a.lease.Epoch() == t.Epoch: // ours, and only late in being renewed
		case t.HolderIsDead():
			abandoned = append(abandoned, t)
		default:
			lapsed = append(lapsed, t)
		}
	}
	crowd := len(abandoned)+len(lapsed) > 1
	s.lapseAll(abandoned, crowd)
	if len(lapsed) == 0 {
		return nil
	}
	err := s.giveHoldersAChance(lapsed)
	if err == nil && s.lapseAll(lapsed, crowd) {
		return task.ErrUnavailable // for that holder, it has just been down
	}
	return err
}

// giveHoldersAChance returns nil once the store has been seen to take renewals promptly for a
// while. Until then a lease that has lapsed says nothing of its holder: the store may have stalled,
// in a way that no read shows.
//
// Prompt is within a twentieth of a lease. A while is four probes and 3/50 of a lease, or 0.6 s by
// default, in which a living holder makes at least two short tries; see renewer.overtake.
func (s *sweeper) giveHoldersAChance(lapsed []*task.Task) error {
	probes, ctx, lease := make([]driver.Lease, len(lapsed)), s.Life.Accepting, s.Term.Base
	for i, t := range lapsed {
		probes[i] = driver.Lease{ID: t.ID, Epoch: -1}
	}
	began := time.Now()
	for calm, prompt, unprobed := began, 0, probes; ; {
		// Each lease is probed once, since any one may hold up the renewal of all.
		some := probes[:1]
		if len(unprobed) > 0 {
			some = unprobed[:min(len(unprobed), pageSize)]
			unprobed = unprobed[len(some):]
		}
		asked := time.Now()
		if _, err := s.Repo.Renew(ctx, some, lease, lease); err != nil {
			return err
		}
		prompt++
		switch took := time.Since(asked); {
		case took > lease/2 && len(some) == 1:
			return task.ErrUnavailable
		case took > lease/20 && (time.Since(began) < lease || len(some) > 1): // after that it is just a slow store
			calm, prompt = time.Now(), 0
		case len(unprobed) > 0:
			continue
		case prompt >= 4 && time.Since(calm) >= 3*lease/50:
			return nil
		}
		if !async.Sleep(ctx, lease/50, nil) {
			return ctx.Err()
		}
	}
}

// lapseAll takes tasks from their holders. It reports whether a lease has meanwhile been renewed,
// but so slowly that most of it was spent on the way.
func (s *sweeper) lapseAll(due []*task.Task, crowd bool) bool {
	var spent atomic.Bool
	// In an order of its own, so that sweepers share the work instead of each doing all.
	rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	async.Each(s.Life.Accepting, due, writesAtOnce, func(t *task.Task) {
		if t.Locked != nil {
			_, _ = s.Repo.Update(s.Life.Alive, t.ID, task.SetAside(s.Term.Base)) // or else the next sweep does
			return
		}
		s.takeOver(t, func(d *task.Draft) error {
			if d.Epoch == t.Epoch && d.DueAt.After(t.DueAt) && d.Due(d.Now.Add(s.Term.Base/2)) {
				spent.Store(true)
			}
			if d.Epoch != t.Epoch || !d.DueAt.Equal(t.DueAt) {
				return task.ErrUnchanged // a renewal that was long under way shows a holder that lives
			}
			return task.Lapse(s.Limits.Attempts, s.Term.Base, crowd)(d)
		})
	})
	return spent.Load()
}

// purge asks a database seldom, so that an idle one costs little. It stops after a tick, so that
// no lapse is kept waiting, and then goes on at the next.
func (s *sweeper) purge(round int) {
	for began := time.Now(); round%5 == 4 || !s.Repo.Durable() || s.behind; {
		if s.behind, _ = s.Repo.Purge(s.Life.Accepting); !s.behind || time.Since(began) >= s.tick {
			return
		}
	}
}
