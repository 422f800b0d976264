package mcptasks

import (
	"context"
	"iter"
	"math"
	"slices"
	"time"
)

// This file is how the memory store finds and counts records.

func (s *memoryStore) List(_ context.Context, q Query) ([]Record, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	space := s.spaces[q.Namespace]
	if space == nil {
		return nil, nil
	}
	page := newMemoryPage(
		Search{Owner: q.Owner, AfterCreatedAt: q.AfterCreatedAt, AfterID: q.AfterID, Limit: q.Limit},
		func(l shelfLabel) bool { return len(q.Phases) == 0 || slices.Contains(q.Phases, l.phase) })
	if q.Due {
		return page.among(space.deadlines.until(page.now)), nil
	}
	return page.fromShelves(space), nil
}

func (s *memoryStore) Find(_ context.Context, q Search) ([]Record, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	space := s.spaces[q.Namespace]
	if space == nil {
		return nil, nil
	}
	page := newMemoryPage(q, func(l shelfLabel) bool {
		return (q.Tool == "" || l.tool == q.Tool) && (len(q.Stages) == 0 || slices.Contains(q.Stages, l.stage))
	})
	if q.Owed {
		return page.among(space.owed.until(page.now)), nil
	}
	return page.fromShelves(space), nil
}

func (s *memoryStore) Counts(_ context.Context, namespace string) ([]Count, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	space := s.spaces[namespace]
	if space == nil {
		return nil, nil
	}
	sums := map[Count]int{} // a stage may span phases
	for _, shelf := range space.all.shelves {
		sums[Count{Tool: shelf.tool, Stage: shelf.stage}] += shelf.len
	}
	var counts []Count
	for count, tasks := range sums {
		count.Tasks = tasks
		counts = append(counts, count)
	}
	return counts, nil
}

func (s *memoryStore) Endings(_ context.Context, namespace string, since time.Time) ([]Count, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	space := s.spaces[namespace]
	if space == nil {
		return nil, nil
	}
	first := max(since.Truncate(time.Minute).Unix(), time.Now().Add(-endingsKept).Unix())
	var counts []Count
	for minute, labels := range space.endings {
		if minute < first {
			continue
		}
		for label, tasks := range labels {
			counts = append(counts, Count{Tool: label.tool, Stage: label.stage, Minute: time.Unix(minute, 0), Tasks: tasks})
		}
	}
	return counts, nil
}

func (s *memoryStore) Usage(_ context.Context, namespace, owner string) (int64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	space := s.spaces[namespace]
	if space == nil {
		return 0, nil
	}
	return space.owner(owner).bytes, nil
}

// A memoryPage gathers the answer to one call of List or Find.
type memoryPage struct {
	owner  string
	wanted func(shelfLabel) bool
	newest bool
	limit  int
	now    time.Time
	// start is the end of the page before.
	start timeEntry
	found []timeEntry
}

func newMemoryPage(q Search, wanted func(shelfLabel) bool) *memoryPage {
	p := &memoryPage{
		owner: q.Owner, wanted: wanted, newest: q.NewestFirst, limit: max(q.Limit, 1), now: time.Now(),
		start: entryAt(q.AfterCreatedAt, &memoryRecord{id: q.AfterID}),
	}
	if q.NewestFirst && q.AfterCreatedAt.IsZero() {
		p.start.at = math.MaxInt64
	}
	return p
}

func (p *memoryPage) order(a, b timeEntry) int {
	if p.newest {
		return b.compare(a)
	}
	return a.compare(b)
}

// fromShelves merges the shelves that are wanted, and reads each only as far as it
// can improve the page.
func (p *memoryPage) fromShelves(space *memorySpace) []Record {
	shelves := space.all.shelves
	if p.owner != "" {
		shelves = space.owner(p.owner).shelves
	}
	for _, shelf := range shelves {
		if !p.wanted(shelf.shelfLabel) {
			continue
		}
		records := shelf.after(p.start)
		if p.newest {
			records = shelf.before(p.start)
		}
		before := len(p.found)
		for r := range records {
			e := entryAt(r.createdAt, r)
			if len(p.found)-before == p.limit || before == p.limit && p.order(e, p.found[before-1]) > 0 {
				break
			}
			if !r.expired(p.now) {
				p.found = append(p.found, e)
			}
		}
		p.trim()
	}
	return p.records()
}

// among makes the page of records that come in another order.
func (p *memoryPage) among(records iter.Seq[*memoryRecord]) []Record {
	for r := range records {
		e := entryAt(r.createdAt, r)
		if p.order(p.start, e) < 0 && (p.owner == "" || r.owner.name == p.owner) && !r.expired(p.now) && p.wanted(r.label()) {
			p.found = append(p.found, e)
		}
	}
	p.trim()
	return p.records()
}

func (p *memoryPage) trim() {
	slices.SortFunc(p.found, p.order)
	p.found = p.found[:min(len(p.found), p.limit)]
}

func (p *memoryPage) records() []Record {
	page := slices.Grow([]Record(nil), len(p.found))
	for _, e := range p.found {
		rec := e.record.unpack()
		rec.Outcome = nil
		page = append(page, rec)
	}
	return page
}
