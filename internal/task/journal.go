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
	Call    *StoredCall `json:"call,omitempty"`
	Step    *Step       `json:"step,omitempty"`
	Reply   *Reply      `json:"reply,omitempty"`
	Wait    *Wait       `json:"wait,omitempty"`
	End     *Ending     `json:"end,omitempty"`
	Verdict *Verdict    `json:"verdict,omitempty"`
	Note    *Note       `json:"note,omitempty"`
	Signal  *Signal     `json:"signal,omitempty"`
	Attempt *Attempt    `json:"attempt,omitempty"`
	History []Activity  `json:"history,omitempty"`
}

// Key is the same for two entries only if one repeats the other, as when a write is made again
// because its reply was lost. It is empty for those that are never repeated.
func (e *Entry) Key() string {
	switch {
	case e.Call != nil:
		return CallKey
	case e.Step != nil:
		return StepKey(e.Step.Name)
	case e.Wait != nil:
		return WaitKey(e.Wait.ID)
	case e.End != nil:
		return EndKey(e.End.ID)
	case e.Reply != nil:
		return ReplyKey(e.Reply.Key)
	case e.Verdict != nil:
		return VerdictKey(e.Verdict.Of, e.Verdict.Target)
	case e.Note != nil:
		return NoteKey(e.Note.Key)
	case e.Signal != nil:
		return SignalKey(e.Signal.ID)
	}
	return ""
}

// CallKey is the [Entry.Key] of the call.
const CallKey = "call"

// StepKey is the [Entry.Key] of a step that succeeded.
func StepKey(name string) string { return "step " + name }

// WaitKey is the [Entry.Key] of a wait's beginning.
func WaitKey(id string) string { return "wait " + id }

// EndKey is the [Entry.Key] of an [Ending].
func EndKey(id string) string { return "end " + id }

// ReplyKey is the [Entry.Key] of the reply to a question.
func ReplyKey(question string) string { return "reply " + question }

// VerdictKey is the [Entry.Key] of a [Verdict].
func VerdictKey(of, target string) string { return "verdict " + of + target }

// NoteKey is the [Entry.Key] of a [Note].
func NoteKey(key string) string { return "note " + key }

// SignalKey is the [Entry.Key] of a signal.
func SignalKey(id string) string { return "signal " + id }

// A StoredCall is what a later attempt needs to repeat a call, and an end function
// to restore its context.
type StoredCall struct {
	Params  json.RawMessage `json:"params"`
	Client  wire.Client     `json:"client"`
	Context []byte          `json:"context,omitempty"`
	Trace   http.Header     `json:"trace,omitempty"`
	// NotResumable marks a call that is not resumable, and OnEnd one with an end function.
	NotResumable bool `json:"once,omitempty"`
	OnEnd        bool `json:"onEnd,omitempty"`
	// MissingArguments holds the required arguments that the call was taken without.
	MissingArguments []string `json:"lacks,omitempty"`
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
