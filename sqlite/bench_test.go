package sqlite

import (
	"flag"
	"fmt"
	"math/rand/v2"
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

func BenchmarkCreate(b *testing.B) {
	journal := [][]byte{make([]byte, 200)}
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			s := mustOpen(b, tempPath(b))
			b.ResetTimer()
			spread(b.N, callers, func(int) {
				_, err := s.Create(b.Context(), newRecord(), journal, roomy)
				assert.NoError(b, err)
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
		})
	}
}

// BenchmarkRetained runs what a manager does all day, beside 1,000 running tasks
// and few or many ended ones.
func BenchmarkRetained(b *testing.B) {
	for _, ended := range []int{10_000, *retained} {
		b.Run(fmt.Sprint("ended=", ended), func(b *testing.B) {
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
			unfinished := []mcptasks.Phase{mcptasks.PhaseQueued, mcptasks.PhaseHeld, mcptasks.PhaseOpen}

			for _, op := range []struct {
				name string
				do   func() error
			}{
				{"get", func() error { _, err := s.Get(ctx, "", stamps[rand.IntN(ended)].ID); return err }},
				{"page", list(mcptasks.Query{Owner: middle.Owner, AfterCreatedAt: middle.CreatedAt, AfterID: middle.ID})},
				{"due", list(mcptasks.Query{Phases: unfinished, Due: true})},
				{"queued", list(mcptasks.Query{Phases: unfinished[:1]})},
				{"purge", func() error { _, err := s.Purge(ctx, 1000); return err }},
				{"renew", func() error { _, err := s.Renew(ctx, "", stamps[ended:], time.Hour); return err }},
				{"create", func() error { _, err := s.Create(ctx, newRecord(), nil, roomy); return err }},
			} {
				b.Run(op.name, func(b *testing.B) {
					for b.Loop() {
						require.NoError(b, op.do())
					}
				})
			}
		})
	}
}
