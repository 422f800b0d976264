package scenarios

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// withEndFunction gives a fleet's tool a heedless step of 5 s, then a wait for "go",
// and an end function that notes "STAGE STEP" unless fault fails.
func (f *fleet) withEndFunction(fault func(context.Context) error) {
	f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
		if _, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) { time.Sleep(5 * time.Second); return "job", nil }); err != nil {
			return nil, err
		}
		return awaitGo(ctx)
	}
	f.options = append(f.options, mcptasks.OnEnd(func(ctx context.Context, task mcptasks.Task, steps map[string]json.RawMessage) error {
		assert.Equal(f.t, task.ID, mcptasks.TaskID(ctx))
		if err := fault(ctx); err != nil {
			return err
		}
		f.effects.add(fmt.Sprintf("%s %s", task.Stage(), steps["submit"]))
		return nil
	}))
}

func sound(context.Context) error { return nil }

func TestEndFunctionRunsHoweverATaskEnds(t *testing.T) {
	cancel := func(t *testing.T, m *mcptasks.Manager, id string) { require.NoError(t, m.Cancel(t.Context(), id)) }
	for name, c := range map[string]struct {
		after time.Duration
		end   func(*testing.T, *mcptasks.Manager, string)
		want  string
	}{
		"cancelled during its step": {time.Second, cancel, `cancelled "job"`},
		"cancelled while it waits":  {30 * time.Second, cancel, `cancelled "job"`},
		"out of time":               {time.Minute, func(*testing.T, *mcptasks.Manager, string) {}, `failed "job"`},
		"by success": {30 * time.Second, func(t *testing.T, m *mcptasks.Manager, id string) {
			require.NoError(t, m.Signal(t.Context(), id, "go", "ok"))
		}, `succeeded "job"`},
	} {
		t.Run(name, func(t *testing.T) {
			eachWayToWait(t, func(t *testing.T, f *fleet) {
				f.withEndFunction(sound)
				r, stranger := f.add(mcptasks.WithLimits(mcptasks.Limits{RunTime: time.Minute})), f.cluster.add()
				id := r.p.start("work", nil)
				pass(c.after)
				c.end(t, stranger.tasks, id)
				pass(5 * time.Second)
				assert.Equal(t, []string{c.want}, f.effects.all())
				pass(time.Minute)
				assert.Len(t, f.effects.all(), 1)
				steps, err := r.tasks.Steps(t.Context(), id)
				require.NoError(t, err)
				assert.Equal(t, c.want[0] == 's', len(steps) == 0, "a success keeps no values")
			})
		})
	}
}

func TestEndFunctionOutlastsTrouble(t *testing.T) {
	start := func(t *testing.T, fault func(context.Context) error, options ...any) (*fleet, replica, string) {
		f := newFleet(t, mcptasks.ToolLimits(mcptasks.Limits{Retention: time.Minute}))
		f.withEndFunction(fault)
		r := f.add(options...)
		id := r.p.start("work", nil)
		pass(10 * time.Second)
		r.p.cancel(id)
		pass(0)
		return f, r, id
	}
	bubble(t, "errors and panics, with the task kept and unchanged", func(t *testing.T) {
		began, tries := time.Now(), 0
		f, r, id := start(t, func(context.Context) error {
			if tries++; tries == 2 {
				panic("broke")
			}
			if time.Since(began) < 10*time.Minute {
				return errBank
			}
			return nil
		})
		ended := r.p.get(id).at("result")
		pass(9 * time.Minute)
		assert.Equal(t, ended, r.p.get(id).at("result"))
		assert.Contains(t, r.inspect(id).Reason, "end function has yet to succeed")
		pass(2 * time.Minute)
		assert.Equal(t, []string{`cancelled "job"`}, f.effects.all())
		assert.Less(t, tries, 25, "it backs off")
		assert.Empty(t, r.stored())
	})
	bubble(t, "a crash, with the saved context", func(t *testing.T) {
		saved := mcptasks.WithSavedContext(func(context.Context) ([]byte, error) { return []byte("tenant"), nil },
			func(ctx context.Context, saved []byte) (context.Context, error) {
				return context.WithValue(ctx, tokenKey{}, mcptasks.Owner(ctx)+"."+string(saved)), nil
			})
		var tries atomic.Int64
		f, r, _ := start(t, func(ctx context.Context) error {
			assert.Equal(t, "ann.tenant", ctx.Value(tokenKey{}))
			if tries.Add(1) == 1 {
				return linger(ctx, time.Hour)
			}
			return nil
		}, saved, ownerByToken)
		pass(time.Second) // for the first try to be r's
		f.add(saved)
		pass(time.Minute)
		assert.EqualValues(t, 1, tries.Load(), "one that is slow is not run twice")
		r.cable.Cut(true)
		pass(21 * time.Second)
		assert.Equal(t, []string{`cancelled "job"`}, f.effects.all())
	})
	for name, fault := range map[string]error{"but not a permanent error": mcptasks.Permanent(errBank), "but not a whole day of them": errBank} {
		bubble(t, name, func(t *testing.T) {
			_, r, _ := start(t, func(context.Context) error { return fault }, slowTick)
			pass(24*time.Hour + 2*time.Minute)
			assert.Equal(t, 1, strings.Count(r.log.String(), "an end function failed for good"))
			assert.Empty(t, r.stored())
		})
	}
	bubble(t, "a step that finishes long after the end", func(t *testing.T) {
		f := newFleet(t)
		f.withEndFunction(sound)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) { time.Sleep(5 * time.Minute); return "job", nil })
			return nil, err
		}
		r := f.add()
		r.p.cancel(r.p.start("work", nil))
		pass(6 * time.Minute)
		assert.Equal(t, []string{`cancelled `, `cancelled "job"`}, f.effects.all())
	})
	bubble(t, "a step that another attempt finishes while the first looks for it", func(t *testing.T) {
		f, began := newFleet(t), time.Now()
		f.withEndFunction(func(context.Context) error {
			if time.Since(began) < 10*time.Second {
				return errBank
			}
			return nil
		})
		var runs atomic.Int64
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			run, err := mcptasks.Step(ctx, "submit", func(context.Context) (int64, error) {
				defer time.Sleep(5 * time.Second)
				return runs.Add(1), nil
			})
			return unless(err, "job %d", run)
		}
		old := f.add()
		id := old.p.start("work", nil)
		old.cable.Inflict(faulty.RepliesLate(2*time.Second), "Journal")
		next := f.add()
		_ = old.shutdown(time.Second) // too short for the step
		pass(time.Minute)
		assert.Equal(t, "job 2", textOf(t, next.task(id).Result))
		assert.Equal(t, []string{"succeeded 2"}, f.effects.all())
	})
}

func TestEndFunctionOfAToolThatIsNotResumable(t *testing.T) {
	bubble(t, "runs after a plain call, and after a crash", func(t *testing.T) {
		f := newFleet(t)
		f.options = nil
		f.withEndFunction(sound)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) { return "job", nil })
			return unless(cmp.Or(err, linger(ctx, time.Minute)), "done")
		}
		r := f.add(blocking)
		assert.Equal(t, "done", r.peer(legacy).do("tools/call", obj{"name": "work"}).text())
		pass(0)
		assert.Empty(t, r.stored())
		r.p.start("work", nil)
		pass(0)
		f.crash(r)
		assert.Equal(t, []string{`succeeded "job"`, `failed "job"`}, f.effects.all())
	})
}

func TestEndFunctionIsNotForCallsThatNeverRan(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		var ended list[string]
		s := newShop(t, mcptasks.JoinRepeats(), mcptasks.OnEnd(func(_ context.Context, task mcptasks.Task, _ map[string]json.RawMessage) error {
			ended.add(task.ID)
			return nil
		}))
		p := s.add(mcptasks.WithLimits(mcptasks.Limits{Unfinished: 1})).p
		id := p.start("order", obj{"seconds": 9})
		require.Equal(t, id, p.start("order", obj{"seconds": 9}))
		require.NotZero(t, p.call("order", obj{"seconds": 8}).code())
		pass(time.Minute)
		assert.Equal(t, []string{id}, ended.all())
	})
}

func TestAnEndFunctionThatCrashesNothingIsNotGivenUp(t *testing.T) {
	slowly := func(finished *atomic.Int64, current *atomic.Pointer[replica]) mcptasks.ToolOption {
		return mcptasks.OnEnd(func(ctx context.Context, _ mcptasks.Task, _ map[string]json.RawMessage) error {
			process := current.Load()
			err := linger(ctx, 2*time.Minute)
			if err == nil && process == current.Load() {
				finished.Add(1)
			}
			return err
		})
	}
	bubble(t, "through five orderly shutdowns", func(t *testing.T) {
		var finished atomic.Int64
		var current atomic.Pointer[replica]
		f := newFleet(t, slowly(&finished, &current))
		f.work = func(context.Context) (*mcp.CallToolResult, error) { return text("done") }
		boot := func() replica {
			r := f.add()
			r.cable.Inflict(heedsContext, "Update")
			current.Store(&r)
			return r
		}
		r := boot()
		id := r.p.start("work", nil)
		for range 5 {
			pass(time.Minute)
			_ = r.shutdown(5 * time.Second)
			r = boot()
		}
		pass(10 * time.Minute)
		assert.Empty(t, r.inspect(id).EndFunctionError)
		assert.EqualValues(t, 1, finished.Load())
	})
	besideACrashingTask := func(t *testing.T) {
		var finished atomic.Int64
		var current atomic.Pointer[replica]
		f, crashed := newFleet(t, slowly(&finished, &current)), make(chan struct{}, 1)
		f.work = func(context.Context) (*mcp.CallToolResult, error) { return text("done") }
		boot := func() replica {
			r := f.add()
			r.simple("poison", func(ctx context.Context) (*mcp.CallToolResult, error) {
				time.Sleep(4 * time.Second)
				r.cable.Cut(true)
				crashed <- struct{}{}
				<-ctx.Done()
				return nil, ctx.Err()
			}, mcptasks.Resumable())
			current.Store(&r)
			return r
		}
		r := boot()
		id := r.p.start("work", nil)
		r.p.start("poison", nil)
		for range 1200 {
			if pass(time.Second / 2); len(crashed) > 0 {
				<-crashed
				go r.shutdown(0) //nolint:errcheck // it is cut off
				r = boot()
			}
		}
		assert.Empty(t, r.inspect(id).EndFunctionError)
		assert.EqualValues(t, 1, finished.Load())
	}
	for range 12 { // it depends on which of the two is tried alone first
		bubble(t, "beside a task that crashes its process", besideACrashingTask)
	}
}

func TestACallThatCarriesOnIsNotCleanedUpAsCancelled(t *testing.T) {
	bubble(t, "when the reply to its Create was lost", func(t *testing.T) {
		w, store := newTroubledWorld(t)
		var endings list[mcp.TaskStatus]
		w.tool("build", w.sleep, mcptasks.OnEnd(func(_ context.Context, task mcptasks.Task, _ map[string]json.RawMessage) error {
			endings.add(task.Status)
			return nil
		}))
		store.Inflict(faulty.LosesReply, "Create")
		newPeer(t, legacy).host(codex).over(w.http()).begin(t.Context(), "tools/call", plainCall("build", obj{"seconds": 100}))
		pass(26 * time.Second)
		store.Heal()
		pass(time.Minute)
		require.Empty(t, w.causes)
		assert.Empty(t, endings.all(), "the handler is still at work")
		pass(time.Minute)
		assert.Equal(t, []mcp.TaskStatus{mcp.TaskStatusCompleted}, endings.all())
	})
}
