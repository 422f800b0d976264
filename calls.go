package mcptasks

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// calls is the request's side of a tools/call. It starts an attempt, waits to learn
// whether that gives a plain response or a task, and answers accordingly. It keeps
// no state.
type calls struct {
	tools     *toolPolicies
	access    *access
	admission *admission
	answers   *answers
	longPolls *longPolls
	fallback  *fallback
	runner    *runner
	repo      *repository
	life      *lifetime
	plain     plainCallers
	// queueAll is set if this process runs no resumable tool.
	queueAll bool
}

// serve returns the reply to a call, unless mcp-go is to run it by itself.
func (c *calls) serve(ctx context.Context, req *bridge.Request) (reply wire.Frame, answered bool) {
	client, retention := req.Client(ctx), time.Duration(0)
	if client.Tasks && !req.Meta.Modern { // before the tool is looked up, so that a refusal says nothing of it
		var err error
		if retention, err = c.admission.limits.retentionFor(req.Params.Task); err != nil {
			return refused(ctx, req, err), true
		}
	}
	tool, ofSession := req.Conn.Bridge.FindTool(ctx, wire.Text(req.Params.Name))
	if tool == nil {
		return wire.Frame{}, false
	}
	policy, isTaskTool := c.tools.of(&tool.Tool)
	policy.resumable = policy.resumable && !ofSession // no other process has that tool
	if !client.Tasks {
		c.plain.warnIfRequired(&tool.Tool)
	}
	call := &pendingCall{
		admission: c.admission, conn: req.Conn, meter: bridge.NewMeter(req.Meta.Token), policy: policy, client: client,
		retention: retention, began: time.Now(), welcome: !c.life.stopping(), decided: make(chan struct{}),
	}
	defer func() {
		if answered {
			c.admission.monitor.called(tool.Tool.Name, call.began, reply)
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
		fallback:  c.fallback.firstWait(ctx, req.Conn), queueAll: c.queueAll,
	})

	switch name := tool.Tool.Name; call.plan.course {
	case startAttempt:
		call.origin, call.params = newOrigin(ctx, req, client), req.InnerParams()
		return c.start(ctx, req, call, tool), true
	case continueTask:
		return c.resume(ctx, req, call, tool), true
	case refuseTask:
		return req.Refuse(ctx, tool, wire.Errorf(mcp.METHOD_NOT_FOUND, "tool %q does not support tasks", name)), true
	case needsExtension:
		return req.Refuse(ctx, tool, wire.ErrExtensionRequired), true
	case needsNewerTasks:
		return req.Refuse(ctx, tool, wire.Errorf(mcp.METHOD_NOT_FOUND, "tool %q needs tasks, which protocol %s lacks", name, client.Version)), true
	}
	return wire.Frame{}, false
}

// start makes a first attempt, waits until that has a plain response or a task, and answers.
func (c *calls) start(ctx context.Context, req *bridge.Request, call *pendingCall, tool *server.ServerTool) wire.Frame {
	defer call.origin.leave()
	if call.plan.patience > 0 {
		defer req.Conn.KeepAlive(ctx, call.meter)()
	}
	defer req.Conn.Waiting()()
	a := c.runner.start(ctx, *tool, call.policy, call)
	call.await(ctx, a.promote, a.abandon)
	rec := call.task()
	if rec == nil {
		return c.admission.directReply(ctx, req, call, tool.Tool.Name)
	}
	defer call.shed()
	reply, err := c.follow(ctx, req, call, *rec, call.plan.patience-time.Since(call.began))
	if err != nil {
		return forClient(err).Frame(req.ID)
	}
	return reply
}

// follow answers a call that has a task.
func (c *calls) follow(ctx context.Context, req *bridge.Request, call *pendingCall, rec Record, patience time.Duration) (wire.Frame, error) {
	w := longPoll{longPolls: c.longPolls, conn: req.Conn, client: call.client, attended: true, meter: call.meter}
	w.maker, w.mustAnswer = call.created != nil, !call.client.Tasks
	w.welcome = call.welcome
	if !call.client.Tasks {
		return c.block(ctx, req, call, &w, rec, patience)
	}
	// A call that is stored early, to be joined, still gets a plain result if it is quick.
	if call.plan.atOnce && call.plan.patience > 0 {
		rec, _ = w.await(ctx, rec, patience) // the handle leads to any fault
		if rec.Phase == PhaseEnded && (call.joined == nil || c.repo.endsWith(req.Conn)) {
			giveOutcome(ctx, c.repo, &rec)
			return outcomeFrame(req.ID, &rec, eraOf(req).result), nil
		}
		if c.repo.endsWith(req.Conn) {
			return wire.Frame{}, errShuttingDown
		}
	}
	if ctx.Err() != nil && rec.Marks.Key != "" && !call.outlivesConn() {
		c.left(ctx, call, &rec)
		return wire.Frame{}, ctx.Err()
	}
	giveID(c.repo, &rec)
	if !req.Meta.Modern {
		giveStatus(ctx, c.repo, &rec)
	}
	return wire.Result(req.ID, eraOf(req).handle(&rec)), nil
}

// block answers a caller without tasks: with the result, with the task's questions, or
// with the task's ID after patience or at a shutdown.
func (c *calls) block(ctx context.Context, req *bridge.Request, call *pendingCall, w *longPoll, rec Record, patience time.Duration) (wire.Frame, error) {
	rec, err := w.await(ctx, rec, patience)
	switch {
	case ctx.Err() != nil && !call.outlivesConn():
		c.left(ctx, call, &rec)
		return wire.Frame{}, ctx.Err()
	case err != nil && ctx.Err() == nil:
		return wire.Frame{}, err
	case rec.Phase == PhaseEnded:
		giveOutcome(context.WithoutCancel(ctx), c.repo, &rec)
		shared := w.reads.share(&rec)
		return outcomeFrame(req.ID, &rec, eraOf(req).result).Keeping(shared), nil
	}
	result := w.inputRequired()
	switch {
	case result != nil:
		if result.RequestState, err = requestState(ctx, c.repo, req, &rec); err != nil {
			return wire.Frame{}, err
		}
	case c.repo.endsWith(req.Conn):
		return wire.Frame{}, errShuttingDown
	default:
		result = c.fallback.advise(ctx, req, &rec)
	}
	if result == nil && ctx.Err() == nil && !w.released(rec.ID) { // the caller could do little with an ID
		return c.block(ctx, req, call, w, rec, Unlimited)
	}
	giveID(c.repo, &rec)
	if result == nil {
		return wire.Frame{}, shuttingDownWith(rec.ID)
	}
	return wire.Result(req.ID, eraOf(req).interim(result)), nil
}

// shuttingDownWith is the error of a blocking call whose task outlives its request.
func shuttingDownWith(id string) error {
	err := *errShuttingDown
	err.Details.Message = fmt.Sprintf("the server is shutting down; the call had become task %s", id)
	err.Details.Data = wire.RelatedTask{TaskID: id}
	return &err
}

// left deals with the task of a caller that has hung up or cancelled. A plain call
// ends with its request, but one that can be joined waits a while for a retry.
func (c *calls) left(ctx context.Context, call *pendingCall, rec *Record) {
	switch {
	case c.access.authorized(context.WithoutCancel(ctx), OpCancel, rec) != nil:
	case rec.Marks.Key != "":
		orphans{c.tools, c.repo}.leave(rec.ID, call.created != nil && call.plan.patience == 0)
	default:
		_, _ = c.repo.change(c.life.alive, rec.ID, end(cancellation("client")))
	}
}

// resume takes a 2026-07-28 call that is repeated with the answers to its task's
// questions. The handler is still waiting for them, and does not run again.
func (c *calls) resume(ctx context.Context, req *bridge.Request, call *pendingCall, tool *server.ServerTool) wire.Frame {
	return checked(ctx, req, tool, func() (wire.Frame, error) {
		rec, err := c.access.continued(ctx, req, tool.Tool.Name)
		if err != nil {
			return wire.Frame{}, err
		}
		bridge.ReadySession(ctx)
		if a := c.runner.get(rec.ID); a != nil && a.call != nil { // before the answers, which may be logged at once
			defer a.call.origin.continueOn(ctx, req.Meta.LogLevel)()
		}
		if err := c.answers.giveInCall(ctx, &rec, req.Params.InputResponses); err != nil {
			return wire.Frame{}, err
		}
		defer req.Conn.KeepAlive(ctx, call.meter)()
		call.client.Tasks = false // it has had a result, and so expects another
		return c.follow(ctx, req, call, rec, call.plan.patience)
	})
}
