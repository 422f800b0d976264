package task

import (
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// This file is what may change in an ended task: it lets go of its place, and has its end
// function run. Its DueAt says when either needs attention, and is the lease of whoever is at it.

// CleanupTime is how long an end function is tried.
const CleanupTime = 24 * time.Hour

// A Cleanup is what an ended task keeps while it is Owed its end function or has a place.
type Cleanup struct {
	// Tries counts those of the end function that have begun, and fences the one under way.
	Tries int `json:"tries,omitempty"`
	// Expiry is the task's own. The record's is put off meanwhile.
	Expiry time.Time `json:"expiry,omitzero"`
	// Deleted hides the task, which is erased once it is clean.
	Deleted bool `json:"deleted,omitempty"`
	// GaveUp says why the end function will not be tried again, though it has not succeeded.
	GaveUp string `json:"gaveUp,omitempty"`
}

// Clean reports whether an ended task needs no more attention.
func (t *Task) Clean() bool { return !t.Owed && t.Place == driver.PlaceNone }

// beginCleanup makes the task due at a time, and keeps it from expiring before it is clean.
func (d *Draft) beginCleanup(due time.Time) {
	d.DueAt = due
	if kept := d.Now.Add(CleanupTime + time.Hour); d.Cleanup.Expiry.IsZero() && Reached(d.ExpiresAt, kept) {
		d.Cleanup.Expiry, d.ExpiresAt = d.ExpiresAt, kept
	}
}

// finishCleanup leaves a task that is clean as it would have been with nothing to clean up.
func (d *Draft) finishCleanup() {
	if d.Clean() {
		d.DueAt, d.ExpiresAt = time.Time{}, Earliest(d.ExpiresAt, d.Cleanup.Expiry)
		d.Cleanup.Expiry, d.Cleanup.Tries = time.Time{}, 0
	}
}

// StillBusy is how the process that held a task when it ended says that a step goes on.
func StillBusy(lease time.Duration) Amendment {
	return func(d *Draft) error {
		if d.Clean() || d.Cleanup.Tries > 0 {
			return ErrUnchanged
		}
		d.DueAt, d.Quiet = d.Now.Add(lease), true
		return nil
	}
}

// LetGo is how it says that none does any more.
func LetGo(d *Draft) error {
	if d.Clean() || d.Cleanup.Tries > 0 && d.Place == driver.PlaceNone {
		return ErrUnchanged
	}
	d.Place = driver.PlaceNone
	if d.Cleanup.Tries == 0 {
		d.DueAt = d.Now
	}
	d.finishCleanup()
	return nil
}

// LapseCleanup deals with a process that has not been heard of for a lease: it frees the place
// that it kept, and counts the crash against an end function that it was running.
func LapseCleanup(attempts int, lease time.Duration) Amendment {
	return func(d *Draft) error {
		if !d.Due(d.Now) || d.Holder == "" && d.Place == driver.PlaceNone {
			return ErrUnchanged
		}
		if d.Holder != "" && d.crashed(attempts, lease, false) {
			d.Owed, d.Cleanup.GaveUp = false, fmt.Sprintf("the server stopped during each of %d tries", d.Crashes)
		}
		d.Holder, d.Place = "", driver.PlaceNone
		d.finishCleanup()
		return nil
	}
}

// TryEndFunction gives the process a try at the end function.
func (c Claim) TryEndFunction(d *Draft) error {
	if !d.Owed || !d.Due(d.Now) || d.Holder != "" {
		return ErrUnchanged
	}
	d.beginCleanup(d.Now.Add(c.Lease))
	d.Cleanup.Tries++
	d.Holder, d.Since, d.TriedAlone = c.Process, d.Now, c.TriedAlone
	return nil
}

// DuringTry lets an amendment apply only while no other try has begun since there were so many.
func DuringTry(tries int, a Amendment) Amendment {
	return func(d *Draft) error {
		if !d.Owed || d.Cleanup.Tries != tries {
			return driver.ErrNotHeld
		}
		return a(d)
	}
}

// TryAgain ends a try that failed, and sets the time of the next.
func TryAgain(pause time.Duration) Amendment {
	return func(d *Draft) error {
		d.DueAt, d.Holder, d.Suspicion = d.Now.Add(pause), "", Suspicion{}
		return nil
	}
}

// SettleEndFunction ends the last try, with the reason if that failed.
func SettleEndFunction(history []byte, gaveUp string) Amendment {
	return func(d *Draft) error {
		if d.Succeeded() {
			d.keepOnly(history)
		}
		d.Owed, d.Place, d.Cleanup.GaveUp = false, driver.PlaceNone, gaveUp
		d.Holder, d.Since, d.Suspicion = "", time.Time{}, Suspicion{}
		d.finishCleanup()
		return nil
	}
}

// AddLateStep records a step that finished after its task had ended. If the end function has
// begun without it, that is owed once more.
func AddLateStep(entry []byte) Amendment {
	return func(d *Draft) error {
		if !d.Owed && d.Succeeded() {
			return ErrUnchanged // the other steps and the saved context have gone
		}
		d.Append = [][]byte{entry}
		if !d.Owed || d.Cleanup.Tries > 0 {
			d.Owed, d.Holder = true, ""
			d.Cleanup.Tries++
			d.beginCleanup(d.Now)
		}
		return nil
	}
}

// Hide makes a task that is not yet clean count as deleted, and lets it expire once it is.
func Hide(d *Draft) error {
	if d.Clean() {
		return ErrUnchanged
	}
	d.Cleanup.Deleted, d.Cleanup.Expiry, d.JoinKey, d.JoinCall = true, d.Now, "", ""
	d.ExpiresAt = d.Now.Add(CleanupTime + time.Hour)
	return nil
}
