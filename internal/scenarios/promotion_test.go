package scenarios

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// promotions each make a world whose tool "job" becomes a task after 2.5 s.
var promotions = map[string]func(*testing.T, server.ToolHandlerFunc, ...any) *world{
	"named": func(t *testing.T, job server.ToolHandlerFunc, options ...any) *world {
		w := newWorld(t, append(options, mcptasks.WithPromotion(promotedAfter, "job"))...)
		w.s.AddTool(mcp.NewTool("job"), job)
		return w
	},
	"all": func(t *testing.T, job server.ToolHandlerFunc, options ...any) *world {
		w := newWorld(t, append(options, mcptasks.WithPromotion(promotedAfter))...)
		w.s.AddTool(mcp.NewTool("job"), job)
		return w
	},
	"After": func(t *testing.T, job server.ToolHandlerFunc, options ...any) *world {
		w := newWorld(t, options...)
		w.tool("job", job, mcptasks.After(promotedAfter))
		return w
	},
}

const promotedAfter = 2500 * time.Millisecond

// countedSleep is the sleep tool, with a count of its calls.
func countedSleep(calls *atomic.Int64) server.ToolHandlerFunc {
	w := &world{causes: make(chan error, 10)}
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		calls.Add(1)
		return w.sleep(ctx, req)
	}
}

func TestOnlySlowCallIsPromoted(t *testing.T) {
	for name, promoting := range promotions {
		t.Run(name, func(t *testing.T) {
			everywhere(t, []string{modern}, func(t *testing.T, p *peer, connect func(*world)) {
				var calls atomic.Int64
				w := promoting(t, countedSleep(&calls))
				connect(w)
				quick := p.call("job", obj{"seconds": 2})
				assert.Equal(t, "slept", quick.text())
				assert.Equal(t, "complete", quick.str("result", "resultType"))
				assert.Empty(t, w.stored())

				began := time.Now()
				id := p.start("job", obj{"seconds": 10})
				assert.Equal(t, promotedAfter, time.Since(began))
				pass(10*time.Second - promotedAfter)
				assert.Equal(t, "slept", p.get(id).str("result", "result", "content", 0, "text"))
				assert.EqualValues(t, 2, calls.Load(), "the work goes on, and does not start again")
			})
		})
	}
}

func TestPromotionLeavesTheChoiceToOtherCallers(t *testing.T) {
	for name, promoting := range promotions {
		bubble(t, name, func(t *testing.T) {
			w := promoting(t, countedSleep(new(atomic.Int64)), blocking)
			old := w.peer(legacy)
			for _, p := range []*peer{old, w.peer(modern).without("extensions")} {
				assert.Equal(t, "slept", p.do("tools/call", plainCall("job", obj{"seconds": 100})).text())
			}
			assert.Empty(t, w.stored())

			assert.Equal(t, obj{"taskSupport": "optional"}, toolsOf(old)["job"])
			assert.Equal(t, "slept", old.outcome(old.start("job", nil)).text(), "a client that asks for a task gets one")
		})
	}
}

func TestMostSpecificPolicyWins(t *testing.T) {
	bubble(t, "time to the handle", func(t *testing.T) {
		w := newWorld(t, mcptasks.WithPromotion(9*time.Second), mcptasks.WithPromotion(3*time.Second, "named", "sleep"))
		w.s.AddTool(mcp.NewTool("named"), w.sleep)
		w.s.AddTool(mcp.NewTool("other"), w.sleep)
		w.s.AddTool(mcp.NewTool("declared", mcp.WithTaskSupport(mcp.TaskSupportOptional)), w.sleep)
		w.s.AddTool(mcp.NewTool("forbidden", mcp.WithTaskSupport(mcp.TaskSupportForbidden)), w.sleep)
		p := w.peer(modern)
		for tool, want := range map[string]float64{"sleep": 0, "declared": 0, "named": 3, "other": 9, "forbidden": 20} {
			began := time.Now()
			assert.Equal(t, tool != "forbidden", idIn(p.call(tool, obj{"seconds": 20})) != "", tool)
			assert.Equal(t, want, time.Since(began).Seconds(), tool)
		}
	})
}

func TestCallCarriesOnIfTaskCannotBeCreated(t *testing.T) {
	for name, promoting := range promotions {
		bubble(t, name, func(t *testing.T) {
			var calls atomic.Int64
			w := promoting(t, countedSleep(&calls), mcptasks.WithLimits(mcptasks.Limits{Unfinished: 1}))
			p := w.peer(modern)
			p.start("sleep", obj{"seconds": 500})
			assert.Equal(t, "slept", p.call("job", obj{"seconds": 10}).text())
			assert.EqualValues(t, 1, calls.Load())
			assert.Len(t, w.stored(), 1)
		})
	}
}

func TestProgressMovesFromRequestToTask(t *testing.T) {
	everywhere(t, []string{modern}, func(t *testing.T, p *peer, connect func(*world)) {
		connect(promotions["all"](t, count))
		handle := p.do("tools/call", obj{"name": "job", "_meta": obj{"progressToken": "mine"}})
		assert.Equal(t, "step 2 of 3", handle.str("result", "statusMessage"))
		assert.Equal(t, obj{"progress": 2.0, "total": 3.0}, handle.at("result", "_meta", "io.github.mcptasks.mcptasks/progress"))
		assert.Equal(t, "counted", p.outcome(idIn(handle)).text())

		notified := heard(p, "notifications/progress")
		require.Len(t, notified, 2, "none once it is a task")
		assert.Equal(t, obj{"progressToken": "mine", "progress": 1.0, "total": 3.0, "message": "step 1 of 3"}, notified[0].at("params"))
	})
}

func TestLeavingCancelsCallOnlyBeforePromotion(t *testing.T) {
	bubble(t, "HTTP", func(t *testing.T) {
		w := newWorld(t)
		w.tool("job", w.sleep, mcptasks.After(promotedAfter))
		p := w.peer(modern)
		p.begin(endingAfter(t, time.Second), "tools/call", plainCall("job", obj{"seconds": 10}))
		assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
		pass(time.Minute)
		assert.Empty(t, w.stored())

		handle := p.wait(p.begin(endingAfter(t, 3*time.Second), "tools/call", plainCall("job", obj{"seconds": 10})))
		assert.Equal(t, "slept", p.outcome(idIn(handle)).text())
	})
}

// askThenDetach wants ageForm answered in a round trip, and then becomes a task.
func askThenDetach(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	answer := server.ElicitationResponse(req.Params.InputResponses, "age")
	if answer == nil {
		return server.NewInputRequestBuilder("round 1").Elicit("age", ageForm).ToolResult(), nil
	}
	time.Sleep(30 * time.Second)
	if err := mcptasks.Detach(ctx); err != nil {
		return nil, err
	}
	return text("%s: %v", req.Params.RequestState, answer.Content)
}

func TestOnDetachKeepsEarlierInputOnTheRequest(t *testing.T) {
	everywhere(t, []string{modern}, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t)
		w.tool("job", askThenDetach, mcptasks.OnDetach())
		w.tool("never", w.sleep, mcptasks.OnDetach())
		connect(w)
		assert.Equal(t, "slept", p.call("never", obj{"seconds": 500}).text())
		first := p.call("job", nil)
		assert.Equal(t, "input_required", first.str("result", "resultType"))
		assert.Equal(t, "round 1", first.str("result", "requestState"))
		assert.Empty(t, w.stored())

		began := time.Now()
		handle := p.do("tools/call", obj{"name": "job", "requestState": "round 1", "inputResponses": obj{"age": age(7)}})
		assert.Equal(t, 30*time.Second, time.Since(began))
		assert.Nil(t, handle.at("result", "requestState"))
		assert.Equal(t, "round 1: map[age:7]", p.outcome(idIn(handle)).text())
	})
}

func TestClientFollowsRoundTripIntoTask(t *testing.T) {
	onRoutes(t, route.carriesQuestions, func(t *testing.T, r route) {
		w := newWorld(t)
		w.tool("job", askThenDetach, mcptasks.OnDetach())
		c := r.client(w, client.WithElicitationHandler(&patientUser{}))
		assert.Equal(t, "round 1: map[age:7]", callForText(t.Context(), t, c, "job", nil))
		assert.Len(t, w.stored(), 1)
	})
}

func TestQuestionPromotesAtOnce(t *testing.T) {
	for name, promoting := range promotions {
		bubble(t, name, func(t *testing.T) {
			p, began := promoting(t, ask).peer(modern), time.Now()
			id := p.start("job", nil)
			assert.Zero(t, time.Since(began))
			p.until(id, "input_required")
			p.update(id, obj{"age": age(7)})
			assert.Equal(t, "accept map[age:7]", p.outcome(id).text())
		})
	}
}

func TestTaskHoldsNoStdioWorker(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			p, began := newPeer(t, version).overStdio(newWorld(t).stdio(server.WithWorkerPoolSize(1))), time.Now()
			for range 3 {
				p.start("sleep", obj{"seconds": 500})
			}
			assert.Zero(t, time.Since(began))
		})
	}
}

func TestOtherNotificationsOfTaskReachLegacyClientOnly(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t)
			w.simple("talk", func(ctx context.Context) (*mcp.CallToolResult, error) {
				time.Sleep(time.Second)
				return text("%v", w.s.SendNotificationToClient(ctx, "notifications/message", obj{"level": "error", "data": "hi"}))
			})
			p := newPeer(t, version).overStdio(w.stdio())
			id := p.start("talk", nil)
			assert.Equal(t, "<nil>", p.outcome(id).text())
			logs := heard(p, "notifications/message")
			if version == modern {
				assert.Empty(t, logs)
			} else if assert.Len(t, logs, 1) {
				assert.Equal(t, id, logs[0].str("params", "_meta", mcp.RelatedTaskMetaKey, "taskId"))
			}
		})
	}
}

func TestACallGetsItsAdviceThoughTheStoreFailedAtItsFirstTry(t *testing.T) {
	bubble(t, "the store is down for two seconds", func(t *testing.T) {
		w, store := newTroubledWorld(t)
		p := newPeer(t, legacy).host(codex).over(w.http())
		reply := p.begin(endingAfter(t, 300*time.Second), "tools/call", plainCall("sleep", obj{"seconds": 320}))
		pass(24 * time.Second)
		store.Inflict(faulty.Fails, "Create")
		pass(2 * time.Second)
		store.Heal()
		pass(5 * time.Minute)
		assert.Len(t, reply, 1, "Codex dropped the call without an ID")
		assert.Empty(t, w.causes, "the work was cancelled")
	})
	bubble(t, "a limit is met for a moment", func(t *testing.T) {
		w := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{Unfinished: 1}))
		w.peer(modern).start("sleep", obj{"seconds": 26})
		p := newPeer(t, legacy).host(codex).over(w.http())
		reply := p.begin(endingAfter(t, 300*time.Second), "tools/call", plainCall("sleep", obj{"seconds": 320}))
		pass(330 * time.Second)
		assert.Len(t, reply, 1, "Codex dropped the call without an ID")
		assert.Empty(t, w.causes, "the work was cancelled")
	})
}

// A tardyStore reports that its first Create failed, and commits it a second later, as a database
// does whose connection broke while the statement waited for a lock.
type tardyStore struct {
	mcptasks.Store
	once sync.Once
}

func (s *tardyStore) Create(ctx context.Context, rec driver.Record, journal [][]byte, quota driver.Quota) (driver.Record, error) {
	first := false
	if s.once.Do(func() { first = true }); !first {
		return s.Store.Create(ctx, rec, journal, quota)
	}
	time.AfterFunc(time.Second, func() { _, _ = s.Store.Create(context.Background(), rec, journal, quota) })
	return driver.Record{}, faulty.ErrInjected
}

func TestARefusedCallWhoseCreateLandsLateNeverRuns(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t)
		f.store = &tardyStore{Store: f.store}
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return unless(f.effect(ctx, "charge"), "done") }
		r := f.add()
		requireUnavailable(t, r.p.call("work", nil))
		assert.Equal(t, "done", r.p.outcome(r.p.start("work", nil)).text())
		pass(time.Minute)
		assert.Equal(t, []string{"charge"}, f.effects.all())
	})
}

func TestMiddlewareThatRetriesATimeoutRunsAToolOnce(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t, server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				for range 3 {
					ctx, cancel := context.WithTimeout(ctx, time.Second)
					defer cancel()
					done := make(chan *mcp.CallToolResult, 1)
					go func() { result, _ := next(ctx, req); done <- result }()
					select {
					case result := <-done:
						return result, nil
					case <-ctx.Done():
					}
				}
				return nil, context.DeadlineExceeded
			}
		}))
		var shipped atomic.Int64
		w.simple("ship", func(ctx context.Context) (*mcp.CallToolResult, error) {
			if err := linger(ctx, 10*time.Second); err != nil {
				return nil, err
			}
			return text("shipped %d", shipped.Add(1))
		})
		p := w.peer(modern)
		p.outcome(p.start("ship", nil))
		assert.EqualValues(t, 1, shipped.Load())
	})
}
