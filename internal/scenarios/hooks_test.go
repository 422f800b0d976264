package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestServerRepliesAsWithoutTheModule(t *testing.T) {
	options := []server.ServerOption{
		server.WithInputSchemaValidation(),
		server.WithToolFilter(func(_ context.Context, tools []mcp.Tool) []mcp.Tool {
			return slices.DeleteFunc(tools, func(tool mcp.Tool) bool { return strings.HasPrefix(tool.Name, "hidden") })
		}),
		server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				switch req.Params.Name {
				case "denied":
					return nil, errors.New("denied")
				case "declined":
					return mcp.NewToolResultError("declined"), nil
				}
				return next(ctx, req)
			}
		}),
	}
	ok := func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { return text("ok") }
	taskTools := []mcp.Tool{
		mcp.NewTool("strict", mcp.WithNumber("n", mcp.Required())), mcp.NewTool("hidden"), mcp.NewTool("denied"), mcp.NewTool("declined"),
	}

	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t, options[0], options[1], options[2])
			bare := server.NewMCPServer("test", "1.2.3", append(options, server.WithResourceCapabilities(false, false))...) // as for the output of tasks
			for _, tool := range taskTools {
				w.s.AddTools(w.tasks.Tool(tool, ok))
				bare.AddTool(tool, ok)
			}
			for _, s := range []*server.MCPServer{w.s, bare} {
				s.AddTool(mcp.NewTool("plain"), ok)
				s.AddTool(mcp.NewTool("hidden plain"), ok)
				s.AddTool(mcp.NewTool("hidden required", mcp.WithTaskSupport(mcp.TaskSupportRequired)), ok)
			}
			with, without := w.peer(version), newPeer(t, version).over(serve(t, server.NewStreamableHTTPServer(bare)))
			same := func(method string, params obj) {
				assert.Equal(t, without.do(method, params), with.do(method, params), "%s %v", method, params)
			}
			for _, tool := range []string{"strict", "hidden", "hidden plain", "hidden required", "denied", "declined", "unknown"} {
				if version == legacy && (tool == "strict" || tool == "declined") {
					continue // their results come in tasks; see TestAcceptedLegacyCallAlwaysGetsATask
				}
				same("tools/call", with.callParams(tool, obj{"n": "text"}))
			}
			with.without("extensions")
			same("tools/call", obj{"name": "hidden required"})
			same("tools/call", obj{"name": "plain", "arguments": obj{"name": "a task é"}})
			same("tools/call", obj{"name": "strict", "arguments": obj{"n": 1}})
			same("tools/call", obj{"name": 7})
			same("ping", obj{})
			same("resources/list", obj{})
			same("tasks/unheard-of", obj{})
			assert.Empty(t, w.stored())
		})
	}
}

func TestOutputValidationJudgesTheFinalResult(t *testing.T) {
	type measure struct {
		N int `json:"n"`
	}
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t, server.WithOutputSchemaValidation(), server.WithToolResultSizeLimit(500))
			w.s.AddTools(w.tasks.Tool(mcp.NewTool("measure", mcp.WithOutputSchema[measure]()),
				func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return mcp.NewToolResultStructured(obj{"n": req.GetArguments()["n"]}, req.GetString("text", "ok")), nil
				}))
			p := w.peer(version)
			assert.Equal(t, 5, p.outcome(p.start("measure", obj{"n": 5})).num("result", "structuredContent", "n"))
			assert.Contains(t, p.outcome(p.start("measure", obj{"n": "five"})).text(), "output schema validation failed")
			assert.Contains(t, p.outcome(p.start("measure", obj{"n": 5, "text": strings.Repeat("x", 500)})).text(), "exceeds 500 bytes")
		})
	}
}

type (
	fromMiddleware  struct{}
	fromContextFunc struct{}
)

func TestMiddlewareAndHooksRunOnceAroundTheWork(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			var seen list[string]
			var hooks server.Hooks
			hooks.AddOnRequestInitialization(func(_ context.Context, _, message any) error {
				if strings.Contains(string(message.(json.RawMessage)), "tools/call") {
					seen.add("initialization")
				}
				return nil
			})
			hooks.AddBeforeCallTool(func(context.Context, any, *mcp.CallToolRequest) { seen.add("before") })
			hooks.AddAfterCallTool(func(context.Context, any, *mcp.CallToolRequest, any) { seen.add("after") })
			hooks.AddOnError(func(_ context.Context, _ any, _ mcp.MCPMethod, _ any, err error) { seen.add(err.Error()) })
			w := newWorld(t, server.WithHooks(&hooks))
			w.tool("values", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				time.Sleep(time.Second)
				return text("%v %v %s %v", ctx.Value(fromMiddleware{}), ctx.Value(fromContextFunc{}), req.Header.Get("Authorization"), ctx.Err())
			})
			p := newPeer(t, version).as("ann").over(w.http(server.WithHTTPContextFunc(func(ctx context.Context, _ *http.Request) context.Context {
				return context.WithValue(ctx, fromContextFunc{}, "b")
			})))
			w.s.Use(func(next server.ToolHandlerFunc) server.ToolHandlerFunc { // added after the adapter
				return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					began := time.Now()
					defer func() { seen.add("middleware " + time.Since(began).String()) }()
					return next(context.WithValue(ctx, fromMiddleware{}, "a"), req)
				}
			})
			assert.Equal(t, "a b Bearer ann <nil>", p.outcome(p.start("values", nil)).text())
			assert.Equal(t, []string{"initialization", "before", "middleware 1s", "after"}, seen.all())
		})
	}
}

func TestInitializationHookDeniesCancel(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		var hooks server.Hooks
		hooks.AddOnRequestInitialization(func(_ context.Context, _, message any) error {
			if strings.Contains(string(message.(json.RawMessage)), "tasks/cancel") {
				return errors.New("no cancelling")
			}
			return nil
		})
		w := newWorld(t, server.WithHooks(&hooks))
		connect(w)
		id := p.start("sleep", obj{"seconds": 5})
		assert.Equal(t, obj{"code": float64(mcp.INVALID_REQUEST), "message": "no cancelling"}, p.cancel(id).at("error"))
		assert.Equal(t, "slept", p.outcome(id).text())
	})
}

func TestOptionOrderAndSharedHooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int64
		var hooks server.Hooks
		hooks.AddOnRequestInitialization(func(context.Context, any, any) error { requests.Add(1); return nil })
		own := obj{"com.example/own": obj{}}

		var peers []*peer
		for position := range 3 {
			tasks := mcptasks.New()
			defer func() { assert.NoError(t, tasks.Shutdown(t.Context())) }()
			options := []server.ServerOption{server.WithHooks(&hooks), server.WithExtensions(own)}
			s := server.NewMCPServer("test", "1", slices.Insert(options, position, mcptasks.WithTasks(tasks))...)
			s.AddTools(tasks.Tool(mcp.NewTool("ask"), ask))
			peers = append(peers, newPeer(t, modern).over(serve(t, tasks.Handler(server.NewStreamableHTTPServer(s)))))
		}
		for i, p := range peers {
			requests.Store(0)
			assert.Equal(t, obj{"com.example/own": obj{}, extension: obj{}}, p.do("server/discover", obj{}).at("result", "capabilities", "extensions"))
			id := p.start("ask", nil)
			assert.Zero(t, p.cancel(id).code())
			assert.EqualValues(t, 3, requests.Load(), "the user's hook runs once for each request")
			assert.Equal(t, mcp.INVALID_PARAMS, peers[(i+1)%3].get(id).code())
		}
		assert.Len(t, own, 1, "the user's map is left alone")
	})
}

func TestSessionToolsAndClientInfoCarryOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hooks server.Hooks
		sessions := make(chan string, 1)
		hooks.AddOnRegisterSession(func(_ context.Context, session server.ClientSession) { sessions <- session.SessionID() })
		w := newWorld(t, server.WithHooks(&hooks))
		p := w.peer(legacy)
		session := <-sessions
		require.NoError(t, w.s.AddSessionTool(session, mcp.NewTool("own", mcp.WithTaskSupport(mcp.TaskSupportRequired)),
			func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				seen := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo)
				return text("%s %s %s", seen.SessionID(), seen.GetClientInfo().Name, server.RequestProtocolVersion(ctx))
			}))
		assert.Equal(t, session+" peer "+legacy, p.outcome(p.start("own", nil)).text())
	})
}

func TestBuiltinTaskToolsKeepWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, server.WithTaskCapabilities(true, true, true))
		w.s.AddTaskTool(mcp.NewTool("builtin", mcp.WithTaskSupport(mcp.TaskSupportRequired)),
			func(context.Context, mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
				return &mcp.CreateTaskResult{Content: []mcp.Content{mcp.NewTextContent("built in")}}, nil
			})
		web := w.http()
		p, other := newPeer(t, legacy).over(web), newPeer(t, legacy).over(web)
		theirs, ours := p.start("builtin", nil), p.start("sleep", nil)
		assert.Equal(t, "built in", p.outcome(theirs).text())
		assert.Equal(t, "slept", p.outcome(ours).text())
		assert.Equal(t, other.get("6f1e1c1e-0000-4000-8000-000000000000").at("error"), other.get(ours).at("error"))
		assert.Contains(t, w.log.String(), "register it with tasks.Tool")
	})
}

func TestHandlerMayCallItsOwnServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		proxy := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			response := w.s.HandleMessage(ctx, json.RawMessage(`{"jsonrpc":"2.0","id":"inner","method":"tools/call","params":{"name":"sleep"}}`))
			return response.(mcp.JSONRPCResponse).Result.(*mcp.CallToolResult), nil
		}
		w.s.AddTool(mcp.NewTool("plain"), proxy)
		w.tool("task", proxy)
		p := w.peer(modern)
		assert.Equal(t, "slept", p.call("plain", nil).text())
		assert.Equal(t, "slept", p.outcome(p.start("task", nil)).text())
	})
}

func TestRefusalDoesNotRevealAHiddenTool(t *testing.T) {
	for version, params := range map[string]obj{modern: {"requestState": "mcptasks:x"}, legacy: {"task": obj{"ttl": "5"}}} {
		bubble(t, version, func(t *testing.T) {
			p := newWorld(t, server.WithToolFilter(func(context.Context, []mcp.Tool) []mcp.Tool { return nil })).peer(version)
			refusal := func(tool string) string {
				params["name"] = tool
				return strings.ReplaceAll(p.do("tools/call", params).str("error", "message"), tool, "TOOL")
			}
			require.NotEmpty(t, refusal("absent"))
			assert.Equal(t, refusal("absent"), refusal("sleep"))
		})
	}
}
