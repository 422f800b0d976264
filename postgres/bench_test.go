package postgres_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/postgres"
)

var retained = flag.Int("retained", 1_000_000, "ended tasks in the larger store of BenchmarkRetained")

func benchStore(b *testing.B) (*postgres.Store, *pgxpool.Pool) {
	config := database(b)
	config.MaxConns = 16
	pool := connect(b, config)
	return open(b, pool), pool
}

// clone copies a task n times in SQL, which is far quicker than n calls of Create.
func clone(tb testing.TB, pool *pgxpool.Pool, id string, n int) {
	exec(tb, pool, `
		WITH copies AS (
			INSERT INTO mcptasks.tasks (id, created_at, updated_at, due_at, epoch, version, retention_ns, progress, total,
				journal_length, namespace_key, owner_key, namespace, owner, tool, phase, status, message, state)
			SELECT md5(i::text)::uuid, created_at + i * interval '1 us', updated_at, due_at, epoch, version, retention_ns, 0, 0,
				0, namespace_key, owner_key, namespace, owner, tool, phase, status, message, state
			FROM mcptasks.tasks, generate_series(1, $2::int) i WHERE id = $1 RETURNING *)
		INSERT INTO mcptasks.leases SELECT now() + '1 hour', epoch, version, id, namespace FROM copies WHERE phase = 'held'`, id, n)
}

// fill makes a store of n tasks that has had time to settle.
func fill(b *testing.B, phase mcptasks.Phase, n int) (*postgres.Store, *pgxpool.Pool) {
	store, pool := benchStore(b)
	clone(b, pool, create(b, store, phase).ID, n-1)
	require.NoError(b, sweep(b, store))
	exec(b, pool, "VACUUM ANALYZE")
	exec(b, pool, "CHECKPOINT")
	return store, pool
}

// all pages through every task.
func all(b *testing.B, store mcptasks.Store) (stamps []mcptasks.Stamp) {
	for q := (mcptasks.Query{Limit: 10_000}); ; {
		page, err := store.List(b.Context(), q)
		require.NoError(b, err)
		if len(page) == 0 {
			return stamps
		}
		for _, rec := range page {
			stamps, q.AfterCreatedAt, q.AfterID = append(stamps, rec.Stamp()), rec.CreatedAt, rec.ID
		}
	}
}

// rate runs op b.N times, shared among callers.
func rate(b *testing.B, callers int, op func(caller int) error) {
	var wg sync.WaitGroup
	var started atomic.Int64
	for caller := range callers {
		wg.Go(func() {
			for started.Add(1) <= int64(b.N) && assert.NoError(b, op(caller)) {
				continue
			}
		})
	}
	wg.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "ops/s")
}

func BenchmarkRate(b *testing.B) {
	store, _ := benchStore(b)
	ids, call := make([]string, 64), [][]byte{make([]byte, 200)}
	for i := range ids {
		ids[i] = create(b, store, mcptasks.PhaseHeld).ID
	}
	for _, c := range []struct {
		name string
		op   func(caller int) error
	}{
		{"get", func(caller int) error {
			_, err := store.Get(b.Context(), "", ids[caller])
			return err
		}},
		{"update", func(caller int) error {
			_, err := store.Update(b.Context(), "", ids[caller], func(e *mcptasks.Edit) error { e.Record.Progress++; return nil })
			return err
		}},
		{"create", func(int) error {
			_, err := store.Create(b.Context(), newRecord(mcptasks.PhaseHeld), call, roomy)
			return err
		}},
	} {
		for _, callers := range []int{1, len(ids)} {
			b.Run(fmt.Sprintf("%s/callers=%d", c.name, callers), func(b *testing.B) { rate(b, callers, c.op) })
		}
	}
}

// BenchmarkRetained reports each cost in a large store as a multiple of that in
// one of 10,000 tasks, taking turns between the two so that noise cancels.
func BenchmarkRetained(b *testing.B) {
	var stores [2]mcptasks.Store
	var stamps [2][]mcptasks.Stamp
	for i, n := range []int{10_000, *retained} {
		store, _ := fill(b, mcptasks.PhaseEnded, n)
		stores[i], stamps[i] = store, all(b, store)
	}
	for name, op := range map[string]func(store mcptasks.Store, someID string) error{
		"get": func(store mcptasks.Store, id string) error {
			_, err := store.Get(b.Context(), "", id)
			return err
		},
		"create": func(store mcptasks.Store, _ string) error {
			_, err := store.Create(b.Context(), newRecord(mcptasks.PhaseOpen), nil, roomy)
			return err
		},
		"list": func(store mcptasks.Store, _ string) error {
			_, err := store.List(b.Context(), mcptasks.Query{Owner: "ann", AfterCreatedAt: time.Unix(1, 0), Limit: 100})
			return err
		},
		"sweep": func(store mcptasks.Store, _ string) error { return sweep(b, store) },
	} {
		b.Run(name, func(b *testing.B) {
			var spent [2]time.Duration
			for b.Loop() {
				for i, store := range stores {
					start := time.Now()
					require.NoError(b, op(store, stamps[i][rand.N(len(stamps[i]))].ID))
					spent[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "large/small")
		})
	}
}

// sweep is what each manager does once a second.
func sweep(b *testing.B, store mcptasks.Store) error {
	_, err := store.List(b.Context(), mcptasks.Query{Phases: []mcptasks.Phase{"queued", "held", "open"}, Due: true, Limit: 100})
	if err == nil {
		_, err = store.Purge(b.Context(), 1000)
	}
	return err
}

// BenchmarkUpkeep measures the standing load of 100,000 running tasks.
func BenchmarkUpkeep(b *testing.B) {
	store, pool := fill(b, mcptasks.PhaseHeld, 100_000)
	held := all(b, store)
	renew := func(b *testing.B) {
		for share := range slices.Chunk(held, len(held)/10) {
			renewed, err := store.Renew(b.Context(), "", share, time.Hour)
			require.NoError(b, err)
			require.Len(b, renewed, len(share))
		}
	}
	renew(b) // the first write to a page after a checkpoint logs all of it
	measure := func(sql string) (n float64) {
		require.NoError(b, pool.QueryRow(b.Context(), sql).Scan(&n))
		return n
	}

	b.Run("renew", func(b *testing.B) {
		const logged = "SELECT pg_current_wal_insert_lsn() - '0/0'"
		before := measure(logged)
		for b.Loop() {
			renew(b)
		}
		b.ReportMetric((measure(logged)-before)/float64(b.N)/1e6, "WAL-MB/op")
		b.ReportMetric(measure("SELECT pg_total_relation_size('mcptasks.leases')")/1e6, "leases-MB")
		b.ReportMetric(measure("SELECT pg_total_relation_size('mcptasks.tasks')")/1e6, "tasks-MB")
	})
	b.Run("sweep", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, sweep(b, store))
		}
	})
}
