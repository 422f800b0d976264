package task

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is the moves of a task from its creation to its end.

// Begin makes t a new task: held by a process for the time of a lease, or ready for a worker
// if that is zero.
func Begin(t Task, process string, lease time.Duration, now time.Time) *Task {
	d := Draft{Task: t, Now: now}
	d.CreatedAt = now
	if lease > 0 {
		d.enter(driver.PhaseHeld, now.Add(lease))
		d.Attempts, d.Holder = 1, process
	} else {
		d.ready()
	}
	d.Since = time.Time{} // the store moves CreatedAt to its own time
	d.derive()
	return &d.Task
}

// Fenced lets t apply once, and only for the attempt that holds the task at an epoch.
func Fenced(epoch int64, serial int, t Transition) Transition {
	return func(d *Draft) error {
		if d.Phase != driver.PhaseHeld || d.Epoch != epoch {
			return driver.ErrNotHeld
		}
		if d.Serial >= serial {
			return ErrUnchanged
		}
		d.Serial = serial
		return t(d)
	}
}

// A Claim is a process's bid to run a task.
type Claim struct {
	Process string
	Lease   time.Duration
	// Limit is that of the task's tool now.
	Limit PlaceLimit
	// TriedAlone is set if the process tries no other suspect meanwhile.
	TriedAlone bool
}

// Take gives a task that is ready to the process, unless its time is over or it has yet to get a place.
func (c Claim) Take(d *Draft) error {
	if d.Phase != driver.PhaseQueued && d.Stage != driver.StageSuspect {
		return ErrUnchanged
	}
	if Reached(d.Deadline(), d.Now) {
		return TimeOut(d)
	}
	if d.Left == leftParked && d.Limit == (PlaceLimit{}) {
		d.Place = driver.PlaceNone // no limit gave it one, but an upgrade that could not decrypt its state may have
	}
	d.Limit = c.Limit
	if d.Limit != (PlaceLimit{}) && d.Place != driver.PlaceTaken {
		if d.Left != leftHandedOver && d.Left != leftCrashed {
			d.ready()
			return nil
		}
		d.Place = driver.PlaceTaken // it began before its tool had a limit, and its work is under way
	}
	attempt := Attempt{Process: c.Process, At: d.Now, Left: d.Left, LeftAt: d.LeftAt}
	d.enter(driver.PhaseHeld, d.Now.Add(c.Lease))
	d.Attempts++
	d.Holder, d.Left, d.LeftAt, d.TriedAlone = c.Process, "", time.Time{}, c.TriedAlone
	return d.Add(NoLimit, wire.Encode(Entry{Attempt: &attempt}))
}

// Why an attempt ended without ending its task. These words are stored.
const (
	leftHandedOver = "handed over"
	leftCrashed    = "its process stopped"
	leftParked     = "parked"
)

func (d *Draft) leave(why string) { d.Left, d.LeftAt = why, d.Now }

// Extend renews the lease.
func Extend(lease time.Duration) Transition {
	return func(d *Draft) error {
		d.DueAt = d.Now.Add(lease)
		return nil
	}
}

// LeaveOpen lets go of a task that will be settled by ID.
func LeaveOpen(d *Draft) error {
	d.enter(driver.PhaseOpen, d.Deadline())
	d.leave("")
	d.Questions, d.Attempts, d.Holder = nil, 0, ""
	return nil
}

// HandOver takes a task from its process. One that cannot be resumed fails, so that an
// ordinary tool never runs twice.
func HandOver(d *Draft) error {
	if !d.Resumable {
		return End(Failure("the server stopped before the task finished"))(d)
	}
	d.leave(leftHandedOver)
	d.ready()
	return nil
}

// Park lets go of a task whose handler only waits. It is woken at once unless stillWaits,
// since what a wait was for may have come after that last looked.
func Park(doing []Activity, stillWaits func(*Draft) bool) Transition {
	return func(d *Draft) error {
		d.Place, d.Suspicion = driver.PlaceNone, Suspicion{}
		d.leave(leftParked)
		if !stillWaits(d) {
			d.ready()
			return nil
		}
		due := d.Deadline()
		for _, wait := range doing {
			due = Earliest(due, After(wait.Until, time.Microsecond)) // a store may round down
		}
		d.enter(driver.PhaseParked, due)
		d.Doing = doing
		return nil
	}
}

// FallDue deals with a task that nobody holds and whose time has come, to wake or to fail.
func FallDue(d *Draft) error {
	switch {
	case d.Phase == driver.PhaseHeld || !d.Due(d.Now):
		return ErrUnchanged
	case !d.parkedInWait() || Reached(d.Deadline(), d.Now):
		return TimeOut(d)
	}
	d.ready()
	return nil
}

// TimeOut fails a task whose run time is over.
func TimeOut(d *Draft) error {
	return End(Failure(fmt.Sprintf("the task exceeded its run time of %v", d.RunTime)))(d)
}

// End ends the task. A success keeps only its history. Any other keeps a journal that says
// what is left to undo or to run again.
func End(o Outcome) Transition {
	return func(d *Draft) error {
		// Its holder may yet be in a step, which its place and its end function must wait for.
		busyUntil := d.Now
		if d.Phase == driver.PhaseHeld && !o.Final {
			busyUntil = d.DueAt
		}
		if !busyUntil.After(d.Now) || d.Place == driver.PlaceWanted {
			d.Place = driver.PlaceNone
		}
		switch {
		case d.Owed:
		case o.stage == driver.StageSucceeded:
			d.keepOnly(o.History)
		default:
			d.ClearJournal = !d.HasSteps && !d.Resumable
		}

		before := d.Task
		d.enter(driver.PhaseEnded, time.Time{})
		d.Status, d.Stage, d.Message, d.Outcome = o.status, o.stage, o.Message, o.body
		d.Progress, d.Total = 0, 0
		d.State = State{RanBefore: before.RanBefore, Brief: before.Brief, Callers: before.callersAtEnd(o), RerunOf: before.RerunOf}
		if !d.Succeeded() { // for its timeline
			d.Doing, d.Left, d.LeftAt = stepsIn(before.Doing), before.Left, before.LeftAt
		}
		d.ExpiresAt = d.retainedUntil(d.Now)
		if before.KeptLonger {
			d.ExpiresAt = After(d.ExpiresAt, ExtraRetention)
		}
		if d.Owed || d.Place == driver.PlaceTaken {
			d.beginCleanup(busyUntil)
		}
		return nil
	}
}

// keepOnly replaces the journal by a history, which may be nil.
func (d *Draft) keepOnly(history []byte) {
	d.ClearJournal, d.Append = true, nil
	if history != nil {
		d.Append = [][]byte{history}
	}
}

func stepsIn(doing []Activity) []Activity {
	return slices.DeleteFunc(slices.Clone(doing), func(a Activity) bool { return a.Kind != KindStep })
}

// ShowProgress shows progress.
func ShowProgress(p Progress) Transition {
	return func(d *Draft) error {
		d.Progress, d.Total, d.Message = p.Done, p.Total, p.Message
		return nil
	}
}

// AddEntry adds an entry of the holder's to the journal. A task that got further is not
// failed for the crashes before.
func AddEntry(entry []byte, further bool, limit int) Transition {
	return func(d *Draft) error {
		d.HasSteps, d.Quiet = true, true
		if further {
			d.Crashes, d.Excused = 0, d.Level()
		}
		return d.Add(limit, entry)
	}
}

// Ask opens questions, and adds their entries to the journal.
func Ask(questions map[string]Question, entries [][]byte, limits *Limits) Transition {
	return func(d *Draft) error {
		for key, q := range questions {
			lazymap.Put(&d.Questions, key, q)
		}
		size := 0
		for _, q := range d.Questions {
			size += wire.RealSize(q.Request)
		}
		if len(d.Questions) > MaxOpenQuestions || size > limits.ResultBytes {
			return fmt.Errorf("%w: %d open questions of %d bytes in all", driver.ErrLimit, MaxOpenQuestions, limits.ResultBytes)
		}
		return d.Add(limits.JournalBytes, entries...)
	}
}

// Answer closes those of the replies' questions that are still open.
func Answer(replies ...Reply) Transition {
	return func(d *Draft) error {
		open := len(d.Questions)
		for _, reply := range replies {
			if _, ok := d.Questions[reply.Key]; ok {
				delete(d.Questions, reply.Key)
				reply.At = d.Now
				_ = d.Add(NoLimit, wire.Encode(Entry{Reply: &reply}))
			}
		}
		if len(d.Questions) == open {
			return ErrUnchanged
		}
		d.wake()
		return nil
	}
}

// Deliver keeps a signal for the handler. With once, it does not if one with that ID has come before.
func Deliver(s Signal, once bool, limit int) Transition {
	return func(d *Draft) error {
		switch {
		case slices.Contains(d.SignalKeys, s.ID):
			return ErrUnchanged
		case d.Signals >= MaxSignals:
			return fmt.Errorf("%w: %d signals to one task", driver.ErrLimit, MaxSignals)
		case once:
			d.SignalKeys = append(d.SignalKeys, s.ID)
		}
		d.Signals++
		d.wake()
		s.At = d.Now
		return d.Add(limit, wire.Encode(Entry{Signal: &s}))
	}
}

// Cancel ends a task for its client or for the server. One whose state cannot be read keeps its
// journal, since a process with its encryption key may have use for that.
func Cancel(by string) EditFunc {
	return func(d *Draft) error {
		if d.Locked != nil {
			d.Locked, d.HasSteps = nil, true
		}
		return End(Cancellation(by)).Apply(d)
	}
}
