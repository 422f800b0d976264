package repo

import (
	"context"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

// maxPendingEvents bounds what slow hooks can pile up.
const maxPendingEvents = 100_000

// A Hook is a function of the user's that learns of events.
type Hook func(ctx context.Context, e Event, t *task.Task, now time.Time)

// CallHooks has some hooks called with each of a repository's events: in order for one task, and on a goroutine
// for each task, so that a slow hook holds up nothing else. It must come before there is any.
func CallHooks(r *Repo, hooks []Hook) {
	if len(hooks) > 0 {
		r.Subscribe((&hookQueue{repo: r, hooks: hooks}).add)
	}
}

type hookQueue struct {
	repo  *Repo
	hooks []Hook

	mu      sync.Mutex
	byTask  map[string][]News // the events that hooks have yet to finish
	pending int
}

func (q *hookQueue) add(n News) {
	if n.Event == "" {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if m := q.repo.Monitor; q.pending == maxPendingEvents {
		if m.DroppedEvents.Add(1) == 1 {
			m.Logger.Error("mcptasks: hooks are too slow, so events are being dropped; Stats counts them")
		}
		return
	}
	light := *n.Task // a hook is not given these, and they may be large
	light.Outcome, light.Questions, n.Task = nil, nil, &light
	q.pending++
	lazymap.Append(&q.byTask, n.ID, n)
	if len(q.byTask[n.ID]) == 1 {
		q.repo.Life.Writes.Go(func() { q.deliver(n.ID) })
	}
}

// deliver calls the hooks with one task's events until none is left.
func (q *hookQueue) deliver(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.byTask[id]) > 0 {
		n := q.byTask[id][0]
		q.mu.Unlock()
		for _, hook := range q.hooks {
			func() {
				defer q.repo.Monitor.Recover("a hook", "task", id)
				hook(q.repo.Life.Alive, n.Event, n.Task, q.repo.Now())
			}()
		}
		q.mu.Lock()
		q.pending--
		q.byTask[id] = q.byTask[id][1:]
	}
	delete(q.byTask, id)
}
