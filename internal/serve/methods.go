package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/tracing"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const listPageSize = 100

// methods answers the tasks/* requests.
type methods struct{ *Server }

type methodFunc func(context.Context, *bridge.Request) (wire.Frame, error)

// find returns nil for a method that the request's era lacks, which mcp-go then refuses.
func (m methods) find(req *bridge.Request) methodFunc {
	switch modern := req.Meta.Modern; {
	case req.IsAnswer():
		return m.answers.takeResponse
	case req.Method == mcp.MethodTasksGet:
		return m.get
	case req.Method == mcp.MethodTasksCancel:
		return m.cancel
	case req.Method == wire.MethodTasksUpdate && modern:
		return m.update
	case req.Method == mcp.MethodTasksResult && !modern:
		return m.result
	case req.Method == mcp.MethodTasksList && !modern:
		return m.list
	}
	return nil
}

// answerIfAdmitted calls method for a request that the server's own checks let through, and tells the
// server's hooks.
func answerIfAdmitted(ctx context.Context, req *bridge.Request, method methodFunc) wire.Frame {
	if err := req.Admit(ctx); err != nil {
		return task.ForClient(err).Frame(req.ID)
	}
	audit := req.Audit(ctx)
	reply := orError(req)(method(ctx, req))
	audit.End(reply)
	return reply
}

// refuseIfAdmitted is answerIfAdmitted for a request whose fault is already known.
func refuseIfAdmitted(ctx context.Context, req *bridge.Request, fault error) wire.Frame {
	return answerIfAdmitted(ctx, req, func(context.Context, *bridge.Request) (wire.Frame, error) { return wire.Frame{}, fault })
}

// isBuiltinTask reports whether a request may be about a task of mcp-go's.
func (m methods) isBuiltinTask(ctx context.Context, req *bridge.Request) bool {
	if !req.MayBeBuiltin() {
		return false
	}
	id, err := req.TaskID()
	if err == nil {
		_, err = m.access.owned(ctx, req.Conn, id, nil)
	}
	return errors.Is(err, driver.ErrNotFound)
}

func (m methods) get(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	now := m.repo.Now() // before the read, so that the TTL promises no more than is kept
	t, err := m.access.target(ctx, req, OpGet)
	if err != nil {
		return wire.Frame{}, err
	}
	m.announceEnd(t)
	m.noteIDGiven(t) // it may have come from a list
	m.dialogs.askPoller(ctx, req, t)
	if req.Meta.Modern {
		m.noteOutcomeGiven(ctx, t)
	} else {
		m.noteStatusGiven(ctx, t)
	}
	return wire.Result(req.ID, eraOf(req).view(t, now)...), nil
}

func (m methods) update(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	t, err := m.access.target(ctx, req, OpUpdate)
	if err == nil {
		err = m.answers.deliver(ctx, t, req.Params.InputResponses)
	}
	return wire.Result(req.ID, wire.EmptyResult(wire.ResultMeta{ServerInfo: m.config.Bridge.Info})), err
}

func (m methods) cancel(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	t, err := m.access.target(ctx, req, OpCancel)
	if err == nil {
		t, err = m.repo.Update(ctx, t.ID, task.Cancel("client"))
	}
	if err != nil && !errors.Is(err, task.ErrEnded) {
		return wire.Frame{}, err
	}
	result, err := eraOf(req).cancelled(t, err != nil)
	return wire.Result(req.ID, result), err
}

func (m methods) result(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	t, err := m.access.target(ctx, req, OpGet)
	if err != nil {
		return wire.Frame{}, err
	}
	w := longPoll{Server: m.Server, conn: req.Conn, client: req.Client(ctx), token: t.ProgressToken, legacyTask: true}
	if m.access.inherited(req.Conn, t) {
		w.guest = defaultOwner(ctx, req.Conn)
	}
	if req.Meta.Token != nil {
		w.token = req.Meta.Token
	}
	if t, err = w.await(ctx, t, task.Unlimited); err != nil {
		return wire.Frame{}, err
	}
	if !t.Ended() {
		return wire.Frame{}, task.ErrShuttingDown
	}
	m.noteOutcomeGiven(ctx, t)
	related := wire.Encode(wire.RelatedTo(t.ID))
	return outcomeFrame(req.ID, t, func(stored []byte) [][]byte { return wire.ToolResult(stored, false, related) }), nil
}

func (m methods) list(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	owner, err := m.access.identify(ctx, req.Conn)
	if err != nil {
		return wire.Frame{}, err
	}
	q := driver.Query{Owner: owner}
	if cursor := req.Params.Cursor; wire.Present(cursor) && string(cursor) != `""` {
		if q.AfterCreatedAt, q.AfterID, err = wire.DecodeCursor(wire.Text(cursor)); err != nil {
			return wire.Frame{}, err
		}
	}
	now := m.repo.Now()
	var page []*task.Task
	if isOnePerson(owner) {
		if page, err = m.repo.List(ctx, q, listPageSize+1); err != nil {
			return wire.Frame{}, err
		}
	}
	list := wire.LegacyList{Tasks: make([]wire.LegacyTask, 0, len(page))}
	if len(page) > listPageSize {
		page = page[:listPageSize]
		list.NextCursor = wire.EncodeCursor(page[listPageSize-1].CreatedAt, page[listPageSize-1].ID)
	}
	for _, t := range page {
		if m.access.authorized(ctx, OpList, t) == nil {
			list.Tasks = append(list.Tasks, legacyView(t, now))
		}
	}
	return wire.Result(req.ID, wire.Encode(list)), nil
}

// clientMistakes are the codes that OpenTelemetry's conventions for MCP do not hold against a server.
var clientMistakes = []int{mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.METHOD_NOT_FOUND, mcp.INVALID_PARAMS, mcp.RESOURCE_NOT_FOUND}

// observe does for a tasks/* request what mcp-go's logger and tracer do for the others. It returns
// the request's context, and a function for the reply's code.
func (m methods) observe(ctx context.Context, req *bridge.Request, began time.Time) (context.Context, func(code int)) {
	mon := m.monitor
	mon.Requests.Add(1)
	id, _ := req.TaskID()
	if !wire.IsTaskID(id) {
		id = ""
	}
	ctx, span := mon.Span(mon.RestoreTrace(mon.RestoreTrace(ctx, req.Meta.Trace), req.Conn.Header), "mcp."+string(req.Method),
		tracing.SpanKindServer, tracing.String("mcp.method.name", string(req.Method)), tracing.String("mcp.task.id", id))
	return ctx, func(code int) {
		if code != 0 {
			span.SetAttributes(tracing.String("rpc.response.status_code", strconv.Itoa(code)))
		}
		if code != 0 && !slices.Contains(clientMistakes, code) {
			span.SetAttributes(tracing.String("error.type", strconv.Itoa(code)))
			span.SetStatus(tracing.StatusError, fmt.Sprintf("JSON-RPC error %d", code))
		}
		mon.Measure(monitor.Measurement{Kind: monitor.Request, Detail: string(req.Method), Duration: time.Since(began), Failed: code != 0, Code: code})
		span.End()
		mon.Logger.LogAttrs(ctx, slog.LevelDebug, "mcptasks: request", slog.String("method", string(req.Method)),
			slog.String("task", id), slog.Int("code", code), slog.Duration("duration", time.Since(began)))
	}
}
