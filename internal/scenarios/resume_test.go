package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestCrashReplaysStepsAndAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		a, b := c.add(), c.add()
		id := a.startAnswered()
		pass(time.Minute)
		assert.Zero(t, b.tasks.Stats().Resumed, "a lease that is renewed stays")

		a.cable.Cut(true)
		pass(11 * time.Second)
		assert.EqualValues(t, 1, b.tasks.Stats().Running)
		assert.Equal(t, "working", b.p.status(id), "the question is not asked again")
		pass(100 * time.Second)
		assert.Equal(t, "job-1 for 7", b.p.outcome(id).text())
		assert.Equal(t, []string{"submit", "collect"}, c.effects.all(), "a replica that is cut off starts no step")

		a.cable.Cut(false)
		require.ErrorIs(t, <-a.causes, mcptasks.ErrEnded)
		assert.Equal(t, "job-1 for 7", a.p.outcome(id).text())
	})
}

func TestReplicaThatWakesLateStopsItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		a, b := c.add(), c.add()
		id := a.startAnswered()
		a.cable.Cut(true)
		pass(20 * time.Second)
		before, err := c.store.Get(t.Context(), "", id)
		require.NoError(t, err)

		a.cable.Cut(false)
		assert.Equal(t, mcptasks.ErrShutdown, <-a.causes)
		pass(10 * time.Second)
		after, err := c.store.Get(t.Context(), "", id)
		require.NoError(t, err)
		assert.Equal(t, before.Version, after.Version, "it writes nothing")
		assert.Equal(t, []int64{0, 1}, []int64{a.tasks.Stats().Running, b.tasks.Stats().Running})
	})
}

func TestOpenQuestionKeepsItsKeyAndDeadline(t *testing.T) {
	limits := mcptasks.WithLimits(mcptasks.Limits{InputWait: time.Minute})
	for _, answered := range []string{"while queued", "after resuming", "never"} {
		bubble(t, answered, func(t *testing.T) {
			c := newCluster(t)
			a := c.add(limits)
			id := a.p.start("job", nil)
			pass(30 * time.Second)
			asked := a.p.get(id).at("result", "inputRequests")
			require.NoError(t, a.shutdown(time.Second))
			if answered == "while queued" {
				a.p.update(id, obj{"age": age(7)})
			}
			b := c.add(limits)
			pass(time.Second)
			if answered != "while queued" {
				assert.Equal(t, asked, b.p.get(id).at("result", "inputRequests"))
			}
			if answered == "never" {
				pass(30 * time.Second)
				assert.Contains(t, b.task(id).Message, mcptasks.ErrNoAnswer.Error())
				return
			}
			b.p.update(id, obj{"age": age(7)})
			pass(100 * time.Second)
			assert.Equal(t, "job-1 for 7", b.p.outcome(id).text())
		})
	}
}

func TestOrdinaryTaskNeverRunsTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		a, b := c.add(), c.add()
		id := a.p.start("sleep", obj{"seconds": 30})
		a.cable.Cut(true)
		pass(40 * time.Second)
		a.cable.Cut(false)
		pass(10 * time.Second)
		assert.Contains(t, b.p.outcome(id).str("error", "message"), "the server stopped")
		assert.Zero(t, b.tasks.Stats().Resumed)
	})
}

func TestAttemptsAreLimitedButHandOversAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		holder := c.add()
		id := holder.p.start("job", nil)
		for range 7 {
			next := c.add()
			require.NoError(t, holder.shutdown(time.Minute))
			pass(time.Millisecond)
			require.EqualValues(t, 1, next.tasks.Stats().Running, "a hand-over takes no time")
			holder = next
		}
		for crashes := 1; crashes <= 5; crashes++ {
			holder.cable.Cut(true)
			holder = c.add()
			pass(12 * time.Second)
			assert.Equal(t, crashes == 5, holder.task(id).Status == mcp.TaskStatusFailed)
		}
		assert.Contains(t, holder.task(id).Error.Message, "5 attempts")
		assert.Equal(t, []string{"submit"}, c.effects.all())
	})
}

func TestShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		a := c.add()
		resumable, quick, slow := a.startAnswered(), a.p.start("sleep", obj{"seconds": 2}), a.p.start("sleep", obj{"seconds": 60})
		listening := a.p.listen(t.Context(), resumable, slow)
		collecting := newPeer(t, legacy).as("ann").over(a.http(server.WithStateLess(true))).
			begin(t.Context(), "tasks/result", obj{"taskId": resumable})

		began := time.Now()
		done := make(chan error)
		go func() { done <- a.shutdown(5 * time.Second) }()
		assert.Equal(t, mcptasks.ErrShutdown, <-a.causes)
		assert.Contains(t, a.p.call("sleep", nil).str("error", "message"), "shutting down")
		assert.Equal(t, "hello", a.p.call("greet", nil).text())
		require.ErrorIs(t, <-done, context.DeadlineExceeded)
		assert.Equal(t, 5*time.Second, time.Since(began))
		assert.Equal(t, mcptasks.ErrShutdown, <-a.causes)

		assert.Equal(t, "slept", a.p.outcome(quick).text())
		assert.Contains(t, a.p.outcome(slow).str("error", "message"), "the server stopped")
		assert.Equal(t, "working", a.p.status(resumable), "what its handler made of the shutdown is not its result")
		assert.Zero(t, a.p.wait(listening).code())
		assert.Contains(t, a.p.wait(collecting).str("error", "message"), "shutting down")
	})
}

func TestCancelWithNoWorkerReachesTheHookWithTheSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		a := c.add()
		id := a.startAnswered()
		require.NoError(t, a.shutdown(time.Second))

		var front replica
		aborted := make(chan map[string]json.RawMessage, 2)
		front = c.add(mcptasks.WithWorkers(0), mcptasks.WithHook(func(ctx context.Context, e mcptasks.Event) {
			if e.Task.Status == mcp.TaskStatusCancelled {
				steps, err := front.tasks.Steps(ctx, e.Task.ID)
				assert.NoError(t, err)
				aborted <- steps
			}
		}))
		front.p.cancel(id)
		assert.Equal(t, map[string]json.RawMessage{"submit": json.RawMessage(`"job-1"`)}, <-aborted)
		later := c.add()
		pass(time.Minute)
		assert.Zero(t, later.tasks.Stats().Resumed)
	})
}

func TestAnyReplicaServesAnyTask(t *testing.T) {
	for name, delay := range map[string]time.Duration{"notified": 0, "notifications lost": 3 * time.Second} {
		bubble(t, name, func(t *testing.T) {
			cl := newCluster(t)
			a, b, c := cl.add(), cl.add(), cl.add()
			a.cable.Deafen(delay > 0)
			asking, sleeping := a.p.start("ask", nil), a.p.start("sleep", obj{"seconds": 60})
			pass(0)
			assert.Equal(t, "input_required", b.p.status(asking))
			c.p.update(asking, obj{"age": age(7)})
			c.p.cancel(sleeping)
			pass(delay)
			assert.Equal(t, "accept map[age:7]", b.p.get(asking).str("result", "result", "content", 0, "text"))
			require.Len(t, a.causes, 1)
			assert.Equal(t, mcptasks.ErrCancelled, <-a.causes)
		})
	}
}

func TestQueuedTasksGoToWorkersThatHaveTheToolAndRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		front := c.add(mcptasks.WithWorkers(0))
		stranger := newWorld(t, mcptasks.WithStore(c.store))
		stranger.tasks.Start()
		first, second := front.p.start("job", nil), front.p.start("job", nil)
		assert.Equal(t, "slept", front.p.outcome(front.p.start("sleep", nil)).text(), "an ordinary tool runs where it is called")
		pass(time.Minute)
		assert.Empty(t, c.effects.all())

		worker := c.add(mcptasks.WithWorkers(1))
		pass(time.Minute)
		assert.ElementsMatch(t, []string{"input_required", "working"}, []string{front.p.status(first), front.p.status(second)})
		for _, id := range []string{first, second} {
			if front.p.status(id) == "input_required" {
				front.p.cancel(id)
				break
			}
		}
		pass(0)
		assert.EqualValues(t, 2, worker.tasks.Stats().Resumed)
	})
}

func TestLaterAttemptPassesThroughMiddlewareWithSavedContext(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			c := newCluster(t)
			var seen list[string]
			add := func() replica {
				r := c.add(ownerByToken,
					mcptasks.WithSavedContext(
						func(ctx context.Context) ([]byte, error) { _, scope := tokenOf(ctx); return []byte(scope), nil },
						func(ctx context.Context, scope []byte) (context.Context, error) {
							return context.WithValue(ctx, tokenKey{}, mcptasks.Owner(ctx)+"."+string(scope)), nil
						}),
					server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
						return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
							seen.add(fmt.Sprintf("%v %s %s %v", ctx.Value(tokenKey{}), req.Params.RawArguments,
								server.RequestProtocolVersion(ctx), mcptasks.CallerSupportsTasks(ctx)))
							return next(ctx, req)
						}
					}))
				return r
			}
			a, _ := add(), add()
			newPeer(t, version).as("ann.write").over(a.http()).start("job", obj{"n": json.Number("9007199254740993")})
			require.NoError(t, a.shutdown(time.Second))
			pass(0)
			want := `ann.write {"n":9007199254740993} ` + version + " true"
			assert.Equal(t, []string{want, want}, seen.all())
		})
	}
}

func TestStepsBeforeDetachingAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		a, b := c.add(), c.add()
		for _, r := range []replica{a, b} {
			job := r.s.GetTool("job")
			r.s.AddTools(r.tasks.Tool(job.Tool, job.Handler, mcptasks.Resumable(), mcptasks.OnDetach()))
		}
		id := a.startAnswered()
		require.NoError(t, a.shutdown(time.Second))
		pass(100 * time.Second)
		assert.Equal(t, "job-1 for 7", b.p.outcome(id).text())
	})
}
