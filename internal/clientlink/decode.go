package clientlink

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file makes a [Task] of what a server says.

// ErrMalformed is the error for what no server should say.
var ErrMalformed = errors.New("mcptasks: the server sent a malformed task")

func decodeTask(data json.RawMessage) (Task, error) {
	var in wire.ReceivedTask
	switch err := json.Unmarshal(data, &in); {
	case err != nil:
		return Task{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	case in.TaskID == "":
		return Task{}, fmt.Errorf("%w: it has no taskId", ErrMalformed)
	case !in.Status.IsTerminal() && in.Status != mcp.TaskStatusWorking && in.Status != mcp.TaskStatusInputRequired:
		return Task{}, fmt.Errorf("%w: its status %q is unknown", ErrMalformed, wire.Clip(string(in.Status), wire.MaxErrorBytes))
	case in.Result != nil && !wire.IsComplete(in.Result.ResultType):
		return Task{}, fmt.Errorf("%w: its result has the resultType %q", ErrMalformed, wire.Clip(string(in.Result.ResultType), wire.MaxErrorBytes))
	}
	state := Task{
		ID: in.TaskID, Status: in.Status, Message: in.StatusMessage,
		Progress: in.Meta.Progress.Progress, Total: in.Meta.Progress.Total,
		TTL: task.Unlimited, PollInterval: fromMillis(cmp.Or(in.PollIntervalMs, in.PollInterval)),
	}
	if ttl := cmp.Or(in.TTLMs, in.TTL); ttl != nil {
		state.TTL = fromMillis(*ttl)
	}
	// ISO 8601 has more forms than RFC 3339. Those times are left zero.
	state.CreatedAt, _ = time.Parse(time.RFC3339, in.CreatedAt)
	state.UpdatedAt, _ = time.Parse(time.RFC3339, in.LastUpdatedAt)
	switch in.Status {
	case mcp.TaskStatusInputRequired:
		state.InputRequests = in.InputRequests
	case mcp.TaskStatusCompleted:
		state.Result = in.Result
	case mcp.TaskStatusFailed:
		state.Error = in.Error
	}
	return state, nil
}

func fromMillis(ms float64) time.Duration {
	if ms > float64(task.MaxDuration.Milliseconds()) {
		return task.Unlimited
	}
	return time.Duration(max(ms, 0) * float64(time.Millisecond))
}

// decodePushed returns the task in a notification. It fails if mcp-go, which
// decodes all numbers there as float64, may have rounded one.
func decodePushed(params mcp.NotificationParams) (Task, error) {
	if mayBeRounded(params.AdditionalFields) {
		return Task{}, errors.New("a number may have lost digits")
	}
	data, err := json.Marshal(params)
	if err != nil {
		return Task{}, err
	}
	return decodeTask(data)
}

func mayBeRounded(value any) bool {
	switch value := value.(type) {
	case float64:
		return math.Abs(value) >= 1<<53 || value != math.Trunc(value)
	case []any:
		return slices.ContainsFunc(value, mayBeRounded)
	case map[string]any:
		for _, member := range value {
			if mayBeRounded(member) {
				return true
			}
		}
	}
	return false
}
