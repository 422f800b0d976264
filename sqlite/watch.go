package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

const (
	// watchInterval is how often a watcher looks for other processes' writes.
	watchInterval = 50 * time.Millisecond
	// The table changes keeps keptChanges rows, and is trimmed after every trimEvery.
	keptChanges, trimEvery = 4096, 256
)

// logChange records a write for the watchers of every process.
func logChange(tx *transaction, rec *driver.Record) error {
	seq, err := tx.insert("INSERT INTO changes (namespace, id, tool, phase, stage, place, epoch, version, due_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
		rec.Namespace, rec.ID, rec.Tool, string(rec.Phase), string(rec.Stage), string(rec.Place), rec.Epoch, rec.Version, micros(rec.DueAt))
	if err != nil || seq%trimEvery != 0 {
		return err
	}
	return tx.run("DELETE FROM changes WHERE seq <= ?", seq-keptChanges)
}

// forgetChanges blanks the changes of those among some IDs that have been deleted. A watcher
// that has yet to read one reports the zero Change instead.
func forgetChanges(tx *transaction, namespace, ids string) error {
	return tx.run(`
		UPDATE changes SET id = '', tool = '', phase = '', stage = '', place = '', epoch = 0, version = 0, due_at = NULL
		WHERE namespace = ? AND id IN (SELECT value FROM json_each(?))
			AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = changes.id AND namespace = changes.namespace)`, namespace, ids)
}

// Watch implements [driver.Store]. It reports this Store's writes at once, and looks for those
// of others every 50 ms.
func (s *Store) Watch(ctx context.Context, namespace string, changed func(driver.Change)) error {
	var seen int64
	if err := s.readers.one(ctx, []any{&seen}, "SELECT coalesce(max(seq), 0) FROM changes"); err != nil {
		return wrap("watch", err)
	}
	changed(driver.Change{})

	var (
		seq   int64
		ours  bool
		c     driver.Change
		dueAt sql.NullInt64
	)
	dest := []any{&seq, &ours, &c.ID, &c.Tool, (*string)(&c.Phase), (*string)(&c.Stage), (*string)(&c.Place), &c.Epoch, &c.Version, &dueAt}
	report := func() {
		if seq != seen+1 { // some were trimmed before this watcher came to them
			changed(driver.Change{})
		}
		if seen, c.DueAt = seq, timeOf(dueAt); ours {
			changed(c)
		}
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		committed := *s.writer.committed.Load()
		err := s.readers.each(ctx, dest, report,
			"SELECT seq, namespace = ?, id, tool, phase, stage, place, epoch, version, due_at FROM changes WHERE seq > ? ORDER BY seq", namespace, seen)
		if err != nil {
			return wrap("watch", err)
		}
		select {
		case <-committed:
		case <-ticker.C:
		case <-s.writer.life.Done():
			return wrap("watch", errClosed)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
