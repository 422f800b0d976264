package mcptasks

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A leaseTerm is how long this process asks to hold its tasks. That is the user's
// lease, and more while the processor is so busy that a goroutine waits long for its
// turn: a renewal takes several such turns, and a busy process is not a dead one.
type leaseTerm struct {
	base time.Duration
	// process names this manager in its tasks' histories.
	process string

	mu      sync.Mutex
	lag     time.Duration // of late
	yielded time.Time     // when the measurement under way began
	due     time.Time     // when that, or else the next, should begin
}

func newLeaseTerm(base time.Duration) *leaseTerm {
	host, _ := os.Hostname() // it is only for people to read
	return &leaseTerm{base: base, process: fmt.Sprintf("%s:%d:%s", host, os.Getpid(), strings.ToLower(rand.Text()[:6]))}
}

func (t *leaseTerm) now() time.Duration { return t.base + t.slack() }

// slack is what to add to any time that this process gives itself.
func (t *leaseTerm) slack() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	lag := t.lag
	if !t.yielded.IsZero() {
		lag = max(lag, time.Since(t.yielded))
	}
	// A burst of work can hold up the measurement itself. So can a freeze, which says
	// nothing of the load, so this counts only up to a lease and is not remembered.
	if !t.due.IsZero() {
		lag = max(lag, min(time.Since(t.due), t.base))
	}
	if lag < t.base/100 {
		return 0
	}
	return min(16*lag, 10*time.Minute)
}

// measure finds how long a goroutine waits that has to go to the back of the line, as
// one does that has read from the network. One that a timer wakes mostly goes to the front.
// The caller will measure again after next.
func (t *leaseTerm) measure(next time.Duration) {
	t.mu.Lock()
	t.yielded = time.Now()
	t.mu.Unlock()
	runtime.Gosched()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lag, t.yielded = max(time.Since(t.yielded), t.lag/2), time.Time{}
	t.due = time.Now().Add(next)
}

// A renewer extends all this process's leases in one call, about three times a
// lease. A lease that does not come back reveals a cancel whose news was lost. It
// runs on a goroutine of the scheduler's.
type renewer struct {
	runner *runner
	repo   *repository
	term   *leaseTerm
	life   *lifetime
	// doubt is raised when news may have been missed.
	doubt async.Wakeup
}

func (r *renewer) changed(c change) {
	if c.ID == "" {
		r.doubt.Raise()
	}
}

func (r *renewer) run() {
	period := r.term.base * 3 / 10
	var doubted time.Time
	renewed := time.Now()
	for due := time.Now().Add(period); async.Sleep(r.life.alive, time.Until(due), r.doubt); {
		now := time.Now()
		if now.Before(due) {
			again := now.Sub(doubted) < r.term.base // as each second, on a store that cannot listen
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
			due = time.Now().Add(r.term.base / 100)
		}
	}
}

// catchUp reads the held tasks if they are few. More wait for the next renewal.
func (r *renewer) catchUp(until time.Time) {
	ctx, cancel := context.WithDeadline(r.life.alive, until)
	defer cancel()
	held := r.runner.holding()
	if len(held) > 32 {
		return
	}
	var reads sync.WaitGroup // at once, so that a database can answer them in one statement
	defer reads.Wait()
	for _, a := range held {
		reads.Go(func() {
			if rec, err := r.repo.load(ctx, a.id); err == nil {
				r.repo.bus.publish(change{rec.Stamp(), &rec, ""})
			}
		})
	}
}

// renewPatiently gives a renewal much time, since it may only be slow. But it may
// also be stuck on a dead connection, so once it is late, short tries are made beside
// it: a lease must be fresh again within moments of the store's coming back.
func (r *renewer) renewPatiently(late, period time.Duration) bool {
	pending, settle := context.WithCancel(r.life.alive)
	began, overtaken := time.Now(), make(chan bool, 1)
	beside := time.AfterFunc(max(late, r.term.base/40), func() { overtaken <- r.overtake(pending, began, period) })
	renewed := r.renew(r.term.base) // not on a new goroutine, which on a busy processor would wait its turn
	settle()
	if !beside.Stop() && <-overtaken {
		return false // its lease may be older than the one granted beside it
	}
	return renewed
}

// overtake makes short tries for as long as a renewal is pending, and reports whether any succeeded.
func (r *renewer) overtake(pending context.Context, began time.Time, period time.Duration) (renewed bool) {
	for pause := time.Duration(0); async.Sleep(pending, pause, nil); {
		pause = r.term.base / 200
		starved := time.Since(began) < r.term.slack() // it waits for the processor, and so would another
		if !starved && r.renew(r.term.base/40) {
			renewed, pause = true, period
		}
	}
	return renewed
}

func (r *renewer) renew(timeout time.Duration) bool {
	lost := map[string]*attempt{}
	var held []Stamp
	for _, a := range r.runner.holding() {
		lost[a.id], held = a, append(held, a.lease.stamp())
	}
	if len(held) == 0 {
		return true
	}
	asked := time.Now()
	renewed, err := r.repo.renew(r.life.alive, held, r.term.now(), timeout+r.term.slack())
	if err != nil {
		return false
	}
	for _, stamp := range renewed {
		if a := lost[stamp.ID]; a != nil {
			a.lease.renewed(asked)
			delete(lost, stamp.ID)
		}
	}
	for _, a := range lost {
		a.lose(nil)
	}
	return true
}
