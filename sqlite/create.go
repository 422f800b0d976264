package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"

	"github.com/mcptasks/mcptasks/driver"
)

// Create implements [driver.Store].
func (s *Store) Create(ctx context.Context, rec driver.Record, journal [][]byte, unfinished driver.Quota) (driver.Record, error) {
	task := encryptTask(rec, journal)
	if rec.Phase == driver.PhaseHeld {
		task.holder = s.holders.self
	}
	return submit(ctx, s.writer, "create", func(tx *transaction) (driver.Record, error) {
		task.Record = rec.Created(now())
		if other, err := freeJoinKey(tx, &rec); err != nil {
			return other, err
		}
		for {
			err := tx.totals.checkQuota(tx, rec.Namespace, task.owner, unfinished)
			if err == nil {
				err = task.insert(tx)
			}
			if err == nil {
				tx.changes = append(tx.changes, changeOf(&task.Record))
				return task.Record, nil
			}
			if !errors.Is(err, errIDTaken) && !errors.As(err, new(refusal)) {
				return driver.Record{}, err
			}
			// An ID is nearly always new, so it is looked up only now.
			other, idErr := freeID(tx, &rec)
			if idErr != nil || !errors.Is(err, errIDTaken) {
				return other, cmp.Or(idErr, err)
			}
		}
	})
}

// freeJoinKey takes rec's JoinKey from a record that has expired. If another has it, it returns that and refuses.
func freeJoinKey(tx *transaction, rec *driver.Record) (driver.Record, error) {
	const hasKey = "join_key = ? AND namespace = ? AND join_key <> ''"
	if rec.JoinKey == "" {
		return driver.Record{}, nil
	}
	if other, err := readRow(tx, hasKey, rec.JoinKey, rec.Namespace); !errors.Is(err, sql.ErrNoRows) {
		return other.Record, cmp.Or[error](err, refusal{driver.ErrExists})
	}
	return driver.Record{}, tx.run("UPDATE tasks SET join_key = '' WHERE "+hasKey, rec.JoinKey, rec.Namespace)
}

// freeID deletes a record that has rec's ID and has expired. If another has it, it returns that and refuses.
func freeID(tx *transaction, rec *driver.Record) (driver.Record, error) {
	const hasID = "id = ? AND namespace = ?"
	if other, err := readRow(tx, hasID, rec.ID, rec.Namespace); !errors.Is(err, sql.ErrNoRows) {
		return other.Record, cmp.Or[error](err, refusal{driver.ErrExists})
	}
	_, err := deleteSome(tx, math.MaxInt, "SELECT key FROM tasks WHERE "+hasID, rec.ID, rec.Namespace)
	return driver.Record{}, err
}

// A newTask is a task that is ready to be inserted. Its caller has done the encrypting, so that
// the one writer has less to do.
type newTask struct {
	row
	content          []byte
	journal, outcome [][]byte
}

func encryptTask(rec driver.Record, journal [][]byte) *newTask {
	t := &newTask{row: row{Record: rec, owner: ownerDigest(rec.Owner), secret: newSecret()}}
	t.content, t.journal, t.outcome = t.packContent(), t.secret.encryptEach(journal), t.secret.encryptEach(splitOutcome(rec.Outcome))
	return t
}

var errIDTaken = errors.New("another task has the ID")

// insert adds the task with all that is its own, and counts it. With errIDTaken it has added nothing.
func (t *newTask) insert(tx *transaction) error {
	slot, err := saveSecret(tx, t.secret)
	if err != nil {
		return err
	}
	t.key, err = tx.insert(`
		INSERT INTO tasks (namespace, id, owner, tool, created_at, slot, phase, stage, place, holder, due_at, expires_at, join_key,
			epoch, version, updated_at, retention, owed, status, progress, total, content)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		t.Namespace, t.ID, t.owner, t.Tool, t.CreatedAt.UnixMicro(), slot,
		string(t.Phase), string(t.Stage), string(t.Place), t.holder, micros(t.DueAt), micros(t.ExpiresAt), t.JoinKey,
		t.Epoch, t.Version, t.UpdatedAt.UnixMicro(), int64(t.Retention), t.Owed, string(t.Status), t.Progress, t.Total, t.content)
	if isDuplicate(err) { // SQLite has undone just this statement
		return cmp.Or(destroySecret(tx, slot), errIDTaken)
	}
	if err != nil {
		return err
	}
	tx.totals.addTask(&t.row, 1)
	if err := movePlace(tx, &t.row, driver.PlaceNone, t.Place, driver.Quota{}); err != nil {
		return err
	}
	if err := insertPieces(tx, "journal", &t.row, 0, t.journal); err != nil {
		return err
	}
	return insertPieces(tx, "outcomes", &t.row, 0, t.outcome)
}
