package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Detail is a task as an operator needs to see it; see [Manager.Inspect].
type Detail struct {
	Task
	// Reason says in a sentence why the task is where it is.
	Reason string
	// Attempts counts those begun, and Process names the last one's by host and PID.
	// An ended task has them in its history only.
	Attempts int
	Process  string
	// Since is when the task began to run, or to be queued, parked or open, or ended.
	Since time.Time
	// Doing holds its waits, and the steps that have been in flight for a second or so.
	Doing []Activity
	// History holds its attempts, steps, tries and waits, oldest first, at most the
	// last 20,000. A successful task that had neither steps nor sleeps nor signals has none.
	History []Activity
	// Arguments are those of the call, if that is kept: for a resumable tool or one
	// with an end function, until the task succeeds.
	Arguments json.RawMessage
	// Rerunnable is whether [Manager.Rerun] would take it.
	Rerunnable bool
}

func inspect(ctx context.Context, repo *repository, id string) (d Detail, err error) {
	now := time.Now()
	rec, err := repo.load(ctx, id)
	if err != nil {
		return d, err
	}
	var journal journalSummary
	if err := repo.readJournal(ctx, id, journal.add); err != nil {
		return d, err
	}
	s, stateErr := rec.state()
	if d.Task, err = rec.task(now); err != nil || stateErr != nil {
		return Detail{}, cmp.Or(err, stateErr)
	}
	d.Attempts, d.Process, d.Doing, d.Since = s.Attempts, s.Holder, s.Doing, (&draft{&Edit{Record: rec}, s}).since()
	switch rec.Phase {
	case PhaseHeld:
		d.History = journal.history.activities(time.Time{}, "")
	case PhaseEnded:
		d.Since = rec.UpdatedAt
		d.History = journal.history.activities(rec.UpdatedAt, rec.Message)
	default:
		d.History = journal.history.activities(d.Since, s.Left)
	}
	if call := journal.call; call != nil {
		var params struct {
			Arguments json.RawMessage `json:"arguments"`
		}
		_ = json.Unmarshal(call.Params, &params) // mcp-go has read them
		d.Arguments, d.Rerunnable = params.Arguments, whyNotRerun(&rec, call) == nil
	}
	d.Reason = reason(&rec, &s, d.Since, now)
	return d, nil
}

// reason says why a task is where it is, and quotes nothing of its content.
func reason(rec *Record, s *state, since, now time.Time) string {
	doing := describeDoing(s)
	switch {
	case rec.Phase == PhaseEnded && rec.Marks.Owed:
		return fmt.Sprintf("%s; its end function has yet to succeed (tries so far: %d)", endReasons[rec.Stage()], s.Debt.Tries)
	case rec.Phase == PhaseEnded:
		return endReasons[rec.Stage()]
	case rec.Phase == PhaseOpen:
		return fmt.Sprintf("left open since %s, for the server's code to complete or fail by ID", clock(since))
	case s.Stranded:
		return fmt.Sprintf("queued since %s for a process that has the tool %q", clock(since), rec.Tool)
	case rec.Phase == PhaseQueued && rec.Marks.WakeAt.After(now):
		return doing + "; parked, with no process"
	case rec.Phase == PhaseQueued && s.Covered != nil && len(s.Doing) == 0:
		return fmt.Sprintf("%s (since %s)", rec.Message, clock(since))
	case rec.Phase == PhaseQueued && s.suspicion() > 1:
		return fmt.Sprintf("queued since %s for a worker to try it apart from others, after %d crashes", clock(since), s.suspicion())
	case rec.Phase == PhaseQueued:
		return fmt.Sprintf("queued since %s for a worker", clock(since))
	}
	where := fmt.Sprintf("attempt %d, on %s", max(s.Attempts, 1), cmp.Or(s.Holder, "a process of an older release"))
	if rec.due(now) {
		where += ", which has stopped renewing its lease"
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(doing, "running since "+clock(since)), where)
}

var endReasons = map[Stage]string{
	StageSucceeded: "it succeeded", StageToolError: "the tool returned an error", StageFailed: "it failed", StageCancelled: "it was cancelled",
}

func describeDoing(s *state) string {
	var phrases []string
	for _, a := range s.Doing[:min(len(s.Doing), 5)] {
		until := ""
		if !a.Until.IsZero() {
			until = " until " + clock(a.Until)
		}
		switch a.Kind {
		case kindStep:
			phrases = append(phrases, fmt.Sprintf("running step %q since %s", a.Name, clock(a.Began)))
		case kindSleep:
			phrases = append(phrases, fmt.Sprintf("asleep in %q%s", a.Name, until))
		case kindRetry:
			phrases = append(phrases, fmt.Sprintf("waiting%s to try %q again", until, a.Name))
		case kindSignal:
			phrases = append(phrases, fmt.Sprintf("waiting for the signal %q%s", a.Name, until))
		}
	}
	if keys := slices.Sorted(maps.Keys(s.Questions)); len(keys) > 0 {
		phrases = append(phrases, fmt.Sprintf("waiting for an answer to %q", strings.Join(keys[:min(len(keys), 5)], ", ")))
	}
	return strings.Join(phrases, ", and ")
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
