package task

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// This file is how a task comes to wait for something other than its handler's own waits: a
// place under its tool's limit, or a process that can run it.

// A PlaceLimit says how many tasks of a tool may have a place, in all and for one owner. Zero
// is no limit.
type PlaceLimit struct {
	Total    int `json:"total,omitempty"`
	PerOwner int `json:"perOwner,omitempty"`
}

// Quota is l as a store takes it.
func (l PlaceLimit) Quota() driver.Quota {
	return driver.Quota{Total: min(cmp.Or(l.Total, MaxCount), MaxCount), PerOwner: min(cmp.Or(l.PerOwner, MaxCount), MaxCount)}
}

func (l PlaceLimit) String() string {
	switch {
	case l.PerOwner == 0:
		return fmt.Sprintf("%d at once", l.Total)
	case l.Total == 0:
		return fmt.Sprintf("%d at once for one owner", l.PerOwner)
	}
	return fmt.Sprintf("%d at once, and %d at once for one owner", l.Total, l.PerOwner)
}

// TakePlace queues a task that wants a place, if the store finds that there is one. The task keeps it
// until it ends or parks. A locked task is queued too, for a process that has its encryption key.
func TakePlace(limit PlaceLimit) EditFunc {
	return func(d *Draft) error {
		if d.Place != driver.PlaceWanted {
			return ErrUnchanged
		}
		d.Place, d.Limit, d.Places = driver.PlaceTaken, limit, limit.Quota()
		d.enter(driver.PhaseQueued, d.DueAt)
		d.Stage = driver.StageQueued
		if d.Locked == nil {
			d.derive()
		}
		return nil
	}
}

// Strand parks a task that has been ready for some time, when no process has its tool.
func Strand(patience time.Duration) Transition {
	return func(d *Draft) error {
		if d.Stage != driver.StageQueued || d.Now.Sub(d.Entered()) < patience {
			return ErrUnchanged
		}
		d.enter(driver.PhaseParked, d.Deadline())
		d.Stage = driver.StageStranded
		return nil
	}
}

// SetAside parks a task whose state cannot be read, once it has been ready or overdue for so long
// that a process with its key would have dealt with it. It gives up its place, since the key may be
// lost for good.
func SetAside(patience time.Duration) EditFunc {
	return func(d *Draft) error {
		since := d.DueAt
		if d.Stage == driver.StageQueued {
			since = d.UpdatedAt
		}
		if d.Locked == nil || !Reached(After(since, patience), d.Now) || d.Ended() && d.Place == driver.PlaceNone {
			return ErrUnchanged
		}
		d.Place = driver.PlaceNone
		if d.Ended() {
			return nil
		}
		if d.Due(d.Now) {
			d.DueAt = time.Time{}
		}
		d.enter(driver.PhaseParked, d.DueAt)
		d.Stage = driver.StageStranded
		return nil
	}
}

// Rescue readies a stranded task, for a process that can run it.
func Rescue(d *Draft) error {
	switch {
	case d.Stage != driver.StageStranded:
		return ErrUnchanged
	case Reached(d.Deadline(), d.Now):
		return TimeOut(d)
	case !d.Resumable: // it was set aside when its process had died
		return HandOver(d)
	}
	d.ready()
	return nil
}
