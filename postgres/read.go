package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcptasks/mcptasks"
)

const (
	// columns are those that scanRecord reads.
	columns = `id, namespace, owner, tool, phase, epoch, version, status, message, progress, total, created_at, updated_at,
		CASE phase WHEN 'held' THEN mcptasks.lease_end(id, namespace) ELSE due_at END, retention_ns, state`
	unexpired = `(phase = 'ended' AND due_at <= now()) IS NOT TRUE`

	readTask = `SELECT ` + columns + `, outcome, clock_timestamp() FROM mcptasks.find_task($1, $2) WHERE ` + unexpired
	// readJournal gives a task without entries one row that is not an entry.
	readJournal = `SELECT position IS NOT NULL, entry FROM mcptasks.tasks t
		LEFT JOIN mcptasks.journal j ON j.id = t.id AND j.namespace = t.namespace AND position > $3::bigint
		WHERE t.id = $1 AND t.namespace = $2 AND ` + unexpired + ` ORDER BY position`
)

// scanRecord reads columns into r, and any that follow them into more.
func scanRecord(row pgx.Row, r *mcptasks.Record, more ...any) error {
	var due pgtype.Timestamptz
	err := row.Scan(append([]any{
		&r.ID, &r.Namespace, &r.Owner, &r.Tool, (*string)(&r.Phase), &r.Epoch, &r.Version, (*string)(&r.Status), &r.Message,
		&r.Progress, &r.Total, &r.CreatedAt, &r.UpdatedAt, &due, (*int64)(&r.Retention), &r.State,
	}, more...)...)
	r.DueAt = due.Time
	return err
}

// Get implements [mcptasks.Store].
func (s *Store) Get(ctx context.Context, namespace, id string) (rec mcptasks.Record, err error) {
	err = s.inTurn(ctx, func() error {
		rec, _, err = s.read(ctx, namespace, id)
		return err
	})
	return rec, err
}

// read returns a record and the database's time.
func (s *Store) read(ctx context.Context, namespace, id string) (rec mcptasks.Record, now time.Time, err error) {
	err = scanRecord(s.pool.QueryRow(ctx, s.sql(readTask), id, namespace), &rec, &rec.Outcome, &now)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return mcptasks.Record{}, now, mcptasks.ErrNotFound
	case err != nil:
		return mcptasks.Record{}, now, fmt.Errorf("postgres: reading a task: %w", err)
	}
	return rec, now, nil
}

// Journal implements [mcptasks.Store].
func (s *Store) Journal(ctx context.Context, namespace, id string, skip int) ([][]byte, error) {
	var (
		journal        [][]byte
		found, isEntry bool
		entry          []byte
	)
	err := s.inTurn(ctx, func() error {
		rows, _ := s.pool.Query(ctx, s.sql(readJournal), s.replan, id, namespace, skip)
		_, err := pgx.ForEachRow(rows, []any{&isEntry, &entry}, func() error {
			if found = true; isEntry {
				journal = append(journal, entry)
			}
			return nil
		})
		return err
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("postgres: reading a journal: %w", err)
	case !found:
		return nil, mcptasks.ErrNotFound
	}
	return journal, nil
}

// List implements [mcptasks.Store].
func (s *Store) List(ctx context.Context, q mcptasks.Query) ([]mcptasks.Record, error) {
	statement, args := listStatement(q)
	var page []mcptasks.Record
	err := s.inTurn(ctx, func() (err error) {
		rows, _ := s.pool.Query(ctx, s.sql(statement), append([]any{s.replan}, args...)...)
		page, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (rec mcptasks.Record, err error) {
			err = scanRecord(row, &rec)
			return rec, err
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("postgres: listing tasks: %w", err)
	}
	return page, nil
}

// listStatement spells out only the conditions that q has, so that each shape
// of query is planned for its own index.
func listStatement(q mcptasks.Query) (statement string, args []any) {
	param := func(value any) string {
		args = append(args, value)
		return "$" + strconv.Itoa(len(args))
	}

	from, where := "mcptasks.tasks", unexpired
	switch {
	case q.Due:
		// OFFSET 0 keeps the planner from walking every task in order to find the few that are due.
		from = `(SELECT * FROM mcptasks.tasks
				WHERE namespace_key = ` + param(namespaceKey(q.Namespace)) + ` AND phase <> 'ended' AND due_at <= now()
			UNION ALL
			SELECT t.* FROM mcptasks.leases l,
				LATERAL (SELECT * FROM mcptasks.tasks WHERE id = l.id AND namespace = l.namespace OFFSET 0) t
				WHERE l.due_at <= now() AND l.namespace = ` + param(q.Namespace) + `
			OFFSET 0) due`
	case q.Owner == "":
		where += " AND namespace_key = " + param(namespaceKey(q.Namespace))
	}
	if q.Owner != "" {
		where += " AND owner_key = " + param(ownerKey(q.Namespace, q.Owner))
	}
	if len(q.Phases) > 0 {
		phases := make([]string, len(q.Phases))
		for i, phase := range q.Phases {
			phases[i] = string(phase)
		}
		where += " AND phase = ANY (" + param(phases) + ")"
		if !slices.Contains(q.Phases, mcptasks.PhaseEnded) {
			where += " AND phase <> 'ended' AND namespace_key = " + param(namespaceKey(q.Namespace))
		}
	}
	if !q.AfterCreatedAt.IsZero() || q.AfterID != "" {
		where += " AND (created_at, id) > (" + param(q.AfterCreatedAt) + ", " + param(q.AfterID) + ")"
	}
	statement = "SELECT " + columns + " FROM " + from + " WHERE " + where + " ORDER BY created_at, id LIMIT " + param(q.Limit)
	return statement, args
}
