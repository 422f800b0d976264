package output

import (
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/repo"
)

const (
	// flushInterval is the longest that output waits for more to be stored with.
	flushInterval = 500 * time.Millisecond
	// One write has at most batchChunks chunks, and stops at batchBytes.
	batchChunks, batchBytes = 1000, 2 << 20
)

// A Flusher stores the output of one manager's attempts. It has a goroutine while there is any, and
// serves the buffers in turn, so that one that prints much holds up no other.
type Flusher struct {
	repo *repo.Repo
	// limit is how much of a task's output is kept.
	limit int64
	spill spill
	woken async.Wakeup

	mu sync.Mutex
	// urgent and waiting hold the buffers that have something to store: now, and at the next interval.
	urgent, waiting []*Buffer
	// queued says of each buffer in them whether it is urgent.
	queued  map[*Buffer]bool
	running bool
}

// NewFlusher returns one that keeps the last limit bytes of each task's output.
func NewFlusher(r *repo.Repo, limit int64) *Flusher {
	return &Flusher{repo: r, limit: limit, spill: spill{monitor: r.Monitor}, woken: async.NewWakeup(), queued: map[*Buffer]bool{}}
}

func (f *Flusher) schedule(b *Buffer, soon bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch urgent, queued := f.queued[b]; {
	case soon && !urgent:
		f.queued[b], f.urgent = true, append(f.urgent, b)
		f.woken.Raise()
	case !queued:
		f.queued[b], f.waiting = false, append(f.waiting, b)
	}
	if !f.running && f.repo.Life.Alive.Err() == nil {
		f.running = true
		f.repo.Life.Writes.Go(f.run)
	}
}

func (f *Flusher) run() {
	life := f.repo.Life
	for due := time.Now().Add(flushInterval); life.Alive.Err() == nil; {
		interval := life.Stopping() || !time.Now().Before(due)
		if interval {
			due = time.Now().Add(flushInterval)
		}
		buffers, chunks, more := f.gather(interval)
		switch {
		case len(chunks) > 0:
			f.store(buffers, chunks)
		case !more:
			return
		default:
			async.Sleep(life.Accepting, time.Until(due), f.woken)
		}
	}
}

// gather takes a chunk from each urgent buffer, up to a batch. At an interval all are urgent. It
// reports false once no buffer is left, and the goroutine must then end.
func (f *Flusher) gather(interval bool) (buffers []*Buffer, chunks []driver.NewChunk, more bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if interval {
		for _, b := range f.waiting {
			if urgent, queued := f.queued[b]; queued && !urgent {
				f.queued[b], f.urgent = true, append(f.urgent, b)
			}
		}
		f.waiting = nil
	}
	for size := 0; len(f.urgent) > 0 && len(chunks) < batchChunks && size < batchBytes; {
		b := f.urgent[0]
		if slices.ContainsFunc(buffers, func(other *Buffer) bool { return other.id == b.id }) { // a write takes one chunk for a task
			break
		}
		f.urgent = f.urgent[1:]
		delete(f.queued, b)
		f.mu.Unlock()
		if c, ok := b.next(); ok {
			buffers, chunks, size = append(buffers, b), append(chunks, c), size+len(c.Data)
		}
		f.mu.Lock()
	}
	if f.running = len(chunks) > 0 || len(f.queued) > 0; !f.running {
		f.waiting = nil
	}
	return buffers, chunks, f.running
}

func (f *Flusher) store(buffers []*Buffer, chunks []driver.NewChunk) {
	alive := f.repo.Life.Alive
	_, _ = repo.Retry(alive, func() (bool, error) { return true, f.repo.AppendOutput(alive, chunks) }) // it fails only at the very end
	for i, b := range buffers {
		b.stored(chunks[i])
	}
}
