package task

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Activity is something that a task does or did; see mcptasks.Activity. Its JSON is a stored format.
type Activity struct {
	Kind  ActivityKind `json:"kind"`
	Name  string       `json:"name"`
	Began time.Time    `json:"began,omitzero"`
	Ended time.Time    `json:"ended,omitzero"`
	Until time.Time    `json:"until,omitzero"`
	Error string       `json:"error,omitempty"`
	// Note is what the task's status message says of it while it lasts.
	Note string `json:"note,omitempty"`
}

// An ActivityKind says what an [Activity] is.
type ActivityKind string

// The kinds of [Activity].
const (
	KindAttempt  ActivityKind = "attempt"
	KindStep     ActivityKind = "step"
	KindRetry    ActivityKind = "retry"
	KindSleep    ActivityKind = "sleep"
	KindQuestion ActivityKind = "question"
	KindSignal   ActivityKind = "signal"
	// KindUntaken is for a signal that has come and that no wait has taken.
	KindUntaken ActivityKind = "untaken"
	// KindRefusal is for something that a handler asked of mcptasks in vain. No history shows it.
	KindRefusal ActivityKind = "refusal"
)

// maxHistory is how many activities a history keeps: the latest.
const maxHistory = 20_000

// A History is a journal without its values, built entry by entry. Its user guards it.
type History struct {
	list    []*Activity
	open    map[string]*Activity // waits by ID or key
	untaken map[string]Activity  // by the signal's ID
	attempt *Activity
	resumed bool
}

// Add takes the next entry of the journal.
func (h *History) Add(e *Entry) {
	switch {
	case e.Call != nil && e.Call.First != nil:
		h.attempt = h.push(Activity{Kind: KindAttempt, Name: e.Call.First.Process, Began: e.Call.First.At})
	case e.Attempt != nil:
		h.resumed = true
		if h.attempt != nil {
			h.attempt.Ended, h.attempt.Error = e.Attempt.LeftAt, e.Attempt.Left
		}
		h.attempt = h.push(Activity{Kind: KindAttempt, Name: e.Attempt.Process, Began: e.Attempt.At})
	case e.Step != nil:
		h.push(Activity{Kind: KindStep, Name: e.Step.Name, Began: e.Step.Began, Ended: e.Step.At})
	case e.Wait != nil:
		w := e.Wait
		lazymap.Put(&h.open, cmp.Or(w.Key, w.ID), h.push(Activity{Kind: w.Kind, Name: w.Name, Began: w.Began, Until: Earliest(w.Until, w.GiveUp)}))
	case e.Signal != nil:
		lazymap.Put(&h.untaken, e.Signal.ID, Activity{Kind: KindUntaken, Name: e.Signal.Name, Began: e.Signal.At, Ended: e.Signal.At})
	case e.End != nil && e.End.Kind != KindRefusal:
		delete(h.untaken, e.End.Signal)
		a := h.close(e.End.ID, Activity{Kind: e.End.Kind, Name: e.End.Name, Began: e.End.Began}, e.End.At)
		if e.End.Error != nil {
			a.Error = wire.Clip(e.End.Error.Text, wire.MaxErrorBytes)
		}
	case e.Reply != nil:
		a := h.close(e.Reply.Key, Activity{Kind: KindQuestion, Name: e.Reply.Key, Began: e.Reply.At}, e.Reply.At)
		a.Error = e.Reply.Refusal
		if e.Reply.TimedOut {
			a.Error = ErrNoAnswer.Error()
		} else if e.Reply.Superseded {
			a.Error = "withdrawn without an answer"
		}
	}
	for _, a := range e.History {
		h.push(a)
	}
}

// Resumed reports whether the entries so far include the beginning of a later attempt.
func (h *History) Resumed() bool { return h.resumed }

func (h *History) push(a Activity) *Activity {
	h.list = append(h.list[max(len(h.list)+1-maxHistory, 0):], &a)
	return &a
}

// close ends the wait that is open under key, or else adds what stands for it.
func (h *History) close(key string, instead Activity, at time.Time) *Activity {
	a := h.open[key]
	if a == nil {
		a = h.push(instead)
	}
	delete(h.open, key)
	a.Ended = at
	if a.Kind == KindSleep || a.Kind == KindRetry { // the task may have been queued for long after
		a.Ended = Earliest(at, a.Until)
	}
	return a
}

// Of returns the history of t, whose journal it has been given, in the order of the beginnings.
func (h *History) Of(t *Task) []Activity {
	ended, why := t.LeftAt, t.Left
	switch {
	case t.Phase == driver.PhaseHeld:
		ended, why = time.Time{}, ""
	case t.Ended() && ended.IsZero():
		ended, why = t.UpdatedAt, t.Message
	case ended.IsZero():
		ended = t.Entered()
	}
	for _, step := range t.Doing {
		if t.Ended() && !h.finished(step) {
			step.Ended, step.Error = t.UpdatedAt, "cut off when the task ended"
			h.push(step)
		}
	}
	return h.activities(ended, why)
}

// finished reports whether an activity of a task's state is a step whose end the journal has.
func (h *History) finished(step Activity) bool {
	return step.Kind == KindStep && slices.ContainsFunc(h.list, func(a *Activity) bool {
		return a.Kind == KindStep && a.Name == step.Name && a.Ended.After(step.Began)
	})
}

// Doing returns what an unfinished task is doing. Its state is a little behind its journal, and has
// one activity for a whole round of questions.
func (h *History) Doing(t *Task) []Activity {
	doing := slices.DeleteFunc(slices.Clone(t.Doing), func(a Activity) bool { return a.Kind == KindQuestion || h.finished(a) })
	for _, key := range slices.Sorted(maps.Keys(t.Questions)) {
		doing = append(doing, *cmp.Or(h.open[key], &Activity{Kind: KindQuestion, Name: key, Until: t.Questions[key].Deadline}))
	}
	return doing
}

// activities is given the end of the last attempt, which is zero if that goes on.
func (h *History) activities(ended time.Time, why string) []Activity {
	if h.attempt != nil {
		h.attempt.Ended, h.attempt.Error = ended, why
	}
	list := make([]Activity, len(h.list))
	for i, a := range h.list {
		list[i] = *a
	}
	for _, id := range slices.Sorted(maps.Keys(h.untaken)) {
		list = append(list, h.untaken[id])
	}
	slices.SortStableFunc(list, func(a, b Activity) int { return a.Began.Compare(b.Began) })
	return list
}

// Entry is all that a successful task keeps of its journal, or nil if it only ran.
func (h *History) Entry(ended time.Time) []byte { return h.entry(ended, "") }

// EntryOf is Entry for a task that is completed from outside, whose last attempt may be long over.
func (h *History) EntryOf(t *Task, now time.Time) []byte {
	return h.entry(cmp.Or(t.LeftAt, now), t.Left)
}

func (h *History) entry(ended time.Time, why string) []byte {
	if !slices.ContainsFunc(h.list, func(a *Activity) bool { return a.Kind != KindAttempt && a.Kind != KindQuestion }) {
		return nil
	}
	return wire.Encode(Entry{History: h.activities(ended, why)})
}

// A Summary is what is left to know of a whole journal once it has been read.
type Summary struct {
	Call    *StoredCall
	History History
	// Steps is filled only if it is not nil.
	Steps map[string]json.RawMessage
}

// Add takes the next entry of the journal.
func (s *Summary) Add(e *Entry) {
	s.History.Add(e)
	s.Call = cmp.Or(s.Call, e.Call)
	if e.Step != nil && s.Steps != nil {
		s.Steps[e.Step.Name] = e.Step.Value
	}
}
