package e2e

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// These tests need mcp-go's rate limit, which the oldest version that the root
// module supports does not have.

func limitedServer(t *testing.T, burst int, opts ...mcptasks.Option) (*mcptasks.Manager, *mcptasks.Client) {
	tasks := mcptasks.New(opts...)
	s := server.NewMCPServer("limited", "1", mcptasks.WithTasks(tasks),
		server.WithRateLimit(server.RateLimitOpts{PerSessionRPS: 0.1, PerSessionBurst: burst}))
	s.AddTools(tasks.Tool(mcp.NewTool("job"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("done"), nil
	}, mcptasks.Resumable()))
	c := mcptasks.NewClient(tasks.InProcess(s))
	require.NoError(t, c.Start(t.Context()))
	_, err := c.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(c.Close(), tasks.Shutdown(context.Background()), s.Close())) })
	return tasks, c
}

var jobCall = mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "job"}}

func TestRateLimitChargesATaskOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tasks, c := limitedServer(t, 2)
		for range 2 {
			_, err := c.CallTool(t.Context(), jobCall)
			require.NoError(t, err)
		}
		_, err := c.CallTool(t.Context(), jobCall)
		require.EqualError(t, err, server.RateLimitExceededError{}.Error())
		assert.EqualValues(t, 2, tasks.Stats().Created)
	})
}

func TestRateLimitDelaysQueuedTasksAndFailsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		_, c := limitedServer(t, 3, store, mcptasks.WithWorkers(0))
		for range 3 {
			_, err := c.Submit(t.Context(), jobCall)
			require.NoError(t, err)
		}
		worker, _ := limitedServer(t, 1, store)
		time.Sleep(time.Second)
		assert.EqualValues(t, 1, worker.Stats().Completed)
		time.Sleep(time.Minute)
		assert.EqualValues(t, 3, worker.Stats().Completed)
	})
}
