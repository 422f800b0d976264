package scenarios

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestLifecycle(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *world, *peer){
		"completes":        testCompletes,
		"is cancelled":     testCancelled,
		"tool error":       testToolError,
		"protocol error":   testProtocolError,
		"asks":             testAsks,
		"reports progress": testProgress,
		"is settled by ID": testSettledByID,
		"expires":          testExpires,
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
				w := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{Retention: time.Hour}))
				connect(w)
				test(t, w, p)
			})
		})
	}
}

func testCompletes(t *testing.T, _ *world, p *peer) {
	began := time.Now()
	id := p.start("sleep", obj{"seconds": 5})
	assert.Equal(t, "working", p.status(id))
	assert.Zero(t, time.Since(began), "the handle must not wait for the work")

	outcome := p.outcome(id)
	assert.Equal(t, "slept", outcome.text())
	assert.Equal(t, "completed", p.status(id))
	if p.version == modern {
		assert.Equal(t, obj{"resultType": "complete", "content": []any{obj{"type": "text", "text": "slept"}}}, outcome.at("result"))
		assert.Zero(t, p.cancel(id).code(), "cancelling an ended task is acknowledged")
	} else {
		assert.Equal(t, obj{mcp.RelatedTaskMetaKey: obj{"taskId": id}}, outcome.at("result", "_meta"))
		assert.Equal(t, mcp.INVALID_PARAMS, p.cancel(id).code())
	}
	assert.Equal(t, "completed", p.status(id), "an ended task never changes")
}

func testCancelled(t *testing.T, w *world, p *peer) {
	id := p.start("sleep", obj{"seconds": 500})
	reply := p.cancel(id)
	assert.Equal(t, "cancelled", p.status(id))
	assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
	if p.version == modern {
		assert.Nil(t, reply.at("result", "status"))
		assert.Equal(t, "complete", reply.str("result", "resultType"))
	} else {
		assert.Equal(t, "cancelled", reply.str("result", "status"))
		assert.Equal(t, mcp.REQUEST_INTERRUPTED, p.outcome(id).code())
	}
	pass(time.Second)
	assert.Equal(t, "cancelled", p.status(id), "the handler's error must not replace the status")
}

func testToolError(t *testing.T, w *world, p *peer) {
	w.simple("fail", func(context.Context) (*mcp.CallToolResult, error) {
		result := mcp.NewToolResultError("no luck")
		result.StructuredContent, result.Meta = obj{"reason": "none"}, mcp.NewMetaFromMap(obj{"own": 1})
		return result, nil
	})
	id := p.start("fail", nil)
	outcome := p.outcome(id)
	assert.Equal(t, "no luck", outcome.text())
	assert.Equal(t, true, outcome.at("result", "isError"))
	assert.Equal(t, "none", outcome.str("result", "structuredContent", "reason"))
	assert.Equal(t, 1, outcome.num("result", "_meta", "own"))
	assert.Equal(t, p.version == legacy, outcome.at("result", "_meta", mcp.RelatedTaskMetaKey) != nil)
	assert.Equal(t, map[string]string{modern: "completed", legacy: "failed"}[p.version], p.status(id))
}

type quotaError struct{}

func (quotaError) Error() string { return "over quota" }

func (quotaError) JSONRPCError() mcp.JSONRPCError {
	return mcp.JSONRPCError{Error: mcp.JSONRPCErrorDetails{Code: -31999, Message: "over quota", Data: obj{"left": 0}}}
}

func testProtocolError(t *testing.T, w *world, p *peer) {
	w.simple("fail", func(context.Context) (*mcp.CallToolResult, error) { return nil, server.NewHandlerError(quotaError{}) })
	id := p.start("fail", nil)
	outcome := p.outcome(id)
	assert.Equal(t, obj{"code": -31999.0, "message": "over quota", "data": obj{"left": 0.0}}, outcome.at("error"))
	assert.Nil(t, outcome.at("result"))
	assert.Equal(t, "failed", p.status(id))
	assert.Equal(t, "over quota", p.get(id).str("result", "statusMessage"))
}

func testAsks(t *testing.T, _ *world, p *peer) {
	id := p.start("ask", nil)
	waiting := p.until(id, "input_required")
	if p.version == modern {
		assert.Equal(t, "elicitation/create", waiting.str("result", "inputRequests", "age", "method"))
		assert.Equal(t, ageForm.Message, waiting.str("result", "inputRequests", "age", "params", "message"))
		assert.Zero(t, p.update(id, obj{"age": age(7)}).code())
		assert.Equal(t, "accept map[age:7]", p.outcome(id).text())
		return
	}
	result := p.begin(t.Context(), "tasks/result", obj{"taskId": id})
	question := p.next("elicitation/create")
	assert.Equal(t, ageForm.Message, question.str("params", "message"))
	assert.Equal(t, id, question.str("params", "_meta", mcp.RelatedTaskMetaKey, "taskId"))
	pass(time.Minute)
	p.respond(question, "result", age(7))
	assert.Equal(t, "accept map[age:7]", p.wait(result).text())
	assert.Subset(t, []string{"notifications/tasks/status"}, p.methodsReceived(), "one question, and no reply to its answer")
}

func testProgress(t *testing.T, w *world, p *peer) {
	w.tool("count", count)
	params := p.callParams("count", nil)
	params["_meta"] = obj{"progressToken": "mine"}
	id := idIn(p.do("tools/call", params))
	if p.version == modern {
		pass(1500 * time.Millisecond)
		assert.Equal(t, "step 1 of 3", p.get(id).str("result", "statusMessage"))
		assert.Equal(t, "counted", p.outcome(id).text())
		assert.NotContains(t, p.methodsReceived(), "notifications/progress", "the extension allows none for a task")
		return
	}
	assert.Equal(t, "counted", p.outcome(id).text())
	for i := 1; i <= 3; i++ {
		assert.Equal(t, obj{
			"progressToken": "mine", "progress": float64(i), "total": 3.0, "message": fmt.Sprintf("step %d of 3", i),
			"_meta": obj{mcp.RelatedTaskMetaKey: obj{"taskId": id}},
		}, p.next("notifications/progress").at("params"))
	}
}

func testSettledByID(t *testing.T, w *world, p *peer) {
	w.simple("webhook", func(ctx context.Context) (*mcp.CallToolResult, error) {
		mcptasks.Progress(ctx, 0, 0, "submitted")
		return mcptasks.LeaveOpen(ctx)
	})
	done, failed := p.start("webhook", nil), p.start("webhook", nil)
	pass(time.Minute)
	assert.Zero(t, w.tasks.Stats().Running, "an open task has no worker")
	assert.Equal(t, "submitted", p.get(done).str("result", "statusMessage"))

	require.NoError(t, w.tasks.SetProgress(t.Context(), done, 1, 2, ""))
	assert.Equal(t, "1 of 2", p.get(done).str("result", "statusMessage"))
	require.NoError(t, w.tasks.Complete(t.Context(), done, mcp.NewToolResultText("paid")))
	assert.Equal(t, "paid", p.outcome(done).text())
	require.ErrorIs(t, w.tasks.Fail(t.Context(), done, errors.New("late")), mcptasks.ErrEnded)

	require.NoError(t, w.tasks.Fail(t.Context(), failed, fmt.Errorf("webhook: %w", quotaError{})))
	assert.Equal(t, -31999, p.outcome(failed).code())
}

func testExpires(t *testing.T, _ *world, p *peer) {
	id := p.start("sleep", nil)
	pass(time.Hour)
	assert.Equal(t, "completed", p.status(id))
	pass(time.Second)
	assert.Equal(t, mcp.INVALID_PARAMS, p.get(id).code())
}
