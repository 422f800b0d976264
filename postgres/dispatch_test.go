package postgres_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/postgres"
)

// dispatch runs a worker that claims each task that accept, unless nil, agrees
// to, and returns the IDs that it claimed.
func dispatch(tb testing.TB, store *postgres.Store, lease time.Duration, accept func() bool) <-chan string {
	claimed := make(chan string, 10_000)
	background(tb, func(ctx context.Context) error {
		return store.Dispatch(ctx, mcptasks.Worker{Concurrency: 20_000, Lease: lease, Run: func(id string) bool {
			if accept != nil && !accept() {
				return false
			}
			_, err := move(ctx, store, id, mcptasks.PhaseHeld)
			if err == nil {
				claimed <- id
			}
			return err == nil
		}})
	})
	return claimed
}

func TestATaskHasAJobOnlyWhileQueued(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	id := create(t, store, mcptasks.PhaseQueued).ID
	for _, phase := range []mcptasks.Phase{"queued", "held", "queued", "open", "queued", "ended"} {
		exec(t, pool, "UPDATE mcptasks.river_job SET state = 'running'") // as a dead worker leaves it
		_, err := move(t.Context(), store, id, phase)
		require.NoError(t, err)
		want := map[mcptasks.Phase]int{mcptasks.PhaseQueued: 1}[phase]
		assert.Equal(t, want, count(t, pool, "mcptasks.river_job"), "jobs of a task that is %s", phase)
	}
}

func TestStrandedJobsAreOfferedAgain(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	var want, got []string
	for _, strand := range []string{
		"state = 'running', attempted_at = now()",                         // its process died before the claim
		"state = 'discarded', attempted_at = now(), finalized_at = now()", // its worker kept panicking
		"scheduled_at = now() + '1 day'",                                  // a fast clock snoozed it
	} {
		id := create(t, store, mcptasks.PhaseQueued).ID
		exec(t, pool, "UPDATE mcptasks.river_job SET "+strand+" WHERE args->>'id' = $1", id)
		want = append(want, id)
	}
	claimed := dispatch(t, store, 200*time.Millisecond, nil)
	for range want {
		got = append(got, next(t, claimed))
	}
	assert.ElementsMatch(t, want, got)
	assert.Zero(t, count(t, pool, "mcptasks.river_job"))
}

// A staller holds the first statement that has its text until it is given up,
// as a connection to a server that has vanished does.
type staller struct {
	tracer
	text    string
	stalled atomic.Bool
}

func (s *staller) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if strings.Contains(data.SQL, s.text) && !s.stalled.Swap(true) {
		<-ctx.Done()
	}
	return ctx
}

func TestRescueOutlivesADeadConnection(t *testing.T) {
	config, stall := database(t), &staller{text: "SET state = 'available'"}
	config.ConnConfig.Tracer = stall
	pool := connect(t, config)
	store := open(t, pool)
	id := create(t, store, mcptasks.PhaseQueued).ID
	exec(t, pool, "UPDATE mcptasks.river_job SET state = 'running', attempted_at = now()")
	assert.Equal(t, id, next(t, dispatch(t, store, 200*time.Millisecond, nil)))
	assert.True(t, stall.stalled.Load())
}

func TestDeclinedTasksBackOff(t *testing.T) {
	store := open(t, connect(t, database(t)))
	id, start := create(t, store, mcptasks.PhaseQueued).ID, time.Now()
	var offers atomic.Int64
	assert.Equal(t, id, next(t, dispatch(t, store, patience, func() bool { return offers.Add(1) > 7 })))
	assert.Greater(t, time.Since(start), 3*time.Second, "seven waits that double from 25 ms")
}

// lookalikeArgs has the kind of the store's own jobs.
type lookalikeArgs struct {
	ID string `json:"id"`
}

func (lookalikeArgs) Kind() string { return "mcptasks_run" }

func TestBesideAnApplicationsRiver(t *testing.T) {
	pool, quiet := connect(t, database(t)), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: quiet})
	require.NoError(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	require.NoError(t, err)
	_, err = postgres.Open(t.Context(), pool, postgres.WithSchema("public"))
	require.ErrorContains(t, err, "not this package's", "the application's River tables must not be adopted")

	store := open(t, pool)
	claimed := dispatch(t, store, 100*time.Millisecond, nil)
	worked, workers := make(chan string, 100), river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[lookalikeArgs]) error {
		worked <- job.Args.ID
		return nil
	}))
	app, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		ID: "app", Logger: quiet, Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 5}},
	})
	require.NoError(t, err)
	require.NoError(t, app.Start(context.Background()))
	t.Cleanup(func() { assert.NoError(t, app.Stop(context.Background())) })

	for range 5 {
		id := create(t, store, mcptasks.PhaseQueued).ID
		_, err := app.Insert(t.Context(), lookalikeArgs{ID: "the application's"}, nil)
		require.NoError(t, err)
		assert.Equal(t, id, next(t, claimed))
		assert.Equal(t, "the application's", next(t, worked))
	}
	awaitCount(t, pool, 5, "public.river_job WHERE state = 'completed' AND attempted_by = '{app}'")
	awaitCount(t, pool, 1, "public.river_leader WHERE leader_id = 'app'")
	assert.Equal(t, 5, count(t, pool, "public.river_job"))
}
