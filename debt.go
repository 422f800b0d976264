package mcptasks

import (
	"errors"
	"time"
)

// This file is the state machine's last part: what may change in an ended task while
// its end function is owed.

// keepForEndFunction puts off the expiry of a task that has just ended, or that the
// first release ended.
func keepForEndFunction(d *draft) {
	rec := &d.Record
	if kept := rec.UpdatedAt.Add(endRetryTime + time.Hour); d.Debt.Expiry.IsZero() && reached(rec.DueAt, kept) {
		d.Debt.Expiry, rec.DueAt = rec.DueAt, kept
	}
}

// beginEndFunction starts a try. If its process dies, the next follows after the
// lease, or after the pause that a failure would have had.
func beginEndFunction(lease time.Duration) amendment {
	return func(d *draft) error {
		marks := &d.Record.Marks
		if !marks.Owed || marks.WakeAt.After(d.Now) {
			return errUnchanged
		}
		keepForEndFunction(d)
		d.Debt.Tries++
		marks.WakeAt = d.Now.Add(max(lease, endPause(d.Debt.Tries))).Truncate(time.Microsecond)
		return nil
	}
}

// putOffEndFunction sets the time of the next try, unless another has begun since
// there were so many.
func putOffEndFunction(tries int, pause time.Duration) amendment {
	return func(d *draft) error {
		marks := &d.Record.Marks
		if !marks.Owed || d.Debt.Tries != tries {
			return errFenced
		}
		marks.WakeAt = time.Time{}
		if pause > 0 {
			marks.WakeAt = d.Now.Add(pause).Truncate(time.Microsecond)
		}
		return nil
	}
}

// settleEndFunction leaves a task as it would have been without an end function.
func settleEndFunction(tries int, history []byte) amendment {
	return func(d *draft) error {
		rec := &d.Record
		if d.Debt.Tries != tries {
			return errFenced
		}
		d.ClearJournal = rec.Stage() == StageSucceeded
		if d.ClearJournal && history != nil {
			d.Append = [][]byte{history}
		}
		rec.DueAt = earliest(rec.DueAt, d.Debt.Expiry)
		rec.Marks.Owed, rec.Marks.WakeAt, d.Debt = false, time.Time{}, debt{}
		return nil
	}
}

// errUnsearched says that the journal may have gained a step since it was searched.
var errUnsearched = errors.New("the task has changed")

// addLateStep records a step that finished after its task had ended, and that the journal
// lacked at version searched. If the end function has begun without it, that is owed once more.
func addLateStep(entry []byte, searched int64) amendment {
	return func(d *draft) error {
		if !d.Record.Marks.Owed && d.Record.Stage() == StageSucceeded {
			return errUnchanged // the other steps and the saved context have gone
		}
		if d.Record.Version != searched {
			return errUnsearched
		}
		d.Append = [][]byte{entry}
		if marks := &d.Record.Marks; !marks.Owed || d.Debt.Tries > 0 {
			marks.Owed, marks.WakeAt = true, time.Time{}
			d.Debt.Tries++
			keepForEndFunction(d)
		}
		return nil
	}
}

// deleteWhenSettled hides a task, and lets it expire as soon as nothing is owed.
func deleteWhenSettled(d *draft) error {
	if !d.Record.Marks.Owed {
		return errUnchanged
	}
	keepForEndFunction(d)
	d.Debt.Deleted, d.Debt.Expiry = true, d.Now
	d.Record.Marks.Key, d.Record.Marks.Call = "", ""
	d.Record.DueAt = earliest(d.Record.DueAt, d.Now.Add(endRetryTime+time.Hour))
	return nil
}
