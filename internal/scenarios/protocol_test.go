package scenarios

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestHandlerSeesItsSessionsResources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hooks server.Hooks
		sessions := make(chan string, 1)
		hooks.AddOnRegisterSession(func(_ context.Context, session server.ClientSession) { sessions <- session.SessionID() })
		w := newWorld(t, server.WithHooks(&hooks), server.WithResourceCapabilities(true, false))
		look := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			session := server.ClientSessionFromContext(ctx)
			withResources, _ := session.(server.SessionWithResources)
			withTemplates, _ := session.(server.SessionWithResourceTemplates)
			resources, templates := withResources.GetSessionResources(), withTemplates.GetSessionResourceTemplates()
			resources["a://"+req.Params.Name] = server.ServerResource{Resource: mcp.NewResource("a://"+req.Params.Name, req.Params.Name)}
			withResources.SetSessionResources(resources)
			return text("%s %s", resources["a://own"].Resource.Name, templates["a://{x}"].Template.Name)
		}
		w.s.AddTool(mcp.NewTool("plain"), look)
		w.tool("task", look)
		p := w.peer(legacy)
		session := <-sessions
		require.NoError(t, w.s.AddSessionResource(session, mcp.NewResource("a://own", "own"), nil))
		require.NoError(t, w.s.AddSessionResourceTemplate(session, mcp.NewResourceTemplate("a://{x}", "any"), nil))

		assert.Equal(t, "own any", p.do("tools/call", plainCall("plain", nil)).text())
		assert.Equal(t, "own any", p.outcome(p.start("task", nil)).text())
		assert.Contains(t, p.do("resources/list", obj{}).raw, "a://task")
	})
}

func TestToolListThatVariesIsNotPublic(t *testing.T) {
	hints := func(p *peer) []any {
		list := p.do("tools/list", obj{})
		return []any{list.num("result", "ttlMs"), list.str("result", "cacheScope")}
	}
	for name, public := range map[string]server.ServerOption{
		"for all methods": server.WithCacheHints(5000, mcp.CacheScopePublic),
		"for tools/list":  server.WithMethodCacheHints(mcp.MethodToolsList, 5000, mcp.CacheScopePublic),
	} {
		bubble(t, name, func(t *testing.T) {
			assert.Equal(t, []any{5000, "public"}, hints(newWorld(t, public, blocking).peer(modern)), "without the fallback all get one list")
			p := newWorld(t, public, mcptasks.WithFallback(0)).peer(modern)
			assert.Equal(t, []any{5000, "private"}, hints(p))
			assert.Equal(t, []any{5000, "private"}, hints(p.without("extensions")))
		})
	}
	bubble(t, "by a hook, beside a filter that needs a real request", func(t *testing.T) {
		var hooks server.Hooks
		hooks.AddAfterListTools(func(_ context.Context, _ any, _ *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
			result.SetCacheHints(7, mcp.CacheScopePublic)
		})
		filter := server.WithToolFilter(func(ctx context.Context, tools []mcp.Tool) []mcp.Tool {
			return slices.DeleteFunc(tools, func(mcp.Tool) bool { return ctx.Value(tokenKey{}).(string) == "bob" })
		})
		assert.Equal(t, []any{7, "private"}, hints(newWorld(t, server.WithHooks(&hooks), filter, mcptasks.WithFallback(0)).peer(modern)))
	})
}

func TestURLQuestionNeedsNoElicitationID(t *testing.T) {
	const url = "https://example.com/connect"
	accept := obj{"action": "accept"}
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t)
		w.simple("connect", func(ctx context.Context) (*mcp.CallToolResult, error) {
			return describe(mcptasks.Elicit(ctx, "connect", mcp.ElicitationParams{Mode: mcp.ElicitationModeURL, Message: "Sign in", URL: url}))
		})
		p.caps["elicitation"] = obj{"url": obj{}}
		connect(w)
		id := p.start("connect", nil)
		if p.version == modern {
			asked := p.until(id, "input_required", "completed")
			require.Equal(t, obj{"mode": "url", "message": "Sign in", "url": url}, asked.at("result", "inputRequests", "connect", "params"))
			require.Zero(t, p.update(id, obj{"connect": accept}).code())
			assert.Equal(t, "accept <nil>", p.outcome(id).text())
			return
		}
		result := p.begin(t.Context(), "tasks/result", obj{"taskId": id})
		question := p.next("elicitation/create")
		assert.NotEmpty(t, question.str("params", "elicitationId"), "which 2025-11-25 requires")
		p.respond(question, "result", accept)
		assert.Equal(t, "accept <nil>", p.wait(result).text())
	})
}
