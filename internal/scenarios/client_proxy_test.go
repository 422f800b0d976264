package scenarios

import (
	"context"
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

func behindPlainProxy(t *testing.T, w *world) *mcptasks.Client {
	return openClient(t, dialHTTP(t, serve(t, server.NewStreamableHTTPServer(plainProxy(t, w, "")))))
}

func TestOurClientBehindAProxyWritesAllTheOutput(t *testing.T) {
	bubble(t, "when there is more than a reply holds", func(t *testing.T) {
		w := newWorld(t)
		w.tool("chatter", chatter)
		var got strings.Builder
		callForText(mcptasks.WatchOutput(t.Context(), &got), t, behindPlainProxy(t, w), "chatter", obj{"lines": 3000, "seconds": 0.01})
		assert.Equal(t, 3000, strings.Count(got.String(), "\n"))
	})
	bubble(t, "when only Wait has the writer", func(t *testing.T) {
		w := newWorld(t)
		w.tool("chatter", chatter)
		var got strings.Builder
		c := behindPlainProxy(t, w)
		_, err := c.Wait(mcptasks.WatchOutput(t.Context(), &got), submitted(t, c, "chatter", obj{"lines": 6, "seconds": 10}))
		require.NoError(t, err)
		assert.Equal(t, lines(1, 6), got.String())
	})
}

func TestOurClientBehindAProxyDeliversAToolsOwnError(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t)
		w.simple("close ticket", func(context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(30 * time.Second)
			return mcp.NewToolResultError("task not found in project OPS"), nil
		})
		assert.Equal(t, "task not found in project OPS", callForText(t.Context(), t, behindPlainProxy(t, w), "close ticket", nil))
	})
}

func TestOurClientLendsNoUserAnothersKey(t *testing.T) {
	bubble(t, "behind a proxy that passes on each user's token", func(t *testing.T) {
		w := newWorld(t)
		upstream, proxy := client.NewClient(dialHTTP(t, w.http())), server.NewMCPServer("proxy", "1")
		require.NoError(t, upstream.Start(t.Context()))
		t.Cleanup(func() { _ = upstream.Close() })
		_, err := upstream.Initialize(t.Context(), mcp.InitializeRequest{})
		require.NoError(t, err)
		for _, name := range []string{"sleep", "wait_for_task", "cancel_task"} {
			proxy.AddTool(mcp.NewTool(name), func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				call := toolCall(name, req.GetArguments())
				call.Header = http.Header{"Authorization": req.Header["Authorization"]}
				return upstream.CallTool(ctx, call)
			})
		}
		connect := func() *mcptasks.Client {
			return openClient(t, dialHTTP(t, serve(t, server.NewStreamableHTTPServer(proxy))))
		}
		as := func(user string) context.Context {
			return mcptasks.SendHeaders(t.Context(), http.Header{"Authorization": {"Bearer " + user}})
		}
		c := connect()
		anns, err := c.Submit(as("ann"), toolCall("sleep", obj{"seconds": 30}))
		require.NoError(t, err)
		_, err = connect().Wait(as("bob"), anns.ID)
		require.ErrorIs(t, err, mcptasks.ErrNotFound, "the server keeps them apart")
		result, err := c.Wait(as("bob"), anns.ID)
		assert.ErrorIs(t, err, mcptasks.ErrNotFound)
		assert.Nil(t, result)
	})
}
