package repo

import (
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

// learnTime takes a time that the store has told since it was asked.
func (c *clock) learnTime(stored, asked time.Time) {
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
func (c *clock) Now() time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return time.Now().Round(0).Add(c.offset)
}

// Until returns how long it is until a time of the store's, which may be zero for never.
func (c *clock) Until(t time.Time) time.Duration {
	if t.IsZero() {
		return task.MaxDuration
	}
	return t.Sub(c.Now())
}

// clockAge returns how long ago the store last told its time.
func (c *clock) clockAge() time.Duration {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return time.Since(c.learned)
}
