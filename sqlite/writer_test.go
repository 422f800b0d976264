package sqlite

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

// together makes calls, in order, the writes of one transaction, and returns
// their errors. It needs a synctest bubble.
func together(t *testing.T, s *Store, calls ...func() error) []error {
	var wg sync.WaitGroup
	queued := make(chan struct{})
	wg.Go(func() {
		_, err := submit(t.Context(), s.writer, "wait", func(*transaction) (any, error) { <-queued; return nil, nil })
		assert.NoError(t, err)
	})
	synctest.Wait()
	errs := make([]error, len(calls))
	for i, call := range calls {
		wg.Go(func() { errs[i] = call() })
		synctest.Wait()
	}
	close(queued)
	wg.Wait()
	return errs
}

func creator(t *testing.T, s *Store, rec driver.Record, quota driver.Quota) func() error {
	return func() error { _, err := s.Create(t.Context(), rec, nil, quota); return err }
}

func updater(ctx context.Context, s *Store, id string, edit func(*driver.Edit) error) func() error {
	return func() error { _, err := s.Update(ctx, "", id, edit); return err }
}

func TestBatchSurvivesRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		rec, refused, edits := mustCreate(t, s), errors.New("refused"), 0
		errs := together(t, s,
			updater(t.Context(), s, rec.ID, func(*driver.Edit) error { edits++; return nil }),
			updater(t.Context(), s, rec.ID, func(*driver.Edit) error { return refused }),
			updater(t.Context(), s, "unknown", func(*driver.Edit) error { return nil }),
			creator(t, s, newRecord(), driver.Quota{}),
			func() error {
				assert.PanicsWithValue(t, "bug", func() {
					_, _ = s.Update(t.Context(), "", rec.ID, func(*driver.Edit) error { panic("bug") })
				})
				return nil
			},
			creator(t, s, newRecord(), roomy),
			updater(t.Context(), s, rec.ID, func(*driver.Edit) error {
				assert.Equal(t, 1, number(t, s, "SELECT count(*) FROM tasks"), "the writes must share one commit")
				return nil
			}),
		)
		for i, want := range []error{nil, refused, driver.ErrNotFound, driver.ErrLimit, nil, nil, nil} {
			assert.ErrorIs(t, errs[i], want, "write %d", i)
		}
		assert.Equal(t, 1, edits, "a refusal must not make the batch start again")
		assert.Equal(t, 2, number(t, s, "SELECT count(*) FROM tasks"))
		assert.Equal(t, 3, number(t, s, "SELECT max(version) FROM tasks"))
	})
}

func TestFullDiskFailsOnlyTheWriteThatDoesNotFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		rec := mustCreate(t, s)
		setOnWriter(t, s, "PRAGMA max_page_count = 100")
		finish := updater(t.Context(), s, rec.ID, func(e *driver.Edit) error {
			e.Record.Phase, e.Record.Outcome = driver.PhaseEnded, make([]byte, 1<<20)
			return nil
		})
		errs := together(t, s, creator(t, s, newRecord(), roomy), finish, creator(t, s, newRecord(), roomy))
		assert.NoError(t, errs[0])
		assert.ErrorContains(t, errs[1], "disk is full")
		assert.NoError(t, errs[2])
		assert.Equal(t, 3, number(t, s, "SELECT count(*) FROM tasks WHERE version = 1"))
		assert.Equal(t, 3, number(t, s, "SELECT unfinished FROM owners WHERE owner = '*'"))

		setOnWriter(t, s, "PRAGMA max_page_count = 1000")
		assert.NoError(t, finish(), "the store must recover when there is room")
		assertIntact(t, s)
	})
}

func TestWhileAnotherProcessHoldsTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s := mustOpen(t, path)
		rec := mustCreate(t, s)
		other := execute(t, path, "BEGIN IMMEDIATE")

		_, err := mustOpen(t, path).Get(t.Context(), "", rec.ID)
		require.NoError(t, err, "opening and reading must not need the lock")
		_, err = s.Purge(t.Context(), 10)
		require.NoError(t, err, "nor must a purge that has nothing to do")
		_, err = s.Find(t.Context(), driver.Query{Due: driver.DueUnfinished, Limit: 1})
		require.NoError(t, err, "nor must a look for what is due")
		require.ErrorContains(t, creator(t, s, newRecord(), roomy)(), "another process has held the file for 10s")

		for i := range 2 { // the writer takes the first, and the second waits for its turn
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			start := time.Now()
			err := updater(ctx, s, rec.ID, func(*driver.Edit) error { panic(fmt.Sprint("edit ", i, " was called")) })()
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, time.Second, time.Since(start))
		}
		_, err = other.Exec("COMMIT")
		require.NoError(t, err)
		mustCreate(t, s)
		assert.Equal(t, 1, number(t, s, "SELECT max(version) FROM tasks"))
	})
}

func TestEditIsNotCalledAfterItsCallerLeft(t *testing.T) {
	borrowed := borrowedEdit{edit: func(*driver.Edit) error { t.Error("the edit was called"); return nil }}
	borrowed.takeBack()
	assert.Error(t, borrowed.call(new(driver.Edit)))
}

func TestClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s := mustOpen(t, path)
		execute(t, path, "BEGIN IMMEDIATE")
		var wg sync.WaitGroup
		wg.Go(func() { assert.ErrorIs(t, s.Watch(t.Context(), "", func(driver.Change) {}), errClosed) })
		for range 2 {
			wg.Go(func() { assert.ErrorIs(t, creator(t, s, newRecord(), roomy)(), errClosed) })
		}
		synctest.Wait()
		require.NoError(t, s.Close())
		wg.Wait()
		_, err := s.Get(t.Context(), "", "id")
		assert.ErrorContains(t, err, "closed")
	})
}
