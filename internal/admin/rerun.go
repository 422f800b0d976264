package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

func whyNotRerun(t *task.Task, call *task.Call) error {
	switch {
	case !t.Ended():
		return errors.New("it has not ended; cancel it first")
	case t.Succeeded():
		return errors.New("it succeeded, and only an unsuccessful task can be run again")
	case call == nil || call.Once:
		return errors.New("its call was not kept for another attempt; only a task of a Resumable tool can be run again")
	}
	return nil
}

// Rerun makes the one rerun that a task can have, unless it has it, and returns its ID. The new
// task is stored whole in one write, under an ID that follows from the old one's, so it makes no
// difference who else asks or what fails.
func (a Admin) Rerun(ctx context.Context, id string) (string, error) {
	old, err := a.Repo.Load(ctx, id)
	if err != nil {
		return "", err
	}
	if old.RerunAs != "" {
		return old.RerunAs, nil
	}
	var r rerun
	if err := a.Repo.ReadJournal(ctx, id, r.study); err != nil {
		return "", err
	}
	if err := whyNotRerun(old, r.call); err != nil {
		return "", err
	}
	if r.call.RerunOf != "" && old.RerunOf == "" && !r.began { // the second format copied a journal piece by piece
		return "", fmt.Errorf("it is a rerun that never began; run task %s again", r.call.RerunOf)
	}
	r.blame(old.Message)

	_, p := a.Tools.Find(old.Tool)
	t := task.Task{
		Record: driver.Record{ID: task.RerunID(id), Owner: old.Owner, Tool: old.Tool, Retention: old.Retention, Owed: r.call.OnEnd || p.OnEnd != nil},
		State:  task.State{Resumable: true, RunTime: p.RunTime, Limit: p.Limit, Spare: p.Spare && old.Retention == p.Retention, RerunOf: id},
	}
	t.Key, t.Unread, t.Brief = old.AdviceKey(), old.JoinsByArguments() || old.RerunOf != "", old.Brief
	call := *r.call
	call.First, call.RerunOf, call.OnEnd = nil, id, t.Owed
	journal := [][]byte{wire.Encode(task.Entry{Call: &call})}
	if !r.call.OnEnd { // an end function may have undone any step
		err = a.Repo.ReadJournal(ctx, id, func(e *task.Entry) {
			if !r.keeps(e) {
				return
			}
			if journal = append(journal, wire.Encode(e)); e.Signal != nil {
				t.Signals++
			}
		})
	}
	for _, entry := range journal {
		t.JournalBytes += len(entry)
	}
	if err = cmp.Or(err, ctx.Err()); err == nil { // a caller that gave up during the write could not tell whether it was made
		_, err = a.Repo.Create(context.WithoutCancel(ctx), task.Begin(t, "", 0, a.Repo.Now()), journal, a.Limits.Quota())
	}
	if err != nil && !errors.Is(err, driver.ErrExists) {
		return "", err
	}
	a.Repo.Insist(id, task.Amendment(func(d *task.Draft) error {
		d.RerunAs = t.ID
		return nil
	}))
	return t.ID, nil
}

// rerunOf returns the ID of a task's rerun, or "". Whoever made it may have failed to note it in t.
func (a Admin) rerunOf(ctx context.Context, t *task.Task) (string, error) {
	if t.RerunAs != "" {
		return t.RerunAs, nil
	}
	again, err := a.Repo.Fetch(ctx, task.RerunID(t.ID))
	if errors.Is(err, driver.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return again.ID, nil
}

// A rerun finds out what ended a task, so that all but that can be copied from its journal.
type rerun struct {
	call *task.Call
	// began is set if an attempt was made. The first gotPast of failures were followed by something
	// that succeeded, and the first certain by all that is yet to be read.
	began            bool
	failures         []failed
	gotPast, certain int
	// waits holds how many failures came before each wait, by ID or key.
	waits map[string]int
	// closed holds the waits that ended, by ID or key. dropped holds those that are to be waited
	// again, and the keys of the steps that are to be tried again and of the signals that did not fit.
	closed, dropped map[string]bool
	// kept holds the endings that have been copied, by ID.
	kept map[string]bool
}

type failed struct {
	key, text, signal string
	at                time.Time
}

// blame drops the failures that ended the task. One that the handler got past stays a failure, or
// it might now take both ways. But the last that the task's message quotes may have been noted and
// then returned.
func (r *rerun) blame(message string) {
	blamed := false
	for i, f := range slices.Backward(r.failures) {
		quoted := !blamed && f.text != "" && strings.Contains(message, f.text)
		if blamed = blamed || quoted; quoted || i >= r.gotPast {
			async.Put(&r.dropped, f.key, true)
			async.Put(&r.dropped, "signal "+f.signal, true)
		}
	}
}

func (r *rerun) study(e *task.Entry) {
	switch {
	case e.Call != nil:
		r.call = e.Call
	case e.Attempt != nil: // its clock may differ
		r.began, r.certain = true, len(r.failures)
	case e.Wait != nil:
		async.Put(&r.waits, cmp.Or(e.Wait.Key, e.Wait.ID), len(r.failures))
	case e.End != nil && e.End.Kind == task.KindRefusal: // a new task meets none
		async.Put(&r.dropped, e.End.ID, true)
	case e.End != nil:
		async.Put(&r.closed, e.End.ID, true)
		switch {
		case e.End.Error != nil && e.End.Kind == task.KindStep:
			r.failures = append(r.failures, failed{"step " + e.End.Name, e.End.Error.Text, "", e.End.At})
		case e.End.Error != nil:
			r.failures = append(r.failures, failed{e.End.ID, e.End.Error.Text, e.End.Signal, e.End.At})
		case e.End.Kind != task.KindRetry:
			r.waited(e.End.ID)
		}
	case e.Reply != nil:
		async.Put(&r.closed, e.Reply.Key, true)
		if e.Reply.Answer != nil {
			r.waited(e.Reply.Key)
		} else if !e.Reply.Superseded {
			r.failures = append(r.failures, failed{key: e.Reply.Key, at: e.Reply.At})
		}
	case e.Step != nil: // one that was already under way says nothing of a failure
		before := len(r.failures)
		for before > r.certain && !e.Step.Began.IsZero() && e.Step.Began.Before(r.failures[before-1].at) {
			before--
		}
		r.gotPast = max(r.gotPast, before)
	}
}

// waited notes that a wait succeeded.
func (r *rerun) waited(key string) {
	before, recorded := r.waits[key]
	if !recorded { // it was over at once
		before = len(r.failures)
	}
	r.gotPast = max(r.gotPast, before)
}

func (r *rerun) keeps(e *task.Entry) bool {
	switch {
	case e.Wait != nil:
		key := cmp.Or(e.Wait.Key, e.Wait.ID)
		return r.closed[key] && !r.dropped[key] && (e.Wait.Kind != task.KindRetry || !r.dropped["step "+e.Wait.Name])
	case e.End != nil:
		ofStep := e.End.Kind == task.KindStep || e.End.Kind == task.KindRetry
		async.Put(&r.kept, e.End.ID, !r.dropped[e.End.ID] && (!ofStep || !r.dropped["step "+e.End.Name]))
		return r.kept[e.End.ID]
	case e.Reply != nil:
		return !r.dropped[e.Reply.Key]
	case e.Signal != nil:
		return !r.dropped[e.Key()]
	case e.Verdict != nil:
		return r.kept[e.Verdict.Of]
	}
	return e.Step != nil
}
