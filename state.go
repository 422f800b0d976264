package mcptasks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// A state is the content of [Record.State]. Its JSON is a stored format. The first
// release drops the members after ProgressToken whenever it writes, so none of them
// is the only record of something that must last.
type state struct {
	// ToolError marks a result with isError. It comes first; see toolErrorState.
	ToolError bool          `json:"toolError,omitempty"`
	Resumable bool          `json:"resumable,omitempty"`
	RunTime   time.Duration `json:"runTime,omitempty"`
	// Crashes counts the leases that lapsed since the task last got any further.
	Crashes int `json:"crashes,omitempty"`
	// Serial numbers the holder's last write, so that repeating it does nothing.
	Serial    int                 `json:"serial,omitempty"`
	HasSteps  bool                `json:"hasSteps,omitempty"`
	Questions map[string]question `json:"questions,omitempty"`
	// ProgressToken is that of a 2025-11-25 call.
	ProgressToken json.RawMessage `json:"progressToken,omitempty"`

	// Marks repeats those of the record, for a store that is no catalog.
	Marks savedMarks `json:"marks,omitzero"`
	// Since is when the task entered its phase, or was woken. Zero is its creation.
	Since time.Time `json:"since,omitzero"`
	// Attempts counts those begun, and Holder names the process of the last.
	Attempts int    `json:"attempts,omitempty"`
	Holder   string `json:"holder,omitempty"`
	// Left is why the last attempt ended, and Lived how long it took to crash.
	Left  string        `json:"left,omitempty"`
	Lived time.Duration `json:"lived,omitempty"`
	// Doing holds the waits, and the steps that have been in flight for a while.
	Doing []Activity `json:"doing,omitempty"`
	// Covered is the handler's message, while a note of ours stands in its place.
	Covered  *string `json:"covered,omitempty"`
	Stranded bool    `json:"stranded,omitempty"`

	// Excused counts the crashes that the task has got further since, but not yet outlived.
	Excused int `json:"excused,omitempty"`

	JournalBytes int `json:"journalBytes,omitempty"`
	// Signals counts those received, and SignalKeys holds digests of their senders' keys.
	Signals    int      `json:"signals,omitempty"`
	SignalKeys []string `json:"signalKeys,omitempty"`
	Debt       debt     `json:"debt,omitzero"`

	interest
	// Lead is how long the call had run when it became a task, if a second or more.
	Lead time.Duration `json:"lead,omitempty"`
	// Spare marks a task that is kept for spareTime past its retention while there is room.
	Spare bool `json:"spare,omitempty"`
	// Key lets whoever has read the advice reach the task as another default owner.
	Key string `json:"key,omitempty"`
	// Unread marks an ended task that is still joined, because nobody has its outcome.
	Unread bool `json:"unread,omitempty"`
	// CutAfter is the shortest time after which a host has given up on a wait.
	CutAfter time.Duration `json:"cutAfter,omitempty"`
	// Guest is the later session that was last sent a question, and so may answer.
	Guest string `json:"guest,omitempty"`
	// Arguments is a digest of the call's, once it has been given a requestState.
	Arguments string `json:"arguments,omitempty"`

	// unknown holds what a later release wrote, to be written back.
	unknown map[string]json.RawMessage
}

// suspicion is how many crashes in a row the task may have caused.
func (s *state) suspicion() int { return s.Crashes + s.Excused }

// A question waits for the client's answer.
type question struct {
	Request  json.RawMessage `json:"request"`
	Deadline time.Time       `json:"deadline,omitzero"`
	// Place is where in the handler it was asked, whatever its content.
	Place string `json:"place,omitempty"`
	// Sent counts the requests that have put it to 2025-11-25 clients.
	Sent int `json:"sent,omitempty"`
}

type savedMarks struct {
	Stage  Stage     `json:"stage,omitempty"`
	WakeAt time.Time `json:"wakeAt,omitzero"`
	Owed   bool      `json:"owed,omitempty"`
}

// A debt is what an ended task keeps until its end function has succeeded.
type debt struct {
	// Tries counts those begun, and fences the one under way.
	Tries int `json:"tries,omitempty"`
	// Expiry is the task's own. The record's is put off for the end function.
	Expiry time.Time `json:"expiry,omitzero"`
	// Deleted hides the task, which is erased once nothing is owed.
	Deleted bool `json:"deleted,omitempty"`
}

var stateMembers = func() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[state]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}()

func decodeState(data []byte) (s state, err error) {
	if len(data) == 0 {
		return s, nil
	}
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if strict.Decode(&s) == nil {
		return s, nil
	}
	err = cmp.Or(json.Unmarshal(data, &s), json.Unmarshal(data, &s.unknown))
	for _, name := range stateMembers {
		delete(s.unknown, name)
	}
	return s, err
}

// encode returns nil for an empty state, which is that of most ended tasks.
func (s *state) encode() []byte {
	data := wire.Encode(s)
	if len(s.unknown) > 0 {
		members := maps.Clone(s.unknown)
		_ = json.Unmarshal(data, &members) // it has just been encoded
		if s.ToolError {
			delete(members, "toolError")
			return append([]byte(toolErrorState+","), wire.Encode(members)[1:]...)
		}
		return wire.Encode(members)
	}
	if len(data) == len("{}") {
		return nil
	}
	return data
}
