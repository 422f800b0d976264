package dashboard

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks"
)

const (
	pageSize = 50
	// maxSkipped is how many tasks one page passes over in search of those that ended in a period.
	maxSkipped = 1000
)

type listPage struct {
	filters
	// These are what the form offers.
	Stages              []stage
	Periods             []period
	Tools, OwnerHeaders []string
	// Mistake says why there is no list.
	Mistake string

	Rows []row
	// These are links, or empty where there is no such page.
	First, Previous, Next string
	// Endings is what the chart counts for these filters, if it does, and Gone how many of those are no longer kept.
	Endings, Gone int
	// SearchedTo is when the last task looked at was created, if the search gave up before the page was full.
	SearchedTo time.Time
}

// A row is a task in a table.
type row struct {
	mcptasks.Task
	Done string // how far it has got, or empty
	Took time.Duration
}

func rows(v *visit, tasks []mcptasks.Task) (rows []row) {
	for _, t := range tasks {
		rows = append(rows, newRow(v, t))
	}
	return rows
}

func newRow(v *visit, t mcptasks.Task) row {
	if !v.access.Values {
		t.Message, t.InputRequests, t.Result, t.Error = "", nil, nil, nil
	}
	r := row{Task: t, Took: t.UpdatedAt.Sub(t.CreatedAt)}
	if !hasEnded(t) {
		r.Took = max(r.Took, time.Since(t.CreatedAt)) // the store's clock may be ahead
		if t.Total > 0 {
			r.Done = percent(t.Progress / t.Total)
		}
	}
	return r
}

func showList(v *visit) error {
	info := v.tasks.Info()
	counts, err := v.tasks.Counts(v.r.Context())
	if err != nil {
		return err
	}
	for _, c := range counts {
		info.Tools = append(info.Tools, c.Tool)
	}
	slices.Sort(info.Tools)
	page := listPage{Stages: stages, Periods: periods, Tools: slices.Compact(info.Tools), OwnerHeaders: info.OwnerHeaders}
	if page.filters, err = readFilters(v, page.Tools, page.OwnerHeaders); err != nil {
		return err
	}
	// The page's URL is refreshed and passed on, so it must not hold a time such as "20m ago".
	if v.r.Method == http.MethodPost || page.From != v.query.Get("from") || page.Until != v.query.Get("until") {
		v.redirect(page.link())
		return nil
	}

	s, err := page.selection()
	backwards := v.query.Get("before") != ""
	if s.NewestFirst = s.NewestFirst != backwards; s.NewestFirst {
		s.AfterCreatedAt = s.before
	} else {
		s.AfterCreatedAt = s.from
	}
	if cursor := cmp.Or(v.query.Get("before"), v.query.Get("after")); err == nil && cursor != "" {
		s.AfterCreatedAt, s.AfterID, err = parseCursor(cursor)
		page.First = page.link()
	}
	if err != nil {
		page.Mistake = sentence(err.Error())
		v.show(http.StatusBadRequest, frame{Name: "list", Title: "Tasks", Page: page})
		return nil
	}
	if err := page.fill(v, s, backwards); err != nil {
		return err
	}
	v.showLive("list", "Tasks", page)
	return nil
}

// fill gives the page its rows, and its links to others.
func (p *listPage) fill(v *visit, s selection, backwards bool) error {
	most, err := countEndings(v, s)
	if err != nil {
		return err
	}
	var found []mcptasks.Task
	var last mcptasks.Task
	skipped, more := 0, false
	for t, err := range merged(v, s.Filter, s.stages) {
		if err != nil {
			return err
		}
		if len(found) == most || !s.created(t) {
			break
		}
		wanted := !t.UpdatedAt.Before(s.endedNoSooner)
		if more = wanted && len(found) == pageSize || skipped == maxSkipped; more {
			break
		}
		last = t
		if wanted {
			found = append(found, t)
		} else {
			skipped++
		}
	}

	var onward, back string
	if more {
		onward = cursorAt(last)
	}
	if p.First != "" && len(found) > 0 {
		back = cursorAt(found[0])
	}
	if backwards {
		slices.Reverse(found)
		onward, back = back, onward
	} else if more && len(found) < pageSize {
		p.SearchedTo = last.CreatedAt
	}
	if onward != "" {
		p.Next = p.link("after", onward)
	}
	if back != "" {
		p.Previous = p.link("before", back)
	}
	if p.Period != "" && p.Owner+p.From+p.Until == "" {
		p.Endings = most
		if p.First == "" && !more {
			p.Gone = most - len(found)
		}
	}
	p.Rows = rows(v, found)
	return nil
}

// countEndings returns how many tasks the chart has of a selection's tool and stages, if that has a
// period. Once the search has found so many it can stop.
func countEndings(v *visit, s selection) (n int, _ error) {
	if s.endedNoSooner.IsZero() {
		return math.MaxInt, nil
	}
	endings, err := v.tasks.Endings(v.r.Context(), s.endedNoSooner)
	for _, e := range endings {
		if cmp.Or(s.Tool, e.Tool) == e.Tool && slices.Contains(s.stages, stageOf(e.Stage)) {
			n += e.Tasks
		}
	}
	return n, err
}

func cursorAt(t mcptasks.Task) string { return t.CreatedAt.UTC().Format(time.RFC3339Nano) + "_" + t.ID }

func parseCursor(cursor string) (time.Time, string, error) {
	when, rest, _ := strings.Cut(cursor, "_")
	createdAt, err := time.Parse(time.RFC3339Nano, when)
	id, whole := idIn(rest)
	if err != nil || !whole {
		return createdAt, "", errors.New("the link’s place in the list is damaged")
	}
	return createdAt, id, nil
}

// merged yields the tasks that match f and are in any of some stages. A filter takes one stage, so
// it merges a batch of each at a time.
func merged(v *visit, f mcptasks.Filter, in []stage) iter.Seq2[mcptasks.Task, error] {
	const size = 100 // what one read of the store brings
	return func(yield func(mcptasks.Task, error) bool) {
		for more := true; more; {
			var batch []mcptasks.Task
			for _, s := range in {
				f.Stage = mcptasks.Stage(s.Name)
				some, err := first(size, v.tasks.List(v.r.Context(), f))
				if err != nil {
					yield(mcptasks.Task{}, err)
					return
				}
				batch = append(batch, some...)
			}
			slices.SortFunc(batch, func(a, b mcptasks.Task) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
			batch = slices.CompactFunc(batch, func(a, b mcptasks.Task) bool { return a.ID == b.ID }) // it moved between two reads
			more = len(batch) >= size
			if f.NewestFirst {
				slices.Reverse(batch)
			}
			for _, t := range batch[:min(len(batch), size)] {
				f.AfterCreatedAt, f.AfterID = t.CreatedAt, t.ID
				if !yield(t, nil) {
					return
				}
			}
		}
	}
}

// first returns up to n tasks of a list.
func first(n int, list iter.Seq2[mcptasks.Task, error]) (tasks []mcptasks.Task, _ error) {
	for t, err := range list {
		if err != nil {
			return nil, err
		}
		if tasks = append(tasks, t); len(tasks) == n {
			break
		}
	}
	return tasks, nil
}
