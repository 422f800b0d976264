package guides

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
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

// addUpstream offers the tools of an upstream server, whose client has been started and initialized.
func addUpstream(ctx context.Context, s *server.MCPServer, tasks *mcptasks.Manager, upstream *mcptasks.Client) error {
	list, err := upstream.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return err
	}
	for _, tool := range list.Tools {
		s.AddTools(tasks.Tool(tool, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ctx = mcptasks.SendHeaders(ctx, http.Header{"X-User": {mcptasks.Owner(ctx)}})
			return upstream.CallTool(mcptasks.Relay(ctx), req)
		}, mcptasks.After(time.Second)))
	}
	return nil
}

func resumableRelay(upstream *mcptasks.Client) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx = mcptasks.SendHeaders(ctx, http.Header{"X-User": {mcptasks.Owner(ctx)}})
		task, err := mcptasks.Step(ctx, "submit", func(ctx context.Context) (mcptasks.Task, error) {
			return upstream.Submit(mcptasks.Relay(ctx), req)
		})
		if err != nil || task.ID == "" {
			return task.Result, err
		}
		return upstream.Wait(mcptasks.Relay(ctx), task.ID)
	}
}

func serve(t *testing.T, opts ...mcptasks.Option) (*server.MCPServer, *mcptasks.Manager, string) {
	tasks := mcptasks.New(append(opts, mcptasks.WithOwnerHeaders("X-User"), mcptasks.WithLogger(slog.New(slog.DiscardHandler)))...)
	s := server.NewMCPServer("guide", "1", mcptasks.WithTasks(tasks))
	web := httptest.NewServer(tasks.Handler(server.NewStreamableHTTPServer(s)))
	t.Cleanup(func() {
		_ = tasks.Shutdown(t.Context())
		web.Close()
	})
	return s, tasks, web.URL
}

func dial(t *testing.T, url string, opts ...client.ClientOption) *mcptasks.Client {
	conn, err := transport.NewStreamableHTTP(url)
	require.NoError(t, err)
	c := mcptasks.NewClient(conn, opts...)
	require.NoError(t, c.Start(t.Context()))
	t.Cleanup(func() { _ = c.Close() })
	_, err = c.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	return c
}

// A user approves, once it has done something.
type user func()

func (u user) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	u()
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept}}, nil
}

// origin serves the tool "publish", which prints and asks, and counts its calls.
func origin(t *testing.T, calls *atomic.Int64) *mcptasks.Client {
	s, tasks, url := serve(t)
	s.AddTools(tasks.Tool(mcp.NewTool("publish"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		calls.Add(1)
		fmt.Fprintln(mcptasks.Output(ctx), "drafted")
		answer, err := mcptasks.Elicit(ctx, "approve", mcp.ElicitationParams{Message: "Publish?", RequestedSchema: map[string]any{"type": "object"}})
		if err != nil {
			return nil, err
		}
		fmt.Fprintln(mcptasks.Output(ctx), "published")
		return mcp.NewToolResultText(string(answer.Action)), nil
	}))
	return dial(t, url)
}

func publish(t *testing.T, url string, u user) {
	var output strings.Builder
	ctx := mcptasks.WatchOutput(mcptasks.SendHeaders(t.Context(), http.Header{"X-User": {"ann"}}), &output)
	result, err := dial(t, url, client.WithElicitationHandler(u)).CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "publish"}})
	require.NoError(t, err)
	assert.Equal(t, "accept", mcp.GetTextFromContent(result.Content[0]))
	assert.Equal(t, "drafted\npublished\n", output.String())
}

func TestAGateway(t *testing.T) {
	s, tasks, url := serve(t)
	require.NoError(t, addUpstream(t.Context(), s, tasks, origin(t, new(atomic.Int64))))
	publish(t, url, func() {})
}

func TestAGatewayThatIsRedeployed(t *testing.T) {
	var calls atomic.Int64
	upstream, store := origin(t, &calls), mcptasks.WithStore(mcptasks.NewMemoryStore(1<<20))
	deploy := func() (*mcptasks.Manager, string) {
		s, tasks, url := serve(t, store)
		s.AddTools(tasks.Tool(mcp.NewTool("publish"), resumableRelay(upstream), mcptasks.Resumable()))
		return tasks, url
	}
	first, url := deploy()
	publish(t, url, sync.OnceFunc(func() {
		deploy()
		assert.NoError(t, first.Shutdown(t.Context()))
	}))
	assert.EqualValues(t, 1, calls.Load())
}
