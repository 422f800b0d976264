package mcptasks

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

// An entry is one element of a task's journal, with one field set. Its JSON is a
// stored format. A release skips the entries that it does not know, and the first
// knows the first three.
type entry struct {
	Call    *savedCall    `json:"call,omitempty"`
	Step    *savedStep    `json:"step,omitempty"`
	Reply   *savedReply   `json:"reply,omitempty"`
	Wait    *savedWait    `json:"wait,omitempty"`
	End     *savedEnd     `json:"end,omitempty"`
	Signal  *savedSignal  `json:"signal,omitempty"`
	Attempt *savedAttempt `json:"attempt,omitempty"`
	History []Activity    `json:"history,omitempty"`
}

// A savedCall is what a later attempt needs to repeat a call, and an end function
// to restore its context.
type savedCall struct {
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
	First *savedAttempt `json:"first,omitempty"`
	// RerunOf is the task that this one was made from.
	RerunOf string `json:"rerunOf,omitempty"`
}

// A savedStep is a step that succeeded. It is found by its name alone.
type savedStep struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
	Began time.Time       `json:"began,omitzero"`
	At    time.Time       `json:"at,omitzero"`
}

// A savedWait is the beginning of a sleep, a back-off, a question or a wait for a signal.
type savedWait struct {
	// ID is the same in each attempt; see replay.identify.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Key is a question's, as the client sees it.
	Key   string    `json:"key,omitempty"`
	Began time.Time `json:"began"`
	// Until is when the wait's own time is up, and GiveUp the deadline of its
	// context if that is sooner. Zero is never.
	Until  time.Time `json:"until,omitzero"`
	GiveUp time.Time `json:"giveUp,omitzero"`
}

// A savedEnd is the failure of a step, or how a wait ended if not by a reply.
type savedEnd struct {
	ID    string       `json:"id"`
	Kind  string       `json:"kind"`
	Name  string       `json:"name"`
	Began time.Time    `json:"began,omitzero"`
	At    time.Time    `json:"at"`
	Error *exact.Error `json:"error,omitempty"`
	// Signal is the ID of the one that was taken, and Value its value.
	Signal string          `json:"signal,omitempty"`
	Value  json.RawMessage `json:"value,omitempty"`
}

func (e *savedEnd) result() (json.RawMessage, error) {
	if e.Error != nil {
		return nil, e.Error
	}
	return e.Value, nil
}

// A savedReply closes a question, with an answer or the reason for having none.
type savedReply struct {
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

func (r savedReply) entry() []byte {
	r.At = time.Now()
	return wire.Encode(entry{Reply: &r})
}

// A savedSignal is one that was sent, whether or not the handler has taken it.
type savedSignal struct {
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
	At    time.Time       `json:"at"`
}

// A savedAttempt is the beginning of an attempt, and says how the one before ended.
type savedAttempt struct {
	Process string    `json:"process"`
	At      time.Time `json:"at"`
	Left    string    `json:"left,omitempty"`
	LeftAt  time.Time `json:"leftAt,omitzero"`
}

// digest is a short name for some parts, the same in every process.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
