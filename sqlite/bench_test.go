package sqlite

import (
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

var retained = flag.Int("retained", 100_000, "tasks in the larger file of BenchmarkRetained, and in that of BenchmarkUpgrade")

// spread makes n calls of f from some goroutines.
func spread(n, callers int, f func(i int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				f(i - 1)
			}
		})
	}
	wg.Wait()
}

// inTurn times two functions in turn, so that other load weighs on both alike,
// and returns the mean seconds of each.
func inTurn(b *testing.B, first, second func()) (float64, float64) {
	var spent [2]time.Duration
	for b.Loop() {
		for i, f := range []func(){first, second} {
			start := time.Now()
			f()
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op")
	return spent[0].Seconds() / float64(b.N), spent[1].Seconds() / float64(b.N)
}

// BenchmarkCreate shows what callers gain by sharing a sync.
func BenchmarkCreate(b *testing.B) {
	const few, many = 200, 2000
	journal := [][]byte{make([]byte, 200)}
	round := func(tasks, callers int) func() {
		s := mustOpen(b, tempPath(b))
		return func() {
			spread(tasks, callers, func(int) {
				_, err := s.Create(b.Context(), newRecord(), journal, roomy)
				assert.NoError(b, err)
			})
		}
	}
	alone, together := inTurn(b, round(few, 1), round(many, 64))
	b.ReportMetric(few/alone, "tasks/s-by-1")
	b.ReportMetric(many/together, "tasks/s-by-64")
	b.ReportMetric(many/together/(few/alone), "ratio")
}

// BenchmarkRetained runs what a manager does all day, beside few and many ended tasks.
func BenchmarkRetained(b *testing.B) {
	few, many := routine(b, 10_000), routine(b, *retained)
	for _, name := range slices.Sorted(maps.Keys(few)) {
		b.Run(name, func(b *testing.B) {
			small, large := inTurn(b, func() { require.NoError(b, few[name]()) }, func() { require.NoError(b, many[name]()) })
			b.ReportMetric(small*1e6, "µs-with-few")
			b.ReportMetric(large/small, "ratio")
		})
	}
}

// routine returns operations on a file with 1,000 running tasks and some ended ones.
func routine(b *testing.B, ended int) map[string]func() error {
	s, ctx := mustOpen(b, tempPath(b)), b.Context()
	leases := make([]driver.Lease, ended+1000)
	spread(len(leases), 512, func(i int) {
		rec, err := s.Create(ctx, newRecord(), nil, roomy)
		assert.NoError(b, err)
		if i < ended {
			mustUpdate(b, s, rec.ID, ending(make([]byte, 100), time.Hour))
		}
		leases[i] = driver.Lease{ID: rec.ID, Epoch: rec.Epoch}
	})
	middle := mustGet(b, s, leases[ended/2].ID)
	find := func(q driver.Query) func() error {
		q.Limit = 50
		return func() error { _, err := s.Find(ctx, q); return err }
	}
	return map[string]func() error{
		"get":    func() error { _, err := s.Get(ctx, "", leases[rand.IntN(ended)].ID); return err },
		"page":   find(driver.Query{Owner: middle.Owner, AfterCreatedAt: middle.CreatedAt, AfterID: middle.ID}),
		"due":    find(driver.Query{Due: driver.DueUnfinished}),
		"queued": find(driver.Query{Stages: []driver.Stage{driver.StageQueued}}),
		"newest": find(driver.Query{NewestFirst: true}),
		"search": find(driver.Query{Owner: middle.Owner, Tool: middle.Tool, Stages: []driver.Stage{middle.Stage}}),
		"count":  func() error { _, err := s.Counts(ctx, ""); return err },
		"purge":  func() error { _, err := s.Purge(ctx, 1000); return err },
		"renew":  func() error { _, err := s.Renew(ctx, "", leases[ended:], time.Hour); return err },
		"create": func() error { _, err := s.Create(ctx, newRecord(), nil, roomy); return err },
		"erase": func() error {
			return s.Erase(ctx, "", []string{mustUpdate(b, s, mustCreate(b, s).ID, ending(nil, time.Hour)).ID})
		},
	}
}

// BenchmarkAppend writes a step, and a chunk of output, for each of 1,000 running tasks.
func BenchmarkAppend(b *testing.B) {
	s, records := mustOpen(b, tempPath(b)), make([]driver.Record, 1000)
	spread(len(records), 64, func(i int) { records[i] = mustCreate(b, s) })
	data, offset := make([]byte, 1000), 0
	steps, output := inTurn(b, func() {
		spread(len(records), 64, func(i int) { assert.NoError(b, s.AppendJournal(b.Context(), "", records[i].ID, 1, data[:200])) })
	}, func() {
		chunks := make([]driver.NewChunk, len(records))
		for i, rec := range records {
			chunks[i] = chunk(rec, offset, data)
			chunks[i].KeepFrom = int64(offset - 10*len(data))
		}
		mustAppend(b, s, chunks...)
		offset += len(data)
	})
	b.ReportMetric(1000/steps, "steps/s")
	b.ReportMetric(1000/output, "chunks/s")
}

// BenchmarkDeleteUnderTraffic has two stores erase tasks from one file while they serve others.
// Each round's two tasks have 64 MiB of output each, and the rest of the file has 400 MB.
func BenchmarkDeleteUnderTraffic(b *testing.B) {
	path, piece := tempPath(b), make([]byte, 1<<20)
	stores := []*Store{mustOpen(b, path), mustOpen(b, path)}
	ended := func(mebibytes int) string {
		rec := mustCreate(b, stores[0])
		for i := range mebibytes {
			mustAppend(b, stores[0], chunk(rec, i<<20, piece))
		}
		return mustUpdate(b, stores[0], rec.ID, ending(nil, time.Hour)).ID
	}
	ended(400)
	var erasing time.Duration
	var waits []time.Duration
	for b.Loop() {
		ids := []string{ended(64), ended(64)}
		var mu sync.Mutex
		var erased atomic.Int64
		spread(10, 10, func(i int) {
			s, start := stores[i%2], time.Now()
			if i < 2 {
				assert.NoError(b, s.Erase(b.Context(), "", ids[i:i+1]))
				if erased.Add(1) == 2 {
					erasing += time.Since(start)
				}
			}
			for ; i >= 2 && erased.Load() < 2; start = time.Now() {
				mustGet(b, s, mustCreate(b, s).ID)
				mu.Lock()
				waits = append(waits, time.Since(start))
				mu.Unlock()
			}
		})
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(erasing.Seconds()/float64(b.N), "s/erase")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "ms-p99-create")
	b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "ms-longest-create")
}

// BenchmarkUpgrade opens a file of the release before, whose tasks have a short result and three journal entries.
func BenchmarkUpgrade(b *testing.B) {
	megabytes := func(path string) float64 {
		info, err := os.Stat(path)
		require.NoError(b, err)
		return float64(info.Size()) / 1e6
	}
	for b.Loop() {
		b.StopTimer()
		path := tempPath(b)
		old := newOldFile(b, path)
		old.run("PRAGMA cache_size = -262144")
		old.run(`
			WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
			INSERT INTO tasks SELECT i, '', hex(randomblob(18)), 'user:' || (i % 1000), 'tool ' || (i % 10), ?2 + i, iif(i % 10, 'ended', 'queued'),
				2, 5, iif(i % 10, 'completed', 'working'), 0, 0, ?2 + i, ?2 + 86400000000, 0, '', randomblob(60), iif(i % 10, randomblob(200), NULL)
			FROM n`, *retained, now().UnixMicro())
		old.run("INSERT INTO journal SELECT tasks.key, value, randomblob(100) FROM tasks, json_each('[0, 1, 2]')")
		old.addCatalog()
		require.NoError(b, old.db.Close())
		b.ReportMetric(megabytes(path), "MB-before")
		b.StartTimer()
		require.NoError(b, mustOpen(b, path).Close())
		b.ReportMetric(megabytes(path), "MB-after")
	}
}
