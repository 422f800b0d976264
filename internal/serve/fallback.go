package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	// firstWait is short, so that the model has the ID before any timeout can cancel the work.
	firstWait = 25 * time.Second
	// longestWait bounds what a model may ask for on a host that we do not know.
	longestWait = 10 * time.Minute
	// A model that has lost an ID is shown recentTasks of its caller's last listPageSize, and may wait for as many.
	recentTasks = 20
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

// laterWait returns how long a call of the wait tool waits, which has asked for some seconds unless that is negative.
func (f fallback) laterWait(ctx context.Context, conn *bridge.Conn, t *task.Task, asked float64) time.Duration {
	limit := hostLimit(bridge.ClientOf(ctx).Info.Name, conn.Header)
	longest := withMargin(cmp.Or(limit, longestWait))
	if !conn.ShowsLife(ctx) {
		longest = min(longest, withMargin(silentLimit))
	}
	if t.CutAfter > 0 && !task.Reached(t.CutUntil, f.repo.Now()) {
		longest = min(longest, max(withMargin(t.CutAfter), firstWait))
	}
	longest = min(cmp.Or(f.Wait, longest), withMargin(conn.TimeLeft(ctx)))
	switch {
	case asked >= 0:
		return time.Duration(min(asked, longest.Seconds()) * float64(time.Second))
	case limit == 0 && f.Wait == 0:
		return min(firstWait, longest)
	}
	return longest
}

// tools returns the one to wait with and the one to cancel with.
func (f fallback) tools() []server.ServerTool {
	// Models that are held to a strict schema send null for what they leave out.
	orNull := func(schema map[string]any) { schema["type"] = []any{schema["type"], "null"} }
	const id = "The ID that the unfinished call returned."
	key := mcp.WithString("key", orNull, mcp.Description("Copy it from the latest result, if that has one."))
	turn := mcp.WithString("turn", orNull, mcp.Description("Copy it from the latest result."))
	seen := mcp.WithNumber("seen", orNull, mcp.Description("Copy it from the latest result, so that only new output is shown."))
	others := mcp.WithArray("otherTaskIds", orNull, mcp.WithStringItems(),
		mcp.Description("More tasks to wait for. The first of all to finish ends the wait."))
	marked := func(tool *mcp.Tool) { tool.Meta = mcp.NewMetaFromMap(map[string]any{wire.FallbackMetaKey: true}) }
	return []server.ServerTool{{
		Tool: mcp.NewTool(f.WaitTool, marked, mcp.WithString("taskId", orNull, mcp.Description(id+" Leave it out to list recent tasks.")),
			key, turn, seen, others,
			mcp.WithNumber("seconds", orNull, mcp.Description("The longest to wait, or 0 just to look. Leave it out to wait as long as is safe.")),
			mcp.WithNumber("outputFrom", orNull,
				mcp.Description("Instead of waiting, read a page of the task's output from this position; 0 is its beginning.")),
			mcp.WithNumber("resultFrom", orNull,
				mcp.Description("Instead of waiting, read a page of the text of a long result from this position.")),
			mcp.WithDescription("Wait for a tool call that is still running as a task. Returns the call's result once it has finished. "+
				"Otherwise it returns the progress and new output after a while; then call it again with the arguments that it gives."),
			mcp.WithReadOnlyHintAnnotation(true), mcp.WithDestructiveHintAnnotation(false),
			mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false)),
		Handler: f.handler(fallbackCall.wait),
	}, {
		Tool: mcp.NewTool(f.CancelTool, marked, mcp.WithString("taskId", mcp.Required(), mcp.Description(id)), key, turn, seen, others,
			mcp.WithDescription("Stop a tool call that is still running as a task. Its result is lost."),
			mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false)),
		Handler: f.handler(fallbackCall.cancel),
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
		f.monitor.WarnOnce("a tool filter hides "+wait+" from a caller, so its slow calls block until they end; "+
			"let that tool and "+cancel+" through", "tool", t.Tool)
		return nil
	}
	if !offered[cancel] {
		cancel = ""
	}
	result := f.reply(ctx, t, wait, 0).advice(cancel, nil)
	// A program would take any other for the tool's own result, and a host would hold it
	// against the tool's output schema.
	tool, _ := b.FindTool(ctx, t.Tool)
	typed := tool != nil && (tool.Tool.OutputSchema.Type != "" || tool.Tool.RawOutputSchema != nil)
	result.IsError = typed || !isKnownHost(req.ClientName(ctx), req.Conn.Header)
	return result
}

// outcomeOfCall is the reply to a call without tasks whose task has ended: the outcome, with the last of the output.
func (f fallback) outcomeOfCall(ctx context.Context, req *bridge.Request, t *task.Task) wire.Frame {
	var waitTool string
	if !f.Off {
		waitTool = req.Conn.Bridge.Fallback.Names(ctx)[0]
	}
	r := f.reply(ctx, t, waitTool, 0)
	r.forModel = isKnownHost(req.ClientName(ctx), req.Conn.Header)
	switch {
	case r.printed.Total == 0 && (!r.forModel || len(t.Outcome) <= longResultBytes):
	case t.Status == mcp.TaskStatusCompleted:
		if result, err := r.outcome(); err == nil {
			return wire.Result(req.ID, eraOf(req).interim(result))
		}
	default:
		failure := wire.Errorf(mcp.REQUEST_INTERRUPTED, "%v", task.ErrCancelled)
		_ = json.Unmarshal(t.Outcome, &failure.Details) // a cancelled task has none
		return r.withLastOutput(failure.Details).Frame(req.ID)
	}
	return outcomeFrame(req.ID, t, eraOf(req).result)
}

// flushOutput gives the latest output of a task that runs here a moment to be stored.
func (f fallback) flushOutput(ctx context.Context, id string) {
	if a := f.runner.Attempt(id); a != nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		a.Replay.Printer.Flush(ctx)
	}
}

// reply begins what a model is told of a task, whose output it has seen up to a position.
func (f fallback) reply(ctx context.Context, t *task.Task, waitTool string, seen int64) *reply {
	r := &reply{task: t, now: f.repo.Now(), waitTool: waitTool, seen: seen}
	f.flushOutput(ctx, t.ID)
	// A task that was ended from outside may have a little more on the way from where it ran.
	const onTheWay = 250 * time.Millisecond
	printed, err := output.Newest(ctx, f.repo, t, seen, replyBytes)
	rest := f.repo.Until(t.UpdatedAt.Add(onTheWay))
	if t.Stage == driver.StageCancelled && printed.Total > 0 && rest > 0 && async.Sleep(ctx, rest, nil) {
		printed, err = output.Newest(ctx, f.repo, t, seen, replyBytes)
	}
	r.printed = printed.Tail(replyBytes)
	if err != nil { // the next reply has it
		r.printed = output.Part{Start: seen}
	}
	return r
}

// handler reports what the model can mend as a tool error.
func (f fallback) handler(tool func(fallbackCall, context.Context) (*mcp.CallToolResult, error)) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (_ *mcp.CallToolResult, failure error) {
		defer f.monitor.RecoverAs(func() { failure = server.NewHandlerError(wire.ErrInternal) }, "a request")
		call := bridge.PlainCallOf(ctx)
		if call == nil || call.Conn == nil {
			return mcp.NewToolResultError("This connection has no tasks."), nil
		}
		result, err := tool(fallbackCall{f, call.Conn, req}, ctx)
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
