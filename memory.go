package mcptasks

import (
	"container/heap"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	defaultMemoryBytes = 1 << 30
	// recordOverhead is about what a record costs beside its variable parts.
	recordOverhead = 450
)

// NewMemoryStore returns a [Store] that lasts as long as the process. A manager
// without [WithStore] uses one of 1 GiB.
//
// It refuses new tasks while it holds maxBytes, or their owner a quarter of
// that, and evicts nothing early. Tasks already accepted may take it to twice
// those sizes; past that a step or a result fails with [ErrLimit].
func NewMemoryStore(maxBytes int64) Store {
	if maxBytes <= 0 {
		panic(fmt.Sprintf("mcptasks: NewMemoryStore needs a positive size, not %d", maxBytes))
	}
	return &memoryStore{maxBytes: maxBytes, spaces: map[string]*memorySpace{}}
}

type memoryStore struct {
	maxBytes int64

	mu     sync.RWMutex
	bytes  int64
	spaces map[string]*memorySpace
	expiry expiryHeap
}

// A memorySpace holds one namespace.
type memorySpace struct {
	byID       idIndex
	all        recordIndex
	unfinished recordIndex
	owners     map[string]*memoryOwner
	watchers   []*func(Stamp)
}

type memoryOwner struct {
	name       string
	all        recordIndex
	unfinished int
	bytes      int64
}

type memoryRecord struct {
	Record
	journal      [][]byte
	journalBytes int64
}

func (r *memoryRecord) size() int64 {
	return recordOverhead + int64(len(r.Message)+len(r.State)+len(r.Outcome)) + r.journalBytes
}

func (r *memoryRecord) record(entries [][]byte) {
	r.journal = append(r.journal, entries...)
	for _, entry := range entries {
		r.journalBytes += int64(len(entry))
	}
}

func (r *Record) due(now time.Time) bool { return reached(r.DueAt, now) }

func (r *Record) expired(now time.Time) bool { return r.Phase == PhaseEnded && r.due(now) }

func memoryNow() time.Time { return time.Now().Truncate(time.Microsecond) }

// space returns a namespace, which it makes if need be. It needs the write lock.
func (s *memoryStore) space(name string) *memorySpace {
	space := s.spaces[name]
	if space == nil {
		space = &memorySpace{owners: map[string]*memoryOwner{}}
		s.spaces[name] = space
	}
	return space
}

func (s *memoryStore) find(namespace, id string) (*memoryRecord, error) {
	if space := s.spaces[namespace]; space != nil {
		if r := space.byID.get(id); r != nil && !r.expired(time.Now()) {
			return r, nil
		}
	}
	return nil, ErrNotFound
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
	space := s.space(rec.Namespace)
	owner := space.owners[rec.Owner]
	if owner == nil {
		owner = &memoryOwner{name: rec.Owner}
	}
	if err := quota.Check(rec.Owner, space.unfinished.len, owner.unfinished); err != nil {
		return Record{}, err
	}

	now := memoryNow()
	if !rec.DueAt.IsZero() {
		rec.DueAt = now.Add(rec.DueAt.Sub(rec.CreatedAt))
	}
	rec.CreatedAt, rec.UpdatedAt = now, now.Add(rec.UpdatedAt.Sub(rec.CreatedAt))
	rec.Version, rec.Owner = 1, owner.name // one copy of the name serves all its records
	r := &memoryRecord{Record: rec}
	r.record(journal)
	if err := s.room(owner, r.size(), 1); err != nil {
		return Record{}, err
	}

	space.owners[owner.name] = owner
	space.byID.insert(r)
	space.all.insert(r)
	space.unfinished.insert(r)
	owner.all.insert(r)
	owner.unfinished++
	s.written(space, owner, r, r.size())
	return rec, nil
}

// written accounts for a write to a record that had not ended, and reports it.
func (s *memoryStore) written(space *memorySpace, owner *memoryOwner, r *memoryRecord, growth int64) {
	s.bytes += growth
	owner.bytes += growth
	if r.Phase == PhaseEnded && space.unfinished.remove(r) {
		owner.unfinished--
		if !r.DueAt.IsZero() {
			heap.Push(&s.expiry, r)
		}
	}
	for _, changed := range space.watchers {
		(*changed)(r.Stamp())
	}
}

func (s *memoryStore) Get(_ context.Context, namespace, id string) (Record, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r, err := s.find(namespace, id)
	if err != nil {
		return Record{}, err
	}
	return r.Record, nil
}

func (s *memoryStore) Update(_ context.Context, namespace, id string, edit func(*Edit) error) (Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.find(namespace, id)
	if err != nil {
		return Record{}, err
	}
	e := Edit{Record: r.Record, Now: memoryNow()}
	if err := edit(&e); err != nil {
		return Record{}, err
	}

	next := memoryRecord{Record: e.Record}
	next.Version = r.Version + 1
	if !e.ClearJournal {
		next.journal, next.journalBytes = r.journal, r.journalBytes
	}
	next.record(e.Append)
	space := s.spaces[namespace]
	owner := space.owners[r.Owner]
	growth := next.size() - r.size()
	// A short message always fits, so that a task can end and say why.
	if len(e.Append) > 0 || growth > 2*defaultMessageBytes {
		if err := s.room(owner, growth, 2); err != nil {
			return Record{}, err
		}
	}
	*r = next
	s.written(space, owner, r, growth)
	return r.Record, nil
}

func (s *memoryStore) Journal(_ context.Context, namespace, id string, skip int) ([][]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r, err := s.find(namespace, id)
	if err != nil {
		return nil, err
	}
	return slices.Clone(r.journal[min(skip, len(r.journal)):]), nil
}

func (s *memoryStore) List(_ context.Context, q Query) ([]Record, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	space := s.spaces[q.Namespace]
	if space == nil {
		return nil, nil
	}
	index := &space.all
	switch owner := space.owners[q.Owner]; {
	case len(q.Phases) > 0 && !slices.Contains(q.Phases, PhaseEnded):
		index = &space.unfinished
	case q.Owner != "" && owner == nil:
		return nil, nil
	case q.Owner != "":
		index = &owner.all
	}

	var page []Record
	now := time.Now()
	for r := range index.after(q.AfterCreatedAt, q.AfterID) {
		if r.expired(now) || q.Due && !r.due(now) || q.Owner != "" && r.Owner != q.Owner ||
			len(q.Phases) > 0 && !slices.Contains(q.Phases, r.Phase) {
			continue
		}
		if page == nil {
			page = make([]Record, 0, min(q.Limit, index.len))
		}
		rec := r.Record
		rec.Outcome = nil
		if page = append(page, rec); len(page) == q.Limit {
			break
		}
	}
	return page, nil
}

func (s *memoryStore) Renew(_ context.Context, namespace string, held []Stamp, lease time.Duration) ([]Stamp, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := memoryNow().Add(lease)
	renewed := make([]Stamp, 0, len(held))
	for _, stamp := range held {
		if r, err := s.find(namespace, stamp.ID); err == nil && r.Phase == PhaseHeld && r.Epoch == stamp.Epoch {
			r.DueAt = due
			renewed = append(renewed, r.Stamp())
		}
	}
	return renewed, nil
}

func (s *memoryStore) Purge(_ context.Context, limit int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	purged := 0
	for now := time.Now(); purged < limit && len(s.expiry) > 0 && s.expiry[0].due(now); purged++ {
		r := s.expiry[0]
		heap.Pop(&s.expiry)
		space := s.spaces[r.Namespace]
		owner := space.owners[r.Owner]
		s.bytes -= r.size()
		owner.bytes -= r.size()
		space.all.remove(r)
		owner.all.remove(r)
		space.byID.remove(r)
		if owner.all.len == 0 {
			delete(space.owners, r.Owner)
		}
		if space.all.len == 0 { // a map never gives its buckets back
			space.byID, space.owners = idIndex{}, map[string]*memoryOwner{}
		}
	}
	return purged, nil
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
