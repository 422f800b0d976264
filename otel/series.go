package otel

import (
	"context"
	"reflect"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcptasks/mcptasks"
)

// This file is which series a manager has before it does anything. A rate is a difference between
// two samples, so it misses all that a counter had counted by its first.

// endings has the failures first, so that they get their series if a provider limits how many there are.
var endings = []mcptasks.Stage{mcptasks.StageFailed, mcptasks.StageToolError, mcptasks.StageCancelled, mcptasks.StageSucceeded}

// storeOperations are the details of [mcptasks.MeasureStore].
var storeOperations = []string{
	"create a task", "read a task", "change a task", "list tasks", "count tasks", "purge tasks", "erase tasks",
	"record a step", "read a journal", "store output", "read output",
	"renew leases", "find the next in line", "announce this process", "list processes", "tell the time",
}

func (in *instruments) startStoreErrors() {
	for _, operation := range storeOperations {
		in.storeErrors.Add(context.Background(), 0, in.with(operationKey.String(operation)))
	}
}

// startTools starts the counters of those of some tools that are new.
func (in *instruments) startTools(tools ...string) {
	ctx := context.Background()
	var fresh []string
	for _, tool := range tools {
		if _, known := in.known.LoadOrStore(tool, nil); !known {
			fresh = append(fresh, tool)
			for _, counter := range []metric.Int64Counter{in.started, in.retries, in.takeovers} {
				counter.Add(ctx, 0, in.with(toolKey.String(tool)))
			}
		}
	}
	for _, stage := range endings {
		for _, tool := range fresh {
			in.ended.Add(ctx, 0, in.with(attributes(mcptasks.Measurement{Kind: mcptasks.MeasureEnd, Tool: tool, Detail: string(stage)})...))
		}
	}
}

// managers counts those that report each namespace to each provider, which has one meter for us.
var managers = struct {
	sync.Mutex
	count map[[2]any]int
}{count: map[[2]any]int{}}

// identify returns the attributes that tell a new manager from the others on its meter.
func identify(meter metric.Meter, namespace string) (attrs []attribute.KeyValue) {
	if namespace != "" {
		attrs = append(attrs, namespaceKey.String(namespace))
	}
	key := [2]any{namespace}
	if reflect.ValueOf(meter).Comparable() {
		key[1] = meter
	}
	managers.Lock()
	defer managers.Unlock()
	if managers.count[key]++; managers.count[key] > 1 {
		attrs = append(attrs, managerKey.Int(managers.count[key]))
	}
	return attrs
}
