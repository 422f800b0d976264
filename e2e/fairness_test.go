package e2e

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

func TestOwnersTakeTurnsForOnePlaceOnTwoReplicas(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d deployment) {
		var place sync.Mutex
		var started []string
		work := func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if assert.True(t, place.TryLock(), "two tasks run at once") {
				defer place.Unlock()
				started = append(started, req.GetString("label", ""))
				time.Sleep(50 * time.Millisecond)
			}
			return mcp.NewToolResultText("done"), nil
		}
		serve := func(workers int) (url string) {
			tasks := d.operator(mcptasks.WithWorkers(workers), mcptasks.WithOwnerHeaders("Authorization"))
			s := server.NewMCPServer("limited", "1", mcptasks.WithTasks(tasks))
			s.AddTools(tasks.Tool(mcp.NewTool("work"), work, mcptasks.Resumable(), mcptasks.Concurrency(1, 0)))
			web := httptest.NewServer(tasks.Handler(server.NewStreamableHTTPServer(s)))
			t.Cleanup(func() { assert.NoError(t, tasks.Shutdown(context.Background())); web.Close() })
			return web.URL
		}

		front, callers := serve(0), map[string]*harness.Client{}
		for _, label := range strings.Fields("ann1 ann2 ann3 ann4 ann5 ann6 bob1 bob2") {
			caller := harness.NewClient(front, harness.WithBearer(label[:3]))
			callers[d.call(caller, "work", harness.Args{"label": label})] = caller
		}
		serve(10)
		serve(10)
		for id, caller := range callers {
			d.await(caller, id, "completed")
		}

		place.Lock()
		defer place.Unlock()
		assert.Less(t, slices.Index(started, "bob1"), 3, "%v", started) // on SQLite each process keeps its own turns
		slices.SortStableFunc(started, func(a, b string) int { return strings.Compare(a[:3], b[:3]) })
		assert.Equal(t, "[ann1 ann2 ann3 ann4 ann5 ann6 bob1 bob2]", fmt.Sprint(started), "one owner's tasks start in order")
	})
}
