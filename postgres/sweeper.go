package postgres

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"
)

// A sweeper deletes the jobs that are done with, for one dispatcher.
type sweeper struct {
	db     *database
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
	// owed is how many more sweeps the last job needs.
	owed atomic.Int32
	// swept belongs to the goroutine of Dispatch.
	swept time.Time
}

// jobFinished asks for two sweeps, because River reports a job a little late.
func (s *sweeper) jobFinished() { s.owed.Store(2) }

// sweepIfDue sweeps once a second while there is work.
func (s *sweeper) sweepIfDue(ctx context.Context) error {
	if s.owed.Load() == 0 || time.Since(s.swept) < time.Second {
		return nil
	}
	s.owed.Add(-1)
	s.swept = time.Now()
	return s.sweep(ctx)
}

func (s *sweeper) sweep(ctx context.Context) error {
	const page = 1000
	finished := river.NewJobDeleteManyParams().States(rivertype.JobStateCompleted, rivertype.JobStateCancelled, rivertype.JobStateDiscarded)
	for {
		deleted, err := s.client.JobDeleteMany(ctx, finished.First(page))
		if err != nil || len(deleted.Jobs) < page {
			return err
		}
	}
}

// sweepAfterOthers also clears away the jobs that dead workers have left. River lets only a job
// finish those that seem to be running, so if there are any, and the worker has room, it inserts one that does.
func (s *sweeper) sweepAfterOthers(ctx context.Context, namespace string, hasRoom bool) error {
	jobs, err := s.client.JobList(ctx, s.abandoned().First(1))
	if err == nil && len(jobs.Jobs) > 0 && hasRoom {
		_, err = s.client.Insert(ctx, finishAbandonedArgs{}, inTurn(key(namespace), 0))
	}
	return errors.Join(err, s.sweep(ctx))
}

// abandoned selects the jobs that were fetched by workers which have since been forgotten.
func (s *sweeper) abandoned() *river.JobListParams {
	return river.NewJobListParams().States(rivertype.JobStateRunning).
		Where(s.db.sql(`NOT attempted_by && ARRAY(SELECT name FROM mcptasks.workers WHERE expires_at > now())`))
}

type finishAbandonedArgs struct{}

func (finishAbandonedArgs) Kind() string { return "finish_abandoned" }

func (s *sweeper) finishAbandoned(ctx context.Context, _ *river.Job[finishAbandonedArgs]) error {
	defer s.jobFinished()
	for {
		jobs, err := s.client.JobList(ctx, s.abandoned())
		if err != nil || len(jobs.Jobs) == 0 {
			return err
		}
		err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: "BEGIN; SET LOCAL " + endIdleTransaction}, func(tx pgx.Tx) error {
			for _, job := range jobs.Jobs {
				_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, &river.Job[taskArgs]{JobRow: job})
				if err != nil && !errors.Is(err, river.ErrNotFound) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}
