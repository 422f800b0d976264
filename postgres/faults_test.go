package postgres_test

import (
	"context"
	"net"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
	"github.com/mcptasks/mcptasks/postgres"
)

// A freezer stops a pool's traffic at a chosen point, as SIGSTOP would.
type freezer struct {
	// These are how many reads, writes and bytes read are left before the freeze.
	reads, writes, bytes atomic.Int64
	frozen, thawed       chan struct{}
	freeze, thaw         func()
}

func newFreezer(config *pgxpool.Config) (*freezer, *pgxpool.Config) {
	f := &freezer{frozen: make(chan struct{}), thawed: make(chan struct{})}
	f.freeze, f.thaw = sync.OnceFunc(func() { close(f.frozen) }), sync.OnceFunc(func() { close(f.thawed) })
	f.reads.Store(1 << 60)
	f.writes.Store(1 << 60)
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

func (c freezingConn) stopIf(spent bool) {
	if spent {
		c.freeze()
		<-c.thawed
	}
}

func (c freezingConn) Read(p []byte) (int, error) {
	c.stopIf(c.reads.Add(-1) < 0 || c.bytes.Load() < 0)
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(-n))
	return n, err
}

func (c freezingConn) Write(p []byte) (int, error) {
	c.stopIf(c.writes.Add(-1) < 0)
	return c.Conn.Write(p)
}

// atEachRead runs work on a store that freezes at its first read, then on one that freezes at
// its second, and so on, and calls meanwhile during each freeze. Work is first run once
// unhindered, so that it does not freeze while it only prepares statements.
func atEachRead(t *testing.T, config *pgxpool.Config, work func(driver.Store), meanwhile func()) {
	config = config.Copy()
	config.MaxConns = 1
	for reads, finished := int64(0), false; !finished; reads++ {
		f, config := newFreezer(config)
		pool := connect(t, config)
		store, done := open(t, pool), make(chan struct{})
		work(store)
		f.reads.Store(reads)
		go func() {
			defer close(done)
			work(store)
		}()
		select {
		case <-f.frozen:
			meanwhile()
		case <-done:
			finished = true
			assert.Greater(t, reads, int64(4), "each round trip must have been frozen")
		}
		f.thaw()
		<-done
		pool.Close()
	}
}

func TestAFrozenReplicaHoldsNoLock(t *testing.T) {
	config := database(t)
	admin := connect(t, config)
	other := open(t, admin)
	atEachRead(t, config, func(store driver.Store) {
		rec, ctx := create(t, store, driver.PhaseHeld), t.Context()
		assert.NoError(t, store.AppendJournal(ctx, "", rec.ID, rec.Epoch, []byte("step")))
		_, err := store.Renew(ctx, "", []driver.Lease{leaseOf(rec)}, time.Hour)
		assert.NoError(t, err)
		_, err = move(ctx, store, rec.ID, driver.PhaseEnded)
		assert.NoError(t, err)
		assert.NoError(t, store.Erase(ctx, "", []string{rec.ID}))
		_, err = store.Purge(ctx, 10)
		assert.NoError(t, err)
	}, func() {
		create(t, other, driver.PhaseHeld)
		awaitCount(t, admin, 0, "pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'")
		hold(t, admin, "SET LOCAL lock_timeout = '3s'; LOCK TABLE mcptasks.tasks, mcptasks.leases")()
	})
}

func TestAReplicaThatFreezesAsItQueuesStopsNoOtherTask(t *testing.T) {
	config := database(t)
	admin := connect(t, config)
	other := open(t, admin)
	use := func(store driver.Store) (rec driver.Record, err error) {
		rec = newRecord(driver.PhaseQueued)
		rec.Place = driver.PlaceWanted
		if rec, err = store.Create(t.Context(), rec, nil, roomy); err != nil {
			return rec, err
		}
		return store.Update(t.Context(), "", rec.ID, func(e *driver.Edit) error {
			enter(e, driver.PhaseEnded)
			e.Record.Place, e.Places = driver.PlaceTaken, roomy
			return nil
		})
	}
	const idle = "pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'"
	const blocking = idle + " AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE datname = current_database())"
	var inTransaction int
	atEachRead(t, config, func(store driver.Store) { _, _ = use(store) }, func() { // a freeze may fail it
		time.Sleep(50 * time.Millisecond) // for the server to answer
		open, used := count(t, admin, idle), make(chan error, 1)
		go func() { _, err := use(other); used <- err }()
		await(t, "the other replica", func() bool {
			require.Zero(t, count(t, admin, blocking), "the other replica must not wait for the server to end the transaction")
			return len(used) > 0
		})
		require.NoError(t, <-used)
		if inTransaction += open; inTransaction == 1 {
			awaitCount(t, admin, 0, idle)
		}
	})
	assert.Positive(t, inTransaction)
}

// River commits a fetch only once the server has sent all of it.
func TestAReplicaFrozenInALargeFetchLetsGo(t *testing.T) {
	config := database(t)
	pool := connect(t, config)
	other := open(t, pool)
	id := queue(t, other, "ann", "export")
	exec(t, pool, "UPDATE mcptasks.river_job SET args = args || jsonb_build_object('pad', repeat('x', 32 << 20))")

	f, config := newFreezer(config)
	store := open(t, connect(t, config), postgres.WithLogger(quiet))
	f.bytes.Store(100_000)
	startWorker(t, store, workerSetup{accept: func(context.Context, string) bool { return false }})
	t.Cleanup(f.thaw)
	next(t, f.frozen)

	assert.Equal(t, id, next(t, startWorker(t, other, workerSetup{lease: time.Second}).claimed).ID)
	awaitCount(t, pool, 0, "pg_stat_activity WHERE datname = current_database() AND wait_event = 'ClientWrite'")
}

// With the background flush held off, a crash shows whether a commit waited for the disk.
func TestReportedWritesSurviveACrash(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	pool, ctx := connect(t, parse(t, server.URL)), t.Context()
	store := open(t, pool)
	exec(t, pool, "ALTER SYSTEM SET wal_writer_delay = '10s'")
	crash := func() {
		server.Crash()
		require.NoError(t, server.Resume())
		pool.Reset()
		create(t, store, driver.PhaseHeld) // wakes the background flush, which then rests
	}
	crash()
	rec := create(t, store, driver.PhaseHeld)
	crash()
	require.NoError(t, store.AppendJournal(ctx, "", rec.ID, rec.Epoch, []byte("step")))
	crash()
	_, err := move(ctx, store, rec.ID, driver.PhaseQueued)
	require.NoError(t, err)
	crash()
	entries, _, err := store.Journal(ctx, "", rec.ID, 0, 100)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	assert.Equal(t, rec.ID, next(t, startWorker(t, store, workerSetup{}).claimed).ID)
}

func TestNothingIsReportedThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t)
	configOf := func(server *pgtest.Server) *pgxpool.Config {
		config := parse(t, server.URL)
		config.MaxConns = 8
		return config
	}
	admin := connect(t, configOf(primary))
	reader := open(t, admin)
	standby := primary.Standby(t)
	_, err := postgres.Open(t.Context(), connect(t, configOf(standby)))
	require.ErrorContains(t, err, "target_session_attrs", "a standby must be refused")
	exec(t, admin, "ALTER SYSTEM SET synchronous_standby_names = 'standby'")
	exec(t, admin, "SELECT pg_reload_conf()")
	awaitCount(t, admin, 1, "pg_stat_replication WHERE sync_state = 'sync'")

	// One writer gives up by its context, and the other by the server's timeouts too.
	timed := configOf(primary)
	timed.ConnConfig.RuntimeParams["statement_timeout"] = "2s"
	if count(t, admin, "pg_settings WHERE name = 'transaction_timeout'") > 0 {
		timed.ConnConfig.RuntimeParams["transaction_timeout"] = "2500ms"
	}
	writers := []driver.Store{open(t, connect(t, configOf(primary))), open(t, connect(t, timed))}
	var writes []func(context.Context) error
	for _, writer := range writers {
		ending, queueing, stepping := create(t, writer, driver.PhaseHeld), create(t, writer, driver.PhaseHeld), create(t, writer, driver.PhaseHeld)
		erased, err := move(t.Context(), writer, create(t, writer, driver.PhaseHeld).ID, driver.PhaseEnded)
		require.NoError(t, err)
		writes = append(writes,
			func(ctx context.Context) error { _, err := move(ctx, writer, ending.ID, driver.PhaseEnded); return err },
			func(ctx context.Context) error {
				_, err := move(ctx, writer, queueing.ID, driver.PhaseQueued)
				return err
			},
			func(ctx context.Context) error { return writer.AppendJournal(ctx, "", stepping.ID, 1, []byte("step")) },
			func(ctx context.Context) error { return writer.Erase(ctx, "", []string{erased.ID}) },
			func(ctx context.Context) error {
				_, err := writer.Create(ctx, newRecord(driver.PhaseHeld), nil, roomy)
				return err
			})
	}
	probed := create(t, reader, driver.PhaseHeld).ID
	writes = append(writes, func(ctx context.Context) error {
		_, err := reader.Renew(ctx, "", []driver.Lease{{ID: probed, Epoch: -1}}, time.Hour)
		return err
	})
	before := all(t, reader, driver.Query{})
	unchanged := func(store driver.Store) {
		assert.Equal(t, before, all(t, store, driver.Query{}))
		for _, rec := range before {
			entries, _, err := store.Journal(t.Context(), "", rec.ID, 0, 100)
			require.NoError(t, err)
			assert.Empty(t, entries)
		}
	}

	standby.Crash()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	together(len(writes), func(i int) {
		assert.Error(t, writes[i](ctx), "no write, and no probe, may succeed without the standby")
	})
	time.Sleep(time.Second) // for a cancel request to arrive, if one was sent
	for _, store := range append(writers, reader) {
		unchanged(store)
	}

	primary.Crash()
	require.NoError(t, standby.Resume())
	promoted := connect(t, configOf(standby))
	exec(t, promoted, "SELECT pg_promote()")
	unchanged(open(t, promoted))
}

func TestASwitchOverThatLeavesTheOldPrimaryUp(t *testing.T) {
	t.Parallel()
	old := pgtest.Start(t)
	admin := connect(t, parse(t, old.URL))
	open(t, admin)
	standby := old.Standby(t)
	promoted := connect(t, parse(t, standby.URL))
	_, secondHost, _ := strings.Cut(standby.URL, "@")
	both := parse(t, strings.Replace(old.URL, "/postgres?sslmode=disable", ","+secondHost, 1)+"&target_session_attrs=read-write")

	// One replica has a caller, and the other only waits for tasks and holds a lease.
	front, back := open(t, connect(t, both)), open(t, connect(t, both))
	changes, w := watch(t, back), startWorker(t, back, workerSetup{lease: 10 * time.Second})
	queue(t, front, "ann", "export")
	held := next(t, w.claimed)
	await(t, "the standby", func() bool { return count(t, promoted, "mcptasks.tasks WHERE phase = 'held'") == 1 })
	exec(t, admin, "ALTER SYSTEM SET default_transaction_read_only = on")
	exec(t, admin, "SELECT pg_reload_conf()")
	awaitCount(t, admin, 1, "pg_settings WHERE name = 'transaction_read_only' AND setting = 'on'")
	exec(t, promoted, "SELECT pg_promote()")

	rec := newRecord(driver.PhaseQueued)
	await(t, "a write", func() bool { _, err := front.Create(t.Context(), rec, nil, roomy); return err == nil })
	assert.Equal(t, rec.ID, next(t, w.claimed).ID)
	renewed, err := back.Renew(t.Context(), "", []driver.Lease{leaseOf(held)}, time.Hour)
	require.NoError(t, err)
	assert.Len(t, renewed, 1)
	await(t, "news from the new primary", func() bool {
		id := create(t, front, driver.PhaseOpen).ID
		for time.Sleep(10 * tick); len(changes) > 0; {
			if (<-changes).ID == id {
				return true
			}
		}
		return false
	})
}

// goroutines returns the stacks of those that carry the test's name.
func goroutines(t *testing.T) (stacks string) {
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, `"test":"`+t.Name()+`"`) {
			stacks += stack + "\n\n"
		}
	}
	return stacks
}

func TestAWorkerThatStopsLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	config := parse(t, server.URL)
	admin := connect(t, config)
	config.MinConns, config.MaxConns = 1, 1
	pool := connect(t, config)
	store := open(t, pool, postgres.WithLogger(quiet))
	start := func() (w *worker) {
		pprof.Do(t.Context(), pprof.Labels("test", t.Name()), func(context.Context) { w = startWorker(t, store, workerSetup{concurrency: 120}) })
		return w
	}
	for i := range 20 { // at each stage of River's start
		w := start()
		time.Sleep(time.Duration(i) * 2 * time.Millisecond)
		w.stop()
	}
	await(t, "goroutines to end", func() bool { return goroutines(t) == "" })
	await(t, "connections to close", func() bool { return count(t, admin, "pg_stat_activity WHERE backend_type = 'client backend'") <= 2 })

	// In an outage River goes on trying to report a hundred jobs or more.
	together(120, func(int) { queue(t, store, "ann", "export") })
	w := start()
	awaitCount(t, admin, 120, "mcptasks.tasks WHERE phase = 'held'")
	require.Contains(t, goroutines(t), "riverqueue/river")
	server.Crash()
	w.stop()
	await(t, "goroutines to end", func() bool { return goroutines(t) == "" })
}
