package mcptasks

import (
	"log/slog"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// An Event is a turn in a task's life; see [WithHook].
type Event struct {
	Kind EventKind
	Task Task
}

// An EventKind says what happened. Later versions may add kinds.
type EventKind string

// The kinds of [Event].
const (
	EventCreated       EventKind = "created"
	EventResumed       EventKind = "resumed" // a worker took the task from the queue
	EventInputRequired EventKind = "input_required"
	EventEnded         EventKind = "ended" // the task's Status says how
)

func eventOf(before, after *Record) (EventKind, bool) {
	switch {
	case after.Phase == PhaseEnded:
		return EventEnded, true
	case before.Phase == PhaseQueued && after.Phase == PhaseHeld:
		return EventResumed, true
	}
	return EventInputRequired, before.Status != after.Status && after.Status == mcp.TaskStatusInputRequired
}

// maxPendingEvents bounds what slow hooks can pile up.
const maxPendingEvents = 100_000

// An eventQueue holds the events that hooks have yet to finish, by task.
type eventQueue struct {
	mu      sync.Mutex
	byTask  map[string][]Event
	pending int
}

// publish counts and logs an event, and queues it for the hooks.
func (m *Manager) publish(kind EventKind, rec *Record) {
	m.counters.count(kind, rec.Status)
	m.logger.LogAttrs(m.alive, slog.LevelDebug, "mcptasks: event", slog.String("event", string(kind)),
		slog.String("task", rec.ID), slog.String("tool", rec.Tool), slog.String("status", string(rec.Status)))
	if len(m.hooks) == 0 {
		return
	}

	q, id := &m.events, rec.ID
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.pending == maxPendingEvents {
		if m.counters.droppedEvents.Add(1) == 1 {
			m.logger.Error("mcptasks: hooks are too slow, so events are being dropped; Stats counts them")
		}
		return
	}
	q.pending++
	if put(&q.byTask, id, append(q.byTask[id], Event{kind, rec.summary(time.Now())})); len(q.byTask[id]) == 1 {
		m.chores.spawn(func() { m.deliver(id) })
	}
}

// deliver calls the hooks with one task's events until none is left.
func (m *Manager) deliver(id string) {
	q := &m.events
	q.mu.Lock()
	for len(q.byTask[id]) > 0 {
		event := q.byTask[id][0]
		q.mu.Unlock()
		for _, hook := range m.hooks {
			func() {
				defer m.recovered("a hook", "task", id)
				hook(m.alive, event)
			}()
		}
		q.mu.Lock()
		q.pending--
		q.byTask[id] = q.byTask[id][1:]
	}
	delete(q.byTask, id)
	q.mu.Unlock()
}
