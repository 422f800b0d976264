package memstore

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/storetest"
)

var roomy = driver.Quota{Total: 1 << 30, PerOwner: 1 << 30}

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) (a, b driver.Store) {
		store := New(1<<30, time.Now)
		return store, store
	})
}

func TestRecordsOfOneMomentAreOrderedByID(t *testing.T) {
	store := New(1<<30, func() time.Time { return time.Unix(1e9, 0) })
	for _, id := range []string{"b", "é", "a", "Z"} {
		_, err := store.Create(t.Context(), driver.Record{ID: id, Tool: id, Stage: driver.StageQueued}, nil, roomy)
		require.NoError(t, err)
	}
	page, err := store.Find(t.Context(), driver.Query{AfterCreatedAt: time.Unix(1e9, 0), AfterID: "Z", Limit: 2})
	require.NoError(t, err)
	require.Len(t, page, 2)
	assert.Equal(t, []string{"a", "b"}, []string{page[0].ID, page[1].ID})
}

// fill adds ended records of two owners and two tools, of which one in a hundred has failed.
func fill(t testing.TB, store *Store, from, to int) *Store {
	for i := from; i < to; i++ {
		rec := driver.Record{ID: fmt.Sprint(i), Owner: []string{"ann", "bo"}[i%2], Tool: []string{"export", "import"}[i/2%2]}
		_, err := store.Create(t.Context(), rec, nil, roomy)
		require.NoError(t, err)
		_, err = store.Update(t.Context(), "", rec.ID, func(e *driver.Edit) error {
			e.Record.Phase, e.Record.Stage, e.Record.UpdatedAt = driver.PhaseEnded, driver.StageSucceeded, e.Now
			if i/4%100 == 0 {
				e.Record.Stage = driver.StageFailed
			}
			return nil
		})
		require.NoError(t, err)
	}
	return store
}

// The contract's suite has too few records to split an index into blocks.
func TestIndexesFollowManyChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 12 * indexBlock
		ctx, random, store := t.Context(), rand.New(rand.NewPCG(1, 2)), New(1<<30, time.Now)
		kept := map[string]driver.Record{}
		for i := range 4 * records {
			time.Sleep(time.Duration(random.IntN(2)) * time.Millisecond)
			id := fmt.Sprintf("%09d", random.IntN(records)) // ten share each short ID
			if i < records {
				id = fmt.Sprintf("%09d", i)
				_, err := store.Create(ctx, driver.Record{ID: id, Owner: fmt.Sprint(i % 2), Phase: driver.PhaseHeld, JoinKey: id}, nil, roomy)
				require.NoError(t, err)
			}
			rec, err := store.Update(ctx, "", id, func(e *driver.Edit) error {
				soon := func() time.Time { return e.Now.Add(time.Minute + time.Duration(random.IntN(60))*time.Second) }
				if random.IntN(3) == 0 {
					e.Record.Phase, e.Record.ExpiresAt = driver.PhaseEnded, soon()
				}
				e.Record.DueAt = []time.Time{{}, soon()}[random.IntN(2)]
				e.Record.Place = []driver.Place{driver.PlaceNone, driver.PlaceWanted, driver.PlaceTaken}[random.IntN(3)]
				e.ClearJournal, e.Append = random.IntN(2) == 0, [][]byte{[]byte(id)}
				return nil
			})
			require.NoError(t, err)
			kept[id] = rec
			chunk := driver.NewChunk{ID: id, KeepFrom: int64(i / 2), Chunk: driver.Chunk{Offset: int64(i), Size: 1, Data: []byte(id)}}
			require.NoError(t, store.AppendOutput(ctx, "", []driver.NewChunk{chunk}))
		}
		time.Sleep(70 * time.Second)
		_, err := store.Purge(ctx, indexBlock) // some of the expired remain
		require.NoError(t, err)

		for _, q := range []driver.Query{
			{}, {NewestFirst: true}, {Owner: "1", NewestFirst: true}, {Due: driver.DueEnded}, {Due: driver.DueUnfinished, NewestFirst: true},
		} {
			var want, got []driver.Record
			for _, rec := range kept {
				due := !rec.DueAt.IsZero() && !rec.DueAt.After(time.Now()) && (rec.Phase == driver.PhaseEnded) == (q.Due == driver.DueEnded)
				if !rec.Expired(time.Now()) && (q.Owner == "" || rec.Owner == q.Owner) && (q.Due == 0 || due) {
					want = append(want, rec)
				}
			}
			require.NotEmpty(t, want)
			slices.SortFunc(want, func(a, b driver.Record) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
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
			_, _ = store.Update(ctx, "", id, func(e *driver.Edit) error { e.Record.Phase = driver.PhaseEnded; return nil })
			require.NoError(t, store.Erase(ctx, "", []string{id}))
		}
		space := store.spaces[""]
		assert.Zero(t, store.bytes)
		assert.Zero(t, space.all.bytes)
		assert.Empty(t, space.all.all)
		assert.Empty(t, space.lines)
		assert.Zero(t, space.dueUnfinished.len+space.dueEnded.len+space.expiries.len+space.all.spare.len+space.all.unfinished)
	})
}

func TestOldEndingsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := fill(t, New(1<<30, time.Now), 0, 1)
		time.Sleep(endingsKept + time.Minute)
		assert.Len(t, fill(t, store, 1, 2).spaces[""].endings, 1)
	})
}

func TestAWatcherThatReturnsIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := New(1<<30, time.Now)
		ctx, cancel := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{ctx, t.Context()} {
			go func() { _ = store.Watch(ctx, "", func(driver.Change) {}) }()
		}
		synctest.Wait()
		cancel()
		synctest.Wait()
		assert.Len(t, store.spaces[""].watchers, 1)
	})
}

// BenchmarkFind compares a page among 1,000,000 ended records with one among 10,000.
func BenchmarkFind(b *testing.B) {
	stores := []*Store{fill(b, New(1<<40, time.Now), 0, 10_000), fill(b, New(1<<40, time.Now), 0, 1_000_000)}
	for name, q := range map[string]driver.Query{
		"all":    {NewestFirst: true},
		"owner":  {Owner: "ann"},
		"rare":   {Tool: "import", Stages: []driver.Stage{driver.StageFailed}, NewestFirst: true},
		"absent": {Owner: "bo", Tool: "export", Stages: []driver.Stage{driver.StageCancelled}},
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
