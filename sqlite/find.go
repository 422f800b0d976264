package sqlite

import (
	"context"
	"database/sql"
	"math"
	"slices"

	"github.com/mcptasks/mcptasks/driver"
)

// A finder reads tasks, by ID or a page at a time.
type finder struct{ *database }

// Get implements [driver.Store].
func (f *finder) Get(ctx context.Context, namespace, id string) (driver.Record, error) {
	var r row
	var outcome [][]byte
	err := readPieces(ctx, f.readers, "get", r.dest(), func(piece []byte) bool { outcome = append(outcome, piece); return true },
		"SELECT "+readColumns+", "+rowColumns+" FROM "+withSecrets+`
		LEFT JOIN outcomes ON task = key WHERE id = ? AND namespace = ? ORDER BY position`, id, namespace)
	if err != nil {
		return driver.Record{}, err
	}
	if err := r.unpackContent(); err != nil {
		return driver.Record{}, wrap("get", err)
	}
	r.Outcome = slices.Concat(outcome...)
	return r.Record, nil
}

// Find implements [driver.Store]. A task whose holder is known to have died is due at once,
// with its DueAt at its CreatedAt.
func (f *finder) Find(ctx context.Context, q driver.Query) (page []driver.Record, err error) {
	var dead []string
	if q.Due == driver.DueUnfinished {
		if dead, err = f.holders.allDead(ctx); err != nil {
			return nil, wrap("find", err)
		}
	}
	var scanned row
	query, args := findStatement(q, dead)
	rows, err := collect(ctx, f.readers, &scanned, scanned.dest(), query, args...)
	if err != nil {
		return nil, wrap("find", err)
	}
	for _, r := range rows {
		if err := r.unpackContent(); err != nil {
			return nil, wrap("find", err)
		}
		if slices.Contains(dead, r.holder) {
			r.DueAt = r.CreatedAt
		}
		page = append(page, r.Record)
	}
	return page, nil
}

// findStatement first chooses the keys of a page, so that only those rows are read whole.
func findStatement(q driver.Query, dead []string) (query string, args []any) {
	after, upTo, last, descending, created := ">", "<=", "max", "", q.AfterCreatedAt.UnixMicro()
	if q.NewestFirst {
		after, upTo, last, descending = "<", ">=", "min", " DESC"
		if q.AfterCreatedAt.IsZero() && q.AfterID == "" {
			created = math.MaxInt64
		}
	}
	// SQLite would compile the statement again for each value of a bare limit.
	const limit = " LIMIT max(:limit, 0)"
	order := " ORDER BY created_at" + descending + ", id" + descending
	matches := candidates(q) + " AND namespace = :namespace AND (expires_at IS NULL OR expires_at > :now)" +
		" AND created_at " + after + "= :created AND (created_at <> :created OR id " + after + " :id)"
	if q.Due == 0 && q.ShortID == "" {
		// These indexes leave out the ID, which only breaks ties. So first find where the page ends by the time alone.
		matches += " AND created_at " + upTo + " (SELECT " + last + "(created_at) FROM (" +
			"SELECT created_at FROM " + matches + " ORDER BY created_at" + descending + limit + "))"
	}
	keys := "SELECT key FROM " + matches + order + limit
	at := now()
	return "SELECT " + rowColumns + " FROM " + withSecrets + " WHERE key IN (" + keys + ")" + order, []any{
		sql.Named("namespace", q.Namespace), sql.Named("created", created), sql.Named("id", q.AfterID), sql.Named("limit", q.Limit),
		sql.Named("owner", ownerDigest(q.Owner)), sql.Named("tool", q.Tool), sql.Named("stages", jsonList(q.Stages)),
		sql.Named("now", at.UnixMicro()), sql.Named("due", at.Add(q.Within).UnixMicro()), sql.Named("dead", jsonList(dead)),
		// No byte of UTF-8 is as high as 0xff, so every ID with the prefix lies between these two.
		sql.Named("prefix", q.ShortID), sql.Named("afterPrefix", q.ShortID+"\xff"),
	}
}

// candidates returns the tables and the conditions for one kind of query. It names each index,
// so that the cost of a page never rests on the planner's guess.
func candidates(q driver.Query) string {
	switch {
	case q.Due == driver.DueUnfinished:
		return "(" + selectHolders + `) CROSS JOIN tasks INDEXED BY tasks_due_unfinished WHERE holder = name AND phase <> 'ended'
			AND due_at <= iif(name IN (SELECT value FROM json_each(:dead)), 0x7fffffffffffffff, :due)`
	case q.Due == driver.DueEnded:
		return "tasks INDEXED BY tasks_due_ended WHERE phase = 'ended' AND due_at <= :due"
	case q.ShortID != "":
		return "tasks INDEXED BY tasks_by_id WHERE id >= :prefix AND id < :afterPrefix"
	}
	// The table counts names each tool and stage that has tasks, and an index has those of each in
	// order. SQLite leaves one such run for the next as soon as it can no longer improve the page,
	// so no mix of filters scans.
	from := "counts CROSS JOIN tasks INDEXED BY tasks_by_stage USING (namespace, tool, stage) WHERE true"
	if q.Owner != "" {
		from = "counts CROSS JOIN tasks INDEXED BY tasks_by_owner USING (namespace, tool, stage) WHERE owner = :owner AND owner <> ''"
	}
	if q.Tool != "" {
		from += " AND tool = :tool"
	}
	if len(q.Stages) > 0 { // the plus keeps SQLite from seeking by this list, which would hide the order of each run
		from += " AND +stage IN (SELECT value FROM json_each(:stages))"
	}
	return from
}
