package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// This file is the request's side of a tools/call.

// callTool returns the reply to a call, unless mcp-go is to run it by itself.
func (m *Manager) callTool(ctx context.Context, req *request) (frame, bool) {
	client, retention := req.client(ctx), m.limits.Retention
	if client.Tasks && !req.meta.modern { // before the tool is looked up, so that a refusal says nothing of it
		var err error
		if retention, err = m.limits.retentionFor(req.Params.Task); err != nil {
			return errorFrame(req.id, err), true
		}
	}
	tool, ofSession := m.findTool(ctx, text(req.Params.Name))
	if tool == nil {
		return frame{}, false
	}
	p, isTaskTool := m.policyOf(&tool.Tool)
	p.resumable = p.resumable && !ofSession // no other process has that tool

	switch {
	case !isTaskTool && client.Tasks && !req.meta.modern:
		refusal := newRPCError(mcp.METHOD_NOT_FOUND, "tool %q does not support tasks", tool.Tool.Name)
		return m.refuseCall(ctx, req, tool, refusal), true
	case !isTaskTool:
		return frame{}, false
	case req.meta.modern && strings.HasPrefix(text(req.Params.RequestState), idPrefix):
		return m.continueCall(ctx, req, tool), true
	case client.Tasks:
	case taskSupport(&tool.Tool) == mcp.TaskSupportRequired && req.meta.modern:
		return m.refuseCall(ctx, req, tool, errExtensionRequired), true
	case taskSupport(&tool.Tool) == mcp.TaskSupportRequired && present(req.Params.Task): // mcp-go would take it
		refusal := newRPCError(mcp.METHOD_NOT_FOUND, "tool %q needs tasks, which protocol %s lacks", tool.Tool.Name, client.Version)
		return m.refuseCall(ctx, req, tool, refusal), true
	case taskSupport(&tool.Tool) == mcp.TaskSupportRequired:
		return frame{}, false
	case p.promoted && m.fallback == 0 && !present(req.Params.Task):
		return frame{}, false
	}
	reply, err := m.startCall(ctx, req, tool, p, client, retention)
	if err != nil {
		reply = errorFrame(req.id, err)
	}
	return reply, true
}

// refuseCall refuses a call only once the server's own checks have let it
// through, so that a refusal does not reveal a tool that a filter hides. It has
// mcp-go stop the call for lack of a task, and replaces that error.
func (m *Manager) refuseCall(ctx context.Context, req *request, tool *server.ServerTool, refusal error) frame {
	r := m.newRun(ctx, "", "", *tool, policy{})
	defer r.cancel(ErrEnded)
	r.origin = &origin{ctx: ctx, session: server.ClientSessionFromContext(ctx), plain: true}
	r.introduce(req.client(ctx))
	r.session.execution = &mcp.ToolExecution{TaskSupport: mcp.TaskSupportRequired}
	response := r.pass(r.ctx, req.innerParams())
	if errorIn(response).Code == mcp.METHOD_NOT_FOUND {
		return errorFrame(req.id, refusal)
	}
	return relabelled(req.id, response)
}

// startCall starts a run, and waits until it has a plain response or a task.
func (m *Manager) startCall(
	ctx context.Context, req *request, tool *server.ServerTool, p policy, client clientFacts, retention time.Duration,
) (frame, error) {
	began := time.Now()
	o := &origin{
		ctx: ctx, session: initializedSession(ctx), params: req.innerParams(), token: req.meta.token,
		legacyTask: client.Tasks && !req.meta.modern, queue: p.resumable && m.workers == 0,
		retention: retention, decided: make(chan struct{}),
	}
	patience := m.fallbackWait()
	if client.Tasks {
		patience = p.after
		o.atOnce = o.legacyTask || p.after == 0 && !p.promoted
		o.overdue = p.after == 0
	}
	var owner string
	owner, o.refusal = m.identify(ctx, req.via)

	r := m.newRun(ctx, uuid.NewString(), owner, *tool, p)
	r.origin = o
	r.introduce(client)
	o.waiting.Store(true)
	defer o.waiting.Store(false)
	r.start()
	r.awaitDecision(ctx, patience)

	switch rec := o.created; {
	case rec == nil:
		return relabelled(req.id, o.response), nil
	case o.legacyTask:
		return resultFrame(req.id, encode(legacyHandle{legacyView(rec, rec.CreatedAt)})), nil
	case client.Tasks:
		return resultFrame(req.id, extensionView(rec, rec.CreatedAt, resultTypeTask, m.resultMeta()).encode()), nil
	default:
		return m.followCall(ctx, req, *rec, patience-time.Since(began))
	}
}

// initializedSession returns a request's session, ready for notifications. For a
// 2026-07-28 request mcp-go would make it so only after our hook.
func initializedSession(ctx context.Context) server.ClientSession {
	session := server.ClientSessionFromContext(ctx)
	if session != nil && !session.Initialized() {
		session.Initialize()
	}
	return session
}

func (r *run) start() {
	first := func() {
		r.execute(func() mcp.JSONRPCMessage { return r.pass(r.ctx, r.origin.params) })
	}
	if r.m.accepting.Err() != nil { // it cannot detach, so the request outlasts it
		go first()
		return
	}
	r.m.runs.add(r)
	r.m.handlers.spawn(first)
}

// awaitDecision returns once the call has a plain response or a task. It makes a
// task of a call that outlasts patience, and cancels a plain one whose client leaves.
func (r *run) awaitDecision(ctx context.Context, patience time.Duration) {
	var overdue <-chan time.Time
	if patience > 0 && patience != Unlimited {
		timer := time.NewTimer(patience)
		defer timer.Stop()
		overdue = timer.C
	}
	for gone := ctx.Done(); ; {
		select {
		case <-r.origin.decided:
			return
		case <-overdue:
			r.promote()
		case <-gone:
			gone = nil
			r.abandon()
		}
	}
}

// followCall answers a caller without tasks whose call has become one: with the
// result, with the task's questions, or with the fallback's advice after patience.
func (m *Manager) followCall(ctx context.Context, req *request, rec Record, patience time.Duration) (frame, error) {
	f := follower{m: m, via: req.via, client: req.client(ctx), token: req.meta.token}
	rec, err := f.follow(ctx, rec, patience)
	switch {
	case ctx.Err() != nil: // a plain call ends with its request
		if m.authorized(context.WithoutCancel(ctx), OpCancel, &rec) == nil {
			_, _ = m.change(m.alive, rec.ID, end(cancellation("client")))
		}
		return frame{}, ctx.Err()
	case err != nil:
		return frame{}, err
	case rec.Phase == PhaseEnded && req.meta.modern:
		return outcomeFrame(req.id, &rec, completeMember, encode(m.resultMeta())), nil
	case rec.Phase == PhaseEnded:
		return outcomeFrame(req.id, &rec, "", nil), nil
	}

	result := f.inputRequired()
	switch {
	case result != nil:
		result.RequestState = idPrefix + rec.ID
	case m.fallback > 0:
		tool, _ := m.findTool(ctx, rec.Tool)
		result = stillRunning(&rec, tool)
	default:
		return frame{}, errShuttingDown
	}
	if req.meta.modern {
		result.EnsureResultMeta().SetMetaField(mcp.MetaKeyServerInfo, m.serverInfo)
		result.ResultType = cmp.Or(result.ResultType, mcp.ResultTypeComplete)
	}
	return resultFrame(req.id, encode(result)), nil
}

// continueCall takes a 2026-07-28 call that is repeated with the answers to its
// task's questions. The handler is still waiting for them, and does not run again.
func (m *Manager) continueCall(ctx context.Context, req *request, tool *server.ServerTool) frame {
	rec, err := m.owned(ctx, req.via, strings.TrimPrefix(text(req.Params.RequestState), idPrefix))
	if errors.Is(err, ErrNotFound) || err == nil && rec.Tool != tool.Tool.Name {
		err = invalidParams("requestState is unknown or has expired")
	}
	if err != nil {
		return m.refuseCall(ctx, req, tool, err)
	}
	return m.serve(ctx, req, func(ctx context.Context, req *request) (frame, error) {
		if err := m.authorized(ctx, OpGet, &rec); err != nil {
			return frame{}, err
		}
		if err := m.answerInCall(ctx, &rec, req.Params.InputResponses); err != nil {
			return frame{}, err
		}
		initializedSession(ctx)
		return m.followCall(ctx, req, rec, m.fallbackWait())
	})
}

// answerInCall gives a task the answers that came with a tools/call, if any did.
func (m *Manager) answerInCall(ctx context.Context, rec *Record, responses json.RawMessage) error {
	if !present(responses) {
		return nil
	}
	if err := m.authorized(ctx, OpUpdate, rec); err != nil {
		return err
	}
	return m.answer(ctx, rec, responses)
}
