package e2e

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/e2e/internal/linear"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
)

func TestLinearizablePostgres(t *testing.T) {
	database := newPostgresDatabase(t)
	linear.Check(t, openPostgres(t, database), openPostgres(t, database))
}

// newPostgresDatabase returns the URL of an empty database.
func newPostgresDatabase(t testing.TB) string {
	t.Helper()
	address, err := url.Parse(pgtest.URL(t))
	require.NoError(t, err)
	admin, name := connectPostgres(t, address.String()), "test_"+strings.ToLower(rand.Text())
	_, err = admin.Exec(t.Context(), "CREATE DATABASE "+name)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := admin.Exec(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)")
		assert.NoError(t, err)
	})
	address.Path = "/" + name
	return address.String()
}

func connectPostgres(t testing.TB, database string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), database)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func openPostgres(t testing.TB, database string) *postgres.Store {
	t.Helper()
	store, err := postgres.Open(t.Context(), connectPostgres(t, database))
	require.NoError(t, err)
	return store
}

func TestReleaseLeftRunningThroughAnUpgradeOfItsSchema(t *testing.T) {
	d := newDeployment(t, "PostgreSQL")
	old := d.released()
	ended := d.call(old.Client, "steps", harness.Args{"n": 1})
	d.await(old.Client, ended, "completed")
	asking := d.call(old.Client, "steps", harness.Args{"n": 2, "approve": true})
	d.await(old.Client, asking, "input_required")

	r := d.today()
	_, err := old.Call(d.context(), "steps", harness.Args{"n": 1})
	require.Error(t, err, "the old release must store nothing more")
	assert.Equal(t, "1 steps", d.await(r.Client, ended, "completed").Result.Text())
	assert.Equal(t, "2 steps", d.approve(r.Client, asking), "its task must be taken over while it still runs")
	assert.Equal(t, map[string][]int{ended: {1}, asking: {1, 2}}, d.effects())

	again, err := harness.Launch(harness.ReleasedBinary(t), "-store", d.store)
	if err == nil {
		again.Kill()
	}
	assert.ErrorContains(t, err, "upgrade mcptasks/postgres", "nor must it start again")
}
