package scenarios

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks"
)

// An auditLog is what a server's hooks were told, as lines such as "ok 7 tasks/get".
type auditLog struct {
	server.Hooks
	lines list[string]
}

func newAuditLog() *auditLog {
	a := &auditLog{}
	a.AddBeforeAny(func(_ context.Context, id any, method mcp.MCPMethod, _ any) {
		a.lines.add(fmt.Sprint("before ", id, " ", method))
	})
	a.AddOnSuccess(func(_ context.Context, id any, method mcp.MCPMethod, _, _ any) {
		a.lines.add(fmt.Sprint("ok ", id, " ", method))
	})
	a.AddOnError(func(_ context.Context, id any, method mcp.MCPMethod, _ any, err error) {
		a.lines.add(fmt.Sprint("error ", id, " ", method, ": ", strings.TrimPrefix(err.Error(), "request error: ")))
	})
	return a
}

// of returns the lines about a peer's last request, with ID for its id.
func (a *auditLog) of(p *peer) (lines []string) {
	pass(0)
	for _, line := range a.lines.all() {
		if before, after, ok := strings.Cut(line, fmt.Sprint(" ", p.ids.Load(), " ")); ok {
			lines = append(lines, before+" ID "+after)
		}
	}
	return lines
}

func TestServerHooksSeeEachRequestWithItsID(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		audit := newAuditLog()
		w := newWorld(t, server.WithHooks(&audit.Hooks))
		w.s.AddTool(mcp.NewTool("must", mcp.WithTaskSupport(mcp.TaskSupportRequired)), w.sleep)
		connect(w)
		saw := func(method string, reply message) {
			t.Helper()
			outcome := "ok ID " + method
			if reply.code() != 0 {
				outcome = "error ID " + method + ": " + reply.str("error", "message")
			}
			assert.Equal(t, []string{"before ID " + method, outcome}, audit.of(p))
		}

		done := p.call("sleep", nil)
		saw("tools/call", done)
		id := p.start("ask", nil)
		saw("tasks/get", p.get(id))
		saw("tasks/get", p.get("unknown"))
		if p.version == modern {
			saw("tasks/update", p.update(id, obj{}))
			saw("subscriptions/listen", p.wait(p.listen(t.Context(), idIn(done))))
			saw("subscriptions/listen", p.do("subscriptions/listen", obj{"notifications": obj{"taskIds": 7}}))
		} else {
			saw("tasks/list", p.do("tasks/list", obj{}))
			saw("tasks/result", p.outcome(idIn(done)))
			saw("tools/call", p.call("greet", nil))
		}
		saw("tasks/cancel", p.cancel(id))
		saw("tools/call", p.without("extensions").do("tools/call", plainCall("must", nil)))
	})
}

func TestServerHooksGetTheUsualTypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen list[string]
		var hooks server.Hooks
		hooks.AddBeforeGetTask(func(_ context.Context, _ any, req *mcp.GetTaskRequest) {
			seen.add(req.Params.TaskId + " for " + req.Header.Get("Authorization"))
		})
		hooks.AddAfterGetTask(func(_ context.Context, _ any, _ *mcp.GetTaskRequest, result *mcp.GetTaskResult) {
			seen.add(string(result.Status))
		})
		hooks.AddAfterListTasks(func(_ context.Context, _ any, _ *mcp.ListTasksRequest, result *mcp.ListTasksResult) {
			seen.add(result.Tasks[0].TaskId)
		})
		hooks.AddAfterTaskResult(func(_ context.Context, _ any, _ *mcp.TaskResultRequest, result *mcp.TaskResultResult) {
			seen.add(result.Content[0].(mcp.TextContent).Text)
		})
		hooks.AddAfterCancelTask(func(_ context.Context, _ any, _ *mcp.CancelTaskRequest, result *mcp.CancelTaskResult) {
			seen.add(string(result.Status))
		})
		p := newWorld(t, server.WithHooks(&hooks)).peer(legacy).as("ann")
		id := p.start("sleep", obj{"seconds": 1})
		p.get(id)
		p.do("tasks/list", obj{})
		p.outcome(id)
		p.cancel(p.start("ask", nil))
		assert.Equal(t, []string{id + " for Bearer ann", "working", id, "slept", "cancelled"}, seen.all())
	})
}

func TestServerHooksSeeADirectPollOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		audit := newAuditLog()
		w := newWorld(t, server.WithHooks(&audit.Hooks))
		p := newPeer(t, modern).over(serve(t, w.tasks.Handler(server.NewStreamableHTTPServer(w.s), mcptasks.WithDirectPolls())))
		p.get(p.start("ask", nil))
		assert.Equal(t, []string{"before ID tasks/get", "ok ID tasks/get"}, audit.of(p))
		p.get("6f1e1c1e-0000-4000-8000-000000000000")
		assert.Equal(t, []string{"before ID tasks/get", "error ID tasks/get: task not found"}, audit.of(p))
	})
}

func TestServerHooksNeverTakeARefusalForASuccess(t *testing.T) {
	bubble(t, "with an id that only older versions of mcp-go let through", func(t *testing.T) {
		var succeeded list[mcp.MCPMethod]
		var hooks server.Hooks
		hooks.AddOnSuccess(func(_ context.Context, _ any, method mcp.MCPMethod, _, _ any) { succeeded.add(method) })
		w := newWorld(t, server.WithHooks(&hooks))
		poll := strings.Replace(rawPoll("6f1e1c1e-0000-4000-8000-000000000000"), `"id":1`, `"id":true`, 1)
		response := recordPost(newPeer(t, modern), w.tasks.Handler(server.NewStreamableHTTPServer(w.s)), poll)
		assert.Contains(t, response.Body.String(), `"error"`)
		assert.Empty(t, succeeded.all())
	})
}

func TestCallsIDIsFreeOnceItIsAnswered(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		connect(newWorld(t))
		var ids []string
		for range 2 {
			p.ids.Store(41)
			ids = append(ids, p.start("sleep", obj{"seconds": 5}))
			pass(time.Second)
			p.notify("notifications/cancelled", obj{"requestId": 42})
			pass(0)
		}
		for _, id := range ids {
			assert.Equal(t, "slept", p.outcome(id).text())
		}
	})
}
