// Package queue offers queued tasks to this process's workers, for a store that has no job queue
// of its own.
//
// A [Queue] mirrors the store's queued tasks from the news of changes. Owners take turns, and one
// owner's tasks go in the order in which they were queued. The mirror may be wrong, since each claim
// checks, and a listing now and then puts it right.
package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A Queue may be used concurrently.
type Queue struct {
	repo *repo.Repo
	// tick is the longest that it goes without a look at the store, unless that has many tasks.
	tick  time.Duration
	woken async.Wakeup

	mu sync.Mutex
	// tasks is nil until Dispatch is called. Each is in line, or offered, or put off.
	tasks map[string]*entry
	line  line
	// unread holds the tasks that another process has queued, whose owners are not yet known.
	unread map[string]bool
	// doubted is set when news may have been missed.
	doubted bool
	running int
}

type entry struct {
	id, tool, owner string
	epoch           int64
	since           time.Time
	refusals        int
}

// New returns a queue that hears a repository's news.
func New(r *repo.Repo, tick time.Duration) *Queue {
	q := &Queue{repo: r, tick: tick, woken: async.NewWakeup()}
	r.Subscribe(q.changed)
	return q
}

func (q *Queue) changed(n repo.News) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch known := q.tasks[n.ID]; {
	case q.tasks == nil, known != nil && n.Epoch <= known.epoch:
		return
	case n.ID == "":
		q.doubted = true
	case n.Phase != driver.PhaseQueued:
		delete(q.tasks, n.ID)
		return
	case n.Task != nil:
		q.add(n.Task)
	default:
		lazymap.Put(&q.unread, n.ID, true)
	}
	q.woken.Raise()
}

// add puts a task in line, unless it is known already.
func (q *Queue) add(t *task.Task) {
	delete(q.unread, t.ID)
	if known := q.tasks[t.ID]; t.Phase == driver.PhaseQueued && (known == nil || known.epoch < t.Epoch) {
		q.tasks[t.ID] = &entry{id: t.ID, tool: t.Tool, owner: t.Owner, epoch: t.Epoch, since: t.Entered()}
		q.line.add(q.tasks[t.ID])
	}
}

// Dispatch is as in [driver.Store].
func (q *Queue) Dispatch(ctx context.Context, w driver.Worker) error {
	var runs sync.WaitGroup
	defer runs.Wait()
	q.mu.Lock()
	q.tasks, q.line, q.doubted = map[string]*entry{}, line{}, true
	q.mu.Unlock()

	// A listing is put off for longer the more it holds. So an idle process reads 50 rows a second,
	// and one that has missed news at most 10,000.
	var soonest, latest time.Time
	var tools []string
	for pause := time.Duration(0); async.Sleep(ctx, pause, q.woken); pause = q.tick {
		before, now := tools, time.Now()
		tools = w.Tools()
		q.mu.Lock()
		list := !now.Before(latest) || !slices.Equal(before, tools) || !now.Before(soonest) && (q.doubted || len(q.unread) > 100+len(q.tasks)/20)
		q.mu.Unlock()
		if list {
			rows := time.Duration(q.list(ctx))
			soonest, latest = now.Add(rows*100*time.Microsecond), now.Add(max(q.tick, rows*20*time.Millisecond))
		}
		q.readUnread(ctx)

		q.mu.Lock()
		for q.running < w.Concurrency {
			e := q.line.next()
			if e == nil {
				break
			}
			if _, has := slices.BinarySearch(tools, e.tool); q.tasks[e.id] == e && !has {
				delete(q.tasks, e.id) // the listing brings it back when the tools change
			} else if q.tasks[e.id] == e {
				q.running++
				runs.Go(func() { q.returned(e, w.Run(e.id)) })
			}
		}
		q.mu.Unlock()
	}
	return nil
}

// returned takes back a task that was offered. One that is still queued is offered again after a pause.
func (q *Queue) returned(e *entry, taken bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.woken.Raise()
	q.running--
	switch {
	case q.tasks[e.id] != e: // the news has said what became of it
	case taken:
		delete(q.tasks, e.id)
	default:
		e.refusals++
		time.AfterFunc(async.Backoff(e.refusals-1), func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.line.add(e)
			q.woken.Raise()
		})
	}
}

func (q *Queue) readUnread(ctx context.Context) {
	q.mu.Lock()
	unread := q.unread
	q.unread = nil
	q.mu.Unlock()
	for id := range unread {
		t, err := q.repo.LoadAny(ctx, id)
		q.mu.Lock()
		if err == nil {
			q.add(t)
		}
		failed := errors.Is(err, task.ErrUnavailable)
		q.doubted = q.doubted || failed
		q.mu.Unlock()
		if failed {
			return
		}
	}
}

// list adds all that the store has queued, and returns how many tasks it read.
func (q *Queue) list(ctx context.Context) (rows int) {
	q.mu.Lock()
	q.doubted, q.unread = false, nil
	q.mu.Unlock()
	for t, err := range q.repo.Find(ctx, driver.Query{Stages: []driver.Stage{driver.StageQueued}, Limit: 1000}) {
		q.mu.Lock()
		q.doubted = q.doubted || err != nil
		if err == nil {
			q.add(t)
		}
		q.mu.Unlock()
		rows++
	}
	return rows
}
