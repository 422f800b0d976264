package postgres_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/postgres"
)

// From marks-v2.sql on, a sample has a second schema, with the states that take marks: a
// task that has a key and is parked, one that waits for a place, and one that has
// ended and is owed its end function.

func newMarksServer(t *testing.T, pool *pgxpool.Pool, workers int, onEnd func(steps map[string]json.RawMessage) error) *sampleServer {
	s := &sampleServer{Manager: mcptasks.New(
		mcptasks.WithStore(open(t, pool, postgres.WithSchema("marks"))), mcptasks.WithWorkers(workers),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "ann", nil }), mcptasks.WithLogger(slog.New(slog.DiscardHandler)),
		mcptasks.WithLimits(mcptasks.Limits{Retention: mcptasks.Unlimited, RunTime: mcptasks.Unlimited}),
	)}
	s.server = server.NewMCPServer("sample", "1", mcptasks.WithTasks(s.Manager))
	handle := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		job, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) {
			return map[bool]string{true: "old job", false: "new job"}[*newSample != ""], nil
		})
		if err != nil {
			return nil, err
		}
		signal, err := mcptasks.Await[string](ctx, "built", mcptasks.Unlimited)
		return mcp.NewToolResultText(job + ", " + signal), err
	}
	s.server.AddTools(
		s.Tool(mcp.NewTool("parked"), handle, mcptasks.Resumable(), mcptasks.ParkAfter(0), mcptasks.JoinRepeats()),
		s.Tool(mcp.NewTool("limited"), handle, mcptasks.Resumable(), mcptasks.Concurrency(1, 1)),
		s.Tool(mcp.NewTool("owed"), handle, mcptasks.Resumable(), mcptasks.ParkAfter(0),
			mcptasks.OnEnd(func(_ context.Context, _ mcptasks.Task, steps map[string]json.RawMessage) error { return onEnd(steps) })),
	)
	t.Cleanup(func() { assert.NoError(t, s.Shutdown(context.Background())) })
	return s
}

func anyTask(mcptasks.Task) bool { return true }

func writeMarks(t *testing.T, pool *pgxpool.Pool) {
	fail := func(map[string]json.RawMessage) error { return errors.New("not yet") }
	s := newMarksServer(t, pool, 10, fail)
	s.send(t, "tools/call", `"name":"parked"`)
	s.send(t, "tools/call", `"name":"owed"`)
	awaitCount(t, pool, 2, "marks.tasks WHERE phase = 'parked'")
	require.NoError(t, s.Cancel(t.Context(), s.await(t, "owed", anyTask).ID))
	require.NoError(t, s.Shutdown(t.Context()))
	newMarksServer(t, pool, 0, fail).send(t, "tools/call", `"name":"limited"`)
}

func TestStoredMarks(t *testing.T) {
	pool := connect(t, database(t))
	restore(t, pool, thirdSample)

	// The end function is due now, whatever this machine's date.
	exec(t, pool, "UPDATE marks.tasks SET wake_at = NULL, due_at = NULL WHERE owed AND phase = 'ended'")
	undo := make(chan map[string]json.RawMessage, 10)
	s := newMarksServer(t, pool, 10, func(steps map[string]json.RawMessage) error { undo <- steps; return nil })
	s.Start()
	s.send(t, "tools/call", `"name":"parked"`)
	assert.Equal(t, 3, count(t, pool, "marks.tasks"), "the call must join the stored task")
	for tool, want := range map[string]string{"parked": "old job, green", "limited": "new job, green"} {
		require.NoError(t, s.Signal(t.Context(), s.await(t, tool, anyTask).ID, "built", "green"))
		task := s.await(t, tool, ended)
		require.NotNil(t, task.Result, "%+v", task)
		assert.Equal(t, want, mcp.GetTextFromContent(task.Result.Content[0]))
	}
	assert.JSONEq(t, `{"submit":"old job"}`, encode(t, next(t, undo)))
}
