package mcptasks

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/mark3labs/mcp-go/tracing"

	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// This file is how a server learns what its tasks do: by events, counters, measurements, the log and spans.

// An Event is a turning point in a task's life; see [WithHook].
type Event struct {
	Kind EventKind
	Task Task
}

// An EventKind says what happened. Later versions may add kinds.
type EventKind string

// The kinds of [Event].
const (
	EventCreated       EventKind = "created"
	EventResumed       EventKind = "resumed" // a worker took the task from the queue
	EventInputRequired EventKind = "input_required"
	EventEnded         EventKind = "ended" // the task's Status says how
)

// WithHook adds a function that learns of each [Event] that this process
// causes. It is called apart from the task, in order for any one task, and
// concurrently for different ones. Its context ends when [Manager.Shutdown] stops
// waiting.
func WithHook(hook func(context.Context, Event)) Option {
	return func(c *config) {
		c.require(hook != nil, "WithHook needs a function, not nil")
		c.hooks = append(c.hooks, func(ctx context.Context, kind repo.Event, t *task.Task, now time.Time) {
			hook(ctx, Event{EventKind(kind), summaryOf(t, now)})
		})
	}
}

// Stats counts what one process has done since [New]. All but Running only grow.
type Stats struct {
	// Created tasks were stored, and Refused ones were not: for a limit, a
	// refusal by the owner or authorize function, a failing store or a shutdown.
	Created, Refused int64
	// Resumed counts the tasks taken from the queue.
	Resumed int64
	// These count the tasks that this process ended.
	Completed, Failed, Cancelled int64
	// ToolErrors counts those of Completed whose result has isError.
	ToolErrors int64
	// Running is how many tasks this process holds now.
	Running int64
	// Requests counts the tasks/* requests answered.
	Requests int64
	// StoreErrors and Panics each have a record in the log.
	StoreErrors, Panics int64
	// DroppedEvents never reached the hooks, which had 100,000 still to finish.
	DroppedEvents int64
}

// A Measurement is something that this process did, for metrics; see [Manager.Measure].
// It holds no ID and no owner.
type Measurement struct {
	// Kind says what it was, and what the other fields mean.
	Kind         MeasurementKind
	Tool, Detail string
	Duration     time.Duration
	// Failed marks a store that failed, and a request that got an error, or a
	// tools/call that got a tool error, whose Code is 0.
	Failed bool
	Code   int
}

// A MeasurementKind says what a [Measurement] is of. Later versions may add kinds.
type MeasurementKind string

// The kinds of [Measurement].
const (
	MeasureStart    MeasurementKind = "start"    // a task of Tool was created
	MeasureEnd      MeasurementKind = "end"      // one ended after Duration, in the Stage that Detail names
	MeasureQueue    MeasurementKind = "queue"    // a worker took one that had been ready for Duration
	MeasureRetry    MeasurementKind = "retry"    // a step failed and will be tried again
	MeasureTakeover MeasurementKind = "takeover" // a task was taken from a process that had stopped
	MeasureStore    MeasurementKind = "store"    // the call of the store that Detail names took Duration
	MeasureRequest  MeasurementKind = "request"  // the method that Detail names took Duration, and was answered with Code
)

// WithLogger replaces [slog.Default]. Requests and events are logged at the debug
// level, faults at the warning and error levels.
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) {
		c.require(logger != nil, "WithLogger needs a logger, not nil")
		c.logger = logger
	}
}

// WithTracing records a span for each tasks/* request, and one for each attempt
// at a task, as a child of the call that made it, with one for each try of a step.
// The propagator reads trace context from headers or _meta, and carries it across a
// restart. Either may be the one that the server uses; the propagator may be nil.
func WithTracing(tracer tracing.Tracer, propagator tracing.Propagator) Option {
	return func(c *config) {
		c.require(tracer != nil, "WithTracing needs a tracer, not nil")
		c.tracer, c.propagator = tracer, cmp.Or(propagator, tracing.NoopPropagator())
	}
}
