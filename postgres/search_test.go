package postgres_test

import (
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// searches returns each mix of owner, tool, stage and order, and those of a manager.
func searches() []mcptasks.Search {
	all := []mcptasks.Search{{Owed: true, Limit: 5}}
	for _, owner := range []string{"", "ann", "bo"} {
		for _, tool := range []string{"", "export", "rare"} {
			for _, stages := range [][]mcptasks.Stage{nil, {"succeeded"}, {"failed", "tool_error"}, {"queued"}} {
				all = append(all,
					mcptasks.Search{Owner: owner, Tool: tool, Stages: stages, Limit: 5},
					mcptasks.Search{Owner: owner, Tool: tool, Stages: stages, Limit: 5, NewestFirst: true, AfterCreatedAt: time.Now().Add(time.Hour)})
			}
		}
	}
	return all
}

func TestFindReadsOnlyWhatItReturns(t *testing.T) {
	const ended, parked = 6000, 3000
	config := database(t)
	admin := connect(t, config)
	front := open(t, admin)
	add := func(owner, tool string, status mcp.TaskStatus) string {
		rec := newRecord(mcptasks.PhaseEnded)
		rec.Owner, rec.Tool, rec.Status = owner, tool, status
		_, err := front.Create(t.Context(), rec, nil, roomy)
		require.NoError(t, err)
		return rec.ID
	}
	clone(t, admin, add("ann", "export", mcp.TaskStatusCompleted), ended)
	together(parked, func(int) { queue(t, front, "ann", "export", asleep()) })
	add("bo", "rare", mcp.TaskStatusFailed)
	add("bo", "export", mcp.TaskStatusFailed)
	queue(t, front, "bo", "export", mcptasks.Marks{})
	_, err := front.Purge(t.Context(), 1)
	require.NoError(t, err)

	config.MaxConns, config.ConnConfig.RuntimeParams["application_name"] = 1, "replica"
	for _, statistics := range []string{"SELECT", "ANALYZE"} {
		exec(t, admin, statistics)
		scanned := func() (rows int) { // a backend reports its counts as it exits
			admin.Reset()
			awaitCount(t, admin, 1, "pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'")
			require.NoError(t, admin.QueryRow(t.Context(), `SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'tasks')
				FROM pg_stat_user_tables WHERE relname = 'tasks'`).Scan(&rows))
			return rows
		}
		before, pool := scanned(), connect(t, config)
		store := open(t, pool)
		for _, search := range searches() {
			_, err := store.Find(t.Context(), search)
			require.NoError(t, err)
		}
		_, err = store.Counts(t.Context(), "")
		require.NoError(t, err)
		_, err = store.Usage(t.Context(), "", "ann")
		require.NoError(t, err)
		pool.Close()
		assert.Less(t, scanned()-before, parked/2, "after %s", statistics)
	}
}
