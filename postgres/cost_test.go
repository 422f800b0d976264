package postgres_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

// These tests count the pages that the server reads, which does not depend on how busy the machine is.

// A meter has a store in a database of its own, which nothing vacuums unasked.
//
// The tests in this file do not run beside others, since a write that stays open in any database
// of the server keeps dead index entries from being skipped.
type meter struct {
	testing.TB
	store driver.Store
	pool  *pgxpool.Pool
}

func newMeter(tb testing.TB, server string) meter {
	config := newDatabase(tb, server)
	config.MaxConns = 4
	pool := connect(tb, config)
	m := meter{tb, open(tb, pool), pool}
	exec(tb, pool, `DO $$ DECLARE name text; BEGIN FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'mcptasks' LOOP
		EXECUTE format('ALTER TABLE mcptasks.%I SET (autovacuum_enabled = off)', name); END LOOP; END $$`)
	return m
}

// pages returns how many have been read so far. No worker may be running.
func (m meter) pages() (pages int) {
	m.pool.Reset() // a backend reports its counts as it exits
	awaitCount(m, m.pool, 0, "pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid() AND application_name <> 'dump'")
	if count(m, m.pool, "pg_stat_activity WHERE current_setting('server_version_num')::int < 150000") > 0 {
		time.Sleep(time.Second) // by way of another process
	}
	require.NoError(m, m.pool.QueryRow(m.Context(), `SELECT sum(heap_blks_read + heap_blks_hit + coalesce(idx_blks_read + idx_blks_hit, 0))
		FROM pg_statio_user_tables`).Scan(&pages))
	return pages
}

func (m meter) cost(f func()) int {
	before := m.pages()
	f()
	return m.pages() - before
}

// add creates n records, after change has been applied to each.
func add(tb testing.TB, store driver.Store, n int, phase driver.Phase, change func(i int, rec *driver.Record)) []string {
	const callers = 500
	ids := make([]string, n)
	together(callers, func(i int) {
		for ; i < n; i += callers {
			rec := newRecord(phase)
			if phase == driver.PhaseEnded {
				rec = newRecord(driver.PhaseHeld)
			}
			if change != nil {
				change(i, &rec)
			}
			_, err := store.Create(tb.Context(), rec, nil, roomy)
			if ids[i] = rec.ID; err == nil && phase == driver.PhaseEnded {
				_, err = move(tb.Context(), store, rec.ID, phase)
			}
			assert.NoError(tb, err)
		}
	})
	return ids
}

func TestAThousandToolsCostNoMoreThanTen(t *testing.T) {
	const tasks = 2000
	server := pgtest.URL(t)
	cost := func(tools int) int {
		m, names := newMeter(t, server), make([]string, tools)
		for i := range names {
			names[i] = fmt.Sprintf("tool %04d", i)
		}
		add(t, m.store, tasks, driver.PhaseQueued, func(i int, rec *driver.Record) { rec.Tool = names[i%tools] })
		return m.cost(func() {
			w := startWorker(t, m.store, workerSetup{tools: names, concurrency: 100})
			defer w.stop()
			w.owners(t, tasks)
		})
	}
	assert.Less(t, cost(1000), 2*cost(10))
}

// admit gives a place to the next task in line, and queues it, as the manager does.
func admit(tb testing.TB, store driver.Store, places driver.Quota) {
	id, err := store.NextInLine(tb.Context(), "", "export", places.PerOwner)
	if id != "" {
		_, err = store.Update(tb.Context(), "", id, func(e *driver.Edit) error {
			enter(e, driver.PhaseQueued)
			e.Record.Place, e.Places = driver.PlaceTaken, places
			return nil
		})
	}
	assert.NoError(tb, err)
}

func wanting(owners int) func(int, *driver.Record) {
	return func(i int, rec *driver.Record) { rec.Owner, rec.Place = fmt.Sprint(i%owners), driver.PlaceWanted }
}

func TestOwnersAtTheirLimitCostNothing(t *testing.T) {
	const owners = 3000
	server := pgtest.URL(t)
	m, places := newMeter(t, server), driver.Quota{Total: 1 << 30, PerOwner: 1}
	wake := func() {
		w := startWorker(t, m.store, workerSetup{})
		defer w.stop()
		for range 20 {
			add(t, m.store, 1, driver.PhaseParked, func(_ int, rec *driver.Record) { rec.Place = driver.PlaceWanted })
			admit(t, m.store, places)
			rec := next(t, w.claimed)
			require.Equal(t, "ann", rec.Owner)
			admit(t, m.store, places) // finds nobody
			_, err := m.store.Update(t.Context(), "", rec.ID, func(e *driver.Edit) error { enter(e, driver.PhaseEnded); e.Record.Place = ""; return nil })
			require.NoError(t, err)
		}
	}
	alone := m.cost(wake)
	ids := add(t, m.store, 2*owners, driver.PhaseParked, wanting(owners))
	together(owners, func(i int) {
		_, err := m.store.Update(t.Context(), "", ids[i], func(e *driver.Edit) error { e.Record.Place = driver.PlaceTaken; return nil })
		assert.NoError(t, err)
	})
	exec(t, m.pool, "VACUUM ANALYZE")
	assert.Less(t, m.cost(wake), 3*alone, "only the indexes have grown deeper")
}

// upkeep makes one of each call that an idle manager makes.
func upkeep(tb testing.TB, store driver.Store) error {
	_, dueErr := store.Find(tb.Context(), driver.Query{Due: driver.DueUnfinished, Within: time.Second, Limit: 100})
	_, owedErr := store.Find(tb.Context(), driver.Query{Due: driver.DueEnded, Limit: 100})
	_, countErr := store.Counts(tb.Context(), "")
	_, purgeErr := store.Purge(tb.Context(), 1000)
	return errors.Join(dueErr, owedErr, countErr, purgeErr)
}

// searches returns each mix of owner, tool, stage and order, and the other kinds of query.
func searches() []driver.Query {
	all := []driver.Query{{Due: driver.DueEnded, Limit: 5}, {Due: driver.DueUnfinished, Limit: 5}, {ShortID: "ABCDEFGH", Limit: 5}}
	for _, owner := range []string{"", "ann", "bo"} {
		for _, tool := range []string{"", "export", "rare"} {
			for _, stages := range [][]driver.Stage{nil, {"succeeded"}, {"failed", "tool_error"}, {"queued"}} {
				all = append(all,
					driver.Query{Owner: owner, Tool: tool, Stages: stages, Limit: 5},
					driver.Query{Owner: owner, Tool: tool, Stages: stages, Limit: 5, NewestFirst: true, AfterCreatedAt: time.Now().Add(time.Hour)})
			}
		}
	}
	return all
}

// The plans are made while the statistics say that the tables are empty, as after a quiet
// spell, and again when there are none or they are up to date.
func TestNoCallScansATable(t *testing.T) {
	server := pgtest.URL(t)
	for name, statistics := range map[string][2]string{"none": {"SELECT", "SELECT"}, "stale": {"VACUUM ANALYZE", "SELECT"}, "fresh": {"SELECT", "ANALYZE"}} {
		t.Run(name, func(t *testing.T) {
			m, ctx := newMeter(t, server), t.Context()
			config := m.pool.Config()
			config.MaxConns, config.ConnConfig.RuntimeParams["application_name"] = 1, "dump" // so that the meter does not wait for it
			pool := connect(t, config)
			store := open(t, pool)
			use := func() {
				for _, callers := range []int{1, 4} {
					together(callers, func(int) {
						rec := newRecord(driver.PhaseQueued)
						rec.Owner, rec.JoinKey, rec.Place = "bo", rec.ID, driver.PlaceWanted
						_, err := store.Create(ctx, rec, [][]byte{{1}}, roomy)
						_, repeatErr := store.Create(ctx, rec, nil, roomy)
						assert.ErrorIs(t, repeatErr, driver.ErrExists)
						_, claimErr := store.Update(ctx, "", rec.ID, func(e *driver.Edit) error {
							enter(e, driver.PhaseHeld)
							e.Record.Place, e.Places = driver.PlaceTaken, roomy
							return nil
						})
						appendErr := store.AppendJournal(ctx, "", rec.ID, 2, []byte{2})
						writeErr := store.AppendOutput(ctx, "", []driver.NewChunk{{ID: rec.ID, Epoch: 2, Chunk: driver.Chunk{Size: 1, Data: []byte{3}}}})
						_, outputErr := store.Output(ctx, "", rec.ID, 0, 100)
						_, _, journalErr := store.Journal(ctx, "", rec.ID, 0, 100)
						_, renewErr := store.Renew(ctx, "", []driver.Lease{{ID: rec.ID, Epoch: 2}}, time.Hour)
						_, lineErr := store.NextInLine(ctx, "", "export", 5)
						_, usageErr := store.Usage(ctx, "", "bo")
						_, endErr := store.Update(ctx, "", rec.ID, func(e *driver.Edit) error { enter(e, driver.PhaseEnded); e.ClearJournal = true; return nil })
						assert.NoError(t, errors.Join(err, claimErr, appendErr, writeErr, outputErr, journalErr, renewErr, lineErr, usageErr, endErr,
							store.Erase(ctx, "", []string{rec.ID})))
					})
				}
				for _, q := range searches() {
					_, err := store.Find(ctx, q)
					require.NoError(t, err)
				}
			}
			exec(t, m.pool, statistics[0])
			use()

			const many = 3000
			add(t, m.store, many, driver.PhaseEnded, func(_ int, rec *driver.Record) { rec.JoinKey = rec.ID })
			add(t, m.store, many, driver.PhaseParked, func(_ int, rec *driver.Record) { rec.Place = driver.PlaceWanted })
			add(t, m.store, many, driver.PhaseQueued, nil)
			var chunks []driver.NewChunk
			for _, id := range add(t, m.store, many/10, driver.PhaseHeld, nil) {
				chunks = append(chunks, driver.NewChunk{ID: id, Epoch: 1, Chunk: driver.Chunk{Size: 1}})
			}
			require.NoError(t, m.store.AppendOutput(ctx, "", chunks))
			require.NoError(t, upkeep(t, m.store))
			for _, q := range searches() { // the first to pass a dead index entry marks it
				_, err := m.store.Find(ctx, q)
				require.NoError(t, err)
			}
			_, err := m.store.NextInLine(ctx, "", "export", 5)
			require.NoError(t, err)
			exec(t, m.pool, statistics[1])

			rows := func() (n int) {
				m.pages()
				require.NoError(t, m.pool.QueryRow(ctx, `SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + sum(idx_tup_read) FROM pg_stat_user_indexes`).Scan(&n))
				return n
			}
			before := rows()
			use()
			pool.Close()
			awaitCount(t, m.pool, 0, "pg_stat_activity WHERE datname = current_database() AND application_name = 'dump'")
			read := rows() - before
			t.Log(read)
			assert.Less(t, read, many)
		})
	}
}
