package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

// This file is how a dispatcher sets up its River clients, and replaces them.

// These are how often River asks for jobs when it hears of them anyway, when
// it should but does not, and when it has been told not to listen.
const listeningPoll, deafPoll, poolerPoll = 10 * time.Second, time.Second, 50 * time.Millisecond

// A riverSetup is what a River client cannot change while it runs.
type riverSetup struct {
	tools       []string
	poll        time.Duration
	reconnected int64
}

// riverPool returns a small pool with the settings of the application's. River's connections
// need settings of their own, and closing its pool is the one way to end its retries.
func (q *queue) riverPool() (*pgxpool.Pool, error) {
	config := q.db.pool.Config()
	config.MinConns, config.MinIdleConns, config.MaxConns, config.MaxConnIdleTime = 0, 0, 3, 3*listeningPoll
	config.ConnConfig.OnNotification = nil
	if !q.listener.disabled { // a pooler would refuse these, or pass them on to others
		if q.db.strict {
			config.ConnConfig.RuntimeParams["default_transaction_isolation"] = "read committed"
		}
		applications := config.AfterConnect
		config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			if _, err := conn.Exec(ctx, "SET "+dropFrozenClient); err != nil || applications == nil {
				return err
			}
			return applications(ctx, conn)
		}
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

// keepClient replaces the River client when it no longer has the right tools, and when the store's
// listener shows that its connections may be dead. The old one lives on until its calls of Run return.
func (d *dispatcher) keepClient(ctx, chores context.Context) error {
	setup := riverSetup{d.worker.Tools(), listeningPoll, d.db.reconnected.Load()}
	if d.listener.disabled {
		setup.poll = poolerPoll
	} else if d.listener.deaf.Load() {
		setup.poll = deafPoll
	}
	if setup.poll == d.setup.poll && setup.reconnected == d.setup.reconnected && slices.Equal(setup.tools, d.setup.tools) {
		return nil
	}
	d.stopClient()
	d.pool.Reset()
	d.setup, d.renewed = riverSetup{}, time.Time{}
	d.toolKeys = mapped(setup.tools, func(tool string) pgtype.UUID { return toolKey(d.worker.Namespace, tool) })
	if len(setup.tools) > 0 {
		if err := d.publish(chores); err != nil {
			return err
		}
		if err := d.startClient(ctx, chores, setup.poll); err != nil {
			return fmt.Errorf("starting River: %w", err)
		}
	}
	d.setup = setup
	return nil
}

// anyToolArgs lets one River worker have the kinds of many tools. River asks the zero value for
// them as the worker is added, so they are passed in adding. AddWorkerArgs is for River's own use.
type anyToolArgs struct{ taskArgs }

var adding struct {
	sync.Mutex
	kinds []string
}

func (anyToolArgs) KindAliases() []string { return adding.kinds }

func (d *dispatcher) startClient(ctx, starting context.Context, poll time.Duration) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(d.sweeper.finishAbandoned))
	adding.Lock()
	adding.kinds = slices.Compact(mapped(d.toolKeys, func(tool pgtype.UUID) string { return taskArgs{tool: tool}.Kind() }))
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[anyToolArgs]) error {
		d.work(ctx, job)
		return nil
	}))
	adding.Unlock()
	life, stop := context.WithCancel(ctx)
	d.stopClient = stop
	client, err := river.NewClient(riverpgxv5.New(d.pool), &river.Config{
		ID:                     d.name,
		Schema:                 d.db.schema,
		Logger:                 slog.New(riverLog{d.db.logger.Handler(), d.db, life}),
		Workers:                workers,
		Queues:                 map[string]river.QueueConfig{queueName(key(d.worker.Namespace)): {MaxWorkers: d.worker.Concurrency}},
		FetchOnlyKnownKinds:    true,
		FetchCooldown:          time.Millisecond,
		FetchPollInterval:      poll,
		PollOnly:               poll != listeningPoll,
		JobTimeout:             -1,
		LeaderElectionDisabled: true,
	})
	if err != nil {
		return err
	}
	inTime := context.AfterFunc(starting, stop)
	if err = client.Start(life); err == nil {
		d.clients.Go(func() { <-client.Stopped() })
	}
	if !inTime() {
		return starting.Err()
	}
	return err
}

// A riverLog passes on the faults of a River client while that runs.
type riverLog struct {
	slog.Handler
	db   *database
	life context.Context
}

func (l riverLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && l.life.Err() == nil && l.Handler.Enabled(ctx, level)
}

func (l riverLog) Handle(ctx context.Context, record slog.Record) error {
	if !atMostEvery(10, &l.db.warned) {
		return nil
	}
	record.Message = "mcptasks/postgres: River: " + record.Message
	return l.Handler.Handle(ctx, record)
}
