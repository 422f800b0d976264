package scenarios

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

// limitCode is mcp-go's code for a rate limit.
const limitCode = -32029

// slowTick spares tests of long times the background work of each second.
var slowTick = mcptasks.WithLease(time.Hour)

// requireRefusal checks the code of an error, and a part of its message.
func requireRefusal(t *testing.T, reply message, code int, part string) {
	t.Helper()
	require.Equal(t, code, reply.code(), "%.300s", reply.raw)
	require.Contains(t, reply.str("error", "message"), part)
}

// caller returns a client with a token, on stateless HTTP.
func (w *world) caller(version, token string) *peer {
	return newPeer(w.t, version).as(token).over(w.http(server.WithStateLess(true)))
}

// addSized adds a tool that returns as many bytes as its argument "bytes" says.
func (w *world) addSized() {
	w.tool("sized", func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return text("%s", strings.Repeat("x", req.GetInt("bytes", 0)))
	})
}

func TestTimeLimits(t *testing.T) {
	bubble(t, "retention", func(t *testing.T) {
		p := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{Retention: time.Minute})).peer(modern)
		id := p.start("sleep", obj{"seconds": 120})
		pass(3 * time.Minute)
		assert.Equal(t, "completed", p.status(id))
		pass(time.Second)
		requireRefusal(t, p.get(id), mcp.INVALID_PARAMS, "not found")
	})
	bubble(t, "a client's ttl", func(t *testing.T) {
		p := newWorld(t).peer(legacy)
		call := func(ttl any) message { return p.do("tools/call", obj{"name": "sleep", "task": obj{"ttl": ttl}}) }
		for asked, given := range map[any]int{nil: 3_600_000, 999: 1000, 1500: 1500, 86_400_001: 86_400_000, 1e300: 86_400_000} {
			assert.Equal(t, given, call(asked).num("result", "task", "ttl"), asked)
		}
		requireRefusal(t, call("60"), mcp.INVALID_PARAMS, "ttl")
	})
	bubble(t, "run time", func(t *testing.T) {
		w := newWorld(t, slowTick)
		w.simple("open", mcptasks.LeaveOpen)
		p := w.peer(modern)
		ids := []string{p.start("sleep", obj{"seconds": 1e6}), p.start("open", nil)}
		pass(24*time.Hour - time.Second)
		assert.Equal(t, []string{"working", "working"}, []string{p.status(ids[0]), p.status(ids[1])})
		pass(10 * time.Minute)
		for _, id := range ids {
			requireRefusal(t, p.outcome(id), mcp.INTERNAL_ERROR, "run time of 24h")
		}
		assert.Equal(t, mcptasks.ErrTimedOut, <-w.causes)
	})
	bubble(t, "wait for an answer", func(t *testing.T) {
		p := newWorld(t, slowTick).peer(modern)
		id := p.start("ask", nil)
		pass(time.Hour - time.Second)
		assert.Equal(t, "input_required", p.status(id))
		pass(time.Second)
		assert.Zero(t, p.update(id, obj{"age": age(7)}).code(), "a late answer is ignored")
		assert.Contains(t, p.outcome(id).text(), mcptasks.ErrNoAnswer.Error())
	})
	bubble(t, "unlimited", func(t *testing.T) {
		const none = mcptasks.Unlimited
		p := newWorld(t, mcptasks.WithLease(24*time.Hour), mcptasks.WithLimits(mcptasks.Limits{Retention: none, RunTime: none, InputWait: none})).peer(modern)
		id := p.start("ask", nil)
		pass(100 * 24 * time.Hour)
		p.update(id, obj{"age": age(7)})
		pass(100 * 24 * time.Hour)
		assert.Equal(t, "accept map[age:7]", p.outcome(id).text())
		assert.Contains(t, p.get(id).raw, `"ttlMs":null`)
	})
}

// burst sends n calls for each peer, all at once, and counts the replies by error message.
func burst(t *testing.T, n int, tool string, peers ...*peer) map[string]int {
	var replies []<-chan message
	for range n {
		for _, p := range peers {
			replies = append(replies, p.begin(t.Context(), "tools/call", p.callParams(tool, nil)))
		}
	}
	counts := map[string]int{}
	for _, reply := range replies {
		m := peers[0].wait(reply)
		if counts[m.str("error", "message")]++; idIn(m) == "" {
			require.Equal(t, limitCode, m.code(), m.raw)
		}
	}
	return counts
}

// crowd returns a world and clients of it, which skip HTTP to be quick.
func crowd(t *testing.T, owners int, options ...any) (*world, []*peer) {
	w := newWorld(t, options...)
	w.simple("open", mcptasks.LeaveOpen)
	peers := make([]*peer, owners)
	for i := range peers {
		peers[i] = newPeer(t, bothEras[i%2]).overTransport(w.tasks.InProcess(w.s))
	}
	return w, peers
}

func TestUnfinishedLimits(t *testing.T) {
	bubble(t, "defaults", func(t *testing.T) {
		store := &quotaSpy{Store: mcptasks.NewMemoryStore(1 << 30)}
		_, peers := crowd(t, 1, mcptasks.WithStore(store))
		assert.Equal(t, map[string]int{"": 1000, "limit reached: 1000 unfinished tasks per owner": 5}, burst(t, 1005, "open", peers...))
		assert.Equal(t, driver.Quota{Total: 10_000, PerOwner: 1000}, store.quotas.all()[0])
	})
	bubble(t, "racing owners", func(t *testing.T) {
		w, peers := crowd(t, 4, mcptasks.WithLimits(mcptasks.Limits{Unfinished: 25, UnfinishedPerOwner: 10}))
		assert.Equal(t, map[string]int{"": 20, "limit reached: 10 unfinished tasks per owner": 40}, burst(t, 30, "open", peers[:2]...))
		assert.Equal(t, map[string]int{"": 5, "limit reached: 25 unfinished tasks": 55}, burst(t, 30, "open", peers[2:]...))
		assert.EqualValues(t, 95, w.tasks.Stats().Refused)

		require.NoError(t, w.tasks.Cancel(t.Context(), w.stored()[0].ID))
		assert.Equal(t, 1, burst(t, 5, "open", peers...)[""], "an ending makes room for one")
	})
	bubble(t, "unidentified callers share only the total", func(t *testing.T) {
		w := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{Unfinished: 3, UnfinishedPerOwner: 1}))
		assert.Equal(t, map[string]int{"": 3, "limit reached: 3 unfinished tasks": 2}, burst(t, 5, "ask", w.peer(modern)))
	})
}

type quotaSpy struct {
	mcptasks.Store
	quotas list[driver.Quota]
}

func (s *quotaSpy) Create(ctx context.Context, rec driver.Record, journal [][]byte, quota driver.Quota) (driver.Record, error) {
	s.quotas.add(quota)
	return s.Store.Create(ctx, rec, journal, quota)
}

func TestMemoryStoreBytes(t *testing.T) {
	small := func() any { return mcptasks.WithStore(mcptasks.NewMemoryStore(100_000)) }
	bubble(t, "results fill it until they expire", func(t *testing.T) {
		w, peers := crowd(t, 5, small(), slowTick)
		w.addSized()
		for _, p := range peers[:4] {
			p.outcome(p.start("sized", obj{"bytes": 26_000}))
			requireRefusal(t, p.call("sleep", nil), limitCode, "25000 bytes per owner in the memory store")
		}
		requireRefusal(t, peers[4].call("sleep", nil), limitCode, "100000 bytes in the memory store")
		pass(time.Hour)
		assert.Len(t, w.stored(), 4, "nothing is evicted early")
		pass(10 * time.Minute)
		peers[0].start("sleep", nil)
	})
	bubble(t, "an accepted task may take twice the room", func(t *testing.T) {
		w, peers := crowd(t, 2, small())
		w.addSized()
		assert.Len(t, peers[0].outcome(peers[0].start("sized", obj{"bytes": 49_000})).text(), 49_000)
		requireRefusal(t, peers[1].outcome(peers[1].start("sized", obj{"bytes": 51_000})), mcp.INTERNAL_ERROR, "bytes per owner")
	})
	bubble(t, "racing owners", func(t *testing.T) {
		w, peers := crowd(t, 8, small())
		const record = 510 // bytes that the smallest counts for
		accepted := burst(t, 100, "open", peers[0])[""]
		assert.InDelta(t, 25_000/record-5, accepted, 5)
		accepted += burst(t, 100, "open", peers[1:]...)[""]
		assert.InDelta(t, 100_000/record-20, accepted, 20)
		assert.Len(t, w.stored(), accepted)
	})
}

func TestSizeLimits(t *testing.T) {
	bubble(t, "answers", func(t *testing.T) {
		p := newWorld(t).peer(modern)
		id := p.start("ask", nil)
		p.until(id, "input_required")
		padded := func(size int) obj {
			frame := len(marshal(obj{"age": age(7), "pad": ""}))
			return obj{"age": age(7), "pad": strings.Repeat("x", size-frame)}
		}
		requireRefusal(t, p.update(id, padded(1<<20+1)), mcp.INVALID_PARAMS, "the limit is 1048576")
		assert.Equal(t, "input_required", p.status(id))
		assert.Zero(t, p.update(id, padded(1<<20)).code())
		assert.Equal(t, "accept map[age:7]", p.outcome(id).text())
	})
	bubble(t, "the default for a result", func(t *testing.T) {
		w := newWorld(t)
		w.addSized()
		p := w.peer(modern)
		requireRefusal(t, p.outcome(p.start("sized", obj{"bytes": 64 << 20})), mcp.INTERNAL_ERROR, "the most is 67108864")
	})
	bubble(t, "results, errors, steps and questions", func(t *testing.T) {
		w, long := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{ResultBytes: 1000})), strings.Repeat("x", 1000)
		w.addSized()
		w.simple("error", func(context.Context) (*mcp.CallToolResult, error) { return nil, errors.New(long) })
		w.simple("step", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "long", func(context.Context) (string, error) { return long, nil })
			assert.ErrorIs(t, err, mcptasks.ErrLimit)
			return nil, err
		})
		w.simple("question", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Elicit(ctx, "long", mcp.ElicitationParams{Message: long, RequestedSchema: obj{}})
			assert.ErrorIs(t, err, mcptasks.ErrLimit)
			return nil, err
		})
		p := w.peer(modern)
		assert.Len(t, p.outcome(p.start("sized", obj{"bytes": 900})).text(), 900)
		for _, tool := range []string{"sized", "error", "step", "question"} {
			failure := p.outcome(p.start(tool, obj{"bytes": 1000}))
			requireRefusal(t, failure, mcp.INTERNAL_ERROR, "limit reached")
			assert.Contains(t, failure.str("error", "message"), "1000")
		}
		id := p.start("ask", nil)
		require.ErrorIs(t, w.tasks.Complete(t.Context(), id, mcp.NewToolResultText(long)), mcptasks.ErrLimit)
		assert.False(t, w.task(id).Status.IsTerminal())
	})
	bubble(t, "status message", func(t *testing.T) {
		w := newWorld(t)
		p := w.peer(modern)
		id := p.start("ask", nil)
		for given, shown := range map[string]string{
			strings.Repeat("x", 4097): strings.Repeat("x", 4096), strings.Repeat("€", 2000): strings.Repeat("€", 1365),
			"a\x00b\xffc\n": "a\uFFFDb\uFFFDc\n",
		} {
			require.NoError(t, w.tasks.SetProgress(t.Context(), id, math.NaN(), math.Inf(1), given))
			assert.Equal(t, shown, p.get(id).str("result", "statusMessage"))
		}
	})
	bubble(t, "IDs in a subscription", func(t *testing.T) {
		p := newWorld(t).peer(modern)
		ids := append(make([]string, 1000), p.start("ask", nil))
		requireRefusal(t, p.wait(p.listen(t.Context(), ids...)), mcp.INVALID_PARAMS, "the limit is 1000")
		p.listen(t.Context(), ids[1:]...)
		assert.Equal(t, ids[1000], p.next("notifications/tasks").str("params", "taskId"))
	})
}

func TestNonsensicalOptions(t *testing.T) {
	limits := mcptasks.WithLimits
	for want, option := range map[string]mcptasks.Option{
		"Retention is negative":          limits(mcptasks.Limits{Retention: -time.Hour}),
		"ClientRetention is negative":    limits(mcptasks.Limits{ClientRetention: -1}),
		"RunTime is 30ns":                limits(mcptasks.Limits{RunTime: 30}),
		"InputWait is 60ns":              limits(mcptasks.Limits{InputWait: 60}),
		"Unfinished is negative":         limits(mcptasks.Limits{Unfinished: -1}),
		"UnfinishedPerOwner is negative": limits(mcptasks.Limits{UnfinishedPerOwner: -1}),
		"Attempts is negative":           limits(mcptasks.Limits{Attempts: -1}),
		"SubscribedTasks is negative":    limits(mcptasks.Limits{SubscribedTasks: -1}),
		"AnswerBytes is negative":        limits(mcptasks.Limits{AnswerBytes: -1}),
		"ResultBytes is negative":        limits(mcptasks.Limits{ResultBytes: -1}),
		"MessageBytes is negative":       limits(mcptasks.Limits{MessageBytes: -1}),
		"a namespace must be":            mcptasks.WithNamespace("a\x00"),
		"WithStore":                      mcptasks.WithStore(nil),
		"WithLease":                      mcptasks.WithLease(10),
		"WithWorkers":                    mcptasks.WithWorkers(-1),
		"WithPromotion":                  mcptasks.WithPromotion(-1),
		"WithFallback":                   mcptasks.WithFallback(-1),
		"WithOwner":                      mcptasks.WithOwner(nil),
		"WithAuthorize":                  mcptasks.WithAuthorize(nil),
		"WithSavedContext":               mcptasks.WithSavedContext(nil, nil),
		"WithHook":                       mcptasks.WithHook(nil),
		"WithLogger":                     mcptasks.WithLogger(nil),
		"WithTracing":                    mcptasks.WithTracing(nil, nil),
	} {
		t.Run(want, func(t *testing.T) {
			defer func() { assert.Contains(t, fmt.Sprint(recover()), want) }()
			mcptasks.New(option)
		})
	}
	assert.Panics(t, func() { mcptasks.NewMemoryStore(0) })
	assert.Panics(t, func() { mcptasks.After(-1) })
	assert.PanicsWithValue(t, "mcptasks: WithLimits was given twice; put all limits in one", func() {
		mcptasks.New(limits(mcptasks.Limits{Attempts: 1}), limits(mcptasks.Limits{Unfinished: 1}))
	})
}

func TestLargestLimits(t *testing.T) {
	const most = math.MaxInt
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{
			Unfinished: most, UnfinishedPerOwner: most, Attempts: most, SubscribedTasks: most,
			AnswerBytes: most, ResultBytes: most, MessageBytes: most,
		}))
		connect(w)
		askAndAnswer(t, p)
		require.NoError(t, w.tasks.SetProgress(t.Context(), p.start("ask", nil), 0, 0, "busy"))
	})
}
