package replay

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A Throttle makes progress writes give way to polls, creates and results. It lets a process make
// two at a time, and on a database at most about 400 a second. Owners take turns at it.
type Throttle struct {
	writes async.Semaphore

	mu     sync.Mutex
	owners map[string]*ownerLine
}

// An ownerLine holds back one owner's writes, so that only its first waits among those of others.
type ownerLine struct {
	first  async.Semaphore
	length int
}

// NewThrottle returns one for a process.
func NewThrottle() *Throttle {
	return &Throttle{writes: make(async.Semaphore, 2), owners: map[string]*ownerLine{}}
}

// pass calls write when there is room for it, unless ctx ends first.
func (t *Throttle) pass(ctx context.Context, owner string, write func()) {
	if !t.enter(ctx, owner) {
		return
	}
	defer t.writes.Release()
	began := time.Now()
	write()
	// Each of the two writers takes 5 ms for a write, which makes 400 a second. The memory store is so
	// quick that 8 times a write's time is too short to sleep for, and it is not held back.
	took := time.Since(began)
	if pause := min(8*took, 5*time.Millisecond-took); pause > time.Millisecond/2 {
		time.Sleep(pause)
	}
}

// enter takes one of the writes in an owner's turn, and reports false if ctx ends first.
func (t *Throttle) enter(ctx context.Context, owner string) bool {
	line := t.lengthen(owner, 1)
	defer t.lengthen(owner, -1)
	if !line.first.TakeUnless(ctx) {
		return false
	}
	defer line.first.Release()
	return t.writes.TakeUnless(ctx)
}

func (t *Throttle) lengthen(owner string, n int) *ownerLine {
	t.mu.Lock()
	defer t.mu.Unlock()
	line := cmp.Or(t.owners[owner], &ownerLine{first: async.NewLock()})
	t.owners[owner] = line
	if line.length += n; line.length == 0 {
		delete(t.owners, owner)
	}
	return line
}
