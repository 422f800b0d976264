package serve

import (
	"cmp"
	"context"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	// firstWait is short, so that the model has the ID before any timeout can cancel the work.
	firstWait = 25 * time.Second
	// longestWait bounds what a model may ask for on a host that we do not know.
	longestWait = 10 * time.Minute
	// A model that has lost an ID is shown recentTasks of its caller's last listPageSize.
	recentTasks = 10
)

// A FallbackConfig is what the options say of the fallback.
type FallbackConfig struct {
	Off bool
	// Wait is zero unless it has been fixed.
	Wait                 time.Duration
	WaitTool, CancelTool string
}

// fallback lets a model follow a task when its host cannot, through two ordinary tools.
type fallback struct {
	*Server
	FallbackConfig
}

// firstWait returns how long a call waits before it is given advice, or 0 for ever.
func (f fallback) firstWait(ctx context.Context, conn *bridge.Conn) time.Duration {
	if f.Off {
		return 0
	}
	return max(min(cmp.Or(f.Wait, firstWait), withMargin(conn.TimeLeft(ctx))), time.Millisecond)
}

// laterWait returns how long a call of the wait tool waits.
func (f fallback) laterWait(ctx context.Context, conn *bridge.Conn, t *task.Task, seconds any) (time.Duration, error) {
	h := hostOf(bridge.ClientOf(ctx).Info.Name, conn.Header)
	longest := withMargin(cmp.Or(h.limit, longestWait))
	if !conn.ShowsLife(ctx) {
		longest = min(longest, withMargin(silentLimit))
	}
	if t.CutAfter > 0 {
		longest = min(longest, max(withMargin(t.CutAfter), firstWait))
	}
	longest = min(cmp.Or(f.Wait, longest), withMargin(conn.TimeLeft(ctx)))
	if seconds == nil && !h.known() && f.Wait == 0 {
		return min(firstWait, longest), nil
	}
	if seconds == nil {
		return longest, nil
	}
	asked, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(seconds)), 64) // models also write it as a string
	if err != nil || asked < 0 || math.IsNaN(asked) {
		return 0, wire.InvalidParams("seconds must be a number that is not negative")
	}
	return time.Duration(min(asked, longest.Seconds()) * float64(time.Second)), nil
}

// tools returns the one to wait with and the one to cancel with.
func (f fallback) tools() []server.ServerTool {
	// Models that are held to a strict schema send null for what they leave out.
	orNull := func(schema map[string]any) { schema["type"] = []any{schema["type"], "null"} }
	const id = "The ID that the unfinished call returned."
	key := mcp.WithString("key", orNull, mcp.Description("Copy it from the latest result, if that has one."))
	turn := mcp.WithString("turn", orNull, mcp.Description("Copy it from the latest result."))
	return []server.ServerTool{{
		Tool: mcp.NewTool(f.WaitTool, mcp.WithString("taskId", orNull, mcp.Description(id+" Leave it out to list recent tasks.")), key, turn,
			mcp.WithNumber("seconds", orNull, mcp.Description("The longest to wait, or 0 just to look. Leave it out to wait as long as is safe.")),
			mcp.WithDescription("Wait for a tool call that is still running as a task. Returns the call's result once it "+
				"has finished. Otherwise it returns the progress after a while; then call it again with the arguments that it gives."),
			mcp.WithReadOnlyHintAnnotation(true), mcp.WithDestructiveHintAnnotation(false),
			mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false)),
		Handler: f.handler(f.waitFor),
	}, {
		Tool: mcp.NewTool(f.CancelTool, mcp.WithString("taskId", mcp.Required(), mcp.Description(id)), key, turn,
			mcp.WithDescription("Stop a tool call that is still running as a task. Its result is lost."),
			mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false)),
		Handler: f.handler(f.cancel),
	}}
}

// advise returns the result of a call whose task goes on, or nil if its caller could
// not follow that.
func (f fallback) advise(ctx context.Context, req *bridge.Request, t *task.Task) *mcp.CallToolResult {
	if f.Off {
		return nil
	}
	b := req.Conn.Bridge
	names := b.Fallback.Names(ctx)
	wait, cancel := names[0], names[1]
	offered := req.Conn.Offers(ctx, wait, cancel)
	if !offered[wait] {
		f.Monitor.WarnOnce("a tool filter hides "+wait+" from a caller, so its slow calls block until they end; "+
			"let that tool and "+cancel+" through", "tool", t.Tool)
		return nil
	}
	if !offered[cancel] {
		cancel = ""
	}
	result := advice(t, f.Now(), wait, cancel)
	// A program would take any other for the tool's own result, and a host would hold it
	// against the tool's output schema.
	tool, _ := b.FindTool(ctx, t.Tool)
	typed := tool != nil && (tool.Tool.OutputSchema.Type != "" || tool.Tool.RawOutputSchema != nil)
	result.IsError = typed || !hostOf(req.ClientName(ctx), req.Conn.Header).known()
	return result
}

type fallbackFunc func(context.Context, *bridge.Conn, mcp.CallToolRequest) (*mcp.CallToolResult, error)

// handler reports what the model can mend as a tool error.
func (f fallback) handler(tool fallbackFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (_ *mcp.CallToolResult, failure error) {
		defer f.Monitor.RecoverAs(func() { failure = server.NewHandlerError(wire.ErrInternal) }, "a request")
		call := bridge.PlainCallOf(ctx)
		if call == nil || call.Conn == nil {
			return mcp.NewToolResultError("This connection has no tasks."), nil
		}
		result, err := tool(ctx, call.Conn, req)
		if err == nil {
			return result, nil
		}
		refusal := task.ForClient(err)
		if code := refusal.Details.Code; code == mcp.INVALID_PARAMS || code == mcp.INVALID_REQUEST {
			return mcp.NewToolResultError(refusal.Error()), nil
		}
		return nil, server.NewHandlerError(refusal)
	}
}

// errNoTaskID does not quote the argument's name, so that no reader takes it for advice.
var errNoTaskID = &wire.Error{Details: wire.InvalidParams("taskId is missing or not a string").Details, Cause: driver.ErrNotFound}

// task returns the one that a call names, if its caller may attempt op. A guest is a
// caller that does not own the task, but has its key.
func (f fallback) task(ctx context.Context, conn *bridge.Conn, op Operation, req mcp.CallToolRequest) (t *task.Task, guest bool, err error) {
	id, err := req.RequireString("taskId")
	if err != nil {
		return nil, false, errNoTaskID
	}
	id, key := strings.TrimSpace(id), strings.TrimSpace(req.GetString("key", ""))
	t, err = f.access.owned(ctx, conn, id)
	if guest = errors.Is(err, driver.ErrNotFound) && key != ""; guest {
		t, err = f.access.asGuest(ctx, id, func(t *task.Task) bool { return hmac.Equal([]byte(key), []byte(t.AdviceKey())) })
	}
	if err != nil {
		return nil, false, err
	}
	return t, guest, f.access.authorized(ctx, op, t)
}

func (f fallback) waitFor(ctx context.Context, conn *bridge.Conn, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	t, guest, err := f.task(ctx, conn, OpGet, req)
	if errors.Is(err, driver.ErrNotFound) {
		return lostAdvice(task.ForClient(err), req.Params.Name, f.recent(ctx, conn), f.Now()), nil
	}
	var patience time.Duration
	if err == nil {
		patience, err = f.laterWait(ctx, conn, t, req.GetArguments()["seconds"])
	}
	if err == nil {
		err = f.answers.giveInCall(ctx, t, wire.Encode(req.Params.InputResponses))
	}
	if err != nil {
		return nil, err
	}
	f.giveID(t) // it may have come from a list
	w := longPoll{Server: f.Server, conn: conn, client: bridge.ClientOf(ctx), token: wire.ProgressToken(req.Params.Meta)}
	w.welcome, w.hasID = !f.Life.Stopping(), true
	if guest {
		w.guest = defaultOwner(ctx, conn)
	}
	began := time.Now()
	if t, err = w.await(ctx, t, patience); err != nil && conn.Ending() == bridge.NotEnding {
		if waited := time.Since(began); ctx.Err() != nil && waited > firstWait {
			_ = f.noteCallers(f.Life.Alive, t.ID, func(c *task.Callers) { c.CutAfter = waited }) // so that the next is shorter
		}
		return nil, err
	}
	f.giveOutcome(ctx, t)
	switch t.Status {
	case mcp.TaskStatusCompleted:
		result := new(mcp.CallToolResult)
		return result, json.Unmarshal(t.Outcome, result)
	case mcp.TaskStatusFailed:
		return mcp.NewToolResultErrorf("Task %s failed: %s", t.ID, t.Message), nil
	case mcp.TaskStatusCancelled:
		return mcp.NewToolResultErrorf("Task %s was cancelled.", t.ID), nil
	}
	if w.returned == nil && f.endsWith(conn) {
		return nil, task.ErrShuttingDown
	}
	return cmp.Or(w.inputRequired(), advice(t, f.Now(), req.Params.Name, "")), nil
}

// recent returns the last tasks that a caller may see in a list, newest first.
func (f fallback) recent(ctx context.Context, conn *bridge.Conn) (visible []*task.Task) {
	owner, _ := f.access.identify(ctx, conn)
	if !isOnePerson(owner) {
		return nil
	}
	newest, _ := f.List(ctx, driver.Query{Owner: owner, NewestFirst: true}, listPageSize)
	for _, t := range newest {
		if len(visible) < recentTasks && f.access.authorized(ctx, OpList, t) == nil {
			visible = append(visible, t)
		}
	}
	return visible
}

func (f fallback) cancel(ctx context.Context, conn *bridge.Conn, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	t, _, err := f.task(ctx, conn, OpCancel, req)
	if err == nil {
		t, err = f.Update(ctx, t.ID, task.Cancel("client"))
	}
	if errors.Is(err, task.ErrEnded) {
		return mcp.NewToolResultText(fmt.Sprintf("Task %s had already ended: it is %s.", t.ID, t.Status)), nil
	} else if err != nil {
		return nil, err
	}
	return mcp.NewToolResultText(fmt.Sprintf("Task %s was cancelled.", t.ID)), nil
}
