package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func progress(ctx context.Context, store driver.Store, id string) (driver.Record, error) {
	return store.Update(ctx, "", id, func(e *driver.Edit) error { e.Record.Progress++; return nil })
}

// A slowLink gives requests time to gather, and notes the most that a round trip carried.
type slowLink struct {
	mu          sync.Mutex
	rows, bytes int
}

func (l *slowLink) trace(args []any) {
	var rows, bytes int
	for _, arg := range args {
		values, _ := arg.([][]byte)
		rows = max(rows, len(values))
		bytes += len(slices.Concat(values...))
	}
	if rows > 0 {
		time.Sleep(20 * time.Millisecond)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rows, l.bytes = max(l.rows, rows), max(l.bytes, bytes)
}

func TestABadRowFailsOnlyItsCaller(t *testing.T) {
	const callers = 40
	config, link := database(t), &slowLink{}
	config.ConnConfig.Tracer = tracer(link.trace)
	store := open(t, connect(t, config))
	for _, phases := range [][2]driver.Phase{{driver.PhaseHeld, driver.PhaseEnded}, {driver.PhaseQueued, driver.PhaseParked}} {
		taken, ids := create(t, store, driver.PhaseOpen).ID, make([]string, callers)
		together(callers, func(i int) {
			rec := newRecord(phases[0])
			switch i {
			case 10:
				rec.ID = taken
			case 20:
				rec.Message = "\xff"
			case 30:
				for range 400 {
					rec.ID += rand.Text()
				}
			}
			_, err := store.Create(t.Context(), rec, [][]byte{[]byte("call")}, roomy)
			if assert.Equal(t, i > 0 && i%10 == 0, err != nil, "create %d: %v", i, err); err == nil {
				ids[i] = rec.ID
			}
		})
		together(callers, func(i int) {
			if ids[i] == "" {
				return
			}
			want := [][]byte{[]byte("call"), fmt.Append(nil, i)}
			_, err := store.Update(t.Context(), "", ids[i], func(e *driver.Edit) error {
				enter(e, phases[1])
				if e.Append = want[1:]; i == 15 {
					e.Record.Message = "\x00"
				}
				return nil
			})
			if assert.Equal(t, i == 15, err != nil, "update %d: %v", i, err); err != nil {
				want = want[:1]
			}
			journal, _, err := store.Journal(t.Context(), "", ids[i], 0, 100)
			assert.NoError(t, err)
			assert.Equal(t, want, journal)
		})
	}
	assert.Greater(t, link.rows, 1, "the callers must have shared statements")
}

func TestABatchHasALimitInBytes(t *testing.T) {
	config, link := database(t), &slowLink{}
	config.ConnConfig.Tracer = tracer(link.trace)
	store := open(t, connect(t, config))
	together(20, func(int) {
		_, err := store.Create(t.Context(), newRecord(driver.PhaseHeld), [][]byte{make([]byte, 300<<10)}, roomy)
		assert.NoError(t, err)
	})
	assert.Greater(t, link.rows, 1)
	assert.LessOrEqual(t, link.bytes, 1<<20)
}

func TestALockedTaskHoldsUpNoOther(t *testing.T) {
	pool := connect(t, database(t))
	store, ctx := open(t, pool), t.Context()
	write := func(id string) error {
		_, err := progress(ctx, store, id)
		return errors.Join(err, store.AppendJournal(ctx, "", id, 1, []byte("step")))
	}
	for _, table := range []string{"tasks", "leases"} {
		locked, free := create(t, store, driver.PhaseHeld).ID, create(t, store, driver.PhaseHeld).ID
		release := hold(t, pool, "SELECT FROM mcptasks."+table+" WHERE id = $1 FOR UPDATE", locked)
		errs := make(chan error, 1)
		go func() { errs <- write(locked) }()
		for range 20 {
			require.NoError(t, write(free))
		}
		assert.Zero(t, count(t, pool, "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND wait_event <> 'object'"))
		release()
		require.NoError(t, next(t, errs))
	}
}

func TestACallOfThreeStepsTakesFiveRoundTrips(t *testing.T) {
	var roundTrips atomic.Int64
	config := database(t)
	config.ConnConfig.Tracer = tracer(func([]any) { roundTrips.Add(1) })
	store, fewest := open(t, connect(t, config)), int64(100)
	for range 5 { // on a slow machine, the last write of a call may have to read first
		roundTrips.Store(0)
		rec := create(t, store, driver.PhaseHeld)
		for range 3 {
			require.NoError(t, store.AppendJournal(t.Context(), "", rec.ID, rec.Epoch, []byte("step")))
		}
		_, err := move(t.Context(), store, rec.ID, driver.PhaseEnded)
		require.NoError(t, err)
		fewest = min(fewest, roundTrips.Load())
	}
	assert.EqualValues(t, 5, fewest)
}

func TestAnUpdateSeesARenewalByAnotherProcess(t *testing.T) {
	config := database(t)
	store, other := open(t, connect(t, config)), open(t, connect(t, config))
	rec := create(t, store, driver.PhaseHeld)
	_, err := other.Renew(t.Context(), "", []driver.Lease{leaseOf(rec)}, 48*time.Hour)
	require.NoError(t, err)
	rec, err = progress(t.Context(), store, rec.ID)
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), rec.DueAt, time.Hour)
}

// A renewal makes an update start again, so an update that queued a second time
// between its read and its write would never get through a long line.
func TestABurstOfUpdatesOutrunsRenewals(t *testing.T) {
	const burst, roundTripsPerRenewal = 3000, 8
	config := database(t)
	other := open(t, connect(t, config))
	held := make([]driver.Lease, burst)
	together(burst, func(i int) { held[i] = leaseOf(create(t, other, driver.PhaseHeld)) })
	var roundTrips, edits atomic.Int64
	config.MaxConns, config.ConnConfig.Tracer = 1, tracer(func([]any) {
		if roundTrips.Add(1)%roundTripsPerRenewal == 0 && edits.Load() > 0 && edits.Load() < 5*burst {
			_, err := other.Renew(t.Context(), "", held, time.Hour)
			assert.NoError(t, err)
		}
	})
	store := open(t, connect(t, config))
	together(burst, func(i int) {
		_, err := store.Update(t.Context(), "", held[i].ID, func(e *driver.Edit) error { edits.Add(1); enter(e, driver.PhaseEnded); return nil })
		assert.NoError(t, err)
	})
	assert.Less(t, edits.Load(), int64(3*burst))
}

func TestNoCountOutlivesItsTasks(t *testing.T) {
	pool := connect(t, database(t))
	store, ctx := open(t, pool), t.Context()
	for i, phase := range []driver.Phase{"queued", "held", "parked", "open", "held"} {
		rec := newRecord(phase)
		rec.Owner, rec.Place = fmt.Sprint(i/2), driver.PlaceWanted
		_, err := store.Create(ctx, rec, [][]byte{[]byte("call")}, roomy)
		require.NoError(t, err)
		require.NoError(t, store.AppendOutput(ctx, "", []driver.NewChunk{{ID: rec.ID, Epoch: 1, Chunk: driver.Chunk{Size: 1, Data: []byte{1}}}}))
		if phase != driver.PhaseHeld {
			continue
		}
		for round := range 3 {
			require.NoError(t, store.AppendJournal(ctx, "", rec.ID, 1, make([]byte, 50_000)))
			_, err = store.Update(ctx, "", rec.ID, func(e *driver.Edit) error {
				e.Record.Place, e.Record.Message = driver.PlaceTaken, fmt.Sprint(1<<(10*round))
				if round == 0 {
					e.Append = [][]byte{[]byte("answer")}
				} else if round == 2 && i == 4 {
					enter(e, driver.PhaseEnded)
					e.Record.Outcome, e.ClearJournal = []byte("done"), true
				}
				return nil
			})
			require.NoError(t, err)
		}
	}

	exec(t, pool, "DELETE FROM mcptasks.tasks") // as an operator may
	_, err := store.Purge(ctx, 1)
	require.NoError(t, err)
	for _, table := range []string{"journal", "output", "leases", "queue", "quotas WHERE used <> 0", "places WHERE taken <> 0 OR wanted <> 0", "changes", "stage_sums", "byte_sums"} {
		assert.Zero(t, count(t, pool, "mcptasks."+table), table)
	}
	assert.Equal(t, 1, count(t, pool, "mcptasks.quotas"), "only the namespace keeps its row")
}

func TestAnOutcomeIsWrittenOnce(t *testing.T) {
	pool := connect(t, database(t))
	store, outcome := open(t, pool), make([]byte, 8<<20)
	_, _ = rand.Read(outcome) // it does not compress
	id := create(t, store, driver.PhaseHeld).ID
	_, err := store.Update(t.Context(), "", id, func(e *driver.Edit) error { enter(e, driver.PhaseEnded); e.Record.Outcome = outcome; return nil })
	require.NoError(t, err)
	hold(t, pool, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1") // so that no space is used again
	for try := range 5 {
		_, err := store.Update(t.Context(), "", id, func(e *driver.Edit) error {
			e.Record.State, e.Record.DueAt = fmt.Append(nil, try), e.Now.Add(time.Minute)
			return nil
		})
		require.NoError(t, err)
	}
	assert.Equal(t, 1, count(t, pool, "pg_table_size('mcptasks.tasks') size WHERE size < 12 << 20"))
}

func TestShortAndLongJournalsArePagedAlike(t *testing.T) {
	store := open(t, connect(t, database(t)))
	together(20, func(i int) {
		size := []int{10, 10_000}[i%2]
		var want [][]byte
		for n := range 5 {
			want = append(want, fmt.Appendf(nil, "%0*d", size, 10*i+n))
		}
		rec, err := store.Create(t.Context(), newRecord(driver.PhaseHeld), want, roomy)
		assert.NoError(t, err)
		for skip := range want {
			page, more, err := store.Journal(t.Context(), "", rec.ID, skip, size+1)
			assert.NoError(t, err)
			assert.Equal(t, want[skip:min(skip+2, len(want))], page)
			assert.Equal(t, skip+2 < len(want), more)
		}
	})
}

func TestRenewNeedsNoConnectionOfThePool(t *testing.T) {
	config := database(t)
	admin := connect(t, config)
	config.MaxConns, config.ConnConfig.RuntimeParams["application_name"] = 1, "replica"
	pool := connect(t, config)
	store := open(t, pool)
	held := []driver.Lease{leaseOf(create(t, store, driver.PhaseHeld))}
	renew := func() {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		renewed, err := store.Renew(ctx, "", held, time.Hour)
		require.NoError(t, err)
		assert.Equal(t, held, renewed)
	}
	watch(t, store)
	conn, err := pool.Acquire(t.Context()) // the application has every connection
	require.NoError(t, err)
	renew()
	exec(t, admin, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name = 'replica' AND pid <> $1`, conn.Conn().PgConn().PID())
	conn.Release()
	renew()
}

func TestAProbeStallsWhereARenewalWould(t *testing.T) {
	pool := connect(t, database(t))
	store := open(t, pool)
	rec := create(t, store, driver.PhaseHeld)
	for _, lock := range []string{"LOCK TABLE mcptasks.leases IN SHARE MODE", "SELECT FROM mcptasks.leases FOR UPDATE", "LOCK TABLE mcptasks.tasks"} {
		release := hold(t, pool, lock)
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := store.Renew(ctx, "", []driver.Lease{{ID: rec.ID, Epoch: -1}}, time.Hour)
		assert.ErrorIs(t, err, context.DeadlineExceeded, lock)
		cancel()
		release()
	}
}

func TestRenewalsMayOverlapAndTakeOneRoundTrip(t *testing.T) {
	var roundTrips atomic.Int64
	config := database(t)
	config.ConnConfig.Tracer = tracer(func([]any) { roundTrips.Add(1) })
	store := open(t, connect(t, config))
	held := make([]driver.Lease, 1100)
	together(len(held), func(i int) { held[i] = leaseOf(create(t, store, driver.PhaseHeld)) })
	held[0].Epoch++
	roundTrips.Store(0)
	together(4, func(i int) {
		leases := slices.Clone(held)
		if i%2 == 0 {
			slices.Reverse(leases)
		}
		for range 5 {
			renewed, err := store.Renew(t.Context(), "", leases, time.Hour)
			assert.NoError(t, err)
			assert.Len(t, renewed, len(held)-1)
		}
	})
	assert.EqualValues(t, 4*5, roundTrips.Load())
}

func TestPurgeCatchesUpWithMoreChangesThanOneStatementHasTimeFor(t *testing.T) {
	config := database(t)
	admin := connect(t, config)
	config.ConnConfig.RuntimeParams["statement_timeout"] = "300ms"
	other, store := open(t, admin), open(t, connect(t, config))
	_, err := move(t.Context(), other, create(t, other, driver.PhaseHeld).ID, driver.PhaseEnded)
	require.NoError(t, err)
	// An operator's DELETE leaves a row like these for each task.
	exec(t, admin, `INSERT INTO mcptasks.changes (bytes, owner_key, namespace_key, tool, left_stage)
		SELECT 0, owner_key, namespace_key, tool, 'failed' FROM mcptasks.tasks, generate_series(1, 500000);
		UPDATE mcptasks.tasks SET expires_at = now()`)
	await(t, "a purge", func() bool { _, err := store.Purge(t.Context(), 10); return err == nil })
	assert.Zero(t, count(t, admin, "mcptasks.tasks"))
	assert.Less(t, count(t, admin, "mcptasks.changes"), 10)
}

// Otherwise the next attempt would read where the output ends, and then lose its own first chunk to this one.
func TestNoChunkArrivesAfterItsFenceHasPassed(t *testing.T) {
	config := database(t)
	pool, store := connect(t, config), open(t, connect(t, config))
	rec := create(t, store, driver.PhaseHeld)
	release := hold(t, pool, "INSERT INTO mcptasks.output (id, namespace, start, size, data) VALUES ('"+rec.ID+"', '', 0, 1, '')")
	appended := make(chan error, 1)
	go func() {
		chunk := driver.NewChunk{ID: rec.ID, Epoch: rec.Epoch, Chunk: driver.Chunk{Size: 1, Data: []byte("a")}}
		appended <- store.AppendOutput(t.Context(), "", []driver.NewChunk{chunk})
	}()
	awaitCount(t, pool, 1, "pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'")
	defer time.AfterFunc(500*time.Millisecond, release).Stop()

	_, err := store.Update(t.Context(), "", rec.ID, func(e *driver.Edit) error { e.Record.Epoch += 2; return nil })
	require.NoError(t, err)
	fenced, err := store.Output(t.Context(), "", rec.ID, 0, 10)
	require.NoError(t, err)
	require.NoError(t, next(t, appended))
	later, err := store.Output(t.Context(), "", rec.ID, 0, 10)
	require.NoError(t, err)
	assert.Equal(t, fenced, later)
}
