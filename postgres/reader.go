package postgres

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/mcptasks/mcptasks/driver"
)

// maxSharedBytes is the most that a record or a journal brings to a batch of
// reads. A larger one is read again alone, so that the rest do not wait behind it.
const maxSharedBytes = 16 << 10

const (
	// recordColumns are those of the table t that fieldsOf is for, all but the state.
	recordColumns = `t.id, t.namespace, owner, tool, created_at, phase, stage, place, t.epoch, version, updated_at,
		CASE phase WHEN 'held' THEN (SELECT due_at FROM mcptasks.leases WHERE id = t.id AND namespace = t.namespace) ELSE t.due_at END,
		expires_at, retention_ns, coalesce(join_key, ''), join_call, owed, status, message, progress, total`
	selectRecords = `SELECT ` + recordColumns + `, nullif(state, '') FROM `
	unexpired     = `(expires_at <= now()) IS NOT TRUE`
	// theTask is the row of the request r. OFFSET 0 makes it a lookup for each request, and not a join.
	theTask = `LATERAL (SELECT * FROM mcptasks.tasks WHERE id = r.id AND namespace = $1 AND ` + unexpired + ` OFFSET 0) t`
)

// fieldsOf returns where to scan recordColumns and the state.
func fieldsOf(r *driver.Record) []any {
	return []any{
		&r.ID, &r.Namespace, &r.Owner, &r.Tool, &r.CreatedAt, (*string)(&r.Phase), (*string)(&r.Stage), (*string)(&r.Place), &r.Epoch, &r.Version,
		&r.UpdatedAt, (*zeronull.Timestamptz)(&r.DueAt), (*zeronull.Timestamptz)(&r.ExpiresAt), (*int64)(&r.Retention),
		&r.JoinKey, &r.JoinCall, &r.Owed, (*string)(&r.Status), &r.Message, &r.Progress, &r.Total, &r.State,
	}
}

func toRecord(row pgx.CollectableRow) (r driver.Record, err error) {
	err = row.Scan(fieldsOf(&r)...)
	return r, err
}

// A reader reads and finds records.
type reader struct {
	db    *database
	reads batcher[*read]
}

func newReader(db *database) *reader {
	r := &reader{db: db}
	r.reads.send = r.sendReads
	return r
}

// A read is a request for one record.
type read struct {
	id          string
	withOutcome bool
	// maxBytes is the size above which the record comes without its state and outcome.
	maxBytes int64
	answer
}

// An answer is a row of readTasks, or zero if the record is missing.
type answer struct {
	record       driver.Record
	found, whole bool
	now          time.Time
}

var readTable = newTable(1,
	col("id", "text", func(r *read) string { return r.id }),
	col("with_outcome", "boolean", func(r *read) bool { return r.withOutcome }),
	col("max_bytes", "bigint", func(r *read) int64 { return r.maxBytes }),
)

const readTasks = `
	SELECT ` + recordColumns + `, CASE WHEN whole THEN nullif(state, '') END, CASE WHEN whole AND with_outcome THEN outcome END, whole, now(), n
	FROM {batch}, ` + theTask + `,
		LATERAL (SELECT octet_length(state)::bigint + CASE WHEN with_outcome THEN coalesce(octet_length(outcome), 0) ELSE 0 END <= max_bytes) size (whole)`

// Now implements [driver.Store].
func (r *reader) Now(ctx context.Context) (now time.Time, err error) {
	err = r.db.pool.QueryRow(ctx, `SELECT now()`).Scan(&now)
	return now, failure("reading the clock", err)
}

// Get implements [driver.Store].
func (r *reader) Get(ctx context.Context, namespace, id string) (driver.Record, error) {
	rec, _, err := r.read(ctx, namespace, id, true)
	return rec, err
}

// read returns a record and the database's time.
func (r *reader) read(ctx context.Context, namespace, id string, withOutcome bool) (driver.Record, time.Time, error) {
	request := &read{id: id, withOutcome: withOutcome, maxBytes: maxSharedBytes}
	err := r.reads.do(ctx, namespace, "", len(id), request)
	if err == nil && request.found && !request.whole {
		request.found, request.maxBytes = false, math.MaxInt64
		err = r.sendReads(ctx, namespace, []*read{request})
	}
	switch {
	case err != nil:
		return driver.Record{}, time.Time{}, failure("reading a task", err)
	case !request.found:
		return driver.Record{}, time.Time{}, driver.ErrNotFound
	}
	return request.record, request.now, nil
}

func (r *reader) sendReads(ctx context.Context, namespace string, batch []*read) error {
	var n int
	row := answer{found: true}
	t := r.db.begin()
	readTable.add(t, readTasks, batch, namespace).
		each(append(fieldsOf(&row.record), &row.record.Outcome, &row.whole, &row.now, &n), func() { batch[n-1].answer = row })
	return t.send(ctx)
}

// These are the parts of Find's statement. $1 and $2 are where the page before ended, and $3 the limit.
const (
	afterCursor = unexpired + ` AND (created_at, id) {beyond} ($1::timestamptz, $2::text)`
	firstPage   = ` ORDER BY created_at {order}, id {order} LIMIT $3`

	// Each stage is one range of the index that begins with {key}. These merge a page of each.
	inStages = `, LATERAL (SELECT * FROM mcptasks.tasks WHERE {key} = $4 AND stage = name AND ` + afterCursor + firstPage + `) t`
	inGiven  = `unnest($5::text[]) stages (name)` + inStages
	inAny    = `(WITH RECURSIVE found (name) AS (
			SELECT (SELECT stage FROM mcptasks.tasks WHERE {key} = $4 ORDER BY 1 LIMIT 1)
			UNION ALL
			SELECT (SELECT stage FROM mcptasks.tasks WHERE {key} = $4 AND stage > name ORDER BY 1 LIMIT 1) FROM found WHERE name IS NOT NULL
		) SELECT name FROM found) stages` + inStages

	withShortID = `mcptasks.tasks t WHERE id BETWEEN $5 AND $6 AND namespace = $4 AND ` + afterCursor

	// The first OFFSET 0 has the leases read in the order in which they lie, since all must be.
	due = `(SELECT * FROM mcptasks.tasks WHERE namespace = $4 AND phase = ANY ($5) AND due_at <= now() + $6::interval
		UNION ALL
		SELECT t.* FROM (SELECT id, namespace FROM mcptasks.leases WHERE 'held' = ANY ($5) AND due_at <= now() + $6::interval OFFSET 0) l,
			LATERAL (SELECT * FROM mcptasks.tasks WHERE id = l.id AND namespace = l.namespace OFFSET 0) t WHERE l.namespace = $4
		) t WHERE ` + afterCursor
)

// Find implements [driver.Store].
func (r *reader) Find(ctx context.Context, q driver.Query) ([]driver.Record, error) {
	beyond, order, after := ">", "ASC", pgtype.Timestamptz{Time: q.AfterCreatedAt, Valid: true}
	if q.NewestFirst {
		beyond, order = "<", "DESC"
		if q.AfterCreatedAt.IsZero() {
			after.InfinityModifier = pgtype.Infinity
		}
	}
	column, scope := scopeOf(q)
	from, args := inAny, []any{scope}
	switch {
	case q.Due == driver.DueUnfinished:
		from, args = due, []any{q.Namespace, []string{"queued", "held", "parked", "open"}, q.Within}
	case q.Due == driver.DueEnded:
		from, args = due, []any{q.Namespace, []string{"ended"}, q.Within}
	case q.ShortID != "":
		from, args = withShortID, []any{q.Namespace, q.ShortID, q.ShortID + strings.Repeat(string(utf8.MaxRune), 256)} // no ID is longer
	case len(q.Stages) > 0:
		stages := mapped(q.Stages, func(stage driver.Stage) string { return string(stage) })
		slices.Sort(stages)
		from, args = inGiven, []any{scope, slices.Compact(stages)}
	}
	statement := strings.NewReplacer("{key}", column, "{beyond}", beyond, "{order}", order).
		Replace(selectRecords + `(SELECT t.* FROM ` + from + firstPage + `) t`)
	page, err := collect(ctx, r.db, toRecord, statement, append([]any{after, q.AfterID, q.Limit}, args...)...)
	return page, failure("finding tasks", err)
}

// scopeOf returns the key that the records of q's owner and tool have, and its column.
func scopeOf(q driver.Query) (column string, value pgtype.UUID) {
	k := keysOf(q.Namespace, q.Owner, q.Tool)
	switch {
	case q.Owner != "" && q.Tool != "":
		return "owner_tool_key", k.ownerToolKey
	case q.Owner != "":
		return "owner_key", k.ownerKey
	case q.Tool != "":
		return "tool_key", k.toolKey
	}
	return "namespace_key", k.namespaceKey
}
