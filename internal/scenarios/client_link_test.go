package scenarios

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestClientPicksTheEra(t *testing.T) {
	for name, dial := range dialers {
		bubble(t, "the newest on "+name, func(t *testing.T) {
			assert.Equal(t, modern, openClient(t, dial(newWorld(t))).ProtocolVersion())
		})
	}
	bubble(t, "the older for a transport that requires it", func(t *testing.T) {
		w := newWorld(t)
		conn := dialHTTP(t, w.http(), transport.WithContinuousListening()) //nolint:staticcheck // deprecated, and in use
		c := openClient(t, conn, client.WithElicitationHandler(&patientUser{}))
		assert.Equal(t, legacy, c.ProtocolVersion())
		assert.Equal(t, "accept map[age:7]", callForText(t.Context(), t, c, "ask", nil))
	})
	bubble(t, "no task before 2025-11-25", func(t *testing.T) {
		w := newWorld(t)
		assert.Equal(t, "slept", callForText(t.Context(), t, route{"2025-06-18", "HTTP"}.client(w), "sleep", nil))
		assert.Empty(t, w.stored())
	})
}

// bareDialers reach a server that does not use this module.
var bareDialers = map[string]func(*testing.T, *server.MCPServer) transport.Interface{
	"HTTP": func(t *testing.T, s *server.MCPServer) transport.Interface {
		return dialHTTP(t, serve(t, server.NewStreamableHTTPServer(s)))
	},
	"in-process": func(_ *testing.T, s *server.MCPServer) transport.Interface { return transport.NewInProcessTransport(s) },
}

func addBuiltinTaskTool(s *server.MCPServer) {
	s.AddTaskTool(mcp.NewTool("builtin", mcp.WithTaskSupport(mcp.TaskSupportRequired)),
		func(context.Context, mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
			time.Sleep(time.Second)
			return &mcp.CreateTaskResult{Content: []mcp.Content{mcp.NewTextContent("built in")}}, nil
		})
}

func TestClientFollowsBuiltinTasks(t *testing.T) {
	for name, dial := range bareDialers {
		bubble(t, name, func(t *testing.T) {
			s := server.NewMCPServer("builtin", "1", server.WithTaskCapabilities(true, true, true))
			addBuiltinTaskTool(s)
			s.AddTool(mcp.NewTool("sleep", mcp.WithTaskSupport(mcp.TaskSupportOptional)), (&world{causes: make(chan error, 9)}).sleep)
			c := openClient(t, dial(t, s))
			assert.Equal(t, legacy, c.ProtocolVersion(), "only that era has the server's tasks")
			assert.Equal(t, "built in", callForText(t.Context(), t, c, "builtin", nil))

			result, err := c.Wait(t.Context(), submitted(t, c, "sleep", obj{"seconds": 3}))
			require.NoError(t, err)
			assert.Equal(t, "slept", textOf(t, result))

			id := submitted(t, c, "sleep", obj{"seconds": 500})
			time.AfterFunc(time.Second, func() { assert.NoError(t, c.Cancel(t.Context(), id)) })
			_, err = c.Wait(t.Context(), id)
			require.ErrorIs(t, err, mcptasks.ErrCancelled)
			pass(time.Second)

			_, err = c.Initialize(t.Context(), mcp.InitializeRequest{})
			require.NoError(t, err)
			assert.Equal(t, "built in", callForText(t.Context(), t, c, "builtin", nil), "in a second session too")
		})
	}
	bubble(t, "beside ours", func(t *testing.T) {
		w := newWorld(t, server.WithTaskCapabilities(true, true, true))
		addBuiltinTaskTool(w.s)
		c := route{legacy, "HTTP"}.client(w)
		assert.Equal(t, "built in", callForText(t.Context(), t, c, "builtin", nil))
		assert.Equal(t, "slept", callForText(t.Context(), t, c, "sleep", nil))

		_, err := route{modern, "HTTP"}.client(w).CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "builtin"}})
		require.ErrorIs(t, err, mcp.ErrMethodNotFound)
		assert.NotErrorIs(t, err, transport.ErrSessionTerminated, "that version has no sessions")
	})
}

func TestClientCallsServerWithoutTasks(t *testing.T) {
	for name, dial := range bareDialers {
		for _, version := range bothEras {
			bubble(t, version+"/"+name, func(t *testing.T) {
				var seen traffic
				s := server.NewMCPServer("plain", "1", seen.option())
				s.AddTool(mcp.NewTool("mention"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return mcp.NewToolResultStructured(obj{"task": scripted("working"), "resultType": "task"}, "task"), nil
				})
				c := openClient(t, dial(t, s), client.WithProtocolVersion(version))
				assert.Equal(t, version, c.ProtocolVersion())
				assert.Equal(t, "task", callForText(t.Context(), t, c, "mention", nil))
				assert.Equal(t, []string{"tools/call"}, seen.methods.all()[1:], "it costs no other request")
			})
		}
	}
}

func TestClientLearnsWhichToolsTakeLegacyTasks(t *testing.T) {
	bubble(t, "once, and again when they change", func(t *testing.T) {
		var seen traffic
		w := newWorld(t, seen.option(), server.WithToolCapabilities(true))
		c := route{legacy, "stdio"}.client(w)
		req := toolCall("sleep", nil)
		req.Params.Task = &mcp.TaskParams{TTL: new(int64)}
		*req.Params.Task.TTL = 5000
		task, err := c.Submit(t.Context(), req)
		require.NoError(t, err)
		assert.Equal(t, 5*time.Second, task.TTL)
		assert.Equal(t, "hello", callForText(t.Context(), t, c, "greet", nil))
		assert.Equal(t, 1, seen.count("tools/list"))

		w.tool("greet", w.sleep)
		pass(0)
		submitted(t, c, "greet", nil)
	})
}

func TestParamHeadersAreSentAsByMCPGo(t *testing.T) {
	bubble(t, "on the call only", func(t *testing.T) {
		w := newWorld(t)
		schema := json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)
		w.s.AddTools(w.tasks.Tool(mcp.NewToolWithRawSchema("regional", "", schema), w.sleep))
		var regions list[string]
		c := openClient(t, dialHTTP(t, w.behind(func(method string, rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if region := r.Header.Get("Mcp-Param-Region"); region != "" {
				regions.add(method + " " + region)
			}
			withoutPush(method, rw, r, next)
		})))
		_, err := c.ListTools(t.Context(), mcp.ListToolsRequest{})
		require.NoError(t, err)

		args := obj{"region": "eu", "seconds": 1}
		_, err = c.Client.CallTool(t.Context(), toolCall("regional", args))
		require.NoError(t, err)
		assert.Empty(t, w.stored(), "mcp-go's own CallTool stays a plain call")
		assert.Equal(t, "slept", callForText(t.Context(), t, c, "regional", args))
		assert.Equal(t, []string{"tools/call eu", "tools/call eu"}, regions.all())
	})
}

func TestClientForwardsConnectionLost(t *testing.T) {
	bubble(t, "SSE", func(t *testing.T) {
		w := newWorld(t)
		next := w.tasks.Handler(server.NewSSEServer(w.s))
		c := openClient(t, dialSSE(t, serve(t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			cuttingAfter(time.Minute)("", rw, r, next)
		}))))
		var lost list[error]
		c.OnConnectionLost(lost.add)
		pass(2 * time.Minute)
		assert.Len(t, lost.all(), 1)
	})
}

func TestClientCancelsRequestsOnStdio(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t)
			w.s.AddTool(mcp.NewTool("plain"), w.sleep)
			var sent logBuffer
			in, out := w.stdio()
			tapped := struct {
				io.Writer
				io.Closer
			}{io.MultiWriter(&sent, out), out}
			c := openClient(t, transport.NewIO(in, tapped, io.NopCloser(in)), client.WithProtocolVersion(version))
			_, err := c.CallTool(endingAfter(t, time.Second), toolCall("plain", obj{"seconds": 500}))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			pass(time.Second)
			assert.Len(t, w.causes, 1, "the plain call is stopped")

			id := submitted(t, c, "sleep", obj{"seconds": 500})
			_, err = c.Wait(endingAfter(t, 1100*time.Millisecond), id)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			pass(time.Second)
			assert.Equal(t, mcp.TaskStatusWorking, w.task(id).Status)
			assert.Equal(t, 2, strings.Count(sent.String(), "notifications/cancelled"), "and so is the request that waited for the task")
		})
	}
}

func TestHeadersOfACallGoWithItsTask(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t, ownerByToken)
			web := w.http()
			c := openClient(t, dialHTTP(t, web), client.WithProtocolVersion(version), client.WithElicitationHandler(&patientUser{}))
			as := func(name string, req mcp.CallToolRequest) mcp.CallToolRequest {
				req.Header = http.Header{"Authorization": {"Bearer " + name}}
				return req
			}
			result, err := c.CallTool(t.Context(), as("ann", toolCall("sleep", obj{"seconds": 5})))
			require.NoError(t, err)
			assert.Equal(t, "slept", textOf(t, result))

			_, err = c.CallTool(endingAfter(t, time.Second), as("bob", toolCall("sleep", obj{"seconds": 5})))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, mcp.TaskStatusCancelled, w.stored()[1].Status)

			_, err = c.Get(t.Context(), w.stored()[0].ID)
			require.ErrorContains(t, err, "could not be identified", "the client does not keep them")

			if version == modern { // before it, mcp-go's transport sends the answer
				result, err = c.CallTool(t.Context(), as("ann", toolCall("ask", nil)))
				require.NoError(t, err)
				assert.Equal(t, "accept map[age:7]", textOf(t, result))
			}
		})
	}
}

func TestWaitOnServerWithoutTasksSaysSo(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			web := serve(t, server.NewStreamableHTTPServer(server.NewMCPServer("plain", "1")))
			_, err := openClient(t, dialHTTP(t, web), client.WithProtocolVersion(version)).Wait(t.Context(), "t")
			require.ErrorIs(t, err, mcp.ErrMethodNotFound)
			assert.ErrorContains(t, err, "tasks")
		})
	}
}
