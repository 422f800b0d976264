package sqlite

import "context"

const (
	// Other writes, such as renewals, get a turn after so many records or bytes.
	purgeBatch, purgeBytes = 100, 16 << 20

	expired = "FROM tasks INDEXED BY tasks_by_expiry WHERE phase = 'ended' AND due_at <= ? ORDER BY due_at LIMIT max(?, 0)"
)

// Purge implements [mcptasks.Store]. The file does not shrink: new tasks reuse
// the space.
func (s *Store) Purge(ctx context.Context, limit int) (int, error) {
	purged := 0
	for purged < limit {
		// Look first, so that an idle process never takes the write lock.
		var wanted bool
		err := s.readers.one(ctx, []any{&wanted}, "SELECT EXISTS (SELECT key "+expired+")", now().UnixMicro(), 1)
		if err != nil || !wanted {
			return purged, wrap("purge", err)
		}
		most := min(limit-purged, purgeBatch)
		n, err := submit(ctx, s.writer, "purge", func(tx transaction) (int, error) { return tx.purge(most) })
		if err != nil {
			return purged, err
		}
		purged += n
	}
	return purged, nil
}

// purge deletes one batch. Deleting a value reads all its pages; measuring it does not.
func (tx transaction) purge(limit int) (int, error) {
	var n, size, total int
	at := now().UnixMicro()
	err := tx.each(context.Background(), []any{&size}, func() {
		if total < purgeBytes {
			n, total = n+1, total+size
		}
	}, "SELECT coalesce(length(outcome), 0) + (SELECT coalesce(sum(length(entry)), 0) FROM journal WHERE task = key) "+
		expired, at, limit)
	if err != nil {
		return 0, err
	}
	if err := tx.run("DELETE FROM journal WHERE task IN (SELECT key "+expired+")", at, n); err != nil {
		return 0, err
	}
	return n, tx.run("DELETE FROM tasks WHERE key IN (SELECT key "+expired+")", at, n)
}
