package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

func TestALaterAttemptsNewOutputIsKept(t *testing.T) {
	large := strings.Repeat("x", 300_000)
	printLate := func(ctx context.Context, err error) (*mcp.CallToolResult, error) {
		if err = cmp.Or(err, linger(ctx, 20*time.Second)); err == nil {
			fmt.Fprintln(mcptasks.Output(ctx), "new")
		}
		return unless(err, "done")
	}
	bubble(t, "a queued call has a large argument, and nothing restarts", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(1, 0))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return printLate(ctx, nil) }
		r := f.add()
		id := r.p.start("work", obj{"patch": large})
		require.Equal(t, "done", r.p.outcome(id).text())
		assert.Equal(t, "new\n", r.output(id))
	})
	bubble(t, "the last step had a large value", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "fetch", func(context.Context) (string, error) { return large, nil })
			return printLate(ctx, err)
		}
		r := f.add()
		id := r.p.start("work", nil)
		pass(time.Second)
		r = f.redeploy(r)
		require.Equal(t, "done", r.p.outcome(id).text())
		assert.Equal(t, "new\n", r.output(id))
	})
	bubble(t, "the release has removed the last step", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return printLate(ctx, f.effect(ctx, "warm up"))
		}
		r := f.add()
		id := r.p.start("work", nil)
		pass(time.Second)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return printLate(ctx, nil) }
		r = f.redeploy(r)
		require.Equal(t, "done", r.p.outcome(id).text())
		assert.Equal(t, "new\n", r.output(id))
	})
	bubble(t, "the guide's resumable gateway has relayed a question", func(t *testing.T) {
		origin, f := newWorld(t), newFleet(t)
		origin.simple("job", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Elicit(ctx, "age", ageForm)
			return printLate(ctx, err)
		})
		upstream := route{modern, "HTTP"}.client(origin)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			task, err := mcptasks.Step(ctx, "submit", func(ctx context.Context) (mcptasks.Task, error) {
				return upstream.Submit(mcptasks.Relay(ctx), toolCall("job", nil))
			})
			if err != nil {
				return nil, err
			}
			return upstream.Wait(mcptasks.Relay(ctx), task.ID)
		}
		r := f.add()
		id := r.p.start("work", nil)
		r.p.until(id, "input_required")
		require.Zero(t, r.p.update(id, obj{"age": age(7)}).code())
		pass(time.Second)
		r = f.redeploy(r)
		require.Equal(t, "done", r.p.outcome(id).text())
		assert.Equal(t, "new\n", r.output(id))
	})
}

func TestAReplayOfConcurrentStepsRepeatsNoOutput(t *testing.T) {
	bubble(t, "two at a time, and the first is slow", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			var all sync.WaitGroup
			room := make(chan struct{}, 2)
			for i, takes := range []time.Duration{30, 1, 1, 1} {
				room <- struct{}{}
				all.Go(func() {
					defer func() { <-room }()
					_, err := mcptasks.Step(ctx, fmt.Sprint("item ", i), func(ctx context.Context) (bool, error) { return true, linger(ctx, takes*time.Second) })
					if err == nil {
						fmt.Fprintln(mcptasks.Output(ctx), "sent", i)
					}
				})
				time.Sleep(time.Millisecond)
			}
			all.Wait()
			return unless(context.Cause(ctx), "done")
		}
		r := f.add()
		id := r.p.start("work", nil)
		pass(10 * time.Second)
		r = f.redeploy(r)
		require.Equal(t, "done", r.p.outcome(id).text())
		assert.Equal(t, "sent 1\nsent 2\nsent 3\nsent 0\n", r.output(id))
	})
}

func TestALaterAttemptPrintsWithoutWaitingForTheStore(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			if err := mcptasks.Sleep(ctx, "nap", 10*time.Second); err != nil {
				return nil, err
			}
			began := time.Now()
			fmt.Fprintln(mcptasks.Output(ctx), "hello")
			return text("%v", time.Since(began))
		}
		r := f.add()
		id := r.p.start("work", nil)
		r = f.redeploy(r)
		r.cable.Inflict(faulty.Fails, "Output", "AppendOutput")
		pass(30 * time.Second)
		r.cable.Heal()
		assert.Equal(t, "0s", r.p.outcome(id).text())
	})
}

func TestOutputThatWaitsDelaysNoCancelAndNoHandOver(t *testing.T) {
	// The store takes 2.5 MB of output a second, and the handler has just printed 25 MB.
	begin := func(t *testing.T) (f *fleet, r replica, id string, stopped chan time.Time) {
		t.Setenv("TMPDIR", t.TempDir())
		f, stopped = newFleet(t), make(chan time.Time, 2)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			if f.effects.add("run"); len(f.effects.all()) == 1 {
				_, _ = mcptasks.Output(ctx).Write(make([]byte, 25<<20))
			}
			<-ctx.Done()
			stopped <- time.Now()
			return nil, ctx.Err()
		}
		r = f.add()
		r.cable.Inflict(faulty.ArrivesLate(100*time.Millisecond), "AppendOutput")
		r.cable.Inflict(heedsContext, "Update")
		id = r.p.start("work", nil)
		pass(0)
		return f, r, id, stopped
	}
	bubble(t, "a cancel on another replica", func(t *testing.T) {
		f, _, id, stopped := begin(t)
		cancelled := time.Now()
		require.Zero(t, f.add().p.cancel(id).code())
		assert.Less(t, (<-stopped).Sub(cancelled), time.Second)
	})
	bubble(t, "a shutdown of 5 s", func(t *testing.T) {
		f, r, _, _ := begin(t)
		f.add()
		assert.ErrorContains(t, r.shutdown(5*time.Second), "before everything was stored")
		pass(time.Second)
		assert.Len(t, f.effects.all(), 2, "it was not handed over, and will count as a crash")
	})
}

func TestOutputThatWaitsCostsNoResultAtAShutdown(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		t.Setenv("TMPDIR", t.TempDir())
		c := newCluster(t)
		r, next := c.add(), c.add()
		r.simple("build", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, _ = mcptasks.Output(ctx).Write(make([]byte, 25<<20))
			return text("built")
		})
		r.cable.Inflict(faulty.ArrivesLate(100*time.Millisecond), "AppendOutput")
		r.cable.Inflict(heedsContext, "Update")
		id := r.p.start("build", nil)
		pass(0)
		_ = r.shutdown(5 * time.Second)
		pass(time.Minute)
		assert.Equal(t, mcp.TaskStatusCompleted, next.task(id).Status, next.task(id).Message)
	})
}

// heedsContext refuses a call whose context has ended, as a database does and the memory store does not.
func heedsContext(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return call()
}
