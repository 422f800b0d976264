package sqlite

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func renewer(t *testing.T, s *Store, lease driver.Lease) func() error {
	return func() error {
		_, err := s.Renew(t.Context(), "", []driver.Lease{lease}, 24*time.Hour)
		return err
	}
}

func TestRenewGoesAheadOfWaitingWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		rec := mustCreate(t, s)
		errs := together(t, s,
			updater(t.Context(), s, rec.ID, func(e *driver.Edit) error {
				assert.Equal(t, 24*time.Hour, e.Record.DueAt.Sub(e.Now))
				assert.Equal(t, e.Record.DueAt, mustGet(t, s, rec.ID).DueAt, "nor must its commit wait for them")
				return nil
			}),
			renewer(t, s, driver.Lease{ID: rec.ID, Epoch: rec.Epoch}),
		)
		assert.Equal(t, []error{nil, nil}, errs)
	})
}

func TestBatchHasALimitInBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		rec := mustCreate(t, s)
		var committed []int
		grow := updater(t.Context(), s, rec.ID, func(e *driver.Edit) error {
			committed = append(committed, number(t, s, "SELECT count(*) FROM journal"))
			e.Append = [][]byte{make([]byte, batchBytes/2)}
			return nil
		})
		assert.Equal(t, make([]error, 5), together(t, s, grow, grow, grow, grow, grow))
		assert.Equal(t, []int{0, 0, 2, 2, 4}, committed)
	})
}

func TestBadRowFailsOnlyItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		rec := mustCreate(t, s)
		errs := together(t, s,
			creator(t, s, newRecord(), roomy),
			func() error {
				return s.writer.do(t.Context(), "bad", func(tx *transaction) error { return tx.run("UPDATE tasks SET epoch = NULL") })
			},
			creator(t, s, rec, roomy),
			creator(t, s, newRecord(), roomy),
		)
		assert.ErrorContains(t, errs[1], "NOT NULL")
		assert.ErrorIs(t, errs[2], driver.ErrExists)
		assert.Equal(t, make([]error, 2), []error{errs[0], errs[3]})
		assert.Equal(t, 3, number(t, s, "SELECT tasks FROM counts"))
		assertIntact(t, s)
	})
}

func TestClashesAmongTheNewTasksOfOneTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first, sameKey := mustOpen(t, tempPath(t)), newRecord(), newRecord()
		first.JoinKey, sameKey.JoinKey = "key", "key"
		sameID, elsewhere := newRecord(), first
		sameID.ID, elsewhere.Namespace = first.ID, "other"
		errs := together(t, s, creator(t, s, first, roomy), creator(t, s, sameKey, roomy), creator(t, s, sameID, driver.Quota{}),
			creator(t, s, elsewhere, roomy))
		assert.Equal(t, []error{nil, driver.ErrExists, driver.ErrExists, nil}, errs)
		assertIntact(t, s)
	})
}

func TestNewTasksOfOneTransactionKeepTheirOwnParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		for i := range 10 { // some take the slots of deleted tasks
			mustUpdate(t, s, mustCreate(t, s).ID, ending(nil, time.Duration(i%2)*time.Hour))
		}
		_, err := s.Purge(t.Context(), 10)
		require.NoError(t, err)
		var calls []func() error
		journals := map[string][][]byte{}
		for i := range 75 {
			rec := newRecord()
			journals[rec.ID] = append([][]byte(nil), slices.Repeat([][]byte{[]byte(rec.ID)}, i%3)...)
			calls = append(calls, func() error { _, err := s.Create(t.Context(), rec, journals[rec.ID], roomy); return err })
		}
		require.NoError(t, errors.Join(together(t, s, calls...)...))
		for id, want := range journals {
			got, _, err := s.Journal(t.Context(), "", id, 0, 1000)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		assertIntact(t, s)
	})
}

func TestOtherWritesGetATurnBetweenTheChunksOfOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		var chunks []driver.NewChunk
		for range 10 {
			chunks = append(chunks, chunk(mustCreate(t, s), 0, make([]byte, batchBytes/4)))
		}
		var written int
		errs := together(t, s,
			func() error { return s.AppendOutput(t.Context(), "", chunks) },
			updater(t.Context(), s, chunks[0].ID, func(*driver.Edit) error { written = number(t, s, "SELECT count(*) FROM output"); return nil }),
		)
		assert.Equal(t, []error{nil, nil}, errs)
		assert.Equal(t, 4, written)
		assert.Equal(t, 10, number(t, s, "SELECT count(*) FROM output"))
	})
}

// A sweeper renews a lease that it does not hold, to learn whether the holder could have.
func TestProbeFailsWhenRenewalsWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s := mustOpen(t, path)
		probe := renewer(t, s, driver.Lease{ID: mustCreate(t, s).ID, Epoch: -1})
		before := loggedPages(t, s)
		require.NoError(t, probe())
		assert.Greater(t, loggedPages(t, s), before, "only a write finds out that the disk is full or stuck")

		execute(t, path, "BEGIN IMMEDIATE")
		assert.ErrorContains(t, probe(), "another process has held the file")
	})
}
