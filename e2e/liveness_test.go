package e2e

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

func requireAllRunning(d deployment, n int) {
	d.Helper()
	running := 0
	for task, err := range d.operator().List(d.Context(), mcptasks.Filter{}) {
		require.NoError(d, err)
		require.NotEqual(d, mcptasks.StageFailed, task.Stage(), task.Message)
		running++
	}
	require.Equal(d, n, running)
}

func TestALockedDatabaseCostsNoTask(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d deployment) {
		for range 2 {
			r := d.today("-lease", "2s")
			for range 15 {
				d.call(r.Client, "slow_compute", harness.Args{"seconds": 600})
			}
		}
		for _, stall := range []time.Duration{1900 * time.Millisecond, 3 * time.Second} { // writes wait, and reads do not
			hold := fmt.Sprintf("BEGIN; LOCK mcptasks.tasks, mcptasks.leases IN EXCLUSIVE MODE; SELECT pg_sleep(%v); COMMIT", stall.Seconds())
			if d.postgres() {
				_, err := connectPostgres(t, d.store).Exec(t.Context(), hold)
				require.NoError(t, err)
			} else {
				db, err := sql.Open("sqlite", d.db+"?_busy_timeout=10000&_txlock=immediate")
				require.NoError(t, err)
				tx, err := db.Begin()
				require.NoError(t, err)
				time.Sleep(stall)
				require.NoError(t, errors.Join(tx.Rollback(), db.Close()))
			}
			time.Sleep(2500 * time.Millisecond)
		}
		requireAllRunning(d, 30)
	})
}

func TestAPausedPostgresCostsNoTask(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	d := deployment{site: newSite(t), store: pgtest.Start(t).URL}
	for range 2 {
		r := d.today("-lease", "3s")
		for range 15 {
			d.call(r.Client, "slow_compute", harness.Args{"seconds": 600})
		}
	}
	var pids []int
	require.NoError(t, connectPostgres(t, d.store).QueryRow(t.Context(),
		`SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int || ARRAY(SELECT pid FROM pg_stat_activity)`).Scan(&pids))
	signal := func(s syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, s) // a backend may have left
		}
	}
	signal(syscall.SIGSTOP)
	hung, cancel := context.WithTimeout(t.Context(), 7*time.Second)
	defer cancel()
	assert.ErrorIs(t, connectPostgres(t, d.store).Ping(hung), context.DeadlineExceeded)
	signal(syscall.SIGCONT)
	time.Sleep(3500 * time.Millisecond)
	requireAllRunning(d, 30)
}

var (
	busyLease = flag.Duration("busy.lease", 4*time.Second, "the lease in TestABusyProcessKeepsItsTasks")
	busyTime  = flag.Duration("busy.time", 8*time.Second, "how long its handlers spin")
)

func TestABusyProcessKeepsItsTasks(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d deployment) {
		d.today("-lease", busyLease.String())
		t.Setenv("GOMAXPROCS", "1")
		busy := d.today("-lease", busyLease.String())
		var last string
		// 20 tasks rest. The others are 200 at the default lease, and each takes 10 ms a turn.
		tasks := 20 + int(*busyLease/(50*time.Millisecond))
		for i := range tasks {
			last = d.call(busy.Client, "spin", harness.Args{"seconds": busyTime.Seconds() * float64(min(i/20, 1))})
		}
		d.admin(busy, "spin", "")
		time.Sleep(*busyTime)
		d.await(busy.Client, last, "completed")
		requireAllRunning(d, tasks)
	})
}
