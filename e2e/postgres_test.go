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
