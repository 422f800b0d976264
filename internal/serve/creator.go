package serve

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const maxSavedBytes = 64 << 10

// A creator turns a pending call into a stored task, if its caller may have one.
type creator struct {
	*Server
	// doubtful holds the IDs of tasks whose creation has failed, but may have landed.
	doubtful sync.Map
	usage    usage
}

// errJoined says that a call follows an earlier task, and so must not run.
var errJoined = errors.New("the call has joined an earlier one")

// create is [runner.Caller.Create]. A call for which there is no room can still join.
func (cr *creator) create(ctx context.Context, call *pendingCall, t task.Task, journal [][]byte, full error) (_ *task.Task, err error) {
	defer func() {
		if err != nil && !errors.Is(err, errJoined) && !call.refused.Swap(true) {
			cr.monitor.Refused.Add(1)
		}
	}()
	defer cr.monitor.RecoverAs(func() { err = wire.ErrInternal }, "creating a task")
	if call.tooLate() {
		return nil, task.ErrShuttingDown
	}
	if call.refusal != nil {
		return nil, call.refusal
	}
	p, admitted, quota := &call.policy, call.admittedAs(), driver.Quota{}
	if full = cmp.Or(full, cr.usage.check(call.owner)); full == nil {
		quota = cr.limits.Quota()
	} else if admitted.joinKey == "" {
		return nil, full
	}

	t.Owner, t.Retention, t.Owed, t.JoinKey, t.JoinCall = call.owner, p.Retention, p.OnEnd != nil, admitted.joinKey, admitted.joinCall
	t.Resumable, t.RunTime, t.KeptLonger, t.HasSteps, t.Brief = p.Resumable, p.RunTime, p.KeptLonger, len(journal) > 0, admitted.brief
	t.RanBefore, t.IDNotGiven = time.Since(call.began).Truncate(time.Second), t.JoinKey != "" && call.plan.patience > 0
	if p.Resumable {
		t.Limit = p.Limit
	}
	if task.NeedsAccessKey(t.Owner) {
		t.AccessKey = rand.Text()[:20] // 100 bits
	}
	if strings.HasPrefix(t.Owner, task.OwnerSession) {
		t.Origin = cr.access.origin()
	}
	if call.notifier.legacyTask {
		t.ProgressToken = call.notifier.token
	}
	saved := task.StoredCall{
		Params: call.params, Client: call.client, NotResumable: !p.Resumable, OnEnd: t.Owed, MissingArguments: admitted.missingArguments,
	}
	var lease time.Duration
	if !call.plan.queue || admitted.ctx == nil { // middleware that asks a question needs the task held
		lease, saved.First = cr.runner.Term.Length(), &task.Attempt{Process: cr.repo.Process, At: cr.repo.Now()}
	}
	begun := task.Begin(t, cr.repo.Process, lease, cr.repo.Now())
	if err := cr.access.authorized(ctx, OpCreate, begun); err != nil {
		return nil, err
	}
	if p.Resumable || t.Owed {
		entry, err := cr.save(ctx, t.Tool, &saved)
		if err != nil {
			return nil, err
		}
		journal = append([][]byte{entry}, journal...)
	}
	for _, entry := range journal {
		begun.JournalBytes += len(entry)
	}
	created, err := cr.store(ctx, call, begun, journal, quota)
	if errors.Is(err, driver.ErrLimit) {
		err = cmp.Or(full, err)
	}
	return created, err
}

// save completes a call with what it needs of its context, and returns its journal entry.
func (cr *creator) save(ctx context.Context, tool string, call *task.StoredCall) (entry []byte, err error) {
	call.Trace = cr.monitor.SaveTrace(ctx)
	if cr.config.Save != nil {
		call.Context, err = cr.config.Save(ctx)
	}
	if len(call.Context) > maxSavedBytes {
		err = fmt.Errorf("it has %d bytes, and the most is %d", len(call.Context), maxSavedBytes)
	}
	if err != nil {
		cr.monitor.Logger.ErrorContext(ctx, "mcptasks: cannot save a call's context", "tool", tool, "error", err)
		return nil, wire.ErrInternal
	}
	if entry = wire.Encode(task.Entry{Call: call}); !json.Valid(entry) { // no attempt could read it back
		return nil, wire.InvalidParams("the call is nested too deeply to be stored")
	}
	return entry, nil
}

// store writes t, unless the call joins the task that has its key.
func (cr *creator) store(ctx context.Context, call *pendingCall, t *task.Task, journal [][]byte, quota driver.Quota) (*task.Task, error) {
	// Each round but the last frees the key, which another call may then take and be done with.
	const rounds = 16
	for range rounds {
		stored, err := cr.repo.Create(cr.life.Alive, t, journal, quota)
		if errors.Is(err, driver.ErrExists) && stored.ID == t.ID {
			stored, err = cr.repo.Update(cr.life.Alive, t.ID, task.RetryCreate(t, journal, cr.runner.Term.Length()))
			if err != nil && !errors.Is(err, task.ErrUnavailable) { // others have taken it for lost
				call.refusal, err = task.ErrUnavailable, task.ErrUnavailable
			}
		}
		if errors.Is(err, task.ErrUnavailable) {
			call.doubtfulID = t.ID
			cr.doubtful.Store(t.ID, nil)
		} else if err == nil {
			cr.doubtful.Delete(t.ID)
		}
		if call.refusal != nil {
			cr.withdraw(call)
		}
		if !errors.Is(err, driver.ErrExists) {
			return stored, err
		}
		if call.joined, err = cr.join(ctx, t, stored); err == nil {
			call.refusal = errJoined
			return nil, errJoined
		}
		call.joined = nil
		if !errors.Is(err, errJoinKeyFreed) && !errors.Is(err, driver.ErrNotFound) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w: %d tasks for the same call came and went; try again", driver.ErrLimit, rounds)
}

// errJoinKeyFreed says that the task which had a key may no longer be joined.
var errJoinKeyFreed = errors.New("the key is free again")

// join returns the task that the call which would have made t is to follow: first, which has its
// key, or the last rerun of that.
func (cr *creator) join(ctx context.Context, t, first *task.Task) (*task.Task, error) {
	alive := cr.life.Alive
	if _, doubted := cr.doubtful.Load(first.ID); doubted { // nobody runs it
		if _, err := cr.repo.Update(alive, first.ID, task.Transition(task.Withdraw)); err == nil {
			return nil, errJoinKeyFreed
		}
	}
	last, err := cr.lastRerun(alive, first)
	if err != nil {
		return nil, err
	}
	if first.JoinsByArguments() && last.Ended() && !last.Unread {
		_, err := cr.repo.Update(alive, first.ID, task.Amendment(task.FreeJoinKey))
		return nil, cmp.Or(err, errJoinKeyFreed)
	}
	if err := cr.access.authorized(ctx, OpGet, last); err != nil {
		return nil, err
	}
	if first.JoinCall != t.JoinCall {
		return nil, wire.InvalidParams("an earlier call of %q had the same key and other arguments", t.Tool)
	}
	if last.Ended() {
		return cr.repo.Load(alive, last.ID) // for its outcome
	}
	latest, err := cr.repo.Update(alive, last.ID, task.NoteCallers(func(c *task.Callers, _ time.Time) {
		c.Joined, c.CancelAt = true, time.Time{}
	}))
	if errors.Is(err, task.ErrEnded) {
		return nil, errJoinKeyFreed // or not; the next round tells
	}
	return latest, task.Except(err, task.ErrUnchanged)
}

// withdraw cancels the task of a call whose creation failed, in case the write has landed or does
// soon. Nobody has its ID, so it must not be resumed.
func (cr *creator) withdraw(call *pendingCall) {
	id := call.doubtfulID
	if id == "" {
		return
	}
	call.doubtfulID = ""
	cr.life.Writes.Go(func() {
		defer cr.doubtful.Delete(id)
		ctx, cancel := context.WithTimeout(cr.life.Accepting, repo.DoubtTime)
		defer cancel()
		for failures := 0; ; failures++ {
			_, err := cr.repo.Update(cr.life.Alive, id, task.Transition(task.Withdraw))
			inDoubt := errors.Is(err, task.ErrUnavailable) || errors.Is(err, driver.ErrNotFound)
			if !inDoubt || !async.Sleep(ctx, min(async.Backoff(failures), cr.runner.Term.Base/4), nil) {
				return
			}
		}
	})
}

// createEnded stores the result of a 2025-11-25 call that asked for a task and was answered before
// its handler ran, by validation or by middleware: that era wants a task for every call that it
// accepts. It returns the task as it began.
func (cr *creator) createEnded(ctx context.Context, call *pendingCall) (*task.Task, error) {
	// Nothing is to run, so the task is neither resumed nor joined.
	plain := &pendingCall{
		Server: cr.Server, conn: call.conn, client: call.client, notifier: call.notifier,
		owner: call.owner, refusal: call.refusal, began: call.began,
		policy: runner.Policy{Retention: call.policy.Retention, RunTime: call.policy.RunTime, KeptLonger: call.policy.KeptLonger},
	}
	t, err := cr.create(ctx, plain, task.Task{Record: driver.Record{ID: uuid.NewString(), Tool: call.tool.Name}}, nil, nil)
	if err == nil {
		cr.repo.UpdateEventually(t.ID, task.End(task.ResponseOutcome(call.response, cr.limits)))
	} else {
		cr.withdraw(plain)
	}
	return t, err
}
