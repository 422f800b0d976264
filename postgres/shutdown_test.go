package postgres_test

import (
	"context"
	"log/slog"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

// startWorker starts a manager whose goroutines carry the test's name.
func startWorker(t *testing.T, store mcptasks.Store, work server.ToolHandlerFunc) *mcptasks.Manager {
	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithLogger(slog.New(slog.DiscardHandler)))
	server.NewMCPServer("worker", "1", mcptasks.WithTasks(tasks)).AddTools(tasks.Tool(mcp.NewTool("export"), work, mcptasks.Resumable()))
	pprof.Do(t.Context(), pprof.Labels("test", t.Name()), func(context.Context) { tasks.Start() })
	return tasks
}

// goroutines returns the stacks of those that startWorker's manager has now.
func goroutines(t *testing.T) (stacks string) {
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, `"test":"`+t.Name()+`"`) {
			stacks += stack + "\n\n"
		}
	}
	return stacks
}

func awaitNoGoroutines(t *testing.T) {
	t.Helper()
	for deadline := time.Now().Add(patience); goroutines(t) != ""; time.Sleep(10 * tick) {
		require.True(t, time.Now().Before(deadline), "goroutines are left:\n%s", goroutines(t))
	}
}

// runQueued starts a worker, and returns once it is running n tasks from the queue.
func runQueued(t *testing.T, store mcptasks.Store, n int) *mcptasks.Manager {
	for range n {
		rec := newRecord(mcptasks.PhaseQueued)
		rec.State = []byte(`{"resumable":true,"runTime":3600000000000}`)
		_, err := store.Create(t.Context(), rec, [][]byte{[]byte(`{"call":{"params":{"name":"export"}}}`)}, roomy)
		require.NoError(t, err)
	}
	running := make(chan struct{}, n)
	tasks := startWorker(t, store, func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		running <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	})
	for range n {
		next(t, running)
	}
	require.Contains(t, goroutines(t), "riverqueue/river")
	return tasks
}

func TestShutdownLeavesNothingBehind(t *testing.T) {
	config := database(t)
	config.MaxConns = 1
	pool := connect(t, config)
	store := open(t, pool)
	for i := range 30 { // at each stage of River's start
		tasks := startWorker(t, store, export)
		time.Sleep(time.Duration(i) * time.Millisecond)
		require.NoError(t, tasks.Shutdown(t.Context()))
	}
	require.NoError(t, runQueued(t, store, 20).Shutdown(t.Context()))
	awaitNoGoroutines(t)
	awaitCount(t, pool, 0, listeners)
	require.Equal(t, 20, count(t, pool, "mcptasks.river_job WHERE state = 'available'"), "handed over, and free for the next worker")
}

// River goes on trying to report a hundred jobs or more until its pool is closed.
func TestShutdownInAnOutageLeavesNothingOnceThePoolIsClosed(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t)
	config, err := pgxpool.ParseConfig(database.URL)
	require.NoError(t, err)
	pool := connect(t, config)
	tasks := runQueued(t, open(t, pool), 120)
	database.Crash()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	require.ErrorIs(t, tasks.Shutdown(ctx), context.DeadlineExceeded)
	pool.Close()
	awaitNoGoroutines(t)
}
