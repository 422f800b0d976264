package sqlite

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

const (
	// watchInterval is how often a watcher looks for other processes' writes.
	watchInterval = 50 * time.Millisecond
	// The table changes keeps the last keptChanges, and is trimmed after every trimEvery.
	keptChanges, trimEvery = 4096, 256
)

// A changeList has the writes of one transaction, for the watchers of every process.
type changeList struct {
	packed []byte
	count  int64
}

func (l *changeList) add(r *driver.Record) {
	l.packed = packTexts(l.packed, r.Namespace, r.ID, r.Tool, string(r.Phase), string(r.Stage), string(r.Place))
	l.packed = packNumbers(l.packed, r.Epoch, r.Version, r.DueAt.UnixMicro())
	l.count++
}

// unpackChanges returns those of a namespace, and how many there are of all.
func unpackChanges(packed []byte, namespace string) (changes []driver.Change, count int64, err error) {
	u := unpacker{rest: packed}
	for ; len(u.rest) > 0; count++ {
		ours := u.text() == namespace
		c := driver.Change{ID: u.text(), Tool: u.text(), Phase: driver.Phase(u.text()), Stage: driver.Stage(u.text()), Place: driver.Place(u.text())}
		c.Epoch, c.Version = u.number(), u.number()
		if dueAt := time.UnixMicro(u.number()); !dueAt.IsZero() {
			c.DueAt = dueAt
		}
		if ours {
			changes = append(changes, c)
		}
	}
	return changes, count, u.err
}

// save writes the list as one row, and empties it.
func (l *changeList) save(tx *transaction) error {
	list := *l
	*l = (changeList{})
	if list.count == 0 {
		return nil
	}
	last, err := tx.insert("INSERT INTO changes (last, list) VALUES ((SELECT coalesce(max(last), 0) FROM changes) + ?, ?)", list.count, list.packed)
	if err != nil || last/trimEvery == (last-list.count)/trimEvery {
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
	return tx.run("UPDATE changes SET list = x''")
}

// A watcher follows the table changes.
type watcher struct{ *database }

// Watch implements [driver.Store]. It reports this Store's writes at once, and looks for those
// of others every 50 ms.
func (w *watcher) Watch(ctx context.Context, namespace string, changed func(driver.Change)) error {
	var seen int64
	if err := w.readers.one(ctx, []any{&seen}, "SELECT coalesce(max(last), 0) FROM changes"); err != nil {
		return wrap("watch", err)
	}
	changed(driver.Change{})

	var last int64
	var list []byte
	report := func() bool {
		changes, count, err := unpackChanges(list, namespace)
		if err != nil {
			changes, count = nil, 0
		}
		if last-count != seen { // some were removed before this watcher came to them, or are damaged
			changed(driver.Change{})
		}
		seen = last
		for _, c := range changes {
			changed(c)
		}
		return true
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		committed := *w.writer.committed.Load()
		err := w.readers.while(ctx, []any{&last, &list}, report, "SELECT last, list FROM changes WHERE last > ? ORDER BY last", seen)
		if err != nil {
			return wrap("watch", err)
		}
		select {
		case <-committed:
		case <-ticker.C:
		case <-w.writer.life.Done():
			return wrap("watch", errClosed)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
