package mcptasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// A rerun makes a new task of an unsuccessful one. It reads the old journal twice:
// to find what ended the task, and to copy all but that.
type rerun struct {
	repo   *repository
	tools  *toolPolicies
	limits *Limits

	old  Record
	call *savedCall
	// began is set if an attempt was made. The first gotPast of failures were followed
	// by something that succeeded, and the first certain by all that is yet to be read.
	began            bool
	failures         []failed
	gotPast, certain int
	// waits holds how many failures came before each wait, by ID or key.
	waits map[string]int
	// closed holds the waits that ended, by ID or key. dropped holds those that are to
	// be waited again, and the names of the steps that are to be tried again.
	closed, dropped map[string]bool
}

type failed struct {
	key, text string
	at        time.Time
}

func whyNotRerun(rec *Record, call *savedCall) error {
	switch {
	case rec.Phase != PhaseEnded:
		return errors.New("it has not ended; cancel it first")
	case rec.Stage() == StageSucceeded:
		return errors.New("it succeeded, and only an unsuccessful task can be run again")
	case call == nil || call.Once:
		return errors.New("its call was not kept for another attempt; only a task of a Resumable tool can be run again")
	}
	return nil
}

func (r *rerun) run(ctx context.Context, id string) (_ string, err error) {
	if r.old, err = r.repo.load(ctx, id); err != nil {
		return "", err
	}
	if err := r.repo.readJournal(ctx, id, r.study); err != nil {
		return "", err
	}
	if err := whyNotRerun(&r.old, r.call); err != nil {
		return "", err
	}
	if r.call.RerunOf != "" && !r.began { // it may have only part of that one's journal
		return "", fmt.Errorf("it is a rerun that never began; run task %s again", r.call.RerunOf)
	}
	// A failure that the handler got past stays one, or it might now take both ways.
	// But the last that the task's message quotes may have been noted and then returned.
	blamed := false
	for i, f := range slices.Backward(r.failures) {
		quoted := !blamed && f.text != "" && strings.Contains(r.old.Message, f.text)
		if blamed = blamed || quoted; quoted || i >= r.gotPast {
			put(&r.dropped, f.key, true)
		}
	}
	return r.copy(ctx)
}

func (r *rerun) study(e *entry) error {
	switch {
	case e.Call != nil:
		r.call = e.Call
	case e.Attempt != nil: // its clock may differ
		r.began, r.certain = true, len(r.failures)
	case e.Wait != nil:
		put(&r.waits, cmp.Or(e.Wait.Key, e.Wait.ID), len(r.failures))
	case e.End != nil:
		put(&r.closed, e.End.ID, true)
		switch {
		case e.End.Error != nil && e.End.Kind == kindStep:
			r.failures = append(r.failures, failed{"step " + e.End.Name, e.End.Error.Text, e.End.At})
		case e.End.Error != nil:
			r.failures = append(r.failures, failed{e.End.ID, e.End.Error.Text, e.End.At})
		case e.End.Kind != kindRetry:
			r.waited(e.End.ID)
		}
	case e.Reply != nil:
		put(&r.closed, e.Reply.Key, true)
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
	return nil
}

// waited notes that a wait succeeded.
func (r *rerun) waited(key string) {
	before, recorded := r.waits[key]
	if !recorded { // it was over at once
		before = len(r.failures)
	}
	r.gotPast = max(r.gotPast, before)
}

func (r *rerun) keeps(e *entry) bool {
	switch {
	case e.Wait != nil:
		key := cmp.Or(e.Wait.Key, e.Wait.ID)
		return r.closed[key] && !r.dropped[key] && (e.Wait.Kind != kindRetry || !r.dropped["step "+e.Wait.Name])
	case e.End != nil:
		ofStep := e.End.Kind == kindStep || e.End.Kind == kindRetry
		return !r.dropped[e.End.ID] && (!ofStep || !r.dropped["step "+e.End.Name])
	case e.Reply != nil:
		return !r.dropped[e.Reply.Key]
	}
	return e.Step != nil || e.Signal != nil
}

// copy makes the new task. It is held here, as by an attempt, until it has its whole
// journal, and is not resumable before, so that a crash leaves no half of one to run.
func (r *rerun) copy(ctx context.Context) (id string, err error) {
	p := r.tools.registered(r.old.Tool)
	limits := cmp.Or(p.limits, r.limits)
	call := *r.call
	call.First, call.RerunOf = nil, r.old.ID
	first := wire.Encode(entry{Call: &call})
	rec := Record{ID: uuid.NewString(), Owner: r.old.Owner, Tool: r.old.Tool, Retention: r.old.Retention}
	s := state{RunTime: limits.RunTime, JournalBytes: len(first), Spare: limits.spare && rec.Retention == limits.Retention}
	if hasAdviceKey(rec.Owner) {
		s.Key = adviceKey(&r.old)
	}
	rec = begin(rec, s, doubtTime, time.Now(), "")
	if rec, err = r.repo.create(ctx, rec, [][]byte{first}, limits.quota()); err != nil {
		return "", err
	}

	var page [][]byte
	var size, signals, serial int
	flush := func(then transition) error {
		serial++
		_, err := r.repo.change(ctx, rec.ID, fenced(rec.Epoch, serial, func(d *draft) error {
			d.HasSteps, d.Signals = d.HasSteps || len(page) > 0, signals
			return cmp.Or(d.add(noLimit, page...), then(d))
		}))
		page, size = nil, 0
		return err
	}
	err = r.repo.readJournal(ctx, r.old.ID, func(e *entry) error {
		if !r.keeps(e) {
			return nil
		}
		if e.Signal != nil {
			signals++
		}
		page = append(page, wire.Encode(e))
		size += len(page[len(page)-1])
		if size < pageBytes {
			return nil
		}
		return flush(extend(doubtTime))
	})
	if err != nil {
		return "", err
	}
	err = flush(func(d *draft) error {
		d.enter(PhaseQueued, d.deadline())
		d.show(nil, p.placeNote())
		d.Resumable, d.Attempts, d.Record.Marks.Owed = true, 0, call.OnEnd || p.onEnd != nil
		return nil
	})
	if err != nil {
		return "", err
	}
	return rec.ID, nil
}
