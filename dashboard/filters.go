package dashboard

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks"
)

// filters are what the list selects, in the words of its URL and its form.
type filters struct {
	Stage, Tool, Owner, Order string
	// From and Until bound when a task was created. Period is one of the chart's, in which it ended.
	From, Until, Period string
}

// readFilters returns those of a request, with names and times as the pages write them.
func readFilters(v *visit, tools, ownerHeaders []string) (f filters, err error) {
	get := v.r.FormValue
	f = filters{
		Stage: get("stage"), Tool: toolNamed(get("tool"), tools), Order: get("order"),
		From: unwrap(get("from")), Until: unwrap(get("until")), Period: get("period"),
	}
	from, _, ok := parseTime(f.From)
	if ok {
		f.From = from.Format(time.DateTime)
	}
	if _, until, ok := parseTime(f.Until); ok {
		if until.Before(from) && strings.Contains(f.Until, ":") && !strings.Contains(f.Until, "-") { // a time of day that is yet to come
			until = until.Add(day)
		}
		f.Until = until.Format(time.DateTime)
	}
	if f.Period != "" { // no index has when tasks ended, and those of the period are among the newest
		f.Order = ""
	}
	f.Owner, err = ownerNamed(v, ownerHeaders)
	return f, err
}

// Any reports whether f leaves any task out.
func (f filters) Any() bool { return f != filters{Order: f.Order} }

func (f filters) link(more ...string) string {
	return link("list", append(more, "stage", f.Stage, "tool", f.Tool, "owner", f.Owner, "order", f.Order,
		"from", f.From, "until", f.Until, "period", f.Period)...)
}

// A selection is filters in the terms of a search. A zero time is no bound.
type selection struct {
	mcptasks.Filter
	stages                      []stage
	from, before, endedNoSooner time.Time
}

// selection fails with what to put right.
func (f filters) selection() (s selection, _ error) {
	s.Filter = mcptasks.Filter{Tool: f.Tool, Owner: f.Owner, NewestFirst: f.Order != "oldest"}
	name := f.Stage
	if p, ok := periodNamed(f.Period); ok {
		s.endedNoSooner, name = p.start(), cmp.Or(name, "ended")
	} else if f.Period != "" {
		return s, errors.New("the link names a period that does not exist")
	}
	if s.stages = groups[name]; s.stages == nil {
		s.stages = []stage{stageOf(mcptasks.Stage(name))}
		if name != "" && !slices.Contains(stages, s.stages[0]) {
			return s, errors.New("the link names a state that does not exist")
		}
	}
	from, _, hasFrom := parseTime(f.From)
	_, until, hasUntil := parseTime(f.Until)
	if hasFrom != (f.From != "") || hasUntil != (f.Until != "") {
		return s, errors.New("write a time as “20m ago”, “14:05” or “2026-01-31 14:05”, in UTC")
	}
	s.from = from
	if hasUntil {
		s.before = until.Add(time.Second)
	}
	return s, nil
}

// created reports whether a task was created within the bounds.
func (s selection) created(t mcptasks.Task) bool {
	return !t.CreatedAt.Before(s.from) && (s.before.IsZero() || t.CreatedAt.Before(s.before))
}
