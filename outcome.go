package mcptasks

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
)

// An outcome is how a task ended. Its body, which becomes [Record.Outcome], is
// encoded once and belongs to neither protocol era: a JSON-RPC error object, or a
// tool result without resultType that starts with its _meta if it has any.
type outcome struct {
	status    mcp.TaskStatus
	message   string
	body      []byte
	toolError bool
}

const metaOpening = `{"_meta":{`

func cancellation(by string) outcome {
	return outcome{status: mcp.TaskStatusCancelled, message: "cancelled by the " + by}
}

// failure is an internal error with a message of ours.
func failure(message string) outcome {
	body := encode(mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: message})
	return outcome{status: mcp.TaskStatusFailed, message: message, body: body}
}

func (l *Limits) errorOutcome(details mcp.JSONRPCErrorDetails) (outcome, error) {
	body, err := json.Marshal(details)
	o := outcome{status: mcp.TaskStatusFailed, message: clip(details.Message, l.MessageBytes), body: body}
	return o, l.checkValue("error", body, err)
}

func (l *Limits) resultOutcome(result *mcp.CallToolResult) (outcome, error) {
	if result == nil || result.NeedsInput() {
		return outcome{}, fmt.Errorf("a task needs a final result; only its tool's handler can ask for input")
	}
	o := outcome{status: mcp.TaskStatusCompleted, toolError: result.IsError}
	if result.IsError && len(result.Content) > 0 {
		if text, ok := mcp.AsTextContent(result.Content[0]); ok {
			o.message = clip(text.Text, l.MessageBytes)
		}
	}
	var err error
	o.body, err = encodeResult(*result)
	return o, l.checkValue("result", o.body, err)
}

func encodeResult(result mcp.CallToolResult) ([]byte, error) {
	var fields map[string]any
	if result.Meta != nil {
		fields = maps.Clone(result.Meta.AdditionalFields)
		delete(fields, mcp.MetaKeyServerInfo)
		delete(fields, mcp.RelatedTaskMetaKey)
	}
	result.Result, result.MultiRoundTripResult = mcp.Result{}, mcp.MultiRoundTripResult{}
	body, err := result.MarshalJSON()
	if err != nil || len(fields) == 0 {
		return body, err
	}
	meta, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]byte(metaOpening), meta[1:], []byte(","), body[1:]), nil
}

// checkValue judges the encoding of something that is to be stored.
func (l *Limits) checkValue(what string, data []byte, err error) error {
	if err != nil {
		return fmt.Errorf("the %s cannot be encoded as JSON: %w", what, err)
	}
	if len(data) > l.ResultBytes {
		return fmt.Errorf("%w: the %s has %d bytes, and the most is %d", ErrLimit, what, len(data), l.ResultBytes)
	}
	return nil
}

// responseOutcome is the outcome of what mcp-go answered to a tools/call.
func (m *Manager) responseOutcome(response mcp.JSONRPCMessage) (o outcome) {
	defer m.recoveredAs(func() { o = failure(errInternal.Error()) }, "encoding a result")
	var err error
	if success, ok := response.(mcp.JSONRPCResponse); ok {
		result, _ := success.Result.(*mcp.CallToolResult)
		o, err = m.limits.resultOutcome(result)
	} else {
		o, err = m.limits.errorOutcome(errorIn(response))
	}
	if err != nil {
		return failure(clip(err.Error(), maxErrorBytes))
	}
	return o
}

// errorIn returns the error of a response that is not a success.
func errorIn(response mcp.JSONRPCMessage) mcp.JSONRPCErrorDetails {
	if failed, ok := response.(mcp.JSONRPCError); ok {
		return failed.Error
	}
	return errInternal.details
}
