package otel

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/mcptasks/mcptasks"
)

// countTimeout is well within the 10 s that Prometheus gives a whole scrape by default.
const countTimeout = 3 * time.Second

// A census asks the store how many tasks are in each stage, at each collection.
// Several readers may collect at once.
type census struct {
	tasks *mcptasks.Manager
	in    *instruments
	gauge metric.Int64ObservableGauge

	mu sync.Mutex
	// seen keeps each series, so that one that has emptied reads 0 and not its last value.
	seen map[series]bool
}

type series struct {
	tool  string
	stage mcptasks.Stage
}

func observeStages(meter metric.Meter, tasks *mcptasks.Manager, in *instruments) error {
	gauge, err := meter.Int64ObservableGauge("mcptasks.tasks", metric.WithUnit("{task}"),
		metric.WithDescription("Tasks in the store, over all replicas."))
	if err != nil {
		return err
	}
	// A callback that came with the gauge would be dropped if another manager had made that before.
	c := &census{tasks: tasks, in: in, gauge: gauge, seen: map[series]bool{}}
	_, err = meter.RegisterCallback(c.observe, gauge)
	return err
}

func (c *census) observe(ctx context.Context, observer metric.Observer) error {
	c.in.startTools(c.tasks.Info().Tools...)
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	counts, err := c.tasks.Counts(ctx)
	if err != nil {
		// An error would cost a periodic reader its whole export, with the metrics
		// that show the store to be down. The manager has logged it.
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := map[series]int64{}
	for _, count := range counts {
		s := series{count.Tool, count.Stage}
		now[s], c.seen[s] = int64(count.Tasks), true
		c.in.startTools(count.Tool) // this process may come to end the tasks of another's tool
	}
	for s := range c.seen {
		observer.ObserveInt64(c.gauge, now[s], c.in.with(toolKey.String(s.tool), stageKey.String(string(s.stage))))
	}
	return nil
}
