package postgres

import (
	"context"
	"encoding/hex"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/mcptasks/mcptasks/driver"
)

// A queue gives each queued task a River job. Each namespace is a River queue and each tool a
// kind of job, so River alone chooses which worker gets which task; see dispatcher.
//
// River hands out jobs in the order of their scheduled times. A job's is not a real time but its
// turn, counted in microseconds from 1970. An owner's first task gets the turn after the one
// that is being served, and each further task the turn after that owner's last. So a backlog
// stretches into later turns, and the tasks of other owners fall in between. This is known as
// start-time fair queueing.
type queue struct {
	db       *database
	listener *listener
	// driver has no pool, and is only given transactions.
	driver *riverpgxv5.Driver
}

// A job is a row of the table queue.
type job struct {
	namespace, id                                 string
	namespaceKey, ownerKey, toolKey, ownerToolKey pgtype.UUID
	turn, riverID                                 int64
	offers                                        int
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

// client returns a River client for one transaction. One that is used again leaves out its
// notification if it has only just sent one, and then no worker hears of the later job.
func (q *queue) client(driver *riverpgxv5.Driver) (*river.Client[pgx.Tx], error) {
	// River would keep a job that has a time, even a past one, until its scheduler next runs.
	makeAvailable := river.HookInsertBeginFunc(func(_ context.Context, params *rivertype.JobInsertParams) error {
		params.State = rivertype.JobStateAvailable
		return nil
	})
	return river.NewClient(driver, &river.Config{
		ID: "mcptasks", Schema: q.db.schema, Logger: slog.New(slog.DiscardHandler), Hooks: []rivertype.Hook{makeAvailable},
	})
}

// insertJobs has River insert jobs, and notes their IDs in them.
func (q *queue) insertJobs(ctx context.Context, tx pgx.Tx, jobs []*job) error {
	client, err := q.client(q.driver)
	if err != nil {
		return err
	}
	inserted, err := client.InsertManyTx(ctx, tx, mapped(jobs, func(j *job) river.InsertManyParams {
		return river.InsertManyParams{Args: taskArgs{j.id, j.offers, j.toolKey}, InsertOpts: inTurn(j.namespaceKey, j.turn)}
	}))
	for i, result := range inserted {
		jobs[i].riverID = result.Job.ID
	}
	return err
}

// deleteJobs has River delete jobs. It passes over any that a worker has fetched, and finishes those itself.
func (q *queue) deleteJobs(ctx context.Context, tx pgx.Tx, ids []int64) error {
	client, err := q.client(q.driver)
	if err == nil && len(ids) > 0 {
		_, err = client.JobDeleteManyTx(ctx, tx, river.NewJobDeleteManyParams().IDs(ids...).First(len(ids)))
	}
	return err
}

// add gives jobs to tasks that tx has queued, and leaves it to last to add their rows.
func (q *queue) add(ctx context.Context, tx pgx.Tx, last *transaction, jobs []*job) error {
	if len(jobs) == 0 {
		return nil
	}
	err := q.insertJobs(ctx, tx, jobs)
	jobTable.add(last, `INSERT INTO mcptasks.queue (`+jobColumns+`) SELECT `+jobColumns+` FROM {batch}`, jobs)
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
	err := q.insertJobs(ctx, tx, jobs)
	jobTable.add(last, `UPDATE mcptasks.queue q SET job_id = r.job_id FROM {batch}, LATERAL (
		SELECT ctid FROM mcptasks.queue WHERE id = r.id AND namespace = r.namespace AND offers = r.offers FOR UPDATE SKIP LOCKED) row
		WHERE q.ctid = row.ctid`, jobs)
	return err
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
			results, last := conn.Conn().SendBatch(ctx, &q.db.beginLong().Batch), &transaction{db: q.db}
			if err := results.Close(); err != nil {
				return err
			}
			if err := q.replace(ctx, results.Tx(), last, jobs); err != nil {
				return err
			}
			return last.finishLong(ctx, conn.Conn())
		})
		if err != nil || len(jobs) < 256 {
			return err
		}
	}
}

// turns has the next turn of each owner and tool in a batch, by their key.
type turns map[pgtype.UUID]*turn

type turn struct{ last, stride int64 }

var turnTable = newTable(1, countColumns[1:4]...)

// This returns, for each owner and tool, the later of the turn being served and the owner's last.
//
// The turn being served is the lowest of the tool's. If the tool has none, it is the lowest of the
// namespace's, or where the workers that have the tool have got to, since workers with other tools
// advance at another pace. The same goes if all those workers have the tool of the namespace's first
// task too, since the tool's lowest may then be far ahead of them, as when a backlog has been cancelled.
// Turns only rise, even when the queue is empty, so River's jobs lie in its table in about the order
// in which it reads them, and no search here goes back over the turns reached.
//
// It also counts the other tools among the owner's next tasks. The owner's turns are that much
// further apart, so that spreading a backlog over many tools gains nothing.
const readLastTurns = `
	WITH workers AS NOT MATERIALIZED (
		SELECT turn, tool_keys FROM mcptasks.workers WHERE namespace_key = $1 AND expires_at > now()
	), before AS MATERIALIZED (
		SELECT coalesce((SELECT turn FROM mcptasks.turns_reached WHERE namespace_key = $1 ORDER BY 1 DESC LIMIT 1), 0) AS reached
	), head AS MATERIALIZED (
		SELECT coalesce(turn, greatest(reached + 1, (SELECT max(turn) FROM workers))) AS lowest, tool_key AS first_tool FROM before
		LEFT JOIN LATERAL (SELECT turn, tool_key FROM mcptasks.queue WHERE namespace_key = $1 AND turn >= reached ORDER BY 1 LIMIT 1) q ON true
	), noted AS (
		INSERT INTO mcptasks.turns_reached (namespace_key, turn) SELECT $1, lowest FROM head, before WHERE lowest > reached
	)
	SELECT n, greatest(
		(SELECT CASE WHEN of_tool IS NULL OR have_first THEN least(of_tool, greatest(lowest, of_workers)) ELSE of_tool END FROM
			(SELECT (SELECT turn FROM mcptasks.queue WHERE tool_key = r.tool_key AND turn >= lowest ORDER BY 1 LIMIT 1) OFFSET 0) t (of_tool),
			(SELECT max(turn), bool_and(first_tool = ANY (tool_keys)) FROM workers WHERE r.tool_key = ANY (tool_keys)) w (of_workers, have_first)),
		(SELECT turn FROM mcptasks.queue WHERE owner_tool_key = r.owner_tool_key AND turn >= lowest ORDER BY 1 DESC LIMIT 1)
	), (
		SELECT count(DISTINCT tool_key) FILTER (WHERE tool_key <> r.tool_key)
		FROM (SELECT tool_key FROM mcptasks.queue WHERE owner_key = r.owner_key AND turn >= lowest ORDER BY turn LIMIT 100) next_tasks
	) FROM {batch}, head`

// readTurns adds the statement that fills in the turns for the tasks that a batch queues.
func readTurns(t *transaction, batch []*write) turns {
	all := turns{}
	firsts := slices.DeleteFunc(slices.Clone(batch), func(r *write) bool {
		if r.Phase != driver.PhaseQueued || all[r.ownerToolKey] != nil {
			return true
		}
		all[r.ownerToolKey] = &turn{}
		return false
	})
	if len(firsts) > 0 {
		var n, last, otherTools int64
		turnTable.add(t, readLastTurns, firsts, firsts[0].namespaceKey).
			each([]any{&n, &last, &otherTools}, func() { *all[firsts[n-1].ownerToolKey] = turn{last, 1 + otherTools} })
	}
	return all
}

// next returns the job for a task.
func (all turns) next(r *write) *job {
	t := all[r.ownerToolKey]
	t.last += t.stride
	return &job{
		namespace: r.Namespace, id: r.ID, turn: t.last, offers: 1,
		namespaceKey: r.namespaceKey, ownerKey: r.ownerKey, toolKey: r.toolKey, ownerToolKey: r.ownerToolKey,
	}
}
