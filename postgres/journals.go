package postgres

import (
	"context"
	"errors"
	"math"

	"github.com/mcptasks/mcptasks/driver"
)

// journals adds to journals and reads them.
type journals struct {
	db      *database
	reader  *reader
	appends batcher[*newEntry]
	reads   batcher[*journalRead]
}

func newJournals(db *database, reader *reader) *journals {
	j := &journals{db: db, reader: reader}
	j.appends.send, j.reads.send = j.sendAppends, j.sendReads
	return j
}

// A newEntry is a request to add an entry.
type newEntry struct {
	id    string
	epoch int64
	entry []byte
	// mayCount is set if the entry may add to its owner's usage; see countedBytes.
	mayCount, written bool
}

var newEntryTable = newTable(2,
	col("id", "text", func(e *newEntry) string { return e.id }),
	col("epoch", "bigint", func(e *newEntry) int64 { return e.epoch }),
	col("entry", "bytea", func(e *newEntry) []byte { return e.entry }),
)

// countedBytes is how much of what a holder has appended is in its owner's usage.
// That grows 32 KiB at a time, so that most steps need not note a change.
func countedBytes(appended string) string { return "(" + appended + ") / 32768 * 32768" }

// The lease is the fence, and its lock gives each entry its position. Without noteEntries,
// which most steps do not need, this skips an entry that would add to its owner's usage.
var (
	appendEntries = `
		WITH held AS (
			UPDATE mcptasks.leases l SET journal_length = journal_length + 1, appended_bytes = appended_bytes + octet_length(entry)
			FROM {batch}, LATERAL (
				SELECT ctid FROM mcptasks.leases WHERE id = r.id AND namespace = $1 AND epoch = r.epoch FOR UPDATE SKIP LOCKED) lease
			WHERE l.ctid = lease.ctid AND ($2 OR ` + countedBytes("appended_bytes") + ` = ` + countedBytes("appended_bytes + octet_length(entry)") + `)
			RETURNING n, l.id, journal_length, entry, owner_key, appended_bytes
		), appended AS (
			INSERT INTO mcptasks.journal (id, namespace, position, entry) SELECT id, $1, journal_length, entry FROM held
		)`
	noteEntries = `, noted AS (
			INSERT INTO mcptasks.changes (owner_key, bytes)
			SELECT owner_key, ` + countedBytes("appended_bytes") + ` - ` + countedBytes("appended_bytes - octet_length(entry)") + ` FROM held
		)`
)

// AppendJournal implements [driver.Store].
func (j *journals) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	for conflicts := 0; mayTry(ctx, conflicts); conflicts++ {
		request := &newEntry{id: id, epoch: epoch, entry: notNull(entry), mayCount: conflicts > 0 || len(entry) > 4<<10}
		if err := j.appends.do(ctx, namespace, id, len(entry), request); err != nil || request.written {
			return failure("adding to a journal", err)
		}
		// The lease may be gone, or another write may only have had it locked.
		rec, _, err := j.reader.read(ctx, namespace, id, false)
		if errors.Is(err, driver.ErrNotFound) || err == nil && (rec.Phase != driver.PhaseHeld || rec.Epoch != epoch) {
			return driver.ErrNotHeld
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (j *journals) sendAppends(ctx context.Context, namespace string, batch []*newEntry) error {
	for _, e := range batch {
		e.written = false // it may have been in a batch that was rolled back
	}
	var n int
	t := j.db.begin()
	note := partFor(batch, noteEntries, func(e *newEntry) bool { return e.mayCount })
	newEntryTable.add(t, appendEntries+note+` SELECT n FROM held`, batch, namespace, note != "").
		each([]any{&n}, func() { batch[n-1].written = true })
	return t.write(ctx)
}

// A journalRead is a request for a page of a journal. Thousands share statements
// when a replica's tasks are taken over.
type journalRead struct {
	id             string
	skip, maxBytes int
	// sharedBytes is the size above which the page is not sent whole.
	sharedBytes int

	found, more, cut bool
	entries          [][]byte
}

var journalReadTable = newTable(1,
	col("id", "text", func(r *journalRead) string { return r.id }),
	col("skip", "bigint", func(r *journalRead) int { return r.skip }),
	col("max_bytes", "bigint", func(r *journalRead) int { return r.maxBytes }),
	col("shared_bytes", "bigint", func(r *journalRead) int { return r.sharedBytes }),
)

// This walks from entry to entry, so that it reads no further than it must. A page begins with
// a row that is no entry, and if more follow it ends with one that is not wanted.
const readJournals = `
	SELECT n, walked, wanted, CASE WHEN wanted AND bytes <= shared_bytes THEN entry END FROM {batch}, ` + theTask + `, LATERAL (
		WITH RECURSIVE page (walked, wanted, bytes, entry) AS (
			SELECT 0, true, 0::bigint, NULL::bytea
			UNION ALL
			SELECT walked + 1, bytes < max_bytes, bytes + octet_length(j.entry), j.entry FROM page, LATERAL (
				SELECT entry FROM mcptasks.journal
				WHERE id = r.id AND namespace = $1 AND position = journal_cleared + skip + walked + 1 OFFSET 0) j
			WHERE wanted AND bytes + 30 * walked <= shared_bytes
		) SELECT walked, wanted, bytes + 30 * walked AS bytes, entry FROM page) page`

// Journal implements [driver.Store].
func (j *journals) Journal(ctx context.Context, namespace, id string, skip, maxBytes int) (entries [][]byte, more bool, err error) {
	request := journalRead{id: id, skip: min(max(skip, 0), math.MaxInt32), maxBytes: max(maxBytes, 1), sharedBytes: maxSharedBytes}
	page := request
	if err = j.reads.do(ctx, namespace, "", len(id), &page); err == nil && page.cut {
		page, page.sharedBytes = request, math.MaxInt
		err = j.sendReads(ctx, namespace, []*journalRead{&page})
	}
	switch {
	case err != nil:
		return nil, false, failure("reading a journal", err)
	case !page.found:
		return nil, false, driver.ErrNotFound
	}
	return page.entries, page.more, nil
}

func (j *journals) sendReads(ctx context.Context, namespace string, batch []*journalRead) error {
	var (
		n, walked int
		wanted    bool
		entry     []byte
	)
	t := j.db.begin()
	journalReadTable.add(t, readJournals, batch, namespace).each([]any{&n, &walked, &wanted, &entry}, func() {
		switch r := batch[n-1]; {
		case walked == 0:
			r.found, r.entries = true, nil
		case !wanted:
			r.more = true
		default:
			r.entries, r.cut = append(r.entries, entry), entry == nil
		}
	})
	return t.send(ctx)
}
