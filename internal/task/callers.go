package task

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/mcptasks/mcptasks/driver"
)

// OrphanTime is how long work goes on for callers that left without its ID.
const OrphanTime = 2 * time.Minute

// Callers is what a task's state says of those who call for it, so that any process can serve them.
type Callers struct {
	// IDNotGiven is set until a caller of a joinable task is given its ID, and Joined once a
	// second call has found it.
	IDNotGiven bool `json:"unclaimed,omitempty"`
	Joined     bool `json:"joined,omitempty"`
	// CancelAt is set by a caller that leaves while IDNotGiven is set, and cleared by any that still
	// waits for it or comes later.
	CancelAt time.Time `json:"cancelAt,omitzero"`
	// Unread is set while a repeat of the call should join the task, even if it has ended.
	Unread bool `json:"unread,omitempty"`

	// AccessKey lets whoever has read the advice reach the task as another default owner, and Guest
	// is the last such owner that was sent a question, and so may answer.
	AccessKey string `json:"key,omitempty"`
	Guest     string `json:"guest,omitempty"`
	// Origin stands for the process that made the task of a session, and so knows that session.
	Origin string `json:"origin,omitempty"`
	// CutAfter is the time after which a host gave up on a wait. A user may have interrupted it, so
	// the first time it counts only until CutUntil.
	CutAfter time.Duration `json:"cutAfter,omitempty"`
	CutUntil time.Time     `json:"cutUntil,omitzero"`
	// ArgumentsDigest is a digest of the call's, once it has been given a requestState.
	ArgumentsDigest string `json:"arguments,omitempty"`
	// ProgressToken is the JSON of that of a 2025-11-25 call.
	ProgressToken json.RawMessage `json:"progressToken,omitempty"`
}

// callersAtEnd returns what still matters once the task has ended. A cancelled one has no result to wait for.
func (t *Task) callersAtEnd(o Outcome) Callers {
	unread := (t.Unread || t.JoinsByArguments()) && o.stage != driver.StageCancelled
	return Callers{AccessKey: t.AccessKey, Origin: t.Origin, ArgumentsDigest: t.ArgumentsDigest, Unread: unread}
}

// JoinsByArguments reports whether calls join t only until its outcome has been given.
func (t *Task) JoinsByArguments() bool { return t.JoinKey != "" && t.JoinCall == "" }

// NoteCallers is a transition that writes only if edit makes a difference.
func NoteCallers(edit func(c *Callers, now time.Time)) Transition {
	return func(d *Draft) error {
		before := d.Callers
		edit(&d.Callers, d.Now)
		if reflect.DeepEqual(before, d.Callers) {
			return ErrUnchanged
		}
		return nil
	}
}

// CancelOrphan ends a task whose callers have stayed away.
func CancelOrphan(d *Draft) error {
	if !Reached(d.CancelAt, d.Now) {
		return ErrUnchanged
	}
	return End(Cancellation("client"))(d)
}

// Withdraw cancels a task whose maker was told that it could not be stored, and frees its
// key. If another call has joined it since, it is left to be taken over.
func Withdraw(d *Draft) error {
	if d.Joined {
		return ErrUnchanged
	}
	d.JoinKey, d.JoinCall, d.Owed = "", "", false // its call runs the end function, if it has run the handler
	return End(Cancellation("server"))(d)
}

// RetryCreate is for a process that tries again to create a task, and finds that its earlier write had
// landed. It brings that up to date with the new try.
func RetryCreate(fresh *Task, journal [][]byte, lease time.Duration) Transition {
	return func(d *Draft) error {
		if d.Phase != driver.PhaseHeld || d.Epoch != fresh.Epoch {
			return driver.ErrNotHeld
		}
		d.State, d.ClearJournal, d.Append = fresh.State, true, journal
		return Extend(lease)(d)
	}
}

// RerunID is the ID that the one rerun of a task has, whoever makes it.
func RerunID(id string) string {
	sum := sha256.Sum256([]byte("rerun of " + id))
	return uuid.Must(uuid.NewRandomFromReader(bytes.NewReader(sum[:]))).String()
}

// NoteCut notes that a wait was cut off after some time, so that the next are shorter.
func NoteCut(after time.Duration) Transition {
	return NoteCallers(func(c *Callers, now time.Time) {
		c.CutUntil = time.Time{}
		if c.CutAfter == 0 {
			c.CutUntil = now.Add(10 * time.Minute)
		}
		c.CutAfter = after
	})
}

// MarkRead notes that a caller has been given the task's outcome.
func MarkRead(d *Draft) error {
	d.Unread, d.Quiet = false, true
	if d.Succeeded() { // any other keeps its JoinKey, so that a repeat can follow a rerun
		d.JoinKey = ""
	}
	return nil
}

// FreeJoinKey lets the next call with the task's key make a task of its own.
func FreeJoinKey(d *Draft) error {
	d.JoinKey, d.Quiet = "", true
	return nil
}
