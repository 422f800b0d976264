package scenarios

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/memstore"
)

// onEachClock runs a test on stores whose clocks differ from the replicas'.
func onEachClock(t *testing.T, test func(*testing.T, *fleet), options ...mcptasks.ToolOption) {
	for _, ahead := range []time.Duration{time.Minute, 20 * time.Second, -20 * time.Second, -time.Minute} {
		t.Run(fmt.Sprint("ahead by ", ahead), func(t *testing.T) {
			eachWayToWait(t, func(t *testing.T, f *fleet) {
				f.store = memstore.New(1<<30, func() time.Time { return time.Now().Add(ahead) })
				f.options = append(f.options, options...)
				test(t, f)
			})
		})
	}
}

func TestASignalIsTakenWhateverTheClocks(t *testing.T) {
	onEachClock(t, func(t *testing.T, f *fleet) {
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			first, err := mcptasks.Await[string](ctx, "go", 5*time.Second)
			_, late := mcptasks.Await[string](ctx, "go", 5*time.Second)
			return unless(err, "%s, %v", first, errors.Is(late, mcptasks.ErrNoSignal))
		}
		r, began := f.add(), time.Now()
		id := r.p.start("work", nil)
		pass(3 * time.Second)
		require.NoError(t, f.add().tasks.Signal(t.Context(), id, "go", "in time"))
		pass(5*time.Second - time.Since(began) + 2900*time.Millisecond)
		assert.Equal(t, mcp.TaskStatusWorking, r.task(id).Status)
		pass(200 * time.Millisecond)
		assert.Equal(t, "in time, true", textOf(t, r.task(id).Result))
	})
}

func TestDurationsDoNotDependOnTheClocks(t *testing.T) {
	t.Run("a sleep that begins before there is a task", func(t *testing.T) {
		onEachClock(t, func(t *testing.T, f *fleet) {
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				f.effects.add("run")
				return unless(mcptasks.Sleep(ctx, "nap", 5*time.Second), "done")
			}
			r, began := f.add(), time.Now()
			id := r.p.start("work", nil)
			pass(4900*time.Millisecond - time.Since(began))
			assert.Equal(t, mcp.TaskStatusWorking, r.task(id).Status)
			pass(200 * time.Millisecond)
			assert.Equal(t, mcp.TaskStatusCompleted, r.task(id).Status)
			assert.LessOrEqual(t, len(f.effects.all()), 2)
		}, mcptasks.After(time.Second/2))
	})
	t.Run("the run time, a question's wait, the retention and the age", func(t *testing.T) {
		onEachClock(t, func(t *testing.T, f *fleet) {
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				if _, err := mcptasks.Elicit(ctx, "age", ageForm); !errors.Is(err, mcptasks.ErrNoAnswer) {
					return nil, err
				}
				return unless(mcptasks.Sleep(ctx, "nap", time.Hour), "done")
			}
			r := f.add()
			id, host := r.p.start("work", nil), r.peer(modern).as("ann").without("extensions", "elicitation")
			stages := func(at ...time.Duration) (seen []mcptasks.Stage) {
				for _, d := range at {
					pass(d * time.Second)
					task, _ := r.tasks.Get(t.Context(), id)
					seen = append(seen, task.Stage())
				}
				return seen
			}
			assert.Equal(t, []mcptasks.Stage{mcptasks.StageWaiting, mcptasks.StageAsleep}, stages(9, 3))
			assert.Contains(t, callPlainly(host, "wait_for_task", obj{"taskId": id, "seconds": 0}).text(), "after 12s")
			assert.Equal(t, []mcptasks.Stage{mcptasks.StageAsleep, mcptasks.StageFailed, mcptasks.StageFailed, ""}, stages(17, 3, 7, 4))
		}, mcptasks.ToolLimits(mcptasks.Limits{InputWait: 10 * time.Second, RunTime: 30 * time.Second, Retention: 10 * time.Second}))
	})
	t.Run("a lease", func(t *testing.T) {
		onEachClock(t, func(t *testing.T, f *fleet) {
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				f.effects.add("run")
				return unless(linger(ctx, time.Hour), "done")
			}
			r := f.add()
			r.p.start("work", nil)
			f.add()
			pass(5 * time.Minute)
			assert.Len(t, f.effects.all(), 1)
			f.crash(r)
			assert.Len(t, f.effects.all(), 2)
		})
	})
}
