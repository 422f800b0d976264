package mcptasks

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/tracing"
)

// Stats counts what one process has done since [New]. All but Running only grow.
type Stats struct {
	// Created tasks were stored, and Refused ones were not: for a limit, a
	// refusal by the owner or authorize function, a failing store or a shutdown.
	Created, Refused int64
	// Resumed counts the tasks taken from the queue.
	Resumed int64
	// These count the tasks that this process ended.
	Completed, Failed, Cancelled int64
	// Running is how many tasks this process holds now.
	Running int64
	// Requests counts the tasks/* requests answered.
	Requests int64
	// StoreErrors and Panics each have a record in the log.
	StoreErrors, Panics int64
	// DroppedEvents never reached the hooks, which had 100,000 still to finish.
	DroppedEvents int64
}

type counters struct {
	created, refused, resumed, completed, failed, cancelled atomic.Int64
	requests, storeErrors, panics, droppedEvents            atomic.Int64
}

func (c *counters) count(kind EventKind, status mcp.TaskStatus) {
	switch {
	case kind == EventCreated:
		c.created.Add(1)
	case kind == EventResumed:
		c.resumed.Add(1)
	case status == mcp.TaskStatusCompleted:
		c.completed.Add(1)
	case status == mcp.TaskStatusFailed:
		c.failed.Add(1)
	case status == mcp.TaskStatusCancelled:
		c.cancelled.Add(1)
	}
}

// Stats returns the counters, for a metrics system to collect.
func (m *Manager) Stats() Stats {
	c := &m.counters
	stats := Stats{
		Created: c.created.Load(), Refused: c.refused.Load(), Resumed: c.resumed.Load(),
		Completed: c.completed.Load(), Failed: c.failed.Load(), Cancelled: c.cancelled.Load(),
		Requests: c.requests.Load(), StoreErrors: c.storeErrors.Load(), Panics: c.panics.Load(),
		DroppedEvents: c.droppedEvents.Load(),
	}
	for _, r := range m.runs.all() {
		if r.detached() {
			stats.Running++
		}
	}
	return stats
}

// recovered, when deferred, stops a panic and logs it.
func (m *Manager) recovered(in string, attrs ...any) {
	if p := recover(); p != nil {
		m.logPanic(p, in, attrs)
	}
}

// recoveredAs is like recovered, and after a panic calls instead to set results.
func (m *Manager) recoveredAs(instead func(), in string) {
	if p := recover(); p != nil {
		m.logPanic(p, in, nil)
		instead()
	}
}

func (m *Manager) logPanic(p any, in string, attrs []any) {
	m.counters.panics.Add(1)
	m.logger.Error("mcptasks: panic in "+in, append(attrs, "panic", fmt.Sprint(p), "stack", string(debug.Stack()))...)
}

// observed does for a tasks/* request what mcp-go's logger and tracer do for the
// others. It returns the request's context, and a function for the reply's code.
func (m *Manager) observed(ctx context.Context, req *request) (context.Context, func(code int)) {
	logged := m.logger.Enabled(ctx, slog.LevelDebug)
	if !logged && m.tracer == nil {
		return ctx, func(int) {}
	}
	id, _ := req.taskID()
	if !isTaskID(id) {
		id = ""
	}
	span := tracing.SpanFromContext(context.Background())
	if m.tracer != nil {
		ctx = m.restoreTrace(m.restoreTrace(ctx, req.meta.trace), req.via.header)
		ctx, span = m.tracer.Start(ctx, "mcp."+string(req.Method), tracing.SpanKindServer,
			tracing.String("mcp.method.name", string(req.Method)), tracing.String("mcp.task.id", id))
		ctx = tracing.ContextWithSpan(ctx, span)
	}
	began := time.Now()
	return ctx, func(code int) {
		if code != 0 {
			span.SetStatus(tracing.StatusError, fmt.Sprintf("JSON-RPC error %d", code))
		}
		span.End()
		m.logger.LogAttrs(ctx, slog.LevelDebug, "mcptasks: request", slog.String("method", string(req.Method)),
			slog.String("task", id), slog.Int("code", code), slog.Duration("duration", time.Since(began)))
	}
}

func (m *Manager) saveTrace(ctx context.Context) http.Header {
	if m.tracer == nil {
		return nil
	}
	carrier := http.Header{}
	m.propagator.Inject(ctx, carrier)
	return carrier
}

func (m *Manager) restoreTrace(ctx context.Context, carrier http.Header) context.Context {
	if m.tracer == nil || len(carrier) == 0 {
		return ctx
	}
	return m.propagator.Extract(ctx, carrier)
}

// startSpan begins the span of an attempt, as a child of the one in ctx.
func (r *run) startSpan(ctx context.Context) context.Context {
	if r.m.tracer == nil {
		return ctx
	}
	ctx, span := r.m.tracer.Start(ctx, "task."+r.tool.Tool.Name, tracing.SpanKindInternal,
		tracing.String("mcp.task.id", r.id), tracing.String("mcp.tool.name", r.tool.Tool.Name))
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.released:
		span.End()
	default:
		r.span = span
	}
	return ctx
}

func (r *run) endSpan(last *Record) {
	r.mu.Lock()
	span := r.span
	r.mu.Unlock()
	if span == nil {
		return
	}
	span.SetAttributes(tracing.String("mcp.task.status", string(last.Status)))
	if last.Status == mcp.TaskStatusFailed {
		span.SetStatus(tracing.StatusError, "task failed")
	}
	span.End()
}
