package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	storeTimeout = 10 * time.Second
	// doubtTime is how long a write that may or may not have landed is followed up.
	doubtTime = time.Minute
	// pageBytes is how much of a journal is read at a time.
	pageBytes = 256 << 10
)

// A repository is the other parts' way to the store. It applies transitions, bounds
// each call in time, keeps the store's own errors for the log, and announces each
// change on the bus. It may be used concurrently.
type repository struct {
	// given is the user's store, and store the same as a catalog that encrypts.
	given     Store
	store     Catalog
	namespace string
	events    eventOrder
	bus       *bus
	monitor   *monitor
	life      *lifetime
	// pages bounds the reads of large journals, which a restart brings all at once.
	pages chan struct{}
}

func newRepository(c *config, news *bus, monitor *monitor, life *lifetime) *repository {
	plain, ok := c.store.(Catalog)
	if !ok {
		plain = scanner{c.store}
	}
	return &repository{
		given: c.store, store: vault{plain, c.keys}, namespace: c.namespace,
		events: eventOrder{bus: news}, bus: news, monitor: monitor, life: life, pages: make(chan struct{}, 4),
	}
}

func (r *repository) inMemory() bool {
	_, ok := r.given.(*memoryStore)
	return ok
}

// indexed reports whether the user's store is a catalog.
func (r *repository) indexed() bool {
	_, ok := r.given.(Catalog)
	return ok
}

// alone reports whether no other manager can take a task over.
func (r *repository) alone() bool {
	memory, ok := r.given.(*memoryStore)
	return ok && memory.watched(r.namespace) <= 1
}

// endsWith reports whether the tasks are about to go with the server behind conn, so
// that an ID would lead nowhere.
func (r *repository) endsWith(conn *bridge.Conn) bool {
	return (r.life.stopping() || conn.Closing().Err() != nil) && r.alone()
}

// call makes one call of the store, within a time if that can stall.
func (r *repository) call(ctx context.Context, action string, timeout time.Duration, f func(context.Context) error) error {
	if !r.inMemory() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errStore)
		defer cancel()
	}
	began := time.Now()
	err := r.storeError(ctx, action, f(ctx))
	r.monitor.measure(Measurement{Kind: "store", Detail: action, Duration: time.Since(began), Failed: errors.Is(err, errStore)})
	return err
}

// storeError passes on the errors of the contract, and logs any other.
func (r *repository) storeError(ctx context.Context, action string, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrNotFound), errors.Is(err, ErrLimit):
		return err
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), errStore):
		return ctx.Err()
	}
	r.monitor.storeErrors.Add(1)
	if errors.Is(err, errMissingKey) {
		r.monitor.warnOnce(missingKeyWarning)
		return errMissingKey
	}
	r.monitor.logger.ErrorContext(ctx, "mcptasks: the store failed", "action", action, "error", err)
	return errStore
}

func (r *repository) create(ctx context.Context, rec Record, journal [][]byte, quota Quota) (created Record, err error) {
	rec.Namespace = r.namespace
	event := r.events.expect(rec.ID, 1)
	defer event.drop()
	err = r.call(ctx, "create a task", storeTimeout, func(ctx context.Context) (err error) {
		created, err = r.store.Create(ctx, rec, journal, quota)
		return err
	})
	if err != nil {
		return Record{}, err
	}
	if created.ID == rec.ID { // otherwise it has joined that one
		announced := created
		event.announce(change{created.Stamp(), &announced, EventCreated})
	}
	return created, nil
}

func (r *repository) load(ctx context.Context, id string) (rec Record, err error) {
	if !wire.IsTaskID(id) {
		return Record{}, ErrNotFound
	}
	err = r.call(ctx, "read a task", storeTimeout, func(ctx context.Context) (err error) {
		rec, err = r.store.Get(ctx, r.namespace, id)
		return err
	})
	if rec.debt().Deleted {
		return Record{}, ErrNotFound
	}
	return rec, err
}

// change applies a transition to a task. An error of the transition comes back as
// it is, with the task as it was.
func (r *repository) change(ctx context.Context, id string, t transition) (Record, error) {
	return r.update(ctx, id, t.apply)
}

// amend is change for an ended task.
func (r *repository) amend(ctx context.Context, id string, a amendment) (Record, error) {
	return r.update(ctx, id, a.apply)
}

// amendSurely is amend, and waits for a store that is down.
func (r *repository) amendSurely(id string, a amendment) (Record, error) {
	return retry(r.life.alive, func() (Record, error) { return r.amend(r.life.alive, id, a) })
}

// insist makes a change that no client would ask for again. If the store fails, it
// keeps trying in the background.
func (r *repository) insist(id string, t transition) { r.insistOn(id, t.apply) }

func (r *repository) insistOn(id string, apply func(*Edit) error) {
	if _, err := r.update(context.Background(), id, apply); !errors.Is(err, errStore) || r.life.stopping() {
		return
	}
	r.life.writes.Go(func() {
		ctx, cancel := context.WithTimeout(r.life.accepting, doubtTime)
		defer cancel()
		_, _ = retry(ctx, func() (Record, error) { return r.update(r.life.alive, id, apply) })
	})
}

func (r *repository) update(ctx context.Context, id string, apply func(*Edit) error) (Record, error) {
	if !wire.IsTaskID(id) {
		return Record{}, ErrNotFound
	}
	var (
		before, rec Record
		refused     error
		kind        EventKind
		event       *expectedEvent
	)
	defer func() { event.drop() }()
	edit := func(e *Edit) error {
		event.drop()
		before, kind, event = e.Record, "", nil
		refused = apply(e)
		if refused != nil {
			return refused
		}
		rec, kind = e.Record, eventOf(&before, &e.Record)
		if kind != "" {
			event = r.events.expect(id, before.Version+1)
		}
		return nil
	}
	err := r.call(ctx, "change a task", storeTimeout, func(ctx context.Context) error {
		written, err := r.store.Update(ctx, r.namespace, id, edit)
		if err == nil {
			rec = written
		} else if refused != nil && errors.Is(err, refused) {
			return nil
		}
		refused = nil
		return err
	})
	switch {
	case refused != nil:
		r.bus.publish(change{Stamp: before.Stamp(), record: &before}) // it may be news that was lost
		return before, refused
	case err != nil:
		if kind == EventEnded && !errors.Is(err, ErrLimit) {
			r.life.writes.Go(func() { r.publishIfEnded(id, rec.Status, rec.UpdatedAt) })
		}
		return Record{}, err
	case event != nil:
		event.announce(change{rec.Stamp(), &rec, kind})
	default:
		r.bus.publish(change{Stamp: rec.Stamp(), record: &rec})
	}
	return rec, nil
}

// publishIfEnded publishes an ending that the store wrote though it reported a failure.
func (r *repository) publishIfEnded(id string, status mcp.TaskStatus, at time.Time) {
	ctx, cancel := context.WithTimeout(r.life.accepting, doubtTime)
	defer cancel()
	rec, err := retry(ctx, func() (Record, error) { return r.load(r.life.alive, id) })
	if err == nil && rec.Status == status && rec.UpdatedAt.Equal(at) {
		r.events.expect(id, rec.Version).announce(change{rec.Stamp(), &rec, EventEnded})
	}
}

// records yields all that match q, reading q.Limit at a time.
func (r *repository) records(ctx context.Context, q Query) iter.Seq2[*Record, error] {
	q.Namespace = r.namespace
	return r.paged(ctx, q.Limit, func(ctx context.Context, last *Record) ([]Record, error) {
		q := q
		if last != nil {
			q.AfterCreatedAt, q.AfterID = last.CreatedAt, last.ID
		}
		return r.store.List(ctx, q)
	})
}

// find is records for a search.
func (r *repository) find(ctx context.Context, s Search) iter.Seq2[*Record, error] {
	s.Namespace = r.namespace
	return r.paged(ctx, s.Limit, func(ctx context.Context, last *Record) ([]Record, error) {
		s := s
		if last != nil {
			s.AfterCreatedAt, s.AfterID = last.CreatedAt, last.ID
		}
		return r.store.Find(ctx, s)
	})
}

func (r *repository) paged(ctx context.Context, size int, next func(context.Context, *Record) ([]Record, error)) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		for last, more := (*Record)(nil), true; more; {
			var page []Record
			if err := r.call(ctx, "list tasks", storeTimeout, func(ctx context.Context) (err error) {
				page, err = next(ctx, last)
				return err
			}); err != nil {
				yield(nil, err)
				return
			}
			for i := range page {
				last = &page[i]
				if lacksKey(last) {
					r.monitor.warnOnce(missingKeyWarning)
				}
				if !yield(last, nil) {
					return
				}
			}
			more = len(page) == size
		}
	}
}

// page returns the first q.Limit tasks that match q and have not been deleted.
func (r *repository) page(ctx context.Context, q Query) (page []Record, err error) {
	for rec, err := range r.records(ctx, q) {
		if err != nil {
			return nil, err
		}
		if !rec.debt().Deleted {
			page = append(page, *rec)
		}
		if len(page) == q.Limit {
			break
		}
	}
	return page, nil
}

// journalPage reads about maxBytes of a journal, without its first skip entries.
func (r *repository) journalPage(ctx context.Context, id string, skip, maxBytes int, timeout time.Duration) (entries []entry, more bool, err error) {
	var raw [][]byte
	err = r.call(ctx, "read a journal", timeout, func(ctx context.Context) (err error) {
		raw, more, err = r.store.JournalPage(ctx, r.namespace, id, skip, maxBytes)
		return err
	})
	entries = make([]entry, len(raw))
	for i := 0; err == nil && i < len(raw); i++ {
		if json.Unmarshal(raw[i], &entries[i]) != nil {
			err = Permanent(fmt.Errorf("entry %d of its journal cannot be read", skip+i))
		}
	}
	return entries, more, err
}

// pageTurn waits for a turn at reading a large journal, and returns what ends it.
func (r *repository) pageTurn() (done func()) {
	r.pages <- struct{}{}
	return func() { <-r.pages }
}

// readJournal calls each for every entry of a journal, in order, until that fails.
func (r *repository) readJournal(ctx context.Context, id string, each func(*entry) error) error {
	for read, more := 0, true; more; {
		var entries []entry
		var err error
		if entries, more, err = r.journalPage(ctx, id, read, pageBytes, time.Minute); err != nil {
			return err
		}
		for i := range entries {
			if err := each(&entries[i]); err != nil {
				return err
			}
		}
		read += len(entries)
	}
	return nil
}

// renew extends leases, and returns the stamps of those that are still held.
func (r *repository) renew(ctx context.Context, held []Stamp, lease, timeout time.Duration) (renewed []Stamp, err error) {
	err = r.call(ctx, "renew leases", timeout, func(ctx context.Context) (err error) {
		renewed, err = r.store.Renew(ctx, r.namespace, held, lease)
		return err
	})
	for _, stamp := range renewed { // reveals an answer whose notification was lost
		r.bus.publish(change{Stamp: stamp})
	}
	return renewed, err
}

// purge deletes up to limit expired tasks, and reports whether more may be left.
func (r *repository) purge(ctx context.Context, limit int) (more bool, err error) {
	err = r.call(ctx, "purge tasks", storeTimeout, func(ctx context.Context) error {
		n, err := r.store.Purge(ctx, limit)
		more = n == limit
		return err
	})
	return more, err
}

// erase deletes ended tasks now.
func (r *repository) erase(ctx context.Context, ids ...string) error {
	return r.call(ctx, "erase tasks", time.Minute, func(ctx context.Context) error { return r.store.Erase(ctx, r.namespace, ids) })
}

// watch announces the changes of every process until ctx ends or the store fails.
func (r *repository) watch(ctx context.Context) error {
	return r.store.Watch(ctx, r.namespace, func(stamp Stamp) { r.bus.publish(change{Stamp: stamp}) })
}

// retry calls f until the store does not fail it or ctx ends, at least once.
func retry[T any](ctx context.Context, f func() (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		value, err := f()
		if !errors.Is(err, errStore) || !async.Sleep(ctx, async.Backoff(failures), nil) {
			return value, err
		}
	}
}
