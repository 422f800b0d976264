package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// A shop is replicas on one store, whose tool "order" joins. An order sleeps, and then
// fails or is left open if its arguments say so.
type shop struct {
	t     *testing.T
	store mcptasks.Store
	rules []mcptasks.ToolOption
	runs  list[string]
}

func newShop(t *testing.T, rules ...mcptasks.ToolOption) *shop {
	return &shop{t: t, store: mcptasks.NewMemoryStore(1 << 30), rules: rules}
}

var byNumber = mcptasks.JoinBy(func(_ context.Context, req mcp.CallToolRequest) string { return req.GetString("number", "") })

func (s *shop) add(options ...any) replica {
	r := replica{cable: faulty.Wrap(s.store)}
	r.world = newWorld(s.t, append(options, ownerByToken, mcptasks.WithStore(r.cable))...)
	order := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.runs.add(mcptasks.TaskID(ctx))
		result, err := r.sleep(ctx, req)
		switch req.GetString("then", "") {
		case "fail":
			return nil, errors.New("out of stock")
		case "tool error":
			return mcp.NewToolResultError("out of stock"), nil
		case "open":
			return mcptasks.LeaveOpen(ctx)
		}
		return result, err
	}
	r.tool("order", order, s.rules...)
	r.tool("reorder", order, s.rules...)
	r.p = r.peer(modern).as("ann")
	return r
}

// leaveAfter makes a blocking call, and hangs up.
func (r replica) leaveAfter(d time.Duration, args obj) {
	r.peer(modern).as("ann").without("extensions").begin(endingAfter(r.t, d), "tools/call", plainCall("order", args))
	pass(0)
}

func TestSameCallJoins(t *testing.T) {
	bubble(t, "and no other", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats())
		r := s.add()
		start := func(p *peer, tool, args string) string {
			return idIn(p.do("tools/call", obj{"name": tool, "arguments": json.RawMessage(args)}))
		}
		const args = `{"seconds":9,"item":{"a":9007199254740993,"b":"x"}}`
		first := start(r.p, "order", args)
		assert.Equal(t, first, start(r.p, "order", `{"item":{"b":"\u0078","a":9007199254740993},"seconds":9}`))
		assert.Equal(t, start(r.p, "order", `{}`), start(r.p, "order", `null`))
		ids := []string{
			first, start(r.p, "order", `{"seconds":9,"item":{"a":9007199254740992,"b":"x"}}`), start(r.p, "reorder", args),
			start(r.peer(modern).as("bob"), "order", args),
		}
		slices.Sort(ids)
		assert.Len(t, slices.Compact(ids), 4)
		assert.Equal(t, mcptasks.Stats{Created: 5}, mcptasks.Stats{Created: r.tasks.Stats().Created, Refused: r.tasks.Stats().Refused})
	})
	bubble(t, "nor an anonymous one", func(t *testing.T) {
		w := newWorld(t)
		w.tool("order", w.sleep, mcptasks.JoinRepeats())
		p := w.peer(modern)
		assert.NotEqual(t, p.start("order", obj{"seconds": 9}), p.start("order", obj{"seconds": 9}))
	})
	bubble(t, "even at the limit", func(t *testing.T) {
		p := newShop(t, mcptasks.JoinRepeats()).add(mcptasks.WithLimits(mcptasks.Limits{Unfinished: 1})).p
		assert.Equal(t, p.start("order", obj{"seconds": 9}), p.start("order", obj{"seconds": 9}))
	})
	bubble(t, "with After, which still gives a quick call its result", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats(), mcptasks.After(5*time.Second))
		p := s.add().p
		assert.Equal(t, "slept", p.call("order", obj{"seconds": 4}).text())
		first := p.begin(t.Context(), "tools/call", plainCall("order", obj{"seconds": 60}))
		assert.Equal(t, p.start("order", obj{"seconds": 60}), idIn(p.wait(first)))
		assert.Len(t, s.runs.all(), 2)
	})
}

func TestEveryKindOfCallerJoinsOnEveryReplica(t *testing.T) {
	for name, rule := range map[string]mcptasks.ToolOption{"arguments": mcptasks.JoinRepeats(), "key": byNumber} {
		bubble(t, name, func(t *testing.T) {
			s, args := newShop(t, rule, mcptasks.Resumable()), obj{"seconds": 20, "number": "7"}
			replicas := []replica{s.add(), s.add(mcptasks.WithFallback(0)), s.add(mcptasks.WithWorkers(0))}
			var handles, results []<-chan message
			for range 2 { // while it runs, and by a key also when it has ended
				for _, r := range replicas {
					for _, version := range bothEras {
						p := newPeer(t, version).as("ann").over(r.http())
						plain := newPeer(t, version).as("ann").without("extensions").over(r.http())
						handles = append(handles, p.begin(t.Context(), "tools/call", p.callParams("order", args)))
						results = append(results, plain.begin(t.Context(), "tools/call", plainCall("order", args)))
					}
				}
				pass(map[string]time.Duration{"key": 30 * time.Second, "arguments": 10 * time.Second}[name])
			}
			pass(time.Minute)
			require.Len(t, s.runs.all(), 1)
			for i := range handles {
				assert.Equal(t, s.runs.all()[0], idIn(<-handles[i]))
				assert.Equal(t, "slept", (<-results[i]).text())
			}
		})
	}
	bubble(t, "our client, after the end", func(t *testing.T) {
		s := newShop(t, byNumber)
		c := openClient(t, dialHTTP(t, s.add().http(), transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer ann"})))
		for range 2 {
			result, err := c.CallTool(t.Context(), toolCall("order", obj{"number": "7"}))
			require.NoError(t, err)
			assert.Equal(t, "slept", textOf(t, result))
		}
		assert.Len(t, s.runs.all(), 1)
	})
}

func TestKeyJoinsForAsLongAsTheTaskIsKept(t *testing.T) {
	bubble(t, "however it ended", func(t *testing.T) {
		p, args := newShop(t, byNumber).add(mcptasks.WithLimits(mcptasks.Limits{Retention: time.Hour})).p, obj{"number": "7", "then": "fail"}
		first := p.start("order", args)
		pass(59 * time.Minute)
		assert.Equal(t, first, p.start("order", args))
		refusal := p.call("order", obj{"number": "7"})
		assert.Equal(t, mcp.INVALID_PARAMS, refusal.code())
		assert.Contains(t, refusal.str("error", "message"), "other arguments")
		assert.NotEqual(t, p.start("order", nil), p.start("order", nil), "an empty key")
		pass(2 * time.Minute)
		assert.NotEqual(t, first, p.start("order", args))
	})
}

func TestJoiningCallPassesEveryCheck(t *testing.T) {
	scoped := func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
		return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if _, scope := tokenOf(ctx); scope == "middleware" {
				return nil, errors.New("not with middleware")
			}
			return next(ctx, req)
		}
	}
	authorize := mcptasks.WithAuthorize(func(ctx context.Context, op mcptasks.Operation, _ mcptasks.Task) error {
		if _, scope := tokenOf(ctx); scope == string(op) {
			return errors.New("not with " + scope)
		}
		return nil
	})
	bubble(t, "scopes", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats())
		r := s.add(authorize, server.WithToolHandlerMiddleware(scoped))
		id := r.p.start("order", nil)
		for _, scope := range []string{"middleware", "create", "get"} {
			assert.Contains(t, r.peer(modern).as("ann."+scope).call("order", nil).str("error", "message"), "not with "+scope)
		}
		assert.Equal(t, id, r.peer(modern).as("ann.other").start("order", nil))
	})
}

func TestWorkWaitsTwoMinutesForARetry(t *testing.T) {
	long := obj{"seconds": 1000}
	statusAfter := func(r replica, d time.Duration) mcp.TaskStatus {
		pass(d)
		return r.stored()[0].Status
	}
	for name, c := range map[string]struct {
		args    obj
		options []any
	}{"running": {args: long}, "open": {args: obj{"then": "open"}}, "queued": {long, []any{mcptasks.WithWorkers(0)}}} {
		bubble(t, "and is then cancelled/"+name, func(t *testing.T) {
			s := newShop(t, mcptasks.JoinRepeats(), mcptasks.Resumable())
			r := s.add(c.options...)
			r.leaveAfter(7*time.Second, c.args)
			assert.Equal(t, mcp.TaskStatusWorking, statusAfter(r, 126*time.Second))
			assert.Equal(t, mcp.TaskStatusCancelled, statusAfter(r, 2*time.Second))
		})
	}
	bubble(t, "by another process, if the first has gone", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats(), mcptasks.Resumable())
		first := s.add()
		first.leaveAfter(time.Second, long)
		pass(30 * time.Second)
		require.NoError(t, first.shutdown(time.Second))
		second := s.add()
		assert.Equal(t, mcp.TaskStatusWorking, statusAfter(second, 90*time.Second))
		assert.Equal(t, mcp.TaskStatusCancelled, statusAfter(second, 2*time.Second))
		assert.Equal(t, mcptasks.ErrCancelled, <-second.causes)
	})
	bubble(t, "after a cancel too", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats())
		r := s.add()
		p := r.peer(legacy).as("ann")
		p.exchange(t.Context(), json.RawMessage("77"), p.body(json.RawMessage("77"), "tools/call", plainCall("order", long)))
		pass(time.Second)
		p.notify("notifications/cancelled", obj{"requestId": 77})
		assert.Equal(t, mcp.TaskStatusWorking, statusAfter(r, 119*time.Second))
		assert.Equal(t, mcp.TaskStatusCancelled, statusAfter(r, 2*time.Second))
	})
	bubble(t, "the retry finds it", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats())
		s.add(blocking).leaveAfter(time.Minute, obj{"seconds": 500})
		pass(170 * time.Second)
		assert.Equal(t, "slept", s.add(blocking).p.without("extensions").call("order", obj{"seconds": 500}).text())
		assert.Len(t, s.runs.all(), 1)
	})
	bubble(t, "counted from the last caller to leave", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats())
		r := s.add(blocking)
		r.leaveAfter(time.Second, long)
		s.add(blocking).leaveAfter(300*time.Second, long)
		assert.Equal(t, mcp.TaskStatusWorking, statusAfter(r, 419*time.Second))
		assert.Equal(t, mcp.TaskStatusCancelled, statusAfter(r, 2*time.Second))
	})
	for name, giveID := range map[string]func(*shop){
		"a handle":   func(s *shop) { s.add(blocking).p.start("order", long) },
		"the advice": func(s *shop) { outlast(s.add(mcptasks.WithFallback(0)).p.without("extensions"), "order", long) },
	} {
		bubble(t, "and for good once a caller has "+name, func(t *testing.T) {
			s := newShop(t, mcptasks.JoinRepeats())
			r := s.add(blocking)
			r.leaveAfter(time.Minute, long)
			giveID(s)
			assert.Equal(t, mcp.TaskStatusCompleted, statusAfter(r, 1000*time.Second))
		})
	}
}

func TestFailedCreateAndJoining(t *testing.T) {
	args := obj{"seconds": 100, "number": "7"}
	underEachFault(t, func(t *testing.T, fault faulty.Fault) {
		s := newShop(t, mcptasks.JoinRepeats())
		id, troubled := s.add().p.start("order", args), s.add()
		troubled.cable.Inflict(fault, "Create")
		requireUnavailable(t, troubled.p.call("order", args))
		pass(100 * time.Second)
		assert.Equal(t, "slept", troubled.p.outcome(id).text(), "it never cancels the task that it would have joined")
		assert.Len(t, s.runs.all(), 1)
	})
	bubble(t, "one that landed frees its key", func(t *testing.T) {
		r := newShop(t, byNumber).add()
		r.cable.Inflict(faulty.LosesReply, "Create")
		r.cable.Inflict(faulty.Fails, "Update")
		requireUnavailable(t, r.p.call("order", args))
		pass(time.Second)
		r.cable.Heal()
		id := r.p.start("order", args)
		pass(100 * time.Second)
		assert.Equal(t, "slept", r.p.outcome(id).text())
	})
	bubble(t, "unless another call has joined it", func(t *testing.T) {
		s := newShop(t, byNumber, mcptasks.Resumable())
		troubled, other := s.add(), s.add()
		troubled.cable.Inflict(faulty.RepliesLate(time.Minute), "Create")
		refusal := troubled.p.begin(t.Context(), "tools/call", plainCall("order", args))
		pass(time.Second)
		id := other.p.start("order", args)
		requireUnavailable(t, <-refusal)
		pass(100 * time.Second)
		assert.Equal(t, "slept", other.p.outcome(id).text())
	})
}

func TestCallJoinsAcrossARenaming(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		s := newShop(t, byNumber)
		id := s.add().p.start("order", obj{"number": "7"})
		next := s.add()
		next.tool("purchase", next.sleep, byNumber, mcptasks.FormerNames("order"))
		assert.Equal(t, id, next.p.start("purchase", obj{"number": "7"}))
	})
}

func TestCallJoinsWhereThereIsNoRoomForAnother(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		p := newShop(t, mcptasks.JoinRepeats()).add(mcptasks.WithLimits(mcptasks.Limits{RequestMemory: 8 << 20})).p
		order := func(i int) obj { return obj{"seconds": 99, "i": i, "note": strings.Repeat("x", 300<<10)} }
		id, refusal := p.start("order", order(0)), ""
		for i := 1; refusal == "" && i < 20; i++ {
			refusal = p.call("order", order(i)).str("error", "message")
		}
		assert.Contains(t, refusal, "bytes of memory")
		assert.Equal(t, id, p.start("order", order(0)))
	})
}
