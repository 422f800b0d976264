package postgres_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// A freezer stops a pool's traffic at a chosen read, as SIGSTOP would.
type freezer struct {
	reads          atomic.Int64 // left before the freeze
	bytes          atomic.Int64 // left before the freeze
	frozen, thawed chan struct{}
	freeze         func()
}

func newFreezer(config *pgxpool.Config) (*freezer, *pgxpool.Config) {
	f := &freezer{frozen: make(chan struct{}), thawed: make(chan struct{})}
	f.freeze = sync.OnceFunc(func() { close(f.frozen) })
	f.reads.Store(1 << 60)
	f.bytes.Store(1 << 60)
	config = config.Copy()
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		return freezingConn{conn, f}, err
	}
	return f, config
}

type freezingConn struct {
	net.Conn
	*freezer
}

func (c freezingConn) Read(p []byte) (int, error) {
	if c.reads.Add(-1) < 0 || c.bytes.Load() < 0 {
		c.freeze()
		<-c.thawed
	}
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(-n))
	return n, err
}

func TestAFrozenReplicaHoldsNoLock(t *testing.T) {
	config := database(t)
	other := open(t, connect(t, config))
	work := func(ctx context.Context, store mcptasks.Store, shared mcptasks.Record) {
		_, err := store.Renew(ctx, "", []mcptasks.Stamp{shared.Stamp()}, time.Hour)
		assert.NoError(t, err)
		_, err = move(ctx, store, shared.ID, mcptasks.PhaseQueued)
		assert.NoError(t, err)
		_, err = store.Create(ctx, newRecord(mcptasks.PhaseEnded), nil, roomy)
		assert.NoError(t, err)
		_, err = store.Purge(ctx, 10)
		assert.NoError(t, err)
	}

	for reads, finished := int64(0), false; !finished; reads++ {
		f, config := newFreezer(config)
		pool := connect(t, config)
		store, shared, done := open(t, pool), create(t, other, mcptasks.PhaseHeld), make(chan struct{})
		f.reads.Store(reads)
		go func() {
			defer close(done)
			work(t.Context(), store, shared)
		}()
		select {
		case <-f.frozen:
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			work(ctx, other, shared)
			cancel()
		case <-done:
			finished = true
			assert.Greater(t, reads, int64(4), "each statement must have been frozen")
		}
		close(f.thawed)
		<-done
		pool.Close()
	}
}

// A server that lacks the setting, as on macOS and Windows, logs each use of it.
func TestOnlyAFetchThatLocksJobsSetsATimeout(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	timeout := func() (setting string) {
		require.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(t.Context(), "UPDATE mcptasks.river_job SET state = 'running'")
			require.NoError(t, err)
			return tx.QueryRow(t.Context(), "SELECT source FROM pg_settings WHERE name = 'tcp_user_timeout'").Scan(&setting)
		}))
		return setting
	}
	assert.NotEqual(t, "session", timeout())
	create(t, store, mcptasks.PhaseQueued)
	assert.Equal(t, "session", timeout())
}

// River commits a fetch only once the server has sent all of it.
func TestAReplicaFrozenInALargeFetchLetsGo(t *testing.T) {
	config := database(t)
	pool := connect(t, config)
	other := open(t, pool)
	id := create(t, other, mcptasks.PhaseQueued).ID
	exec(t, pool, "UPDATE mcptasks.river_job SET args = args || jsonb_build_object('pad', repeat('x', 32 << 20))")

	f, config := newFreezer(config)
	store := open(t, connect(t, config))
	f.bytes.Store(20_000)
	dispatch(t, store, time.Second, func() bool { return false })
	t.Cleanup(func() { close(f.thawed) })
	next(t, f.frozen)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := move(ctx, other, id, mcptasks.PhaseEnded)
	require.NoError(t, err)
}
