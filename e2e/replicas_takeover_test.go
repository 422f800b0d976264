package e2e

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

func TestWorkOutlivesItsReplica(t *testing.T) {
	for name, check := range map[string]func(*cluster){
		"killed":                        replicaKilled,
		"paused past its lease":         replicaPaused,
		"killed in every attempt":       replicaKilledEveryTime,
		"cancelled while nobody has it": cancelledInTheQueue,
		"queued for a worker":           queuedForAWorker,
	} {
		t.Run(name, func(t *testing.T) {
			database := newPostgresDatabase(t)
			t.Parallel()
			check(newCluster(t, database, "-auth"))
		})
	}
}

func replicaKilled(c *cluster) {
	a, b := c.start("-lease", "2s"), c.start()
	ordinary := c.call(a, "slow_compute", harness.Args{"seconds": 3600})
	id := c.call(a, "steps", harness.Args{"n": 3, "seconds": 0, "approve": true})
	asking, epoch := c.await(b, id, "input_required"), c.record(id).Epoch
	a.Kill()

	c.awaitResumed(id, epoch)
	require.NoError(c, b.Update(c.ctx, id, approval(asking)), "the question must keep its key")
	assert.Equal(c, "3 steps", c.await(b, id, "completed").Result.Text())
	assert.Equal(c, []int{1, 2, 3}, c.performed()[id], "a recorded step must not be repeated")
	assert.Contains(c, c.await(b, ordinary, "failed").Error.Message, "server stopped")
}

func replicaPaused(c *cluster) {
	a, b := c.start("-lease", "2s"), c.start()
	ordinary := c.call(a, "count", harness.Args{"steps": 100_000, "seconds": 0.05})
	id := c.call(a, "steps", harness.Args{"n": 3, "seconds": 0, "approve": true})
	asking, epoch := c.await(b, id, "input_required"), c.record(id).Epoch
	require.NoError(c, a.Pause())

	c.awaitResumed(id, epoch)
	require.NoError(c, b.Update(c.ctx, id, approval(asking)))
	c.await(b, id, "completed")
	c.await(b, ordinary, "failed")
	before := []driver.Record{c.record(id), c.record(ordinary)}

	require.NoError(c, a.Resume())
	c.await(a, c.call(a, "slow_compute", harness.Args{"seconds": 1}), "completed")
	require.NoError(c, a.Terminate())
	assert.NotContains(c, a.Stderr(), "shutdown:", "a handler that had not stopped itself would outlast the shutdown")
	assert.Equal(c, before, []driver.Record{c.record(id), c.record(ordinary)}, "it must write nothing")
	assert.Equal(c, []int{1, 2, 3}, c.performed()[id], "it must not act on the answer")
}

func replicaKilledEveryTime(c *cluster) {
	front := c.start("-no-work", "-lease", "1s")
	id := c.call(front, "steps", harness.Args{"n": 1, "seconds": 3600})
	for epoch := c.record(id).Epoch; !c.record(id).Status.IsTerminal(); epoch = c.record(id).Epoch {
		worker := c.start("-lease", "1s")
		c.awaitResumed(id, epoch)
		worker.Kill()
		c.until("the lease lapses", func() bool { return c.record(id).Phase != driver.PhaseHeld })
	}
	assert.Contains(c, c.await(front, id, "failed").Error.Message, "5 attempts")
}

func cancelledInTheQueue(c *cluster) {
	a := c.start()
	id := c.call(a, "steps", harness.Args{"n": 2, "seconds": 0, "approve": true})
	c.await(a, id, "input_required")
	require.NoError(c, a.Terminate())
	require.Equal(c, driver.PhaseQueued, c.record(id).Phase, "a shutdown must hand the task over")

	undo := make(chan map[string]json.RawMessage, 1)
	var tasks *mcptasks.Manager
	tasks = c.join(nil, mcptasks.WithWorkers(0), mcptasks.WithHook(func(ctx context.Context, e mcptasks.Event) {
		if e.Kind == mcptasks.EventEnded && e.Task.Status == mcp.TaskStatusCancelled {
			steps, err := tasks.Steps(ctx, e.Task.ID)
			assert.NoError(c, err)
			undo <- steps
		}
	}))
	require.NoError(c, tasks.Cancel(c.ctx, id))
	c.until("the hook has run", func() bool { return len(undo) > 0 })
	assert.Len(c, <-undo, 1, "the hook must see the step that was done")
}

func queuedForAWorker(c *cluster) {
	const calls, workers = 6, 2
	front := c.start("-no-work", "-lease", "1s")
	var ids []string
	for range calls {
		ids = append(ids, c.call(front, "steps", harness.Args{"n": 1, "seconds": 0}))
	}
	c.join(nil) // lacks the tool, so it must leave the tasks to others
	c.until("they are found stranded", func() bool { return c.record(ids[calls-1]).Stage == driver.StageStranded })

	var running atomic.Int64
	proceed := make(chan struct{})
	work := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		defer running.Add(-1)
		assert.LessOrEqual(c, running.Add(1), int64(workers))
		<-proceed
		return mcp.NewToolResultText("done for " + mcptasks.Owner(ctx)), nil
	}
	c.join(func(tasks *mcptasks.Manager) []server.ServerTool {
		return []server.ServerTool{tasks.Tool(mcp.NewTool("steps"), work, mcptasks.Resumable())}
	}, mcptasks.WithWorkers(workers))
	func() {
		defer close(proceed)
		c.until("the workers are busy", func() bool { return running.Load() == workers })
		c.until("the rest are queued", func() bool { return c.count("mcptasks.tasks WHERE phase = 'queued'") == calls-workers })
	}()
	for _, id := range ids {
		assert.Equal(c, "done for ann", c.await(front, id, "completed").Result.Text())
	}
}
