package mcptasks

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fillMemory adds records of two owners and two tools, of which one in a hundred has failed.
func fillMemory(t testing.TB, n int) *memoryStore {
	store := NewMemoryStore(1 << 40).(*memoryStore)
	for i := range n {
		rec := Record{
			ID: fmt.Sprint(i), Owner: []string{"ann", "bo"}[i%2], Tool: []string{"export", "import"}[i/2%2],
			Phase: PhaseEnded, Status: mcp.TaskStatusCompleted,
		}
		if i/4%100 == 0 {
			rec.Status = mcp.TaskStatusFailed
		}
		_, err := store.Create(t.Context(), rec, nil, Quota{Total: 1, PerOwner: 1})
		require.NoError(t, err)
	}
	return store
}

// The contract's suite has too few records to split an index into blocks.
func TestMemoryIndexesFollowManyChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 12 * indexBlock
		ctx, random, store := t.Context(), rand.New(rand.NewPCG(1, 2)), NewMemoryStore(1<<30).(*memoryStore)
		kept := map[string]Record{}
		for i := range 4 * records {
			time.Sleep(time.Duration(random.IntN(2)) * time.Millisecond)
			id := fmt.Sprint(random.IntN(records))
			if i < records {
				id = fmt.Sprint(i)
				rec := Record{ID: id, Owner: fmt.Sprint(i % 2), Phase: PhaseHeld, Marks: Marks{Key: id}}
				_, err := store.Create(ctx, rec, nil, Quota{Total: records, PerOwner: records})
				require.NoError(t, err)
			}
			rec, err := store.Update(ctx, "", id, func(e *Edit) error {
				if random.IntN(3) == 0 {
					e.Record.Phase = PhaseEnded
				}
				e.Record.DueAt = e.Now.Add(time.Minute + time.Duration(random.IntN(60))*time.Second)
				e.Record.Marks.Owed, e.ClearJournal, e.Append = random.IntN(2) == 0, random.IntN(2) == 0, [][]byte{[]byte(id)}
				return nil
			})
			require.NoError(t, err)
			kept[id] = rec
		}
		time.Sleep(70 * time.Second)
		_, err := store.Purge(ctx, indexBlock) // some of the expired remain
		require.NoError(t, err)

		for _, q := range []Search{{}, {NewestFirst: true}, {Owner: "1", NewestFirst: true}, {Owed: true}} {
			var want, got []Record
			for _, rec := range kept {
				if !rec.expired(time.Now()) && (q.Owner == "" || rec.Owner == q.Owner) && (!q.Owed || rec.Marks.Owed && rec.Phase == PhaseEnded) {
					want = append(want, rec)
				}
			}
			slices.SortFunc(want, func(a, b Record) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
			if q.NewestFirst {
				slices.Reverse(want)
			}
			for q.Limit = 100; len(got) < len(want); {
				page, err := store.Find(ctx, q)
				require.NoError(t, err)
				require.NotEmpty(t, page)
				got, q.AfterCreatedAt, q.AfterID = append(got, page...), page[len(page)-1].CreatedAt, page[len(page)-1].ID
			}
			require.Equal(t, want, got, "%+v", q)
		}

		for id := range kept { // an expired one is not found, but is erased
			_, _ = store.Update(ctx, "", id, func(e *Edit) error { e.Record.Phase = PhaseEnded; return nil })
			require.NoError(t, store.Erase(ctx, "", []string{id}))
		}
		space := store.spaces[""]
		assert.Zero(t, store.bytes)
		assert.Zero(t, space.all.bytes)
		assert.Empty(t, space.all.shelves)
		assert.Zero(t, space.deadlines.len+space.expiries.len+space.owed.len)
	})
}

func TestMemoryStoreForgetsOldEndings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := fillMemory(t, 1)
		time.Sleep(endingsKept + time.Minute)
		_, err := store.Create(t.Context(), Record{ID: "later", Phase: PhaseEnded}, nil, Quota{Total: 1})
		require.NoError(t, err)
		assert.Len(t, store.spaces[""].endings, 1)
	})
}

func TestMemoryStoreCountsItsWatchers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := fillMemory(t, 0)
		ctx, cancel := context.WithCancel(t.Context())
		for _, namespace := range []string{"a", "a", "b"} {
			go func() { _ = store.Watch(ctx, namespace, func(Stamp) {}) }()
		}
		synctest.Wait()
		assert.Equal(t, []int{2, 1, 0}, []int{store.watched("a"), store.watched("b"), store.watched("c")})
		cancel()
		synctest.Wait()
		assert.Zero(t, store.watched("a"))
	})
}

// BenchmarkMemoryFind compares a page among 1,000,000 ended records with one among 10,000.
func BenchmarkMemoryFind(b *testing.B) {
	stores := []*memoryStore{fillMemory(b, 10_000), fillMemory(b, 1_000_000)}
	for name, q := range map[string]Search{
		"all":    {NewestFirst: true},
		"owner":  {Owner: "ann"},
		"rare":   {Tool: "import", Stages: []Stage{StageFailed}, NewestFirst: true},
		"absent": {Owner: "bo", Tool: "export", Stages: []Stage{StageCancelled}},
	} {
		b.Run(name, func(b *testing.B) {
			q.Limit = 50
			var spent [2]time.Duration
			for b.Loop() {
				for i, store := range stores { // in turn, so that other load weighs on both alike
					start := time.Now()
					_, _ = store.Find(b.Context(), q)
					spent[i] += time.Since(start)
				}
			}
			b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "ratio")
		})
	}
}
