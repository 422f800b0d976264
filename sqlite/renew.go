package sqlite

import (
	"context"
	"encoding/json"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

const renewLeases = `
	UPDATE tasks SET due_at = ? WHERE key IN (
		SELECT t.key FROM json_each(?) AS held CROSS JOIN tasks AS t INDEXED BY tasks_by_id
		WHERE t.id = held.value ->> 0 AND namespace = ? AND epoch = held.value ->> 1 AND phase = 'held')
	RETURNING id, epoch, version`

// Renew implements [driver.Store]. It goes ahead of all other writes.
func (s *Store) Renew(ctx context.Context, namespace string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	if len(held) == 0 {
		return nil, nil
	}
	pairs := make([][2]any, len(held))
	for i, l := range held {
		pairs[i] = [2]any{l.ID, l.Epoch}
	}
	list, err := json.Marshal(pairs)
	if err != nil {
		return nil, wrap("renew", err)
	}
	return submitTo(ctx, s.writer, s.writer.urgent, "renew", func(tx *transaction) ([]driver.Lease, error) {
		var l driver.Lease
		renewed := make([]driver.Lease, 0, len(held))
		err := tx.while([]any{&l.ID, &l.Epoch, &l.Version}, func() bool { renewed = append(renewed, l); return true },
			renewLeases, now().Add(lease).UnixMicro(), string(list), namespace)
		if err == nil && len(renewed) == 0 {
			// The caller may be asking whether others can renew, and only a write finds a full or stuck disk.
			err = tx.run("UPDATE probes SET count = count + 1")
		}
		return renewed, err
	})
}
