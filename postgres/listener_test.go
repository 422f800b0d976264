package postgres_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/postgres"
)

const listeners = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"

func watch(tb testing.TB, store driver.Store) <-chan driver.Change {
	changes := make(chan driver.Change, 1000)
	background(tb, func(ctx context.Context) error {
		return store.Watch(ctx, "", func(change driver.Change) { changes <- change })
	})
	require.Zero(tb, next(tb, changes))
	return changes
}

// nextID skips zero changes, which a slow machine may cause at any time.
func nextID(tb testing.TB, changes <-chan driver.Change) (id string) {
	tb.Helper()
	for tries := 0; tries < 10 && id == ""; tries++ {
		id = next(tb, changes).ID
	}
	return id
}

func TestWatchReconnects(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	changes := watch(t, store)
	exec(t, pool, "SELECT pg_terminate_backend(pid, 60000) FROM "+listeners)
	assert.Zero(t, next(t, changes), "a lost connection must be owned up to")
	awaitCount(t, pool, 1, listeners+" AND state = 'idle'")
	assert.Equal(t, create(t, store, driver.PhaseHeld).ID, nextID(t, changes))
}

func TestWatchKeepsToItsSchema(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	changes := watch(t, store)
	create(t, open(t, pool, postgres.WithSchema("other")), driver.PhaseHeld)
	assert.Equal(t, create(t, store, driver.PhaseHeld).ID, nextID(t, changes))
}

func TestWithoutListenNothingListens(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool, postgres.WithoutListen())
	changes, w := watch(t, store), startWorker(t, store, workerSetup{})
	for range 2 {
		assert.Zero(t, next(t, changes))
		assert.Equal(t, queue(t, store, "ann", "export"), next(t, w.claimed).ID)
	}
	assert.Zero(t, count(t, pool, listeners))
}

func TestAReplicaThatCannotHearPolls(t *testing.T) {
	config := database(t)
	config.ConnConfig.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	pool := connect(t, config)
	store := open(t, pool, postgres.WithLogger(quiet))
	changes, w := watch(t, store), startWorker(t, store, workerSetup{})
	for range 3 {
		assert.Zero(t, next(t, changes))
	}
	awaitCount(t, pool, 0, listeners)
	assert.Equal(t, queue(t, store, "ann", "export"), next(t, w.claimed).ID)
}

func TestAQuietEditIsNotAnnounced(t *testing.T) {
	store := open(t, connect(t, database(t)))
	silent, loud := create(t, store, driver.PhaseHeld).ID, create(t, store, driver.PhaseHeld).ID
	changes := watch(t, store)
	for _, id := range []string{silent, loud} {
		_, err := store.Update(t.Context(), "", id, func(e *driver.Edit) error { e.Quiet = id == silent; return nil })
		require.NoError(t, err)
	}
	assert.Equal(t, loud, nextID(t, changes))
}

// The backend of a listener that does not read blocks with a snapshot, which stops vacuum.
func TestFrozenListenersAreDropped(t *testing.T) {
	config := database(t)
	pool := connect(t, config)
	f, config := newFreezer(config)
	store := open(t, connect(t, config), postgres.WithLogger(quiet))
	watch(t, store)
	startWorker(t, store, workerSetup{})
	t.Cleanup(f.thaw)
	awaitCount(t, pool, 2, listeners+" AND state = 'idle'") // the store's and River's
	time.Sleep(10 * tick)

	f.bytes.Store(-1)
	exec(t, pool, `SELECT pg_notify(split_part(query, '"', 2), i || repeat('x', 7000)) FROM generate_series(1, 2000) i, `+listeners)
	awaitCount(t, pool, 0, listeners)
}
