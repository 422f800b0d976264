package postgres_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/postgres"
)

// compare reports the cost of op on the second store as a multiple of that on the
// first, taking turns between the two so that noise cancels.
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

// BenchmarkCatalog compares a store of -retained ended tasks with one of 10,000.
func BenchmarkCatalog(b *testing.B) {
	var stores [2]*postgres.Store
	for i, n := range []int{10_000, *retained} {
		stores[i], _ = fill(b, mcptasks.PhaseEnded, n)
	}
	b.Run("every search", func(b *testing.B) {
		compare(b, func(i int) (err error) {
			for _, search := range searches() {
				search.Limit = 50
				_, failure := stores[i].Find(b.Context(), search)
				err = errors.Join(err, failure)
			}
			return err
		})
	})
	b.Run("counts", func(b *testing.B) {
		compare(b, func(i int) error {
			_, countErr := stores[i].Counts(b.Context(), "")
			_, endingsErr := stores[i].Endings(b.Context(), "", time.Time{})
			_, usageErr := stores[i].Usage(b.Context(), "", "ann")
			return errors.Join(countErr, endingsErr, usageErr)
		})
	})
}

// BenchmarkParked compares a store of 100,000 parked tasks with an empty one.
func BenchmarkParked(b *testing.B) {
	var stores [2]*postgres.Store
	var pools [2]*pgxpool.Pool
	for i := range stores {
		stores[i], pools[i] = benchStore(b)
	}
	together(200, func(int) {
		for range 500 {
			queue(b, stores[1], "ann", "export", asleep())
		}
	})
	require.NoError(b, sweep(b, stores[1]))
	exec(b, pools[1], "VACUUM ANALYZE")

	b.Run("idle", func(b *testing.B) { // one of each statement that an idle worker makes
		compare(b, func(i int) error {
			_, offerErr := pools[i].Exec(b.Context(),
				"CALL mcptasks.offer_tasks($1, 'idle', 10, '10 s', NULL, '{export}', '{NULL}', '{NULL}', NULL, NULL, NULL, NULL)", digest(""))
			_, owedErr := stores[i].Find(b.Context(), mcptasks.Search{Owed: true, Limit: 100})
			_, queuedErr := stores[i].Find(b.Context(), mcptasks.Search{Stages: []mcptasks.Stage{mcptasks.StageQueued}, Limit: 100})
			return errors.Join(offerErr, owedErr, queuedErr, sweep(b, stores[i]))
		})
	})
	b.Run("wake", func(b *testing.B) { // from the start of the write that wakes a task until another store holds it
		claimed := make(chan time.Time, 1)
		work(b, open(b, connect(b, pools[1].Config())), 10, map[string]mcptasks.Quota{"export": {}}, func(mcptasks.Record) { claimed <- time.Now() })
		var waits []time.Duration
		for b.Loop() {
			id := queue(b, stores[1], "bo", "export", asleep())
			time.Sleep(tick)
			start := time.Now()
			_, err := stores[1].Update(b.Context(), "", id, func(e *mcptasks.Edit) error { e.Record.Marks = mcptasks.Marks{}; return nil })
			require.NoError(b, err)
			waits = append(waits, next(b, claimed).Sub(start))
		}
		slices.Sort(waits)
		b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "p50-ms")
		b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
	})
}
