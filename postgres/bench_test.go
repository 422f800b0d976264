package postgres_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

var retained = flag.Int("retained", 1_000_000, "ended tasks in BenchmarkUpgrade, and in the larger store of BenchmarkRetained")

// fill makes a store of n tasks that has had time to settle.
func fill(b *testing.B, phase driver.Phase, n int) (driver.Store, *pgxpool.Pool, []string) {
	config := database(b)
	config.MaxConns = 16
	pool := connect(b, config)
	store := open(b, pool)
	ids := add(b, store, n, phase, nil)
	require.NoError(b, upkeep(b, store))
	exec(b, pool, "VACUUM ANALYZE")
	exec(b, pool, "CHECKPOINT")
	return store, pool, ids
}

// compare reports the cost of op on the second of two stores as a multiple of that on the
// first, taking turns between them so that noise cancels.
func compare(b *testing.B, op func(store int) error) {
	var spent [2]time.Duration
	for b.Loop() {
		for i := range spent {
			start := time.Now()
			require.NoError(b, op(i))
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "large/small")
}

// BenchmarkCall makes the writes of a call of three steps.
func BenchmarkCall(b *testing.B) {
	store, _, _ := fill(b, driver.PhaseHeld, 0)
	ctx, entry := b.Context(), make([]byte, 200)
	call := func() error {
		rec, err := store.Create(ctx, newRecord(driver.PhaseHeld), [][]byte{entry}, roomy)
		for range 3 {
			err = errors.Join(err, store.AppendJournal(ctx, "", rec.ID, rec.Epoch, entry))
		}
		_, endErr := store.Update(ctx, "", rec.ID, func(e *driver.Edit) error {
			enter(e, driver.PhaseEnded)
			e.Record.Outcome, e.ClearJournal, e.Append = entry, true, [][]byte{entry}
			return nil
		})
		return errors.Join(err, endErr)
	}
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
			var started atomic.Int64
			together(callers, func(int) {
				for started.Add(1) <= int64(b.N) && assert.NoError(b, call()) {
					continue
				}
			})
		})
	}
}

// BenchmarkRetained compares a store of -retained ended tasks with one of 10,000.
func BenchmarkRetained(b *testing.B) {
	var stores [2]driver.Store
	var ids [2][]string
	for i, n := range []int{10_000, *retained} {
		stores[i], _, ids[i] = fill(b, driver.PhaseEnded, n)
	}
	ctx := b.Context()
	for name, op := range map[string]func(i int) error{
		"get": func(i int) error { _, err := stores[i].Get(ctx, "", ids[i][rand.N(len(ids[i]))]); return err },
		"create": func(i int) error {
			_, err := stores[i].Create(ctx, newRecord(driver.PhaseOpen), nil, roomy)
			return err
		},
		"upkeep": func(i int) error { return upkeep(b, stores[i]) },
		"every search": func(i int) (err error) {
			for _, q := range searches() {
				q.Limit = 50
				_, failure := stores[i].Find(ctx, q)
				err = errors.Join(err, failure)
			}
			return err
		},
		"counts": func(i int) error {
			_, countErr := stores[i].Counts(ctx, "")
			_, endingsErr := stores[i].Endings(ctx, "", time.Time{})
			_, usageErr := stores[i].Usage(ctx, "", "ann")
			return errors.Join(countErr, endingsErr, usageErr)
		},
	} {
		b.Run(name, func(b *testing.B) { compare(b, op) })
	}
}

// BenchmarkParked compares a store of 100,000 parked tasks with an empty one.
func BenchmarkParked(b *testing.B) {
	empty, _, _ := fill(b, driver.PhaseParked, 0)
	store, pool, ids := fill(b, driver.PhaseParked, 100_000)
	b.Run("idle", func(b *testing.B) {
		compare(b, func(i int) error { return upkeep(b, []driver.Store{empty, store}[i]) })
	})
	b.Run("wake", func(b *testing.B) { // from the start of the write that wakes a task until another store holds it
		w := startWorker(b, open(b, connect(b, pool.Config())), workerSetup{concurrency: 10})
		var waits []time.Duration
		for b.Loop() {
			time.Sleep(tick)
			start := time.Now()
			_, err := move(b.Context(), store, ids[len(waits)], driver.PhaseQueued)
			require.NoError(b, err)
			next(b, w.claimed)
			waits = append(waits, time.Since(start))
		}
		slices.Sort(waits)
		b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "p50-ms")
		b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
	})
}

// BenchmarkTools compares the time to queue and run 2,000 tasks of 1,000 tools with that for 10 tools.
func BenchmarkTools(b *testing.B) {
	store, _, _ := fill(b, driver.PhaseQueued, 0)
	compare(b, func(large int) error {
		tools := make([]string, []int{10, 1000}[large])
		for i := range tools {
			tools[i] = fmt.Sprintf("tool %04d", i)
		}
		add(b, store, 2000, driver.PhaseQueued, func(i int, rec *driver.Record) { rec.Tool = tools[i%len(tools)] })
		w := startWorker(b, store, workerSetup{tools: tools, concurrency: 100})
		defer w.stop()
		w.owners(b, 2000)
		return nil
	})
}

// BenchmarkIdle counts the round trips of a worker that has nothing to do, for a minute.
func BenchmarkIdle(b *testing.B) {
	var roundTrips atomic.Int64
	config := database(b)
	config.ConnConfig.Tracer = tracer(func([]any) { roundTrips.Add(1) })
	serve(b, open(b, connect(b, config)), 1, export)
	time.Sleep(2 * time.Second)
	roundTrips.Store(0)
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	b.ReportMetric(float64(roundTrips.Load())/b.Elapsed().Seconds(), "round-trips/s")
}

// BenchmarkRunning measures the standing load of 100,000 running tasks.
func BenchmarkRunning(b *testing.B) {
	store, pool, ids := fill(b, driver.PhaseHeld, 100_000)
	renew := func(b *testing.B) {
		for share := range slices.Chunk(ids, len(ids)/10) {
			held := make([]driver.Lease, len(share))
			for i, id := range share {
				held[i] = driver.Lease{ID: id, Epoch: 1}
			}
			renewed, err := store.Renew(b.Context(), "", held, time.Hour)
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
		b.ReportMetric(measure("SELECT pg_total_relation_size('mcptasks.leases') + pg_total_relation_size('mcptasks.tasks')")/1e6, "tables-MB")
	})
	b.Run("upkeep", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, upkeep(b, store))
		}
	})
}

// BenchmarkUpgrade upgrades the third schema with -retained tasks, each with a result of 500 bytes and a journal entry.
// One in a hundred is queued.
func BenchmarkUpgrade(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		pool := connect(b, database(b))
		restore(b, pool, thirdSample)
		exec(b, pool, `WITH copies AS (
				INSERT INTO mcptasks.tasks (id, owner, phase, outcome, marked_version, journal_length, created_at, updated_at, epoch, version,
					retention_ns, progress, total, namespace_key, namespace, tool, status, message)
				SELECT md5(i::text)::uuid, 'user:' || i % 1000, CASE WHEN i % 100 = 0 THEN 'queued' ELSE phase END, convert_to(repeat('x', 500), 'UTF8'), version, 1,
					created_at + i * interval '1 ms', now(), epoch, version, retention_ns, 0, 0, namespace_key, namespace, tool, status, message
				FROM mcptasks.tasks, generate_series(1, $1::integer) i WHERE tool = 'completed' RETURNING id, namespace)
			INSERT INTO mcptasks.journal SELECT 1, id, namespace, convert_to(repeat('x', 250), 'UTF8') FROM copies`, *retained)
		exec(b, pool, "VACUUM ANALYZE")
		b.StartTimer()
		open(b, pool)
	}
}
