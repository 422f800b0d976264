package mcptasks

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// methods answers the protocol's requests about tasks, in both eras. It is the
// [bridge.Handler], and so is called concurrently. It keeps no state: a task is
// read from the repository for each request, on whichever replica that reaches.
type methods struct {
	calls         *calls
	subscriptions *subscriptions

	bridge    *bridge.Bridge
	tools     *toolPolicies
	access    *access
	answers   *answers
	longPolls *longPolls
	repo      *repository
	monitor   *monitor
}

type methodFunc func(context.Context, *bridge.Request) (wire.Frame, error)

// method returns nil for one that the request's era lacks, which mcp-go then refuses.
func (m *methods) method(req *bridge.Request) methodFunc {
	switch {
	case req.IsAnswer():
		return m.answers.takeResponse
	case !eraOf(req).has(req.Method):
		return nil
	}
	switch req.Method {
	case mcp.MethodTasksGet:
		return m.get
	case wire.MethodTasksUpdate:
		return m.update
	case mcp.MethodTasksCancel:
		return m.cancel
	case mcp.MethodTasksResult:
		return m.result
	case mcp.MethodTasksList:
		return m.list
	}
	return nil
}

func (m *methods) Serve(ctx context.Context, req *bridge.Request) (reply wire.Frame, ours bool) {
	defer m.monitor.recoveredAs(func() { reply, ours = wire.ErrInternal.Frame(req.ID), true }, "a request")
	switch req.Method {
	case mcp.MethodToolsCall:
		return m.calls.serve(ctx, req)
	case mcp.MethodSubscriptionsListen:
		return m.subscriptions.serve(ctx, req)
	}
	method := m.method(req)
	if method == nil || m.isBuiltinTask(ctx, req) {
		return wire.Frame{}, false
	}
	m.monitor.requests.Add(1)
	return m.observed(ctx, req, method), true
}

func (m *methods) ServePoll(ctx context.Context, req *bridge.Request) (reply wire.Frame, ok bool) {
	defer func() { _ = recover() }() // the normal path meets the panic again, and reports it
	reply = m.observed(ctx, req, m.get)
	if reply.Code == 0 {
		m.monitor.requests.Add(1)
	}
	return reply, reply.Code == 0
}

func (m *methods) observed(ctx context.Context, req *bridge.Request, method methodFunc) (reply wire.Frame) {
	ctx, done := m.monitor.observe(ctx, req)
	reply.Code = mcp.INTERNAL_ERROR // stands if there is a panic
	defer func() { done(reply.Code) }()
	return admitted(ctx, req, method)
}

// admitted calls method for a request that the server's own checks let through, and
// tells the server's hooks.
func admitted(ctx context.Context, req *bridge.Request, method methodFunc) wire.Frame {
	if err := req.Admit(ctx); err != nil {
		return forClient(err).Frame(req.ID)
	}
	audit := req.Audit(ctx)
	reply, err := method(ctx, req)
	if err != nil {
		reply = forClient(err).Frame(req.ID)
	}
	audit.End(reply)
	return reply
}

// checked is admitted for a call, which has more checks to meet.
func checked(ctx context.Context, req *bridge.Request, tool *server.ServerTool, call func() (wire.Frame, error)) wire.Frame {
	return req.Check(ctx, tool, func() wire.Frame {
		reply, err := call()
		if err != nil {
			return forClient(err).Frame(req.ID)
		}
		return reply
	})
}

// refused is admitted for a request whose fault is already known.
func refused(ctx context.Context, req *bridge.Request, fault error) wire.Frame {
	return admitted(ctx, req, func(context.Context, *bridge.Request) (wire.Frame, error) { return wire.Frame{}, fault })
}

// isBuiltinTask reports whether a request may be about a task of mcp-go's.
func (m *methods) isBuiltinTask(ctx context.Context, req *bridge.Request) bool {
	if !req.MayBeBuiltin() {
		return false
	}
	id, err := req.TaskID()
	if err == nil {
		_, err = m.access.owned(ctx, req.Conn, id)
	}
	return errors.Is(err, ErrNotFound)
}

func (m *methods) get(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	now := time.Now() // before the read, so that the TTL promises no more than is kept
	rec, err := m.access.target(ctx, req, OpGet)
	if err != nil {
		return wire.Frame{}, err
	}
	shared := m.access.reads.share(&rec)
	m.longPolls.announceEnd(&rec)
	m.longPolls.askPoller(ctx, req, &rec)
	if req.Meta.Modern {
		giveOutcome(ctx, m.repo, &rec)
	} else {
		giveStatus(ctx, m.repo, &rec)
	}
	view, err := eraOf(req).view(&rec, now)
	return wire.Result(req.ID, view...).Keeping(shared), m.repo.storeError(ctx, "read a task", err)
}

func (m *methods) update(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	rec, err := m.access.target(ctx, req, OpUpdate)
	if err == nil {
		err = m.answers.give(ctx, &rec, req.Params.InputResponses)
	}
	return wire.Result(req.ID, wire.EmptyResult(wire.ResultMeta{ServerInfo: m.bridge.Info})), err
}

func (m *methods) cancel(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	rec, err := m.access.target(ctx, req, OpCancel)
	if err == nil {
		rec, err = m.repo.change(ctx, rec.ID, end(cancellation("client")))
	}
	if err != nil && !errors.Is(err, ErrEnded) {
		return wire.Frame{}, err
	}
	result, err := eraOf(req).cancelled(&rec, err != nil)
	return wire.Result(req.ID, result), err
}

func (m *methods) result(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	rec, err := m.access.target(ctx, req, OpGet)
	if err != nil {
		return wire.Frame{}, err
	}
	s, _ := rec.state()
	w := longPoll{longPolls: m.longPolls, conn: req.Conn, client: req.Client(ctx), token: s.ProgressToken, legacyTask: true}
	if m.access.inherited(req.Conn, &rec) {
		w.guest = defaultOwner(ctx, req.Conn)
	}
	if req.Meta.Token != nil {
		w.token = req.Meta.Token
	}
	rec, err = w.await(ctx, rec, Unlimited)
	if err != nil {
		return wire.Frame{}, err
	}
	if rec.Phase != PhaseEnded {
		return wire.Frame{}, errShuttingDown
	}
	giveOutcome(ctx, m.repo, &rec)
	related, shared := wire.Encode(wire.RelatedTo(rec.ID)), m.access.reads.share(&rec)
	return outcomeFrame(req.ID, &rec, func(stored []byte) [][]byte { return wire.ToolResult(stored, false, related) }).Keeping(shared), nil
}

func (m *methods) list(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	owner, err := m.access.identify(ctx, req.Conn)
	if err != nil {
		return wire.Frame{}, err
	}
	q := Query{Owner: owner, Limit: listPageSize + 1}
	if cursor := req.Params.Cursor; wire.Present(cursor) && string(cursor) != `""` {
		if q.AfterCreatedAt, q.AfterID, err = wire.DecodeCursor(wire.Text(cursor)); err != nil {
			return wire.Frame{}, err
		}
	}
	now := time.Now()
	var page []Record
	if isOnePerson(owner) {
		if page, err = m.repo.page(ctx, q); err != nil {
			return wire.Frame{}, err
		}
	}

	list := wire.LegacyList{Tasks: make([]wire.LegacyTask, 0, len(page))}
	if len(page) > listPageSize {
		page = page[:listPageSize]
		list.NextCursor = wire.EncodeCursor(page[listPageSize-1].CreatedAt, page[listPageSize-1].ID)
	}
	for i := range page {
		if m.access.authorized(ctx, OpList, &page[i]) == nil {
			list.Tasks = append(list.Tasks, legacyView(&page[i], now))
		}
	}
	return wire.Result(req.ID, wire.Encode(list)), nil
}

func (m *methods) IsTaskTool(tool *mcp.Tool) bool {
	_, ok := m.tools.of(tool)
	return ok
}

func (m *methods) NamesTask(ctx context.Context, conn *bridge.Conn, req *mcp.CallToolRequest) bool {
	_, _, err := m.calls.fallback.task(ctx, conn, OpGet, *req)
	return err == nil
}

func (m *methods) Lists(ctx context.Context, conn *bridge.Conn) bool {
	return m.access.owner != nil || isOnePerson(defaultOwner(ctx, conn))
}

func (m *methods) Outdated(taskID, status string) bool {
	rec, err := m.repo.load(m.repo.life.alive, taskID)
	return err == nil && status != string(legacyView(&rec, rec.UpdatedAt).Status)
}

// FirstRequest catches a misspelt name, or a tool that was never added. It only
// warns, since a tool may yet be added, or belong to a session.
func (m *methods) FirstRequest() {
	missing := slices.DeleteFunc(m.tools.names(), func(name string) bool { return m.bridge.Server.GetTool(name) != nil })
	if len(missing) > 0 {
		m.monitor.logger.Warn("mcptasks: the server lacks some task tools; check the names in WithPromotion, "+
			"and give what tasks.Tool returns to the server's AddTools", "tools", missing)
	}
}
