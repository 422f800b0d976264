package wire

import (
	"encoding/json"
	"math"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
)

// This file is what both eras say alike.

// MethodProgress is the notification that reports progress.
const MethodProgress = "notifications/progress"

// taskIDBytes is the length of each of our task IDs.
const taskIDBytes = 36

// IsTaskID reports whether id could be one of ours. No other reaches a store.
func IsTaskID(id string) bool { return len(id) == taskIDBytes && uuid.Validate(id) == nil }

// TaskHead is the part of a task's view that both eras share.
type TaskHead struct {
	TaskID        string         `json:"taskId"`
	Status        mcp.TaskStatus `json:"status"`
	StatusMessage string         `json:"statusMessage,omitempty"`
	CreatedAt     string         `json:"createdAt"`
	LastUpdatedAt string         `json:"lastUpdatedAt"`
}

// Timestamp is a time as a task's view shows it.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// ProgressParams are the params of notifications/progress.
type ProgressParams struct {
	Token    json.RawMessage `json:"progressToken"`
	Progress float64         `json:"progress"`
	Total    float64         `json:"total,omitempty"`
	Message  string          `json:"message,omitempty"`
	Meta     *LegacyMeta     `json:"_meta,omitempty"`
}

// Finite returns 0 for a number that JSON cannot hold.
func Finite(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	return x
}

// Client is what a client said of itself. Its JSON is a stored format.
type Client struct {
	Version string             `json:"version,omitempty"`
	Info    mcp.Implementation `json:"info,omitzero"`
	// Capabilities is nil if they are unknown: on stateless HTTP, mcp-go keeps
	// nothing of a 2025-11-25 handshake.
	Capabilities *mcp.ClientCapabilities `json:"capabilities,omitempty"`
	// Tasks is whether the call could be answered with a handle.
	Tasks bool `json:"tasks,omitempty"`
}

// Askable returns the capabilities by which the client can be asked questions. Unknown ones count as all.
func (c Client) Askable() (askable mcp.ClientCapabilities) {
	if c.Capabilities == nil {
		_ = json.Unmarshal([]byte(`{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}`), &askable)
		return askable
	}
	return mcp.ClientCapabilities{Elicitation: c.Capabilities.Elicitation, Sampling: c.Capabilities.Sampling, Roots: c.Capabilities.Roots}
}

// Modern reports whether the client speaks 2026-07-28 or later.
func (c Client) Modern() bool { return mcp.IsModernProtocol(c.Version) }
