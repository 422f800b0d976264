package mcptasks

import (
	"encoding/json"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// An outcome is how a task ended. Its body, which becomes [Record.Outcome], is
// encoded once and belongs to neither protocol era: a JSON-RPC error object, or a
// tool result as [wire.EncodeResult] writes it.
type outcome struct {
	status    mcp.TaskStatus
	message   string
	body      []byte
	toolError bool
	// history is the journal entry that a success keeps in place of all others.
	history []byte
}

func (o outcome) succeeded() bool { return o.status == mcp.TaskStatusCompleted && !o.toolError }

func cancellation(by string) outcome {
	return outcome{status: mcp.TaskStatusCancelled, message: "cancelled by the " + by}
}

// failure is an internal error with a message of ours.
func failure(message string) outcome {
	body := wire.Encode(mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: message})
	return outcome{status: mcp.TaskStatusFailed, message: message, body: body}
}

func (l *Limits) errorOutcome(details mcp.JSONRPCErrorDetails) (outcome, error) {
	body, err := json.Marshal(details)
	o := outcome{status: mcp.TaskStatusFailed, message: wire.Clip(details.Message, l.MessageBytes), body: body}
	return o, l.checkValue("error", body, err)
}

func (l *Limits) resultOutcome(result *mcp.CallToolResult) (outcome, error) {
	if result == nil || result.NeedsInput() {
		return outcome{}, fmt.Errorf("a task needs a final result; only its tool's handler can ask for input")
	}
	o := outcome{status: mcp.TaskStatusCompleted, toolError: result.IsError}
	if result.IsError && len(result.Content) > 0 {
		if text, ok := mcp.AsTextContent(result.Content[0]); ok {
			o.message = wire.Clip(text.Text, l.MessageBytes)
		}
	}
	var err error
	o.body, err = wire.EncodeResult(*result)
	return o, l.checkValue("result", o.body, err)
}

// checkValue judges the encoding of something that is to be stored.
func (l *Limits) checkValue(what string, data []byte, err error) error {
	if err != nil {
		return fmt.Errorf("the %s cannot be encoded as JSON: %w", what, err)
	}
	if len(data) <= l.ResultBytes {
		return nil
	}
	if size := wire.RealSize(data); size > l.ResultBytes {
		return fmt.Errorf("%w: the %s has %d bytes, and the most is %d", ErrLimit, what, size, l.ResultBytes)
	}
	return nil
}

// responseOutcome is the outcome of what mcp-go answered to a tools/call.
func (l *Limits) responseOutcome(response mcp.JSONRPCMessage) outcome {
	var o outcome
	var err error
	if success, ok := response.(mcp.JSONRPCResponse); ok {
		result, _ := success.Result.(*mcp.CallToolResult)
		o, err = l.resultOutcome(result)
	} else {
		o, err = l.errorOutcome(wire.ErrorIn(response))
	}
	if err != nil {
		return failure(wire.Clip(err.Error(), wire.MaxErrorBytes))
	}
	return o
}
