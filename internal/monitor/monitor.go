// Package monitor is how the engine tells an operator what happens: by counters, measurements,
// the log and spans. It also stops the panics of the user's functions, and logs them.
package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/tracing"
)

// A Monitor may be used concurrently.
type Monitor struct {
	Logger *slog.Logger
	// Tracer is nil if there are no spans.
	Tracer     tracing.Tracer
	Propagator tracing.Propagator

	// These are the counters that mcptasks.Stats explains.
	Created, Refused, Resumed, Completed, Failed, Cancelled  atomic.Int64
	ToolErrors, Requests, StoreErrors, Panics, DroppedEvents atomic.Int64

	warned sync.Map // by message
	mu     sync.RWMutex
	meters []func(Measurement)
}

// A Measurement has the fields of mcptasks.Measurement, which explains them.
type Measurement struct {
	Kind         Kind
	Tool, Detail string
	Duration     time.Duration
	Failed       bool
	Code         int
}

// A Kind says what a [Measurement] is of.
type Kind string

// The kinds of [Measurement].
const (
	Start    Kind = "start"
	End      Kind = "end"
	Queue    Kind = "queue"
	Retry    Kind = "retry"
	Takeover Kind = "takeover"
	Store    Kind = "store"
	Request  Kind = "request"
)

// AddMeter gives a function each measurement from now on.
func (m *Monitor) AddMeter(meter func(Measurement)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.meters = append(m.meters, meter)
}

// Metered reports whether anybody takes measurements.
func (m *Monitor) Metered() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.meters) > 0
}

// Measure gives a measurement to each meter.
func (m *Monitor) Measure(measurement Measurement) {
	m.mu.RLock()
	meters := m.meters
	m.mu.RUnlock()
	defer m.Recover("a function given to Measure")
	for _, meter := range meters {
		meter(measurement)
	}
}

// WarnOnce logs a warning about the server's set-up the first time that it applies.
func (m *Monitor) WarnOnce(message string, attrs ...any) {
	if _, warned := m.warned.LoadOrStore(message, nil); !warned {
		m.Logger.Warn("mcptasks: "+message, attrs...)
	}
}

// Recover stops a panic and logs it, when deferred.
func (m *Monitor) Recover(in string, attrs ...any) {
	if p := recover(); p != nil {
		m.logPanic(p, in, attrs)
	}
}

// RecoverAs is like Recover, and after a panic calls instead to set results.
func (m *Monitor) RecoverAs(instead func(), in string) {
	if p := recover(); p != nil {
		m.logPanic(p, in, nil)
		instead()
	}
}

func (m *Monitor) logPanic(p any, in string, attrs []any) {
	m.Panics.Add(1)
	m.Logger.Error("mcptasks: panic in "+in, append(attrs, "panic", fmt.Sprint(p), "stack", string(debug.Stack()))...)
}

// SaveTrace returns the trace context of ctx, to be stored.
func (m *Monitor) SaveTrace(ctx context.Context) http.Header {
	if m.Tracer == nil {
		return nil
	}
	carrier := http.Header{}
	m.Propagator.Inject(ctx, carrier)
	return carrier
}

// RestoreTrace undoes SaveTrace.
func (m *Monitor) RestoreTrace(ctx context.Context, carrier http.Header) context.Context {
	if m.Tracer == nil || len(carrier) == 0 {
		return ctx
	}
	return m.Propagator.Extract(ctx, carrier)
}

// Span begins a span as a child of the one in ctx. Without a tracer it is one that does nothing.
func (m *Monitor) Span(ctx context.Context, name string, kind tracing.SpanKind, attrs ...tracing.Attribute) (context.Context, tracing.Span) {
	if m.Tracer == nil {
		return ctx, tracing.SpanFromContext(context.Background())
	}
	ctx, span := m.Tracer.Start(ctx, name, kind, attrs...)
	return tracing.ContextWithSpan(ctx, span), span
}
