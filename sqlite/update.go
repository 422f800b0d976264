package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"

	"github.com/mcptasks/mcptasks/driver"
)

// An editor applies edits to tasks.
type editor struct{ *database }

// Update implements [driver.Store]. If the record's holder is known to have died, the edit
// sees its DueAt at its CreatedAt.
func (ed *editor) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	borrowed := borrowedEdit{edit: edit}
	defer borrowed.takeBack()
	return submit(ctx, ed.writer, "update", func(tx *transaction) (driver.Record, error) {
		old, err := readRow(tx, "id = ? AND namespace = ?", id, namespace)
		if errors.Is(err, sql.ErrNoRows) {
			err = refusal{driver.ErrNotFound}
		}
		if err != nil {
			return driver.Record{}, err
		}
		e := driver.Edit{Record: old.Record, Now: now()}
		if ed.holders.dead(old.holder) {
			e.Record.DueAt = e.Record.CreatedAt
		}
		if err := borrowed.call(&e); err != nil {
			return driver.Record{}, refusal{err}
		}
		e.Record.Version = old.Version + 1
		next := old
		next.Record = e.Record
		if next.Phase != driver.PhaseHeld {
			next.holder = ""
		} else if old.Phase != driver.PhaseHeld || old.Epoch != next.Epoch {
			next.holder = ed.holders.self
		}
		if err := applyEdit(tx, &old, &next, &e); err != nil {
			return driver.Record{}, err
		}
		return e.Record, nil
	})
}

func applyEdit(tx *transaction, old, next *row, e *driver.Edit) error {
	// This comes first, since it may refuse.
	if err := movePlace(tx, old, old.Place, next.Place, e.Places); err != nil {
		return err
	}
	if err := updateRow(tx, old, next); err != nil {
		return err
	}
	if old.Phase != driver.PhaseEnded && next.Phase == driver.PhaseEnded {
		tx.totals.addEnding(next)
		if err := insertPieces(tx, "outcomes", next, 0, splitOutcome(next.Outcome)); err != nil {
			return err
		}
	}
	if e.ClearJournal {
		if _, err := deletePieces(tx, "journal", next, new(math.MaxInt)); err != nil {
			return err
		}
	}
	if len(e.Append) > 0 {
		var length int
		if err := tx.scan([]any{&length}, "SELECT "+journalLength+" FROM tasks WHERE key = ?", next.key); err != nil {
			return err
		}
		if err := insertPieces(tx, "journal", next, length, e.Append); err != nil {
			return err
		}
	}
	if !e.Quiet {
		tx.changes.add(&next.Record)
	}
	return nil
}

func updateRow(tx *transaction, old, next *row) error {
	next.packContent()
	set := "epoch = ?, version = ?, updated_at = ?, content = ?"
	args := []any{next.Epoch, next.Version, next.UpdatedAt.UnixMicro(), next.content}
	tx.totals.addTask(old, -1)
	tx.totals.addTask(next, 1)
	// SQLite rewrites the indexes of every column that is set, even to the value that it has.
	for _, indexed := range []struct {
		column    string
		old, next any
	}{
		{"phase", string(old.Phase), string(next.Phase)},
		{"stage", string(old.Stage), string(next.Stage)},
		{"place", string(old.Place), string(next.Place)},
		{"holder", old.holder, next.holder},
		{"due_at", micros(old.DueAt), micros(next.DueAt)},
		{"expires_at", micros(old.ExpiresAt), micros(next.ExpiresAt)},
		{"join_key", old.JoinKey, next.JoinKey},
	} {
		if indexed.old != indexed.next {
			set, args = set+", "+indexed.column+" = ?", append(args, indexed.next)
		}
	}
	return tx.run("UPDATE tasks SET "+set+" WHERE key = ?", append(args, old.key)...)
}

// A borrowedEdit lets the writer's goroutine call an edit as if it were the caller's: not
// after the caller has left, and with a panic raised there.
type borrowedEdit struct {
	mu       sync.Mutex
	edit     func(*driver.Edit) error // nil once the caller has left
	panicked any
}

var errNotEdited = errors.New("the edit did not return")

func (b *borrowedEdit) call(e *driver.Edit) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	err = errNotEdited
	if b.edit == nil || b.panicked != nil {
		return err
	}
	defer func() { b.panicked = recover() }()
	return b.edit(e)
}

func (b *borrowedEdit) takeBack() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.edit = nil
	if b.panicked != nil {
		panic(b.panicked)
	}
}
