package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// calls is the request's side of a tools/call. It starts an attempt, waits to learn whether that
// gives a plain response or a task, and answers accordingly.
type calls struct{ *Server }

// serve returns the reply to a call, unless mcp-go is to run it by itself.
func (c calls) serve(ctx context.Context, req *bridge.Request) (reply wire.Frame, answered bool) {
	client, retention := req.Client(ctx), time.Duration(0)
	if client.Tasks && !req.Meta.Modern { // before the tool is looked up, so that a refusal says nothing of it
		var err error
		if retention, err = retentionAsked(req.Params.Task, c.limits.ClientRetention); err != nil {
			return refuseIfAdmitted(ctx, req, err), true
		}
	}
	tool, ofSession := req.Conn.Bridge.FindTool(ctx, wire.Text(req.Params.Name))
	if tool == nil {
		return wire.Frame{}, false
	}
	policy, isTaskTool := c.config.Tools.Of(&tool.Tool)
	policy.Resumable = policy.Resumable && !ofSession // no other process has that tool
	if retention > 0 {
		policy.Retention, policy.KeptLonger = retention, false
	}
	if !client.Tasks {
		c.MetWithoutTasks(&tool.Tool)
	}
	call := &pendingCall{
		Server: c.Server, conn: req.Conn, tool: &tool.Tool, meter: bridge.NewProgressMeter(req.Meta.Token), policy: policy, client: client,
		began: time.Now(), beforeShutdown: !c.life.Stopping(), decided: make(chan struct{}),
	}
	defer func() {
		if answered && c.monitor.Metered() {
			c.monitor.Measure(monitor.Measurement{
				Kind: monitor.Request, Tool: tool.Tool.Name, Detail: string(mcp.MethodToolsCall), Duration: time.Since(call.began),
				Failed: reply.Code != 0 || reply.IsToolError(), Code: reply.Code,
			})
		}
	}()
	if isTaskTool {
		call.owner, call.unidentified = c.access.identify(ctx, req.Conn)
		call.refusal = call.unidentified
	}
	call.plan = decide(callFacts{
		identified: call.refusal == nil, named: isOnePerson(call.owner),
		policy: policy, isTaskTool: isTaskTool, required: bridge.TaskSupport(&tool.Tool) == mcp.TaskSupportRequired,
		modern: req.Meta.Modern, takesHandle: client.Tasks, sentTask: wire.Present(req.Params.Task),
		continues: strings.HasPrefix(wire.Text(req.Params.RequestState), wire.IDPrefix),
		fallback:  c.fallback.firstWait(ctx, req.Conn), queueAll: c.config.QueueAll,
	})
	switch name := tool.Tool.Name; call.plan.course {
	case startAttempt:
		return c.start(ctx, req, call, tool), true
	case continueTask:
		return req.Check(ctx, tool, func() wire.Frame { return orError(req)(c.continueTask(ctx, req, call)) }), true
	case refuseTask:
		return req.Refuse(ctx, tool, wire.Errorf(mcp.METHOD_NOT_FOUND, "tool %q does not support tasks", name)), true
	case needsExtension:
		return req.Refuse(ctx, tool, wire.ErrExtensionRequired), true
	case needsNewerTasks:
		return req.Refuse(ctx, tool, wire.Errorf(mcp.METHOD_NOT_FOUND, "tool %q needs tasks, which protocol %s lacks", name, client.Version)), true
	}
	return wire.Frame{}, false
}

// orError returns a function that turns a failure into the reply to a request.
func orError(req *bridge.Request) func(wire.Frame, error) wire.Frame {
	return func(reply wire.Frame, err error) wire.Frame {
		if err != nil {
			return task.ForClient(err).Frame(req.ID)
		}
		return reply
	}
}

// retentionAsked returns the retention that params.task asks for and may have, or 0.
func retentionAsked(member json.RawMessage, most time.Duration) (time.Duration, error) {
	var params struct {
		TTL *float64 `json:"ttl"`
	}
	if json.Unmarshal(member, &params) != nil {
		return 0, wire.InvalidParams("task must be an object, and its ttl a number of milliseconds")
	}
	if params.TTL == nil {
		return 0, nil
	}
	ms := min(max(*params.TTL, 1000), float64(task.MaxDuration.Milliseconds()))
	return min(time.Duration(ms)*time.Millisecond, most), nil
}

// start makes a first attempt, waits until that has a plain response or a task, and answers.
func (c calls) start(ctx context.Context, req *bridge.Request, call *pendingCall, tool *server.ServerTool) wire.Frame {
	call.notifier, call.params = newNotifier(ctx, req, call.client), req.InnerParams()
	defer call.notifier.leave()
	if call.plan.patience > 0 {
		defer req.Conn.KeepAlive(ctx, call.meter)()
	}
	defer req.Conn.Waiting()()
	call.attempt = c.runner.Begin(ctx, runner.Call{
		Tool: *tool, Policy: call.policy, Owner: call.owner, Client: call.client, Session: call.notifier.session, Params: call.params,
		Caller: call, DuringShutdown: !call.beforeShutdown,
	})
	call.await(ctx)
	t := call.task()
	if t == nil {
		return orError(req)(c.plainReply(ctx, req, call))
	}
	defer call.releaseRequest()
	return orError(req)(c.follow(ctx, req, call, t, call.plan.patience-time.Since(call.began)))
}

// plainReply answers a call that got its response without having become a task. That is the
// response itself, unless the caller could not take it.
func (c calls) plainReply(ctx context.Context, req *bridge.Request, call *pendingCall) (wire.Frame, error) {
	result := wire.ResultIn(call.response)
	r := reply{printed: call.printed.Tail(replyBytes)}
	switch {
	case r.printed.Total > 0 && result != nil && !result.NeedsInput():
		shown := *result
		shown.Content = slices.Clip(result.Content)
		return wire.Relabel(req.ID, mcp.JSONRPCResponse{Result: r.withOutput(withNote(&shown, r.skipped()))}), nil
	case r.printed.Total > 0 && result == nil:
		return wire.Frame{}, r.withLastOutput(wire.ErrorIn(call.response))
	case result == nil:
	case call.notifier.legacyTask:
		t, err := c.creator.createEnded(ctx, call)
		if err != nil {
			return wire.Frame{}, err
		}
		return wire.Result(req.ID, eraOf(req).handle(t)), nil
	case result.NeedsInput():
		if refusal := wire.CapabilitiesRequired(result.InputRequests, call.client); refusal != nil {
			return wire.Frame{}, refusal
		}
	}
	return wire.Relabel(req.ID, call.response), nil
}

// follow answers a call that has a task.
func (c calls) follow(ctx context.Context, req *bridge.Request, call *pendingCall, t *task.Task, patience time.Duration) (wire.Frame, error) {
	w := &longPoll{
		Server: c.Server, conn: req.Conn, client: call.client, keptAlive: true, meter: call.meter,
		maker: call.created != nil, mustAnswer: !call.client.Tasks, beforeShutdown: call.beforeShutdown,
	}
	if !call.client.Tasks {
		return c.block(ctx, req, call, w, t, patience)
	}
	// A call that is stored early, to be joined, still gets a plain result if it is quick.
	if call.plan.atOnce && call.plan.patience > 0 {
		t, _ = w.await(ctx, t, patience) // the handle leads to any fault
		if t.Ended() && (call.joined == nil && (call.printedNothing() || !c.hasOutput(ctx, t)) || c.tasksEndWith(req.Conn)) {
			c.noteOutcomeGiven(ctx, t)
			return outcomeFrame(req.ID, t, eraOf(req).result), nil
		}
		if c.tasksEndWith(req.Conn) {
			return wire.Frame{}, task.ErrShuttingDown
		}
	}
	if ctx.Err() != nil && call.joinable() && !call.outlivesConn() {
		c.left(ctx, call, t)
		return wire.Frame{}, ctx.Err()
	}
	c.noteIDGiven(t)
	if !req.Meta.Modern {
		c.noteStatusGiven(ctx, t)
	}
	return wire.Result(req.ID, eraOf(req).handle(t)), nil
}

func (c calls) hasOutput(ctx context.Context, t *task.Task) bool {
	bounds, _ := c.repo.Output(ctx, t.ID, 0, 0) // the result matters more
	return bounds.End > 0
}

// block answers a caller without tasks: with the result, with the task's questions, or with the
// task's ID after patience or at a shutdown.
func (c calls) block(ctx context.Context, req *bridge.Request, call *pendingCall, w *longPoll, t *task.Task, patience time.Duration) (wire.Frame, error) {
	t, err := w.await(ctx, t, patience)
	switch {
	case ctx.Err() != nil && !call.outlivesConn():
		c.left(ctx, call, t)
		return wire.Frame{}, ctx.Err()
	case err != nil && ctx.Err() == nil:
		return wire.Frame{}, err
	case t.Ended():
		c.noteOutcomeGiven(context.WithoutCancel(ctx), t)
		if call.printedNothing() && len(t.Outcome) <= longResultBytes {
			return outcomeFrame(req.ID, t, eraOf(req).result), nil
		}
		return c.fallback.outcomeOfCall(context.WithoutCancel(ctx), req, t), nil
	}
	result := w.inputRequired()
	switch {
	case result != nil:
		if result.RequestState, err = c.requestState(ctx, req, t); err != nil {
			return wire.Frame{}, err
		}
	case c.tasksEndWith(req.Conn):
		return wire.Frame{}, task.ErrShuttingDown
	default:
		result = c.fallback.advise(ctx, req, t)
	}
	if result == nil && ctx.Err() == nil && !w.released(t.ID) { // the caller could do little with an ID
		return c.block(ctx, req, call, w, t, task.Unlimited)
	}
	c.noteIDGiven(t)
	if result == nil {
		refusal := *task.ErrShuttingDown
		refusal.Details.Message = fmt.Sprintf("the server is shutting down; the call had become task %s", t.ID)
		refusal.Details.Data = wire.RelatedTask{TaskID: t.ID}
		return wire.Frame{}, &refusal
	}
	return wire.Result(req.ID, eraOf(req).interim(result)), nil
}

// left deals with the task of a caller that has hung up or cancelled. A plain call ends with its
// request, but one that can be joined waits a while for a retry.
func (c calls) left(ctx context.Context, call *pendingCall, t *task.Task) {
	switch {
	case c.access.authorized(context.WithoutCancel(ctx), OpCancel, t) != nil:
	case t.JoinKey != "" || call.joinable():
		c.runner.Orphan(t.ID, call.created != nil && call.plan.patience == 0)
	default:
		c.repo.UpdateEventually(t.ID, task.Cancel("client"))
	}
}

// continueTask takes a 2026-07-28 call that is repeated with the answers to its task's questions.
// Its caller has no tasks, and so got them as a result whose requestState names the task. The
// handler is still waiting for them, and does not run again.
func (c calls) continueTask(ctx context.Context, req *bridge.Request, call *pendingCall) (wire.Frame, error) {
	t, err := c.access.owned(ctx, req.Conn, strings.TrimPrefix(wire.Text(req.Params.RequestState), wire.IDPrefix), nil)
	if errors.Is(err, driver.ErrNotFound) || err == nil && t.Tool != call.tool.Name {
		return wire.Frame{}, wire.InvalidParams("requestState is unknown or has expired")
	}
	if err == nil {
		err = c.access.authorized(ctx, OpGet, t)
	}
	if err != nil {
		return wire.Frame{}, err
	}
	if t.ArgumentsDigest != "" && t.ArgumentsDigest != joinDigest(t.ID, canonicalArguments(req.InnerParams())) {
		return wire.Frame{}, wire.InvalidParams("requestState belongs to a call with other arguments")
	}
	bridge.ReadySession(ctx)
	if first := c.firstCall(t.ID); first != nil { // before the answers, which may be logged at once
		defer first.notifier.continueOn(ctx, req.Meta.LogLevel)()
	}
	if err := c.answers.deliverFromCall(ctx, t, req.Params.InputResponses); err != nil {
		return wire.Frame{}, err
	}
	defer req.Conn.KeepAlive(ctx, call.meter)()
	call.client.Tasks = false // it has had a result, and so expects another
	return c.follow(ctx, req, call, t, call.plan.patience)
}

// requestState returns the state with which a call is to be repeated. The digest of its arguments
// goes into the task, where a client cannot change it.
func (c calls) requestState(ctx context.Context, req *bridge.Request, t *task.Task) (_ string, err error) {
	if t.ArgumentsDigest == "" {
		digest := joinDigest(t.ID, canonicalArguments(req.InnerParams()))
		err = c.noteCallers(ctx, t.ID, func(callers *task.Callers) { callers.ArgumentsDigest = digest })
	}
	return wire.IDPrefix + t.ID, err
}
