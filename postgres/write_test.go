package postgres_test

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

func TestQuotasStayExactUnderChurn(t *testing.T) {
	config := database(t)
	pool, quota := connect(t, config), mcptasks.Quota{Total: 5, PerOwner: 2}
	stores := []mcptasks.Store{open(t, pool), open(t, connect(t, config))}
	var (
		wg             sync.WaitGroup
		total, refused atomic.Int64
		owned          [4]atomic.Int64
	)
	for caller := range 16 {
		wg.Go(func() {
			store, owner := stores[caller/8], caller%len(owned)
			for range 40 {
				rec := newRecord(mcptasks.PhaseQueued)
				rec.Owner = fmt.Sprint(owner)
				if _, err := store.Create(t.Context(), rec, nil, quota); err != nil {
					assert.ErrorIs(t, err, mcptasks.ErrLimit)
					refused.Add(1)
					continue
				}
				assert.LessOrEqual(t, total.Add(1), int64(quota.Total))
				assert.LessOrEqual(t, owned[owner].Add(1), int64(quota.PerOwner))
				_, err := store.Purge(t.Context(), 10)
				assert.NoError(t, err)
				total.Add(-1)
				owned[owner].Add(-1)
				_, err = move(t.Context(), store, rec.ID, mcptasks.PhaseEnded)
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	assert.Positive(t, refused.Load(), "the quota was never reached")
	_, err := stores[0].Purge(t.Context(), 10)
	require.NoError(t, err)
	assert.Zero(t, count(t, pool, "mcptasks.usage")+count(t, pool, "mcptasks.vacancies"), "no count may outlive its tasks")
}

func TestAnOperatorMayDeleteTasks(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	for _, phase := range []mcptasks.Phase{"queued", "held", "open", "ended"} {
		_, err := store.Create(t.Context(), newRecord(phase), [][]byte{[]byte("step")}, roomy)
		require.NoError(t, err)
	}
	exec(t, pool, "DELETE FROM mcptasks.tasks")
	_, err := store.Purge(t.Context(), 1)
	require.NoError(t, err)
	for _, table := range []string{"journal", "leases", "usage", "vacancies", "river_job"} {
		assert.Zero(t, count(t, pool, "mcptasks."+table), table)
	}
}

func TestOwnersMayBeLongerThanAnIndexEntry(t *testing.T) {
	store, rec := open(t, connect(t, database(t))), newRecord(mcptasks.PhaseHeld)
	for range 1000 {
		rec.Owner += rand.Text()
	}
	_, err := store.Create(t.Context(), rec, nil, roomy)
	require.NoError(t, err)
	page, err := store.List(t.Context(), mcptasks.Query{Owner: rec.Owner, Limit: 2})
	require.NoError(t, err)
	require.Len(t, page, 1)
	assert.Equal(t, rec.Owner, page[0].Owner)
}

func TestRenewSpansSlices(t *testing.T) {
	store := open(t, connect(t, database(t)))
	var held, want []mcptasks.Stamp
	for i := range 1100 {
		stamp := create(t, store, mcptasks.PhaseHeld).Stamp()
		if i%7 == 0 {
			stamp.Epoch++
		} else {
			want = append(want, stamp)
		}
		held = append(held, stamp)
	}
	renewed, err := store.Renew(t.Context(), "", held, time.Hour)
	require.NoError(t, err)
	assert.ElementsMatch(t, want, renewed)
	renewed, err = store.Renew(t.Context(), "", nil, time.Hour)
	require.NoError(t, err)
	assert.Empty(t, renewed)
}

// Create commits without waiting for the disk and flushes afterwards. With the
// background flush held off, a crash shows whether it really did.
func TestReportedWritesSurviveACrash(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	config, err := pgxpool.ParseConfig(server.URL)
	require.NoError(t, err)
	pool := connect(t, config)
	store := open(t, pool)
	exec(t, pool, "ALTER SYSTEM SET wal_writer_delay = '10s'")
	crash := func() {
		server.Crash()
		require.NoError(t, server.Resume())
		pool.Reset()
	}
	crash()

	for range 3 {
		create(t, store, mcptasks.PhaseHeld) // wakes the background flush, which then rests
		id := create(t, store, mcptasks.PhaseHeld).ID
		crash()
		_, err = move(t.Context(), store, id, mcptasks.PhaseEnded)
		require.NoError(t, err)
		crash()
		rec, err := store.Get(t.Context(), "", id)
		require.NoError(t, err)
		assert.Equal(t, mcptasks.PhaseEnded, rec.Phase)
	}
}
