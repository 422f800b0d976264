package dashboard

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/mcptasks/mcptasks"
)

// A taskPage holds only what its reader may see.
type taskPage struct {
	row
	Reason, Process, EndFunctionError string
	Attempts                          int
	Ended, Rerunnable                 bool
	RerunOf, RerunAs                  string
	// Expires is zero while the task is unfinished, and if it is kept for ever.
	Expires time.Time
	// Awaited names a signal that the task waits for, and SignalForm is the link to send one.
	Awaited, SignalForm string
	// Untaken holds the last few signals that no wait has taken.
	Untaken  []mcptasks.Activity
	Timeline timeline
	Output   *output
	Values   []value
}

type value struct{ Name, JSON string }

func showTask(v *visit) error {
	id, whole := idIn(v.query.Get("id"))
	if id != "" && !whole {
		found, err := first(pageSize, v.tasks.List(v.r.Context(), mcptasks.Filter{ShortID: id}))
		switch {
		case err != nil:
			return err
		case len(found) > 1:
			v.showLive("matches", "Tasks whose IDs begin with "+id, rows(v, found))
			return nil
		case len(found) == 1:
			id = found[0].ID
		}
	}
	d, err := v.tasks.Inspect(v.r.Context(), id)
	if err != nil {
		return err
	}
	upTo, _ := strconv.Atoi(v.query.Get("upto")) // or else the latest
	page := taskPage{
		row: newRow(v, d.Task), Reason: d.Reason, Process: d.Process, Attempts: d.Attempts,
		Ended: hasEnded(d.Task), Rerunnable: d.Rerunnable, RerunOf: d.RerunOf, RerunAs: d.RerunAs,
		Timeline: newTimeline(d, upTo, v.access.Values),
	}
	if page.Ended && d.TTL != mcptasks.Unlimited {
		page.Expires = d.CreatedAt.Add(d.TTL)
	}
	if names := awaited(d); len(names) > 0 {
		page.Awaited = names[0]
	}
	page.SignalForm = signalForm(d, page.Awaited)
	for _, a := range d.History {
		if a.Kind == mcptasks.ActivityUntaken {
			page.Untaken = append(page.Untaken[max(len(page.Untaken)-2, 0):], a)
		}
	}
	if v.access.Values {
		if err := page.addValues(v, d); err != nil {
			return err
		}
	}
	v.showLive("task", d.Tool, page)
	return nil
}

func (p *taskPage) addValues(v *visit, d mcptasks.Detail) (err error) {
	var steps map[string]json.RawMessage
	if p.Timeline.HasSteps && v.query.Has("steps") { // only on request, since they may be large
		steps, err = v.tasks.Steps(v.r.Context(), d.ID)
	}
	add := func(name string, present bool, content any) {
		if present {
			p.Values = append(p.Values, value{name, pretty(content)})
		}
	}
	for _, l := range p.Timeline.Lanes {
		add("Step "+l.Name, l.Kind == mcptasks.ActivityStep && steps[l.Name] != nil, steps[l.Name])
	}
	add("Arguments", d.Arguments != nil, d.Arguments)
	add("Open questions", len(d.InputRequests) > 0, d.InputRequests)
	add("Result", d.Result != nil, d.Result)
	add("Error", d.Error != nil, d.Error)
	p.EndFunctionError, p.Output = d.EndFunctionError, lastOutput(v, d.ID)
	return err
}
