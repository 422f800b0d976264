package postgres

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcptasks/mcptasks"
)

// Create implements [mcptasks.Store].
func (s *Store) Create(ctx context.Context, rec mcptasks.Record, journal [][]byte, quota mcptasks.Quota) (mcptasks.Record, error) {
	updatedAfter, dueAfter := between(rec.CreatedAt, rec.UpdatedAt), between(rec.CreatedAt, rec.DueAt)
	dueAfter.Valid = !rec.DueAt.IsZero()
	var (
		now          pgtype.Timestamptz
		total, owned pgtype.Int8
	)
	err := s.inTurn(ctx, func() error {
		return s.pool.QueryRow(ctx, s.sql(`CALL mcptasks.create_task(
			$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, NULL, NULL, NULL)`),
			rec.ID, rec.Namespace, namespaceKey(rec.Namespace), rec.Owner, ownerKey(rec.Namespace, rec.Owner), rec.Tool,
			string(rec.Phase), rec.Epoch, string(rec.Status), rec.Message, rec.Progress, rec.Total,
			updatedAfter, dueAfter, int64(rec.Retention), rec.State, rec.Outcome,
			journal, quota.Total, quota.PerOwner, s.channel(rec.Namespace),
		).Scan(&now, &total, &owned)
	})
	if err != nil {
		return mcptasks.Record{}, fmt.Errorf("postgres: creating a task: %w", err)
	}
	if !now.Valid {
		return mcptasks.Record{}, quota.Check(rec.Owner, int(total.Int64), int(owned.Int64))
	}

	rec.Version, rec.CreatedAt = 1, now.Time
	rec.UpdatedAt = time.UnixMicro(now.Time.UnixMicro() + updatedAfter.Microseconds)
	if dueAfter.Valid {
		rec.DueAt = time.UnixMicro(now.Time.UnixMicro() + dueAfter.Microseconds)
	}
	return rec, nil
}

// Update implements [mcptasks.Store]. It holds no lock while edit runs, and
// starts again if another write came between its read and its own.
func (s *Store) Update(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) (mcptasks.Record, error) {
	for conflicts := 0; ; conflicts++ {
		var e mcptasks.Edit
		var written bool
		// One turn for both statements: a renewal counts as a write, and in a long
		// queue one would always come between them.
		err := s.inTurn(ctx, func() error {
			read, now, err := s.read(ctx, namespace, id)
			if err != nil {
				return err
			}
			e = mcptasks.Edit{Record: read, Now: now}
			if err := edit(&e); err != nil {
				return err
			}
			written, err = s.swap(ctx, read, &e)
			return err
		})
		switch {
		case err != nil:
			return mcptasks.Record{}, err
		case written:
			return e.Record, nil
		case !sleep(ctx, rand.N(time.Millisecond<<min(conflicts, 6))):
			return mcptasks.Record{}, ctx.Err()
		}
	}
}

// swap writes an edit if the record is still as it was read.
func (s *Store) swap(ctx context.Context, read mcptasks.Record, e *mcptasks.Edit) (written bool, err error) {
	rec := &e.Record
	rec.Version = read.Version + 1
	rec.UpdatedAt, rec.DueAt = rec.UpdatedAt.Truncate(time.Microsecond), rec.DueAt.Truncate(time.Microsecond)
	state, keepState := rec.State, bytes.Equal(read.State, rec.State)
	if keepState {
		state = nil
	}
	if err := s.pool.QueryRow(ctx, s.sql(`CALL mcptasks.update_task(
		$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, NULL)`),
		read.ID, read.Namespace, read.Version, read.Phase == mcptasks.PhaseHeld, nullable(read.DueAt),
		string(rec.Phase), rec.Epoch, string(rec.Status), rec.Message, rec.Progress, rec.Total,
		rec.UpdatedAt, nullable(rec.DueAt), int64(rec.Retention), keepState, state, rec.Outcome,
		e.ClearJournal, e.Append, s.channel(read.Namespace),
	).Scan(&written); err != nil {
		return false, fmt.Errorf("postgres: updating a task: %w", err)
	}
	return written, nil
}

// Renew implements [mcptasks.Store], in one statement that goes ahead of the
// store's other requests.
func (s *Store) Renew(ctx context.Context, namespace string, held []mcptasks.Stamp, lease time.Duration) ([]mcptasks.Stamp, error) {
	ids, epochs := make([]string, len(held)), make([]int64, len(held))
	for i, stamp := range held {
		ids[i], epochs[i] = stamp.ID, stamp.Epoch
	}
	var places, versions []int64
	if err := s.pool.QueryRow(ctx, s.sql(`CALL mcptasks.renew_leases($1, $2, $3, $4, NULL, NULL)`),
		namespace, ids, epochs, interval(lease)).Scan(&places, &versions); err != nil {
		return nil, fmt.Errorf("postgres: renewing leases: %w", err)
	}
	renewed := make([]mcptasks.Stamp, len(places))
	for i, place := range places {
		renewed[i] = held[place-1]
		renewed[i].Phase, renewed[i].Version = mcptasks.PhaseHeld, versions[i]
	}
	return renewed, nil
}

// Purge implements [mcptasks.Store].
func (s *Store) Purge(ctx context.Context, limit int) (purged int, err error) {
	if err := s.pool.QueryRow(ctx, s.sql(`CALL mcptasks.purge_tasks($1, NULL)`), limit).Scan(&purged); err != nil {
		return 0, fmt.Errorf("postgres: purging tasks: %w", err)
	}
	return purged, nil
}

// nullable makes the zero time NULL.
func nullable(t time.Time) pgtype.Timestamptz { return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()} }

func interval(d time.Duration) pgtype.Interval {
	return pgtype.Interval{Microseconds: d.Microseconds(), Valid: true}
}

func between(from, to time.Time) pgtype.Interval { return interval(to.Sub(from)) }

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
