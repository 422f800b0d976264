package mcptasks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
)

// An entry is one element of a task's journal, with one field set. Its JSON is a
// stored format.
type entry struct {
	Call  *savedCall  `json:"call,omitempty"`
	Step  *savedStep  `json:"step,omitempty"`
	Reply *savedReply `json:"reply,omitempty"`
}

// A savedCall is what a later attempt needs to repeat a resumable call.
type savedCall struct {
	Params  json.RawMessage `json:"params"`
	Client  clientFacts     `json:"client"`
	Context []byte          `json:"context,omitempty"`
	Trace   http.Header     `json:"trace,omitempty"`
}

// clientFacts are what a client said of itself.
type clientFacts struct {
	Version string             `json:"version,omitempty"`
	Info    mcp.Implementation `json:"info,omitzero"`
	// Capabilities is nil if they are unknown: on stateless HTTP, mcp-go keeps
	// nothing of a 2025-11-25 handshake.
	Capabilities *mcp.ClientCapabilities `json:"capabilities,omitempty"`
	// Tasks is whether the call could be answered with a handle.
	Tasks bool `json:"tasks,omitempty"`
}

type savedStep struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// A savedReply closes a question, with an answer or the reason for having none.
type savedReply struct {
	Key      string          `json:"key"`
	Answer   json.RawMessage `json:"answer,omitempty"`
	Refusal  string          `json:"refusal,omitempty"`
	TimedOut bool            `json:"timedOut,omitempty"`
	// Unsupported marks the refusal of a client that lacks the method.
	Unsupported bool `json:"unsupported,omitempty"`
}

func (r savedReply) entry() []byte { return encode(entry{Reply: &r}) }

// journal reads a task's journal, without its first skip entries.
func (m *Manager) journal(ctx context.Context, id string, skip int) ([]entry, error) {
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	raw, err := m.store.Journal(ctx, m.namespace, id, skip)
	entries := make([]entry, len(raw))
	for i := 0; err == nil && i < len(raw); i++ {
		err = json.Unmarshal(raw[i], &entries[i])
	}
	return entries, m.storeError(ctx, "read a journal", err)
}

// encode marshals a value of our own, whose every part is known to be valid.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("mcptasks: encode %T: %v", v, err))
	}
	return data
}
