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
	owner := ownerDigest(rec.Owner)
	return submit(ctx, s.writer, "create", func(tx *transaction) (driver.Record, error) {
		if other, err := checkUnique(tx, &rec); err != nil {
			return other, err
		}
		if err := tx.totals.checkQuota(tx, rec.Namespace, owner, unfinished); err != nil {
			return driver.Record{}, err
		}
		r := row{Record: rec.Created(now()), owner: owner}
		if r.Phase == driver.PhaseHeld {
			r.holder = s.holders.self
		}
		if err := insertTask(tx, &r, journal); err != nil {
			return driver.Record{}, err
		}
		return r.Record, logChange(tx, &r.Record)
	})
}

// checkUnique refuses, and returns the other record, if one has rec's ID or JoinKey. It takes
// them from any record that has expired.
func checkUnique(tx *transaction, rec *driver.Record) (driver.Record, error) {
	const hasID, hasKey = "id = ? AND namespace = ?", "join_key = ? AND namespace = ? AND join_key <> ''"
	var key int64
	err := tx.scan([]any{&key}, "SELECT key FROM tasks WHERE "+hasID, rec.ID, rec.Namespace)
	if err == nil {
		if other, err := readRow(tx, hasID, rec.ID, rec.Namespace); !errors.Is(err, sql.ErrNoRows) {
			return other.Record, cmp.Or[error](err, refusal{driver.ErrExists})
		}
		_, err = deleteTask(tx, key, new(math.MaxInt))
	}
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return driver.Record{}, err
	}
	if rec.JoinKey == "" {
		return driver.Record{}, nil
	}
	if other, err := readRow(tx, hasKey, rec.JoinKey, rec.Namespace); !errors.Is(err, sql.ErrNoRows) {
		return other.Record, cmp.Or[error](err, refusal{driver.ErrExists})
	}
	return driver.Record{}, tx.run("UPDATE tasks SET join_key = '' WHERE "+hasKey, rec.JoinKey, rec.Namespace)
}

// insertTask adds a task with all that is its own, and counts it.
func insertTask(tx *transaction, r *row, journal [][]byte) (err error) {
	var slot int64
	if slot, r.secret, err = addSecret(tx); err != nil {
		return err
	}
	r.key, err = tx.insert(`
		INSERT INTO tasks (namespace, id, owner, tool, created_at, slot, phase, stage, place, holder, due_at, expires_at, join_key,
			epoch, version, updated_at, retention, owed, status, progress, total, content)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		r.Namespace, r.ID, r.owner, r.Tool, r.CreatedAt.UnixMicro(), slot,
		string(r.Phase), string(r.Stage), string(r.Place), r.holder, micros(r.DueAt), micros(r.ExpiresAt), r.JoinKey,
		r.Epoch, r.Version, r.UpdatedAt.UnixMicro(), int64(r.Retention), r.Owed, string(r.Status), r.Progress, r.Total, r.packContent())
	if err != nil {
		return err
	}
	tx.totals.addTask(r, 1)
	if err := movePlace(tx, r, driver.PlaceNone, r.Place, driver.Quota{}); err != nil {
		return err
	}
	if err := insertPieces(tx, "journal", r, 0, journal); err != nil {
		return err
	}
	return insertOutcome(tx, r)
}
