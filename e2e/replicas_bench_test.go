package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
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

// BenchmarkReplicasTakeover times from a signal to a replica until others hold
// all its tasks, with the default lease.
func BenchmarkReplicasTakeover(b *testing.B) {
	for _, fault := range []struct {
		name  string
		tasks int
		stop  func(replica)
	}{
		{"kill/tasks=1", 1, replica.Kill},
		{"kill/tasks=1000", 1000, replica.Kill},
		{"kill/tasks=10000", 10_000, replica.Kill},
		{"terminate/tasks=1", 1, func(r replica) { _ = r.Terminate() }},
		{"terminate/tasks=1000", 1000, func(r replica) { _ = r.Terminate() }},
		{"terminate/tasks=10000", 10_000, func(r replica) { _ = r.Terminate() }},
	} {
		b.Run(fault.name, func(b *testing.B) {
			c := newCluster(b, newPostgresDatabase(b), "-auth", "-max-per-owner", "10000")
			c.ctx = b.Context()
			c.start()
			c.start()
			var waits []time.Duration
			for b.Loop() {
				doomed := c.start()
				for range fault.tasks {
					c.call(doomed, "steps", harness.Args{"n": 1, "seconds": 3600})
				}
				start := time.Now()
				fault.stop(doomed)
				c.until("all are resumed", func() bool {
					time.Sleep(time.Duration(fault.tasks) * 10 * time.Microsecond) // or counting would slow the takeover
					return c.count("mcptasks.leases WHERE epoch > 1") == fault.tasks
				})
				waits = append(waits, time.Since(start))
				_, err := c.pool.Exec(c.ctx, "DELETE FROM mcptasks.tasks")
				require.NoError(b, err)
			}
			reportWaits(b, waits)
		})
	}
}
