// Package otel reports what a [mcptasks.Manager] does as OpenTelemetry metrics.
//
//	mcptasks.task.started          counter    tasks created, by tool
//	mcptasks.task.ended            counter    tasks ended, by tool, stage and error
//	mcptasks.task.duration         histogram  the time from their creation, by the same
//	mcptasks.task.queue.duration   histogram  how long a task was ready before a worker took it, by tool
//	mcptasks.task.takeovers        counter    tasks taken from a process that had stopped, by tool
//	mcptasks.step.retries          counter    failures of a step that will be tried again, by tool
//	mcptasks.tasks                 gauge      tasks in the store now, by tool and stage
//	mcptasks.store.duration        histogram  calls of the store, by mcptasks.store.operation and error
//	mcptasks.store.errors          counter    those that failed, by mcptasks.store.operation
//	mcp.server.operation.duration  histogram  tasks/* requests, and each tools/call that may become a task
//
// The tool is gen_ai.tool.name, the stage mcptasks.task.stage, and the error error.type.
// The last metric follows the semantic conventions for MCP. It has mcp.method.name, for a
// call also the tool and gen_ai.operation.name, and for a JSON-RPC error
// rpc.response.status_code. It has error.type unless the mistake was the client's.
//
// The gauge is read from the store, so every replica reports the same: take the
// maximum over replicas. The others count what one process did: take the sum. Counters
// start at 0, so that a rate sees their first rise. No attribute holds a task's ID or
// owner. Spans come from [mcptasks.WithTracing].
//
// The metrics of a manager with a namespace have that as mcptasks.namespace. If several
// managers with the same namespace report to one provider, those after the first have
// mcptasks.manager, which counts from 2.
package otel

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcptasks/mcptasks"
)

// The semantic conventions for MCP name the first five.
const (
	methodKey    = attribute.Key("mcp.method.name")
	toolKey      = attribute.Key("gen_ai.tool.name")
	genAIKey     = attribute.Key("gen_ai.operation.name")
	errorKey     = attribute.Key("error.type")
	codeKey      = attribute.Key("rpc.response.status_code")
	stageKey     = attribute.Key("mcptasks.task.stage")
	operationKey = attribute.Key("mcptasks.store.operation")
	namespaceKey = attribute.Key("mcptasks.namespace")
	managerKey   = attribute.Key("mcptasks.manager")
)

// clientMistakes are the codes that the conventions do not hold against a server.
var clientMistakes = []int{mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.METHOD_NOT_FOUND, mcp.INVALID_PARAMS, mcp.RESOURCE_NOT_FOUND}

// Bucket boundaries, in seconds. The conventions give those of requests.
var (
	requestBuckets = []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300}
	taskBuckets    = []float64{0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 900, 3600, 4 * 3600, 24 * 3600}
	storeBuckets   = []float64{0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10}
)

// requestDescription is the conventions' own, since other instrumentation may report the same metric.
const requestDescription = "MCP request or notification duration as observed on the receiver from the time it was received until the result or ack is sent."

// Instrument reports the metrics of tasks to provider from now on. Call it once for
// each manager, before it serves.
func Instrument(tasks *mcptasks.Manager, provider metric.MeterProvider) error {
	if tasks == nil || provider == nil {
		return errors.New("otel: Instrument needs a manager and a meter provider, not nil")
	}
	meter := provider.Meter("github.com/mcptasks/mcptasks/otel")
	in, err := newInstruments(meter)
	if err != nil {
		return err
	}
	in.manager = identify(meter, tasks.Info().Namespace)
	if err := observeStages(meter, tasks, in); err != nil {
		return err
	}
	in.startStoreErrors()
	tasks.Measure(in.record)
	return nil
}

// instruments turn a manager's measurements into metrics. They may be used concurrently.
type instruments struct {
	started, ended, takeovers, retries, storeErrors metric.Int64Counter
	duration, queue, store, request                 metric.Float64Histogram
	// manager tells this manager's series from those of others.
	manager []attribute.KeyValue
	// known holds the tools whose counters have been started.
	known sync.Map
}

func newInstruments(meter metric.Meter) (*instruments, error) {
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name string, buckets []float64, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	in := &instruments{
		started:     counter("mcptasks.task.started", "{task}", "Tasks created."),
		ended:       counter("mcptasks.task.ended", "{task}", "Tasks ended."),
		takeovers:   counter("mcptasks.task.takeovers", "{task}", "Tasks taken from a process that had stopped."),
		retries:     counter("mcptasks.step.retries", "{retry}", "Failures of a step that will be tried again."),
		storeErrors: counter("mcptasks.store.errors", "{error}", "Calls of the task store that failed."),
		duration:    seconds("mcptasks.task.duration", taskBuckets, "Time from a task's creation to its end."),
		queue:       seconds("mcptasks.task.queue.duration", taskBuckets, "Time for which a task was ready before a worker took it."),
		store:       seconds("mcptasks.store.duration", storeBuckets, "Duration of a call of the task store."),
		request:     seconds("mcp.server.operation.duration", requestBuckets, requestDescription),
	}
	return in, errors.Join(errs...)
}

func (in *instruments) with(attrs ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(attrs, in.manager...)...))
}

func (in *instruments) record(m mcptasks.Measurement) {
	ctx, seconds := context.Background(), max(m.Duration, 0).Seconds() // replicas' clocks may differ
	attrs := in.with(attributes(m)...)
	switch m.Kind {
	case mcptasks.MeasureStart:
		in.startTools(m.Tool) // it may be new, or belong to a session
		in.started.Add(ctx, 1, attrs)
	case mcptasks.MeasureEnd:
		in.ended.Add(ctx, 1, attrs)
		in.duration.Record(ctx, seconds, attrs)
	case mcptasks.MeasureQueue:
		in.queue.Record(ctx, seconds, attrs)
	case mcptasks.MeasureRetry:
		in.retries.Add(ctx, 1, attrs)
	case mcptasks.MeasureTakeover:
		in.takeovers.Add(ctx, 1, attrs)
	case mcptasks.MeasureRequest:
		in.request.Record(ctx, seconds, attrs)
	case mcptasks.MeasureStore:
		in.store.Record(ctx, seconds, attrs)
		if m.Failed {
			in.storeErrors.Add(ctx, 1, in.with(operationKey.String(m.Detail)))
		}
	}
}

func attributes(m mcptasks.Measurement) (attrs []attribute.KeyValue) {
	if m.Tool != "" {
		attrs = append(attrs, toolKey.String(m.Tool))
	}
	var failure string
	switch m.Kind {
	case mcptasks.MeasureEnd:
		attrs = append(attrs, stageKey.String(m.Detail))
		if mcptasks.Stage(m.Detail) != mcptasks.StageSucceeded {
			failure = m.Detail
		}
	case mcptasks.MeasureStore:
		attrs = append(attrs, operationKey.String(m.Detail))
		if m.Failed {
			failure = "_OTHER"
		}
	case mcptasks.MeasureRequest:
		attrs = append(attrs, methodKey.String(m.Detail))
		if m.Detail == string(mcp.MethodToolsCall) {
			attrs = append(attrs, genAIKey.String("execute_tool"))
		}
		if m.Code != 0 {
			attrs = append(attrs, codeKey.String(strconv.Itoa(m.Code)))
		}
		switch {
		case m.Failed && m.Code == 0:
			failure = "tool_error"
		case m.Failed && !slices.Contains(clientMistakes, m.Code):
			failure = strconv.Itoa(m.Code)
		}
	}
	if failure != "" {
		attrs = append(attrs, errorKey.String(failure))
	}
	return attrs
}
