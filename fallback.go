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

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	waitTool   = "wait_for_task"
	cancelTool = "cancel_task"
	// A model that has lost an ID is shown recentTasks of its caller's last listPageSize.
	recentTasks = 10
)

// fallback lets a model follow a task when its host cannot, through two ordinary
// tools; see [WithFallback]. It keeps no state.
type fallback struct {
	// patience is how long a call waits, and zero if the fallback is off.
	patience  time.Duration
	access    *access
	answers   *answers
	longPolls *longPolls
	repo      *repository
	monitor   *monitor
}

func (f *fallback) on() bool { return f.patience > 0 }

func (f *fallback) addTools(s *server.MCPServer) {
	if !f.on() {
		return
	}
	for _, name := range []string{waitTool, cancelTool} {
		if s.GetTool(name) != nil {
			panic(fmt.Sprintf("mcptasks: WithFallback adds a tool named %q, and the server has one; rename yours", name))
		}
	}
	const id = "The ID that the unfinished call returned."
	key := mcp.WithString("key", mcp.Description("Copy it from the latest result, if that has one."))
	turn := mcp.WithString("turn", mcp.Description("Copy it from the latest result."))
	s.AddTool(mcp.NewTool(waitTool, mcp.WithString("taskId", mcp.Description(id+" Leave it out to list recent tasks.")), key, turn,
		mcp.WithDescription("Wait for a tool call that is still running as a task. Returns the call's result once it "+
			"has finished. Otherwise it returns the progress after a while; then call it again with the arguments that it gives."),
		mcp.WithReadOnlyHintAnnotation(true), mcp.WithDestructiveHintAnnotation(false),
		mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false),
	), f.handler(f.wait))
	s.AddTool(mcp.NewTool(cancelTool, mcp.WithString("taskId", mcp.Required(), mcp.Description(id)), key, turn,
		mcp.WithDescription("Stop a tool call that is still running as a task. Its result is lost."),
		mcp.WithIdempotentHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false),
	), f.handler(f.cancel))
}

// advise returns the result of a call whose task goes on, or nil if its caller could
// not follow that.
func (f *fallback) advise(ctx context.Context, conn *bridge.Conn, rec *Record) *mcp.CallToolResult {
	if !f.on() {
		return nil
	}
	offered := conn.Offers(ctx, waitTool, cancelTool)
	if !offered[waitTool] {
		f.monitor.warnOnce("mcptasks: a caller cannot reach wait_for_task, so its slow calls block as if there were no "+
			"fallback; let that tool and cancel_task through your tool filters, and after start-up use AddTools and "+
			"DeleteTools instead of SetTools", "tool", rec.Tool)
		return nil
	}
	result := advice(rec, offered[cancelTool])
	// Hosts hold every result but an error against the tool's output schema.
	tool, _ := conn.Bridge.FindTool(ctx, rec.Tool)
	result.IsError = tool != nil && (tool.Tool.OutputSchema.Type != "" || tool.Tool.RawOutputSchema != nil)
	return result
}

type fallbackFunc func(context.Context, *bridge.Conn, mcp.CallToolRequest) (*mcp.CallToolResult, error)

// handler reports what the model can mend as a tool error.
func (f *fallback) handler(tool fallbackFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (_ *mcp.CallToolResult, failure error) {
		defer f.monitor.recoveredAs(func() { failure = server.NewHandlerError(wire.ErrInternal) }, "a request")
		call := bridge.PlainCallOf(ctx)
		if call == nil || call.Conn == nil {
			return mcp.NewToolResultError("This connection has no tasks."), nil
		}
		result, err := tool(ctx, call.Conn, req)
		if err == nil {
			return result, nil
		}
		refusal := forClient(err)
		if code := refusal.Details.Code; code == mcp.INVALID_PARAMS || code == mcp.INVALID_REQUEST {
			return mcp.NewToolResultError(refusal.Error()), nil
		}
		return nil, server.NewHandlerError(refusal)
	}
}

// errNoTaskID does not quote the argument's name, so that no reader takes it for advice.
var errNoTaskID = &wire.Error{Details: wire.InvalidParams("taskId is missing or not a string").Details, Cause: ErrNotFound}

// task returns the one that a call names, if its caller may attempt op. A guest is a
// caller that does not own the task, but has its key.
func (f *fallback) task(ctx context.Context, conn *bridge.Conn, op Operation, req mcp.CallToolRequest) (rec Record, guest bool, err error) {
	id, err := req.RequireString("taskId")
	if err != nil {
		return Record{}, false, errNoTaskID
	}
	id, key := strings.TrimSpace(id), strings.TrimSpace(req.GetString("key", ""))
	rec, err = f.access.owned(ctx, conn, id)
	if guest = errors.Is(err, ErrNotFound) && key != "" && f.access.owner == nil; guest {
		if rec, err = f.repo.load(ctx, id); err == nil && !opens(key, &rec) {
			err = ErrNotFound
		}
	}
	if err != nil {
		return Record{}, false, err
	}
	return rec, guest, f.access.authorized(ctx, op, &rec)
}

func (f *fallback) wait(ctx context.Context, conn *bridge.Conn, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	rec, guest, err := f.task(ctx, conn, OpGet, req)
	if errors.Is(err, ErrNotFound) {
		return lostAdvice(forClient(err), f.recent(ctx, conn)), nil
	}
	if err == nil {
		err = f.answers.giveInCall(ctx, &rec, wire.Encode(req.Params.InputResponses))
	}
	if err != nil {
		return nil, err
	}
	giveID(f.repo, &rec) // it may have come from a list
	w := longPoll{longPolls: f.longPolls, conn: conn, client: bridge.ClientOf(ctx), token: wire.ProgressToken(req.Params.Meta)}
	w.until = f.repo.life.nextStage()
	if guest {
		w.guest = defaultOwner(ctx, conn)
	}
	if rec, err = w.await(ctx, rec, f.patience); err != nil && conn.Ending() == bridge.NotEnding {
		return nil, err
	}
	switch rec.Status {
	case mcp.TaskStatusCompleted:
		result := new(mcp.CallToolResult)
		return result, json.Unmarshal(rec.Outcome, result)
	case mcp.TaskStatusFailed:
		return mcp.NewToolResultErrorf("Task %s failed: %s", rec.ID, rec.Message), nil
	case mcp.TaskStatusCancelled:
		return mcp.NewToolResultErrorf("Task %s was cancelled.", rec.ID), nil
	}
	return cmp.Or(w.inputRequired(), advice(&rec, false)), nil
}

// recent returns the last tasks that a caller may see in a list, newest first.
func (f *fallback) recent(ctx context.Context, conn *bridge.Conn) (visible []Record) {
	owner, _ := f.access.identify(ctx, conn)
	if owner == "" {
		return nil
	}
	for _, rec := range f.newest(ctx, owner) {
		if len(visible) < recentTasks && f.access.authorized(ctx, OpList, &rec) == nil {
			visible = append(visible, rec)
		}
	}
	return visible
}

// newest returns a page of an owner's tasks, newest first, or none if the store fails.
func (f *fallback) newest(ctx context.Context, owner string) (page []Record) {
	for rec, err := range f.repo.find(ctx, Search{Owner: owner, NewestFirst: true, Limit: listPageSize}) {
		if err != nil {
			return nil
		}
		if !rec.debt().Deleted {
			page = append(page, *rec)
		}
		if len(page) == listPageSize {
			break
		}
	}
	return page
}

func (f *fallback) cancel(ctx context.Context, conn *bridge.Conn, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	rec, _, err := f.task(ctx, conn, OpCancel, req)
	if err == nil {
		rec, err = f.repo.change(ctx, rec.ID, end(cancellation("client")))
	}
	if errors.Is(err, ErrEnded) {
		return mcp.NewToolResultText(fmt.Sprintf("Task %s had already ended: it is %s.", rec.ID, rec.Status)), nil
	}
	return mcp.NewToolResultText(fmt.Sprintf("Task %s was cancelled.", rec.ID)), err
}
