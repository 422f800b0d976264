// Package memstore is the store that lasts as long as its process. It is also the plainest
// example of the contract in package driver.
//
// One lock guards everything. Each namespace keeps its records in a map, and in sorted
// indexes by which they are found and counted without a scan.
package memstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// A Store is a [driver.Store] in memory. Its lock is kept while an edit runs and while
// watchers are told.
type Store struct {
	maxBytes int64
	clock    func() time.Time

	mu     sync.RWMutex
	bytes  int64
	spaces map[string]*space
}

var _ driver.Store = (*Store)(nil)

// New returns a store that refuses new records while it holds maxBytes, or their owner a
// quarter of that. Records that it has accepted may take it to twice those sizes.
func New(maxBytes int64, clock func() time.Time) *Store {
	return &Store{maxBytes: maxBytes, clock: clock, spaces: map[string]*space{}}
}

// Durable implements [driver.Store].
func (*Store) Durable() bool { return false }

// Now implements [driver.Store].
func (s *Store) Now(context.Context) (time.Time, error) { return s.now(), nil }

func (s *Store) now() time.Time { return s.clock().Truncate(time.Microsecond) }

// space returns a namespace, which it makes if need be. It needs the write lock.
func (s *Store) space(name string) *space {
	if s.spaces[name] == nil {
		s.spaces[name] = newSpace(name)
	}
	return s.spaces[name]
}

// reading returns a namespace, which may be an empty stand-in, under the read lock.
func (s *Store) reading(name string) (_ *space, unlock func()) {
	s.mu.RLock()
	return cmp.Or(s.spaces[name], &emptySpace), s.mu.RUnlock
}

var emptySpace space

// Create implements [driver.Store].
func (s *Store) Create(_ context.Context, rec driver.Record, journal [][]byte, unfinished driver.Quota) (driver.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	space, now := s.space(rec.Namespace), s.now()
	for _, other := range []*record{space.byID.get(rec.ID), space.byKey[rec.JoinKey]} {
		if other != nil && !other.expired(now) {
			return other.unpack(), driver.ErrExists
		}
	}
	if expired := space.byID.get(rec.ID); expired != nil {
		s.remove(expired)
	}
	owner := space.owner(rec.Owner)
	if err := unfinished.Check(rec.Owner, space.all.unfinished, owner.unfinished); err != nil {
		return driver.Record{}, err
	}
	rec = rec.Created(now)
	r := &record{id: rec.ID, tool: rec.Tool, owner: owner, createdAt: rec.CreatedAt.UnixMicro()}
	r.set(&rec)
	r.journal.add(journal...)
	if err := s.makeRoom(owner, r.size(), newRecords); err != nil {
		return driver.Record{}, err
	}
	s.bytes += r.size()
	space.add(r)
	space.tell(rec.Change())
	return rec, nil
}

// Get implements [driver.Store].
func (s *Store) Get(_ context.Context, namespace, id string) (driver.Record, error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	r, err := space.find(id, s.now())
	if err != nil {
		return driver.Record{}, err
	}
	rec := r.unpack()
	rec.Outcome = r.outcome
	return rec, nil
}

// Update implements [driver.Store].
func (s *Store) Update(_ context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	space, now := s.space(namespace), s.now()
	r, err := space.find(id, now)
	if err != nil {
		return driver.Record{}, err
	}
	e := driver.Edit{Record: r.unpack(), Now: now}
	if err := edit(&e); err != nil {
		return driver.Record{}, err
	}
	if e.Places != (driver.Quota{}) && r.place() != driver.PlaceTaken && e.Record.Place == driver.PlaceTaken {
		if err := space.lines[r.tool].check(e.Places, r.owner.name); err != nil {
			return driver.Record{}, err
		}
	}
	e.Record.Version = r.version + 1
	next := *r
	next.set(&e.Record)
	if e.ClearJournal {
		next.journal = journal{}
	}
	next.journal.add(e.Append...)
	// A short message always fits, so that a task can end and say why.
	if growth := next.size() - r.size(); growth > 8<<10 || growth > 0 && len(e.Append) > 0 {
		if err := s.makeRoomIn(r, growth, otherWrite); err != nil {
			return driver.Record{}, err
		}
	}
	next.sameShortID = r.sameShortID // making room may have changed it
	s.rewrite(r, func() { *r = next })
	space.tell(e.Record.Change())
	return e.Record, nil
}

// Renew implements [driver.Store].
func (s *Store) Renew(_ context.Context, namespace string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	space, due := s.space(namespace), s.now().Add(lease)
	renewed := make([]driver.Lease, 0, len(held))
	for _, l := range held {
		if r := space.byID.get(l.ID); r.heldAt(l.Epoch) {
			s.rewrite(r, func() { r.dueAt = due.UnixMicro() })
			renewed = append(renewed, driver.Lease{ID: r.id, Epoch: r.epoch, Version: r.version})
		}
	}
	return renewed, nil
}

// Watch implements [driver.Store].
func (s *Store) Watch(ctx context.Context, namespace string, changed func(driver.Change)) error {
	s.mu.Lock()
	space := s.space(namespace)
	space.watchers = append(space.watchers, &changed)
	s.mu.Unlock()
	changed(driver.Change{})
	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	space.watchers = slices.DeleteFunc(space.watchers, func(w *func(driver.Change)) bool { return w == &changed })
	return ctx.Err()
}

// NextInLine implements [driver.Store].
func (s *Store) NextInLine(_ context.Context, namespace, tool string, perOwner int) (string, error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	return space.lines[tool].next(perOwner), nil
}

// Dispatch implements [driver.Store]. There is no job queue.
func (*Store) Dispatch(context.Context, driver.Worker) error { return errors.ErrUnsupported }

// Announce implements [driver.Store].
func (s *Store) Announce(_ context.Context, namespace string, p driver.Process, ttl time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	space, now := s.space(namespace), s.now()
	space.processes[p.Name] = announcement{p, now.Add(ttl)}
	maps.DeleteFunc(space.processes, func(_ string, a announcement) bool { return !a.until.After(now) })
	return nil
}

// Processes implements [driver.Store].
func (s *Store) Processes(_ context.Context, namespace string) (processes []driver.Process, _ error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	for _, a := range space.processes {
		if a.until.After(s.now()) {
			processes = append(processes, a.Process)
		}
	}
	return processes, nil
}
