package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// A write deletes at most deleteBatch tasks and about deleteBytes, so that others soon get their turn.
const deleteBatch, deleteBytes = 100, 1 << 20

// A deleter deletes tasks, with all that is theirs.
type deleter struct{ *database }

// Purge implements [driver.Store]. The file does not shrink: new tasks reuse the space.
func (d *deleter) Purge(ctx context.Context, limit int) (purged int, err error) {
	const selectExpired = "SELECT key FROM tasks INDEXED BY tasks_by_expiry WHERE expires_at <= ? ORDER BY expires_at LIMIT max(?, 0)"
	for purged < limit {
		// Looking first keeps an idle process from taking the write lock.
		var wanted bool
		err := d.readers.one(ctx, []any{&wanted}, "SELECT EXISTS ("+selectExpired+")", now().UnixMicro(), 1)
		if err != nil || !wanted {
			return purged, wrap("purge", err)
		}
		most := min(limit-purged, deleteBatch)
		deleted, err := submit(ctx, d.writer, "purge", func(tx *transaction) (deletion, error) {
			return deleteSome(tx, deleteBytes, selectExpired, now().UnixMicro(), most)
		})
		if err != nil {
			return purged, err
		}
		purged += deleted.tasks
	}
	return purged, nil
}

// Erase implements [driver.Store]. Once it returns nil, nobody can read from the file or its log
// the owner's name, message, state, journal, output or outcome of any task deleted so far. It
// fails while a long read, such as a backup, keeps the log in use. After an error, call it again,
// even if the tasks have gone.
func (d *deleter) Erase(ctx context.Context, namespace string, ids []string) error {
	for batch := range slices.Chunk(ids, deleteBatch) {
		list := jsonList(batch)
		for more := true; more; {
			deleted, err := submit(ctx, d.writer, "erase", func(tx *transaction) (deletion, error) {
				return deleteSome(tx, deleteBytes, `SELECT key FROM tasks INDEXED BY tasks_by_id
					WHERE id IN (SELECT value FROM json_each(?)) AND namespace = ? AND phase = 'ended'`, list, namespace)
			})
			if err != nil {
				return err
			}
			more = deleted.more
		}
	}
	if err := d.writer.do(ctx, "erase", forgetChanges); err != nil {
		return err
	}
	return d.emptyLog(ctx)
}

// emptyLog removes the last copies of destroyed secrets, which are in the log and in the pages
// that it has yet to replace. Writes wait while it waits for readers, so it starts with little
// patience, and leaves most of the time to them.
func (d *deleter) emptyLog(ctx context.Context) error {
	for start, patience := time.Now(), checkpointWait/16; ; patience = min(2*patience, checkpointWait) {
		err := d.writer.between(ctx, "erase", func() error { return d.writer.log.checkpoint("TRUNCATE", patience) })
		if !errors.Is(err, errLogInUse) {
			return err
		}
		if time.Since(start) > lockTimeout {
			return fmt.Errorf("%w by a long read, such as a backup: the tasks are deleted, but their bytes remain", err)
		}
		select {
		case <-time.After(4 * patience):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A deletion says how many tasks one write deleted, and whether it stopped short of the rest.
type deletion struct {
	tasks int
	more  bool
}

// deleteSome deletes the tasks whose keys a query selects, until it has spent a budget of bytes.
func deleteSome(tx *transaction, budget int, query string, args ...any) (done deletion, err error) {
	var key int64
	var keys []int64
	if err := tx.while([]any{&key}, func() bool { keys = append(keys, key); return true }, query, args...); err != nil {
		return done, err
	}
	for ; done.tasks < len(keys) && budget > 0; done.tasks++ {
		gone, err := deleteTask(tx, keys[done.tasks], &budget)
		if err != nil {
			return done, err
		}
		if !gone {
			break
		}
	}
	if done.more = done.tasks < len(keys); done.more {
		tx.written += batchBytes // a full transaction is followed by a pause for other processes
	}
	return done, nil
}

// deleteTask destroys a task's secret, and deletes as much of the task as a budget of bytes allows.
// If some is left it makes the task expired, so that it is missing and any Purge finishes the job.
func deleteTask(tx *transaction, key int64, budget *int) (gone bool, err error) {
	r := row{key: key}
	var slot sql.NullInt64
	err = tx.scan([]any{&r.Namespace, &r.owner, &r.Tool, &slot, &r.Phase, &r.Stage, &r.Place, &r.content},
		"SELECT namespace, owner, tool, slot, phase, stage, place, content FROM tasks WHERE key = ?", key)
	if err == nil && slot.Valid {
		err = destroySecret(tx, slot.Int64)
	}
	if err != nil {
		return false, err
	}
	for _, table := range pieceTables {
		all, err := deletePieces(tx, table, &r, budget)
		if err != nil {
			return false, err
		}
		if !all {
			return false, tx.run("UPDATE tasks SET slot = NULL, expires_at = 0 WHERE key = ?", key)
		}
	}
	if err := movePlace(tx, &r, r.Place, driver.PlaceNone, driver.Quota{}); err != nil {
		return false, err
	}
	*budget -= len(r.content)
	tx.totals.addTask(&r, -1)
	return true, tx.run("DELETE FROM tasks WHERE key = ?", key)
}
