package postgres_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
)

var quiet = slog.New(slog.DiscardHandler)

func TestReplicasMigrateTogether(t *testing.T) {
	config := database(t)
	config.MaxConns = 1
	together(8, func(int) {
		store, err := postgres.Open(t.Context(), connect(t, config))
		if assert.NoError(t, err) {
			_, err = store.Create(t.Context(), newRecord(driver.PhaseQueued), nil, roomy)
			assert.NoError(t, err, "Open must not return before the schema is whole")
		}
	})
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
	for _, name := range []string{"select", "new", "written", "r", "_id", "x_mcptasks", strings.Repeat("x", 46)} {
		useEveryTable(t, open(t, pool, postgres.WithSchema(name)))
	}
}

// useEveryTable takes a task from the queue until it is purged.
func useEveryTable(t *testing.T, store driver.Store) {
	t.Helper()
	ctx, rec := t.Context(), newRecord(driver.PhaseQueued)
	rec.Place = driver.PlaceWanted
	_, err := store.Create(ctx, rec, [][]byte{{1}}, roomy)
	require.NoError(t, err)
	w := startWorker(t, store, workerSetup{})
	defer w.stop()
	rec = next(t, w.claimed)
	require.NoError(t, store.AppendJournal(ctx, "", rec.ID, rec.Epoch, []byte{2}))
	require.NoError(t, store.AppendOutput(ctx, "", []driver.NewChunk{{ID: rec.ID, Epoch: rec.Epoch, Chunk: driver.Chunk{Size: 1, Data: []byte{3}}}}))
	require.NoError(t, store.Announce(ctx, "", driver.Process{Name: "this"}, time.Hour))
	renewed, err := store.Renew(ctx, "", []driver.Lease{leaseOf(rec)}, 0)
	require.NoError(t, err)
	assert.Len(t, renewed, 1)
	_, err = store.Update(ctx, "", rec.ID, func(e *driver.Edit) error {
		enter(e, driver.PhaseEnded)
		e.Record.ExpiresAt, e.ClearJournal = e.Now, true
		return nil
	})
	require.NoError(t, err)
	purged, err := store.Purge(ctx, 2)
	require.NoError(t, err)
	assert.Equal(t, 1, purged)
}

// grantToApp gives the role "The App" the rights that the manual lists.
const grantToApp = `GRANT USAGE ON SCHEMA mcptasks TO "The App";
	GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA mcptasks TO "The App";
	GRANT USAGE ON ALL SEQUENCES IN SCHEMA mcptasks TO "The App";`

func as(t *testing.T, config *pgxpool.Config, role string) *pgxpool.Pool {
	config = config.Copy()
	config.ConnConfig.RuntimeParams["role"] = role
	return connect(t, config)
}

func TestRestrictedRoles(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t).URL // roles span a server
	exec(t, connect(t, parse(t, server)), `CREATE ROLE migrator; CREATE ROLE "The App"; CREATE ROLE analyst`)

	t.Run("a new schema", func(t *testing.T) {
		config := newDatabase(t, server)
		admin, app := connect(t, config), as(t, config, "The App")
		exec(t, admin, "CREATE SCHEMA mcptasks AUTHORIZATION migrator")
		open(t, as(t, config, "migrator"))
		_, err := postgres.Open(t.Context(), app)
		require.ErrorContains(t, err, "permission denied for schema mcptasks")
		exec(t, admin, grantToApp)
		useEveryTable(t, open(t, app))
	})

	t.Run("an upgrade", func(t *testing.T) {
		config := newDatabase(t, server)
		admin, app, migrator := connect(t, config), as(t, config, "The App"), as(t, config, "migrator")
		exec(t, admin, "GRANT CREATE ON DATABASE "+config.ConnConfig.Database+" TO migrator")
		restore(t, migrator, "testdata/v1.sql")
		exec(t, admin, grantToApp+"GRANT SELECT ON mcptasks.tasks TO analyst")
		_, err := postgres.Open(t.Context(), app)
		require.ErrorContains(t, err, "takes the role that owns it")

		open(t, admin)
		useEveryTable(t, open(t, app))
		assert.Zero(t, count(t, admin, "pg_tables WHERE schemaname = 'mcptasks' AND tableowner <> 'migrator'"), "the owner must be able to make the next upgrade")
		assert.Equal(t, 1, count(t, admin, `unnest('{mcptasks.tasks, mcptasks.journal}'::text[]) name WHERE has_table_privilege('analyst', name, 'SELECT')`))
	})

	// The River of the build is later than that of the schema, which lacks a column that it needs.
	t.Run("a later River", func(t *testing.T) {
		config := newDatabase(t, server)
		admin, app := connect(t, config), as(t, config, "The App")
		open(t, admin)
		river, err := rivermigrate.New(riverpgxv5.New(admin), &rivermigrate.Config{Schema: "mcptasks", Logger: quiet})
		require.NoError(t, err)
		_, err = river.Migrate(t.Context(), rivermigrate.DirectionDown, &rivermigrate.MigrateOpts{TargetVersion: 5})
		require.NoError(t, err)
		exec(t, admin, grantToApp)

		_, err = postgres.Open(t.Context(), app)
		require.ErrorContains(t, err, "migrating River's tables for the River in this build takes the role that owns it")
		open(t, admin)
		useEveryTable(t, open(t, app))
	})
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
