package postgres_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// A quiet server's statistics say that its tables are tiny until well into a burst.
func TestABurstAfterAQuietSpellScansNoTable(t *testing.T) {
	const burst = 5000
	config := database(t)
	admin := connect(t, config)
	config.MaxConns, config.ConnConfig.RuntimeParams["application_name"] = 1, "replica"
	pool := connect(t, config)
	store := open(t, pool)
	use := func() {
		rec, err := store.Create(t.Context(), newRecord(mcptasks.PhaseHeld), [][]byte{{1}}, roomy)
		require.NoError(t, err)
		_, err = store.Renew(t.Context(), "", []mcptasks.Stamp{rec.Stamp()}, time.Hour)
		require.NoError(t, err)
		_, err = store.Journal(t.Context(), "", rec.ID, 0)
		require.NoError(t, err)
		_, err = store.List(t.Context(), mcptasks.Query{Owner: rec.Owner, Limit: 1})
		require.NoError(t, err)
		_, err = move(t.Context(), store, rec.ID, mcptasks.PhaseEnded)
		require.NoError(t, err)
		_, err = store.Purge(t.Context(), 10)
		require.NoError(t, err)
	}

	first := create(t, store, mcptasks.PhaseHeld)
	exec(t, admin, "ANALYZE")
	for range 10 { // PostgreSQL settles on a plan after five runs
		use()
	}
	clone(t, admin, first.ID, burst)
	admin.Reset()
	awaitCount(t, admin, 2, "pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'")
	scanned := func() (rows int) {
		require.NoError(t, admin.QueryRow(t.Context(),
			"SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables WHERE schemaname = 'mcptasks'").Scan(&rows))
		return rows
	}
	before := scanned()

	use()
	pool.Close() // a backend reports its counts as it exits
	awaitCount(t, admin, 0, "pg_stat_activity WHERE datname = current_database() AND application_name = 'replica'")
	assert.Less(t, scanned()-before, burst)
}
