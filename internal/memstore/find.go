package memstore

import (
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// Find implements [driver.Store].
func (s *Store) Find(_ context.Context, q driver.Query) ([]driver.Record, error) {
	space, unlock := s.reading(q.Namespace)
	defer unlock()
	p := page{Query: q, now: s.now(), start: timeEntry{q.AfterCreatedAt.UnixMicro(), &record{id: q.AfterID}}}
	if q.NewestFirst && q.AfterCreatedAt.IsZero() {
		p.start.at = math.MaxInt64
	}
	switch {
	case q.Due == driver.DueUnfinished:
		p.addAll(space.dueUnfinished.until(p.now.Add(q.Within)))
	case q.Due == driver.DueEnded:
		p.addAll(space.dueEnded.until(p.now.Add(q.Within)))
	case q.ShortID != "":
		for r := space.byID[q.ShortID]; r != nil; r = r.sameShortID {
			p.add(r)
		}
	case q.Owner != "":
		p.merge(space.owner(q.Owner).all)
	default:
		p.merge(space.all.all)
	}
	p.trim()
	records := slices.Grow([]driver.Record(nil), len(p.found))
	for _, e := range p.found {
		records = append(records, e.record.unpack())
	}
	return records, nil
}

// A page gathers the answer to one query.
type page struct {
	driver.Query
	now time.Time
	// start is the end of the page before.
	start timeEntry
	found []timeEntry
}

func (p *page) order(a, b timeEntry) int {
	if p.NewestFirst {
		return b.compare(a)
	}
	return a.compare(b)
}

func (p *page) add(r *record) {
	if e := (timeEntry{r.createdAt, r}); p.order(p.start, e) < 0 && !r.expired(p.now) {
		p.found = append(p.found, e)
	}
}

func (p *page) addAll(records iter.Seq[*record]) {
	for r := range records {
		p.add(r)
	}
}

// merge reads each shelf that is wanted only as far as it can improve the page.
func (p *page) merge(shelves []shelf) {
	for _, shelf := range shelves {
		if p.Tool != "" && shelf.tool != p.Tool || len(p.Stages) > 0 && !slices.Contains(p.Stages, shelf.stage) {
			continue
		}
		entries := shelf.after(p.start)
		if p.NewestFirst {
			entries = shelf.before(p.start)
		}
		before := len(p.found)
		for e := range entries {
			if len(p.found)-before == p.Limit || before == p.Limit && p.order(e, p.found[before-1]) > 0 {
				break
			}
			p.add(e.record)
		}
		p.trim()
	}
}

func (p *page) trim() {
	slices.SortFunc(p.found, p.order)
	p.found = p.found[:min(len(p.found), p.Limit)]
}

// Counts implements [driver.Store].
func (s *Store) Counts(_ context.Context, namespace string) (counts []driver.Count, _ error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	for _, shelf := range space.all.all {
		counts = append(counts, driver.Count{Tool: shelf.tool, Stage: shelf.stage, Tasks: shelf.len})
	}
	return counts, nil
}

// Endings implements [driver.Store].
func (s *Store) Endings(_ context.Context, namespace string, since time.Time) (counts []driver.Count, _ error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	first := max(since.Truncate(time.Minute).Unix(), s.now().Add(-endingsKept).Unix())
	for minute, labels := range space.endings {
		if minute < first {
			continue
		}
		for l, tasks := range labels {
			counts = append(counts, driver.Count{Tool: l.tool, Stage: l.stage, Minute: time.Unix(minute, 0), Tasks: tasks})
		}
	}
	return counts, nil
}

// Usage implements [driver.Store].
func (s *Store) Usage(_ context.Context, namespace, owner string) (int64, error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	return space.owner(owner).bytes, nil
}
