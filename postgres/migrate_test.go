package postgres_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
)

func TestReplicasMigrateTogether(t *testing.T) {
	config := database(t)
	config.MaxConns = 1
	var wg sync.WaitGroup
	for range 8 {
		pool := connect(t, config)
		wg.Go(func() {
			store, err := postgres.Open(t.Context(), pool)
			if assert.NoError(t, err) {
				_, err = store.Create(t.Context(), newRecord(mcptasks.PhaseQueued), nil, roomy)
				assert.NoError(t, err, "Open must not return before the schema is whole")
			}
		})
	}
	wg.Wait()
	assert.Zero(t, count(t, connect(t, config), "pg_tables WHERE schemaname = 'public'"))
}

func TestOpenWritesNothingToACurrentSchema(t *testing.T) {
	config := database(t)
	open(t, connect(t, config))
	config.ConnConfig.RuntimeParams["default_transaction_read_only"] = "on"
	open(t, connect(t, config))
}

func TestSchemaMayBeNamedLikeSQL(t *testing.T) {
	pool := connect(t, database(t))
	for _, name := range []string{"select", "new", "part", "freed", "_id", "x_mcptasks", strings.Repeat("x", 46)} {
		store := open(t, pool, postgres.WithSchema(name))
		useEveryRoutine(t, pool, store, name)
	}
}

// useEveryRoutine takes a task from the queue until it is purged.
func useEveryRoutine(t *testing.T, pool *pgxpool.Pool, store *postgres.Store, schema string) {
	t.Helper()
	rec, err := store.Create(t.Context(), newRecord(mcptasks.PhaseQueued), [][]byte{{1}}, roomy)
	require.NoError(t, err)
	exec(t, pool, `UPDATE "`+schema+`".river_job SET state = 'running', attempted_at = now() - interval '1 day'`)
	require.Equal(t, rec.ID, next(t, dispatch(t, store, patience, nil)))
	renewed, err := store.Renew(t.Context(), "", []mcptasks.Stamp{{ID: rec.ID, Epoch: rec.Epoch + 1}}, 0)
	require.NoError(t, err)
	assert.Len(t, renewed, 1)
	due, err := store.List(t.Context(), mcptasks.Query{Due: true, Limit: 2})
	require.NoError(t, err)
	assert.Len(t, due, 1)
	_, err = store.Update(t.Context(), "", rec.ID, func(e *mcptasks.Edit) error {
		e.Record.Phase, e.ClearJournal = mcptasks.PhaseEnded, true
		return nil
	})
	require.NoError(t, err)
	purged, err := store.Purge(t.Context(), 2)
	require.NoError(t, err)
	assert.Equal(t, 1, purged)
}

func TestRestrictedRoles(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.Start(t).URL) // roles span a server
	require.NoError(t, err)
	admin := connect(t, config)
	exec(t, admin, "CREATE ROLE migrator; CREATE ROLE app; CREATE SCHEMA mcptasks AUTHORIZATION migrator")

	config.ConnConfig.RuntimeParams["role"] = "migrator"
	open(t, connect(t, config))

	config.ConnConfig.RuntimeParams["role"] = "app"
	pool := connect(t, config)
	_, err = postgres.Open(t.Context(), pool)
	require.ErrorContains(t, err, "permission denied for schema mcptasks")
	exec(t, admin, `
		GRANT USAGE ON SCHEMA mcptasks TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA mcptasks TO app;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA mcptasks TO app;`)
	useEveryRoutine(t, pool, open(t, pool), "mcptasks")
}

func TestOpenRefuses(t *testing.T) {
	pool := connect(t, database(t))
	open(t, pool, postgres.WithSchema("newer"))
	exec(t, pool, "INSERT INTO newer.mcptasks_migrations VALUES (999); CREATE TABLE public.tasks (title text)")
	relations := count(t, pool, "pg_class")

	for want, option := range map[string]postgres.Option{
		"at version 999":               postgres.WithSchema("newer"),
		"name another with WithSchema": postgres.WithSchema("public"),
		`"a\"; DROP" must be`:          postgres.WithSchema(`a"; DROP`),
		`"" must be`:                   postgres.WithSchema(""),
		"1 to 46":                      postgres.WithSchema(strings.Repeat("x", 47)),
		"needs a logger":               postgres.WithLogger(nil),
	} {
		_, err := postgres.Open(t.Context(), pool, option)
		require.ErrorContains(t, err, want)
	}
	_, err := postgres.Open(t.Context(), nil)
	require.ErrorContains(t, err, "needs a pool")
	assert.Equal(t, relations, count(t, pool, "pg_class"), "a refusal must change nothing")
}
