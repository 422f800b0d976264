package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks"
)

// timelineSize is how many activities one page of a timeline holds.
const timelineSize = 200

// A timeline draws a task's activities against time. The tries of a step and the pauses
// between them share a lane, and so do the attempts.
type timeline struct {
	Lanes []*lane
	// Ticks label the axis, with the time since the task began.
	Ticks []string
	// From and To count the activities shown, of Total. Earlier and Later are where
	// the neighbouring pages end, or 0.
	From, To, Total, Earlier, Later int
	HasSteps                        bool

	// began and ended are the ends of the axis, and now is the present, or when the task ended.
	began, ended, now time.Time
}

type lane struct {
	Kind mcptasks.ActivityKind
	Name string
	Bars []bar
	// Tries counts the bars that are not pauses, and Took is the time of all.
	Tries int
	Took  time.Duration
	// Error is that of the last try, if it failed.
	Error string
}

// A bar is one activity.
type bar struct {
	mcptasks.Activity
	// X is empty if the activity has no place on the axis.
	X, Width string
	Took     time.Duration
	// Outcome says how it ended. Remark is what must be seen of that even while its lane is folded.
	Outcome, Remark string
	// Class colours it.
	Class string
}

// ownReasons are the manager's words for an attempt that was no fault. Any other
// error may quote a user's data.
var ownReasons = []string{"parked", "handed over"}

const (
	crashed     = "its process stopped"
	cutOff      = "cut off when the task ended"
	hiddenError = "The error’s text is hidden."
)

func newTimeline(d mcptasks.Detail, upTo int, values bool) timeline {
	all := activities(d)
	t := timeline{Total: len(all), To: len(all), began: d.CreatedAt, now: d.UpdatedAt}
	if !hasEnded(d.Task) {
		times := []time.Time{time.Now(), d.UpdatedAt}
		for _, a := range all { // the store's clock may be ahead
			times = append(times, a.Began, a.Ended)
		}
		t.now = slices.MaxFunc(times, time.Time.Compare)
	}
	t.ended = t.now
	if upTo > 0 && upTo < t.Total {
		t.To, t.Later = upTo, min(upTo+timelineSize, t.Total)
	}
	t.Earlier = max(t.To-timelineSize, 0)
	t.From = t.Earlier + 1
	shown := all[t.Earlier:t.To]

	// The first attempt may begin before the call is a task, and a later page has its own axis.
	if i := slices.IndexFunc(all, func(a mcptasks.Activity) bool { return a.Kind == mcptasks.ActivityAttempt && !a.Began.IsZero() }); i >= 0 && all[i].Began.Before(t.began) {
		t.began = all[i].Began
	}
	origin := t.began
	if t.Earlier > 0 && shown[0].Began.After(t.began) {
		t.began = shown[0].Began
	}
	if t.Later > 0 && all[t.To].Began.After(t.began) {
		t.ended = all[t.To].Began
	}
	for quarter := range time.Duration(5) {
		tick := "0"
		if since := t.began.Sub(origin) + t.ended.Sub(t.began)/4*quarter; since > 0 {
			tick = span(since)
		}
		t.Ticks = append(t.Ticks, tick)
	}
	for _, a := range shown {
		t.HasSteps = t.HasSteps || a.Kind == mcptasks.ActivityStep
		t.laneOf(a).add(t.newBar(a, d.Task, values))
	}
	return t
}

// activities returns a task's history, and then what it is doing that is not yet there.
func activities(d mcptasks.Detail) []mcptasks.Activity {
	all := slices.Clone(d.History)
	for _, a := range d.Doing {
		recorded := func(b mcptasks.Activity) bool { return b.Kind == a.Kind && b.Name == a.Name && b.Began.Equal(a.Began) }
		if !slices.ContainsFunc(d.History, recorded) {
			all = append(all, a)
		}
	}
	if s := d.Stage(); s == mcptasks.StageQueued || s == mcptasks.StageStranded || s == mcptasks.StageSuspect {
		all = append(all, mcptasks.Activity{Kind: mcptasks.ActivityKind(s), Name: "waiting to run", Began: d.Since})
	}
	return all
}

func (t *timeline) laneOf(a mcptasks.Activity) *lane {
	kind, name := a.Kind, a.Name
	switch kind {
	case mcptasks.ActivityRetry:
		kind = mcptasks.ActivityStep
	case mcptasks.ActivityAttempt:
		name = ""
	}
	if i := slices.IndexFunc(t.Lanes, func(l *lane) bool { return l.Kind == kind && l.Name == name }); i >= 0 {
		return t.Lanes[i]
	}
	l := &lane{Kind: kind, Name: name}
	t.Lanes = append(t.Lanes, l)
	return l
}

func (t *timeline) newBar(a mcptasks.Activity, task mcptasks.Task, values bool) bar {
	b := bar{Activity: a, Outcome: "done", Class: string(a.Kind)}
	switch isAttempt := a.Kind == mcptasks.ActivityAttempt; {
	case isAttempt && slices.Contains(ownReasons, a.Error):
		b.Outcome, b.Error = a.Error, ""
	case isAttempt && a.Error == crashed:
		b.Outcome, b.Class = "crashed", "failed"
	case isAttempt && !a.Ended.IsZero(): // its error is the task's message, which the page has
		b.Outcome, b.Error = "ended", ""
	case a.Kind == mcptasks.ActivityUntaken:
		b.Outcome, b.Remark = "sent", "not taken"
	case a.Error == cutOff:
		b.Outcome, b.Remark, b.Class, b.Error = "cut off", cutOff, "cancelled", ""
	case a.Error != "":
		b.Outcome, b.Class = "failed", "failed"
		if !values {
			b.Error = hiddenError
		}
	case a.Began.IsZero() || !a.Ended.IsZero():
	case !a.Until.IsZero() && a.Until.Before(t.now): // the task has yet to run again
		b.Outcome, b.Ended = "its time was up", a.Until
	case hasEnded(task):
		b.Outcome, b.Remark, b.Class = "cut off", cutOff, "cancelled"
	default:
		b.Outcome, b.Class = "going on", string(a.Kind)+" going"
	}
	if a.Began.IsZero() {
		return b
	}
	end := cmp.Or(b.Ended, t.now)
	b.Took = end.Sub(a.Began)
	if !end.Before(t.began) { // else a rerun took it over
		whole := float64(max(t.ended.Sub(t.began), 1))
		from, to := max(float64(a.Began.Sub(t.began))/whole, 0), float64(end.Sub(t.began))/whole
		const visible = 0.006
		b.X, b.Width = percent(min(from, 1-visible)), percent(max(min(to, 1)-from, visible))
	}
	return b
}

func (l *lane) add(b bar) {
	l.Bars = append(l.Bars, b)
	l.Took += b.Took
	if b.Kind != mcptasks.ActivityRetry {
		l.Tries++
		if !b.Ended.IsZero() { // an error stands while the next try goes on
			l.Error = b.Error
		}
	}
}

// Drawn reports whether any of the lane's activities has a place on the axis.
func (l *lane) Drawn() bool {
	return slices.ContainsFunc(l.Bars, func(b bar) bool { return b.X != "" })
}

// Last returns the lane's latest activity.
func (l *lane) Last() bar { return l.Bars[len(l.Bars)-1] }
