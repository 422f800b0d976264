package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/mcptasks/mcptasks/driver"
)

// An inserter creates tasks.
type inserter struct{ *database }

// Create implements [driver.Store].
func (in *inserter) Create(ctx context.Context, rec driver.Record, journal [][]byte, unfinished driver.Quota) (driver.Record, error) {
	task := encryptTask(rec, journal)
	if rec.Phase == driver.PhaseHeld {
		task.holder = in.holders.self
	}
	create := func(checkID bool) (driver.Record, error) {
		return submit(ctx, in.writer, "create", func(tx *transaction) (driver.Record, error) {
			total, err := tx.totals.unfinished(tx, rec.Namespace, allOwners)
			if err != nil {
				return driver.Record{}, err
			}
			owned, err := tx.totals.unfinished(tx, rec.Namespace, task.owner)
			if err != nil {
				return driver.Record{}, err
			}
			noRoom := unfinished.Check(task.owner, total, owned)
			if other, err := checkUnique(tx, &rec, checkID || noRoom != nil); err != nil {
				return other, err
			}
			if noRoom != nil {
				return driver.Record{}, refusal{noRoom}
			}
			task.Record = rec.Created(now())
			tx.changes.add(&task.Record)
			return task.Record, addTask(tx, task)
		})
	}
	// An ID is nearly always new, so it is looked up only once the index has refused it.
	stored, err := create(false)
	if hasCode(err, codeConstraint) {
		return create(true)
	}
	return stored, err
}

// checkUnique refuses, and returns the other record, if one has rec's JoinKey or, if asked, its ID.
// A record that has expired loses them.
func checkUnique(tx *transaction, rec *driver.Record, checkID bool) (driver.Record, error) {
	const hasID, hasKey = "id = ? AND namespace = ?", "join_key = ? AND namespace = ? AND join_key <> ''"
	if i := slices.IndexFunc(tx.newTasks, func(t *newTask) bool {
		return (checkID && t.ID == rec.ID || rec.JoinKey != "" && t.JoinKey == rec.JoinKey) && t.Namespace == rec.Namespace
	}); i >= 0 {
		return tx.newTasks[i].Record, refusal{driver.ErrExists}
	}
	if checkID {
		if other, err := readRow(tx, hasID, rec.ID, rec.Namespace); !errors.Is(err, sql.ErrNoRows) {
			return other.Record, cmp.Or[error](err, refusal{driver.ErrExists})
		}
		if _, err := deleteSome(tx, math.MaxInt, "SELECT key FROM tasks WHERE "+hasID, rec.ID, rec.Namespace); err != nil {
			return driver.Record{}, err
		}
	}
	if rec.JoinKey == "" {
		return driver.Record{}, nil
	}
	if other, err := readRow(tx, hasKey, rec.JoinKey, rec.Namespace); !errors.Is(err, sql.ErrNoRows) {
		return other.Record, cmp.Or[error](err, refusal{driver.ErrExists})
	}
	return driver.Record{}, tx.run("UPDATE tasks SET join_key = '' WHERE "+hasKey, rec.JoinKey, rec.Namespace)
}

// A newTask is a task that is ready to be inserted. Its caller has done the encrypting, so that
// the one writer has less to do.
type newTask struct {
	row
	journal, outcome [][]byte
}

func encryptTask(rec driver.Record, journal [][]byte) *newTask {
	t := &newTask{row: row{Record: rec, owner: ownerDigest(rec.Owner), secret: newSecret()}}
	t.packContent()
	t.journal, t.outcome = t.secret.encryptEach(journal), t.secret.encryptEach(splitOutcome(rec.Outcome))
	return t
}

// addTask counts a task at once, and leaves its rows to saveNewTasks. No other write of the
// transaction misses them, since none of their callers can know yet that the task exists.
func addTask(tx *transaction, t *newTask) error {
	var pieces int
	for _, data := range slices.Concat(t.journal, t.outcome) {
		pieces += len(data)
	}
	tx.newTasks = append(tx.newTasks, t)
	tx.written += pageBytes + len(t.content) + pieces // its ID lands on a page of its own in the index
	tx.totals.addTask(&t.row, 1)
	tx.totals.addBytes(&t.row, pieces)
	return movePlace(tx, &t.row, driver.PlaceNone, t.Place, driver.Quota{})
}

const taskColumns = `namespace, id, owner, tool, created_at, slot, phase, stage, place, holder, due_at, expires_at, join_key,
	epoch, version, updated_at, content`

// saveNewTasks inserts a transaction's new tasks together, since a statement costs about as much as a row.
func saveNewTasks(tx *transaction) error {
	if len(tx.newTasks) == 0 {
		return nil
	}
	tasks := tx.newTasks
	tx.newTasks = nil
	slots, err := saveSecrets(tx, tasks)
	if err != nil {
		return err
	}
	values := make([]any, 0, len(tasks)*(strings.Count(taskColumns, ",")+1))
	for i, t := range tasks {
		values = append(values, t.Namespace, t.ID, t.owner, t.Tool, t.CreatedAt.UnixMicro(), slots[i],
			string(t.Phase), string(t.Stage), string(t.Place), t.holder, micros(t.DueAt), micros(t.ExpiresAt), t.JoinKey,
			t.Epoch, t.Version, t.UpdatedAt.UnixMicro(), t.content)
	}
	key, err := tx.insertRows("tasks", taskColumns, values)
	if err != nil {
		return err
	}
	var journals, outcomes []any
	for _, t := range tasks {
		journals, outcomes = appendPieces(journals, key, 0, t.journal), appendPieces(outcomes, key, 0, t.outcome)
		key++
	}
	if _, err := tx.insertRows("journal", pieceColumns, journals); err != nil {
		return err
	}
	_, err = tx.insertRows("outcomes", pieceColumns, outcomes)
	return err
}
