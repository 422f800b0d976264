package task

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Entry is one element of a task's journal, with one field set. Its JSON, and that of
// the types below, is a stored format.
type Entry struct {
	Call    *Call      `json:"call,omitempty"`
	Step    *Step      `json:"step,omitempty"`
	Reply   *Reply     `json:"reply,omitempty"`
	Wait    *Wait      `json:"wait,omitempty"`
	End     *Ending    `json:"end,omitempty"`
	Verdict *Verdict   `json:"verdict,omitempty"`
	Note    *Note      `json:"note,omitempty"`
	Signal  *Signal    `json:"signal,omitempty"`
	Attempt *Attempt   `json:"attempt,omitempty"`
	History []Activity `json:"history,omitempty"`
}

// Key is the same for two entries only if one repeats the other, as when a write is made again
// because its reply was lost. It is empty for those that are never repeated.
func (e *Entry) Key() string {
	switch {
	case e.Call != nil:
		return "call"
	case e.Step != nil:
		return "step " + e.Step.Name
	case e.Wait != nil:
		return "wait " + e.Wait.ID
	case e.End != nil:
		return "end " + e.End.ID
	case e.Reply != nil:
		return "reply " + e.Reply.Key
	case e.Verdict != nil:
		return "verdict " + e.Verdict.Of + e.Verdict.Target
	case e.Note != nil:
		return "note " + e.Note.Key
	case e.Signal != nil:
		return "signal " + e.Signal.ID
	}
	return ""
}

// A Call is what a later attempt needs to repeat a call, and an end function
// to restore its context.
type Call struct {
	Params  json.RawMessage `json:"params"`
	Client  wire.Client     `json:"client"`
	Context []byte          `json:"context,omitempty"`
	Trace   http.Header     `json:"trace,omitempty"`
	// Once marks a call that is not resumable, and OnEnd one with an end function.
	Once  bool `json:"once,omitempty"`
	OnEnd bool `json:"onEnd,omitempty"`
	// Lacks holds the required arguments that the call was taken without.
	Lacks []string `json:"lacks,omitempty"`
	// First is the attempt that the call began with, unless it was queued.
	First *Attempt `json:"first,omitempty"`
	// RerunOf is the task that this one was made from.
	RerunOf string `json:"rerunOf,omitempty"`
}

// A Step is a step that succeeded. It is found by its name alone.
type Step struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
	Began time.Time       `json:"began,omitzero"`
	At    time.Time       `json:"at,omitzero"`
}

// A Wait is the beginning of a sleep, a back-off, a question or a wait for a signal.
type Wait struct {
	// ID is the same in each attempt; package replay says how.
	ID   string       `json:"id"`
	Kind ActivityKind `json:"kind"`
	Name string       `json:"name"`
	// Key is a question's, as the client sees it.
	Key   string    `json:"key,omitempty"`
	Began time.Time `json:"began"`
	// Until is when the wait's own time is up, and GiveUp the deadline of its
	// context if that is sooner. Zero is never.
	Until  time.Time `json:"until,omitzero"`
	GiveUp time.Time `json:"giveUp,omitzero"`
}

// An Ending is the failure of a step, or how a wait ended if not by a reply.
type Ending struct {
	ID    string       `json:"id"`
	Kind  ActivityKind `json:"kind"`
	Name  string       `json:"name"`
	Began time.Time    `json:"began,omitzero"`
	At    time.Time    `json:"at"`
	Error *exact.Error `json:"error,omitempty"`
	// Next is what was decided after a step's failure, and Panic is set if that was a panic.
	Next  Next  `json:"next,omitempty"`
	Panic Panic `json:"panic,omitempty"`
	// Signal is the ID of the one that was taken, and Value its value.
	Signal string          `json:"signal,omitempty"`
	Value  json.RawMessage `json:"value,omitempty"`
}

// Next says whether a step that failed is tried again.
type Next string

// The values of [Next].
const (
	NextRetry Next = "retry"
	NextStop  Next = "stop"
)

// Panic says what a step panicked with.
type Panic string

// The values of [Panic]. Any value but an error is kept as its text.
const (
	PanicError Panic = "error"
	PanicText  Panic = "text"
)

// A Verdict is what errors.Is said of a step's error, where the recorded error would say otherwise.
type Verdict struct {
	// Of is the ID of the ending, and Target names the error that it was compared with.
	Of     string `json:"of"`
	Target string `json:"target"`
	Is     bool   `json:"is"`
}

// A Note is what a step in flight leaves for later attempts. No history shows it, and no rerun copies it.
type Note struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// A Reply closes a question, with an answer or the reason for having none.
type Reply struct {
	Key      string          `json:"key"`
	Answer   json.RawMessage `json:"answer,omitempty"`
	Refusal  string          `json:"refusal,omitempty"`
	TimedOut bool            `json:"timedOut,omitempty"`
	// Unsupported marks the refusal of a client that lacks the method.
	Unsupported bool `json:"unsupported,omitempty"`
	// Error is why the asking call's context ended, and Superseded marks a question
	// that a later attempt put in other words.
	Error      *exact.Error `json:"error,omitempty"`
	Superseded bool         `json:"superseded,omitempty"`
	At         time.Time    `json:"at,omitzero"`
}

// A Signal is one that was sent, whether or not the handler has taken it.
type Signal struct {
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
	At    time.Time       `json:"at"`
}

// An Attempt is the beginning of an attempt, and says how the one before ended.
type Attempt struct {
	Process string    `json:"process"`
	At      time.Time `json:"at"`
	Left    string    `json:"left,omitempty"`
	LeftAt  time.Time `json:"leftAt,omitzero"`
}

// Digest is a short name for some parts, the same in every process.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
