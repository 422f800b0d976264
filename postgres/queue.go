package postgres

import (
	"context"
	"encoding/hex"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"
)

// A queue gives each queued task a River job. Each namespace is a River queue and each tool a
// kind of job, so River alone chooses which worker gets which task; see turns and dispatcher.
type queue struct {
	db       *database
	listener *listener
}

// A job is a row of the table queue.
type job struct {
	keys
	namespace, id string
	turn, riverID int64
	offers        int
}

// jobColumns are those of the table queue that scanJob reads.
const jobColumns = `namespace, id, namespace_key, owner_key, tool_key, owner_tool_key, turn, job_id, offers`

func scanJob(row pgx.CollectableRow) (*job, error) {
	j := &job{}
	return j, row.Scan(&j.namespace, &j.id, &j.namespaceKey, &j.ownerKey, &j.toolKey, &j.ownerToolKey, &j.turn, &j.riverID, &j.offers)
}

var jobTable = newTable(0,
	col("namespace", "text", func(j *job) string { return j.namespace }),
	col("id", "text", func(j *job) string { return j.id }),
	col("namespace_key", "uuid", func(j *job) pgtype.UUID { return j.namespaceKey }),
	col("owner_key", "uuid", func(j *job) pgtype.UUID { return j.ownerKey }),
	col("tool_key", "uuid", func(j *job) pgtype.UUID { return j.toolKey }),
	col("owner_tool_key", "uuid", func(j *job) pgtype.UUID { return j.ownerToolKey }),
	col("turn", "bigint", func(j *job) int64 { return j.turn }),
	col("job_id", "bigint", func(j *job) int64 { return j.riverID }),
	col("offers", "integer", func(j *job) int { return j.offers }),
)

// taskArgs are the arguments of a job that offers a task.
type taskArgs struct {
	ID string `json:"id"`
	// Offers counts the jobs that the task has had since it was queued.
	Offers int `json:"offers"`
	tool   pgtype.UUID
}

// Kind is made of a digest, because River restricts the characters and length of a kind.
func (a taskArgs) Kind() string { return hex.EncodeToString(a.tool.Bytes[:8]) }

func queueName(namespace pgtype.UUID) string { return hex.EncodeToString(namespace.Bytes[:8]) }

// inTurn returns the options of a job that has a turn.
func inTurn(namespace pgtype.UUID, turn int64) *river.InsertOpts {
	return &river.InsertOpts{Queue: queueName(namespace), ScheduledAt: time.UnixMicro(turn), MaxAttempts: 1}
}

// client returns a River client that runs no jobs. Without a pool it is for one transaction: one that is
// used again leaves out its notification if it has only just sent one, and then no worker hears of the later job.
func (q *queue) client(pool *pgxpool.Pool) (*river.Client[pgx.Tx], error) {
	// River would keep a job that has a time, even a past one, until its scheduler next runs.
	makeAvailable := river.HookInsertBeginFunc(func(_ context.Context, params *rivertype.JobInsertParams) error {
		params.State = rivertype.JobStateAvailable
		return nil
	})
	return river.NewClient(riverpgxv5.New(pool), &river.Config{
		ID: "mcptasks", Schema: q.db.schema, Logger: slog.New(slog.DiscardHandler), Hooks: []rivertype.Hook{makeAvailable},
	})
}

// These write down the jobs that River has inserted: the first ones of some tasks, or later ones.
const (
	insertRows = `INSERT INTO mcptasks.queue (` + jobColumns + `) SELECT ` + jobColumns + ` FROM {batch}`
	updateRows = `UPDATE mcptasks.queue q SET job_id = r.job_id FROM {batch}, LATERAL (
		SELECT ctid FROM mcptasks.queue WHERE id = r.id AND namespace = r.namespace AND offers = r.offers FOR UPDATE SKIP LOCKED) row
		WHERE q.ctid = row.ctid`
)

// insertJobs has River insert jobs, and adds to last the statement that writes them down.
func (q *queue) insertJobs(ctx context.Context, tx pgx.Tx, last *transaction, statement string, jobs []*job) error {
	if len(jobs) == 0 {
		return nil
	}
	client, err := q.client(nil)
	if err != nil {
		return err
	}
	inserted, err := client.InsertManyTx(ctx, tx, mapped(jobs, func(j *job) river.InsertManyParams {
		return river.InsertManyParams{Args: taskArgs{j.id, j.offers, j.toolKey}, InsertOpts: inTurn(j.namespaceKey, j.turn)}
	}))
	for i, result := range inserted {
		jobs[i].riverID = result.Job.ID
	}
	jobTable.add(last, statement, jobs)
	return err
}

// deleteJobs has River delete jobs. It passes over any that a worker has fetched, and finishes those itself.
func (q *queue) deleteJobs(ctx context.Context, tx pgx.Tx, ids []int64) error {
	client, err := q.client(nil)
	if err == nil && len(ids) > 0 {
		_, err = client.JobDeleteManyTx(ctx, tx, river.NewJobDeleteManyParams().IDs(ids...).First(len(ids)))
	}
	return err
}

// remove takes away the jobs of tasks that tx has taken out of the queue.
func (q *queue) remove(ctx context.Context, tx pgx.Tx, namespace string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	rows, _ := tx.Query(ctx, q.db.sql(`DELETE FROM mcptasks.queue WHERE id = ANY ($2) AND namespace = $1 RETURNING job_id`), namespace, ids)
	riverIDs, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return err
	}
	return q.deleteJobs(ctx, tx, riverIDs)
}

// replace gives rows new jobs with the same turns, and leaves it to last to write that down.
// Only last locks the rows, so a claim never waits for a process that has frozen here.
func (q *queue) replace(ctx context.Context, tx pgx.Tx, last *transaction, jobs []*job) error {
	if err := q.deleteJobs(ctx, tx, mapped(jobs, func(j *job) int64 { return j.riverID })); err != nil {
		return err
	}
	return q.insertJobs(ctx, tx, last, updateRows, jobs)
}

// offerAgain gives new jobs to the rows of the table queue that meet a condition. It first notes
// the offer, so that other workers do not make it too.
func (q *queue) offerAgain(ctx context.Context, where string, args ...any) error {
	for {
		jobs, err := collect(ctx, q.db, scanJob, `UPDATE mcptasks.queue SET offered_at = now(), offers = offers + 1
			WHERE ctid = ANY (ARRAY(SELECT ctid FROM mcptasks.queue WHERE `+where+` LIMIT 256 FOR UPDATE SKIP LOCKED))
			RETURNING `+jobColumns, args...)
		if len(jobs) == 0 {
			return err
		}
		err = q.db.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
			return q.db.beginLong().sendLong(ctx, conn.Conn(), func(tx pgx.Tx, last *transaction) error {
				return q.replace(ctx, tx, last, jobs)
			})
		})
		if err != nil || len(jobs) < 256 {
			return err
		}
	}
}
