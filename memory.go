package mcptasks

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

const defaultMemoryBytes = 1 << 30

// NewMemoryStore returns a [Store] that lasts as long as the process, and is a
// [Catalog]. A manager without [WithStore] uses one of 1 GiB.
//
// It refuses new tasks while it holds maxBytes, or their owner a quarter of
// that, and drops no task before its retention is over. Tasks already accepted may take it to twice
// those sizes; past that a step or a result fails with [ErrLimit].
func NewMemoryStore(maxBytes int64) Store {
	if maxBytes <= 0 {
		panic(fmt.Sprintf("mcptasks: NewMemoryStore needs a positive size, not %d", maxBytes))
	}
	return &memoryStore{maxBytes: maxBytes, spaces: map[string]*memorySpace{}}
}

// A memoryStore is the store of [NewMemoryStore]. Its one lock guards all that it
// holds, and is kept while an edit runs and while watchers are told.
type memoryStore struct {
	maxBytes int64

	mu     sync.RWMutex
	bytes  int64
	spaces map[string]*memorySpace
}

var _ Catalog = (*memoryStore)(nil)

func memoryNow() time.Time { return time.Now().Truncate(time.Microsecond) }

// space returns a namespace, which it makes if need be. It needs the write lock.
func (s *memoryStore) space(name string) *memorySpace {
	if s.spaces[name] == nil {
		s.spaces[name] = newMemorySpace(name)
	}
	return s.spaces[name]
}

func (s *memoryStore) find(namespace, id string) (*memoryRecord, error) {
	if space := s.spaces[namespace]; space != nil {
		if r := space.byID[id]; r != nil && !r.expired(time.Now()) {
			return r, nil
		}
	}
	return nil, ErrNotFound
}

// makeRoom is room, once it has dropped as many tasks as it must of those that are kept
// past their retention: the owner's own if that is over its share, and else anyone's.
func (s *memoryStore) makeRoom(owner *memoryOwner, growth, slack int64) error {
	now := time.Now()
	drop := func(c *bookcase) bool {
		for r := range c.spare.until(now) {
			s.remove(r)
			return true
		}
		return false
	}
	for owner.name != "" && owner.bytes+growth > s.maxBytes/4 && drop(&owner.bookcase) { //nolint:revive // the condition does the work
	}
	for _, space := range s.spaces {
		for s.bytes+growth > s.maxBytes && drop(&space.all) { //nolint:revive // the same
		}
	}
	return s.room(owner, growth, slack)
}

// room reports whether the store and an owner may grow by some bytes, when
// their limits are multiplied by slack.
func (s *memoryStore) room(owner *memoryOwner, growth, slack int64) error {
	if owner.name != "" && (owner.bytes+growth)/slack > s.maxBytes/4 {
		return fmt.Errorf("%w: %d bytes per owner in the memory store", ErrLimit, s.maxBytes/4)
	}
	if (s.bytes+growth)/slack > s.maxBytes {
		return fmt.Errorf("%w: %d bytes in the memory store", ErrLimit, s.maxBytes)
	}
	return nil
}

func (s *memoryStore) Create(_ context.Context, rec Record, journal [][]byte, quota Quota) (Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	space, now := s.space(rec.Namespace), memoryNow()
	if first := space.byKey[rec.Marks.Key]; first != nil && !first.expired(now) {
		return first.unpack(), nil
	}
	owner := space.owner(rec.Owner)
	if err := quota.Check(rec.Owner, space.all.unfinished, owner.unfinished); err != nil {
		return Record{}, err
	}

	if !rec.DueAt.IsZero() {
		rec.DueAt = now.Add(rec.DueAt.Sub(rec.CreatedAt))
	}
	rec.Version, rec.CreatedAt, rec.UpdatedAt = 1, now, now.Add(rec.UpdatedAt.Sub(rec.CreatedAt))
	r := packRecord(&rec, owner, memoryJournal{}.with(journal))
	if err := s.makeRoom(owner, r.size(), 1); err != nil {
		return Record{}, err
	}
	s.bytes += r.size()
	space.add(&r)
	space.announce(rec.Stamp())
	return rec, nil
}

func (s *memoryStore) Get(_ context.Context, namespace, id string) (Record, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r, err := s.find(namespace, id)
	if err != nil {
		return Record{}, err
	}
	return r.unpack(), nil
}

func (s *memoryStore) Update(_ context.Context, namespace, id string, edit func(*Edit) error) (Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.find(namespace, id)
	if err != nil {
		return Record{}, err
	}
	e := Edit{Record: r.unpack(), Now: memoryNow()}
	if err := edit(&e); err != nil {
		return Record{}, err
	}
	owner, space := r.owner, r.owner.space
	if e.Places != (Quota{}) && r.phase != PhaseHeld && e.Record.Phase == PhaseHeld {
		if err := e.Places.Check(owner.name, space.all.held(r.tool), owner.held(r.tool)); err != nil {
			return Record{}, err
		}
	}

	journal := r.journal
	if e.ClearJournal {
		journal = memoryJournal{}
	}
	e.Record.Version = r.version + 1
	next := packRecord(&e.Record, owner, journal.with(e.Append))
	growth := next.size() - r.size()
	// A short message always fits, so that a task can end and say why.
	if len(e.Append) > 0 && growth > 0 || growth > 2*defaultMessageBytes {
		if err := s.makeRoom(owner, growth, 2); err != nil {
			return Record{}, err
		}
		if space.byID[id] == nil { // it was itself past its retention
			return Record{}, ErrNotFound
		}
	}
	s.bytes += growth
	space.replace(r, next)
	space.announce(e.Record.Stamp())
	return e.Record, nil
}

func (s *memoryStore) Journal(ctx context.Context, namespace, id string, skip int) ([][]byte, error) {
	entries, _, err := s.JournalPage(ctx, namespace, id, skip, math.MaxInt)
	return entries, err
}

func (s *memoryStore) JournalPage(_ context.Context, namespace, id string, skip, maxBytes int) ([][]byte, bool, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r, err := s.find(namespace, id)
	if err != nil {
		return nil, false, err
	}
	rest := r.journal.entries[min(skip, len(r.journal.entries)):]
	for i, entry := range rest {
		maxBytes -= len(entry)
		if maxBytes <= 0 {
			return slices.Clone(rest[:i+1]), i+1 < len(rest), nil
		}
	}
	return slices.Clone(rest), false, nil
}

func (s *memoryStore) Renew(_ context.Context, namespace string, held []Stamp, lease time.Duration) ([]Stamp, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := memoryNow().Add(lease)
	renewed := make([]Stamp, 0, len(held))
	for _, stamp := range held {
		if r, err := s.find(namespace, stamp.ID); err == nil && r.phase == PhaseHeld && r.epoch == stamp.Epoch {
			r.owner.space.setDue(r, due)
			renewed = append(renewed, r.unpack().Stamp())
		}
	}
	return renewed, nil
}

func (s *memoryStore) Purge(_ context.Context, limit int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var expired []*memoryRecord
	for _, space := range s.spaces {
		for r := range space.expiries.until(time.Now()) {
			if len(expired) >= limit {
				break
			}
			expired = append(expired, r)
		}
	}
	for _, r := range expired {
		s.remove(r)
	}
	return len(expired), nil
}

func (s *memoryStore) Erase(_ context.Context, namespace string, ids []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	space := s.space(namespace)
	for _, id := range ids {
		if r := space.byID[id]; r != nil && r.phase == PhaseEnded {
			s.remove(r)
		}
	}
	return nil
}

func (s *memoryStore) remove(r *memoryRecord) {
	s.bytes -= r.size()
	r.owner.space.remove(r)
}

func (s *memoryStore) Watch(ctx context.Context, namespace string, changed func(Stamp)) error {
	s.mu.Lock()
	space := s.space(namespace)
	space.watchers = append(space.watchers, &changed)
	s.mu.Unlock()
	changed(Stamp{})

	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	space.watchers = slices.DeleteFunc(space.watchers, func(w *func(Stamp)) bool { return w == &changed })
	return ctx.Err()
}

// watched returns how many calls of Watch are running. Each manager makes one, and
// so can tell whether it is alone on the store.
func (s *memoryStore) watched(namespace string) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if space := s.spaces[namespace]; space != nil {
		return len(space.watchers)
	}
	return 0
}
