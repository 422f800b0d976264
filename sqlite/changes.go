package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

const (
	// watchInterval is how often a watcher looks for other processes' writes.
	watchInterval = 50 * time.Millisecond
	// The table changes keeps the last keptChanges, and is trimmed after every trimEvery.
	keptChanges, trimEvery = 4096, 256
)

// A change is a [driver.Change] as the table changes has it.
type change struct {
	Namespace string       `json:"namespace,omitempty"`
	ID        string       `json:"id"`
	Tool      string       `json:"tool"`
	Phase     driver.Phase `json:"phase"`
	Stage     driver.Stage `json:"stage"`
	Place     driver.Place `json:"place,omitempty"`
	Epoch     int64        `json:"epoch"`
	Version   int64        `json:"version"`
	DueAt     int64        `json:"due_at,omitempty"`
}

func changeOf(r *driver.Record) change {
	c := change{Namespace: r.Namespace, ID: r.ID, Tool: r.Tool, Phase: r.Phase, Stage: r.Stage, Place: r.Place, Epoch: r.Epoch, Version: r.Version}
	if !r.DueAt.IsZero() {
		c.DueAt = r.DueAt.UnixMicro()
	}
	return c
}

func (c *change) forWatcher() driver.Change {
	dueAt := timeOf(sql.NullInt64{Int64: c.DueAt, Valid: c.DueAt != 0})
	return driver.Change{ID: c.ID, Tool: c.Tool, Phase: c.Phase, Stage: c.Stage, Place: c.Place, Epoch: c.Epoch, Version: c.Version, DueAt: dueAt}
}

// saveChanges writes those of a transaction as one row, for the watchers of every process.
func saveChanges(tx *transaction) error {
	count := int64(len(tx.changes))
	if count == 0 {
		return nil
	}
	list, _ := json.Marshal(tx.changes) // strings and integers cannot fail
	last, err := tx.insert("INSERT INTO changes (last, list) VALUES ((SELECT coalesce(max(last), 0) FROM changes) + ?, ?)", count, string(list))
	if err != nil || last/trimEvery == (last-count)/trimEvery {
		return err
	}
	return tx.run("DELETE FROM changes WHERE last <= ?", last-keptChanges)
}

// forgetChanges removes the IDs of deleted tasks from the table, with all others. A watcher that
// had yet to read some reports the zero Change instead.
func forgetChanges(tx *transaction) error {
	if err := tx.run("DELETE FROM changes WHERE last < (SELECT max(last) FROM changes)"); err != nil {
		return err
	}
	return tx.run("UPDATE changes SET list = '[]'")
}

// Watch implements [driver.Store]. It reports this Store's writes at once, and looks for those
// of others every 50 ms.
func (s *Store) Watch(ctx context.Context, namespace string, changed func(driver.Change)) error {
	var seen int64
	if err := s.readers.one(ctx, []any{&seen}, "SELECT coalesce(max(last), 0) FROM changes"); err != nil {
		return wrap("watch", err)
	}
	changed(driver.Change{})

	var last int64
	var list []byte
	var damaged error
	report := func() bool {
		var changes []change
		if damaged = json.Unmarshal(list, &changes); damaged != nil {
			return false
		}
		if last-int64(len(changes)) != seen { // some were removed before this watcher came to them
			changed(driver.Change{})
		}
		seen = last
		for _, c := range changes {
			if c.Namespace == namespace {
				changed(c.forWatcher())
			}
		}
		return true
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		committed := *s.writer.committed.Load()
		err := s.readers.while(ctx, []any{&last, &list}, report, "SELECT last, list FROM changes WHERE last > ? ORDER BY last", seen)
		if err = cmp.Or(err, damaged); err != nil {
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
