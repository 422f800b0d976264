package postgres_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
	"github.com/mcptasks/mcptasks/storetest"
)

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

var roomy = mcptasks.Quota{Total: 1 << 30, PerOwner: 1 << 30}

// database returns the configuration of an empty database. A test is parallel
// from here on, which lets all tests share one server.
func database(tb testing.TB) *pgxpool.Config {
	tb.Helper()
	config, err := pgxpool.ParseConfig(pgtest.URL(tb))
	require.NoError(tb, err)
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	admin, name := connect(tb, config), "test_"+strings.ToLower(rand.Text())
	exec(tb, admin, "CREATE DATABASE "+name)
	tb.Cleanup(func() { exec(tb, admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	config.ConnConfig.Database = name
	return config
}

func connect(tb testing.TB, config *pgxpool.Config) *pgxpool.Pool {
	tb.Helper()
	pool, err := pgxpool.NewWithConfig(context.Background(), config.Copy())
	require.NoError(tb, err)
	tb.Cleanup(pool.Close)
	return pool
}

func open(tb testing.TB, pool *pgxpool.Pool, opts ...postgres.Option) *postgres.Store {
	tb.Helper()
	logger := postgres.WithLogger(slog.New(slog.NewTextHandler(tb.Output(), nil)))
	store, err := postgres.Open(tb.Context(), pool, append([]postgres.Option{logger}, opts...)...)
	require.NoError(tb, err)
	return store
}

func exec(tb testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	tb.Helper()
	_, err := pool.Exec(context.Background(), sql, args...)
	require.NoError(tb, err)
}

func count(tb testing.TB, pool *pgxpool.Pool, from string) (n int) {
	tb.Helper()
	require.NoError(tb, pool.QueryRow(tb.Context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

func awaitCount(tb testing.TB, pool *pgxpool.Pool, want int, from string) {
	tb.Helper()
	for deadline := time.Now().Add(patience); count(tb, pool, from) != want; time.Sleep(tick) {
		require.True(tb, time.Now().Before(deadline), "waiting for %d rows of %s", want, from)
	}
}

// background runs f until the test ends.
func background(tb testing.TB, f func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- f(tb.Context()) }()
	tb.Cleanup(func() { require.ErrorIs(tb, next(tb, done), context.Canceled) })
}

func next[T any](tb testing.TB, values <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-values:
	case <-time.After(patience):
		require.FailNow(tb, "nothing happened for "+patience.String())
	}
	return value
}

func newRecord(phase mcptasks.Phase) mcptasks.Record {
	now := time.Now()
	return mcptasks.Record{
		ID: uuid.NewString(), Owner: "ann", Tool: "export", Phase: phase, Epoch: 1, Status: mcp.TaskStatusWorking,
		CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour), Retention: time.Hour, State: []byte(`{"attempt":1}`),
	}
}

func create(tb testing.TB, store mcptasks.Store, phase mcptasks.Phase) mcptasks.Record {
	tb.Helper()
	rec, err := store.Create(tb.Context(), newRecord(phase), nil, roomy)
	require.NoError(tb, err)
	return rec
}

func move(ctx context.Context, store mcptasks.Store, id string, phase mcptasks.Phase) (mcptasks.Record, error) {
	return store.Update(ctx, "", id, func(e *mcptasks.Edit) error {
		e.Record.Phase, e.Record.DueAt = phase, e.Now.Add(time.Hour)
		e.Record.Epoch++
		return nil
	})
}

func TestContract(t *testing.T) {
	pgtest.URL(t) // keeps the server between subtests
	t.Parallel()
	for name, configure := range map[string]func(*pgxpool.Config){
		"German dates": func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["datestyle"] = "German" },
		"one connection, no prepared statements": func(c *pgxpool.Config) {
			c.MaxConns, c.ConnConfig.DefaultQueryExecMode = 1, pgx.QueryExecModeSimpleProtocol
		},
		"serializable, far time zone, no search path": func(c *pgxpool.Config) {
			c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
			c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "serializable"
			c.ConnConfig.RuntimeParams["timezone"] = "Pacific/Chatham"
			c.ConnConfig.RuntimeParams["search_path"] = ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := database(t)
			configure(config)
			a, b := connect(t, config), connect(t, config)
			storetest.Run(t, func(t *testing.T) (mcptasks.Store, mcptasks.Store) {
				schema := postgres.WithSchema("s_" + strings.ToLower(rand.Text()))
				return open(t, a, schema), open(t, b, schema)
			})
		})
	}
}
