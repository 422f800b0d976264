package sqlite

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/mcptasks/mcptasks"
)

// Find implements [mcptasks.Catalog].
func (s *Store) Find(ctx context.Context, q mcptasks.Search) ([]mcptasks.Record, error) {
	query, order, args := searching(q)
	page, err := s.page(ctx, query, order, args)
	return page, wrap("find", err)
}

// searching returns the statement for q, and its order.
//
// The table counts names each tool and stage that has tasks, and an index has those
// of each in order. SQLite leaves one such run for the next as soon as it can no
// longer improve the page, so no mix of filters scans.
func searching(q mcptasks.Search) (query, order string, args []any) {
	var from string
	switch {
	case q.Owed:
		from = "marks INDEXED BY marks_owed WHERE owed AND ended_at IS NOT NULL AND wake_at <= :now AND :owner IN ('', owner)"
	case q.Owner != "":
		from = "counts CROSS JOIN marks INDEXED BY marks_by_owner USING (namespace, tool, stage) WHERE owner = :owner AND owner <> ''"
	default:
		from = "counts CROSS JOIN marks INDEXED BY marks_by_stage USING (namespace, tool, stage) WHERE true"
	}
	from += " AND namespace = :namespace"
	if q.Tool != "" {
		from += " AND tool = :tool"
	}
	if len(q.Stages) > 0 {
		from += " AND +stage IN (SELECT value FROM json_each(:stages))" // with the plus, counts chooses the runs
	}
	follows, order, created := ">", oldestFirst, q.AfterCreatedAt.UnixMicro()
	if q.NewestFirst {
		follows, order = "<", newestFirst
		if q.AfterCreatedAt.IsZero() {
			created = math.MaxInt64
		}
	}
	keys := "SELECT task FROM " + from + " AND (created_at, id) " + follows + " (:created, :id)" +
		" AND (SELECT " + unexpired + " FROM tasks WHERE key = task)" + order + " LIMIT max(:limit, 0)"
	return "SELECT " + listedColumns + " FROM tasks WHERE key IN (" + keys + ")", order, []any{
		sql.Named("namespace", q.Namespace), sql.Named("owner", q.Owner), sql.Named("tool", q.Tool),
		sql.Named("stages", jsonList(q.Stages)), sql.Named("now", now().UnixMicro()),
		sql.Named("created", created), sql.Named("id", q.AfterID), sql.Named("limit", q.Limit),
	}
}

// Counts implements [mcptasks.Catalog].
func (s *Store) Counts(ctx context.Context, namespace string) ([]mcptasks.Count, error) {
	var c mcptasks.Count
	var counts []mcptasks.Count
	err := s.readers.each(ctx, []any{&c.Tool, (*string)(&c.Stage), &c.Tasks}, func() { counts = append(counts, c) },
		"SELECT tool, stage, tasks FROM counts WHERE namespace = ?", namespace)
	if err != nil {
		return nil, wrap("count", err)
	}
	return counts, nil
}

// Endings implements [mcptasks.Catalog].
func (s *Store) Endings(ctx context.Context, namespace string, since time.Time) ([]mcptasks.Count, error) {
	var c mcptasks.Count
	var minute int64
	var counts []mcptasks.Count
	first := max(since.Unix()/60, now().Add(-24*time.Hour).Unix()/60+1)
	err := s.readers.each(ctx, []any{&minute, &c.Tool, (*string)(&c.Stage), &c.Tasks}, func() {
		c.Minute = time.Unix(minute*60, 0)
		counts = append(counts, c)
	}, "SELECT minute, tool, stage, tasks FROM endings WHERE minute >= ? AND namespace = ?", first, namespace)
	if err != nil {
		return nil, wrap("count endings", err)
	}
	return counts, nil
}

// Usage implements [mcptasks.Catalog].
func (s *Store) Usage(ctx context.Context, namespace, owner string) (int64, error) {
	var bytes int64
	err := s.readers.one(ctx, []any{&bytes},
		"SELECT coalesce(sum(bytes), 0) FROM usage WHERE namespace = ? AND owner = ?", namespace, owner)
	return bytes, wrap("read usage", err)
}
