package postgres_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
)

// A firstRelease makes the statements that a program of schema version 1 makes,
// for tasks of ann's tool export.
type firstRelease struct{ *pgxpool.Pool }

func digest(names string) string {
	sum := sha256.Sum256([]byte(names))
	return uuid.UUID(sum[:16]).String()
}

func (r firstRelease) create(ctx context.Context, phase string, journal ...[]byte) (string, error) {
	id := uuid.NewString()
	_, err := r.Exec(ctx, `CALL mcptasks.create_task($1, '', $2, 'ann', $3, 'export', $4, 1, 'working', '', 0, 0,
		'0', '1 hour', 0, NULL, NULL, $5, 1000000, 1000000, 'channel', NULL, NULL, NULL)`, id, digest(""), digest("\x00ann"), phase, journal)
	return id, err
}

func (r firstRelease) update(ctx context.Context, id, phase, status, state string, journal ...[]byte) error {
	var version int64
	var held bool
	var due time.Time
	if err := r.QueryRow(ctx, `SELECT version, phase = 'held', CASE phase WHEN 'held' THEN mcptasks.lease_end(id, namespace) ELSE due_at END
		FROM mcptasks.find_task($1, '')`, id).Scan(&version, &held, &due); err != nil {
		return err
	}
	_, err := r.Exec(ctx, `CALL mcptasks.update_task($1, '', $2, $3, $4, $5, 2, $6, '', 0, 0, now(), $4, 0, false, $7, NULL, false, $8, 'channel', NULL)`,
		id, version, held, due, phase, status, []byte(state), journal)
	return err
}

// firstSchema fills a database with the sample of version 1.
func firstSchema(t *testing.T, pool *pgxpool.Pool) {
	dump, err := os.ReadFile("testdata/v1.sql")
	require.NoError(t, err)
	exec(t, pool, string(dump))
	pool.Reset() // the dump changes its session's settings
}

func stages(t *testing.T, counts []mcptasks.Count, err error) map[mcptasks.Stage]int {
	t.Helper()
	require.NoError(t, err)
	sums := map[mcptasks.Stage]int{}
	for _, c := range counts {
		sums[c.Stage] += c.Tasks
	}
	return sums
}

func TestAnUpgradeWaitsForADumpAndNobodyWaitsForIt(t *testing.T) {
	config := database(t)
	config.MaxConns = 8
	pool := connect(t, config)
	firstSchema(t, pool)
	endDump := hold(t, pool, "LOCK TABLE mcptasks.tasks, mcptasks.journal, mcptasks.leases IN ACCESS SHARE MODE")

	old := firstRelease{connect(t, config)}
	var made atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	for range 2 {
		load.Go(func() {
			for !stop.Load() {
				id, err := old.create(t.Context(), "held")
				assert.NoError(t, err)
				made.Add(1)
				assert.NoError(t, old.update(t.Context(), id, "ended", "completed", ""))
				time.Sleep(tick)
			}
		})
	}
	idle, err := old.create(t.Context(), "open")
	require.NoError(t, err)
	load.Go(func() { // one of its reads will be waiting for the lock when the columns are added
		for ; !stop.Load(); time.Sleep(time.Millisecond) {
			_, err := old.Exec(t.Context(), "SELECT id, namespace, version FROM mcptasks.find_task($1, '')", idle)
			assert.NoError(t, err)
		}
	})
	defer load.Wait()
	defer stop.Store(true)

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err = postgres.Open(ctx, pool, postgres.WithLogger(slog.New(slog.DiscardHandler)))
	require.ErrorIs(t, err, context.DeadlineExceeded)

	opened := make(chan *postgres.Store)
	go func() { opened <- open(t, pool) }()
	awaitCount(t, pool, 1, "pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation' AND query LIKE '%LOCK TABLE%'")
	for want, deadline := made.Load()+50, time.Now().Add(patience); made.Load() < want; time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "creates must go on meanwhile")
	}
	endDump()
	store := next(t, opened)
	stop.Store(true)
	load.Wait()

	counts, err := store.Counts(t.Context(), "")
	assert.Equal(t, map[mcptasks.Stage]int{"succeeded": int(made.Load()), "open": 1}, stages(t, counts, err))
	counts, err = store.Counts(t.Context(), "sample")
	assert.Equal(t, map[mcptasks.Stage]int{
		"running": 2, "waiting": 1, "queued": 1, "open": 1, "succeeded": 1, "tool_error": 1, "failed": 1, "cancelled": 1,
	}, stages(t, counts, err))
	assert.Equal(t, 1, count(t, pool, "mcptasks.mcptasks_migrations"), "the first release refuses any other version")
}

func TestAnUpgradeKeepsARestrictedRoleWorking(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.Start(t).URL) // roles span a server
	require.NoError(t, err)
	admin := connect(t, config)
	firstSchema(t, admin)
	exec(t, admin, `DELETE FROM mcptasks.tasks; CREATE ROLE "The App"; GRANT USAGE ON SCHEMA mcptasks TO "The App";
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA mcptasks TO "The App";
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA mcptasks TO "The App";`)
	config.ConnConfig.RuntimeParams["role"] = "The App"
	pool := connect(t, config)
	_, err = postgres.Open(t.Context(), pool)
	require.ErrorContains(t, err, "takes the role that owns it")

	open(t, admin)
	useEveryRoutine(t, pool, open(t, pool), "mcptasks")
	_, err = firstRelease{pool}.create(t.Context(), "queued", []byte("call"))
	require.NoError(t, err)
}

func TestALaterSchemaSaysWhoMayOpenIt(t *testing.T) {
	pool := connect(t, database(t))
	open(t, pool)
	exec(t, pool, "INSERT INTO mcptasks.mcptasks_additions VALUES (998, 1)")
	open(t, pool)
	exec(t, pool, "INSERT INTO mcptasks.mcptasks_additions VALUES (999, 998)")
	_, err := postgres.Open(t.Context(), pool)
	require.ErrorContains(t, err, "at version 999")
}

func TestTheFirstReleaseMayWriteToo(t *testing.T) {
	pool := connect(t, database(t))
	store, old, ctx := open(t, pool), firstRelease{pool}, t.Context()
	marks := asleep()
	marks.Key, marks.Call, marks.Owed = "key", "call", true
	answered, cancelled := queue(t, store, "ann", "export", marks), queue(t, store, "ann", "export", asleep())
	queued, err := old.create(ctx, "queued", make([]byte, 100_000))
	require.NoError(t, err)
	failed, err := old.create(ctx, "held")
	require.NoError(t, err)
	require.NoError(t, old.update(ctx, answered, "queued", "working", "", make([]byte, 100_000)))
	require.NoError(t, old.update(ctx, cancelled, "ended", "cancelled", ""))
	for range 2 {
		require.NoError(t, old.update(ctx, failed, "held", "working", "", make([]byte, 50_000)))
	}
	require.NoError(t, old.update(ctx, failed, "ended", "completed", `{"toolError":true}`))

	rec, err := store.Get(ctx, "", answered)
	require.NoError(t, err)
	assert.Equal(t, mcptasks.Marks{Key: "key", Call: "call", Owed: true}, rec.Marks)
	page, err := store.Find(ctx, mcptasks.Search{Stages: []mcptasks.Stage{mcptasks.StageToolError}, Limit: 5})
	require.NoError(t, err)
	require.Len(t, page, 1)
	assert.Equal(t, failed, page[0].ID)
	for range 2 { // before and after the changes are summed
		counts, err := store.Counts(ctx, "")
		assert.Equal(t, map[mcptasks.Stage]int{"queued": 2, "cancelled": 1, "tool_error": 1}, stages(t, counts, err))
		counts, err = store.Endings(ctx, "", time.Time{})
		assert.Equal(t, map[mcptasks.Stage]int{"cancelled": 1, "tool_error": 1}, stages(t, counts, err))
		usage, err := store.Usage(ctx, "", "ann")
		require.NoError(t, err)
		assert.InDelta(t, 300_000, usage, 5000)
		exec(t, pool, "CALL mcptasks.purge_tasks(10, NULL)")
	}
	assert.Zero(t, count(t, pool, "mcptasks.changes"))
	claimed := dispatch(t, store, patience, nil)
	assert.ElementsMatch(t, []string{answered, queued}, []string{next(t, claimed), next(t, claimed)})
}

func TestAfterARollbackEveryQueuedTaskHasAJob(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	offered, parked := create(t, store, mcptasks.PhaseQueued).ID, queue(t, store, "ann", "export", asleep())
	exec(t, pool, "CALL mcptasks.offer_tasks($1, 'a dead worker', 1, '1 hour', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)", digest(""))
	require.Equal(t, 3, count(t, pool, "mcptasks.river_job"))

	finished, workers := make(chan string, 10), river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[lookalikeArgs]) error {
		assert.NoError(t, firstRelease{pool}.update(ctx, job.Args.ID, "ended", "completed", ""))
		finished <- job.Args.ID
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		Schema: "mcptasks", Logger: slog.New(slog.DiscardHandler), Workers: workers, PollOnly: true, LeaderElectionDisabled: true,
		Queues: map[string]river.QueueConfig{digest(""): {MaxWorkers: 5}},
	})
	require.NoError(t, err)
	require.NoError(t, client.Start(context.Background()))
	t.Cleanup(func() { assert.NoError(t, client.Stop(context.Background())) })
	assert.ElementsMatch(t, []string{offered, parked}, []string{next(t, finished), next(t, finished)})
	assert.Zero(t, count(t, pool, "mcptasks.river_job")+count(t, pool, "mcptasks.line"))
}

// A laterRiver has one migration more than this build's.
type laterRiver struct{ *riverpgxv5.Driver }

func (d laterRiver) GetMigrationFS(line string) fs.FS {
	files := fstest.MapFS{}
	names, _ := fs.Glob(d.Driver.GetMigrationFS(line), "migration/main/*") // River refuses a gap in them
	for _, name := range names {
		data, _ := fs.ReadFile(d.Driver.GetMigrationFS(line), name)
		files[name] = &fstest.MapFile{Data: data}
	}
	for _, direction := range []string{"up", "down"} {
		name := fmt.Sprintf("migration/main/%03d_later.%s.sql", len(names)/2+1, direction)
		files[name] = &fstest.MapFile{Data: []byte("CREATE TABLE public.later ()")}
	}
	return files
}

func TestALaterRiverLeavesTheSchemaAlone(t *testing.T) {
	pool := connect(t, database(t))
	require.NoError(t, open(t, pool).Migrate(t.Context(), laterRiver{riverpgxv5.New(pool)}))
	assert.Zero(t, count(t, pool, "pg_tables WHERE tablename = 'later'"))
}
