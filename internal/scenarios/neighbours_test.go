package scenarios

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func stagesOf(tasks []mcptasks.Task) map[string]int {
	counts := map[string]int{}
	for _, task := range tasks {
		counts[task.Tool+" "+string(task.Stage())]++
	}
	return counts
}

func TestAnEndFunctionThatCrashesItsProcessIsGivenUp(t *testing.T) {
	bubble(t, "and is charged to nobody else", func(t *testing.T) {
		crashed, crashes := make(chan struct{}, 1), 0
		var current atomic.Pointer[replica]
		f := newFleet(t, mcptasks.OnEnd(func(ctx context.Context, _ mcptasks.Task, _ map[string]json.RawMessage) error {
			time.Sleep(time.Second)
			current.Load().cable.Cut(true)
			crashed <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		}))
		f.work = func(context.Context) (*mcp.CallToolResult, error) { return text("done") }
		boot := func() replica {
			r := f.add()
			r.tool("healthy", r.sleep, mcptasks.Resumable())
			current.Store(&r)
			return r
		}
		r := boot()
		for range 5 {
			r.p.start("healthy", obj{"seconds": 3600})
		}
		id := r.p.start("work", nil)
		for range 600 {
			if pass(time.Second / 2); len(crashed) > 0 {
				<-crashed
				crashes++
				go r.shutdown(0) //nolint:errcheck // it is cut off
				r = boot()
			}
		}
		assert.Equal(t, 5, crashes)
		assert.Equal(t, map[string]int{"work succeeded": 1, "healthy running": 5}, stagesOf(r.stored()))
		assert.Regexp(t, "level=ERROR.*an end function failed for good.*"+id+".*stopped during each of 5 tries", r.log.String())
		assert.Contains(t, r.inspect(id).Reason, "its end function was given up")
		assert.Contains(t, r.inspect(id).EndFunctionError, "5 tries")
	})
}

func TestSlowEndFunctionsDelayNoOthers(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t, ownerByToken)
		var ran list[string]
		var hanging atomic.Int64
		for _, name := range []string{"mail", "other"} {
			w.tool(name, w.sleep, mcptasks.OnEnd(func(ctx context.Context, task mcptasks.Task, _ map[string]json.RawMessage) error {
				if task.Tool == "mail" && task.Owner != "cy" {
					hanging.Add(1)
					return linger(ctx, time.Hour)
				}
				ran.add(task.Tool + " of " + task.Owner)
				return nil
			}))
		}
		for owner := range 11 {
			p := w.peer(modern).as(fmt.Sprint("user", owner))
			for range 110 {
				p.start("mail", obj{"seconds": 0})
			}
		}
		w.peer(modern).as("user0").start("other", obj{"seconds": 0})
		w.peer(modern).as("cy").start("mail", obj{"seconds": 0})
		pass(0)
		assert.ElementsMatch(t, []string{"other of user0", "mail of cy"}, ran.all())
		assert.EqualValues(t, 1001, hanging.Load(), "and they are bounded")
	})
}

func TestSuspectsHoldNothing(t *testing.T) {
	bubble(t, "and the innocent among 1,000 are back within two minutes", func(t *testing.T) {
		f, options := newFleet(t), []any{mcptasks.WithWorkers(1001), mcptasks.WithLimits(mcptasks.Limits{UnfinishedPerOwner: 2000})}
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return unless(linger(ctx, time.Hour), "done") }
		r := f.add(options...)
		for range 1000 {
			r.p.start("work", nil)
		}
		for range 3 {
			pass(20 * time.Second)
			dead := r
			r = f.crash(r, options...)
			go dead.shutdown(0) //nolint:errcheck // it is cut off
		}
		assert.Greater(t, stagesOf(r.stored())["work suspect"], 900)
		r.tool("queued", r.sleep, mcptasks.Resumable(), mcptasks.Concurrency(1, 0))
		other := r.p.start("queued", obj{"seconds": 0})
		pass(0)
		assert.Equal(t, mcptasks.StageSucceeded, r.task(other).Stage())
		pass(100 * time.Second)
		assert.Equal(t, 1000, stagesOf(r.stored())["work running"])
	})
}

// A meteredStore counts the bytes of journals that are read.
type meteredStore struct {
	mcptasks.Store
	read atomic.Int64
}

func (m *meteredStore) Journal(ctx context.Context, namespace, id string, skip, maxBytes int) ([][]byte, bool, error) {
	entries, more, err := m.Store.Journal(ctx, namespace, id, skip, maxBytes)
	for _, entry := range entries {
		m.read.Add(int64(len(entry)))
	}
	return entries, more, err
}

func TestAParkedTasksCostGrowsWithItsWork(t *testing.T) {
	read := map[int]int64{}
	for _, signals := range []int{20, 200} {
		bubble(t, fmt.Sprint(signals), func(t *testing.T) {
			f := newFleet(t, mcptasks.ParkAfter(0))
			store := &meteredStore{Store: f.store}
			f.store, f.work = store, func(ctx context.Context) (*mcp.CallToolResult, error) {
				for range signals + 1 {
					if _, err := mcptasks.Await[string](ctx, "go", time.Hour); err != nil {
						return nil, err
					}
				}
				return text("done")
			}
			r := f.add()
			id := r.p.start("work", nil)
			for range signals {
				require.NoError(t, r.tasks.Signal(t.Context(), id, "go", strings.Repeat("x", 60_000)))
				pass(150 * time.Millisecond)
			}
			read[signals] = store.read.Load()
			pass(time.Minute)
			assert.Zero(t, r.tasks.Stats().Running, "it still parks in the end")
		})
	}
	assert.Less(t, read[200], 11*read[20])
}

func TestTasksWhoseKeyIsLostHoldNoPlace(t *testing.T) {
	key := func(n byte) mcptasks.Option { return mcptasks.WithEncryption(bytes.Repeat([]byte{n}, 32)) }
	for name, restart := range map[string]func(*fleet, replica, ...any) replica{"deploy": (*fleet).redeploy, "crash": (*fleet).crash} {
		bubble(t, name, func(t *testing.T) {
			f := newFleet(t, mcptasks.Concurrency(2, 0), mcptasks.OnEnd(func(context.Context, mcptasks.Task, map[string]json.RawMessage) error { return nil }))
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return unless(linger(ctx, time.Hour), "done") }
			r := f.add(key(1))
			lost := []string{r.p.start("work", nil), r.p.start("work", nil), r.p.start("work", nil)}
			pass(time.Second)
			r = restart(f, r, key(2))
			r.p.start("work", nil)
			r.p.start("work", nil)
			pass(30 * time.Second)
			assert.Equal(t, map[string]int{"work stranded": 3, "work running": 2}, stagesOf(r.stored()))

			require.NoError(t, r.tasks.Cancel(t.Context(), lost[0]))
			assert.Equal(t, mcp.TaskStatusCancelled, r.task(lost[0]).Status)
			require.NoError(t, r.tasks.Delete(t.Context(), lost[1]))
			assert.Len(t, r.stored(), 4)

			r = f.redeploy(r, mcptasks.WithEncryption(bytes.Repeat([]byte{2}, 32), bytes.Repeat([]byte{1}, 32)))
			pass(2*time.Hour + time.Minute)
			assert.Equal(t, mcptasks.StageSucceeded, r.task(lost[2]).Stage(), "one whose key turns up goes on")
		})
	}
}

func TestCancellingWithoutTheKeyDestroysNoStep(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return unless(cmp.Or(f.effect(ctx, "charge"), linger(ctx, time.Hour)), "done")
		}
		r := f.add(mcptasks.WithEncryption(make([]byte, 32)))
		id := r.p.start("work", nil)
		pass(0)
		require.NoError(t, f.add().tasks.Cancel(t.Context(), id))
		steps, err := r.tasks.Steps(t.Context(), id)
		require.NoError(t, err)
		assert.Contains(t, steps, "charge")
	})
}

func TestOneRuleFindsATasksTool(t *testing.T) {
	bubble(t, "though a stub keeps its old name", func(t *testing.T) {
		c, g := newCluster(t), &gauge{}
		old := g.replica(c, 0, mcptasks.Concurrency(1, 0), mcptasks.OnEnd(func(context.Context, mcptasks.Task, map[string]json.RawMessage) error { return nil }))
		submitAll(old, "ann", 3)
		require.NoError(t, old.shutdown(time.Second))
		r := c.add(ownerByToken)
		r.tool("labour", g.handler, mcptasks.Resumable(), mcptasks.FormerNames("work"), mcptasks.Concurrency(1, 0),
			mcptasks.OnEnd(func(_ context.Context, task mcptasks.Task, _ map[string]json.RawMessage) error {
				c.effects.add(string(task.Stage()))
				return nil
			}))
		r.simple("work", func(context.Context) (*mcp.CallToolResult, error) { return mcp.NewToolResultError("call labour"), nil })
		pass(time.Minute)
		assert.Equal(t, slices.Repeat([]string{"succeeded"}, 3), c.effects.all())
		assert.Equal(t, 1, g.most[""])
	})
}

func TestAPlaceBelongsToItsTask(t *testing.T) {
	for name, restart := range map[string]func(*fleet, replica, ...any) replica{"deploys": (*fleet).redeploy, "crashes": (*fleet).crash} {
		bubble(t, "through three "+name, func(t *testing.T) {
			f := newFleet(t, mcptasks.Concurrency(4, 0))
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				return unless(cmp.Or(f.effect(ctx, "submit"), linger(ctx, time.Hour)), "done")
			}
			r := f.add(ownerByToken)
			for owner := range 16 {
				submitAll(r, fmt.Sprint("user", owner), 1)
			}
			for range 3 {
				r = restart(f, r, ownerByToken)
			}
			pass(2 * time.Minute)
			assert.Len(t, f.effects.all(), 4)
			assert.Equal(t, map[string]int{"work running": 4, "work queued": 12}, stagesOf(r.stored()))
		})
	}
	for lettingGo, want := range map[time.Duration]time.Duration{time.Second: time.Second, 25 * time.Second: 25 * time.Second, time.Hour: time.Minute} {
		bubble(t, fmt.Sprint("until a cancelled step has let go after ", lettingGo), func(t *testing.T) {
			f, over := newFleet(t, mcptasks.Concurrency(1, 0)), t.Context()
			var began list[time.Time]
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				_, err := mcptasks.Step(ctx, "hold", func(ctx context.Context) (bool, error) {
					began.add(time.Now())
					<-ctx.Done()
					return true, linger(over, lettingGo)
				})
				return nil, err
			}
			r, elsewhere := f.add(), f.add(mcptasks.WithWorkers(0))
			first := r.p.start("work", nil)
			pass(time.Second)
			r.p.start("work", nil)
			cancelled := time.Now()
			elsewhere.p.cancel(first)
			pass(2 * time.Minute)
			require.Len(t, began.all(), 2)
			assert.WithinRange(t, began.all()[1], cancelled.Add(want), cancelled.Add(want+time.Second/5))
		})
	}
}

func TestNoOwnerWaitsBehindAnothersBacklog(t *testing.T) {
	bubble(t, "when two busy workers have different tools", func(t *testing.T) {
		c := newCluster(t)
		front, started := c.add(ownerByToken, mcptasks.WithWorkers(0)), map[string]*gauge{"left": {}, "right": {}}
		for tool, g := range started {
			front.tool(tool, g.handler, mcptasks.Resumable())
			c.add(ownerByToken, mcptasks.WithWorkers(1)).tool(tool, g.handler, mcptasks.Resumable())
		}
		for _, owner := range []string{"B", "D"} {
			for range 8 {
				front.caller(modern, owner).start("left", nil)
				front.caller(modern, owner).start("right", nil)
			}
		}
		pass(3 * time.Minute)
		for _, g := range started {
			assert.Len(t, g.started, 16)
			assert.NotRegexp(t, "(B0){3}|(D0){3}", strings.Join(g.started, ""))
		}
	})
}

func TestAWrappedStoreLosesNothing(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(1, 0), mcptasks.JoinRepeats())
		f.store = struct{ mcptasks.Store }{f.store}
		f.work = func(_ context.Context) (*mcp.CallToolResult, error) { return text("%s", strings.Repeat("x", 2000)) }
		r := f.add(ownerByToken, mcptasks.WithLimits(mcptasks.Limits{OwnerBytes: 1000}))
		id := r.p.start("work", nil)
		assert.Equal(t, id, r.p.start("work", nil))
		pass(10 * time.Second)
		r.p.call("sleep", nil)
		pass(0)
		requireRefusal(t, r.p.call("sleep", nil), limitCode, "bytes stored for one owner")

		_, err := r.tasks.DeleteOwner(t.Context(), "ann")
		require.NoError(t, err)
		pass(time.Minute)
		r.p.start("sleep", nil) // no call is refused on an old figure
	})
}

func TestTheInnocentAreBackWithinTwoMinutesOfAFourthCrash(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		const tasks = 100
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return unless(linger(ctx, time.Hour), "done") }
		r := f.add()
		for range tasks {
			r.p.start("work", nil)
		}
		for range 4 {
			pass(20 * time.Second)
			dead := r
			r = f.crash(r)
			go dead.shutdown(0) //nolint:errcheck // it is cut off
		}
		began := time.Now()
		for stagesOf(r.stored())["work running"] < tasks && time.Since(began) < 30*time.Minute {
			pass(10 * time.Second)
		}
		assert.LessOrEqual(t, time.Since(began), 2*time.Minute)
	})
}
