package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// This file lets a model follow a task when its host cannot; see [WithFallback].

const (
	waitTool   = "wait_for_task"
	cancelTool = "cancel_task"
)

func (m *Manager) isFallbackTool(name string) bool {
	return m.fallback > 0 && (name == waitTool || name == cancelTool)
}

// fallbackWait is how long a caller without tasks is kept waiting.
func (m *Manager) fallbackWait() time.Duration { return cmp.Or(m.fallback, Unlimited) }

func (m *Manager) addFallbackTools() {
	for _, name := range []string{waitTool, cancelTool} {
		if m.server.GetTool(name) != nil {
			panic(fmt.Sprintf("mcptasks: WithFallback adds a tool named %q, and the server has one; rename yours", name))
		}
	}
	id := mcp.WithString("taskId", mcp.Required(), mcp.Description("The ID that the unfinished call returned."))
	m.server.AddTool(mcp.NewTool(waitTool, id,
		mcp.WithDescription("Wait for a tool call that is still running as a task. Returns the call's result once it "+
			"has finished. Otherwise it returns the progress after a while; then call it again."),
		mcp.WithReadOnlyHintAnnotation(true), mcp.WithDestructiveHintAnnotation(false),
		mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false),
	), m.fallbackHandler(m.waitForTask))
	m.server.AddTool(mcp.NewTool(cancelTool, id,
		mcp.WithDescription("Stop a tool call that is still running as a task. Its result is lost."),
		mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false),
	), m.fallbackHandler(m.cancelForModel))
}

type fallbackFunc func(ctx context.Context, via *exchange, id string, req mcp.CallToolRequest) (*mcp.CallToolResult, error)

// fallbackHandler reports what the model can mend as a tool error.
func (m *Manager) fallbackHandler(f fallbackFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (_ *mcp.CallToolResult, failure error) {
		defer m.recoveredAs(func() { failure = server.NewHandlerError(errInternal) }, "a request")
		call, _ := ctx.Value(callKey{}).(*plainCall)
		if call == nil || call.via == nil {
			return mcp.NewToolResultError("This connection has no tasks."), nil
		}
		id, err := req.RequireString("taskId")
		if err != nil {
			return mcp.NewToolResultError(err.Error()), nil
		}
		result, err := f(ctx, call.via, strings.TrimSpace(id), req)
		if err == nil {
			return result, nil
		}
		refusal := toRPCError(err)
		if code := refusal.details.Code; code == mcp.INVALID_PARAMS || code == mcp.INVALID_REQUEST {
			return mcp.NewToolResultError(refusal.Error()), nil
		}
		return nil, server.NewHandlerError(refusal)
	}
}

func (m *Manager) waitForTask(ctx context.Context, via *exchange, id string, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	rec, err := m.access(ctx, via, OpGet, id)
	if err == nil {
		err = m.answerInCall(ctx, &rec, encode(req.Params.InputResponses))
	}
	if err != nil {
		return nil, err
	}
	f := follower{m: m, via: via, client: legacyClient(ctx), token: progressToken(req.Params.Meta)}
	if info := server.RequestProtocolInfoFromContext(ctx); info.Modern {
		f.client = clientFacts{Version: info.ProtocolVersion, Capabilities: info.ClientCapabilities}
	}
	if rec, err = f.follow(ctx, rec, m.fallback); err != nil {
		return nil, err
	}
	switch rec.Status {
	case mcp.TaskStatusCompleted:
		result := new(mcp.CallToolResult)
		return result, json.Unmarshal(rec.Outcome, result)
	case mcp.TaskStatusFailed:
		return mcp.NewToolResultErrorf("Task %s failed: %s", id, rec.Message), nil
	case mcp.TaskStatusCancelled:
		return mcp.NewToolResultErrorf("Task %s was cancelled.", id), nil
	}
	return cmp.Or(f.inputRequired(), stillRunning(&rec, nil)), nil
}

func (m *Manager) cancelForModel(ctx context.Context, via *exchange, id string, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	rec, err := m.access(ctx, via, OpCancel, id)
	if err == nil {
		rec, err = m.change(ctx, id, end(cancellation("client")))
	}
	if errors.Is(err, ErrEnded) {
		return mcp.NewToolResultText(fmt.Sprintf("Task %s had already ended: it is %s.", id, rec.Status)), nil
	}
	return mcp.NewToolResultText(fmt.Sprintf("Task %s was cancelled.", id)), err
}

// stillRunning tells the model how to go on, in the result of a call of tool.
func stillRunning(rec *Record, tool *server.ServerTool) *mcp.CallToolResult {
	state := "is still running"
	if rec.Status == mcp.TaskStatusInputRequired {
		state = "is waiting for input from the user"
	}
	if rec.Message != "" {
		state += fmt.Sprintf(" (progress: %s)", rec.Message)
	}
	result := mcp.NewToolResultText(fmt.Sprintf(
		`Task %[1]s %[2]s. Do not repeat the call that started it. To get its result, call %[3]s with {"taskId": "%[1]s"}. `+
			`To stop it, call %[4]s.`, rec.ID, state, waitTool, cancelTool))
	result.Meta = mcp.WithRelatedTask(rec.ID)
	// Hosts hold every result but an error against the tool's output schema.
	result.IsError = tool != nil && (tool.Tool.OutputSchema.Type != "" || tool.Tool.RawOutputSchema != nil)
	return result
}
