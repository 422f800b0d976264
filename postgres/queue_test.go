package postgres_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
)

func queue(tb testing.TB, store driver.Store, owner, tool string) string {
	tb.Helper()
	rec := newRecord(driver.PhaseQueued)
	rec.Owner, rec.Tool = owner, tool
	_, err := store.Create(tb.Context(), rec, nil, roomy)
	require.NoError(tb, err)
	return rec.ID
}

// backlog queues tasks one at a time, since a batch that overtakes a slow one may repeat its turns.
func backlog(tb testing.TB, store driver.Store, tasks int, owner, tool string) (ids []string) {
	tb.Helper()
	for range tasks {
		ids = append(ids, queue(tb, store, owner, tool))
	}
	return ids
}

// A workerSetup has defaults for all that it leaves out.
type workerSetup struct {
	namespace   string
	tools       []string
	concurrency int
	lease       time.Duration
	// accept is called before each claim, and may decline it.
	accept func(ctx context.Context, id string) bool
	// run is called with each task that is claimed. By default it is sent to claimed.
	run func(ctx context.Context, rec driver.Record)
}

type worker struct {
	claimed chan driver.Record
	tools   atomic.Pointer[[]string]
	stop    func()
}

var errNotQueued = errors.New("offered too late")

func startWorker(tb testing.TB, store driver.Store, setup workerSetup) *worker {
	w := &worker{claimed: make(chan driver.Record)}
	if setup.tools == nil {
		setup.tools = []string{"export"}
	}
	if setup.run == nil {
		setup.run = func(ctx context.Context, rec driver.Record) {
			select {
			case w.claimed <- rec:
			case <-ctx.Done():
			}
		}
	}
	w.tools.Store(&setup.tools)
	w.stop = background(tb, func(ctx context.Context) error {
		return store.Dispatch(ctx, driver.Worker{
			Namespace: setup.namespace, Concurrency: cmp.Or(setup.concurrency, 1), Lease: cmp.Or(setup.lease, time.Hour),
			Tools: func() []string { return *w.tools.Load() },
			Run: func(id string) bool {
				if setup.accept != nil && !setup.accept(ctx, id) {
					return false
				}
				rec, err := store.Update(ctx, setup.namespace, id, func(e *driver.Edit) error {
					if e.Record.Phase != driver.PhaseQueued {
						return errNotQueued
					}
					enter(e, driver.PhaseHeld)
					return nil
				})
				if err == nil {
					setup.run(ctx, rec)
				}
				return err == nil || errors.Is(err, errNotQueued) || errors.Is(err, driver.ErrNotFound)
			},
		})
	})
	return w
}

// owners lets a worker run some tasks, and returns the names of their owners in order.
func (w *worker) owners(tb testing.TB, tasks int) (names string) {
	tb.Helper()
	for range tasks {
		names += next(tb, w.claimed).Owner
	}
	return names
}

// riverOf returns an operator's client of the store's River.
func riverOf(t *testing.T, pool *pgxpool.Pool) *river.Client[pgx.Tx] {
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{Schema: "mcptasks", Logger: quiet})
	require.NoError(t, err)
	return client
}

func jobsOf(t *testing.T, pool *pgxpool.Pool) []*rivertype.JobRow {
	list, err := riverOf(t, pool).JobList(t.Context(), river.NewJobListParams().First(10_000))
	require.NoError(t, err)
	return list.Jobs
}

func TestTwoBacklogsTakeTurnsOnWorkersWithDifferentTools(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	backlog(t, store, 100, "A", "fast")
	backlog(t, store, 100, "C", "slow")
	fast := startWorker(t, store, workerSetup{tools: []string{"fast", "idle"}})
	slow := startWorker(t, store, workerSetup{tools: []string{"slow"}})
	slow.owners(t, 2)
	fast.owners(t, 50)

	backlog(t, store, 100, "B", "fast")
	backlog(t, store, 100, "D", "slow")
	queue(t, store, "C", "fast")
	assert.Regexp(t, "^A{1,3}(BA){0,3}B?C(BA|AB){3}", fast.owners(t, 16), "a backlog for one worker must not count against its owner with another")
	assert.Regexp(t, "^C{1,3}(DC){5}", slow.owners(t, 14))

	// Nothing is queued for this tool, so only the worker knows which turn it has reached.
	awaitCount(t, pool, 1, `mcptasks.workers w WHERE cardinality(tool_keys) = 2
		AND turn + 8 >= (SELECT min(turn) FROM mcptasks.queue WHERE tool_key = ANY (w.tool_keys))`)
	backlog(t, store, 100, "E", "idle")
	served := fast.owners(t, 40)
	for _, owner := range []string{"A", "B", "E"} {
		assert.GreaterOrEqual(t, strings.Count(served, owner), 8, served)
	}
}

func TestABacklogOverManyToolsHoldsUpNobody(t *testing.T) {
	store := open(t, connect(t, database(t)))
	var tools []string
	for i := range 200 {
		tools = append(tools, fmt.Sprintf("tool %03d", i))
		queue(t, store, "A", tools[i])
	}
	for range 5 {
		queue(t, store, "B", tools[0])
	}
	assert.Equal(t, 5, strings.Count(startWorker(t, store, workerSetup{tools: tools}).owners(t, 15), "B"))
}

func TestWhatIsLeftOfACancelledBacklogHoldsUpNobody(t *testing.T) {
	store := open(t, connect(t, database(t)))
	backlog(t, store, 100, "A", "export")
	w := startWorker(t, store, workerSetup{tools: []string{"export", "import"}})
	w.owners(t, 1)
	for _, id := range backlog(t, store, 100, "C", "import")[:99] {
		_, err := move(t.Context(), store, id, driver.PhaseEnded)
		require.NoError(t, err)
	}
	queue(t, store, "B", "import")
	assert.Contains(t, w.owners(t, 10), "B")
}

func TestAWorkerThatHasStoppedSetsNobodysTurn(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	backlog(t, store, 100, "A", "slow")
	backlog(t, store, 100, "C", "fast")
	old := startWorker(t, store, workerSetup{tools: []string{"export", "fast"}})
	old.owners(t, 100)
	awaitCount(t, pool, 1, "mcptasks.workers WHERE turn > 50")
	old.stop()

	w := startWorker(t, store, workerSetup{tools: []string{"export", "slow"}})
	w.owners(t, 1)
	queue(t, store, "B", "export")
	assert.Contains(t, w.owners(t, 10), "B")
}

func TestAStreamOfNewOwnersDoesNotStarveABacklog(t *testing.T) {
	store := open(t, connect(t, database(t)))
	backlog(t, store, 50, "A", "export")
	w, served := startWorker(t, store, workerSetup{}), ""
	for i := range 30 {
		queue(t, store, fmt.Sprint(i), "export")
		served += w.owners(t, 1)
	}
	assert.GreaterOrEqual(t, strings.Count(served, "A"), 6, served)
}

// A worker that hangs before its claim looks to others just like one that has died there.
func TestTheTaskOfADeadWorkerIsOfferedAgain(t *testing.T) {
	pgtest.URL(t) // keeps the server between subtests
	t.Parallel()
	for name, waiting := range map[string]int{"to an idle worker": 0, "to one that is never idle": 2000} {
		t.Run(name, func(t *testing.T) {
			store, fetched := open(t, connect(t, database(t))), make(chan string, 1)
			id := queue(t, store, "ann", "export")
			startWorker(t, store, workerSetup{accept: func(ctx context.Context, id string) bool {
				fetched <- id
				<-ctx.Done()
				return false
			}})
			require.Equal(t, id, next(t, fetched))
			together(waiting, func(int) { queue(t, store, "ann", "export") })

			w := startWorker(t, store, workerSetup{lease: 400 * time.Millisecond})
			for passed := 0; next(t, w.claimed).ID != id; passed++ {
				require.Less(t, passed, waiting/2, "it must keep its turn")
				time.Sleep(tick)
			}
		})
	}
}

func TestTasksThatOnlyWaitAreNotOfferedAgain(t *testing.T) {
	const lease = 400 * time.Millisecond
	var looks atomic.Int64
	config := database(t)
	config.ConnConfig.Tracer = tracer(func(args []any) {
		if slices.Contains(args, any(lease)) { // only a look for lost tasks passes it
			looks.Add(1)
		}
	})
	awaitLooks := func(more int64) {
		want := looks.Load() + more
		await(t, "looks for lost tasks", func() bool { return looks.Load() >= want })
	}
	pool := connect(t, config)
	store := open(t, pool)
	backlog(t, store, 10, "ann", "export")
	backlog(t, store, 10, "ann", "nobody's")
	startWorker(t, store, workerSetup{lease: lease, concurrency: 2})
	awaitCount(t, pool, 2, "mcptasks.tasks WHERE phase = 'held'")
	awaitLooks(3) // a worker that was slow to start has had room, and rightly offers its tasks again

	last := slices.MaxFunc(jobsOf(t, pool), func(a, b *rivertype.JobRow) int { return cmp.Compare(a.ID, b.ID) }).ID
	awaitLooks(6)
	for _, job := range jobsOf(t, pool) {
		assert.LessOrEqual(t, job.ID, last)
	}
	assert.GreaterOrEqual(t, count(t, pool, "mcptasks.queue WHERE offers = 1"), 10, "the tasks of other tools must be left alone")
}

func TestAJobMayBeDeletedOrCancelledByHand(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	want := []string{queue(t, store, "ann", "export"), queue(t, store, "ann", "export")}
	jobs := jobsOf(t, pool)
	_, err := riverOf(t, pool).JobDelete(t.Context(), jobs[0].ID)
	require.NoError(t, err)
	_, err = riverOf(t, pool).JobCancel(t.Context(), jobs[1].ID)
	require.NoError(t, err)
	w := startWorker(t, store, workerSetup{lease: 200 * time.Millisecond})
	assert.ElementsMatch(t, want, []string{next(t, w.claimed).ID, next(t, w.claimed).ID})
}

func TestADeclinedTaskHoldsUpNoOther(t *testing.T) {
	store := open(t, connect(t, database(t)))
	declined, other := queue(t, store, "ann", "export"), queue(t, store, "ann", "export")
	var offers atomic.Int64
	began := time.Now()
	w := startWorker(t, store, workerSetup{accept: func(_ context.Context, id string) bool { return id != declined || offers.Add(1) > 4 }})
	assert.Equal(t, []string{other, declined}, []string{next(t, w.claimed).ID, next(t, w.claimed).ID})
	assert.Greater(t, time.Since(began), 2*time.Second, "its pauses must grow")
}

func TestNewToolsDoNotRaiseTheConcurrency(t *testing.T) {
	store := open(t, connect(t, database(t)))
	var running atomic.Int64
	release := make(chan struct{})
	busy := startWorker(t, store, workerSetup{concurrency: 2, run: func(ctx context.Context, _ driver.Record) {
		assert.LessOrEqual(t, running.Add(1), int64(2))
		defer running.Add(-1)
		select {
		case <-release:
		case <-ctx.Done():
		}
	}})
	queue(t, store, "ann", "export")
	await(t, "the first task", func() bool { return running.Load() == 1 })
	busy.tools.Store(&[]string{"export", "import"})
	for range 3 {
		queue(t, store, "ann", "import")
	}
	await(t, "a task of the new tool", func() bool { return running.Load() == 2 })

	other := startWorker(t, store, workerSetup{tools: []string{"import"}})
	assert.Equal(t, "annann", other.owners(t, 2), "the busy worker must not keep what it cannot run")
	close(release)
}

func TestJobsDoNotPileUp(t *testing.T) {
	config := database(t)
	pool := connect(t, config)
	store := open(t, pool)
	for _, phase := range []driver.Phase{driver.PhaseParked, driver.PhaseEnded} {
		_, err := move(t.Context(), store, queue(t, store, "ann", "nobody's"), phase)
		require.NoError(t, err)
	}
	_, err := store.Create(t.Context(), newRecord(driver.PhaseQueued), nil, driver.Quota{})
	require.ErrorIs(t, err, driver.ErrLimit)
	assert.Empty(t, jobsOf(t, pool), "only a queued task may have a job")

	// One worker freezes for good with 120 tasks, and another then finishes 20.
	f, config := newFreezer(config)
	together(120, func(int) { queue(t, store, "ann", "export") })
	startWorker(t, open(t, connect(t, config), postgres.WithLogger(quiet)), workerSetup{concurrency: 120, lease: 200 * time.Millisecond})
	t.Cleanup(f.thaw)
	await(t, "the claims", func() bool {
		return len(all(t, store, driver.Query{Stages: []driver.Stage{driver.StageRunning}})) == 120
	})
	f.writes.Store(0)
	together(20, func(int) { queue(t, store, "ann", "export") })
	startWorker(t, store, workerSetup{lease: 200 * time.Millisecond}).owners(t, 20)
	await(t, "the jobs to go", func() bool { return len(jobsOf(t, pool)) == 0 })
}

type applicationArgs struct{}

func (applicationArgs) Kind() string { return "finish_abandoned" } // as one of the store's

func TestBesideAnApplicationsRiver(t *testing.T) {
	pool := connect(t, database(t))
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: quiet})
	require.NoError(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	require.NoError(t, err)
	_, err = postgres.Open(t.Context(), pool, postgres.WithSchema("public"))
	require.ErrorContains(t, err, "not this package's", "the application's River tables must not be adopted")

	store := open(t, pool)
	w := startWorker(t, store, workerSetup{lease: 100 * time.Millisecond})
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[applicationArgs]) error { return nil }))
	app, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		ID: "app", Logger: quiet, Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 5}},
	})
	require.NoError(t, err)
	require.NoError(t, app.Start(context.Background()))
	t.Cleanup(func() { assert.NoError(t, app.Stop(context.Background())) })

	for range 5 {
		id := queue(t, store, "ann", "export")
		_, err := app.Insert(t.Context(), applicationArgs{}, nil)
		require.NoError(t, err)
		assert.Equal(t, id, next(t, w.claimed).ID)
	}
	awaitCount(t, pool, 5, "public.river_job WHERE state = 'completed' AND attempted_by = '{app}'")
	awaitCount(t, pool, 1, "public.river_leader WHERE leader_id = 'app'")
	w.stop()
	assert.Equal(t, 5, count(t, pool, "public.river_job"))
}
