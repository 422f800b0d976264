package postgres_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/postgres"
)

const listeners = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"

func watch(tb testing.TB, store mcptasks.Store) <-chan mcptasks.Stamp {
	stamps := make(chan mcptasks.Stamp, 1000)
	background(tb, func(ctx context.Context) error {
		return store.Watch(ctx, "", func(stamp mcptasks.Stamp) { stamps <- stamp })
	})
	require.Zero(tb, next(tb, stamps))
	return stamps
}

// nextChange skips zero stamps, which a slow machine may cause at any time.
func nextChange(tb testing.TB, stamps <-chan mcptasks.Stamp) (stamp mcptasks.Stamp) {
	tb.Helper()
	for tries := 0; tries < 10 && stamp.ID == ""; tries++ {
		stamp = next(tb, stamps)
	}
	return stamp
}

func TestWatchReconnects(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	stamps, claimed := watch(t, store), dispatch(t, store, patience, nil)
	create(t, store, mcptasks.PhaseQueued)
	next(t, claimed)
	assert.Equal(t, 1, count(t, pool, listeners), "Watch and River must listen on one connection between them")
	for nextChange(t, stamps).Phase == mcptasks.PhaseQueued {
		continue
	}

	exec(t, pool, "SELECT pg_terminate_backend(pid, 60000) FROM "+listeners)
	assert.Zero(t, next(t, stamps), "a lost connection must be owned up to")
	awaitCount(t, pool, 1, listeners+" AND state = 'idle'")
	want := create(t, store, mcptasks.PhaseHeld).Stamp()
	assert.Equal(t, want, nextChange(t, stamps))
}

func TestWatchKeepsToItsSchema(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	stamps := watch(t, store)
	create(t, open(t, pool, postgres.WithSchema("other")), mcptasks.PhaseHeld)
	want := create(t, store, mcptasks.PhaseHeld).Stamp()
	assert.Equal(t, want, nextChange(t, stamps))
}

func TestWatchPollsWithoutListen(t *testing.T) {
	pool := connect(t, database(t))
	stamps := watch(t, open(t, pool, postgres.WithoutListen()))
	assert.Zero(t, next(t, stamps))
	assert.Zero(t, next(t, stamps))
	assert.Zero(t, count(t, pool, listeners))
}

func TestWatchPollsWhenThePoolTakesNotifications(t *testing.T) {
	config := database(t)
	config.ConnConfig.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	stamps := watch(t, open(t, connect(t, config)))
	for range 4 {
		assert.Zero(t, next(t, stamps))
	}
}

func TestAQuietEditIsNotAnnounced(t *testing.T) {
	store := open(t, connect(t, database(t)))
	rec := create(t, store, mcptasks.PhaseHeld)
	stamps := watch(t, store)
	for _, quiet := range []bool{true, false} {
		var err error
		rec, err = store.Update(t.Context(), "", rec.ID, func(e *mcptasks.Edit) error {
			e.Append, e.Quiet = [][]byte{[]byte("a step")}, quiet
			return nil
		})
		require.NoError(t, err)
	}
	assert.Equal(t, rec.Stamp(), nextChange(t, stamps))
}
