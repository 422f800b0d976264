package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// interview prints, reports and asks, as slowly as a real tool.
func interview(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	fmt.Fprintln(mcptasks.Output(ctx), "hello")
	mcptasks.Progress(ctx, 1, 2, "greeted")
	if err := linger(ctx, 40*time.Second); err != nil {
		return nil, err
	}
	defer fmt.Fprintln(mcptasks.Output(ctx), "goodbye")
	return ask(ctx, mcp.CallToolRequest{})
}

func TestAGatewayRelaysInOneCall(t *testing.T) {
	onRoutes(t, route.carriesQuestions, func(t *testing.T, r route) {
		origin, gateway := newWorld(t), newWorld(t)
		origin.tool("interview", interview)
		upstream := mcptasks.NewClient(dialers[r.transport](origin), client.WithProtocolVersion(r.version))
		require.NoError(t, upstream.Start(t.Context()))
		defer upstream.Close()
		var hello mcp.InitializeRequest
		if r.version == legacy {
			hello.Params.Capabilities.Elicitation = &mcp.ElicitationCapability{}
		}
		_, err := upstream.Initialize(t.Context(), hello)
		require.NoError(t, err)
		gateway.tool("interview", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return upstream.CallTool(mcptasks.Relay(ctx), req)
		})

		p := gateway.peer(modern)
		id := p.start("interview", nil)
		pass(35 * time.Second)
		assert.Equal(t, "greeted", gateway.task(id).Message)
		assert.Equal(t, "hello\n", gateway.output(id))
		for key := range p.until(id, "input_required").at("result", "inputRequests").(obj) {
			require.Zero(t, p.update(id, obj{key: age(7)}).code())
		}
		assert.Equal(t, "accept map[age:7]", p.outcome(id).text())
		assert.Equal(t, "hello\ngoodbye\n", gateway.output(id))
	})
	bubble(t, "a question that comes as a result", func(t *testing.T) {
		origin, gateway := newWorld(t), newWorld(t)
		origin.s.AddTool(mcp.NewTool("plain"), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if _, answered := req.Params.InputResponses["age"]; answered {
				return text("thanks, %s", req.Params.RequestState)
			}
			result := server.NewInputRequestBuilder("friend").ToolResult()
			result.InputRequests = mcp.InputRequests{"age": mcp.NewElicitationInputRequest(ageForm)}
			return result, nil
		})
		upstream := route{modern, "HTTP"}.client(origin)
		gateway.tool("plain", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return upstream.CallTool(mcptasks.Relay(ctx), req)
		})
		user := route{modern, "HTTP"}.client(gateway, client.WithElicitationHandler(&patientUser{}))
		assert.Equal(t, "thanks, friend", callForText(t.Context(), t, user, "plain", nil))
	})
	bubble(t, "and says what is missing without it", func(t *testing.T) {
		w := newWorld(t)
		w.simple("needy", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Elicit(ctx, "age", ageForm)
			return nil, err
		})
		_, err := route{modern, "HTTP"}.client(w).CallTool(t.Context(), toolCall("needy", nil))
		assert.Regexp(t, `elicitation.*mcptasks\.Relay`, err.Error())
		assert.ErrorIs(t, err, mcp.MissingRequiredClientCapabilityError{})
	})
}

func TestOurClientListsNoFallbackTools(t *testing.T) {
	onRoutes(t, anyRoute, func(t *testing.T, r route) {
		list, err := r.client(newWorld(t)).ListTools(t.Context(), mcp.ListToolsRequest{})
		require.NoError(t, err)
		var names []string
		for _, tool := range list.Tools {
			names = append(names, tool.Name)
		}
		assert.Equal(t, []string{"ask", "greet", "sleep"}, names)
	})
}

// plainProxy returns a server that knows nothing of tasks, and passes on a world's tools under a prefix.
func plainProxy(t *testing.T, w *world, prefix string) *server.MCPServer {
	upstream, proxy := client.NewClient(w.tasks.InProcess(w.s)), server.NewMCPServer("proxy", "1")
	require.NoError(t, upstream.Start(t.Context()))
	t.Cleanup(func() { _ = upstream.Close() })
	_, err := upstream.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	list, err := upstream.ListTools(t.Context(), mcp.ListToolsRequest{})
	require.NoError(t, err)
	for _, tool := range list.Tools {
		name := tool.Name
		tool.Name, tool.Execution = prefix+name, nil
		proxy.AddTool(tool, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return upstream.CallTool(ctx, toolCall(name, req.GetArguments()))
		})
	}
	return proxy
}

func TestOurClientFollowsAdviceBehindAProxy(t *testing.T) {
	for _, prefix := range []string{"", "up_"} {
		for _, version := range bothEras {
			bubble(t, version+" "+prefix, func(t *testing.T) {
				w := newWorld(t)
				w.tool("chatter", chatter)
				proxy := plainProxy(t, w, prefix)
				connect := func() *mcptasks.Client {
					return openClient(t, dialHTTP(t, serve(t, server.NewStreamableHTTPServer(proxy))), client.WithProtocolVersion(version))
				}
				var output strings.Builder
				var messages []string
				c, slow := connect(), obj{"lines": 6, "seconds": 10}
				ctx := mcptasks.WatchStatus(mcptasks.WatchOutput(t.Context(), &output), func(task mcptasks.Task) { messages = append(messages, task.Message) })
				result, err := c.CallTool(ctx, toolCall(prefix+"chatter", slow))
				require.NoError(t, err)
				assert.Equal(t, []mcp.Content{mcp.NewTextContent("6 lines")}, result.Content)
				assert.Equal(t, lines(1, 6), output.String())
				assert.Contains(t, messages, "5 of 6, talking")

				_, err = c.CallTool(t.Context(), toolCall(prefix+"chatter", obj{"lines": 6, "seconds": 10, "fail": true}))
				assert.ErrorContains(t, err, errBank.Error())

				id, later := submitted(t, c, prefix+"chatter", slow), connect()
				now, err := later.Get(t.Context(), id)
				require.NoError(t, err)
				assert.Equal(t, mcp.TaskStatusWorking, now.Status)
				require.NoError(t, c.Cancel(t.Context(), id))
				_, err = later.Wait(t.Context(), id)
				assert.ErrorIs(t, err, mcptasks.ErrCancelled)
			})
		}
	}
}

func TestEachMethodCanSendAUsersHeaders(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			c := route{version, "HTTP"}.client(newWorld(t, mcptasks.WithOwnerHeaders("X-User")))
			ann, bob := mcptasks.SendHeaders(t.Context(), http.Header{"x-user": {"ann"}}), mcptasks.SendHeaders(t.Context(), http.Header{"X-User": {"bob"}})
			kept, err := c.Submit(ann, toolCall("sleep", obj{"seconds": 5}))
			require.NoError(t, err)
			dropped, err := c.Submit(ann, toolCall("sleep", obj{"seconds": 5}))
			require.NoError(t, err)
			_, err = c.Get(bob, kept.ID)
			require.ErrorIs(t, err, mcptasks.ErrNotFound)
			require.ErrorIs(t, c.Cancel(bob, kept.ID), mcptasks.ErrNotFound)
			require.NoError(t, c.Cancel(ann, dropped.ID))
			now, err := c.Get(ann, dropped.ID)
			require.NoError(t, err)
			assert.Equal(t, mcp.TaskStatusCancelled, now.Status)
			result, err := c.Wait(ann, kept.ID)
			require.NoError(t, err)
			assert.Equal(t, "slept", textOf(t, result))
		})
	}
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
