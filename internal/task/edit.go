package task

import (
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
)

// An Edit changes a task, or fails and changes nothing. It may be applied more than once, each
// time to a fresh draft.
type Edit interface{ Apply(*Draft) error }

// An EditFunc is an edit of any task, which must itself mind whether that has ended or is locked.
type EditFunc func(*Draft) error

// Apply implements [Edit].
func (f EditFunc) Apply(d *Draft) error { return f(d) }

// A Transition is an edit of an unfinished task. It fails with [ErrEnded] for any other.
type Transition func(*Draft) error

// Apply implements [Edit].
func (t Transition) Apply(d *Draft) error {
	if d.Ended() {
		return ErrEnded
	}
	if d.Locked != nil {
		return d.Locked
	}
	if err := t(d); err != nil {
		return err
	}
	d.derive()
	return nil
}

// An Amendment is an edit of an ended task, and changes nothing that its client can see. It
// fails with [ErrUnchanged] for any other.
type Amendment func(*Draft) error

// Apply implements [Edit].
func (a Amendment) Apply(d *Draft) error {
	if !d.Ended() {
		return ErrUnchanged
	}
	if d.Locked != nil {
		return d.Locked
	}
	return a(d)
}

// A Draft is a task in the middle of an edit. The fields beside it are those of [driver.Edit].
type Draft struct {
	Task
	Now          time.Time
	ClearJournal bool
	Append       [][]byte
	Places       driver.Quota
	Quiet        bool
}

// derive sets the time, status and stage that follow from the rest.
func (d *Draft) derive() {
	if d.Now.After(d.UpdatedAt) {
		d.UpdatedAt = d.Now
	}
	if d.Ended() {
		return
	}
	d.Status, d.Stage = mcp.TaskStatusWorking, d.stage()
	if len(d.Questions) > 0 {
		d.Status = mcp.TaskStatusInputRequired
	}
}

func (d *Draft) stage() driver.Stage {
	doing := func(kind ActivityKind) bool {
		return slices.ContainsFunc(d.Doing, func(a Activity) bool { return a.Kind == kind })
	}
	switch {
	case d.Stage == driver.StageStranded, d.Stage == driver.StageSuspect: // until it enters another phase
		return d.Stage
	case d.Phase == driver.PhaseOpen:
		return driver.StageOpen
	case d.Phase == driver.PhaseQueued, d.Place == driver.PlaceWanted:
		return driver.StageQueued
	case len(d.Questions) > 0, doing(KindSignal) && !doing(KindStep):
		return driver.StageWaiting
	case d.Phase == driver.PhaseParked, (doing(KindSleep) || doing(KindRetry)) && !doing(KindStep):
		return driver.StageAsleep
	}
	return driver.StageRunning
}

// enter moves the task to a phase, and forgets what belonged to the last one.
func (d *Draft) enter(phase driver.Phase, due time.Time) {
	d.Phase, d.Stage, d.DueAt = phase, "", due
	d.Epoch++
	d.Serial, d.Since, d.Doing = 0, d.Now, nil
}

// ready makes the task wait for a worker, and first for a place if it needs one.
func (d *Draft) ready() {
	if d.Limit != (PlaceLimit{}) && d.Place != driver.PlaceTaken {
		d.Place = driver.PlaceWanted
	}
	if d.Place == driver.PlaceWanted {
		d.enter(driver.PhaseParked, d.Deadline())
	} else {
		d.enter(driver.PhaseQueued, d.Deadline())
	}
}

// wake readies a task that is parked for something that has now come.
func (d *Draft) wake() {
	if d.parkedInWait() {
		d.ready()
	}
}

// Add appends to the journal, unless that would take it past limit.
func (d *Draft) Add(limit int, entries ...[]byte) error {
	for _, entry := range entries {
		d.JournalBytes += len(entry)
	}
	if d.JournalBytes > limit {
		return JournalFull(limit)
	}
	d.Append = append(d.Append, entries...)
	return nil
}
