package sqlite

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the script
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
)

//go:embed upgrade.sql
var setAsideOldTables string

// The upgrade moves up to so many tasks, or about so many bytes, at a time.
const upgradeBatch, upgradeBytes = 1000, 16 << 20

// upgrade takes a file from version 1 to today's in one transaction, so a crash leaves it as it was.
//
// It writes every task anew, and SQLite zeroes each old page as it is freed. So nothing is left of
// what earlier releases stored in clear, and Erase never has more to do than for a new file.
func upgrade(ctx context.Context, tx *transaction) error {
	if err := zeroFreePages(ctx, tx); err != nil {
		return err
	}
	// The larger cache holds the index of IDs, which is written in no order.
	if err := tx.run("PRAGMA cache_size = -131072;" + setAsideOldTables + schema); err != nil {
		return err
	}
	for more := true; more; {
		var err error
		if more, err = moveOldTasks(tx); cmp.Or(err, ctx.Err()) != nil {
			return cmp.Or(err, context.Cause(ctx))
		}
	}
	return tx.run(`
		INSERT INTO endings SELECT minute, namespace, tool, stage, tasks FROM old_endings;
		DROP TABLE old_tasks; DROP TABLE old_marks; DROP TABLE old_journal; DROP TABLE old_endings;
		PRAGMA cache_size = ` + writerCache)
}

// zeroFreePages clears the pages that the first release freed without zeroing them. SQLite has no
// statement for that, so this fills them with a table and frees them again.
func zeroFreePages(ctx context.Context, tx *transaction) error {
	if err := tx.run("CREATE TABLE filler (data BLOB)"); err != nil {
		return err
	}
	var rows int64
	for ctx.Err() == nil {
		var free int64
		err := tx.scan([]any{&free}, "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
		if err == nil && free > 0 {
			rows, err = tx.insert("INSERT INTO filler VALUES (zeroblob(?))", min(free, upgradeBytes))
		}
		if err != nil {
			return err
		}
		if free == 0 {
			break
		}
	}
	// A single statement would keep a copy of all those pages in memory, to be able to undo itself.
	for ; rows > 0 && ctx.Err() == nil; rows-- {
		if err := tx.run("DELETE FROM filler WHERE rowid = ?", rows); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return tx.run("DROP TABLE filler")
}

// moveOldTasks moves a batch, and reports whether it found any. It deletes the old rows at once,
// so that the next batch reuses their pages and the file hardly grows.
func moveOldTasks(tx *transaction) (found bool, err error) {
	tasks, err := readOldTasks(tx)
	if err != nil || len(tasks) == 0 {
		return false, err
	}
	for _, old := range tasks {
		t := encryptTask(old.upgraded(), old.journal)
		t.holder = old.holder
		if err := addTask(tx, t); err != nil {
			return false, err
		}
		if t.Phase == driver.PhaseEnded && old.stage == "" { // a catalog has counted its endings already
			tx.totals.addEnding(&t.row)
		}
	}
	last := tasks[len(tasks)-1].key
	for _, from := range []string{"old_tasks WHERE key", "old_marks WHERE task", "old_journal WHERE task"} {
		if err := tx.run("DELETE FROM "+from+" <= ?", last); err != nil {
			return false, err
		}
	}
	return true, tx.save()
}

// An oldTask is a task as version 1 has it.
type oldTask struct {
	// Record has the fields whose meaning has not changed.
	driver.Record
	key int64
	// dueAt is the end of the lease, of the run time or of the retention, by the phase.
	dueAt   time.Time
	journal [][]byte
	// The rest is from the catalog, and empty without one.
	stage  driver.Stage
	holder string
	wakeAt time.Time
}

const selectOldTasks = `
	SELECT key, t.namespace, t.id, t.owner, t.tool, t.created_at, phase, epoch, t.version, status, progress, total,
		updated_at, due_at, retention, message, state, outcome,
		coalesce(stage, ''), coalesce(holder, ''), nullif(wake_at, 0), coalesce(join_key, ''), coalesce(join_call, ''), coalesce(owed, 0),
		(SELECT coalesce(sum(length(entry)), 0) FROM old_journal WHERE task = key)
	FROM old_tasks AS t LEFT JOIN old_marks ON task = key ORDER BY key`

func readOldTasks(tx *transaction) (tasks []oldTask, err error) {
	var t oldTask
	var journalBytes, size int
	err = tx.while([]any{
		&t.key, &t.Namespace, &t.ID, &t.Owner, &t.Tool, (*timeColumn)(&t.CreatedAt), &t.Phase, &t.Epoch, &t.Version, &t.Status,
		&t.Progress, &t.Total, (*timeColumn)(&t.UpdatedAt), (*timeColumn)(&t.dueAt), (*int64)(&t.Retention), &t.Message, &t.State, &t.Outcome,
		&t.stage, &t.holder, (*timeColumn)(&t.wakeAt), &t.JoinKey, &t.JoinCall, &t.Owed, &journalBytes,
	}, func() bool {
		tasks, size = append(tasks, t), size+len(t.State)+len(t.Outcome)+journalBytes
		return len(tasks) < upgradeBatch && size < upgradeBytes
	}, selectOldTasks)
	if err != nil || len(tasks) == 0 {
		return nil, err
	}
	var key int64
	var entry []byte
	journals := map[int64][][]byte{}
	err = tx.while([]any{&key, &entry}, func() bool { journals[key] = append(journals[key], entry); return true },
		"SELECT task, entry FROM old_journal WHERE task <= ? ORDER BY task, position", tasks[len(tasks)-1].key)
	for i := range tasks {
		tasks[i].journal = journals[tasks[i].key]
	}
	return tasks, err
}

func (t *oldTask) upgraded() driver.Record {
	r := t.Record
	r.DueAt = t.dueAt
	r.Stage = cmp.Or(t.stage, t.derivedStage())
	switch {
	case t.Phase == driver.PhaseHeld:
		r.Place = driver.PlaceTaken
	case t.Phase == driver.PhaseQueued && !t.wakeAt.IsZero():
		r.Phase = driver.PhaseParked
		if r.Stage == driver.StageStranded { // it has yet to wake, which only a task in a wait can
			r.Stage = driver.StageAsleep
		}
		if t.dueAt.IsZero() || t.wakeAt.Before(t.dueAt) {
			r.DueAt = t.wakeAt
		}
	case t.Phase == driver.PhaseQueued:
		r.Stage = driver.StageQueued
		// A task that has run, and did not stop by parking, was interrupted and keeps its place.
		if t.Epoch > 1 && !bytes.Contains(t.State, []byte(`"left":"parked"`)) {
			r.Place = driver.PlaceTaken
		}
	case t.Phase == driver.PhaseEnded:
		r.ExpiresAt, r.DueAt = r.DueAt, time.Time{}
		if t.Owed {
			r.DueAt = cmp.Or(t.wakeAt, r.UpdatedAt)
		}
	}
	return r
}

// derivedStage is the stage of a task of the first release, which stored none.
func (t *oldTask) derivedStage() driver.Stage {
	switch {
	case t.Phase != driver.PhaseEnded && t.Status == mcp.TaskStatusInputRequired:
		return driver.StageWaiting
	case t.Phase == driver.PhaseHeld:
		return driver.StageRunning
	case t.Phase == driver.PhaseQueued:
		return driver.StageQueued
	case t.Phase == driver.PhaseOpen:
		return driver.StageOpen
	case t.Status == mcp.TaskStatusCancelled:
		return driver.StageCancelled
	case t.Status != mcp.TaskStatusCompleted:
		return driver.StageFailed
	case bytes.HasPrefix(t.State, []byte(`{"toolError":true`)):
		return driver.StageToolError
	}
	return driver.StageSucceeded
}
