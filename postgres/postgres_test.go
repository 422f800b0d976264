package postgres_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
	"github.com/mcptasks/mcptasks/storetest"
)

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

var roomy = driver.Quota{Total: 1 << 30, PerOwner: 1 << 30}

func parse(tb testing.TB, url string) *pgxpool.Config {
	tb.Helper()
	config, err := pgxpool.ParseConfig(url)
	require.NoError(tb, err)
	return config
}

// database returns the configuration of an empty database. A test is parallel
// from here on, which lets all tests share one server.
func database(tb testing.TB) *pgxpool.Config {
	tb.Helper()
	url := pgtest.URL(tb)
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	return newDatabase(tb, url)
}

func newDatabase(tb testing.TB, url string) *pgxpool.Config {
	tb.Helper()
	config := parse(tb, url)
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

func await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(tick) {
		require.True(tb, time.Now().Before(deadline), "waiting for "+what)
	}
}

func awaitCount(tb testing.TB, pool *pgxpool.Pool, want int, from string) {
	tb.Helper()
	await(tb, "the rows of "+from, func() bool { return count(tb, pool, from) == want })
}

// hold runs a statement in a transaction that stays open until release, or the end of the test.
func hold(tb testing.TB, pool *pgxpool.Pool, sql string, args ...any) (release func()) {
	tb.Helper()
	tx, err := pool.Begin(tb.Context())
	require.NoError(tb, err)
	release = sync.OnceFunc(func() { _ = tx.Rollback(context.Background()) }) // the server may have ended it
	tb.Cleanup(release)
	_, err = tx.Exec(tb.Context(), sql, args...)
	require.NoError(tb, err)
	return release
}

// background runs f until stop is called or the test ends.
func background(tb testing.TB, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.ErrorIs(tb, next(tb, done), context.Canceled)
	})
	tb.Cleanup(stop)
	return stop
}

func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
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

var stageOf = map[driver.Phase]driver.Stage{
	driver.PhaseQueued: driver.StageQueued, driver.PhaseHeld: driver.StageRunning, driver.PhaseParked: driver.StageAsleep,
	driver.PhaseOpen: driver.StageOpen, driver.PhaseEnded: driver.StageSucceeded,
}

func newRecord(phase driver.Phase) driver.Record {
	now := time.Now()
	return driver.Record{
		ID: rand.Text(), Owner: "ann", Tool: "export", Phase: phase, Stage: stageOf[phase], Epoch: 1, Status: mcp.TaskStatusWorking,
		CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour), Retention: time.Hour, State: []byte(`{"attempt":1}`),
	}
}

func create(tb testing.TB, store driver.Store, phase driver.Phase) driver.Record {
	tb.Helper()
	rec, err := store.Create(tb.Context(), newRecord(phase), nil, roomy)
	require.NoError(tb, err)
	return rec
}

// enter moves the record of an edit to a phase, in which it is due or expires in an hour.
func enter(e *driver.Edit, phase driver.Phase) {
	e.Record.Phase, e.Record.Stage, e.Record.DueAt, e.Record.UpdatedAt = phase, stageOf[phase], e.Now.Add(time.Hour), e.Now
	e.Record.Epoch++
	if phase == driver.PhaseEnded {
		e.Record.DueAt, e.Record.ExpiresAt = time.Time{}, e.Record.DueAt
	}
}

func move(ctx context.Context, store driver.Store, id string, phase driver.Phase) (driver.Record, error) {
	return store.Update(ctx, "", id, func(e *driver.Edit) error { enter(e, phase); return nil })
}

func leaseOf(rec driver.Record) driver.Lease {
	return driver.Lease{ID: rec.ID, Epoch: rec.Epoch, Version: rec.Version}
}

// A tracer is told of each round trip as it starts, with the arguments of all its statements.
type tracer func(args []any)

func (f tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	f(data.Args)
	return ctx
}

func (f tracer) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	var args []any
	for _, query := range data.Batch.QueuedQueries {
		args = append(args, query.Arguments...)
	}
	f(args)
	return ctx
}

func (tracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (tracer) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (tracer) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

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
			schema := postgres.WithSchema("contract")
			open(t, a, schema)
			storetest.Run(t, func(t *testing.T) (driver.Store, driver.Store) {
				// This takes much less time than a new schema for each rule.
				exec(t, a, `DELETE FROM contract.tasks`)
				exec(t, a, `DO $$ DECLARE name text; BEGIN
					FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'contract' AND tablename NOT LIKE '%migration%' LOOP
						EXECUTE 'DELETE FROM contract.' || name;
					END LOOP; END $$`)
				return open(t, a, schema), open(t, b, schema)
			})
		})
	}
}
