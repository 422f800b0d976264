package scenarios

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// These test a caller without tasks on a server without the fallback.

func TestCallerWithoutTasksBlocks(t *testing.T) {
	withoutTasks(t, []any{blocking}, func(t *testing.T, w *world, p *peer) {
		assert.Equal(t, "slept", p.do("tools/call", plainCall("sleep", obj{"seconds": 500})).text())
		w.tool("count", count)
		assert.Equal(t, "counted", p.do("tools/call", obj{"name": "count", "_meta": obj{"progressToken": 1}}).text())
		assert.Len(t, heard(p, "notifications/progress"), 3)
		assert.Empty(t, w.stored())
	})
}

func TestProgressSentJustBeforeReturningIsDelivered(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t)
		w.simple("hasty", func(ctx context.Context) (*mcp.CallToolResult, error) {
			assert.NoError(t, server.ServerFromContext(ctx).SendNotificationToClient(ctx, "notifications/progress", obj{"progressToken": 1, "progress": 1}))
			return text("done")
		})
		p := newPeer(t, modern).over(w.http())
		p.without("extensions")
		for range 20 {
			assert.Equal(t, "done", p.do("tools/call", obj{"name": "hasty", "_meta": obj{"progressToken": 1}}).text())
			assert.Len(t, heard(p, "notifications/progress"), 1)
		}
	})
}

func TestBlockingCallAsksAndRunsOnce(t *testing.T) {
	withoutTasks(t, []any{blocking}, func(t *testing.T, w *world, p *peer) {
		var calls atomic.Int64
		w.tool("job", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			calls.Add(1)
			assert.False(t, mcptasks.CallerSupportsTasks(ctx))
			defer time.Sleep(time.Minute)
			return askLate(ctx, req)
		})
		result := callAnswering(p, plainCall("job", nil))
		assert.Equal(t, "accept map[age:7]", result.text())
		assert.Nil(t, result.at("result", "_meta", mcp.RelatedTaskMetaKey))
		assert.EqualValues(t, 1, calls.Load())
	})
}

func TestBlockingCallTakesRoundTrips(t *testing.T) {
	withoutTasks(t, []any{blocking}, func(t *testing.T, w *world, p *peer) {
		w.tool("job", askThenDetach)
		assert.Equal(t, "round 1: map[age:7]", callAnswering(p, plainCall("job", nil)).text())
	})
}

func TestBlockingCallWaitsForOpenTask(t *testing.T) {
	withoutTasks(t, []any{blocking}, func(t *testing.T, w *world, p *peer) {
		var ids list[string]
		w.simple("webhook", func(ctx context.Context) (*mcp.CallToolResult, error) {
			ids.add(mcptasks.TaskID(ctx))
			return mcptasks.LeaveOpen(ctx)
		})
		paid := p.begin(t.Context(), "tools/call", obj{"name": "webhook", "_meta": obj{"progressToken": 1}})
		pass(time.Minute)
		heard(p, "notifications/progress") // signs of life
		require.NoError(t, w.tasks.SetProgress(t.Context(), ids.all()[0], 1, 2, "halfway"))
		assert.Equal(t, "halfway", p.next("notifications/progress").str("params", "message"))
		require.NoError(t, w.tasks.Complete(t.Context(), ids.all()[0], mcp.NewToolResultText("paid")))
		assert.Equal(t, "paid", p.wait(paid).text())

		refused := p.begin(t.Context(), "tools/call", plainCall("webhook", nil))
		pass(time.Minute)
		require.NoError(t, w.tasks.Fail(t.Context(), ids.all()[1], server.NewHandlerError(quotaError{})))
		assert.Equal(t, -31999, p.wait(refused).code())
		assert.Len(t, ids.all(), 2, "once for each call")
	})
}

func TestBlockingCallEndsWithItsRequest(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t)
			w.tool("detached", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				assert.NoError(t, mcptasks.Detach(ctx))
				return w.sleep(ctx, req)
			})
			p := w.peer(version).without("extensions")
			for _, tool := range []string{"sleep", "detached"} {
				p.begin(endingAfter(t, time.Second), "tools/call", plainCall(tool, obj{"seconds": 500}))
				assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
			}
		})
	}
}

func TestRepeatedCallRejoinsOnlyItsOwnTask(t *testing.T) {
	bubble(t, "2026-07-28", func(t *testing.T) {
		web := newWorld(t, ownerByToken).http()
		ann := newPeer(t, modern).without("extensions").as("ann").over(web)
		bob := newPeer(t, modern).without("extensions").as("bob").over(web)
		state := ann.call("ask", nil).str("result", "requestState")
		repeat := func(p *peer, tool string, answer obj) message {
			return p.do("tools/call", obj{"name": tool, "requestState": state, "inputResponses": obj{"age": answer}})
		}
		assert.Equal(t, mcp.INVALID_PARAMS, repeat(bob, "ask", age(1)).code())
		assert.Equal(t, mcp.INVALID_PARAMS, repeat(ann, "sleep", age(2)).code())
		assert.Equal(t, mcp.INVALID_PARAMS, repeat(ann, "ask", age(-1)).code())
		assert.Equal(t, "accept map[age:7]", repeat(ann, "ask", age(7)).text())
	})
}
