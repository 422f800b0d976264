package repo

import (
	"context"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

const (
	// shareTime is how long a request waits for another's read before it makes its own, and how
	// old a read may be that a Reader takes for the latest.
	shareTime = time.Second
	// An outcome of largeOutcome bytes or more is kept for outcomeTime after it was last asked
	// for, so that all its readers have one copy.
	largeOutcome = 64 << 10
	outcomeTime  = 10 * time.Second
)

// sharedReads lets a database serve about one read of a task at a time, however many requests want it.
type sharedReads struct {
	repo *Repo

	mu   sync.Mutex
	byID map[string]*readers
}

// readers are those who want one task now. They go to the store one after another, and each may
// find that the last read will do. The lock of sharedReads guards them.
type readers struct {
	reading async.Semaphore
	count   int
	// begun numbers the reads, and last is the latest to have finished.
	begun int
	last  reading
	// newest is the highest version that there was news of. News may have been missed while the
	// reads up to doubted were made.
	newest  int64
	doubted int
	// keeper counts as a reader while a large outcome is kept.
	keeper *time.Timer
}

type reading struct {
	number int
	began  time.Time
	task   *task.Task
	err    error
}

func (s *sharedReads) outdateReads(n News) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rs := s.byID[n.ID]; rs != nil {
		rs.newest = max(rs.newest, n.Version)
	}
	if n.ID == "" {
		for _, rs := range s.byID {
			rs.doubted = rs.begun
		}
	}
}

// LoadShared is [Repo.Load] for a request. It may share a read that began after the call, so it still
// reflects every write that had been acknowledged by then.
func (s *sharedReads) LoadShared(ctx context.Context, id string) (*task.Task, error) {
	reader := s.Reader(id)
	defer reader.Close()
	return reader.Read(ctx)
}

// A Reader reads one task again and again, for a request that a [Watcher] wakes. It belongs to
// that request's goroutine.
type Reader struct {
	repo *Repo
	id   string
	*readers
	// before is the last read that began too early for it.
	before  int
	hasRead bool
}

// Reader returns one that must be closed.
func (s *sharedReads) Reader(id string) *Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[id] == nil {
		lazymap.Put(&s.byID, id, &readers{reading: async.NewLock()})
	}
	rs := s.byID[id]
	rs.count++
	return &Reader{repo: s.repo, id: id, readers: rs, before: rs.begun}
}

// Close ends the reading.
func (r *Reader) Close() {
	s := &r.repo.sharedReads
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.count--; r.count == 0 {
		delete(s.byID, r.id)
	}
}

// Read is at first like LoadShared. After that a recent read will do, unless there has been news since.
func (r *Reader) Read(ctx context.Context) (*task.Task, error) {
	if r.reading.TakeWithin(ctx, shareTime) {
		defer r.reading.Release()
	}
	s := &r.repo.sharedReads
	s.mu.Lock()
	last, again := r.last, r.hasRead
	r.hasRead = true
	stale := last.number <= r.doubted || last.err != nil || last.task.Version < r.newest || time.Since(last.began) >= shareTime
	if last.number > r.before && (!again || !stale) {
		s.mu.Unlock()
		return last.task, last.err
	}
	r.begun++
	next := reading{number: r.begun, began: time.Now()}
	s.mu.Unlock()

	next.task, next.err = r.fetch(ctx, last.task)

	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil && next.number > r.last.number { // how this request ended is nothing to the others
		r.last = next
		r.keepIfLarge()
	}
	return next.task, next.err
}

// fetch does not read a large outcome again. It never changes, so all that matters is whether
// the task is still there.
func (r *Reader) fetch(ctx context.Context, last *task.Task) (*task.Task, error) {
	if last == nil || len(last.Outcome) < largeOutcome {
		return r.repo.Load(ctx, r.id)
	}
	for t, err := range r.repo.Find(ctx, driver.Query{ShortID: r.id[:driver.ShortIDBytes], Limit: 100}) {
		if err != nil {
			return nil, err
		}
		if t.ID == r.id && !t.Cleanup.Deleted {
			t.Outcome = last.Outcome
			return t, nil
		}
	}
	return nil, driver.ErrNotFound
}

func (r *Reader) keepIfLarge() {
	if t := r.last.task; t == nil || len(t.Outcome) < largeOutcome {
		return
	}
	if r.keeper == nil || !r.keeper.Stop() {
		r.count++
	}
	r.keeper = time.AfterFunc(outcomeTime, r.Close)
}
