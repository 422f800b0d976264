package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Outcome is how a task ends.
type Outcome struct {
	Message string
	// History is the journal entry that a success keeps in place of all others, if any.
	History []byte
	// Final is set if the task's holder has nothing in flight any more.
	Final bool

	status mcp.TaskStatus
	stage  driver.Stage
	// body is encoded once and belongs to neither protocol era: a JSON-RPC error object, or a
	// tool result as [wire.EncodeResult] writes it.
	body []byte
}

// Succeeded reports whether o is a result that is no tool error.
func (o Outcome) Succeeded() bool { return o.stage == driver.StageSucceeded }

// Cancellation is the outcome of a task that the client or the server has cancelled.
func Cancellation(by string) Outcome {
	return Outcome{status: mcp.TaskStatusCancelled, stage: driver.StageCancelled, Message: "cancelled by the " + by}
}

// Failure is an internal error with a message of ours.
func Failure(message string) Outcome {
	message = wire.Clip(message, wire.MaxErrorBytes)
	body := wire.Encode(mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: message})
	return Outcome{status: mcp.TaskStatusFailed, stage: driver.StageFailed, Message: message, body: body}
}

// ErrorOutcome is that of a JSON-RPC error, if it can be stored.
func ErrorOutcome(details mcp.JSONRPCErrorDetails, limits *Limits) (Outcome, error) {
	body, err := json.Marshal(details)
	o := Outcome{status: mcp.TaskStatusFailed, stage: driver.StageFailed, Message: wire.Clip(details.Message, limits.MessageBytes), body: body}
	return o, limits.CheckValue("error", body, err)
}

// ResultOutcome is that of a tool's result, if it can be stored.
func ResultOutcome(result *mcp.CallToolResult, limits *Limits) (o Outcome, err error) {
	if result == nil || result.NeedsInput() {
		return o, errors.New("a task needs a final result; only its tool's handler can ask for input")
	}
	o.status, o.stage = mcp.TaskStatusCompleted, driver.StageSucceeded
	if result.IsError {
		o.stage = driver.StageToolError
	}
	if result.IsError && len(result.Content) > 0 {
		if text, ok := mcp.AsTextContent(result.Content[0]); ok {
			o.Message = wire.Clip(text.Text, limits.MessageBytes)
		}
	}
	o.body, err = wire.EncodeResult(*result)
	return o, limits.CheckValue("result", o.body, err)
}

// ResponseOutcome is that of what mcp-go answered to a tools/call, or a failure if that cannot be stored.
func ResponseOutcome(response mcp.JSONRPCMessage, limits *Limits) (o Outcome) {
	var err error
	if _, succeeded := response.(mcp.JSONRPCResponse); succeeded {
		o, err = ResultOutcome(wire.ResultIn(response), limits)
	} else {
		o, err = ErrorOutcome(wire.ErrorIn(response), limits)
	}
	if err != nil {
		return Failure(err.Error())
	}
	return o
}

// Progress is how far a task has come.
type Progress struct {
	Done, Total float64
	Message     string
}

// NewProgress makes a report fit to store. One without words shows its numbers.
func NewProgress(done, total float64, message string, limits *Limits) Progress {
	p := Progress{wire.Finite(done), wire.Finite(total), wire.Clip(message, limits.MessageBytes)}
	p.Message = cmp.Or(p.Message, p.Numbers())
	return p
}

// Numbers says how much is done, and of what if that is known.
func (p Progress) Numbers() string {
	done, total := strconv.FormatFloat(p.Done, 'g', 12, 64), strconv.FormatFloat(p.Total, 'g', 12, 64)
	if p.Total == 0 {
		return done
	}
	return done + " of " + total
}
