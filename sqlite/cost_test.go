package sqlite

import (
	"bytes"
	"context"
	"crypto/rand"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func TestAnOutcomeIsWrittenOnce(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	outcome := make([]byte, 8<<20+1)
	rand.Read(outcome)
	rec := mustUpdate(t, s, mustCreate(t, s).ID, ending(outcome, time.Hour))
	before := loggedPages(t, s)
	assert.InEpsilon(t, len(outcome)/4096, before, 0.1)
	for try := range 5 { // as when its end function is tried again
		mustUpdate(t, s, rec.ID, func(e *driver.Edit) {
			e.Record.State, e.Record.DueAt, e.Append = make([]byte, 100*try), e.Now.Add(time.Minute), [][]byte{[]byte("it failed")}
		})
	}
	assert.Less(t, loggedPages(t, s)-before, 50)
	assert.True(t, bytes.Equal(outcome, mustGet(t, s, rec.ID).Outcome))
}

func TestAStepDoesNotRewriteItsTask(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	rec := mustUpdate(t, s, mustCreate(t, s).ID, func(e *driver.Edit) { e.Record.State = make([]byte, 1<<20) })
	before := loggedPages(t, s)
	require.NoError(t, s.AppendJournal(t.Context(), "", rec.ID, rec.Epoch, []byte("step")))
	assert.LessOrEqual(t, loggedPages(t, s)-before, 3, "the journal, its index and the owner's total")
}

func TestNewOutputTakesThePagesOfWhatItDrops(t *testing.T) {
	const size = 1 << 20
	s := mustOpen(t, tempPath(t))
	rec := mustCreate(t, s)
	mustAppend(t, s, chunk(rec, 0, make([]byte, size)))
	before, next := loggedPages(t, s), chunk(rec, size, make([]byte, size))
	next.KeepFrom = size
	mustAppend(t, s, next)
	assert.InEpsilon(t, size/4096, loggedPages(t, s)-before, 0.1)
}

func TestWatcherThatFallsBehindIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		a, b := mustOpen(t, path), mustOpen(t, path)
		ctx, cancel := context.WithCancel(t.Context())
		changes := make(chan driver.Change, 2*keptChanges)
		done := make(chan error)
		go func() { done <- b.Watch(ctx, "", func(c driver.Change) { changes <- c }) }()
		synctest.Wait()
		require.Zero(t, <-changes)

		// The bubble's clock stands still, so the watcher sleeps through all this.
		for range keptChanges/trimEvery + 1 {
			require.NoError(t, a.writer.do(ctx, "fill", func(tx *transaction) error {
				for range trimEvery {
					tx.changes.add(&driver.Record{Namespace: "other"})
				}
				return nil
			}))
		}
		rec := mustCreate(t, a)
		assert.Equal(t, keptChanges/trimEvery+1, number(t, a, "SELECT count(*) FROM changes"))

		time.Sleep(watchInterval)
		synctest.Wait()
		require.Len(t, changes, 2)
		assert.Zero(t, <-changes)
		assert.Equal(t, rec.Change(), <-changes)

		mustCreate(t, b)
		synctest.Wait()
		assert.Len(t, changes, 1, "a store's own write must not wait for the next look")
		cancel()
		assert.ErrorIs(t, <-done, context.Canceled)
	})
}
