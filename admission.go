package mcptasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// admission turns a pending call into a stored task, if the caller may have one.
// A first attempt calls it when it detaches. It may be used concurrently.
type admission struct {
	access  *access
	repo    *repository
	monitor *monitor
	life    *lifetime
	limits  *Limits
	term    *leaseTerm
	usage   usage
	save    func(context.Context) ([]byte, error)
	// doubtful holds the IDs of tasks that are being retracted.
	doubtful sync.Map
}

// errJoined says that a call follows an earlier task, and so must not run.
var errJoined = errors.New("the call has joined an earlier one")

// create stores rec, which has the attempt's part filled in, with the steps that
// were finished before there was a task. If full is an error, the call can only join.
func (ad *admission) create(ctx context.Context, call *pendingCall, p policy, rec Record, journal [][]byte, full error) (_ Record, err error) {
	defer ad.monitor.recoveredAs(func() { err = wire.ErrInternal }, "creating a task")
	if call.tooLate() {
		return Record{}, errShuttingDown
	}
	if call.refusal != nil {
		return Record{}, call.refusal
	}

	marks, quota := call.joinMarks(), Quota{}
	if full = cmp.Or(full, ad.usage.check(call.owner)); full == nil {
		quota = ad.limits.quota()
	} else if marks.Key == "" {
		return Record{}, full
	}

	limits := cmp.Or(p.limits, ad.limits)
	rec.Owner, rec.Retention, rec.Marks.Owed = call.owner, cmp.Or(call.retention, limits.Retention), p.onEnd != nil
	s := state{Resumable: p.resumable, RunTime: limits.RunTime, HasSteps: len(journal) > 0}
	s.Spare = limits.spare && call.retention == 0
	if hasAdviceKey(rec.Owner) {
		s.Key = rand.Text()[:20] // 100 bits
	}
	if p.resumable || p.onEnd != nil {
		s.JournalBytes = len(call.params)
	}
	for _, entry := range journal {
		s.JournalBytes += len(entry)
	}
	if call.origin.legacyTask {
		s.ProgressToken = call.origin.token
	}
	s.Lead = time.Since(call.began).Truncate(time.Second)
	rec.Marks.Key, rec.Marks.Call = marks.Key, marks.Call
	s.Unclaimed = marks.Key != "" && call.plan.patience > 0
	saved := savedCall{Once: !p.resumable, OnEnd: p.onEnd != nil, Lacks: call.missingArguments()}
	var lease time.Duration
	if !call.queues() {
		lease, s.Holder, saved.First = ad.term.now(), ad.term.process, &savedAttempt{Process: ad.term.process, At: time.Now()}
	}
	rec = begin(rec, s, lease, time.Now(), p.placeNote())
	if err := ad.access.authorized(ctx, OpCreate, &rec); err != nil {
		return Record{}, err
	}
	if p.resumable || p.onEnd != nil {
		saved, err := ad.saveCall(ctx, call, saved)
		if err != nil {
			ad.monitor.logger.ErrorContext(ctx, "mcptasks: cannot save a call's context", "tool", rec.Tool, "error", err)
			return Record{}, wire.ErrInternal
		}
		if !json.Valid(saved) { // no attempt could read it back
			return Record{}, wire.InvalidParams("the call is nested too deeply to be stored")
		}
		journal = append([][]byte{saved}, journal...)
	}

	if rec, err = ad.store(ctx, call, rec, journal, quota); errors.Is(err, ErrLimit) {
		err = cmp.Or(full, err)
	}
	return rec, err
}

// store writes rec, unless the call joins the task that has its key.
func (ad *admission) store(ctx context.Context, call *pendingCall, rec Record, journal [][]byte, quota Quota) (Record, error) {
	// Each round but the last frees the key, which another call may then take and be done with.
	const rounds = 16
	for range rounds {
		stored, err := ad.repo.create(ad.life.alive, rec, journal, quota)
		if errors.Is(err, errStore) {
			call.refusal = err
			ad.doubtful.Store(rec.ID, nil)
			ad.life.writes.Go(func() { ad.retract(rec.ID) })
		}
		if err != nil || stored.ID == rec.ID {
			return stored, err
		}
		first, err := ad.join(ctx, &rec, stored)
		if err == nil {
			call.joined, call.refusal = &first, errJoined
			return Record{}, errJoined
		}
		if !errors.Is(err, errKeyFreed) && !errors.Is(err, ErrNotFound) {
			return Record{}, err
		}
	}
	return Record{}, fmt.Errorf("%w: %d tasks for the same call came and went; try again", ErrLimit, rounds)
}

// errKeyFreed says that the task which had a key may no longer be joined.
var errKeyFreed = errors.New("the key is free again")

// join returns first, if the call that would have made rec may follow that instead.
func (ad *admission) join(ctx context.Context, rec *Record, first Record) (Record, error) {
	if _, doubted := ad.doubtful.Load(first.ID); doubted { // nobody runs it
		if _, err := ad.repo.change(ad.life.alive, first.ID, withdraw); err == nil {
			return Record{}, errKeyFreed
		}
	}
	if s, _ := first.state(); first.Phase == PhaseEnded && first.joinsByArguments() && !s.Unread {
		_, err := ad.repo.amend(ad.life.alive, first.ID, freeKey)
		return Record{}, cmp.Or(err, errKeyFreed)
	}
	if err := ad.access.authorized(ctx, OpGet, &first); err != nil {
		return Record{}, err
	}
	if first.Marks.Call != rec.Marks.Call {
		return Record{}, wire.InvalidParams("an earlier call of %q had the same key and other arguments", rec.Tool)
	}
	if first.Phase == PhaseEnded {
		return ad.repo.load(ad.life.alive, first.ID) // for its outcome
	}
	switch latest, err := ad.repo.change(ad.life.alive, first.ID, noteJoined); {
	case errors.Is(err, ErrEnded):
		return Record{}, errKeyFreed // or not; the next round tells
	case errors.Is(err, errUnchanged):
		return latest, nil
	default:
		return latest, err
	}
}

// retract cancels a task whose creation failed, in case the write landed all the
// same. Nobody has its ID, so it must not be resumed. The ID is the call's own, and
// never that of a task which it would have joined.
func (ad *admission) retract(id string) {
	defer ad.doubtful.Delete(id)
	ctx, cancel := context.WithTimeout(ad.life.accepting, doubtTime)
	defer cancel()
	_, _ = retry(ctx, func() (Record, error) { return ad.repo.change(ad.life.alive, id, withdraw) })
}

func (ad *admission) saveCall(ctx context.Context, pending *pendingCall, call savedCall) ([]byte, error) {
	call.Params, call.Client, call.Trace = pending.params, pending.client, ad.monitor.saveTrace(ctx)
	if ad.save != nil {
		var err error
		if call.Context, err = ad.save(ctx); err != nil {
			return nil, err
		}
		if len(call.Context) > maxSavedBytes {
			return nil, fmt.Errorf("it has %d bytes, and the most is %d", len(call.Context), maxSavedBytes)
		}
	}
	return wire.Encode(entry{Call: &call}), nil
}
