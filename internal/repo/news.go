package repo

import (
	"slices"
	"sync"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

// News tells of a change to a task, made here or by another process. News without an ID says
// that some may have been missed.
type News struct {
	driver.Change
	// Task is as this process saw it in the store, or nil if the news came from elsewhere.
	Task *task.Task
	// Event is set, once, for one that this process caused.
	Event Event
}

// A bus carries news to the subscribers and the watchers. It puts a task's events in the order
// of their versions, however late the store replies to the writes that caused them.
type bus struct {
	subscribers []func(News)
	watchers

	mu       sync.Mutex
	expected map[string][]*expectedEvent // by task, in order
}

// Subscribe gives some functions all news, in their order. It must be called before there is
// any. They are called concurrently, and must not block.
func (b *bus) Subscribe(subscribers ...func(News)) {
	b.subscribers = append(b.subscribers, subscribers...)
}

// Publish tells of a task as it has just been read.
func (b *bus) Publish(t *task.Task) { b.publish(News{Change: t.Change(), Task: t}) }

func (b *bus) publish(n News) {
	for _, subscriber := range b.subscribers {
		subscriber(n)
	}
	b.wake(n)
}

// An expectedEvent holds the position of a write that is under way.
type expectedEvent struct {
	bus     *bus
	id      string
	version int64

	// The bus's lock guards these. news is nil if the write failed.
	decided, publishing bool
	news                *News
}

func (b *bus) expectEvent(id string, version int64) *expectedEvent {
	b.mu.Lock()
	defer b.mu.Unlock()
	e, queue := &expectedEvent{bus: b, id: id, version: version}, b.expected[id]
	i := len(queue)
	for i > 0 && queue[i-1].version > version && !queue[i-1].publishing {
		i--
	}
	lazymap.Put(&b.expected, id, slices.Insert(queue, i, e))
	return e
}

// announce publishes the write's news. If the event has to wait for an earlier one, the rest
// of the news goes ahead, since a cancel must stop a handler at once.
func (e *expectedEvent) announce(n News) {
	if !e.decide(&n) {
		e.bus.publish(News{Change: n.Change, Task: n.Task})
	}
}

// drop gives the position up, unless it has been used. It does nothing on nil.
func (e *expectedEvent) drop() {
	if e != nil {
		e.decide(nil)
	}
}

// decide publishes all that is ready, and reports whether e was first in line.
func (e *expectedEvent) decide(news *News) (first bool) {
	b := e.bus
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.decided {
		return false
	}
	e.decided, e.news = true, news
	first = b.expected[e.id][0] == e
	for head := e; first && head.decided; head = b.expected[e.id][0] {
		head.publishing = true
		if head.news != nil {
			b.mu.Unlock()
			b.publish(*head.news)
			b.mu.Lock()
		}
		if b.expected[e.id] = b.expected[e.id][1:]; len(b.expected[e.id]) == 0 {
			delete(b.expected, e.id)
			break
		}
	}
	return first
}
