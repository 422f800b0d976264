package scenarios

import (
	"context"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// A copyingStore gives each reader bytes of its own, as a database does, and counts reads.
type copyingStore struct {
	mcptasks.Store
	gets atomic.Int64
}

func (s *copyingStore) Get(ctx context.Context, namespace, id string) (driver.Record, error) {
	s.gets.Add(1)
	rec, err := s.Store.Get(ctx, namespace, id)
	rec.Outcome = slices.Clone(rec.Outcome)
	return rec, err
}

// newDatabaseWorld has the tool "open", whose tasks wait to be settled by ID.
func newDatabaseWorld(t *testing.T, store mcptasks.Store, options ...any) (*world, *copyingStore) {
	database := &copyingStore{Store: store}
	w := newWorld(t, append(options, ownerByToken, mcptasks.WithStore(database))...)
	w.simple("open", mcptasks.LeaveOpen)
	return w, database
}

// liveHeap is only as exact as the tests that ran before have left the process quiet.
func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A stuckReader takes nothing large until its request ends.
type stuckReader struct {
	*httptest.ResponseRecorder
	ctx   context.Context
	stuck *atomic.Int64
}

func (r stuckReader) Write(p []byte) (int, error) {
	if len(p) > 1<<20 {
		r.stuck.Add(1)
		<-r.ctx.Done()
		runtime.KeepAlive(p)
	}
	return len(p), nil
}

func TestSubscribersShareTheReadsOfATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, database := newDatabaseWorld(t, mcptasks.NewMemoryStore(1<<30))
		p := w.caller(modern, "ann")
		id := p.start("open", nil)
		const subscribers, changes = 40, 10
		for range subscribers {
			p.listen(t.Context(), id)
			pass(time.Millisecond)
		}
		heard(p, "")

		before := database.gets.Load()
		for i := range changes {
			require.NoError(t, w.tasks.SetProgress(t.Context(), id, float64(i+1), changes, ""))
			assert.Len(t, heard(p, "notifications/tasks"), subscribers)
		}
		assert.LessOrEqual(t, database.gets.Load()-before, int64(changes))

		before = database.gets.Load()
		pass(time.Minute)
		assert.LessOrEqual(t, database.gets.Load()-before, int64(60), "while nothing changes")
	})
}

func TestSlowReadersShareALargeResult(t *testing.T) {
	const size, readers = 4 << 20, 12
	for _, c := range []struct{ version, method string }{
		{modern, "tasks/get"}, {modern, "subscriptions/listen"}, {legacy, "tasks/result"},
	} {
		bubble(t, c.method, func(t *testing.T) {
			w, database := newDatabaseWorld(t, mcptasks.NewMemoryStore(1<<30))
			p := w.caller(c.version, "ann")
			id := p.start("open", nil)
			require.NoError(t, w.tasks.Complete(t.Context(), id, mcp.NewToolResultText(strings.Repeat("x", size))))
			params := obj{"taskId": id}
			if c.method == "subscriptions/listen" {
				params = obj{"notifications": obj{"taskIds": []string{id}}}
			}
			handler := authenticate(w.tasks.Handler(server.NewStreamableHTTPServer(w.s, server.WithStateLess(true))))
			pass(0)

			ctx, hangUp := context.WithCancel(t.Context())
			var requests sync.WaitGroup
			var stuck atomic.Int64
			heap, gets := liveHeap(), database.gets.Load()
			for range readers {
				request := p.newRequest(ctx, site+"/mcp", p.body([]byte("1"), c.method, params))
				requests.Go(func() { handler.ServeHTTP(stuckReader{httptest.NewRecorder(), ctx, &stuck}, request) })
				pass(time.Second / 2)
				runtime.GC()
			}
			assert.EqualValues(t, readers, stuck.Load())
			assert.Less(t, liveHeap()-heap, 2*size)
			assert.LessOrEqual(t, database.gets.Load()-gets, int64(2))

			hangUp()
			requests.Wait()
			pass(10 * time.Second)
			assert.Less(t, liveHeap()-heap, size/2, "and it goes soon after the last of them")
		})
	}
}

func TestSharedResultIsGoneOnceItsTaskIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := newDatabaseWorld(t, mcptasks.NewMemoryStore(1<<30), mcptasks.WithLimits(mcptasks.Limits{Retention: time.Second}))
		p := w.caller(modern, "ann")
		id := p.start("open", nil)
		p.start("open", nil) // the next in the store's order
		require.NoError(t, w.tasks.Complete(t.Context(), id, mcp.NewToolResultText(strings.Repeat("x", 2<<20))))
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		request := p.newRequest(ctx, site+"/mcp", p.body([]byte("1"), "tasks/get", obj{"taskId": id}))
		go authenticate(w.tasks.Handler(server.NewStreamableHTTPServer(w.s))).
			ServeHTTP(stuckReader{httptest.NewRecorder(), ctx, new(atomic.Int64)}, request)
		pass(0)
		requireRefusal(t, w.caller(modern, "bob").get(id), mcp.INVALID_PARAMS, "task not found")
		pass(2 * time.Second)
		requireRefusal(t, p.get(id), mcp.INVALID_PARAMS, "task not found")
	})
}

func TestSharedReadIsNeverOlderThanTheRequest(t *testing.T) {
	setUp := func(t *testing.T, fault faulty.Fault) (other *world, database *copyingStore, p *peer, id string) {
		store := mcptasks.NewMemoryStore(1 << 30)
		cable := faulty.Wrap(store)
		w, database := newDatabaseWorld(t, cable)
		p = w.caller(modern, "ann")
		id = p.start("open", nil)
		p.listen(t.Context(), id)
		pass(0)
		cable.Deafen(true)
		cable.Inflict(fault, "Get")
		return newWorld(t, mcptasks.WithStore(store)), database, p, id
	}
	bubble(t, "though a read from before the write is still on its way", func(t *testing.T) {
		other, database, p, id := setUp(t, faulty.RepliesLate(100*time.Millisecond))
		gets := database.gets.Load()
		early := p.begin(t.Context(), "tasks/get", obj{"taskId": id})
		pass(time.Millisecond)
		require.NoError(t, other.tasks.Cancel(t.Context(), id))
		var late []<-chan message
		for range 20 {
			late = append(late, p.begin(t.Context(), "tasks/get", obj{"taskId": id}))
		}
		assert.Equal(t, "working", p.wait(early).str("result", "status"))
		for _, reply := range late {
			assert.Equal(t, "cancelled", p.wait(reply).str("result", "status"))
		}
		assert.EqualValues(t, 2, database.gets.Load()-gets)
	})
	bubble(t, "nor lost with the request that made it, nor held up by one that stalls", func(t *testing.T) {
		for _, patience := range []time.Duration{100 * time.Millisecond, time.Hour} {
			var stalled atomic.Bool
			_, _, p, id := setUp(t, func(ctx context.Context, call func() error) error {
				if stalled.CompareAndSwap(false, true) {
					return faulty.Stalls(ctx, call)
				}
				return call()
			})
			p.begin(endingAfter(t, patience), "tasks/get", obj{"taskId": id})
			pass(0)
			began := time.Now()
			assert.Equal(t, "working", p.status(id))
			assert.LessOrEqual(t, time.Since(began), time.Second)
		}
	})
}
