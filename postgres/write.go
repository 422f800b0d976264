package postgres

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcptasks/mcptasks/driver"
)

const unlimited = math.MaxInt

// A write is a request to add a record, or to replace one if it is still as it was read.
// Its methods work out all that follows from it, so that the statements only apply that.
type write struct {
	driver.Record
	keys
	// old is zero for a new record.
	old                 driver.Record
	entries             [][]byte
	entryBytes          int
	clearJournal, quiet bool
	unfinished, places  driver.Quota

	// These say what comes before it in its batch.
	entriesAhead, ownedAhead int

	written bool
	now     time.Time
}

func newWrite(old driver.Record, e driver.Edit) *write {
	r := &write{
		Record: e.Record, old: old, entries: e.Append, clearJournal: e.ClearJournal, quiet: e.Quiet, places: e.Places,
		unfinished: driver.Quota{Total: unlimited, PerOwner: unlimited}, keys: keysOf(e.Record.Namespace, e.Record.Owner, e.Record.Tool),
	}
	if r.places == (driver.Quota{}) || r.step(driver.PlaceTaken) <= 0 {
		r.places = r.unfinished
	}
	for _, entry := range r.entries {
		r.entryBytes += len(entry)
	}
	r.Version = old.Version + 1
	if !r.isNew() {
		r.UpdatedAt, r.DueAt = r.UpdatedAt.Truncate(time.Microsecond), r.DueAt.Truncate(time.Microsecond)
	}
	r.ExpiresAt = r.ExpiresAt.Truncate(time.Microsecond)
	return r
}

func (r *write) isNew() bool { return r.old.Version == 0 }

// size is about what r adds to a statement.
func (r *write) size() int {
	return recordBytes(&r.Record) + len(r.Owner) + len(r.Tool) + r.entryBytes + 4*len(r.entries)
}

// recordBytes is about how much room a record takes. The fixed part stands for its row and
// its index entries. The trigger in schema.sql takes the same away again.
func recordBytes(rec *driver.Record) int {
	if rec.Version == 0 {
		return 0
	}
	return 500 + len(rec.Message) + len(rec.State) + len(rec.Outcome)
}

func (r *write) leaves(phase driver.Phase) bool { return r.old.Phase == phase && r.Phase != phase }
func (r *write) enters(phase driver.Phase) bool { return r.old.Phase != phase && r.Phase == phase }

// claims reports whether a worker takes the task. River is then running its job, and finishes it.
func (r *write) claims() bool { return r.leaves(driver.PhaseQueued) && r.Phase == driver.PhaseHeld }

func (r *write) movesJob() bool {
	return r.enters(driver.PhaseQueued) || r.leaves(driver.PhaseQueued) && !r.claims()
}

// changesLease reports whether r writes the row of a lease that is there. Others, such as
// reports of progress, leave it unlocked, so that they do not keep a renewal waiting.
func (r *write) changesLease() bool {
	return r.old.Phase == driver.PhaseHeld &&
		(r.Phase != driver.PhaseHeld || r.Epoch != r.old.Epoch || !r.DueAt.Equal(r.old.DueAt) || r.clearJournal || len(r.entries) > 0)
}

func (r *write) putsLease() bool {
	return r.enters(driver.PhaseHeld) || r.Phase == driver.PhaseHeld && r.changesLease()
}

// step is what r adds to the number of records with a place.
func (r *write) step(place driver.Place) int {
	return oneIf(r.Place == place) - oneIf(r.old.Place == place)
}

// unfinishedStep is what r adds to the number of unfinished records.
func (r *write) unfinishedStep() int { return oneIf(r.isNew()) - oneIf(r.enters(driver.PhaseEnded)) }

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// mostOwned is the limit that a quota sets for r's owner.
func (r *write) mostOwned(q driver.Quota) int {
	if r.Owner == "" {
		return unlimited
	}
	return q.PerOwner
}

// after is how long after its creation a new record has a time.
func (r *write) after(t time.Time) pgtype.Interval {
	// The clock is to the microsecond, so this rounds as Record.Created does.
	return pgtype.Interval{Microseconds: time.UnixMicro(0).Add(t.Sub(r.CreatedAt)).UnixMicro(), Valid: !t.IsZero()}
}

// ifMoved is a stage, or NULL if r does not change the stage.
func (r *write) ifMoved(stage driver.Stage, applies bool) pgtype.Text {
	return pgtype.Text{String: string(stage), Valid: applies && (r.isNew() || r.Stage != r.old.Stage || r.enters(driver.PhaseEnded))}
}

var (
	// countColumns are those that countQuotas and countPlaces read.
	countColumns = []column[*write]{
		col("namespace_key", "uuid", func(r *write) pgtype.UUID { return r.namespaceKey }),
		col("owner_key", "uuid", func(r *write) pgtype.UUID { return r.ownerKey }),
		col("tool_key", "uuid", func(r *write) pgtype.UUID { return r.toolKey }),
		col("owner_tool_key", "uuid", func(r *write) pgtype.UUID { return r.ownerToolKey }),
		col("unfinished", "bigint", (*write).unfinishedStep),
		col("most_unfinished", "bigint", func(r *write) int { return r.unfinished.Total }),
		col("most_owned", "bigint", func(r *write) int { return r.mostOwned(r.unfinished) }),
		col("created_at", "timestamptz", func(r *write) pgtype.Timestamptz { return nullable(r.old.CreatedAt) }),
		col("wanted", "bigint", func(r *write) int { return r.step(driver.PlaceWanted) }),
		col("taken", "bigint", func(r *write) int { return r.step(driver.PlaceTaken) }),
		col("most_taken", "bigint", func(r *write) int { return r.places.Total }),
		col("most_taken_by_owner", "bigint", func(r *write) int { return r.mostOwned(r.places) }),
	}
	// effectColumns are those that the other parts read from the table written.
	effectColumns = slices.Concat(countColumns, []column[*write]{
		col("id", "text", func(r *write) string { return r.ID }),
		col("tool", "text", func(r *write) string { return r.Tool }),
		col("phase", "text", func(r *write) string { return string(r.Phase) }),
		col("epoch", "bigint", func(r *write) int64 { return r.Epoch }),
		col("left_stage", "text", func(r *write) pgtype.Text { return r.ifMoved(r.old.Stage, !r.isNew()) }),
		col("entered_stage", "text", func(r *write) pgtype.Text { return r.ifMoved(r.Stage, true) }),
		col("puts_lease", "boolean", (*write).putsLease),
		col("entries_ahead", "integer", func(r *write) int { return r.entriesAhead }),
		col("entries", "integer", func(r *write) int { return len(r.entries) }),
		col("news", "text", func(r *write) pgtype.Text { return pgtype.Text{String: formatChange(r.Change()), Valid: !r.quiet} }),
	})
	writeColumns = slices.Concat(effectColumns, []column[*write]{
		col("stage", "text", func(r *write) string { return string(r.Stage) }),
		col("place", "text", func(r *write) string { return string(r.Place) }),
		col("expires_at", "timestamptz", func(r *write) pgtype.Timestamptz { return nullable(r.ExpiresAt) }),
		col("retention_ns", "bigint", func(r *write) int64 { return int64(r.Retention) }),
		col("join_key", "text", func(r *write) pgtype.Text { return pgtype.Text{String: r.JoinKey, Valid: r.JoinKey != ""} }),
		col("join_call", "text", func(r *write) string { return r.JoinCall }),
		col("owed", "boolean", func(r *write) bool { return r.Owed }),
		col("status", "text", func(r *write) string { return string(r.Status) }),
		col("message", "text", func(r *write) string { return r.Message }),
		col("progress", "float8", func(r *write) float64 { return r.Progress }),
		col("total", "float8", func(r *write) float64 { return r.Total }),
		col("entry_bytes", "bigint", func(r *write) int { return r.entryBytes }),
		col("growth", "bigint", func(r *write) int { return recordBytes(&r.Record) - recordBytes(&r.old) }),
		// These two are NULL if the stored value stays.
		col("state", "bytea", func(r *write) []byte {
			return unless(!r.isNew() && bytes.Equal(r.State, r.old.State), notNull(r.State))
		}),
		col("outcome", "bytea", func(r *write) []byte { return unless(len(r.Outcome) == 0, r.Outcome) }),
	})

	countTable  = newTable(0, countColumns...)
	createTable = newTable(3, slices.Concat(writeColumns, []column[*write]{
		col("owner", "text", func(r *write) string { return r.Owner }),
		col("owned_ahead", "bigint", func(r *write) int { return r.ownedAhead }),
		col("updated_after", "interval", func(r *write) pgtype.Interval { return r.after(r.UpdatedAt) }),
		col("due_after", "interval", func(r *write) pgtype.Interval { return r.after(r.DueAt) }),
	})...)
	updateTable = newTable(3, slices.Concat(writeColumns, []column[*write]{
		col("version", "bigint", func(r *write) int64 { return r.Version }),
		col("updated_at", "timestamptz", func(r *write) time.Time { return r.UpdatedAt }),
		col("due_at", "timestamptz", func(r *write) pgtype.Timestamptz { return nullable(r.DueAt) }),
		col("old_due_at", "timestamptz", func(r *write) pgtype.Timestamptz { return nullable(r.old.DueAt) }),
		col("changes_lease", "boolean", (*write).changesLease),
		col("clears", "boolean", func(r *write) bool { return r.clearJournal }),
	})...)

	effects = strings.Join(mapped(effectColumns, func(c column[*write]) string { return "r." + c.name }), ", ") + ", r.n"
)

func unless(omitted bool, value []byte) []byte {
	if omitted {
		return nil
	}
	return value
}

// A batch is written by one statement, of which these are the parts. It begins with createTasks
// or updateTasks, which leave the requests that they carry out in the table written. The parts that
// follow apply to those alone. $1 is the namespace, $2 its channel, and $3 all the journal entries.
var (
	createTasks = `
		WITH r AS (SELECT * FROM {batch}), added AS (
			INSERT INTO mcptasks.tasks (
				id, namespace, owner, tool, namespace_key, owner_key, tool_key, owner_tool_key, phase, stage, place, epoch, version,
				created_at, updated_at, due_at, expires_at, retention_ns, join_key, join_call, owed, status, message,
				progress, total, state, outcome, journal_cleared, journal_length, journal_bytes)
			SELECT id, $1, owner, tool, namespace_key, owner_key, tool_key, owner_tool_key, phase, stage, place, epoch, 1,
				now(), now() + updated_after, CASE WHEN phase <> 'held' THEN now() + due_after END, expires_at, retention_ns, join_key, join_call,
				owed, status, message, progress, total, state, outcome, 0, entries, entry_bytes
			FROM r WHERE ` + used("namespace_key") + ` + n <= most_unfinished AND ` + used("owner_key") + ` + owned_ahead < most_owned
			ON CONFLICT DO NOTHING RETURNING id
		), written AS (
			SELECT ` + effects + `, now() + due_after AS due_at, NULL::timestamptz AS ended_at, entries AS journal_length, growth + entry_bytes AS bytes
			FROM r WHERE id = ANY (ARRAY(SELECT id FROM added))
		)`

	// This skips a task that is locked, so that none holds up another and batches cannot deadlock.
	// A lease that has been renewed since it was read counts as a change.
	updateTasks = `
		WITH written AS (
			UPDATE mcptasks.tasks t SET
				version = r.version, phase = r.phase, stage = r.stage, place = r.place, epoch = r.epoch, updated_at = r.updated_at,
				due_at = CASE WHEN r.phase <> 'held' THEN r.due_at END, expires_at = r.expires_at, retention_ns = r.retention_ns,
				join_key = r.join_key, join_call = r.join_call, owed = r.owed, status = r.status, message = r.message,
				progress = r.progress, total = r.total, state = coalesce(r.state, t.state), outcome = coalesce(r.outcome, t.outcome),
				journal_length = coalesce(lease.journal_length, t.journal_length) + entries,
				journal_cleared = CASE WHEN clears THEN coalesce(lease.journal_length, t.journal_length) ELSE t.journal_cleared END,
				journal_bytes = CASE WHEN clears THEN 0 ELSE t.journal_bytes + coalesce(appended_bytes, 0) END + entry_bytes
			FROM {batch} CROSS JOIN LATERAL (
				SELECT ctid, phase, journal_bytes FROM mcptasks.tasks
				WHERE id = r.id AND namespace = $1 AND version = r.version - 1 FOR NO KEY UPDATE SKIP LOCKED
			) task LEFT JOIN LATERAL (
				SELECT journal_length, appended_bytes FROM mcptasks.leases
				WHERE changes_lease AND id = r.id AND namespace = $1 AND due_at IS NOT DISTINCT FROM old_due_at FOR UPDATE SKIP LOCKED
			) lease ON true
			WHERE t.ctid = task.ctid AND CASE WHEN changes_lease THEN lease.journal_length IS NOT NULL ELSE task.phase <> 'held'
				OR old_due_at IS NOT DISTINCT FROM (SELECT due_at FROM mcptasks.leases WHERE id = r.id AND namespace = $1) END
			RETURNING ` + effects + `, r.due_at, CASE WHEN unfinished < 0 THEN r.updated_at END AS ended_at, t.journal_length, clears, changes_lease,
				growth + t.journal_bytes - task.journal_bytes - ` + countedBytes("coalesce(appended_bytes, 0)") + ` AS bytes
		)`
)

const (
	putLeases = `, leased AS (
		INSERT INTO mcptasks.leases (id, namespace, owner_key, epoch, due_at, journal_length, appended_bytes)
		SELECT id, $1, owner_key, epoch, due_at, journal_length, 0 FROM written WHERE puts_lease
		ON CONFLICT (id, namespace) DO UPDATE
		SET epoch = excluded.epoch, due_at = excluded.due_at, journal_length = excluded.journal_length, appended_bytes = 0)`

	dropLeases = `, released AS (
		DELETE FROM mcptasks.leases WHERE id = ANY (ARRAY(SELECT id FROM written WHERE changes_lease AND NOT puts_lease)) AND namespace = $1)`

	// This misses an entry that was added after the statement began. That one is before
	// journal_cleared too, so nobody reads it, and it goes with its task.
	clearJournals = `, cleared AS (
		DELETE FROM mcptasks.journal WHERE id = ANY (ARRAY(SELECT id FROM written WHERE clears)) AND namespace = $1)`

	dequeue = `, claimed AS (
		DELETE FROM mcptasks.queue WHERE id = ANY (ARRAY(SELECT id FROM written WHERE phase = 'held')) AND namespace = $1)`

	// These two lock rows that all writers share. They do so in one order, against deadlocks.
	countQuotas = `, counted AS (
		INSERT INTO mcptasks.quotas AS q (key, used, most)
		SELECT key, sum(step), min(most) FILTER (WHERE step > 0) FROM written, LATERAL (VALUES
			(namespace_key, unfinished, most_unfinished), (owner_key, unfinished, most_owned)) c (key, step, most)
		WHERE step <> 0 GROUP BY key ORDER BY key
		ON CONFLICT (key) DO UPDATE SET used = q.used + excluded.used, most = excluded.most)`

	// This ends a statement's SELECT. Those that give up a place go first.
	countPlaces = ` WHERE (SELECT count(*) FROM (
		SELECT mcptasks.count_place(tool_key, owner_tool_key, coalesce(created_at, now()), wanted, taken, most_taken, most_taken_by_owner)
		FROM written WHERE taken <> 0 OR wanted <> 0 ORDER BY tool_key, taken) placed) >= 0`

	finishWrites = `, appended AS (
		INSERT INTO mcptasks.journal (id, namespace, position, entry)
		SELECT id, $1, journal_length - entries + i, entry
		FROM written, unnest(($3::bytea[])[entries_ahead + 1 : entries_ahead + entries]) WITH ORDINALITY e (entry, i)
	), noted AS (
		INSERT INTO mcptasks.changes (namespace_key, owner_key, tool, left_stage, entered_stage, ended_at, bytes)
		SELECT namespace_key, owner_key, tool, left_stage, entered_stage, ended_at, bytes FROM written WHERE entered_stage IS NOT NULL OR bytes <> 0
	)
	SELECT n, now(), CASE WHEN news IS NOT NULL THEN pg_notify($2, concat((extract(epoch FROM due_at) * 1000000)::bigint, ' ', news)) END FROM written`
)

// addWrites adds the statement for a batch, with only the parts that it needs.
func addWrites(t *transaction, batch []*write, withCounts bool) {
	statement, table := updateTasks, updateTable
	if batch[0].isNew() {
		statement, table = createTasks, createTable
		// An insert waits for another of the same key, so all go in one order.
		slices.SortStableFunc(batch, func(a, b *write) int { return strings.Compare(a.JoinKey, b.JoinKey) })
	}
	entries, owned := [][]byte{}, map[string]int{}
	for _, r := range batch {
		r.written, r.entriesAhead, r.ownedAhead = false, len(entries), owned[r.Owner]
		entries, owned[r.Owner] = append(entries, mapped(r.entries, notNull)...), r.ownedAhead+1
	}

	var quotas, places string
	if withCounts {
		quotas, places = countParts(batch)
	}
	// The server runs the SELECT and then the parts from last to first, so it locks the quotas last.
	statement += quotas + partFor(batch, putLeases, (*write).putsLease) +
		partFor(batch, dropLeases, func(r *write) bool { return r.leaves(driver.PhaseHeld) }) +
		partFor(batch, clearJournals, func(r *write) bool { return r.clearJournal }) +
		partFor(batch, dequeue, (*write).claims) + finishWrites + places

	var n int
	var now time.Time
	table.add(t, statement, batch, batch[0].Namespace, t.db.channel(batch[0].Namespace), entries).
		each([]any{&n, &now, nil}, func() { batch[n-1].written, batch[n-1].now = true, now })
}

// addCounts adds the parts that addWrites has left out, for the writes that were made.
func addCounts(t *transaction, written []*write) {
	if quotas, places := countParts(written); quotas+places != "" {
		countTable.add(t, `WITH written AS (SELECT * FROM {batch})`+quotas+` SELECT`+places, written)
	}
}

func countParts(batch []*write) (quotas, places string) {
	return partFor(batch, countQuotas, func(r *write) bool { return r.unfinishedStep() != 0 }),
		partFor(batch, countPlaces, func(r *write) bool { return r.Place != r.old.Place })
}

// partFor returns a part of a statement if some request of a batch needs it.
func partFor[R any](batch []R, part string, needs func(R) bool) string {
	if slices.ContainsFunc(batch, needs) {
		return part
	}
	return ""
}

// lostRace reports whether a write failed only because of another, such as one that took the last room.
func lostRace(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (refusal.Code == deadlockDetected || refusal.Code == checkViolation && refusal.ConstraintName == "room")
}
