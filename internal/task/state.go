package task

import (
	"encoding/json"
	"time"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// A State is all that is known of a task beside its record's own fields. Its JSON is a stored
// format, so a member is never renamed.
type State struct {
	Resumable bool          `json:"resumable,omitempty"`
	RunTime   time.Duration `json:"runTime,omitempty"`
	// Limit is that of the task's tool, as last seen.
	Limit PlaceLimit `json:"limit,omitzero"`
	// KeptLonger marks a task that is kept for ExtraRetention past its retention while there is room.
	KeptLonger bool `json:"spare,omitempty"`
	// RanBefore is how long the call had run when it became a task, in whole seconds.
	RanBefore time.Duration `json:"lead,omitempty"`

	// Brief is the beginning of the call's arguments, by which a model tells its tasks apart.
	Brief string `json:"brief,omitempty"`
	// Since is when the task entered its phase. Zero stands for its creation.
	Since time.Time `json:"since,omitzero"`
	// Attempts counts those begun, and Holder names the process of the last. Left and
	// LeftAt say why and when that one ended.
	Attempts int       `json:"attempts,omitempty"`
	Holder   string    `json:"holder,omitempty"`
	Left     string    `json:"left,omitempty"`
	LeftAt   time.Time `json:"leftAt,omitzero"`
	// Serial numbers the holder's last write, so that repeating it does nothing.
	Serial int `json:"serial,omitempty"`
	// Doing holds the waits, and the steps that have been in flight for a while.
	Doing []Activity `json:"doing,omitempty"`
	Suspicion

	// HasSteps is set once the journal of a task that is not resumable holds a step or a wait.
	HasSteps     bool                `json:"hasSteps,omitempty"`
	JournalBytes int                 `json:"journalBytes,omitempty"`
	Questions    map[string]Question `json:"questions,omitempty"`
	// Signals counts those received, and SignalKeys holds digests of their senders' keys.
	Signals    int      `json:"signals,omitempty"`
	SignalKeys []string `json:"signalKeys,omitempty"`

	Callers
	Cleanup Cleanup `json:"debt,omitzero"`

	// RerunOf and RerunAs are the task that this one was made from, and the one made from it.
	RerunOf string `json:"rerunOf,omitempty"`
	RerunAs string `json:"rerunAs,omitempty"`
}

// A Question waits for the client's answer.
type Question struct {
	Request  json.RawMessage `json:"request"`
	Deadline time.Time       `json:"deadline,omitzero"`
	// Site is where in the handler it was asked, whatever its content.
	Site string `json:"place,omitempty"`
	// Sent counts the requests that have put it to 2025-11-25 clients.
	Sent int `json:"sent,omitempty"`
}

// DecodeState gives t the state that some JSON holds.
func (t *Task) DecodeState(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	stored := struct {
		*State
		// Covered is the handler's message, where the second format put a note in its place.
		Covered *string `json:"covered"`
	}{State: &t.State}
	err := json.Unmarshal(data, &stored)
	if t.Left != "" && t.LeftAt.IsZero() { // the second format has only the time of the phase
		t.LeftAt = t.Since
	}
	if stored.Covered != nil {
		t.Message = *stored.Covered
	}
	return err
}

// EncodeState returns nil for an empty state, which is that of many ended tasks.
func (t *Task) EncodeState() []byte {
	if data := wire.Encode(&t.State); len(data) > len("{}") {
		return data
	}
	return nil
}
