// Package task is the rules of a task's life, and the formats in which it is stored. It
// does no I/O and starts no goroutine.
//
// A [Task] is a store's record with its state decoded. It changes only by an [Edit], which is a
// pure function of the task and the store's time, so that a store may apply it atomically and
// as often as it needs to. An unfinished task changes by a [Transition], and moves among these
// phases:
//
//	queued → held      a worker claims it, and starts an attempt
//	held   → queued    it is handed over, or its process has died
//	held   → parked    it only waits, or is suspected of crashing its process
//	parked → queued    it is woken, and has a place if its tool has a limit
//	held   → open      its handler leaves it to be settled by ID
//	any    → ended
//
// Each move raises the task's epoch. An attempt writes only at its own, so one that wakes late
// changes nothing. An ended task never changes for its client. An [Amendment] only does the
// bookkeeping that is left, such as that of its end function.
//
// Beside the record is a journal of [Entry] values, which hold all that a handler has learned.
//
// The JSON of the state and the journal has had three formats, and each still opens. The first had
// only calls, steps and replies. The second added waits, endings, signals and attempts. The third,
// which is written now, also has the decision after each failure, verdicts and notes.
package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
)

// A Task is a task at one moment. Those who share one treat it as read-only.
type Task struct {
	driver.Record
	State
	// Locked is why the state could not be read, such as a missing key. Only the record's own
	// fields then mean anything.
	Locked error
}

// Ended reports whether the task has ended.
func (t *Task) Ended() bool { return t.Phase == driver.PhaseEnded }

// Succeeded reports whether it has ended with a result that is no tool error.
func (t *Task) Succeeded() bool { return t.Stage == driver.StageSucceeded }

// Due reports whether it needs attention.
func (t *Task) Due(now time.Time) bool { return Reached(t.DueAt, now) }

// HolderIsDead reports whether the store has proof that its holder is dead.
func (t *Task) HolderIsDead() bool { return t.Phase == driver.PhaseHeld && !t.DueAt.After(t.CreatedAt) }

// parkedInWait reports whether it is parked for a time, a signal or an answer.
func (t *Task) parkedInWait() bool {
	return t.Phase == driver.PhaseParked && (t.Stage == driver.StageAsleep || t.Stage == driver.StageWaiting)
}

// Deadline is when its run time is over.
func (t *Task) Deadline() time.Time { return After(t.CreatedAt, t.RunTime) }

// Entered is when it entered its phase.
func (t *Task) Entered() time.Time { return cmp.Or(t.Since, t.CreatedAt) }

// Age is how long ago its call began.
func (t *Task) Age(now time.Time) time.Duration { return t.RanBefore + max(now.Sub(t.CreatedAt), 0) }

// StatusMessage is the handler's own message, followed by why the task is not getting on.
func (t *Task) StatusMessage() string {
	note := t.note()
	if note == "" || t.Message == "" {
		return t.Message + note
	}
	return t.Message + "; " + note
}

func (t *Task) note() string {
	switch {
	case t.Locked != nil:
		return t.Locked.Error()
	case t.Stage == driver.StageStranded:
		return fmt.Sprintf("waiting for a server that has the tool %q", t.Tool)
	case t.Stage == driver.StageSuspect:
		return "queued: waiting to be tried apart from other tasks, since its server keeps stopping"
	case t.Place == driver.PlaceWanted:
		return "queued: waiting for a place, since this tool runs at most " + t.Limit.String()
	}
	for _, a := range t.Doing {
		if a.Note != "" {
			return a.Note
		}
	}
	return ""
}

// ttlStep is the unit in which a task's age counts towards its TTL. A reply rounds the age
// down and the ending rounds it up, so a reply that races with the ending promises no more
// than is kept.
func (t *Task) ttlStep() time.Duration {
	return max(min(time.Second, t.Retention/8).Truncate(time.Millisecond), time.Millisecond)
}

func (t *Task) ageInSteps(now time.Time) time.Duration {
	return max(now.Sub(t.CreatedAt), 0).Truncate(t.ttlStep())
}

// retainedUntil is when the retention of a task that ends at a time is over.
func (t *Task) retainedUntil(ended time.Time) time.Time {
	return After(t.CreatedAt.Add(t.ageInSteps(ended)+t.ttlStep()), t.Retention)
}

// TTL is how long after its creation the task is sure to be readable.
func (t *Task) TTL(now time.Time) time.Duration {
	switch {
	case t.Retention > MaxDuration:
		return Unlimited
	case t.Ended(): // it may be kept past its retention
		kept := max(t.retainedUntil(t.UpdatedAt).Sub(t.CreatedAt), t.ageInSteps(now)+t.ttlStep())
		return Earliest(t.CreatedAt.Add(kept), Earliest(t.ExpiresAt, t.Cleanup.Expiry)).Sub(t.CreatedAt)
	}
	return t.ageInSteps(now) + t.Retention
}

// PollInterval is a tenth of the task's age, within bounds, and never so long that the result
// could expire between two polls. An ended task has none.
func (t *Task) PollInterval(now time.Time) time.Duration {
	if t.Ended() {
		return 0
	}
	interval := min(max(t.ageInSteps(now)/10, 250*time.Millisecond), 30*time.Second, t.Retention/2)
	return max(interval.Truncate(time.Millisecond), time.Millisecond)
}

// Requests returns the open questions as a client gets them, by key.
func (t *Task) Requests() (requests map[string]json.RawMessage) {
	for key, q := range t.Questions {
		lazymap.Put(&requests, key, q.Request)
	}
	return requests
}

// UnfinishedStages are those of the tasks that have not ended.
var UnfinishedStages = []driver.Stage{
	driver.StageRunning, driver.StageQueued, driver.StageStranded, driver.StageSuspect, driver.StageAsleep, driver.StageWaiting, driver.StageOpen,
}
