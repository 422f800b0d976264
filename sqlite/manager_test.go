package sqlite_test

import (
	"bytes"
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/sqlite"
)

func TestDeleteOwnerErasesATaskThatHasJustExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path := t.Context(), filepath.Join(t.TempDir(), "tasks.db")
		store, err := sqlite.Open(ctx, path)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, store.Close()) })
		tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithLimits(mcptasks.Limits{Retention: time.Millisecond}),
			mcptasks.WithOwner(func(context.Context) (string, error) { return "ann", nil }))
		s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
		s.AddTools(tasks.Tool(mcp.NewTool("open"), ordinaryTool))
		task, err := startClient(t, tasks, s).Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "open"}})
		require.NoError(t, err)
		require.NoError(t, tasks.Complete(ctx, task.ID, mcp.NewToolResultText("the result")))
		time.Sleep(2 * time.Millisecond)
		_, err = tasks.Get(ctx, task.ID)
		require.ErrorIs(t, err, mcptasks.ErrNotFound)

		db, err := sql.Open("sqlite", path)
		require.NoError(t, err)
		defer db.Close()
		var secret []byte
		require.NoError(t, db.QueryRow("SELECT secret FROM secrets WHERE NOT free").Scan(&secret), "it has not been purged yet")

		_, err = tasks.DeleteOwner(ctx, "ann")
		require.NoError(t, err)
		for _, suffix := range []string{"", "-wal"} {
			data, err := os.ReadFile(path + suffix)
			require.NoError(t, err)
			assert.False(t, bytes.Contains(data, secret), "the secret of its result is still in tasks.db%s", suffix)
		}
	})
}
