package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// A gauge notes who starts, and the most that ran at once: in all, under "", and by owner.
type gauge struct {
	mu        sync.Mutex
	now, most map[string]int
	started   []string
}

func (g *gauge) handler(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	move := func(n int) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.now == nil {
			g.now, g.most = map[string]int{}, map[string]int{}
		}
		for _, owner := range []string{"", mcptasks.Owner(ctx)} {
			g.now[owner] += n
			g.most[owner] = max(g.most[owner], g.now[owner])
		}
		if n > 0 {
			g.started = append(g.started, fmt.Sprint(mcptasks.Owner(ctx), req.GetInt("n", 0)))
		}
	}
	move(1)
	defer move(-1)
	return unless(linger(ctx, 10*time.Second), "done")
}

func (g *gauge) replica(c *cluster, workers int, options ...mcptasks.ToolOption) replica {
	r := c.add(ownerByToken, mcptasks.WithWorkers(workers))
	r.tool("work", g.handler, append(options, mcptasks.Resumable())...)
	return r
}

func submitAll(r replica, owner string, n int) (last string) {
	p := r.caller(modern, owner)
	for i := range n {
		last = p.start("work", obj{"n": i + 1})
		pass(time.Millisecond)
	}
	return last
}

func TestConcurrency(t *testing.T) {
	bubble(t, "is exact over replicas", func(t *testing.T) {
		c, g := newCluster(t), &gauge{}
		limit := mcptasks.Concurrency(3, 2)
		a, b, _ := g.replica(c, 100, limit), g.replica(c, 100, limit), g.replica(c, 100, limit)
		waiting := submitAll(a, "ann", 8)
		submitAll(b, "bob", 8)
		assert.Equal(t, "queued: waiting for a place, since this tool runs at most 3 at once, and 2 at once for one owner", b.task(waiting).Message)
		pass(61 * time.Second)
		assert.Equal(t, map[string]int{"": 3, "ann": 2, "bob": 2}, g.most)
		for _, task := range a.stored() {
			assert.Equal(t, mcptasks.StageSucceeded, task.Stage(), "no place stays empty")
		}
	})
	bubble(t, "lets owners take turns, each in order", func(t *testing.T) {
		c, g := newCluster(t), &gauge{}
		a := g.replica(c, 100, mcptasks.Concurrency(1, 0))
		submitAll(a, "ann", 4)
		submitAll(a, "bob", 2)
		submitAll(a, "cy", 1)
		pass(2 * time.Minute)
		assert.Equal(t, []string{"ann1", "ann2", "bob1", "cy1", "ann3", "bob2", "ann4"}, g.started)
	})
	bubble(t, "says so again of a task that wakes and finds no place", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(1, 0), mcptasks.ParkAfter(time.Second))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return unless(cmp.Or(mcptasks.Sleep(ctx, "nap", 5*time.Second), linger(ctx, time.Minute)), "done")
		}
		a := f.add()
		a.p.start("work", nil)
		second := a.p.start("work", nil)
		pass(40 * time.Second)
		assert.Contains(t, a.task(second).Message, "waiting for a place")
		assert.Equal(t, mcptasks.StageQueued, a.task(second).Stage())
		pass(30 * time.Second)
		assert.Empty(t, a.task(second).Message)
	})
	bubble(t, "frees the places of parked tasks and of a dead replica", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(1, 0), mcptasks.ParkAfter(time.Second))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			if err := mcptasks.Sleep(ctx, "nap", 30*time.Second); err != nil {
				return nil, err
			}
			return unless(linger(ctx, 20*time.Second), "done")
		}
		a := f.add()
		first, second := a.p.start("work", nil), a.p.start("work", nil)
		pass(5 * time.Second)
		assert.Equal(t, mcptasks.StageAsleep, a.task(second).Stage())
		pass(30 * time.Second)
		b := f.crash(a)
		assert.EqualValues(t, 1, b.tasks.Stats().Running)
		assert.Equal(t, "done", b.p.outcome(first).text())
		assert.Equal(t, "done", b.p.outcome(second).text())
	})
}

func TestOwnersTakeTurnsForWorkers(t *testing.T) {
	bubble(t, "one task behind a backlog", func(t *testing.T) {
		c, g := newCluster(t), &gauge{}
		front, _ := g.replica(c, 0), g.replica(c, 10)
		submitAll(front, "ann", 200)
		submitAll(front, "bob", 1)
		pass(11 * time.Second)
		g.mu.Lock()
		defer g.mu.Unlock()
		assert.Equal(t, []string{"bob1", "ann11"}, g.started[10:12])
	})
	bubble(t, "whatever tools they call", func(t *testing.T) {
		c, g := newCluster(t), &gauge{}
		front, worker := g.replica(c, 0), g.replica(c, 1)
		for n, tool := range []string{"a", "a", "a", "b", "c"} {
			front.tool(tool, g.handler, mcptasks.Resumable())
			front.caller(modern, "ann").start(tool, obj{"n": n + 1})
			pass(time.Millisecond)
		}
		for _, tool := range []string{"a", "b", "c"} {
			worker.tool(tool, g.handler, mcptasks.Resumable())
		}
		pass(2 * time.Second)
		submitAll(front, "bob", 2)
		pass(2 * time.Minute)
		assert.Equal(t, []string{"ann1", "bob1", "ann2", "bob2", "ann3", "ann4", "ann5"}, g.started)
	})
}

// counting returns a fault that only counts calls, each of which takes a millisecond.
func counting(calls *atomic.Int64) faulty.Fault {
	return func(_ context.Context, call func() error) error {
		calls.Add(1)
		time.Sleep(time.Millisecond)
		return call()
	}
}

func TestWhatTheStoreIsSpared(t *testing.T) {
	bubble(t, "one owner's chatter", func(t *testing.T) {
		w, store := newTroubledWorld(t, ownerByToken)
		w.simple("chatty", func(ctx context.Context) (*mcp.CallToolResult, error) {
			for i := 0.0; linger(ctx, 100*time.Millisecond) == nil; i++ {
				mcptasks.Progress(ctx, i, 0, "")
			}
			return nil, ctx.Err()
		})
		burst(t, 200, "chatty", w.caller(modern, "ann"))
		var writes atomic.Int64
		store.Inflict(counting(&writes), "Update")
		id := w.caller(modern, "bob").start("chatty", nil)
		pass(2 * time.Second)
		assert.Less(t, writes.Load(), int64(900), "of 4,000 reports")
		assert.Greater(t, w.task(id).Progress, 16.0, "another's progress is fresh")
	})
	bubble(t, "tasks that nobody can run", func(t *testing.T) {
		c, g := newCluster(t), &gauge{}
		front := g.replica(c, 0)
		submitAll(front, "ann", 100)
		stranger := c.add()
		pass(time.Minute)
		var calls atomic.Int64
		stranger.cable.Inflict(counting(&calls), "Get", "Update")
		pass(time.Minute)
		assert.Zero(t, calls.Load())
	})
	bubble(t, "renewals, where it cannot listen", func(t *testing.T) {
		c := newCluster(t)
		c.store = hardOfHearing{c.store}
		a := c.add(mcptasks.WithLease(time.Minute))
		id := a.p.start("sleep", obj{"seconds": 999})
		pass(5 * time.Second)
		var renewals atomic.Int64
		a.cable.Inflict(counting(&renewals), "Renew")
		pass(3 * time.Minute)
		assert.InDelta(t, 10, renewals.Load(), 1)
		require.NoError(t, c.add().tasks.Cancel(t.Context(), id))
		pass(time.Second)
		assert.Len(t, a.causes, 1)
	})
	bubble(t, "more of one owner's bytes", func(t *testing.T) {
		w, _ := newTroubledWorld(t, ownerByToken, mcptasks.WithLimits(mcptasks.Limits{OwnerBytes: 50_000}))
		w.addSized()
		ann := w.caller(modern, "ann")
		ann.outcome(ann.start("sized", obj{"bytes": 60_000}))
		pass(6 * time.Second)
		ann.call("sleep", nil) // the limit is approximate
		pass(0)
		requireRefusal(t, ann.call("sleep", nil), limitCode, "50000 bytes stored for one owner")
		w.caller(modern, "bob").start("sleep", nil)
		_, err := w.tasks.DeleteOwner(t.Context(), "ann")
		require.NoError(t, err)
		pass(6 * time.Second)
		ann.call("sleep", nil)
		pass(0)
		ann.start("sleep", nil)
	})
}

// A hardOfHearing store says each second that it may have missed something.
type hardOfHearing struct{ mcptasks.Store }

func (hardOfHearing) Watch(ctx context.Context, _ string, changed func(driver.Change)) error {
	for linger(ctx, time.Second) == nil {
		changed(driver.Change{})
	}
	return ctx.Err()
}

func TestTaskInLineIsNotStranded(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(1, 0))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return unless(linger(ctx, time.Minute), "done")
		}
		r := f.add()
		f.cluster.add() // which lacks the tool
		r.p.start("work", nil)
		pass(time.Second)
		id := r.p.start("work", nil)
		pass(30 * time.Second)
		assert.Equal(t, mcptasks.StageQueued, r.task(id).Stage())
	})
}
