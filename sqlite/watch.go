package sqlite

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks"
)

const (
	// watchInterval is how often a watcher looks for other processes' writes.
	watchInterval = 50 * time.Millisecond
	// The changes table keeps keptChanges rows, and is trimmed every trimEvery.
	keptChanges, trimEvery = 4096, 256
)

// announce records a write for the watchers of every process.
func (tx transaction) announce(rec mcptasks.Record) error {
	seq, err := tx.insert("INSERT INTO changes (namespace, id, phase, epoch, version) VALUES (?, ?, ?, ?, ?)",
		rec.Namespace, rec.ID, string(rec.Phase), rec.Epoch, rec.Version)
	if err != nil || seq%trimEvery != 0 {
		return err
	}
	return tx.run("DELETE FROM changes WHERE seq <= ?", seq-keptChanges)
}

// Watch implements [mcptasks.Store]. It reports this Store's writes at once, and
// looks for those of others every 50 ms.
func (s *Store) Watch(ctx context.Context, namespace string, changed func(mcptasks.Stamp)) error {
	var seen int64
	if err := s.readers.one(ctx, []any{&seen}, "SELECT coalesce(max(seq), 0) FROM changes"); err != nil {
		return wrap("watch", err)
	}
	changed(mcptasks.Stamp{})

	var (
		seq   int64
		ours  bool
		stamp mcptasks.Stamp
	)
	dest := []any{&seq, &ours, &stamp.ID, (*string)(&stamp.Phase), &stamp.Epoch, &stamp.Version}
	report := func() {
		if seq != seen+1 { // trimmed before we came to them
			changed(mcptasks.Stamp{})
		}
		if seen = seq; ours {
			changed(stamp)
		}
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		committed := *s.writer.committed.Load()
		err := s.readers.each(ctx, dest, report,
			"SELECT seq, namespace = ?, id, phase, epoch, version FROM changes WHERE seq > ? ORDER BY seq", namespace, seen)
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
