package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/mcptasks/mcptasks"
)

const (
	fetchCooldown = 5 * time.Millisecond
	fetchInterval = 50 * time.Millisecond

	firstBackOff = 25 * time.Millisecond
	// maxBackOff is under five seconds, past which River leaves a snoozed job
	// to a scheduler that only a leader runs.
	maxBackOff = 4 * time.Second

	// rescueTimeout gives up on a server that has vanished, as in a fail-over,
	// which TCP alone takes many minutes to do.
	rescueTimeout = 5 * time.Second
)

// runArgs is the job that offers a task to a worker. The database inserts it in
// the transaction that queues the task, and deletes it in the one that claims or
// ends it. From the claim on, the task's lease alone says whether its worker
// lives, so a dead worker leaves no job behind.
type runArgs struct {
	ID string `json:"id"`
}

func (runArgs) Kind() string { return "mcptasks_run" }

// Dispatch implements [mcptasks.Dispatcher] with a River client, which runs at
// most 10,000 tasks at once whatever w.Concurrency allows.
func (s *Store) Dispatch(ctx context.Context, w mcptasks.Worker) error {
	queue, workers := namespaceKey(w.Namespace), river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[runArgs]) error {
		w.Run(job.Args.ID)
		// The job is gone unless the task is still queued, so only then has this an effect.
		return river.JobSnooze(backOff(job.Metadata))
	}))
	client, err := river.NewClient(riverpgxv5.New(s.pool), &river.Config{
		Schema:            s.schema,
		Logger:            slog.New(&riverLog{Handler: s.logger.Handler(), stopping: ctx.Err}),
		Workers:           workers,
		Queues:            map[string]river.QueueConfig{queue: {MaxWorkers: min(w.Concurrency, river.QueueNumWorkersMax)}},
		JobTimeout:        -1,
		FetchCooldown:     fetchCooldown,
		FetchPollInterval: fetchInterval,
		// River would listen on a second connection.
		PollOnly: true,
		// No job is scheduled or kept, so a leader would have nothing to do.
		LeaderElectionDisabled: true,
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err != nil {
		return fmt.Errorf("postgres: starting River: %w", err)
	}

	for sleep(ctx, min(w.Lease/2, time.Second)) {
		if err := s.rescue(ctx, queue, w.Lease); err != nil && ctx.Err() == nil {
			s.logger.WarnContext(ctx, "mcptasks/postgres: cannot rescue abandoned jobs", "error", err)
		}
	}
	<-client.Stopped()
	return ctx.Err()
}

// backOff doubles with each time that a job has been declined.
func backOff(metadata []byte) time.Duration {
	var job struct {
		Snoozes uint `json:"snoozes"`
	}
	if json.Unmarshal(metadata, &job) != nil {
		return maxBackOff
	}
	return min(firstBackOff<<min(job.Snoozes, 10), maxBackOff)
}

// rescue offers again the jobs that were fetched a lease ago and are still
// there: their process died before it claimed them, or could not give them back.
// A snooze is timed by its worker's clock, so it also recalls those put too far off.
func (s *Store) rescue(ctx context.Context, queue string, lease time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, rescueTimeout)
	defer cancel()
	_, err := s.pool.Exec(ctx, s.sql(`
		UPDATE mcptasks.river_job SET state = 'available', attempt = 0, scheduled_at = now(), finalized_at = NULL
		WHERE id = ANY (ARRAY(
			SELECT id FROM mcptasks.river_job
			WHERE queue = $1 AND (
				state IN ('running', 'retryable', 'scheduled', 'discarded') AND attempted_at < now() - $2::interval
				OR state = 'available' AND priority = 1 AND scheduled_at > now() + $3::interval)
			FOR UPDATE SKIP LOCKED))`), queue, interval(lease), interval(2*maxBackOff))
	return err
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
