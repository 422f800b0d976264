package sqlite

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

var retained = flag.Int("retained", 100_000, "ended tasks in the larger file of BenchmarkRetained")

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
	stamps := make([]mcptasks.Stamp, ended+1000)
	spread(len(stamps), 512, func(i int) {
		rec := newRecord()
		if i < ended {
			rec.Phase, rec.Outcome = mcptasks.PhaseEnded, make([]byte, 100)
		}
		rec, err := s.Create(ctx, rec, nil, roomy)
		assert.NoError(b, err)
		stamps[i] = rec.Stamp()
	})
	middle, err := s.Get(ctx, "", stamps[ended/2].ID)
	require.NoError(b, err)
	list := func(q mcptasks.Query) func() error {
		q.Limit = 50
		return func() error { _, err := s.List(ctx, q); return err }
	}
	find := func(q mcptasks.Search) func() error {
		q.Limit = 50
		return func() error { _, err := s.Find(ctx, q); return err }
	}
	unfinished := []mcptasks.Phase{mcptasks.PhaseQueued, mcptasks.PhaseHeld, mcptasks.PhaseOpen}
	return map[string]func() error{
		"get":    func() error { _, err := s.Get(ctx, "", stamps[rand.IntN(ended)].ID); return err },
		"page":   list(mcptasks.Query{Owner: middle.Owner, AfterCreatedAt: middle.CreatedAt, AfterID: middle.ID}),
		"due":    list(mcptasks.Query{Phases: unfinished, Due: true}),
		"queued": list(mcptasks.Query{Phases: unfinished[:1]}),
		"newest": find(mcptasks.Search{NewestFirst: true}),
		"search": find(mcptasks.Search{Owner: middle.Owner, Tool: middle.Tool, Stages: []mcptasks.Stage{middle.Stage()}}),
		"count":  func() error { _, err := s.Counts(ctx, ""); return err },
		"purge":  func() error { _, err := s.Purge(ctx, 1000); return err },
		"renew":  func() error { _, err := s.Renew(ctx, "", stamps[ended:], time.Hour); return err },
		"create": func() error { _, err := s.Create(ctx, newRecord(), nil, roomy); return err },
	}
}
