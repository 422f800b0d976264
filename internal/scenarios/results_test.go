package scenarios

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestRepeatJoinsUntilTheResultIsGiven(t *testing.T) {
	args := obj{"seconds": 30}
	for name, c := range map[string]struct {
		version string
		collect func(p *peer, id string) string
	}{
		"tasks/get":     {modern, func(p *peer, id string) string { return p.outcome(id).text() }},
		"tasks/result":  {legacy, func(p *peer, id string) string { return p.outcome(id).text() }},
		"wait_for_task": {legacy, func(p *peer, id string) string { return onTask(p, "wait_for_task", id).text() }},
		"the repeat":    {legacy, func(p *peer, _ string) string { return callPlainly(p, "order", args).text() }},
		"a subscription": {modern, func(p *peer, id string) string {
			p.wait(p.listen(p.t.Context(), id))
			return p.next("notifications/tasks").str("params", "result", "content", 0, "text")
		}},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newShop(t, mcptasks.JoinRepeats()).add()
			p := newPeer(t, c.version).as("ann").over(w.http())
			id := p.start("order", args)
			pass(50 * time.Minute)
			if c.version == legacy {
				assert.Equal(t, "completed", p.status(id), "which is not yet the result")
			}
			w.task(id) // nor does the server's own look count
			assert.Equal(t, id, p.start("order", args))
			assert.Equal(t, "slept", c.collect(p, id))
			assert.NotEqual(t, id, p.start("order", args))
			assert.Equal(t, "slept", p.outcome(id).text())
		})
	}
	for _, then := range []string{"", "fail", "tool error"} {
		bubble(t, "a call that got its own reply runs again/"+then, func(t *testing.T) {
			s := newShop(t, mcptasks.JoinRepeats())
			p := s.add().peer(legacy).as("ann")
			for range 3 {
				callPlainly(p, "order", obj{"then": then})
			}
			assert.Len(t, s.runs.all(), 3)
		})
	}
	bubble(t, "a failure is told once, though only its status is asked for", func(t *testing.T) {
		p, args := newShop(t, mcptasks.JoinRepeats()).add().peer(legacy).as("ann"), obj{"then": "fail"}
		id := p.start("order", args)
		pass(time.Minute)
		assert.Equal(t, id, p.start("order", args))
		assert.NotEqual(t, id, p.start("order", args))
	})
	bubble(t, "a cancelled task has no result to wait for", func(t *testing.T) {
		r := newShop(t, mcptasks.JoinRepeats()).add()
		id := r.p.start("order", args)
		require.NoError(t, r.tasks.Cancel(t.Context(), id))
		assert.NotEqual(t, id, r.p.start("order", args))
	})
}

// timeouts are the ways in which people write middleware that gives each call a second.
var timeouts = map[string]func(context.Context, func() (*mcp.CallToolResult, error)) (*mcp.CallToolResult, error){
	"by its context": func(_ context.Context, next func() (*mcp.CallToolResult, error)) (*mcp.CallToolResult, error) {
		return next()
	},
	"checking afterwards": func(ctx context.Context, next func() (*mcp.CallToolResult, error)) (*mcp.CallToolResult, error) {
		result, err := next()
		if ctx.Err() != nil {
			return mcp.NewToolResultError("too slow"), nil
		}
		return result, err
	},
	"leaving the handler behind": func(ctx context.Context, next func() (*mcp.CallToolResult, error)) (*mcp.CallToolResult, error) {
		var result *mcp.CallToolResult
		done := make(chan error, 1)
		go func() {
			var err error
			result, err = next()
			done <- err
		}()
		select {
		case err := <-done:
			return result, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	},
}

func TestMiddlewaresDeadlineEndsNoTaskTool(t *testing.T) {
	shout := server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
		return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			result, err := next(ctx, req)
			if err == nil && !result.IsError && req.Params.Name == "job" {
				return text("%s!", result.Content[0].(mcp.TextContent).Text)
			}
			return result, err
		}
	})
	for name, timeout := range timeouts {
		limit := server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				return timeout(ctx, func() (*mcp.CallToolResult, error) { return next(ctx, req) })
			}
		})
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, shout, limit, mcptasks.WithPromotion(0, "foreign"), mcptasks.WithLimits(mcptasks.Limits{RunTime: time.Minute}))
			var runs list[string]
			job := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				runs.add(req.Params.Name)
				return w.sleep(ctx, req)
			}
			w.tool("job", job)
			w.s.AddTool(mcp.NewTool("foreign"), w.sleep)
			p := w.peer(legacy)
			assert.Equal(t, "slept!", p.outcome(p.start("job", obj{"seconds": 2})).text(), "other middleware still sees the result")
			assert.Equal(t, "slept!", callPlainly(p, "job", obj{"seconds": 2}).text())
			result, _, _ := see(p, "job", obj{"seconds": 30})
			assert.Equal(t, "slept!", result.text())
			assert.Len(t, runs.all(), 3)

			id := p.start("job", obj{"seconds": 50})
			pass(5 * time.Second)
			p.cancel(id)
			assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
			assert.Contains(t, p.outcome(p.start("job", obj{"seconds": 100})).raw, "exceeded its run time")
			assert.Equal(t, mcptasks.ErrTimedOut, <-w.causes)
			assert.NotContains(t, p.outcome(p.start("foreign", obj{"seconds": 2})).raw, "slept")
			assert.Equal(t, context.DeadlineExceeded, <-w.causes)
		})
	}
	bubble(t, "but its cancel does", func(t *testing.T) {
		stopped := errors.New("the operator pulled the plug")
		w := newWorld(t, server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				ctx, cancel := context.WithCancelCause(ctx)
				defer time.AfterFunc(time.Second, func() { cancel(stopped) }).Stop()
				ctx, release := context.WithTimeout(ctx, time.Minute)
				defer release()
				return next(ctx, req)
			}
		}))
		w.peer(modern).start("sleep", obj{"seconds": 2})
		assert.Equal(t, stopped, <-w.causes)
	})
}

func TestResultCountsAsItsRealBytes(t *testing.T) {
	collect := func(t *testing.T, result string, options ...any) message {
		w := newWorld(t, options...)
		w.simple("large", func(context.Context) (*mcp.CallToolResult, error) { return mcp.NewToolResultText(result), nil })
		p := w.peer(legacy)
		return p.outcome(p.start("large", nil))
	}
	for name, result := range map[string]string{"20 MB": strings.Repeat("x", 20e6), "4 MB of <": strings.Repeat("<", 4e6)} {
		bubble(t, name, func(t *testing.T) { assert.True(t, result == collect(t, result).text()) })
	}
	limit := mcptasks.WithLimits(mcptasks.Limits{ResultBytes: 10_000})
	for _, unit := range []string{"<", "\"", "\n", "\x01", "\u2028", `\u003c`, `\<`, "é"} {
		bubble(t, strconv.Quote(unit), func(t *testing.T) {
			fits := strings.Repeat(unit, 9_900/len(unit))
			assert.Equal(t, fits, collect(t, fits, limit).text())
			assert.Contains(t, collect(t, strings.Repeat(unit, 10_010/len(unit)), limit).str("error", "message"), "the most is 10000")
		})
	}
}

func TestHowLongAnEndedTaskIsKept(t *testing.T) {
	ttl := func(m message) time.Duration { return time.Duration(m.num("result", "ttlMs")) * time.Millisecond }
	bubble(t, "in memory, for a day", func(t *testing.T) {
		p := newWorld(t, mcptasks.WithLease(time.Hour)).peer(modern)
		id := p.start("sleep", nil)
		pass(time.Second)
		assert.InDelta(t, time.Hour, ttl(p.get(id)), float64(time.Second), "only an hour is promised")
		pass(23 * time.Hour)
		assert.Equal(t, "slept", p.outcome(id).text())
		pass(61 * time.Minute)
		assert.Equal(t, "task not found", p.get(id).str("error", "message"))
	})
	bubble(t, "while there is room", func(t *testing.T) {
		w := newWorld(t, mcptasks.WithStore(mcptasks.NewMemoryStore(1<<20)))
		w.simple("large", func(context.Context) (*mcp.CallToolResult, error) { return text("%50000s", "") })
		ann, bob := w.peer(modern).as("ann"), w.peer(modern).as("bob")
		fill := func(p *peer) (ids []string) {
			for reply := p.call("large", nil); reply.code() == 0; reply = p.call("large", nil) {
				ids = append(ids, idIn(reply))
				pass(time.Second)
			}
			return ids
		}
		kept, first := bob.start("large", nil), fill(ann)
		pass(58 * time.Minute)
		assert.Empty(t, fill(ann), "the promise holds")
		pass(3 * time.Minute)
		ann.start("large", nil)
		assert.Equal(t, "task not found", ann.get(first[0]).str("error", "message"))
		assert.Equal(t, "completed", ann.status(first[len(first)-1]), "no more go than must")
		assert.Len(t, fill(ann), len(first)-1)
		assert.Equal(t, "completed", bob.status(kept), "nor do another owner's")
	})
	bubble(t, "and no longer than an operator says", func(t *testing.T) {
		p := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{Retention: time.Hour})).peer(modern)
		id := p.start("sleep", nil)
		pass(61 * time.Minute)
		assert.Equal(t, "task not found", p.get(id).str("error", "message"))
	})
}
