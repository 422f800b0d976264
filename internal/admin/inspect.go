package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A Detail has what mcptasks.Detail shows beside the task itself.
type Detail struct {
	*task.Task
	Reason         string
	Since          time.Time
	Doing, History []task.Activity
	Arguments      json.RawMessage
	// Rerunnable and RerunsFromTop say what Rerun would do.
	Rerunnable, RerunsFromTop bool

	// placeIdle is set if the task wants a place, and one that has a place waits for a worker.
	placeIdle bool
}

// Inspect explains a task, even one that is locked.
func (a Admin) Inspect(ctx context.Context, id string) (*Detail, error) {
	t, err := a.Repo.LoadAny(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case t.Cleanup.Deleted:
		return nil, driver.ErrNotFound
	case t.Locked != nil:
		t.Outcome = nil
		return &Detail{Task: t, Since: t.UpdatedAt, Reason: "it cannot be read: " + t.Locked.Error()}, nil
	}
	var journal task.Summary
	if err := a.Repo.ReadJournal(ctx, id, journal.Add); err != nil {
		return nil, err
	}
	d := &Detail{Task: t, Since: t.Entered(), History: journal.History.Of(t)}
	if t.Ended() {
		d.Since = t.UpdatedAt
	} else {
		d.Doing = journal.History.Doing(t)
	}
	if call := journal.Call; call != nil {
		d.Arguments, d.RerunsFromTop = wire.ArgumentsIn(call.Params), call.OnEnd
	}
	switch {
	case whyNotRerun(t, journal.Call) == nil:
		t.RerunAs, err = a.rerunOf(ctx, t)
		d.Rerunnable = t.RerunAs == ""
	case t.Place == driver.PlaceWanted:
		var line []*task.Task // those with places are among the oldest
		line, err = a.Repo.List(ctx, driver.Query{Tool: t.Tool, Stages: []driver.Stage{driver.StageQueued}}, 100)
		d.placeIdle = slices.ContainsFunc(line, func(other *task.Task) bool {
			return other.Place == driver.PlaceTaken && a.Repo.Now().Sub(other.Entered()) > time.Second
		})
	}
	d.Reason = d.reason(a.Repo.Now())
	return d, err
}

// reason says why a task is where it is, and quotes nothing of its content.
func (d *Detail) reason(now time.Time) string {
	since := clock(d.Since)
	ended := endReasons[d.Stage] + " at " + since
	switch {
	case d.Ended() && d.Owed:
		return fmt.Sprintf("%s; its end function has yet to succeed (tries so far: %d)", ended, d.Cleanup.Tries)
	case d.Ended() && d.Cleanup.GaveUp != "":
		return ended + "; its end function was given up"
	case d.Ended():
		return ended
	case d.Phase == driver.PhaseOpen:
		return fmt.Sprintf("left open since %s, for the server's code to complete or fail by ID", since)
	case d.Stage == driver.StageStranded:
		return fmt.Sprintf("queued since %s for a process that has the tool %q", since, d.Tool)
	case d.Stage == driver.StageSuspect:
		return fmt.Sprintf("held back since %s, to be tried apart from others after %d crashes", since, d.Level())
	case d.Place == driver.PlaceWanted:
		reason := fmt.Sprintf("queued since %s for a place, since this tool runs at most %v", since, d.Limit)
		if d.placeIdle {
			reason += "; a task that has a place waits for a worker"
		}
		return reason
	case d.Phase == driver.PhaseQueued:
		return fmt.Sprintf("queued since %s for a worker", since)
	case d.Phase == driver.PhaseParked && d.Due(now):
		return fmt.Sprintf("due since %s, and no process has woken it yet", clock(d.DueAt))
	case d.Phase == driver.PhaseParked:
		return cmp.Or(describe(d.Doing), "waiting since "+since) + "; parked, with no process"
	case d.Due(now):
		return fmt.Sprintf("its process %s has stopped responding, and it has waited since %s for another to take it over", d.Holder, clock(d.DueAt))
	}
	where := fmt.Sprintf("attempt %d", max(d.Attempts, 1))
	if d.Holder != "" { // the first format lacks it
		where += ", on " + d.Holder
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(describe(d.Doing), "running since "+since), where)
}

var endReasons = map[driver.Stage]string{
	driver.StageSucceeded: "it succeeded", driver.StageToolError: "the tool returned an error",
	driver.StageFailed: "it failed", driver.StageCancelled: "it was cancelled",
}

func describe(doing []task.Activity) string {
	const most = 5
	var phrases []string
	for _, a := range doing[:min(len(doing), most)] {
		var since, until string
		if !a.Began.IsZero() {
			since = " since " + clock(a.Began)
		}
		if !a.Until.IsZero() {
			until = " until " + clock(a.Until)
		}
		switch a.Kind {
		case task.KindStep:
			phrases = append(phrases, fmt.Sprintf("running step %q%s", a.Name, since))
		case task.KindSleep:
			phrases = append(phrases, fmt.Sprintf("asleep in %q%s", a.Name, until))
		case task.KindRetry:
			phrases = append(phrases, fmt.Sprintf("waiting%s to try %q again", until, a.Name))
		case task.KindSignal:
			phrases = append(phrases, fmt.Sprintf("waiting for the signal %q%s%s", a.Name, since, until))
		case task.KindQuestion:
			phrases = append(phrases, fmt.Sprintf("waiting for an answer to %q%s%s", a.Name, since, until))
		}
	}
	if len(doing) > most {
		phrases = append(phrases, fmt.Sprintf("%d more", len(doing)-most))
	}
	return strings.Join(phrases, ", and ")
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
