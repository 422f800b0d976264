package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"
)

// A scanner makes a [Catalog] of a store that is none. It takes the marks from the
// copy in each record's state, and finds and counts by listing. It cannot keep keys
// unique or count places, so the options that need those are refused.
type scanner struct{ Store }

func restoreMarks(rec *Record) {
	var s struct {
		Marks savedMarks `json:"marks"`
	}
	_ = json.Unmarshal(rec.State, &s) // most ended tasks have no state
	rec.Marks = Marks{Stage: s.Marks.Stage, WakeAt: s.Marks.WakeAt, Owed: s.Marks.Owed}
}

func (s scanner) Get(ctx context.Context, namespace, id string) (Record, error) {
	rec, err := s.Store.Get(ctx, namespace, id)
	restoreMarks(&rec)
	return rec, err
}

func (s scanner) Update(ctx context.Context, namespace, id string, edit func(*Edit) error) (Record, error) {
	rec, err := s.Store.Update(ctx, namespace, id, func(e *Edit) error {
		restoreMarks(&e.Record)
		return edit(e)
	})
	restoreMarks(&rec)
	return rec, err
}

func (s scanner) List(ctx context.Context, q Query) ([]Record, error) {
	page, err := s.Store.List(ctx, q)
	for i := range page {
		restoreMarks(&page[i])
	}
	return page, err
}

// scan calls each for the records that match q, for as long as it returns true.
func (s scanner) scan(ctx context.Context, q Query, each func(*Record) bool) error {
	for q.Limit = sweepBatch; ; {
		page, err := s.List(ctx, q)
		for i := range page {
			if !each(&page[i]) {
				return nil
			}
			q.AfterCreatedAt, q.AfterID = page[i].CreatedAt, page[i].ID
		}
		if len(page) < q.Limit {
			return err
		}
	}
}

func (s scanner) Find(ctx context.Context, search Search) (found []Record, err error) {
	q := Query{Namespace: search.Namespace, Owner: search.Owner}
	if !search.NewestFirst {
		q.AfterCreatedAt, q.AfterID = search.AfterCreatedAt, search.AfterID
	}
	if len(search.Stages) > 0 && !slices.ContainsFunc(search.Stages, Stage.ended) {
		q.Phases = unfinished
	}
	now := time.Now()
	err = s.scan(ctx, q, func(rec *Record) bool {
		if search.NewestFirst && search.AfterID != "" && cmp.Or(rec.CreatedAt.Compare(search.AfterCreatedAt), cmp.Compare(rec.ID, search.AfterID)) >= 0 {
			return false
		}
		if (search.Tool == "" || rec.Tool == search.Tool) && (len(search.Stages) == 0 || slices.Contains(search.Stages, rec.Stage())) &&
			(!search.Owed || rec.Phase == PhaseEnded && rec.Marks.Owed && !rec.Marks.WakeAt.After(now)) {
			found = append(found[max(len(found)+1-search.Limit, 0):], *rec)
		}
		return search.NewestFirst || len(found) < search.Limit
	})
	if search.NewestFirst {
		slices.Reverse(found)
	}
	return found, err
}

func (s scanner) Counts(ctx context.Context, namespace string) ([]Count, error) {
	return s.count(ctx, namespace, func(rec *Record) (Count, bool) { return Count{Tool: rec.Tool, Stage: rec.Stage()}, true })
}

// Endings knows only of the records that are still kept.
func (s scanner) Endings(ctx context.Context, namespace string, since time.Time) ([]Count, error) {
	return s.count(ctx, namespace, func(rec *Record) (Count, bool) {
		minute := rec.UpdatedAt.UTC().Truncate(time.Minute)
		return Count{Tool: rec.Tool, Stage: rec.Stage(), Minute: minute}, rec.Phase == PhaseEnded && !minute.Before(since.Truncate(time.Minute))
	})
}

func (s scanner) count(ctx context.Context, namespace string, under func(*Record) (Count, bool)) (counts []Count, err error) {
	tasks := map[Count]int{}
	err = s.scan(ctx, Query{Namespace: namespace}, func(rec *Record) bool {
		if key, counted := under(rec); counted {
			tasks[key]++
		}
		return true
	})
	for count, n := range tasks {
		count.Tasks = n
		counts = append(counts, count)
	}
	return counts, err
}

func (s scanner) JournalPage(ctx context.Context, namespace, id string, skip, _ int) ([][]byte, bool, error) {
	entries, err := s.Journal(ctx, namespace, id, skip)
	return entries, false, err
}

func (scanner) Usage(context.Context, string, string) (int64, error) { return 0, nil }

// Erase empties each record and lets it expire, for the next purge to delete.
func (s scanner) Erase(ctx context.Context, namespace string, ids []string) error {
	for _, id := range ids {
		_, err := s.Store.Update(ctx, namespace, id, func(e *Edit) error {
			rec := &e.Record
			if rec.Phase != PhaseEnded {
				return ErrNotFound
			}
			rec.Message, rec.State, rec.Outcome, rec.DueAt, e.ClearJournal = "", nil, nil, e.Now, true
			return nil
		})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}
