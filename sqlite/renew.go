package sqlite

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// leases renews the leases of held tasks.
type leases struct{ *database }

const renewLeases = `
	UPDATE tasks SET due_at = ? WHERE key IN (
		SELECT t.key FROM json_each(?) AS held CROSS JOIN tasks AS t INDEXED BY tasks_by_id
		WHERE t.id = held.value ->> 'ID' AND namespace = ? AND epoch = held.value ->> 'Epoch' AND phase = 'held')
	RETURNING id, epoch, version`

// Renew implements [driver.Store]. It goes ahead of all other writes.
func (l *leases) Renew(ctx context.Context, namespace string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	if len(held) == 0 {
		return nil, nil
	}
	list := jsonList(held)
	return submitTo(ctx, l.writer, l.writer.urgent, "renew", func(tx *transaction) ([]driver.Lease, error) {
		var one driver.Lease
		renewed := make([]driver.Lease, 0, len(held))
		err := tx.while([]any{&one.ID, &one.Epoch, &one.Version}, func() bool { renewed = append(renewed, one); return true },
			renewLeases, now().Add(lease).UnixMicro(), list, namespace)
		if err == nil && len(renewed) == 0 {
			// The caller may be asking whether others can renew, and only a write finds a full or stuck disk.
			err = tx.run("UPDATE probes SET count = count + 1")
		}
		return renewed, err
	})
}
