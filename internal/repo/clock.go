package repo

import (
	"context"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/task"
)

// A clock tells the store's time without asking. It is this process's time plus an offset, which
// moves only as far as a reading of the store's shows that it must. So it stays at zero on a
// machine whose clock agrees, and a slow reply cannot disturb it.
type clock struct {
	mu      sync.RWMutex
	offset  time.Duration
	learned time.Time
}

// learn takes a time that the store has told since it was asked.
func (c *clock) learn(stored, asked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.learned = time.Now()
	least, most := stored.Sub(c.learned.Round(0)), stored.Sub(asked.Round(0))
	if c.offset >= most+time.Microsecond { // a store rounds down
		c.offset = most
	}
	c.offset = max(c.offset, least)
}

// Now returns the store's time. Every time that is stored, or compared with one that was, comes from here.
func (r *Repo) Now() time.Time {
	r.clock.mu.RLock()
	defer r.clock.mu.RUnlock()
	return time.Now().Round(0).Add(r.clock.offset)
}

// Until returns how long it is until a time of the store's, which may be zero for never.
func (r *Repo) Until(t time.Time) time.Duration {
	if t.IsZero() {
		return task.MaxDuration
	}
	return t.Sub(r.Now())
}

// SetClock asks the store for its time, unless a write has told it within maxAge.
func (r *Repo) SetClock(ctx context.Context, maxAge time.Duration) {
	r.clock.mu.RLock()
	asked, learned := time.Now(), r.clock.learned
	r.clock.mu.RUnlock()
	if asked.Sub(learned) < maxAge {
		return
	}
	if now, err := callStore(ctx, r, "tell the time", Timeout, r.store.Now); err == nil {
		r.clock.learn(now, asked)
	}
}
