package postgres_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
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
	for _, name := range []string{"select", strings.Repeat("x", 46)} {
		store := open(t, pool, postgres.WithSchema(name))
		id, offers := create(t, store, mcptasks.PhaseQueued).ID, dispatch(t, store, patience, nil)
		assert.Equal(t, id, next(t, offers))
	}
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
