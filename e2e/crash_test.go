package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

var (
	crashKills = flag.Int("crash.kills", 8, "how often TestCrashUnderLoad kills the server; the long form is 100")
	crashSeed  = flag.Uint64("crash.seed", 1, "seed of TestCrashUnderLoad's moments and calls")
)

const (
	crashCallers = 8
	crashWindow  = 4 // unfinished tasks of each caller
	crashSteps   = 5
	// Letting old tasks finish before every fourth kill keeps them within their five attempts.
	killsPerDrain = 4
)

// TestCrashUnderLoad kills the server again and again, and holds its successors
// to everything that it had acknowledged.
func TestCrashUnderLoad(t *testing.T) {
	site := newSite(t)
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	callers := make([]*crashCaller, crashCallers)
	for i := range callers {
		callers[i] = &crashCaller{t: t, random: rand.New(rand.NewPCG(*crashSeed, uint64(i+1)))}
	}
	all := func(f func(*crashCaller)) {
		var wg sync.WaitGroup
		for _, c := range callers {
			wg.Go(func() { f(c) })
		}
		wg.Wait()
	}

	var recorded []map[string]stepsAtKill
	for kill := range *crashKills {
		server, client := site.start()
		if kill%killsPerDrain == 0 {
			all(func(c *crashCaller) { c.drain(client) })
		}
		// Late moments fall after the last server's leases have lapsed, on resumed tasks.
		timer := time.AfterFunc(time.Duration(random.Int64N(int64(5*siteLease/2))), server.Kill)
		all(func(c *crashCaller) { c.load(client) })
		require.False(t, timer.Stop(), "the load stopped before kill %d of -crash.seed=%d", kill, *crashSeed)
		<-server.Exited()
		recorded = append(recorded, site.stepsAtKill())
	}

	_, client := site.start()
	all(func(c *crashCaller) { c.drain(client) })
	all(func(c *crashCaller) {
		for _, task := range c.tasks {
			assert.NoError(t, c.poll(t.Context(), client, task))
		}
	})

	effects, count := site.effects(), map[string]int{}
	for _, c := range callers {
		for _, task := range c.tasks {
			task.checkEnd(t, effects[task.id])
			task.count(count, effects[task.id])
		}
	}
	for kill, tasks := range recorded {
		for id, at := range tasks {
			if later := effects[id][at.effects:]; len(later) > 0 {
				assert.Equal(t, at.recorded+1, later[0], "task %s must go on after its last recorded step at kill %d", id, kill)
			}
		}
	}
	t.Logf("%d kills: %v", *crashKills, count)
	for _, kind := range []string{"answered", "cancelled", "resumed"} {
		assert.Positive(t, count[kind], "the test shows nothing unless some tasks were %s", kind)
	}
	site.checkFile()
}

// A crashTask is what servers have told a caller about one of its tasks.
type crashTask struct {
	id, tool string
	kills    int // that it may have been unfinished at

	wantCancel, cancelled bool
	question              string
	answered              bool
	end                   *harness.Task
}

// A crashCaller starts tasks and follows them, from one server to the next.
type crashCaller struct {
	t      *testing.T
	random *rand.Rand
	tasks  []*crashTask
	live   []*crashTask // not yet seen to have ended
}

// load keeps the server busy until it stops answering.
func (c *crashCaller) load(client *harness.Client) {
	ctx, cancel := context.WithTimeout(c.t.Context(), sitePatience)
	defer cancel()
	var err error
	for err == nil {
		// Tasks that wait for a lease to lapse must not hold up new ones.
		fresh := slices.DeleteFunc(slices.Clone(c.live), func(task *crashTask) bool { return task.kills > 0 })
		if len(fresh) < crashWindow {
			err = c.start(ctx, client)
		} else {
			err = c.round(ctx, client)
		}
	}
	assert.NotErrorAs(c.t, err, new(*harness.RPCError), "the server refused a request")
	for _, task := range c.live {
		task.kills++
	}
}

// drain follows the caller's tasks to their ends.
func (c *crashCaller) drain(client *harness.Client) {
	ctx, cancel := context.WithTimeout(c.t.Context(), sitePatience)
	defer cancel()
	for len(c.live) > 0 {
		if !assert.NoError(c.t, c.round(ctx, client)) {
			return
		}
	}
}

func (c *crashCaller) start(ctx context.Context, client *harness.Client) error {
	calls := []struct {
		tool string
		args harness.Args
	}{
		{"steps", harness.Args{"n": crashSteps, "seconds": 0.02}},
		{"steps", harness.Args{"n": crashSteps, "seconds": 0.02, "approve": true}},
		{"steps", harness.Args{"n": crashSteps, "seconds": 0, "approve": true}},
		{"slow_compute", harness.Args{"seconds": 0.05}},
		{"confirm_delete", harness.Args{"filename": "old.log"}},
		{"big", harness.Args{"bytes": 6000}},
	}
	call := calls[c.random.IntN(len(calls))]
	handle, err := client.Call(ctx, call.tool, call.args)
	if err == nil {
		task := &crashTask{id: handle.ID, tool: call.tool, wantCancel: c.random.IntN(8) == 0}
		c.tasks, c.live = append(c.tasks, task), append(c.live, task)
	}
	return err
}

// round polls each live task once.
func (c *crashCaller) round(ctx context.Context, client *harness.Client) error {
	defer func() { c.live = slices.DeleteFunc(c.live, func(task *crashTask) bool { return task.end != nil }) }()
	for _, task := range c.live {
		if err := c.poll(ctx, client, task); err != nil {
			return fmt.Errorf("task %+v: %w", *task, err)
		}
	}
	time.Sleep(10 * time.Millisecond)
	return nil
}

// poll checks a task against all that was acknowledged, and moves it along.
func (c *crashCaller) poll(ctx context.Context, client *harness.Client, task *crashTask) error {
	got, err := client.Get(ctx, task.id)
	switch {
	case err != nil:
	case task.end != nil:
		assert.Equal(c.t, *task.end, got, "a result was lost")
	case got.Ended():
		task.end = &got
	case task.cancelled:
		c.t.Errorf("a cancel was lost: %+v", got)
	case task.wantCancel:
		err = client.Cancel(ctx, task.id)
		task.cancelled = err == nil
	case len(got.InputRequests) > 0:
		assert.False(c.t, task.answered, "an answer was lost: %+v", got)
		answers, key := yesToAll(got)
		if task.question == "" { // leave it open for a round, for a kill to fall in
			task.question = key
			break
		}
		assert.Equal(c.t, task.question, key, "a question must keep its key")
		err = client.Update(ctx, task.id, answers)
		task.answered = err == nil
	}
	return err
}

func (task *crashTask) checkEnd(t *testing.T, effects []int) {
	if !assert.NotNil(t, task.end, "task %s never ended", task.id) {
		return
	}
	about := fmt.Sprintf("%+v ended as %+v after the steps %v", *task, *task.end, effects)
	// Only the step in flight at a kill may be done again.
	distinct := slices.Compact(slices.Clone(effects))
	for i, step := range distinct {
		assert.Equal(t, i+1, step, about)
	}
	assert.LessOrEqual(t, len(effects)-len(distinct), task.kills, about)

	switch {
	case task.end.Status == "cancelled":
		assert.True(t, task.wantCancel, about)
	case task.tool == "steps":
		assert.Equal(t, fmt.Sprint(crashSteps, " steps"), task.end.Result.Text(), about)
		assert.Len(t, distinct, crashSteps, about)
	case task.end.Status == "failed":
		assert.Positive(t, task.kills, about)
		assert.Contains(t, task.end.Error.Message, "server stopped", about)
	default:
		assert.NotEmpty(t, task.end.Result.Text(), about)
	}
}

func (task *crashTask) count(kinds map[string]int, effects []int) {
	for kind, is := range map[string]bool{
		"acknowledged":            true,
		"answered":                task.answered,
		"cancelled":               task.cancelled,
		"resumed":                 task.tool == "steps" && task.kills > 0 && !task.wantCancel,
		"failed with the server":  task.end != nil && task.end.Status == "failed",
		"repeated step in flight": len(slices.Compact(slices.Clone(effects))) < len(effects),
	} {
		if is {
			kinds[kind]++
		}
	}
}
