package postgres

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcptasks/mcptasks/driver"
)

// leasesPerCommit keeps a step from waiting for the renewal of all the other tasks of its process.
const leasesPerCommit = 500

// leases renews leases. It has a small pool of its own, so that they do not depend on what else
// the application's pool is doing. A store has nothing to close, so that pool is open for as
// long as some Watch runs, which is a manager's life.
type leases struct {
	db *database

	mu    sync.Mutex // guards the rest
	pool  *pgxpool.Pool
	users int
}

// $3 has the IDs, and $4 the number of each lease under its epoch and ID. That is no join, so the rows are
// locked in the order of the index, and renewals that overlap cannot deadlock. A lease at another
// epoch is written back as it is, so that asking for one waits for whatever renewing it would.
const renewLeases = `
	WITH touched AS (
		UPDATE mcptasks.leases SET due_at = CASE WHEN $4::jsonb ? (epoch || ' ' || id) THEN clock_timestamp() + $2::interval ELSE due_at END
		WHERE id = ANY ($3) AND namespace = $1 RETURNING id, ($4::jsonb -> (epoch || ' ' || id))::bigint AS n
	)
	SELECT array_agg(n), array_agg((SELECT version FROM mcptasks.tasks WHERE id = touched.id AND namespace = $1)) FROM touched WHERE n IS NOT NULL`

// Renew implements [driver.Store]. It takes one round trip.
func (l *leases) Renew(ctx context.Context, namespace string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	l.mu.Lock()
	own := l.pool
	l.mu.Unlock()
	if own != nil {
		renewed, err := l.renewOn(ctx, own, namespace, held, lease)
		if err == nil || ctx.Err() != nil {
			return renewed, failure("renewing leases", err)
		}
		own.Reset() // in case it leads to a former primary
	}
	renewed, err := l.renewOn(ctx, l.db.pool, namespace, held, lease)
	return renewed, failure("renewing leases", l.db.followPrimary(err))
}

// renewOn sends everything at once, because on a process that is starved of processor time each round trip takes seconds.
func (l *leases) renewOn(ctx context.Context, pool *pgxpool.Pool, namespace string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	t, renewed := &transaction{db: l.db}, make([]driver.Lease, 0, len(held))
	for some := range slices.Chunk(held, leasesPerCommit) {
		t.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
		t.Queue(settings)
		if len(held) > leasesPerCommit {
			// If this process freezes, the answers may fill its buffers and so keep leases locked.
			t.Queue("SET LOCAL " + dropFrozenClient)
		}
		byEpochAndID := make(map[string]int, len(some))
		for n, one := range some {
			byEpochAndID[strconv.FormatInt(one.Epoch, 10)+" "+one.ID] = n
		}
		object, _ := json.Marshal(byEpochAndID) // strings and numbers cannot fail
		var numbers, versions []int64
		ids := mapped(some, func(one driver.Lease) string { return one.ID })
		t.add(renewLeases, namespace, lease, ids, string(object)).each([]any{&numbers, &versions}, func() {
			for i, n := range numbers {
				renewed = append(renewed, driver.Lease{ID: some[n].ID, Epoch: some[n].Epoch, Version: versions[i]})
			}
		})
		t.Queue("COMMIT")
	}
	if err := pool.SendBatch(ctx, &t.Batch).Close(); err != nil {
		return nil, err
	}
	return renewed, nil
}

// openPool opens the pool, with the settings of the application's, until release.
func (l *leases) openPool() (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users++; l.users == 1 {
		// Connecting, pinging and preparing are round trips too, so one connection is always
		// ready. A second is for a renewal that overtakes one that hangs.
		config := l.db.pool.Config()
		config.MinConns, config.MinIdleConns, config.MaxConns = 1, 0, 2
		config.MaxConnLifetime, config.MaxConnLifetimeJitter = math.MaxInt64/2, 0
		config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
		if config.ConnConfig.DefaultQueryExecMode != pgx.QueryExecModeSimpleProtocol {
			config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
		}
		l.pool, _ = pgxpool.NewWithConfig(context.Background(), config) // without one, renewals use the other
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.users--; l.users == 0 && l.pool != nil {
			go l.pool.Close() // it waits for renewals, and up to 15 s for a server that has vanished
			l.pool = nil
		}
	}
}
