package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

// riverVersion is the version of River's schema that this package's SQL is written
// for. A build with a later River must not raise it: that would take a role that
// may alter tables, and could shut out replicas that have not been rebuilt.
const riverVersion = 8

// runArgs is the job that offers a task to a worker. The database inserts it, and
// deletes it in the transaction that claims or ends the task. From the claim on,
// the task's lease alone says whether its worker lives.
type runArgs struct {
	ID string `json:"id"`
}

func (runArgs) Kind() string { return "mcptasks_run" }

// startRiver works the queue of a bell until ctx ends, and returns a channel that
// is closed once work has returned for the last time.
func (s *Store) startRiver(ctx context.Context, b *bell, concurrency int, work func(*river.Job[runArgs])) (<-chan struct{}, error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[runArgs]) error {
		work(job)
		return nil
	}))
	client, err := river.NewClient(belledDriver{riverpgxv5.New(s.pool), b}, &river.Config{
		Schema:        s.name,
		Logger:        slog.New(&riverLog{Handler: s.logger.Handler(), stopping: ctx.Err}),
		Workers:       workers,
		Queues:        map[string]river.QueueConfig{b.queue: {MaxWorkers: concurrency}},
		JobTimeout:    -1,
		FetchCooldown: time.Millisecond,
		// Every job is rung in.
		FetchPollInterval: time.Hour,
		// No job is scheduled or kept, so a leader would have nothing to do.
		LeaderElectionDisabled: true,
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("postgres: starting River: %w", err)
	}
	return client.Stopped(), nil
}

// A belledDriver is River's own, but listens to a bell.
type belledDriver struct {
	*riverpgxv5.Driver
	bell *bell
}

func (d belledDriver) GetListener(params *riverdriver.GetListenenerParams) riverdriver.Listener {
	d.bell.Listener = d.Driver.GetListener(params)
	return d.bell
}

// A bell tells River that its queue has jobs. Only this process fills that queue,
// so River needs neither to poll nor a connection to listen on. It stands in for
// River's listener, which it keeps, unconnected, for the methods that do not matter.
type bell struct {
	riverdriver.Listener
	queue string
	rung  signal
}

func (*bell) Connect(context.Context) error          { return nil }
func (*bell) Close(context.Context) error            { return nil }
func (*bell) Ping(context.Context) error             { return nil }
func (*bell) Listen(context.Context, string) error   { return nil }
func (*bell) Unlisten(context.Context, string) error { return nil }

func (b *bell) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-b.rung:
	}
	payload, err := json.Marshal(struct {
		Queue string `json:"queue"`
	}{b.queue})
	return &riverdriver.Notification{Topic: "river_insert", Payload: string(payload)}, err
}

// A riverLog passes on River's faults while it runs, and at most one every ten
// seconds: in an outage it reports each failed fetch.
type riverLog struct {
	slog.Handler
	stopping func() error
	last     atomic.Int64 // Unix seconds
}

func (l *riverLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && l.stopping() == nil && l.Handler.Enabled(ctx, level)
}

func (l *riverLog) Handle(ctx context.Context, record slog.Record) error {
	if last, now := l.last.Load(), record.Time.Unix(); now-last < 10 || !l.last.CompareAndSwap(last, now) {
		return nil
	}
	record.Message = "mcptasks/postgres: River: " + record.Message
	return l.Handler.Handle(ctx, record)
}
