package mcptasks

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
)

// This file is the manager's way to its store. It bounds each call, keeps the
// store's own errors for the log, and tells the rest of the manager what changed.

const (
	storeTimeout = 10 * time.Second
	// doubtTime is how long a write that may or may not have landed is followed up.
	doubtTime = time.Minute
)

func (m *Manager) inMemory() bool {
	_, ok := m.store.(*memoryStore)
	return ok
}

// bounded limits one call of a store that can stall.
func (m *Manager) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if m.inMemory() {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, storeTimeout, errStore)
}

// storeError passes on the errors of the contract, and logs any other.
func (m *Manager) storeError(ctx context.Context, action string, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrNotFound), errors.Is(err, ErrLimit):
		return err
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), errStore):
		return ctx.Err()
	}
	m.counters.storeErrors.Add(1)
	m.logger.ErrorContext(ctx, "mcptasks: the store failed", "action", action, "error", err)
	return errStore
}

// isTaskID reports whether id could be one of ours. No other reaches the store.
func isTaskID(id string) bool { return len(id) == 36 && uuid.Validate(id) == nil }

func (m *Manager) create(ctx context.Context, rec Record, journal [][]byte) (Record, error) {
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	rec, err := m.store.Create(ctx, rec, journal, Quota{Total: m.limits.Unfinished, PerOwner: m.limits.UnfinishedPerOwner})
	if err != nil {
		return Record{}, m.storeError(ctx, "create a task", err)
	}
	m.publish(EventCreated, &rec)
	return rec, nil
}

func (m *Manager) load(ctx context.Context, id string) (Record, error) {
	if !isTaskID(id) {
		return Record{}, ErrNotFound
	}
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	rec, err := m.store.Get(ctx, m.namespace, id)
	return rec, m.storeError(ctx, "read a task", err)
}

// change applies a transition to a task. An error of the transition comes back as it is.
func (m *Manager) change(ctx context.Context, id string, t transition) (Record, error) {
	if !isTaskID(id) {
		return Record{}, ErrNotFound
	}
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	var before, written Record
	var refused error
	rec, err := m.store.Update(ctx, m.namespace, id, func(e *Edit) error {
		before = e.Record
		refused = t.apply(e)
		written = e.Record
		return refused
	})
	if err != nil {
		if refused != nil && errors.Is(err, refused) {
			return before, refused
		}
		if refused == nil && written.Phase == PhaseEnded && !errors.Is(err, ErrLimit) {
			status, at := written.Status, written.UpdatedAt
			m.chores.spawn(func() { m.publishIfEnded(id, status, at) })
		}
		return Record{}, m.storeError(ctx, "change a task", err)
	}
	if kind, ok := eventOf(&before, &rec); ok {
		m.publish(kind, &rec)
	}
	if r := m.runs.get(id); r != nil {
		r.observe(&rec)
	}
	m.notice(rec.Stamp())
	return rec, nil
}

// publishIfEnded publishes an ending that the store wrote though it reported a failure.
func (m *Manager) publishIfEnded(id string, status mcp.TaskStatus, at time.Time) {
	ctx, cancel := context.WithTimeout(m.accepting, doubtTime)
	defer cancel()
	rec, err := retry(ctx, func() (Record, error) { return m.load(m.alive, id) })
	if err == nil && rec.Status == status && rec.UpdatedAt.Equal(at) {
		m.publish(EventEnded, &rec)
	}
}

// records yields all that match q, a page of q.Limit at a time.
func (m *Manager) records(ctx context.Context, q Query) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		q := q
		q.Namespace = m.namespace
		for {
			page, err := m.page(ctx, q)
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range page {
				if !yield(&page[i], nil) {
					return
				}
				q.AfterCreatedAt, q.AfterID = page[i].CreatedAt, page[i].ID
			}
			if len(page) < q.Limit {
				return
			}
		}
	}
}

func (m *Manager) page(ctx context.Context, q Query) ([]Record, error) {
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	page, err := m.store.List(ctx, q)
	return page, m.storeError(ctx, "list tasks", err)
}

// notice acts on a change made here or elsewhere. It does not block.
func (m *Manager) notice(stamp Stamp) {
	if stamp.ID == "" {
		m.watchers.wakeAll()
		m.renewNow.raise()
		m.queued.raise()
		return
	}
	m.watchers.wake(stamp)
	if stamp.Phase == PhaseQueued {
		m.queued.raise()
	}
	if r := m.runs.get(stamp.ID); r != nil && r.overtakenBy(stamp) {
		r.lose()
	}
}

// retry calls f until the store does not fail it or ctx ends, at least once.
func retry[T any](ctx context.Context, f func() (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		value, err := f()
		if !errors.Is(err, errStore) || !sleep(ctx, backoff(failures), nil) {
			return value, err
		}
	}
}
