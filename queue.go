package mcptasks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A queue is the [Dispatcher] of a store that has none. It mirrors the store's queued
// tasks from the news on the bus, and offers them as their times come, in the order
// of its line. The mirror may be wrong, since each claim checks; a listing now
// and then puts it right.
type queue struct {
	repo  *repository
	tick  time.Duration
	woken async.Wakeup

	mu sync.Mutex
	// line is nil until Dispatch is called.
	line *line
	// unread holds the tasks of which there is only a stamp, and doubted is set when
	// news may have been missed.
	unread  map[string]bool
	doubted bool
	// meanwhile holds the versions announced during a read, which may be older.
	meanwhile map[string]int64
	running   int
}

func (q *queue) changed(c change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.line == nil {
		return
	}
	if q.meanwhile != nil {
		q.meanwhile[c.ID] = max(q.meanwhile[c.ID], c.Version)
	}
	known := q.line.tasks[c.ID]
	switch {
	case c.ID == "":
		q.doubted = true
	case known != nil && c.Version <= known.version, known == nil && c.Phase != PhaseQueued:
		return
	case c.Phase != PhaseQueued:
		if !q.line.leave(known, c.Stamp) {
			return
		}
	case c.record != nil:
		delete(q.unread, c.ID)
		q.line.add(c.record)
	default:
		put(&q.unread, c.ID, true)
	}
	q.woken.Raise()
}

// Dispatch implements [Dispatcher].
func (q *queue) Dispatch(ctx context.Context, w Worker) error {
	var runs sync.WaitGroup
	defer runs.Wait()
	q.mu.Lock()
	q.line, q.doubted = &line{tasks: map[string]*queued{}}, true
	q.mu.Unlock()
	// A listing is put off for longer the more it holds, so that it costs an idle process little.
	var soonest, latest time.Time
	for pause := time.Duration(0); async.Sleep(ctx, pause, q.woken); {
		places, now := w.Tools(), time.Now()
		q.mu.Lock()
		q.line.setPlaces(places)
		list := !now.Before(latest) || !now.Before(soonest) && (q.doubted || len(q.unread) > 100+len(q.line.tasks)/20)
		q.mu.Unlock()
		if list {
			rows := time.Duration(q.list(ctx))
			soonest, latest = now.Add(rows*100*time.Microsecond), now.Add(max(q.tick, rows*20*time.Millisecond))
		}
		q.readUnread(ctx)

		q.mu.Lock()
		for now = time.Now(); q.running < w.Concurrency; q.running++ {
			task := q.line.next(now)
			if task == nil {
				break
			}
			runs.Go(func() { q.returned(task, w.Run(task.id)) })
		}
		pause = q.line.wake(now, q.tick)
		q.mu.Unlock()
	}
	return nil
}

func (q *queue) returned(task *queued, taken bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.woken.Raise()
	q.running--
	switch {
	case q.line.tasks[task.id] != task || task.state != offered: // the bus has said what became of it
	case taken:
		q.line.remove(task)
		put(&q.unread, task.id, true)
	default:
		q.line.putOff(task)
		q.doubted = q.doubted || q.line.limited(task.tool) // its places may be held by tasks that we missed
	}
}

// reading calls read, which tells learn of the records that it finds.
func (q *queue) reading(read func(learn func(*Record))) (meanwhile map[string]int64) {
	q.mu.Lock()
	q.meanwhile = map[string]int64{}
	q.mu.Unlock()
	read(func(rec *Record) {
		q.mu.Lock()
		defer q.mu.Unlock()
		switch known := q.line.tasks[rec.ID]; {
		case known != nil && known.version >= rec.Version, isSealed(rec):
		case q.meanwhile[rec.ID] > rec.Version:
			put(&q.unread, rec.ID, true)
			q.woken.Raise()
		default:
			q.line.add(rec)
		}
		q.meanwhile[rec.ID] = max(q.meanwhile[rec.ID], rec.Version)
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	meanwhile, q.meanwhile = q.meanwhile, nil
	return meanwhile
}

func (q *queue) readUnread(ctx context.Context) {
	q.mu.Lock()
	unread := q.unread
	q.unread = nil
	q.mu.Unlock()
	if len(unread) == 0 {
		return
	}
	q.reading(func(learn func(*Record)) {
		for id := range unread {
			rec, err := q.repo.load(ctx, id)
			if errors.Is(err, errStore) && !errors.Is(err, errMissingKey) {
				return
			}
			if delete(unread, id); err == nil {
				learn(&rec)
			}
		}
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	for id := range unread { // for the next round
		put(&q.unread, id, true)
	}
}

// list makes the mirror what the store has, and returns how many tasks that is.
func (q *queue) list(ctx context.Context) (rows int) {
	query := Query{Phases: []Phase{PhaseQueued}, Limit: sweepBatch}
	q.mu.Lock()
	if slices.ContainsFunc(slices.Collect(maps.Keys(q.line.places)), q.line.limited) {
		query.Phases = append(query.Phases, PhaseHeld)
	}
	before := slices.Collect(maps.Values(q.line.tasks))
	q.doubted, q.unread = false, nil
	q.mu.Unlock()

	complete := true
	seen := q.reading(func(learn func(*Record)) {
		for rec, err := range q.repo.records(ctx, query) {
			complete = err == nil
			if complete {
				learn(rec)
				rows++
			}
		}
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	q.doubted = q.doubted || !complete
	for _, task := range before {
		if complete && seen[task.id] == 0 && q.line.tasks[task.id] == task && task.state != offered {
			q.line.remove(task)
		}
	}
	return rows
}
