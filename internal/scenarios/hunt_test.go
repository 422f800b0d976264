package scenarios

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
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

// Each test of this file is named for the right behaviour, and failed when it was written.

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

func TestARetryThatBecomesAStepEndsAsItDid(t *testing.T) {
	acrossARelease(t, "it had succeeded at its third try", func(ctx context.Context, f *fleet, release int) string {
		if release == 1 {
			return pay(ctx, f, mcptasks.Backoff{}, 3)
		}
		if _, err := mcptasks.Step(ctx, "card", func(context.Context) (bool, error) { f.effects.add("try"); return true, nil }); err != nil {
			return fmt.Sprint("by invoice: ", err, f.effect(ctx, "invoice"))
		}
		return "by card"
	}, "by card", "try", "try", "try")
}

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
		assert.NoError(t, r.shutdown(5*time.Second))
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

func TestAnEndFunctionThatCrashesNothingIsNotGivenUp(t *testing.T) {
	slowly := func(finished *atomic.Int64, current *atomic.Pointer[replica]) mcptasks.ToolOption {
		return mcptasks.OnEnd(func(ctx context.Context, _ mcptasks.Task, _ map[string]json.RawMessage) error {
			process := current.Load()
			err := linger(ctx, 2*time.Minute)
			if err == nil && process == current.Load() {
				finished.Add(1)
			}
			return err
		})
	}
	bubble(t, "through five orderly shutdowns", func(t *testing.T) {
		var finished atomic.Int64
		var current atomic.Pointer[replica]
		f := newFleet(t, slowly(&finished, &current))
		f.work = func(context.Context) (*mcp.CallToolResult, error) { return text("done") }
		boot := func() replica {
			r := f.add()
			r.cable.Inflict(heedsContext, "Update")
			current.Store(&r)
			return r
		}
		r := boot()
		id := r.p.start("work", nil)
		for range 5 {
			pass(time.Minute)
			_ = r.shutdown(5 * time.Second)
			r = boot()
		}
		pass(10 * time.Minute)
		assert.Empty(t, r.inspect(id).EndFunctionError)
		assert.EqualValues(t, 1, finished.Load())
	})
	besideACrashingTask := func(t *testing.T) {
		var finished atomic.Int64
		var current atomic.Pointer[replica]
		f, crashed := newFleet(t, slowly(&finished, &current)), make(chan struct{}, 1)
		f.work = func(context.Context) (*mcp.CallToolResult, error) { return text("done") }
		boot := func() replica {
			r := f.add()
			r.simple("poison", func(ctx context.Context) (*mcp.CallToolResult, error) {
				time.Sleep(4 * time.Second)
				r.cable.Cut(true)
				crashed <- struct{}{}
				<-ctx.Done()
				return nil, ctx.Err()
			}, mcptasks.Resumable())
			current.Store(&r)
			return r
		}
		r := boot()
		id := r.p.start("work", nil)
		r.p.start("poison", nil)
		for range 1200 {
			if pass(time.Second / 2); len(crashed) > 0 {
				<-crashed
				go r.shutdown(0) //nolint:errcheck // it is cut off
				r = boot()
			}
		}
		assert.Empty(t, r.inspect(id).EndFunctionError)
		assert.EqualValues(t, 1, finished.Load())
	}
	for range 12 { // it depends on which of the two is tried alone first
		bubble(t, "beside a task that crashes its process", besideACrashingTask)
	}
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

func TestACallThatAShutdownOvertakesKeepsItsLease(t *testing.T) {
	bubble(t, "while its owner is being looked up", func(t *testing.T) {
		c := newCluster(t)
		lookUp := mcptasks.WithOwner(func(context.Context) (string, error) {
			time.Sleep(100 * time.Millisecond)
			return "ann", nil
		})
		old, next := c.add(lookUp), c.add(lookUp)
		old.p.start("sleep", obj{"seconds": 25})
		reply := old.p.begin(t.Context(), "tools/call", plainCall("sleep", obj{"seconds": 20}))
		pass(50 * time.Millisecond)
		require.NoError(t, old.shutdown(time.Minute))
		if id := idIn(old.p.wait(reply)); id != "" { // to refuse it would be right too
			assert.Equal(t, mcp.TaskStatusCompleted, next.task(id).Status, next.task(id).Message)
		}
	})
}

func TestAClientKeepsItsTaskThroughARollingDeploy(t *testing.T) {
	bubble(t, "though the new replica is older than the task", func(t *testing.T) {
		r, web := newRestartable(t, stateful)
		old, oldProcess := r.current, r.process.Load()
		r.start()
		newProcess := r.process.Swap(oldProcess)
		pass(10 * time.Second)
		c := openClient(t, dialHTTP(t, web, asAnn), client.WithProtocolVersion(legacy), client.WithElicitationHandler(&patientUser{}))
		outcome := callInBackground(t, c)
		pass(10 * time.Second)
		r.process.Store(newProcess)
		require.NoError(t, old.shutdown(time.Second))
		oldProcess.kill()
		assert.Equal(t, "job-1 for 7", fmt.Sprint(<-outcome))
	})
}

func TestAWaitForSeveralThatAllAskStillWaits(t *testing.T) {
	bubble(t, "while the user thinks", func(t *testing.T) {
		w := newWorld(t)
		p := newPeer(t, legacy).host(codex).over(w.http())
		first, second := advised(t, callPlainly(p, "ask", nil)), advised(t, callPlainly(p, "ask", nil))
		first["otherTaskIds"] = []any{second["taskId"]}
		began := time.Now()
		for range 10 {
			first = advised(t, callPlainly(p, "wait_for_task", first))
		}
		assert.Greater(t, time.Since(began), time.Minute, "ten turns of the model")
	})
}

func TestAWaitForSeveralShowsEachByteOnce(t *testing.T) {
	bubble(t, "when another of them asks a question", func(t *testing.T) {
		w, p := newTalkativeWorld(t)
		w.simple("late", func(ctx context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(time.Minute)
			return describe(mcptasks.Elicit(ctx, "age", ageForm))
		})
		asker := advised(t, callPlainly(p, "late", nil))["taskId"].(string)
		reply := callPlainly(p, "chatter", obj{"lines": 3, "seconds": 40})
		shown, arguments := blocks(reply)[1], advised(t, reply)
		arguments["otherTaskIds"] = []any{asker}
		arguments = advised(t, callPlainly(p, "wait_for_task", arguments))
		require.Equal(t, asker, arguments["taskId"])
		waiting := p.begin(t.Context(), "tools/call", plainCall("wait_for_task", arguments))
		p.respond(p.next("elicitation/create"), "result", age(7))
		rest := blocks(p.wait(waiting))
		require.NoError(t, json.Unmarshal([]byte(flatObject.FindString(rest[len(rest)-1])), &arguments))
		delete(arguments, "otherTaskIds")
		shown += blocks(callPlainly(p, "wait_for_task", arguments))[1]
		assert.Equal(t, lines(1, 3), shown)
	})
}

func TestAModelThatFillsEveryArgumentGetsItsResult(t *testing.T) {
	for name, filler := range map[string]obj{
		"zeros":         {"outputFrom": 0, "resultFrom": 0, "seen": 0, "otherTaskIds": []any{}},
		"an empty ID":   {"otherTaskIds": []any{""}},
		"a null ID":     {"otherTaskIds": []any{nil}},
		"the word null": {"otherTaskIds": "null"},
	} {
		bubble(t, name, func(t *testing.T) {
			_, p := newTalkativeWorld(t)
			arguments := advised(t, callPlainly(p, "sleep", obj{"seconds": 30}))
			for argument, value := range filler {
				arguments[argument] = value
			}
			pass(time.Minute)
			assert.Regexp(t, "slept|completed|finished", strings.Join(blocks(callPlainly(p, "wait_for_task", arguments)), " "))
		})
	}
}

func TestAResultsMetaKeepsItsDigitsThroughTheFallback(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w, p := newTalkativeWorld(t)
		w.simple("big", func(ctx context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(30 * time.Second)
			result := mcp.NewToolResultText("done")
			result.Meta = mcp.NewMetaFromMap(obj{"cursor": int64(9007199254740995)})
			return result, nil
		})
		reply := callPlainly(p, "wait_for_task", advised(t, callPlainly(p, "big", nil)))
		assert.Contains(t, reply.raw, `"cursor":9007199254740995`)
	})
}

func behindPlainProxy(t *testing.T, w *world) *mcptasks.Client {
	return openClient(t, dialHTTP(t, serve(t, server.NewStreamableHTTPServer(plainProxy(t, w, "")))))
}

func TestOurClientBehindAProxyWritesAllTheOutput(t *testing.T) {
	bubble(t, "when there is more than a reply holds", func(t *testing.T) {
		w := newWorld(t)
		w.tool("chatter", chatter)
		var got strings.Builder
		callForText(mcptasks.WatchOutput(t.Context(), &got), t, behindPlainProxy(t, w), "chatter", obj{"lines": 3000, "seconds": 0.01})
		assert.Equal(t, 3000, strings.Count(got.String(), "\n"))
	})
	bubble(t, "when only Wait has the writer", func(t *testing.T) {
		w := newWorld(t)
		w.tool("chatter", chatter)
		var got strings.Builder
		c := behindPlainProxy(t, w)
		_, err := c.Wait(mcptasks.WatchOutput(t.Context(), &got), submitted(t, c, "chatter", obj{"lines": 6, "seconds": 10}))
		require.NoError(t, err)
		assert.Equal(t, lines(1, 6), got.String())
	})
}

func TestOurClientBehindAProxyDeliversAToolsOwnError(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t)
		w.simple("close ticket", func(context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(30 * time.Second)
			return mcp.NewToolResultError("task not found in project OPS"), nil
		})
		assert.Equal(t, "task not found in project OPS", callForText(t.Context(), t, behindPlainProxy(t, w), "close ticket", nil))
	})
}

func TestOurClientLendsNoUserAnothersKey(t *testing.T) {
	bubble(t, "behind a proxy that passes on each user's token", func(t *testing.T) {
		w := newWorld(t)
		upstream, proxy := client.NewClient(dialHTTP(t, w.http())), server.NewMCPServer("proxy", "1")
		require.NoError(t, upstream.Start(t.Context()))
		t.Cleanup(func() { _ = upstream.Close() })
		_, err := upstream.Initialize(t.Context(), mcp.InitializeRequest{})
		require.NoError(t, err)
		for _, name := range []string{"sleep", "wait_for_task", "cancel_task"} {
			proxy.AddTool(mcp.NewTool(name), func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				call := toolCall(name, req.GetArguments())
				call.Header = http.Header{"Authorization": req.Header["Authorization"]}
				return upstream.CallTool(ctx, call)
			})
		}
		connect := func() *mcptasks.Client {
			return openClient(t, dialHTTP(t, serve(t, server.NewStreamableHTTPServer(proxy))))
		}
		as := func(user string) context.Context {
			return mcptasks.SendHeaders(t.Context(), http.Header{"Authorization": {"Bearer " + user}})
		}
		c := connect()
		anns, err := c.Submit(as("ann"), toolCall("sleep", obj{"seconds": 30}))
		require.NoError(t, err)
		_, err = connect().Wait(as("bob"), anns.ID)
		require.ErrorIs(t, err, mcptasks.ErrNotFound, "the server keeps them apart")
		result, err := c.Wait(as("bob"), anns.ID)
		assert.ErrorIs(t, err, mcptasks.ErrNotFound)
		assert.Nil(t, result)
	})
}

func TestAGatewayKeepsItsTasksIDFromUpstream(t *testing.T) {
	bubble(t, "since that may be the task's only key", func(t *testing.T) {
		origin, gateway := newWorld(t), newWorld(t)
		origin.s.AddTool(mcp.NewTool("echo"), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return text("%s", marshal(req.Params.Meta))
		})
		upstream := route{modern, "HTTP"}.client(origin)
		gateway.tool("echo", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return upstream.CallTool(mcptasks.Relay(ctx), req)
		})
		p := gateway.peer(modern)
		id := p.start("echo", nil)
		assert.NotContains(t, p.outcome(id).text(), id)
	})
}

func keysOf(names ...byte) mcptasks.Option {
	var keys [][]byte
	for _, n := range names {
		keys = append(keys, bytes.Repeat([]byte{n}, 32))
	}
	return mcptasks.WithEncryption(keys...)
}

func TestAReplicaWithoutTheKeyLeavesTasksInLineAlone(t *testing.T) {
	bubble(t, "while another has it, as in a deploy that turns encryption on", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(1, 0))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return unless(linger(ctx, time.Hour), "done") }
		old, next := f.add(), f.add(keysOf(1))
		for range 6 {
			next.p.start("work", nil)
		}
		var writes atomic.Int64
		old.cable.Inflict(counting(&writes), "Update")
		next.cable.Inflict(counting(&writes), "Update")
		pass(time.Minute)
		assert.Less(t, writes.Load(), int64(100), "for five tasks that only wait")
	})
}

func TestATaskWhoseKeyIsLostBlocksNoRepeat(t *testing.T) {
	bubble(t, "once its result has been given", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats())
		old := s.add(keysOf(1))
		p := old.peer(modern).as("ann")
		p.outcome(p.start("order", nil))
		require.NoError(t, old.shutdown(time.Second))
		reply := s.add(keysOf(2)).peer(modern).as("ann").call("order", nil)
		assert.NotEmpty(t, idIn(reply), reply.raw)
	})
}

func TestACallThatCarriesOnIsNotCleanedUpAsCancelled(t *testing.T) {
	bubble(t, "when the reply to its Create was lost", func(t *testing.T) {
		w, store := newTroubledWorld(t)
		var endings list[mcp.TaskStatus]
		w.tool("build", w.sleep, mcptasks.OnEnd(func(_ context.Context, task mcptasks.Task, _ map[string]json.RawMessage) error {
			endings.add(task.Status)
			return nil
		}))
		store.Inflict(faulty.LosesReply, "Create")
		newPeer(t, legacy).host(codex).over(w.http()).begin(t.Context(), "tools/call", plainCall("build", obj{"seconds": 100}))
		pass(26 * time.Second)
		store.Heal()
		pass(time.Minute)
		require.Empty(t, w.causes)
		assert.Empty(t, endings.all(), "the handler is still at work")
		pass(time.Minute)
		assert.Equal(t, []mcp.TaskStatus{mcp.TaskStatusCompleted}, endings.all())
	})
}

func TestADeployWithTimeToSpareRepeatsNoStep(t *testing.T) {
	bubble(t, "that outlives its context, as docs/jobs.md advises for a submit", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "submit", func(ctx context.Context) (bool, error) {
				f.effects.add("submit")
				return true, linger(context.WithoutCancel(ctx), time.Second)
			})
			return unless(err, "done")
		}
		r := f.add()
		id := r.p.start("work", nil)
		r = f.redeploy(r)
		require.Equal(t, "done", r.p.outcome(id).text())
		assert.Equal(t, []string{"submit"}, f.effects.all())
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

func TestOneInterruptedWaitDoesNotShortenAllLaterOnes(t *testing.T) {
	bubble(t, "the user presses Esc after 30 s", func(t *testing.T) {
		_, p := newTalkativeWorld(t)
		reply := callPlainly(p, "sleep", obj{"seconds": 3600})
		p.begin(endingAfter(t, 30*time.Second), "tools/call", plainCall("wait_for_task", advised(t, reply)))
		pass(31 * time.Second)
		turns := 0
		for ; reply.text() != "slept"; turns++ {
			reply = callPlainly(p, "wait_for_task", advised(t, reply))
		}
		assert.LessOrEqual(t, turns, 25)
	})
}

func TestAPanicThatEndsItsProcessIsNotReplayed(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t)
		var current atomic.Pointer[replica]
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			defer func() {
				if recover() != nil { // as if on a goroutine where nobody does
					current.Load().cable.Cut(true)
					<-ctx.Done()
				}
			}()
			_, err := mcptasks.Step(ctx, "flaky", func(context.Context) (bool, error) {
				if f.effects.add("try"); len(f.effects.all()) == 1 {
					panic("once")
				}
				return true, nil
			})
			return unless(err, "done")
		}
		r := f.add()
		current.Store(&r)
		id := r.p.start("work", nil)
		pass(time.Second)
		assert.Equal(t, "done", f.crash(r).p.outcome(id).text())
	})
}
