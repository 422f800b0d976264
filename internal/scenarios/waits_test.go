package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// eachWayToWait runs a test with a tool that waits in place and with one that parks.
func eachWayToWait(t *testing.T, test func(*testing.T, *fleet)) {
	bubble(t, "in place", func(t *testing.T) { test(t, newFleet(t)) })
	bubble(t, "parked", func(t *testing.T) { test(t, newFleet(t, mcptasks.ParkAfter(time.Second))) })
}

func TestNoRestartResetsASleep(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			for range 2 {
				if err := mcptasks.Sleep(ctx, "bake", 100*time.Second); err != nil {
					return nil, err
				}
			}
			return text("baked")
		}
		r := f.add()
		id := r.p.start("work", nil)
		pass(50 * time.Second)
		assert.Equal(t, mcptasks.StageAsleep, r.task(id).Stage())
		assert.Contains(t, r.inspect(id).Reason, `asleep in "bake" until 2000-01-01 00:01:40 UTC`)
		r = f.redeploy(r)
		pass(70 * time.Second)
		r = f.crash(r)
		pass(100 * time.Second)
		task := r.task(id)
		assert.Equal(t, "baked", textOf(t, task.Result))
		assert.InDelta(t, 200, task.UpdatedAt.Sub(task.CreatedAt).Seconds(), 0.1)
	})
}

func TestRetry(t *testing.T) {
	failing := func(f *fleet, b mcptasks.Backoff, fault func(context.Context) error) {
		began := time.Now()
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			mcptasks.Progress(ctx, 1, 2, "submitting")
			_, err := mcptasks.Retry(ctx, "submit", b, func(ctx context.Context) (int, error) {
				f.effects.add(fmt.Sprintf("%d at %v", mcptasks.TryNumber(ctx), time.Since(began).Truncate(time.Minute)))
				return 0, fault(ctx)
			})
			return unless(cmp.Or(err, linger(ctx, time.Minute)), "submitted")
		}
	}
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		failing(f, mcptasks.Backoff{Tries: 4, First: time.Minute, Max: 2 * time.Minute}, func(context.Context) error { return errBank })
		r := f.add()
		id := r.p.start("work", nil)
		pass(80 * time.Second)
		message := r.p.get(id).str("result", "statusMessage")
		assert.Regexp(t, `^submitting; retrying "submit" at 2000-01-01T00:03:\d\dZ \(try 3 of 4\)$`, message)
		r = f.crash(r)
		pass(2 * time.Second)
		assert.Equal(t, message, r.task(id).Message)
		pass(10 * time.Minute)
		assert.Equal(t, errBank.Error(), r.task(id).Message)
		assert.Equal(t, []string{"1 at 0s", "2 at 1m0s", "3 at 3m0s", "4 at 5m0s"}, f.effects.all())
	})
	for name, c := range map[string]struct {
		first   func(context.Context) error
		effects []string
		message string
	}{
		"a permanent error": {func(context.Context) error { return mcptasks.Permanent(errBank) }, []string{"1 at 0s"}, errBank.Error()},
		"a delay of its own": {
			func(context.Context) error { return mcptasks.RetryAfter(errBank, 7*time.Minute) }, []string{"1 at 0s", "2 at 7m0s"}, "submitting",
		},
		"a try that hangs": {func(ctx context.Context) error { return linger(ctx, time.Hour) }, []string{"1 at 0s", "2 at 7m0s"}, "submitting"},
	} {
		bubble(t, name, func(t *testing.T) {
			f := newFleet(t)
			failing(f, mcptasks.Backoff{Timeout: 7 * time.Minute}, func(ctx context.Context) error {
				if mcptasks.TryNumber(ctx) > 1 {
					return nil
				}
				return c.first(ctx)
			})
			r := f.add()
			id := r.p.start("work", nil)
			pass(7*time.Minute + 30*time.Second)
			assert.Equal(t, c.effects, f.effects.all())
			assert.Equal(t, c.message, r.task(id).Message)
		})
	}
}

func TestSignals(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			var got []any
			for time.Sleep(time.Second); len(got) < 5; {
				n, err := mcptasks.Await[int](ctx, "n", time.Minute)
				if errors.Is(err, mcptasks.ErrNoSignal) {
					n = -1
				} else if err != nil {
					return nil, err
				}
				got = append(got, n)
			}
			return text("%v", got)
		}
		r, sender := f.add(), f.cluster.add(mcptasks.WithWorkers(0)).tasks
		id, ctx := r.p.start("work", nil), t.Context()
		require.NoError(t, sender.Signal(ctx, id, "n", 1))
		require.NoError(t, sender.Signal(ctx, id, "other", 9))
		require.NoError(t, sender.SignalOnce(ctx, id, "n", "delivery", 2))
		pass(30 * time.Second)
		assert.Contains(t, r.inspect(id).Reason, `waiting for the signal "n"`)
		pass(40 * time.Second)
		require.NoError(t, sender.SignalOnce(ctx, id, "n", "delivery", 2))
		require.NoError(t, sender.Signal(ctx, id, "n", 3))
		pass(5 * time.Second)
		r = f.crash(r)
		require.NoError(t, sender.Signal(ctx, id, "n", 4))
		assert.Equal(t, "[1 2 -1 3 4]", r.p.outcome(id).text())
		assert.ErrorIs(t, sender.Signal(ctx, id, "n", 5), mcptasks.ErrEnded)
		assert.ErrorIs(t, sender.Signal(ctx, "unknown", "n", 5), mcptasks.ErrNotFound)
	})
	bubble(t, "past their limits", func(t *testing.T) {
		w := newWorld(t)
		id := w.peer(modern).start("sleep", obj{"seconds": 9})
		assert.ErrorIs(t, w.tasks.Signal(t.Context(), id, "n", strings.Repeat("x", 64<<10)), mcptasks.ErrLimit)
		assert.ErrorContains(t, w.tasks.Signal(t.Context(), id, "", 1), "a signal's name")
		for range 1000 {
			require.NoError(t, w.tasks.Signal(t.Context(), id, "n", nil))
		}
		assert.ErrorIs(t, w.tasks.Signal(t.Context(), id, "n", nil), mcptasks.ErrLimit)
	})
	bubble(t, "one that comes while the task is parking", func(t *testing.T) {
		f := newFleet(t, mcptasks.ParkAfter(time.Second))
		f.work = awaitGo
		r, sender := f.add(), f.add(mcptasks.WithWorkers(0)).tasks
		r.cable.InflictWhen(func(rec driver.Record) bool { return rec.Phase == driver.PhaseQueued }, faulty.ArrivesLate(time.Second), "Update")
		id := r.p.start("work", nil)
		pass(1500 * time.Millisecond)
		require.NoError(t, sender.Signal(t.Context(), id, "go", "now"))
		pass(time.Second)
		assert.Equal(t, "now", textOf(t, r.task(id).Result))
	})
}

func awaitGo(ctx context.Context) (*mcp.CallToolResult, error) {
	value, err := mcptasks.Await[string](ctx, "go", mcptasks.Unlimited)
	return unless(err, "%s", value)
}

func TestParking(t *testing.T) {
	start := func(t *testing.T, work handlerFunc, options ...any) (replica, string) {
		f := newFleet(t, mcptasks.ParkAfter(10*time.Second))
		f.work = work
		r := f.add(options...)
		return r, r.p.start("work", nil)
	}
	asking := func(ctx context.Context) (*mcp.CallToolResult, error) { return ask(ctx, mcp.CallToolRequest{}) }
	bubble(t, "frees the worker, and the client notices nothing", func(t *testing.T) {
		r, id := start(t, asking, mcptasks.WithLimits(mcptasks.Limits{Attempts: 1}))
		pass(9 * time.Second)
		assert.EqualValues(t, 1, r.tasks.Stats().Running)
		asked := r.p.get(id).at("result", "inputRequests")
		pass(20 * time.Minute)
		assert.Equal(t, mcptasks.Stats{Created: 1, Requests: 1}, r.tasks.Stats())
		assert.Equal(t, asked, r.p.get(id).at("result", "inputRequests"))
		r.p.update(id, obj{"age": age(7)})
		pass(0)
		assert.Equal(t, "accept map[age:7]", textOf(t, r.task(id).Result))
	})
	bubble(t, "keeps a question's deadline", func(t *testing.T) {
		r, id := start(t, asking)
		pass(time.Hour + time.Second)
		assert.Contains(t, r.task(id).Message, mcptasks.ErrNoAnswer.Error())
	})
	bubble(t, "keeps the deadline of a wait's context", func(t *testing.T) {
		r, id := start(t, func(ctx context.Context) (*mcp.CallToolResult, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return awaitGo(ctx)
		})
		pass(61 * time.Second)
		assert.Equal(t, context.DeadlineExceeded.Error(), r.task(id).Message)
	})
	bubble(t, "keeps the run time", func(t *testing.T) {
		r, id := start(t, awaitGo, mcptasks.WithLimits(mcptasks.Limits{RunTime: time.Minute}))
		pass(62 * time.Second)
		assert.Contains(t, r.task(id).Message, "exceeded its run time")
	})
	bubble(t, "waits for a step on another goroutine", func(t *testing.T) {
		var steps atomic.Int64
		r, _ := start(t, func(ctx context.Context) (*mcp.CallToolResult, error) {
			var both sync.WaitGroup
			defer both.Wait()
			both.Go(func() {
				_, _ = mcptasks.Step(ctx, "long", func(ctx context.Context) (int64, error) { return steps.Add(1), linger(ctx, time.Minute) })
			})
			return awaitGo(ctx)
		})
		pass(59 * time.Second)
		assert.EqualValues(t, 1, r.tasks.Stats().Running)
		pass(30 * time.Second)
		assert.Equal(t, []int64{0, 1}, []int64{r.tasks.Stats().Running, steps.Load()})
	})
	bubble(t, "runs no step that is meant for a failure", func(t *testing.T) {
		var f cluster // only for its effects
		start(t, func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := awaitGo(ctx)
			assert.ErrorIs(t, err, mcptasks.ErrParked)
			assert.ErrorIs(t, err, mcptasks.ErrShutdown)
			return nil, f.effect(context.WithoutCancel(ctx), "abort")
		})
		pass(time.Minute)
		assert.Empty(t, f.effects.all())
	})
}

func TestWaitsWorkInPlaceWithoutDurability(t *testing.T) {
	work := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		began := time.Now()
		tries, err := mcptasks.Retry(ctx, "flaky", mcptasks.Backoff{First: time.Second, Max: time.Second}, func(ctx context.Context) (int, error) {
			if try := mcptasks.TryNumber(ctx); try == 3 {
				return try, nil
			}
			return 0, errBank
		})
		err = cmp.Or(err, mcptasks.Sleep(ctx, "nap", time.Second))
		_, none := mcptasks.Await[int](ctx, "n", time.Second)
		return unless(err, "%d %v %v", tries, time.Since(began), errors.Is(none, mcptasks.ErrNoSignal))
	}
	bubble(t, "in a plain tool, a plain call and an ordinary task", func(t *testing.T) {
		w := newWorld(t)
		w.s.AddTool(mcp.NewTool("plain"), work)
		w.tool("ordinary", work)
		p := w.peer(legacy)
		assert.Equal(t, "3 4s true", p.do("tools/call", obj{"name": "plain"}).text())
		assert.Equal(t, "3 4s true", p.do("tools/call", obj{"name": "ordinary"}).text())
		assert.Equal(t, "3 4s true", p.outcome(p.start("ordinary", nil)).text())
	})
}

func TestToolLimits(t *testing.T) {
	bubble(t, "hold for that tool alone", func(t *testing.T) {
		w := newWorld(t)
		own := mcptasks.ToolLimits(mcptasks.Limits{Retention: time.Minute, RunTime: 20 * time.Second, InputWait: 10 * time.Second})
		w.tool("brief", w.sleep, own)
		w.tool("impatient", ask, own)
		p := w.peer(legacy)
		brief, impatient, usual := p.start("brief", obj{"seconds": 99}), p.start("impatient", nil), p.start("ask", nil)
		plain := p.begin(t.Context(), "tools/call", obj{"name": "brief", "arguments": obj{"seconds": 99}})
		pass(22 * time.Second)
		assert.Contains(t, w.task(brief).Message, "run time of 20s")
		assert.Contains(t, w.task(impatient).Message, mcptasks.ErrNoAnswer.Error())
		assert.Len(t, plain, 1, "a plain call is out of time too")
		pass(time.Minute)
		assert.Equal(t, mcp.INVALID_PARAMS, p.get(brief).code())
		assert.Equal(t, "input_required", p.status(usual))
	})
	tasks := mcptasks.New()
	for want, mistake := range map[string]func(){
		"only Retention, RunTime and InputWait": func() { mcptasks.ToolLimits(mcptasks.Limits{Attempts: 1}) },
		"must be Resumable":                     func() { tasks.Tool(mcp.NewTool("a"), ask, mcptasks.ParkAfter(0)) },
	} {
		assert.Contains(t, panicOf(mistake), want)
	}
}

func TestSessionToolNeverParks(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t)
		p := w.peer(legacy)
		p.shakeHands()
		mine := w.tasks.Tool(mcp.NewTool("mine"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return unless(mcptasks.Sleep(ctx, "nap", 5*time.Second), "done")
		}, mcptasks.Resumable(), mcptasks.ParkAfter(time.Second))
		w.simple("add", func(ctx context.Context) (*mcp.CallToolResult, error) {
			server.ClientSessionFromContext(ctx).(server.SessionWithTools).SetSessionTools(map[string]server.ServerTool{"mine": mine})
			return text("added")
		})
		p.start("add", nil)
		id := p.start("mine", nil)
		pass(time.Minute)
		assert.Equal(t, mcptasks.StageSucceeded, w.task(id).Stage())
	})
}

func TestFailedReadDoesNotDelayASignal(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t, mcptasks.ParkAfter(0))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Await[int](ctx, "go", 5*time.Hour)
			return unless(err, "done")
		}
		r, sender := f.add(), f.cluster.add().tasks
		var id string
		for range 500 { // which makes listings rare
			id = r.p.start("work", nil)
		}
		pass(2 * time.Second)
		r.cable.Inflict(faulty.Fails, "Get")
		require.NoError(t, sender.Signal(t.Context(), id, "go", 1))
		pass(0)
		r.cable.Heal()
		pass(2 * time.Second)
		assert.Equal(t, mcptasks.StageSucceeded, r.task(id).Stage())
	})
}

func TestParkedQuestionOfAClientThatHasGoneCostsNothing(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newCluster(t).add()
		r.tool("slow ask", ask, mcptasks.Resumable(), mcptasks.ParkAfter(time.Second))
		p := r.peer(legacy)
		p.shakeHands()
		id := p.start("slow ask", nil)
		p.begin(endingAfter(t, 3*time.Second), "tasks/result", obj{"taskId": id})
		pass(6 * time.Minute)
		var reads atomic.Int64
		r.cable.Inflict(func(_ context.Context, call func() error) error { reads.Add(1); return call() }, "Get")
		pass(time.Minute)
		assert.Zero(t, reads.Load())
		assert.Equal(t, mcptasks.StageWaiting, r.task(id).Stage())
	})
}
