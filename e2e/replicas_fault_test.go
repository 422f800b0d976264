package e2e

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

var faultRounds = flag.Int("fault-rounds", 1, "how often TestReplicasUnderFaults goes through its faults")

// auditEndings logs each write that ends a task or changes an ended one.
const auditEndings = `
	CREATE TABLE endings (id text);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN INSERT INTO public.endings VALUES (NEW.id); RETURN NULL; END $$;
	CREATE TRIGGER audit AFTER UPDATE ON mcptasks.tasks
		FOR EACH ROW WHEN ('ended' IN (OLD.phase, NEW.phase)) EXECUTE FUNCTION audit()`

const faultSteps = 4

func TestReplicasUnderFaults(t *testing.T) {
	database := pgtest.Start(t)
	c := newCluster(t, database.URL, "-auth", "-lease", "2s")
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(*faultRounds+1)*clusterPatience)
	defer cancel()
	c.ctx = ctx
	_, err := c.pool.Exec(ctx, auditEndings)
	require.NoError(t, err)
	replicas := []replica{c.start(), c.start(), c.start()}
	restart := func(i int) { replicas[i] = c.start("-addr", replicas[i].Addr) }

	load := &faultLoad{cluster: c, client: harness.NewClient(c.balance(slices.Clone(replicas)...), harness.WithBearer("ann.x"))}
	var callers sync.WaitGroup
	defer callers.Wait()
	defer cancel()
	for seed := range uint64(24) {
		callers.Go(func() { load.run(rand.New(rand.NewPCG(seed, 0))) })
	}
	// flow waits for proof that the cluster is working, which puts tasks in flight.
	flow := func() {
		target := load.finished.Load() + 30
		c.until("tasks finish", func() bool { return load.finished.Load() >= target })
	}
	// witness puts a task on a replica, and returns a wait for it to move off.
	witness := func(i int) (moved func()) {
		id := c.call(replicas[i], "steps", harness.Args{"n": 1, "seconds": 3600})
		return func() {
			c.awaitResumed(id, 1)
			load.settle(&faultTask{id: id, tool: "steps", cancel: true})
		}
	}

	for round := range *faultRounds {
		killed, paused := round%3, (round+1)%3
		flow()
		moved := witness(killed)
		replicas[killed].Kill()
		moved()
		restart(killed)

		flow()
		moved = witness(paused)
		require.NoError(t, replicas[paused].Pause())
		moved()
		require.NoError(t, replicas[paused].Resume())

		for i := range replicas {
			flow()
			require.NoError(t, replicas[i].Terminate())
			restart(i)
		}

		flow()
		database.Crash()
		require.NoError(t, database.Resume())
		c.pool.Reset()
	}
	flow()
	load.stop.Store(true)
	callers.Wait()
	require.NoError(t, ctx.Err(), "tasks were left unfinished")

	c.until("tasks whose handle was lost are settled too", func() bool {
		_, err := c.pool.Exec(ctx, `DELETE FROM mcptasks.tasks WHERE status = 'input_required'`) // nobody can answer them
		require.NoError(t, err)
		return c.count("mcptasks.tasks WHERE phase <> 'ended'") == 0
	})
	load.verify()
	assert.Zero(t, c.count("(SELECT FROM endings GROUP BY id HAVING count(*) > 1) twice"), "tasks that ended twice")
	assert.Equal(t, c.count("mcptasks.tasks"), c.count("endings"), "each task must have ended once")
	assert.Zero(t, c.count("mcptasks.queue")+c.count("mcptasks.leases")+c.count("mcptasks.quotas WHERE used <> 0"), "what ended tasks have left")
}

// A faultLoad keeps tasks going through a balancer, and remembers what it was told.
type faultLoad struct {
	*cluster
	client   *harness.Client
	stop     atomic.Bool
	finished atomic.Int64

	mu    sync.Mutex
	tasks []*faultTask
}

type faultTask struct {
	id, tool string
	cancel   bool
	end      harness.Task // as first seen
}

// briefly bounds a request, which a paused replica would hold for ever.
func (l *faultLoad) briefly(request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(l.ctx, time.Second)
	defer cancel()
	return request(ctx)
}

func (l *faultLoad) run(random *rand.Rand) {
	for !l.stop.Load() && l.ctx.Err() == nil {
		task := &faultTask{tool: "steps", cancel: random.IntN(8) == 0}
		args := harness.Args{"n": faultSteps, "seconds": random.Float64() / 10, "approve": random.IntN(2) == 0}
		if random.IntN(3) == 0 {
			task.tool, args = "slow_compute", harness.Args{"seconds": random.Float64() / 2}
		}
		if l.briefly(func(ctx context.Context) error {
			handle, err := l.client.Call(ctx, task.tool, args)
			task.id = handle.ID
			return err
		}) == nil {
			l.settle(task)
		} else {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// settle sees an acknowledged task to its end.
func (l *faultLoad) settle(task *faultTask) {
	var answered, cancelled bool
	for ; !task.end.Ended() && l.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		err := l.briefly(func(ctx context.Context) error {
			view, err := l.client.Get(ctx, task.id)
			switch {
			case err != nil:
			case view.Ended():
				task.end = view
			case task.cancel:
				assert.False(l, cancelled, "an acknowledged cancel of %s was lost", task.id)
				err = l.client.Cancel(ctx, task.id)
				cancelled = err == nil
			case view.Status == "input_required":
				assert.False(l, answered, "an acknowledged answer to %s was lost", task.id)
				err = l.client.Update(ctx, task.id, approval(view))
				answered = err == nil
			}
			return err
		})
		if refusal, ok := errors.AsType[*harness.RPCError](err); ok && refusal.Code != mcp.INTERNAL_ERROR {
			l.Errorf("acknowledged task %s was lost: %v", task.id, err)
			return
		}
	}
	l.finished.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks = append(l.tasks, task)
}

// verify checks each acknowledged task against how it was seen to end.
func (l *faultLoad) verify() {
	performed, outcomes := l.performed(), map[string]int{}
	for _, task := range l.tasks {
		var view harness.Task
		l.until("a replica answers", func() bool { // its pool may still hold a dead connection
			var err error
			view, err = l.client.Get(l.ctx, task.id)
			return err == nil || !assert.ErrorContains(l, err, "-32603")
		})
		assert.Equal(l, task.end, view, "an ended task must never change")
		outcomes[task.tool+" "+view.Status]++
		switch {
		case view.Status == "cancelled":
			assert.True(l, task.cancel, "nobody cancelled %s", task.id)
		case task.tool == "steps":
			assert.Equal(l, "4 steps", view.Result.Text(), "a resumable task must complete: %+v", view)
			steps := slices.Compact(slices.Sorted(slices.Values(performed[task.id])))
			assert.Equal(l, []int{1, 2, 3, 4}, steps, "every step of %s must have run", task.id)
		case view.Status == "failed":
			assert.Contains(l, view.Error.Message, "server stopped")
		}
	}
	l.Logf("%d tasks, %d of them resumed: %v", len(l.tasks), l.count("mcptasks.tasks WHERE epoch > 3"), outcomes)
}
