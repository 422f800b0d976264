package postgres_test

import (
	"context"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

// serve starts a manager with one resumable tool, whose calls go round some owners.
func serve(tb testing.TB, store driver.Store, owners int64, work server.ToolHandlerFunc, opts ...mcptasks.ToolOption) (s *sampleServer, stop func()) {
	var calls atomic.Int64
	s = &sampleServer{Manager: mcptasks.New(mcptasks.WithStore(store), mcptasks.WithLogger(quiet),
		mcptasks.WithOwner(func(context.Context) (string, error) { return fmt.Sprint(calls.Add(1) % owners), nil }))}
	s.server = server.NewMCPServer("worker", "1", mcptasks.WithTasks(s.Manager))
	s.server.AddTools(s.Tool(mcp.NewTool("export"), work, append(opts, mcptasks.Resumable())...))
	s.Start()
	stop = func() { assert.NoError(tb, s.Shutdown(context.Background())) }
	tb.Cleanup(stop)
	return s, stop
}

func TestPlacesOutlastDeploys(t *testing.T) {
	const places, owners = 4, 12
	config := database(t)
	var submitted, running atomic.Int64
	work := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		_, err := mcptasks.Step(ctx, "submit", func(context.Context) (int64, error) { return submitted.Add(1), nil })
		if err == nil {
			running.Add(1)
			defer running.Add(-1)
			<-ctx.Done()
		}
		return nil, ctx.Err()
	}
	for deploy := range 4 {
		s, stop := serve(t, open(t, connect(t, config)), owners+places, work, mcptasks.Concurrency(places, 0))
		for i := 0; deploy == 0 && i < owners+places; i++ {
			s.send(t, "tools/call", `"name":"export"`)
		}
		await(t, "the places to fill", func() bool { return running.Load() >= places })
		stop()
	}
	assert.EqualValues(t, places, submitted.Load())
}

func TestACancelledStepKeepsItsPlaceUntilItReturns(t *testing.T) {
	config := database(t)
	var steps atomic.Int64
	began := make(chan string, 2)
	work := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		_, err := mcptasks.Step(ctx, "work", func(ctx context.Context) (int, error) {
			assert.EqualValues(t, 1, steps.Add(1))
			defer steps.Add(-1)
			began <- mcptasks.TaskID(ctx)
			<-ctx.Done()
			time.Sleep(time.Second)
			return 0, ctx.Err()
		})
		return nil, err
	}
	a, _ := serve(t, open(t, connect(t, config)), 1, work, mcptasks.Concurrency(1, 0))
	b, _ := serve(t, open(t, connect(t, config)), 1, work, mcptasks.Concurrency(1, 0))
	a.send(t, "tools/call", `"name":"export"`)
	b.send(t, "tools/call", `"name":"export"`)
	for range 2 {
		require.NoError(t, b.Cancel(t.Context(), next(t, began)))
	}
}

var snapshotTasks = flag.Int("snapshot.tasks", 360, "the tasks in TestAnOpenSnapshotCostsLittle")

func TestAnOpenSnapshotCostsLittle(t *testing.T) {
	server := pgtest.URL(t)
	t.Parallel()
	nap := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("done"), mcptasks.Sleep(ctx, "nap", 100*time.Millisecond)
	}
	cost := func(dump bool) int {
		m := newMeter(t, server)
		if dump {
			config := m.pool.Config()
			config.ConnConfig.RuntimeParams["application_name"] = "dump"
			defer hold(t, connect(t, config), "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")()
		}
		run := func(tasks int) {
			var done atomic.Int64
			s, stop := serve(t, m.store, 12, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				result, err := nap(ctx, req)
				if err == nil {
					done.Add(1)
				}
				return result, err
			}, mcptasks.Concurrency(4, 0), mcptasks.ParkAfter(0))
			defer stop()
			for sent := range int64(tasks) {
				await(t, "room", func() bool { return sent-done.Load() < 100 })
				s.send(t, "tools/call", `"name":"export"`)
			}
			await(t, "the tasks to end", func() bool { return done.Load() >= int64(tasks) })
		}
		last := *snapshotTasks / 6
		run(*snapshotTasks - last)
		return m.cost(func() { run(last) }) / last
	}
	with, without := cost(true), cost(false)
	t.Logf("pages for each of the last tasks: %d with a snapshot, and %d without", with, without)
	assert.Less(t, with, 5*without)
}

func TestDeleteOwnerDeletesATaskThatHasJustExpired(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	rec, err := move(t.Context(), store, create(t, store, driver.PhaseHeld).ID, driver.PhaseEnded)
	require.NoError(t, err)
	exec(t, pool, "UPDATE mcptasks.tasks SET expires_at = now()")
	_, err = mcptasks.New(mcptasks.WithStore(store)).DeleteOwner(t.Context(), rec.Owner)
	require.NoError(t, err)
	assert.Zero(t, count(t, pool, "mcptasks.tasks"))
}
