package mcptasks

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is the state machine: every transition that a task can undergo.

// noLimit is for an entry that the journal must always take.
const noLimit = math.MaxInt

// begin returns the first record of a task: held, or queued if lease is zero.
func begin(rec Record, s state, lease time.Duration, now time.Time, note string) Record {
	rec.CreatedAt = now
	d := draft{&Edit{Record: rec, Now: now}, s}
	if lease > 0 {
		d.enter(PhaseHeld, now.Add(lease))
		d.Attempts = 1
	} else {
		d.enter(PhaseQueued, d.deadline())
		d.show(nil, note)
	}
	d.Since = time.Time{} // the store moves CreatedAt to its own clock
	d.derive()
	d.seal()
	return d.Record
}

// fenced lets t apply once, and only for the worker that holds the task at epoch.
func fenced(epoch int64, serial int, t transition) transition {
	return func(d *draft) error {
		if d.Record.Phase != PhaseHeld || d.Record.Epoch != epoch {
			return errFenced
		}
		if d.Serial >= serial {
			return errUnchanged
		}
		d.Serial = serial
		return t(d)
	}
}

// end ends the task. A success keeps only its history, and that only if it had
// steps. Any other keeps a journal that says what is left to undo, or to run again.
func end(o outcome) transition {
	return func(d *draft) error {
		rec := &d.Record
		held, leaseEnd := rec.Phase == PhaseHeld, rec.DueAt
		expiry := rec.expiry(d.Now)
		if d.Spare {
			expiry = expiry.Add(spareTime)
		}
		d.enter(PhaseEnded, expiry)
		rec.Status, rec.Message, rec.Outcome = o.status, o.message, o.body
		rec.Progress, rec.Total = 0, 0
		switch {
		case rec.Marks.Owed && held: // its holder may yet finish a step
			rec.Marks.WakeAt = leaseEnd
		case rec.Marks.Owed:
		case o.succeeded():
			d.ClearJournal = true
			if d.HasSteps && o.history != nil {
				d.Append = [][]byte{o.history}
			}
		default:
			d.ClearJournal = !d.HasSteps && !d.Resumable
		}
		unread := rec.joinsByArguments() && o.status != mcp.TaskStatusCancelled
		d.state = state{ToolError: o.toolError, Arguments: d.Arguments, Key: d.Key, Unread: unread}
		if rec.Marks.Owed {
			keepForEndFunction(d)
		}
		return nil
	}
}

// claim gives a queued task to a process, if its time has come and its tool has a place.
func claim(lease time.Duration, process string, places Quota) transition {
	return func(d *draft) error {
		switch {
		case d.Record.Phase != PhaseQueued:
			return errUnchanged
		case reached(d.deadline(), d.Now):
			return timeOut(d)
		case d.Record.Marks.WakeAt.After(d.Now):
			return errAsleep
		}
		attempt := savedAttempt{Process: process, At: d.Now, Left: d.Left, LeftAt: d.since()}
		d.enter(PhaseHeld, d.Now.Add(lease))
		d.Attempts++
		d.Holder, d.Left, d.Places = process, "", places
		return d.add(noLimit, wire.Encode(entry{Attempt: &attempt}))
	}
}

var errAsleep = errors.New("the task is not yet to wake")

// extend renews the lease.
func extend(lease time.Duration) transition {
	return func(d *draft) error {
		d.Record.DueAt = d.Now.Add(lease)
		return nil
	}
}

// leaveOpen lets go of a task that will be settled by ID.
func leaveOpen(d *draft) error {
	d.enter(PhaseOpen, d.deadline())
	d.Questions, d.Attempts, d.Holder = nil, 0, ""
	return nil
}

// giveUp takes a task from its worker: to the queue if it can be resumed, and
// otherwise to its end, so that an ordinary tool never runs twice.
func giveUp(d *draft) error {
	if !d.Resumable {
		return end(failure("the server stopped before the task finished"))(d)
	}
	d.enter(PhaseQueued, d.deadline())
	d.Left = "handed over"
	return nil
}

// farFuture is when a task wakes that waits without a time limit.
var farFuture = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// park lets go of a task whose handler only waits. It is woken at once if what one
// of the waits was for came after that last looked.
func park(doing []Activity, note string, stillWaits func(*draft) bool) transition {
	return func(d *draft) error {
		d.enter(PhaseQueued, d.deadline())
		d.show(doing, note)
		d.Left, d.Crashes, d.Excused = "parked", 0, 0
		if !stillWaits(d) {
			return nil
		}
		wakeAt := farFuture
		for _, wait := range doing {
			wakeAt = earliest(wakeAt, wait.Until)
		}
		d.Record.Marks.WakeAt = wakeAt.Truncate(time.Microsecond).Add(time.Microsecond)
		return nil
	}
}

// strand says of a task that has long been ready that nobody seems to have its tool.
func strand(patience time.Duration) transition {
	return func(d *draft) error {
		rec := &d.Record
		if rec.Phase != PhaseQueued || d.Stranded || d.Now.Sub(d.since()) < patience || rec.Marks.WakeAt.After(d.Now.Add(-patience)) {
			return errUnchanged
		}
		d.Stranded = true
		d.show(nil, fmt.Sprintf("waiting for a server that has the tool %q", rec.Tool))
		return nil
	}
}

// awaitPlace gives a task that is ready to run, once more, the note that says why it does not.
func awaitPlace(note string) transition {
	return func(d *draft) error {
		if d.Record.Phase != PhaseQueued || d.Record.Marks.WakeAt.After(d.Now) {
			return errUnchanged
		}
		d.wake()
		d.Stranded = false
		d.show(nil, note)
		return nil
	}
}

func timeOut(d *draft) error {
	return end(failure(fmt.Sprintf("the task exceeded its run time of %v", d.RunTime)))(d)
}

// slowCrash is how long an attempt may last and still be suspected of a crash that
// took other tasks too. To try those apart would hold each up for as long.
const slowCrash = 5 * time.Minute

// lapse deals with a task that has fallen due: its run time is over, or its worker
// has stopped renewing the lease, and others with it if crowd is set.
func lapse(attempts int, lease time.Duration, crowd bool) transition {
	return func(d *draft) error {
		switch {
		case !d.Record.due(d.Now):
			return errUnchanged
		case d.Record.Phase != PhaseHeld:
			return timeOut(d)
		}
		lived := max(d.Record.DueAt.Add(-lease).Sub(d.since()), 0)
		if d.Record.abandoned() {
			lived = d.Now.Sub(d.since())
		}
		switch {
		case crowd && lived > slowCrash:
			d.Crashes, d.Excused = 0, 0
		case d.suspicion() > 1: // the first crash may have come at any age, and the rest are alike
			lived = max(lived, d.Lived)
		}
		d.Crashes++
		d.Lived = lived
		if d.Resumable && d.Crashes >= attempts {
			return end(failure(fmt.Sprintf("the server stopped during each of %d attempts", d.Crashes)))(d)
		}
		err := giveUp(d)
		if d.Record.Phase == PhaseQueued {
			d.Left = "its process stopped"
		}
		return err
	}
}

// acquit forgets the crashes of a task that has outlived them.
func acquit(d *draft) error {
	d.Crashes, d.Excused, d.Lived = 0, 0, 0
	return nil
}

// report shows progress.
func report(p progress) transition {
	return func(d *draft) error {
		d.report(p)
		return nil
	}
}

// record adds what a step or a wait came to, or that a wait began, to the journal.
// A task that got further is not failed for the crashes before.
func record(entry []byte, further bool, limit int) transition {
	return func(d *draft) error {
		d.HasSteps, d.Quiet = true, true
		if further {
			d.Crashes, d.Excused = 0, d.suspicion()
		}
		return d.add(limit, entry)
	}
}

// pose opens questions, and adds their entries to the journal.
func pose(questions map[string]question, entries [][]byte, limits *Limits) transition {
	return func(d *draft) error {
		for key, q := range questions {
			put(&d.Questions, key, q)
		}
		size := 0
		for _, q := range d.Questions {
			size += wire.RealSize(q.Request)
		}
		if len(d.Questions) > maxOpenQuestions || size > limits.ResultBytes {
			return fmt.Errorf("%w: %d open questions of %d bytes in all", ErrLimit, maxOpenQuestions, limits.ResultBytes)
		}
		return d.add(limits.JournalBytes, entries...)
	}
}

// resolve closes each open question that has a journal entry in replies.
func resolve(replies map[string][]byte) transition {
	return func(d *draft) error {
		for _, key := range slices.Sorted(maps.Keys(replies)) {
			if _, open := d.Questions[key]; open {
				delete(d.Questions, key)
				_ = d.add(noLimit, replies[key])
			}
		}
		if len(d.Append) == 0 {
			return errUnchanged
		}
		d.wake()
		return nil
	}
}

// deliver keeps a signal for the handler, unless one with its key has come before.
func deliver(s savedSignal, keyed bool, limit int) transition {
	return func(d *draft) error {
		switch {
		case slices.Contains(d.SignalKeys, s.ID):
			return errUnchanged
		case d.Signals >= maxSignals:
			return fmt.Errorf("%w: %d signals to one task", ErrLimit, maxSignals)
		case keyed:
			d.SignalKeys = append(d.SignalKeys, s.ID)
		}
		d.Signals++
		d.wake()
		s.At = d.Now
		return d.add(limit, wire.Encode(entry{Signal: &s}))
	}
}
