package dashboard

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mcptasks/mcptasks"
)

const pageSize = 50

type listPage struct {
	// These are the filters, as the URL has them.
	Stage, Tool, Owner, Order string
	Stages                    []stage
	Rows                      []row
	// These are links, or empty where there is no such page.
	First, Previous, Next string
}

// A row is a task in a table.
type row struct {
	mcptasks.Task
	Done string // how far it has got, or empty
	Took time.Duration
}

func rows(v *visit, tasks []mcptasks.Task) (rows []row) {
	for _, task := range tasks {
		rows = append(rows, newRow(v, task))
	}
	return rows
}

func newRow(v *visit, task mcptasks.Task) row {
	if !v.access.Values {
		task.Message, task.InputRequests, task.Result, task.Error = "", nil, nil, nil
	}
	r := row{Task: task, Took: task.UpdatedAt.Sub(task.CreatedAt)}
	if !hasEnded(task) {
		r.Took = time.Since(task.CreatedAt)
		if task.Total > 0 {
			r.Done = percent(task.Progress / task.Total)
		}
	}
	return r
}

func list(v *visit) {
	page := listPage{Stage: v.query.Get("stage"), Tool: v.query.Get("tool"), Owner: v.query.Get("owner"), Order: v.query.Get("order"), Stages: stages}
	before, after := v.query.Get("before"), v.query.Get("after")
	backwards := before != ""
	filter := mcptasks.Filter{Tool: page.Tool, Owner: page.Owner, NewestFirst: (page.Order != "oldest") != backwards}
	selected, err := selection(page.Stage)
	if cursor := cmp.Or(before, after); err == nil && cursor != "" {
		filter.AfterCreatedAt, filter.AfterID, err = parseCursor(cursor)
	}
	if err != nil {
		v.problem(http.StatusBadRequest, "This link is not valid", "Start again from the list: "+err.Error()+".")
		return
	}
	tasks, err := find(v, filter, selected, pageSize+1)
	if err != nil {
		v.unreadable(err)
		return
	}

	hasPrevious, hasNext := after != "", len(tasks) > pageSize
	tasks = tasks[:min(len(tasks), pageSize)]
	if backwards {
		slices.Reverse(tasks)
		hasPrevious, hasNext = hasNext, true
	}
	if backwards || hasPrevious {
		page.First = page.link("", "")
	}
	if hasPrevious && len(tasks) > 0 {
		page.Previous = page.link("before", cursorAt(tasks[0]))
	}
	if hasNext && len(tasks) > 0 {
		page.Next = page.link("after", cursorAt(tasks[len(tasks)-1]))
	}
	page.Rows = rows(v, tasks)
	v.showLive("list", "Tasks", page)
}

func (p listPage) link(direction, cursor string) string {
	return link("list", "stage", p.Stage, "tool", p.Tool, "owner", p.Owner, "order", p.Order, direction, cursor)
}

// selection returns the stages that a name in the URL stands for.
func selection(name string) ([]stage, error) {
	s := stageOf(mcptasks.Stage(name))
	switch {
	case groups[name] != nil:
		return groups[name], nil
	case name == "" || slices.Contains(stages, s):
		return []stage{s}, nil
	}
	return nil, errors.New("the link names a state that does not exist")
}

func cursorAt(task mcptasks.Task) string {
	return task.CreatedAt.UTC().Format(time.RFC3339Nano) + "_" + task.ID
}

func parseCursor(cursor string) (time.Time, string, error) {
	when, id, _ := strings.Cut(cursor, "_")
	createdAt, err := time.Parse(time.RFC3339Nano, when)
	if err != nil || !isID(id) {
		return createdAt, "", errors.New("the link’s place in it is damaged")
	}
	return createdAt, id, nil
}

func isID(id string) bool { return len(id) == 36 && uuid.Validate(id) == nil }

// find returns the first n tasks that match f and are in any of some stages. A filter
// takes one stage, so it merges a page of each.
func find(v *visit, f mcptasks.Filter, in []stage, n int) ([]mcptasks.Task, error) {
	var found []mcptasks.Task
	for _, s := range in {
		f.Stage = mcptasks.Stage(s.Name)
		enough := len(found) + n
		for task, err := range v.tasks.List(v.r.Context(), f) {
			if err != nil {
				return nil, err
			}
			found = append(found, task)
			if len(found) == enough {
				break
			}
		}
	}
	slices.SortFunc(found, func(a, b mcptasks.Task) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	found = slices.CompactFunc(found, func(a, b mcptasks.Task) bool { return a.ID == b.ID }) // it moved between two reads
	if f.NewestFirst {
		slices.Reverse(found)
	}
	return found[:min(len(found), n)], nil
}
