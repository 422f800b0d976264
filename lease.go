package mcptasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A lease is an attempt's right to write to its task. It makes the writes one at a
// time and fences them by epoch, so that a process that wakes late changes nothing.
//
// A first attempt starts without a task. Its lease is then either taken, when the
// task is created, or waived, when the call is to stay a plain one.
type lease struct {
	repo *repository
	id   string
	term *leaseTerm
	// rider returns what else each write should carry; see progressWriter.unwritten.
	rider func() (show func(*draft), written func())

	// epoch is that at which the task is held, and 0 until there is one.
	epoch atomic.Int64
	// confirmed is when the lease was last known to be fresh.
	confirmed atomic.Pointer[time.Time]
	// lost is set once the task is known to have been ended or taken by another.
	lost atomic.Bool

	// turn is held across each write, and guards the rest.
	turn   async.Turn
	serial int
	waived bool
	// early holds the journal entries from before there was a task.
	early      [][]byte
	earlyBytes int
}

var errCallOver = fmt.Errorf("the call is over and cannot become a task: %w", ErrEnded)

func (l *lease) held() bool { return l.epoch.Load() != 0 }

func (l *lease) stamp() Stamp { return Stamp{ID: l.id, Phase: PhaseHeld, Epoch: l.epoch.Load()} }

// renewed notes that the store granted the lease, when asked at a time.
func (l *lease) renewed(asked time.Time) { l.confirmed.Store(&asked) }

// createOnce has create make the task, with the early entries, unless there is one.
func (l *lease) createOnce(create func(journal [][]byte) error) error {
	if l.held() {
		return nil
	}
	l.turn.Take()
	defer l.turn.Pass()
	switch {
	case l.held():
		return nil
	case l.waived:
		return errCallOver
	}
	if err := create(l.early); err != nil {
		return err
	}
	l.early = nil
	return nil
}

// waive rules out a task, and reports false if there is one already.
func (l *lease) waive() bool {
	if l.held() {
		return false
	}
	l.turn.Take()
	defer l.turn.Pass()
	l.waived = !l.held()
	return l.waived
}

// write applies a transition under the lease. It retries a failing store until
// ctx ends. If the task is no longer the attempt's, the error is the reason.
func (l *lease) write(ctx context.Context, t transition) (Record, error) {
	l.turn.Take()
	defer l.turn.Pass()
	t, written := l.next(t)
	rec, err := retry(ctx, func() (Record, error) { return l.repo.change(l.repo.life.alive, l.id, t) })
	switch {
	case err == nil:
		written()
	case errors.Is(err, errUnchanged):
		return rec, nil
	case errors.Is(err, errFenced), errors.Is(err, ErrEnded), errors.Is(err, ErrNotFound):
		return rec, cmp.Or(context.Cause(ctx), lossCause(&rec, err))
	case errors.Is(err, errStore) && ctx.Err() != nil:
		return rec, context.Cause(ctx)
	}
	return rec, err
}

// touch tries once to write the rider alone. If another write is under way, that or
// the next will do.
func (l *lease) touch() error {
	if !async.TrySend(l.turn) {
		return nil
	}
	defer l.turn.Pass()
	t, written := l.next(func(*draft) error { return nil })
	if _, err := l.repo.change(l.repo.life.alive, l.id, t); err != nil {
		return err
	}
	written()
	return nil
}

// next makes t the lease's next write, with its rider.
func (l *lease) next(t transition) (_ transition, written func()) {
	l.serial++
	show, written := l.rider()
	if show == nil {
		return fenced(l.epoch.Load(), l.serial, t), func() {}
	}
	return fenced(l.epoch.Load(), l.serial, func(d *draft) error {
		show(d)
		err := t(d)
		d.Quiet = false
		return err
	}), written
}

// record adds an entry to the journal, or keeps it for the task that the call may become.
func (l *lease) record(ctx context.Context, entry []byte, further bool, limit int) error {
	if !l.held() {
		if kept, err := l.keep(entry, limit); kept {
			return err
		}
	}
	_, err := l.write(ctx, record(entry, further, limit))
	return err
}

func (l *lease) keep(entry []byte, limit int) (kept bool, err error) {
	l.turn.Take()
	defer l.turn.Pass()
	if l.held() {
		return false, nil
	}
	if l.earlyBytes+len(entry) > limit {
		return true, journalFull(limit)
	}
	l.early, l.earlyBytes = append(l.early, entry), l.earlyBytes+len(entry)
	return true, nil
}

// unrecorded returns the entries of a call that never became a task.
func (l *lease) unrecorded() [][]byte {
	l.turn.Take()
	defer l.turn.Pass()
	return l.early
}

// confirm keeps a process that was paused or cut off from starting a step of a
// task that has meanwhile gone to another. The context is the attempt's.
func (l *lease) confirm(ctx context.Context) error {
	switch {
	case l.lost.Load():
		<-ctx.Done() // with the cause, as soon as that is known
	case l.held() && time.Since(*l.confirmed.Load()) >= l.term.base:
		asked := time.Now()
		if _, err := l.write(ctx, extend(l.term.now())); err != nil {
			return err
		}
		l.renewed(asked)
	}
	return nil
}

// lossCause is what a handler is told when a look at its task comes to this.
func lossCause(rec *Record, err error) error {
	switch {
	case rec.Status == mcp.TaskStatusCancelled, errors.Is(err, ErrNotFound): // to delete is to cancel
		return ErrCancelled
	case rec.Phase == PhaseEnded:
		return ErrEnded
	}
	return ErrShutdown
}
