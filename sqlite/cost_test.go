package sqlite

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestPurgedSpaceIsReused(t *testing.T) {
	const tasks = 2*purgeBatch + 10
	s := mustOpen(t, tempPath(t))
	var pages []int
	for range 4 {
		spread(tasks, 32, func(int) {
			rec, err := s.Create(t.Context(), newRecord(), [][]byte{make([]byte, 8000)}, roomy)
			assert.NoError(t, err)
			_, err = s.Update(t.Context(), "", rec.ID, func(e *mcptasks.Edit) error {
				e.Record.Phase, e.Record.DueAt, e.Record.Outcome = mcptasks.PhaseEnded, e.Now, make([]byte, 8000)
				return nil
			})
			assert.NoError(t, err)
		})
		purged, err := s.Purge(t.Context(), 1000)
		require.NoError(t, err)
		require.Equal(t, tasks, purged)
		pages = append(pages, number(t, s, "PRAGMA page_count"))
	}
	assert.InEpsilon(t, pages[0], pages[3], 0.1, "the file must stop growing")
	for _, table := range []string{"tasks", "journal", "unfinished"} {
		assert.Zero(t, number(t, s, "SELECT count(*) FROM "+table), table)
	}
}

func TestLargeRecordsArePurgedFewAtATime(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	for range 3 {
		rec := newRecord()
		rec.Phase, rec.DueAt, rec.Outcome = mcptasks.PhaseEnded, rec.CreatedAt, make([]byte, purgeBytes/4)
		_, err := s.Create(t.Context(), rec, [][]byte{rec.Outcome}, roomy)
		require.NoError(t, err)
	}
	for _, want := range []int{2, 1, 0} {
		n, err := submit(t.Context(), s.writer, "purge", func(tx transaction) (int, error) { return tx.purge(purgeBatch) })
		require.NoError(t, err)
		assert.Equal(t, want, n)
	}
}

func TestListSeeksItsPage(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	unfinished := []mcptasks.Phase{mcptasks.PhaseQueued, mcptasks.PhaseHeld, mcptasks.PhaseOpen}
	const page = "(created_at,id)>(?,?))"
	for want, q := range map[string]mcptasks.Query{
		"tasks_by_age (namespace=? AND " + page:               {},
		"tasks_by_owner (namespace=? AND owner=? AND " + page: {Owner: "ann"},
		"tasks_by_phase (namespace=? AND phase=? AND " + page: {Phases: unfinished[:1]},

		"tasks_by_due (namespace=? AND due_at<?); USE TEMP B-TREE FOR ORDER BY": {Phases: unfinished, Due: true},
	} {
		var steps []string
		var step string
		query, args := listing(q)
		require.NoError(t, s.readers.each(t.Context(), []any{new(int), new(int), new(int), &step},
			func() { steps = append(steps, step) }, "EXPLAIN QUERY PLAN "+query, args...))
		assert.Equal(t, "SEARCH tasks USING INDEX "+want, strings.Join(steps, "; "))
	}
}

func TestWatcherThatFallsBehindIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		a, b := mustOpen(t, path), mustOpen(t, path)
		ctx, cancel := context.WithCancel(t.Context())
		stamps := make(chan mcptasks.Stamp, 2*keptChanges)
		done := make(chan error)
		go func() { done <- b.Watch(ctx, "", func(stamp mcptasks.Stamp) { stamps <- stamp }) }()
		synctest.Wait()
		require.Zero(t, <-stamps)

		// The bubble's clock stands still, so the watcher sleeps through all this.
		_, err := submit(ctx, a.writer, "fill", func(tx transaction) (_ any, err error) {
			for i := 0; i < keptChanges+trimEvery && err == nil; i++ {
				err = tx.announce(mcptasks.Record{Namespace: "other"})
			}
			return nil, err
		})
		require.NoError(t, err)
		rec := mustCreate(t, a)
		assert.Equal(t, keptChanges+1, number(t, a, "SELECT count(*) FROM changes"))

		time.Sleep(watchInterval)
		synctest.Wait()
		require.Len(t, stamps, 2)
		assert.Zero(t, <-stamps)
		assert.Equal(t, rec.Stamp(), <-stamps)

		mustCreate(t, b)
		synctest.Wait()
		assert.Len(t, stamps, 1, "a store's own write must not wait for the next look")
		cancel()
		assert.ErrorIs(t, <-done, context.Canceled)
	})
}
