package postgres_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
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

// Creators lock a namespace, then its vacancies. A purge whose namespace row was
// deleted while it waited has no lock, and would take them in the other order.
func TestPurgeLeavesTheVacanciesOfANamespaceItCouldNotLock(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	create(t, store, mcptasks.PhaseEnded)
	exec(t, pool, "DELETE FROM mcptasks.usage")
	_, err := store.Purge(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, 1, count(t, pool, "mcptasks.vacancies"))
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

// A tracer is told of each statement as it starts.
type tracer func(sql string)

func (f tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	f(data.SQL)
	return ctx
}

func (tracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestRenewGoesAheadOfABurst(t *testing.T) {
	const burst = 500
	var reads, readsAhead atomic.Int64
	config := database(t)
	config.MaxConns, config.ConnConfig.Tracer = 1, tracer(func(sql string) {
		if strings.HasPrefix(sql, "CALL mcptasks.renew") {
			readsAhead.Store(reads.Load())
		} else if strings.Contains(sql, "FROM mcptasks.find_task") {
			reads.Add(1)
			time.Sleep(2 * time.Millisecond)
		}
	})
	store := open(t, connect(t, config))
	rec := create(t, store, mcptasks.PhaseHeld)
	var started, finished sync.WaitGroup
	started.Add(burst)
	for range burst {
		finished.Go(func() {
			started.Done()
			_, err := store.Get(t.Context(), "", rec.ID)
			assert.NoError(t, err)
		})
	}
	started.Wait()
	before := reads.Load()
	_, err := store.Renew(t.Context(), "", []mcptasks.Stamp{rec.Stamp()}, time.Hour)
	require.NoError(t, err)
	finished.Wait()
	assert.Less(t, readsAhead.Load()-before, int64(burst/2))
}

func TestRenewIsOneStatement(t *testing.T) {
	var statements atomic.Int64
	config := database(t)
	config.ConnConfig.Tracer = tracer(func(string) { statements.Add(1) })
	store := open(t, connect(t, config))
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
	statements.Store(0)
	renewed, err := store.Renew(t.Context(), "", held, time.Hour)
	require.NoError(t, err)
	assert.EqualValues(t, 1, statements.Load())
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

// A renewal makes an update start again, so an update that queued a second time
// between its read and its write would never get through a long queue.
func TestABurstOfUpdatesOutrunsRenewals(t *testing.T) {
	const burst, statementsPerRenewal = 200, 40
	config := database(t)
	other := open(t, connect(t, config))
	held := make([]mcptasks.Stamp, burst)
	for i := range held {
		held[i] = create(t, other, mcptasks.PhaseHeld).Stamp()
	}
	var statements atomic.Int64
	config.MaxConns, config.ConnConfig.Tracer = 1, tracer(func(string) {
		if n := statements.Add(1); n%statementsPerRenewal == 0 && n < 10*burst {
			_, err := other.Renew(t.Context(), "", held, time.Hour)
			assert.NoError(t, err)
		}
	})
	store := open(t, connect(t, config))
	statements.Store(0)

	var wg sync.WaitGroup
	for _, stamp := range held {
		wg.Go(func() {
			_, err := move(t.Context(), store, stamp.ID, mcptasks.PhaseEnded)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Less(t, statements.Load(), int64(3*burst), "an update is two statements, and few may be repeated")
}
