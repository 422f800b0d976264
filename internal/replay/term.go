package replay

import (
	"runtime"
	"sync"
	"time"
)

// A LeaseTerm is how long this process asks to hold its tasks. That is the user's lease, and more while
// the processor is so busy that a goroutine waits long to run. A renewal takes several such waits,
// and a busy process is not a dead one.
type LeaseTerm struct {
	Base time.Duration

	mu      sync.Mutex
	lag     time.Duration // of late
	yielded time.Time     // when the measurement under way began
	due     time.Time     // when that, or else the next, should begin
}

// Length returns the lease to ask for.
func (t *LeaseTerm) Length() time.Duration { return t.Base + t.Slack() }

// Slack is what to add to any time that this process gives itself.
func (t *LeaseTerm) Slack() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	lag := t.lag
	if !t.yielded.IsZero() {
		lag = max(lag, time.Since(t.yielded))
	}
	// A burst of work can hold up the measurement itself. So can a freeze, which says nothing of
	// the load, so this counts only up to a lease and is not remembered.
	if !t.due.IsZero() {
		lag = max(lag, min(time.Since(t.due), t.Base))
	}
	if lag < t.Base/100 { // the usual jitter, for which the lease has room
		return 0
	}
	const waitsPerRenewal = 16 // a renewal goes through several goroutines, and each may wait that long
	return min(waitsPerRenewal*lag, 10*time.Minute)
}

// Measure finds how long a goroutine waits that has to go to the back of the scheduler's queue, as
// one does that has read from the network. The caller will measure again after next.
func (t *LeaseTerm) Measure(next time.Duration) {
	t.mu.Lock()
	t.yielded = time.Now()
	t.mu.Unlock()
	runtime.Gosched()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lag, t.yielded = max(time.Since(t.yielded), t.lag/2), time.Time{}
	t.due = time.Now().Add(next)
}
