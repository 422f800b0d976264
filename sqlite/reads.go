package sqlite

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/mcptasks/mcptasks"
)

// Get implements [mcptasks.Store].
func (s *Store) Get(ctx context.Context, namespace, id string) (mcptasks.Record, error) {
	r, err := find(ctx, s.readers, namespace, id)
	if err != nil {
		return mcptasks.Record{}, wrap("get", err)
	}
	return r.record(), nil
}

// Journal implements [mcptasks.Store].
func (s *Store) Journal(ctx context.Context, namespace, id string, skip int) ([][]byte, error) {
	var (
		r        row
		position sql.NullInt64
		entry    []byte
		entries  [][]byte
		found    bool
	)
	err := s.readers.each(ctx, []any{&r.rec.Phase, &r.due, &position, &entry}, func() {
		if found = true; position.Valid {
			entries = append(entries, entry)
		}
	}, `SELECT phase, due_at, position, entry FROM tasks LEFT JOIN journal ON task = key AND position >= ?
		WHERE id = ? AND namespace = ? ORDER BY position`, skip, id, namespace)
	if err != nil {
		return nil, wrap("read journal", err)
	}
	if !found || r.expired() {
		return nil, mcptasks.ErrNotFound
	}
	return entries, nil
}

// List implements [mcptasks.Store].
func (s *Store) List(ctx context.Context, q mcptasks.Query) ([]mcptasks.Record, error) {
	var r row
	var page []mcptasks.Record
	query, args := listing(q)
	if err := s.readers.each(ctx, r.listed(), func() { page = append(page, r.record()) }, query, args...); err != nil {
		return nil, wrap("list", err)
	}
	return page, nil
}

// listing returns the statement for q. It names the index, so that the cost of a
// page never rests on the planner's guess.
func listing(q mcptasks.Query) (query string, args []any) {
	where := "namespace = :namespace AND (created_at, id) > (:created, :id)"
	if q.Owner != "" {
		where += " AND owner = :owner AND owner <> ''"
	}
	if len(q.Phases) > 0 {
		var phases []string
		for _, phase := range []mcptasks.Phase{
			mcptasks.PhaseQueued, mcptasks.PhaseHeld, mcptasks.PhaseOpen, mcptasks.PhaseEnded,
		} {
			if slices.Contains(q.Phases, phase) {
				phases = append(phases, string(phase))
			}
		}
		where += " AND phase IN ('" + strings.Join(phases, "', '") + "')"
	}

	const unexpired = " AND (phase <> 'ended' OR due_at IS NULL OR due_at > :now)"
	var index string
	switch {
	case q.Due: // an ended record that is due has expired
		index, where = "tasks_by_due", where+" AND phase <> 'ended' AND due_at <= :now"
	case len(q.Phases) > 0 && !slices.Contains(q.Phases, mcptasks.PhaseEnded):
		index, where = "tasks_by_phase", where+" AND phase <> 'ended'"
	case q.Owner != "":
		index, where = "tasks_by_owner", where+unexpired
	default:
		index, where = "tasks_by_age", where+unexpired
	}
	// SQLite would compile the statement again for each value of a bare limit.
	query = "SELECT " + listedColumns + " FROM tasks INDEXED BY " + index + " WHERE " + where +
		" ORDER BY created_at, id LIMIT max(:limit, 0)"
	return query, []any{
		sql.Named("namespace", q.Namespace), sql.Named("owner", q.Owner), sql.Named("now", now().UnixMicro()),
		sql.Named("created", q.AfterCreatedAt.UnixMicro()), sql.Named("id", q.AfterID), sql.Named("limit", q.Limit),
	}
}
