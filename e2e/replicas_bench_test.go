package e2e

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

func reportWaits(b *testing.B, waits []time.Duration) {
	slices.Sort(waits)
	for unit, percent := range map[string]int{"p50-ms": 50, "p99-ms": 99, "max-ms": 100} {
		b.ReportMetric(waits[min(len(waits)*percent/100, len(waits)-1)].Seconds()*1000, unit)
	}
	b.ReportMetric(0, "ns/op") // mostly set-up
}

// BenchmarkReplicasSeen times a change from the moment it is sent to one replica
// until a subscriber on another has the task's end. A third runs the task, so an
// answer crosses replicas twice.
func BenchmarkReplicasSeen(b *testing.B) {
	c := newCluster(b, newPostgresDatabase(b), "-auth")
	holder, watcher, actor := c.start(), c.start(), c.start()
	webhook := c.join(nil, mcptasks.WithWorkers(0))
	for _, change := range []struct {
		name, status string
		make         func(harness.Task) error
	}{
		{"cancel", "cancelled", func(task harness.Task) error { return actor.Cancel(b.Context(), task.ID) }},
		{"answer", "completed", func(task harness.Task) error { return actor.Update(b.Context(), task.ID, approval(task)) }},
		{"completion", "completed", func(task harness.Task) error {
			return webhook.Complete(b.Context(), task.ID, mcp.NewToolResultText("done"))
		}},
	} {
		b.Run(change.name, func(b *testing.B) {
			c := *c
			c.TB, c.ctx = b, b.Context()
			var waits []time.Duration
			for b.Loop() {
				id := c.call(holder, "confirm_delete", harness.Args{"filename": "a"})
				c.await(holder, id, "input_required")
				task, end := c.subscribe(watcher, id)
				start := time.Now()
				require.NoError(b, change.make(task))
				require.Equal(b, change.status, end().Status)
				waits = append(waits, time.Since(start))
			}
			reportWaits(b, waits)
		})
	}
}

// BenchmarkReplicasPickUp times from a call on a replica that only queues until an
// idle worker takes its first step. Today's code and the release's take turns.
func BenchmarkReplicasPickUp(b *testing.B) {
	timer := func(fixture func(testing.TB, ...string) *harness.Process) func() time.Duration {
		database, effects := newPostgresDatabase(b), filepath.Join(b.TempDir(), "effects")
		require.NoError(b, os.WriteFile(effects, nil, 0o600))
		size := func() int64 {
			info, err := os.Stat(effects)
			require.NoError(b, err)
			return info.Size()
		}
		front := harness.NewClient(fixture(b, "-store", database, "-stateless", "-no-work").URL)
		fixture(b, "-store", database, "-effects", effects)
		return func() time.Duration {
			time.Sleep(100*time.Millisecond + rand.N(100*time.Millisecond)) // out of step with any polling
			before, start := size(), time.Now()
			_, err := front.Call(b.Context(), "steps", harness.Args{"n": 1})
			require.NoError(b, err)
			for size() == before {
				require.Less(b, time.Since(start), clusterPatience, "no worker took the task")
				time.Sleep(100 * time.Microsecond)
			}
			return time.Since(start)
		}
	}
	today, released := timer(harness.Fixture), timer(harness.ReleasedFixture)
	var waits, releasedWaits []time.Duration
	for b.Loop() {
		waits, releasedWaits = append(waits, today()), append(releasedWaits, released())
	}
	reportWaits(b, waits)
	slices.Sort(waits)
	slices.Sort(releasedWaits)
	b.ReportMetric(float64(waits[b.N/2])/float64(releasedWaits[b.N/2]), "p50/released")
}

// BenchmarkReplicasTakeover times from a signal to a replica until others hold
// all its tasks, with the default lease.
func BenchmarkReplicasTakeover(b *testing.B) {
	terminate := func(r replica) { _ = r.Terminate() }
	for _, fault := range []struct {
		name    string
		tasks   int
		stop    func(replica)
		fixture func(testing.TB, ...string) *harness.Process
	}{
		{"kill/tasks=1", 1, replica.Kill, harness.Fixture},
		{"kill/tasks=1000", 1000, replica.Kill, harness.Fixture},
		{"kill/tasks=10000", 10_000, replica.Kill, harness.Fixture},
		{"released/kill/tasks=10000", 10_000, replica.Kill, harness.ReleasedFixture},
		{"terminate/tasks=1", 1, terminate, harness.Fixture},
		{"terminate/tasks=1000", 1000, terminate, harness.Fixture},
		{"terminate/tasks=10000", 10_000, terminate, harness.Fixture},
		{"released/terminate/tasks=10000", 10_000, terminate, harness.ReleasedFixture},
	} {
		b.Run(fault.name, func(b *testing.B) {
			database := newPostgresDatabase(b)
			c := &cluster{TB: b, ctx: b.Context(), pool: connectPostgres(b, database)} // with no store, which would migrate the schema
			launch := func() replica {
				p := fault.fixture(b, "-store", database, "-stateless", "-auth", "-max-per-owner", "10000")
				return replica{p, harness.NewClient(p.URL, harness.WithBearer("ann.x"))}
			}
			launch()
			launch()
			var waits []time.Duration
			for b.Loop() {
				doomed := launch()
				inParallel(fault.tasks, func() {
					_, err := doomed.Call(c.ctx, "steps", harness.Args{"n": 1, "seconds": 3600})
					assert.NoError(b, err)
				})
				start := time.Now()
				fault.stop(doomed)
				var lapsed time.Time
				require.NoError(b, c.pool.QueryRow(c.ctx, "SELECT coalesce(max(due_at), now()) FROM mcptasks.leases WHERE epoch = 1").Scan(&lapsed))
				c.until("all are resumed", func() bool {
					time.Sleep(time.Duration(fault.tasks) * 10 * time.Microsecond) // or counting would slow the takeover
					return c.count("mcptasks.leases WHERE epoch > 1") == fault.tasks
				})
				waits = append(waits, time.Since(start))
				b.ReportMetric(max(time.Since(lapsed), 0).Seconds(), "s-after-lease")
				c.until("all are deleted", func() bool { // which may deadlock with a renewal
					_, err := c.pool.Exec(c.ctx, "DELETE FROM mcptasks.tasks")
					return err == nil
				})
			}
			reportWaits(b, waits)
		})
	}
}
