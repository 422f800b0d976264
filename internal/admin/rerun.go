package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

func whyNotRerun(t *task.Task, call *task.StoredCall) error {
	switch {
	case !t.Ended():
		return errors.New("it has not ended; cancel it first")
	case t.Succeeded():
		return errors.New("it succeeded, and only an unsuccessful task can be run again")
	case call == nil || call.NotResumable:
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
	var found postmortem
	if err := a.Repo.ReadJournal(ctx, id, found.read); err != nil {
		return "", err
	}
	if err := whyNotRerun(old, found.call); err != nil {
		return "", err
	}
	if found.call.RerunOf != "" && old.RerunOf == "" && !found.attempted { // the second format copied a journal piece by piece
		return "", fmt.Errorf("it is a rerun that never began; run task %s again", found.call.RerunOf)
	}
	found.blame(old.Message)

	_, p := a.Tools.Find(old.Tool)
	t := task.Task{
		Record: driver.Record{ID: task.RerunID(id), Owner: old.Owner, Tool: old.Tool, Retention: old.Retention},
		State:  task.State{Resumable: true, RunTime: p.RunTime, Limit: p.Limit, RerunOf: id},
	}
	t.Owed, t.KeptLonger = found.call.OnEnd || p.OnEnd != nil, p.KeptLonger && old.Retention == p.Retention
	t.AccessKey, t.Unread, t.Brief = old.AdviceKey(), old.JoinsByArguments() || old.RerunOf != "", old.Brief
	call := *found.call
	call.First, call.RerunOf, call.OnEnd = nil, id, t.Owed
	journal := [][]byte{wire.Encode(task.Entry{Call: &call})}
	if !found.call.OnEnd { // an end function may have undone any step
		err = a.Repo.ReadJournal(ctx, id, func(e *task.Entry) {
			if !found.keeps(e) {
				return
			}
			journal = append(journal, wire.Encode(e))
			if e.Signal != nil {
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
	a.Repo.UpdateEventually(id, task.Amendment(func(d *task.Draft) error {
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
	if _, err := a.Repo.LoadAny(ctx, task.RerunID(t.ID)); err != nil {
		return "", task.Except(err, driver.ErrNotFound)
	}
	return task.RerunID(t.ID), nil
}
