package postgres_test

import (
	"context"
	"encoding/json"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
)

// These samples have the first schema and the third.
const firstSample, thirdSample = "testdata/v1.sql", "testdata/marks-v2.sql"

func restore(tb testing.TB, pool *pgxpool.Pool, sample string) {
	dump, err := os.ReadFile(sample)
	require.NoError(tb, err)
	exec(tb, pool, string(dump))
	pool.Reset() // the dump changes its session's settings
}

// describe lists all that the schema mcptasks has, apart from rows.
func describe(t *testing.T, pool *pgxpool.Pool) []string {
	rows, _ := pool.Query(t.Context(), `
		WITH ours AS (SELECT * FROM pg_class WHERE relnamespace = 'mcptasks'::regnamespace AND relname NOT LIKE 'river%')
		SELECT concat_ws(' ', relname, relkind, reloptions, relreplident) FROM pg_class WHERE relnamespace = 'mcptasks'::regnamespace
		UNION ALL SELECT concat_ws(' ', relname, attnum, attname, format_type(atttypid, atttypmod), attnotnull, attcollation,
			(SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum)) FROM ours JOIN pg_attribute ON attrelid = oid
		UNION ALL SELECT pg_get_indexdef(oid) FROM ours WHERE relkind = 'i'
		UNION ALL SELECT conname || ' ' || pg_get_constraintdef(c.oid) FROM pg_constraint c JOIN ours ON conrelid = ours.oid WHERE contype <> 'n'
		UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid::regclass::text LIKE 'mcptasks.%'
		UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'mcptasks'::regnamespace
		ORDER BY 1`)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return lines
}

func TestAnUpgradedSchemaEqualsANewOne(t *testing.T) {
	server := pgtest.URL(t)
	t.Parallel()
	fresh := connect(t, newDatabase(t, server))
	open(t, fresh)
	for _, sample := range []string{firstSample, thirdSample} {
		pool := connect(t, newDatabase(t, server))
		restore(t, pool, sample)
		open(t, pool)
		assert.Equal(t, describe(t, fresh), describe(t, pool), sample)
		assert.Positive(t, count(t, pool, "mcptasks.mcptasks_migrations WHERE version > 1"), "earlier releases must refuse it")
	}
}

func all(tb testing.TB, store driver.Store, q driver.Query) (records []driver.Record) {
	tb.Helper()
	for q.Limit = 10_000; ; {
		page, err := store.Find(tb.Context(), q)
		require.NoError(tb, err)
		if records = append(records, page...); len(page) < q.Limit {
			return records
		}
		q.AfterCreatedAt, q.AfterID = page[len(page)-1].CreatedAt, page[len(page)-1].ID
	}
}

func byStage(t *testing.T, counts []driver.Count, err error) map[driver.Stage]int {
	t.Helper()
	require.NoError(t, err)
	sums := map[driver.Stage]int{}
	for _, c := range counts {
		sums[c.Stage] += c.Tasks
	}
	return sums
}

func TestAnUpgradeKeepsEveryCount(t *testing.T) {
	server := pgtest.URL(t)
	t.Parallel()
	for sample, recently := range map[string]string{
		firstSample: "UPDATE mcptasks.tasks SET updated_at = now()",
		thirdSample: "UPDATE mcptasks.ending_sums SET minute = date_trunc('minute', now()); UPDATE mcptasks.changes SET minute = date_trunc('minute', now()) WHERE minute IS NOT NULL",
	} {
		t.Run(sample, func(t *testing.T) {
			pool, ctx := connect(t, newDatabase(t, server)), t.Context()
			restore(t, pool, sample)
			exec(t, pool, recently)
			store := open(t, pool)

			counts, err := store.Counts(ctx, "sample")
			assert.Equal(t, map[driver.Stage]int{
				"running": 2, "waiting": 1, "queued": 1, "open": 1, "succeeded": 1, "tool_error": 1, "failed": 1, "cancelled": 1,
			}, byStage(t, counts, err))
			counts, err = store.Endings(ctx, "sample", time.Time{})
			assert.Equal(t, map[driver.Stage]int{"succeeded": 1, "tool_error": 1, "failed": 1, "cancelled": 1}, byStage(t, counts, err))
			for _, q := range []driver.Query{{Owner: "user:ann", Tool: "working"}, {Tool: "working"}, {Owner: "user:ann", Stages: []driver.Stage{"open"}}} {
				q.Namespace = "sample"
				assert.Len(t, all(t, store, q), 1, "%+v", q)
			}

			rec := newRecord(driver.PhaseOpen)
			rec.Namespace, rec.Owner, rec.Tool = "sample", "user:ann", "working"
			for _, full := range []driver.Quota{{Total: 5, PerOwner: 6}, {Total: 6, PerOwner: 5}} {
				_, err = store.Create(ctx, rec, nil, full)
				require.ErrorIs(t, err, driver.ErrLimit)
			}
			_, err = store.Create(ctx, rec, nil, driver.Quota{Total: 6, PerOwner: 6})
			require.NoError(t, err)
			for _, full := range []driver.Quota{{Total: 1, PerOwner: 2}, {Total: 2, PerOwner: 1}} {
				_, err = store.Update(ctx, "sample", rec.ID, func(e *driver.Edit) error { e.Record.Place, e.Places = driver.PlaceTaken, full; return nil })
				require.ErrorIs(t, err, driver.ErrLimit, "a held task must have a place")
			}

			exec(t, pool, "DELETE FROM mcptasks.tasks")
			usage, err := store.Usage(ctx, "sample", "user:ann")
			require.NoError(t, err)
			assert.Zero(t, usage)
		})
	}
}

func TestAnUpgradeMapsEachKindOfTask(t *testing.T) {
	pool := connect(t, database(t))
	restore(t, pool, thirdSample)
	exec(t, pool, `DELETE FROM mcptasks.tasks WHERE tool <> 'queued';
		INSERT INTO mcptasks.tasks (id, phase, epoch, stage_mark, wake_at, due_at, owed, state, join_key, join_call, status, message,
			created_at, updated_at, version, marked_version, retention_ns, progress, total, journal_length, namespace_key, namespace, owner, tool)
		SELECT v.*, v.id, 'call', 'completed', '', created_at, '2001-01-01Z', 1, 1, 0, 0, 0, 0, namespace_key, namespace, owner, 'other'
		FROM mcptasks.tasks, (VALUES
			('wakes first', 'queued', 2, 'asleep', '2101-01-01Z'::timestamptz, '2102-01-01Z'::timestamptz, false, ''::bytea),
			('is due first', 'queued', 2, 'waiting', '2102-01-01Z', '2101-01-01Z', false, ''),
			('never ran', 'queued', 1, 'stranded', NULL, '2101-01-01Z', false, ''),
			('handed over', 'queued', 2, '', NULL, NULL, false, '{"left":"shutdown"}'),
			('woken', 'queued', 2, '', NULL, NULL, false, '{"left":"parked"}'),
			('ended', 'ended', 2, '', NULL, '2101-01-01Z', false, ''),
			('owed', 'ended', 2, '', NULL, NULL, true, ''),
			('owed later', 'ended', 2, '', '2101-01-01Z', '2102-01-01Z', true, '')) v (id)`)
	store := open(t, pool)

	type mapping struct {
		phase        driver.Phase
		stage        driver.Stage
		place        driver.Place
		due, expires int // years, of which 1 is never
	}
	got := map[string]mapping{}
	for _, rec := range all(t, store, driver.Query{Namespace: "sample", Tool: "other"}) {
		got[rec.ID] = mapping{rec.Phase, rec.Stage, rec.Place, rec.DueAt.UTC().Year(), rec.ExpiresAt.UTC().Year()}
		assert.Equal(t, []string{rec.ID, "call"}, []string{rec.JoinKey, rec.JoinCall})
	}
	assert.Equal(t, map[string]mapping{
		"wakes first":  {"parked", "asleep", "", 2101, 1},
		"is due first": {"parked", "waiting", "", 2101, 1},
		"never ran":    {"queued", "queued", "", 2101, 1},
		"handed over":  {"queued", "queued", "taken", 1, 1},
		"woken":        {"queued", "queued", "", 1, 1},
		"ended":        {"ended", "succeeded", "", 1, 2101},
		"owed":         {"ended", "succeeded", "", 2001, 1},
		"owed later":   {"ended", "succeeded", "", 2101, 2102},
	}, got)

	w := startWorker(t, store, workerSetup{namespace: "sample", tools: []string{"other"}, lease: time.Hour})
	assert.ElementsMatch(t, []string{"never ran", "handed over", "woken"}, []string{next(t, w.claimed).ID, next(t, w.claimed).ID, next(t, w.claimed).ID})
}

func TestAnUpgradeWaitsForADumpAndNobodyWaitsForIt(t *testing.T) {
	config := database(t)
	config.MaxConns = 8
	pool := connect(t, config)
	restore(t, pool, firstSample)
	endDump := hold(t, pool, "LOCK TABLE mcptasks.tasks, mcptasks.journal, mcptasks.leases IN ACCESS SHARE MODE")

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := postgres.Open(ctx, pool, postgres.WithLogger(quiet))
	require.ErrorIs(t, err, context.DeadlineExceeded)

	opened := make(chan error)
	go func() { _, err := postgres.Open(t.Context(), pool, postgres.WithLogger(quiet)); opened <- err }()
	const oldWrite = "CALL mcptasks.renew_leases('sample', '{}', '{}', '1 s', NULL, NULL); "
	for range 2 {
		awaitCount(t, pool, 1, "pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'")
		exec(t, pool, "UPDATE mcptasks.leases SET epoch = epoch; UPDATE mcptasks.tasks SET version = version")
		exec(t, pool, oldWrite)
	}
	endDump()
	require.NoError(t, next(t, opened))
	_, err = pool.Exec(t.Context(), oldWrite)
	assert.Error(t, err, "a program that is left running must not be able to write")
}

func TestAnUpgradeOutlastsTheServersTimeouts(t *testing.T) {
	config := database(t)
	admin := connect(t, config)
	restore(t, admin, thirdSample)
	config.ConnConfig.RuntimeParams["statement_timeout"], config.ConnConfig.RuntimeParams["lock_timeout"] = "1s", "1s"
	if count(t, admin, "pg_settings WHERE name = 'transaction_timeout'") > 0 {
		config.ConnConfig.RuntimeParams["transaction_timeout"] = "1500ms"
	}
	// This stands for the time that copying many tasks takes.
	exec(t, admin, `CREATE FUNCTION public.slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(2); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER INSERT ON mcptasks.mcptasks_migrations EXECUTE FUNCTION public.slow()`)
	together(3, func(int) {
		_, err := postgres.Open(t.Context(), connect(t, config))
		assert.NoError(t, err)
	})
}

func TestAnUpgradeGoesAheadOfAutovacuum(t *testing.T) {
	t.Parallel()
	pool := connect(t, parse(t, pgtest.Start(t).URL))
	restore(t, pool, firstSample)
	// At this pace the vacuum takes several minutes.
	exec(t, pool, `ALTER TABLE mcptasks.journal SET (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
		INSERT INTO mcptasks.journal SELECT i, id, namespace, convert_to(repeat('x', 1500), 'UTF8') FROM mcptasks.tasks, generate_series(100, 1500) i;
		DELETE FROM mcptasks.journal WHERE position >= 100`)
	exec(t, pool, "ALTER SYSTEM SET autovacuum_naptime = 1")
	exec(t, pool, "SELECT pg_reload_conf()")
	pool.Reset() // a backend reports its counts as it exits
	awaitCount(t, pool, 1, "pg_stat_progress_vacuum WHERE relid = 'mcptasks.journal'::regclass")

	ctx, cancel := context.WithTimeout(t.Context(), patience/2)
	defer cancel()
	_, err := postgres.Open(ctx, pool)
	require.NoError(t, err)
}

// The third schema kept the time at which a parked task should have woken, if no server then had its tool.
func TestAnUpgradeKeepsATaskThatWasStrandedAsItWoke(t *testing.T) {
	pool := connect(t, database(t))
	restore(t, pool, thirdSample)
	exec(t, pool, "UPDATE marks.tasks SET stage_mark = 'stranded', wake_at = '2001-01-01Z' WHERE tool = 'parked'")
	store := open(t, pool, postgres.WithSchema("marks"))
	_, stop := serve(t, store, 1, nil) // it lacks the tool too
	awaitCount(t, pool, 0, "marks.tasks WHERE tool = 'parked' AND due_at < now()")
	stop()

	s := newMarksServer(t, pool, 10, func(map[string]json.RawMessage) error { return nil })
	s.Start()
	task := s.await(t, "parked", anyTask)
	require.NoError(t, s.Signal(t.Context(), task.ID, "built", "green"), task.Message)
	assert.Equal(t, mcp.TaskStatusCompleted, s.await(t, "parked", ended).Status)
}

// An upgrade cannot read whether an encrypted task was interrupted, and so has a place, or was woken and wants one.
func TestEncryptedTasksThatWereWokenKeepToTheirLimitAfterAnUpgrade(t *testing.T) {
	const tasks = 6
	pool := connect(t, database(t))
	var running, done atomic.Int64
	work := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if _, err := mcptasks.Await[string](ctx, "built", time.Hour); err != nil {
			return nil, err
		}
		assert.EqualValues(t, 1, running.Add(1))
		time.Sleep(200 * time.Millisecond)
		running.Add(-1)
		done.Add(1)
		return mcp.NewToolResultText("done"), nil
	}
	start := func(schema string, workers int, opts ...mcptasks.ToolOption) *sampleServer {
		s := &sampleServer{Manager: mcptasks.New(mcptasks.WithStore(open(t, pool, postgres.WithSchema(schema))),
			mcptasks.WithWorkers(workers), mcptasks.WithEncryption(make([]byte, 32)), mcptasks.WithLogger(quiet))}
		s.server = server.NewMCPServer("worker", "1", mcptasks.WithTasks(s.Manager))
		s.server.AddTools(s.Tool(mcp.NewTool("export"), work, append(opts, mcptasks.Resumable(), mcptasks.ParkAfter(0))...))
		s.Start()
		t.Cleanup(func() { assert.NoError(t, s.Shutdown(context.Background())) })
		return s
	}

	// The third schema's states name no limit, like those of a tool that has none.
	s := start("today", tasks)
	for range tasks {
		s.send(t, "tools/call", `"name":"export"`)
	}
	awaitCount(t, pool, tasks, "today.tasks WHERE phase = 'parked'")
	require.NoError(t, s.Shutdown(t.Context()))
	s = start("today", 0)
	for _, rec := range all(t, open(t, pool, postgres.WithSchema("today")), driver.Query{}) {
		require.NoError(t, s.Signal(t.Context(), rec.ID, "built", "green"))
	}
	restore(t, pool, thirdSample)
	const columns = `id, namespace, namespace_key, owner, tool, phase, epoch, version, created_at, updated_at, due_at,
		retention_ns, progress, total, status, message, state, journal_length`
	exec(t, pool, `INSERT INTO mcptasks.tasks (`+columns+`) SELECT `+columns+` FROM today.tasks;
		INSERT INTO mcptasks.journal SELECT position, id, namespace, entry FROM today.journal`)

	start("mcptasks", tasks, mcptasks.Concurrency(1, 0))
	await(t, "the tasks to end", func() bool { return done.Load() == tasks })
}
