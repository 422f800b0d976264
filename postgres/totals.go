package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcptasks/mcptasks/driver"
)

// totals reads what the store knows of many records at once, and deletes records.
type totals struct{ db *database }

// These turn rows of the table changes into what they add to the sums.
const (
	stageSteps = `LATERAL (VALUES (left_stage, -1), (entered_stage, 1)) step (stage, tasks) WHERE stage IS NOT NULL`
	endMinute  = `date_bin('1 minute', ended_at, 'epoch')`
)

// Counts implements [driver.Store].
func (s *totals) Counts(ctx context.Context, namespace string) ([]driver.Count, error) {
	counts, err := collect(ctx, s.db, pgx.RowToStructByNameLax[driver.Count], `SELECT tool, stage, sum(tasks)::bigint AS tasks FROM (
			SELECT namespace_key, tool, stage, tasks FROM mcptasks.stage_sums
			UNION ALL
			SELECT namespace_key, tool, stage, tasks FROM mcptasks.changes, `+stageSteps+`) c
		WHERE namespace_key = $1 GROUP BY 1, 2 HAVING sum(tasks) > 0`, key(namespace))
	return counts, failure("counting tasks", err)
}

// Endings implements [driver.Store].
func (s *totals) Endings(ctx context.Context, namespace string, since time.Time) ([]driver.Count, error) {
	counts, err := collect(ctx, s.db, pgx.RowToStructByName[driver.Count], `SELECT tool, stage, minute, sum(tasks)::bigint AS tasks FROM (
			SELECT namespace_key, tool, stage, minute, tasks FROM mcptasks.ending_sums
			UNION ALL
			SELECT namespace_key, tool, entered_stage, `+endMinute+`, 1 FROM mcptasks.changes) e
		WHERE namespace_key = $1 AND minute >= greatest(date_bin('1 minute', $2::timestamptz, 'epoch'), now() - interval '24 hours')
		GROUP BY 1, 2, 3`, key(namespace), since)
	return counts, failure("counting endings", err)
}

// Usage implements [driver.Store]. It counts bytes before the database compresses them.
func (s *totals) Usage(ctx context.Context, namespace, owner string) (int64, error) {
	sums, err := collect(ctx, s.db, pgx.RowTo[int64], `SELECT coalesce(sum(bytes), 0)::bigint FROM (
			SELECT owner_key, bytes FROM mcptasks.byte_sums UNION ALL SELECT owner_key, bytes FROM mcptasks.changes) b
		WHERE owner_key = $1`, ownerKey(namespace, owner))
	if err != nil {
		return 0, failure("measuring an owner's tasks", err)
	}
	return sums[0], nil
}

// changesPerSum keeps each statement well within any timeout, however many changes there are.
const changesPerSum = 10_000

// sumChanges moves up to $1 changes into the sums, unless another process is doing so.
// It returns how many it moved, and the owners who seem to have nothing left.
const sumChanges = `
	WITH moved AS (
		DELETE FROM mcptasks.changes WHERE (SELECT pg_try_advisory_xact_lock('mcptasks.changes'::regclass::oid::integer, 0))
			AND ctid = ANY (ARRAY(SELECT ctid FROM mcptasks.changes LIMIT $1)) RETURNING *
	), stages AS (
		INSERT INTO mcptasks.stage_sums AS s (namespace_key, tool, stage, tasks)
		SELECT namespace_key, tool, stage, sum(tasks) FROM moved, ` + stageSteps + ` GROUP BY 1, 2, 3 HAVING sum(tasks) <> 0
		ON CONFLICT (namespace_key, tool, stage) DO UPDATE SET tasks = s.tasks + excluded.tasks
	), endings AS (
		INSERT INTO mcptasks.ending_sums AS s (namespace_key, tool, stage, minute, tasks)
		SELECT namespace_key, tool, entered_stage, ` + endMinute + `, count(*) FROM moved WHERE ended_at IS NOT NULL GROUP BY 1, 2, 3, 4
		ON CONFLICT (minute, namespace_key, tool, stage) DO UPDATE SET tasks = s.tasks + excluded.tasks
	), bytes AS (
		INSERT INTO mcptasks.byte_sums AS s (owner_key, bytes) SELECT owner_key, sum(bytes) FROM moved GROUP BY 1
		ON CONFLICT (owner_key) DO UPDATE SET bytes = s.bytes + excluded.bytes RETURNING owner_key, bytes
	)
	SELECT (SELECT count(*) FROM moved), coalesce(array_agg(owner_key) FILTER (WHERE bytes = 0), '{}') FROM bytes`

// deleteUnlocked is a statement that deletes some rows of a table, and waits for none.
func deleteUnlocked(table, where string) string {
	return `DELETE FROM mcptasks.` + table + ` WHERE ctid = ANY (ARRAY(SELECT ctid FROM mcptasks.` + table + ` WHERE ` + where + ` FOR UPDATE SKIP LOCKED))`
}

// Purge implements [driver.Store]. It also keeps the counts up to date and their tables small.
func (s *totals) Purge(ctx context.Context, limit int) (purged int, err error) {
	var emptyOwners, some []pgtype.UUID
	var changed bool
	for moved := changesPerSum; moved == changesPerSum; changed = changed || moved > 0 {
		t := s.db.begin()
		t.add(sumChanges, changesPerSum).each([]any{&moved, &some}, func() { emptyOwners = append(emptyOwners, some...) })
		t.add(deleteUnlocked("tasks", `expires_at <= now() ORDER BY expires_at LIMIT $1`), limit-purged).Exec(func(tag pgconn.CommandTag) error {
			purged += int(tag.RowsAffected())
			return nil
		})
		if err := t.send(ctx); err != nil {
			return purged, failure("purging tasks", err)
		}
	}
	if !changed {
		return purged, nil
	}

	t := s.db.begin()
	t.add(deleteUnlocked("byte_sums", `owner_key = ANY ($1) AND bytes = 0`), emptyOwners)
	t.add(deleteUnlocked("quotas", `key = ANY ($1) AND used = 0`), emptyOwners)
	t.add(deleteUnlocked("places", `wanted = 0 AND taken = 0 AND turn IS NOT NULL AND changed_at < now() - $1::interval`), 2*lineLife)
	t.add(deleteUnlocked("turns_reached r", `turn < (SELECT turn FROM mcptasks.turns_reached WHERE namespace_key = r.namespace_key ORDER BY 1 DESC LIMIT 1)`))
	t.add(deleteUnlocked("stage_sums", `tasks = 0`))
	t.add(deleteUnlocked("ending_sums", `minute < now() - interval '24 hours'`))
	t.add(deleteUnlocked("processes", `expires_at < now()`))
	t.add(deleteUnlocked("workers", `expires_at < now()`))
	return purged, failure("purging counts", t.send(ctx))
}

// Erase implements [driver.Store]. The rows' bytes stay in the database's
// files until vacuum has run and their space is used again, and in its WAL and backups.
func (s *totals) Erase(ctx context.Context, namespace string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	t := s.db.begin()
	t.add(`DELETE FROM mcptasks.tasks WHERE id = ANY ($2) AND namespace = $1 AND phase = 'ended'`, namespace, slices.Clone(ids))
	return failure("erasing tasks", t.commit(ctx))
}

// Announce implements [driver.Store].
func (s *totals) Announce(ctx context.Context, namespace string, p driver.Process, ttl time.Duration) error {
	err := s.db.exec(ctx, `INSERT INTO mcptasks.processes (namespace_key, name, tools, expires_at)
		VALUES ($1, $2, coalesce($3::text[], '{}'), now() + $4::interval)
		ON CONFLICT (namespace_key, name) DO UPDATE SET tools = excluded.tools, expires_at = excluded.expires_at`,
		key(namespace), p.Name, p.Tools, ttl)
	return failure("announcing a process", err)
}

// Processes implements [driver.Store].
func (s *totals) Processes(ctx context.Context, namespace string) ([]driver.Process, error) {
	processes, err := collect(ctx, s.db, pgx.RowToStructByPos[driver.Process],
		`SELECT name, nullif(tools, '{}') FROM mcptasks.processes WHERE namespace_key = $1 AND expires_at > now()`, key(namespace))
	return processes, failure("listing processes", err)
}
