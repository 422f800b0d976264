package scenarios

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// shipping returns a fleet whose work packs, fails so many times, and then takes a minute to ship.
func shipping(t *testing.T, failures int64, options ...mcptasks.ToolOption) *fleet {
	f := newFleet(t, options...)
	var runs atomic.Int64
	f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
		if err := f.effect(ctx, "pack"); err != nil || runs.Add(1) <= failures {
			return nil, cmp.Or(err, linger(ctx, 30*time.Second), errBank)
		}
		return unless(cmp.Or(linger(ctx, time.Minute), f.effect(ctx, "ship")), "shipped")
	}
	return f
}

// failed starts the work, and returns its ID once it has failed.
func (r replica) failed(args obj) string {
	id := r.p.start("work", args)
	pass(31 * time.Second)
	require.Equal(r.t, mcptasks.StageFailed, r.task(id).Stage())
	return id
}

func (w *world) rerun(id string) string {
	again, err := w.tasks.Rerun(w.t.Context(), id)
	assert.NoError(w.t, err)
	return again
}

func TestATaskHasOneRerun(t *testing.T) {
	bubble(t, "however many ask, on whichever replica", func(t *testing.T) {
		f := shipping(t, 2)
		a, b := f.add(), f.add()
		first := a.failed(nil)
		a.cable.Inflict(faulty.ArrivesLate(time.Second), "Create")
		b.cable.Inflict(faulty.ArrivesLate(time.Second), "Create")
		var ids list[string]
		var operators sync.WaitGroup
		for _, r := range []replica{a, b, a, b} {
			operators.Go(func() { ids.add(r.rerun(first)) })
		}
		operators.Wait()
		second := b.rerun(first)
		assert.Equal(t, slices.Repeat([]string{second}, 4), ids.all())

		pass(time.Minute)
		third := a.rerun(second)
		pass(2 * time.Minute)
		assert.Equal(t, second, a.rerun(first))
		assert.Equal(t, []string{"pack", "ship"}, f.effects.all())
		for id, want := range map[string][2]string{first: {"", second}, second: {first, third}, third: {second, ""}} {
			d := b.inspect(id)
			assert.Equal(t, want, [2]string{d.RerunOf, d.RerunAs})
			assert.False(t, d.Rerunnable)
		}

		require.NoError(t, a.tasks.Delete(t.Context(), second))
		assert.Equal(t, second, a.rerun(first), "deleting the rerun does not allow another")
		assert.Len(t, a.stored(), 2)
	})
	bubble(t, "even if its maker never hears that it was stored", func(t *testing.T) {
		r := shipping(t, 1).add()
		old := r.failed(nil)
		r.cable.Inflict(faulty.LosesReply, "Create")
		_, err := r.tasks.Rerun(t.Context(), old)
		require.ErrorIs(t, err, mcptasks.ErrUnavailable)
		r.cable.Heal()
		d, told := r.inspect(old), onTask(r.peer(modern).as("ann").without("extensions"), "wait_for_task", old).text()
		again := r.rerun(old)
		assert.False(t, d.Rerunnable)
		assert.Equal(t, again, d.RerunAs)
		assert.Contains(t, told, again)
		assert.Len(t, r.stored(), 2)
	})
}

func TestARerunIsMadeWholeOrNotAtAll(t *testing.T) {
	for name, c := range map[string]struct {
		fault  faulty.Fault
		method string
		made   bool
	}{
		"its context ends while it copies":      {faulty.ArrivesLate(600 * time.Millisecond), "Journal", false},
		"its context ends while it is answered": {faulty.RepliesLate(2 * time.Second), "Create", true},
	} {
		bubble(t, name, func(t *testing.T) {
			r := shipping(t, 1, mcptasks.Concurrency(1, 0)).add()
			old := r.failed(nil)
			r.cable.Inflict(c.fault, c.method)
			_, err := r.tasks.Rerun(endingAfter(t, time.Second), old)
			r.cable.Heal()
			assert.Equal(t, c.made, err == nil, err)
			require.Equal(t, c.made, len(r.stored()) == 2)
			again := r.rerun(old)
			pass(time.Second)
			assert.Equal(t, mcptasks.StageRunning, r.task(again).Stage(), "nothing else holds the place")
		})
	}
}

func TestARepeatedCallFollowsTheReruns(t *testing.T) {
	for name, rule := range map[string]mcptasks.ToolOption{"by arguments": mcptasks.JoinRepeats(), "by key": byNumber} {
		bubble(t, name, func(t *testing.T) {
			f, args := shipping(t, 2, rule), obj{"number": "7"}
			a, b := f.add(ownerByToken), f.add(ownerByToken)
			first := a.failed(args)
			assert.Equal(t, "failed", a.p.status(first))
			second := a.rerun(first)
			assert.Equal(t, second, b.p.start("work", args))
			pass(time.Minute)
			third := b.rerun(second)
			assert.Equal(t, third, a.p.start("work", args))
			pass(2 * time.Minute)
			assert.Equal(t, "shipped", callPlainly(b.peer(modern).as("ann").without("extensions"), "work", args).text())
			assert.Equal(t, []string{"pack", "ship"}, f.effects.all())
		})
	}
}

func TestAModelIsToldOfTheRerun(t *testing.T) {
	bubble(t, "and can follow it with its key", func(t *testing.T) {
		r := shipping(t, 2).add()
		wait := advised(t, callPlainly(r.peer(legacy).without("extensions"), "work", nil))
		first := wait["taskId"].(string)
		pass(time.Minute)
		second := r.rerun(first)
		pass(time.Minute)
		third, later := r.rerun(second), r.peer(legacy).without("extensions")
		assert.Contains(t, callPlainly(later, "cancel_task", wait).text(), "has been run again as task "+third)
		reply := callPlainly(later, "wait_for_task", wait)
		assert.Contains(t, reply.text(), "Task "+first+" did not succeed, and has been run again as task "+third)
		pass(time.Minute)
		assert.Equal(t, "shipped", callPlainly(later, "wait_for_task", advised(t, reply)).text())
	})
	bubble(t, "unless it may not read that", func(t *testing.T) {
		var allowed sync.Map
		r := shipping(t, 1).add(mcptasks.WithAuthorize(func(_ context.Context, op mcptasks.Operation, task mcptasks.Task) error {
			if _, ok := allowed.Load(task.ID); !ok && op != mcptasks.OpCreate {
				return errors.New("not yours")
			}
			allowed.Store(task.ID, true)
			return nil
		}))
		old := r.failed(nil)
		r.rerun(old)
		pass(2 * time.Minute)
		assert.Contains(t, onTask(r.peer(modern).as("ann").without("extensions"), "wait_for_task", old).text(), old+" failed")
	})
}

func TestASignalWithAKeyIsDeliveredOnce(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			if _, err := awaitGo(ctx); err != nil {
				return nil, err
			}
			return awaitGo(ctx)
		}
		a, b := f.add(), f.add()
		id := a.p.start("work", nil)
		for _, r := range []replica{a, b, a} {
			require.NoError(t, r.tasks.SignalOnce(t.Context(), id, "go", "first gate", "yes"))
			pass(5 * time.Second)
		}
		assert.Equal(t, mcptasks.StageWaiting, a.task(id).Stage())
		require.NoError(t, b.tasks.SignalOnce(t.Context(), id, "go", "second gate", "yes again"))
		assert.Equal(t, "yes again", a.p.outcome(id).text())
	})
}

func TestARerunWaitsAgainForASignalThatDidNotFit(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.work = awaitGo
		r := f.add()
		old := r.p.start("work", nil)
		require.NoError(t, r.tasks.Signal(t.Context(), old, "go", 42))
		r.p.until(old, "failed")
		id := r.rerun(old)
		pass(5 * time.Second)
		assert.Contains(t, r.inspect(id).Reason, `waiting for the signal "go"`)
		require.NoError(t, r.tasks.Signal(t.Context(), id, "go", "now"))
		assert.Equal(t, "now", r.p.outcome(id).text())
	})
}

func TestARerunAfterAnEndFunctionStartsFromTheTop(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.withEndFunction(sound)
		r := f.add()
		old := r.p.start("work", nil)
		pass(10 * time.Second)
		r.p.cancel(old)
		pass(time.Second)
		require.Equal(t, []string{`cancelled "job"`}, f.effects.all())
		assert.True(t, r.inspect(old).RerunsFromTop)
		id := r.rerun(old)
		pass(3 * time.Second)
		assert.Contains(t, r.inspect(id).Reason, `running step "submit"`)
	})
}

func TestTheReasonNamesTheTrueCause(t *testing.T) {
	bubble(t, "when the only worker is busy", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(2, 0), mcptasks.ParkAfter(time.Second))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return unless(mcptasks.Sleep(ctx, "nap", 10*time.Second), "rested")
		}
		r := f.add(mcptasks.WithWorkers(1))
		r.tool("hog", r.sleep, mcptasks.Resumable(), mcptasks.Concurrency(9, 0))
		overdue := r.p.start("work", nil)
		pass(5 * time.Second)
		r.p.start("hog", obj{"seconds": 999})
		pass(time.Second)
		queued := r.p.start("work", nil)
		pass(14 * time.Second)
		third := r.p.start("work", nil)
		pass(time.Minute)
		for id, want := range map[string]string{
			queued:  "queued since 2000-01-01 00:00:06 UTC for a worker",
			overdue: "queued since 2000-01-01 00:00:10 UTC for a worker",
			third:   "queued since 2000-01-01 00:00:20 UTC for a place, since this tool runs at most 2 at once; a task that has a place waits for a worker",
		} {
			assert.Equal(t, want, r.inspect(id).Reason)
			assert.Equal(t, mcptasks.StageQueued, r.task(id).Stage())
		}
	})
	bubble(t, "when a step has just finished, and when the process has stopped", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "slow", func(ctx context.Context) (int, error) { return 0, linger(ctx, 2100*time.Millisecond) })
			return unless(cmp.Or(err, linger(ctx, time.Hour)), "done")
		}
		r, operator := f.add(), newWorld(t, mcptasks.WithStore(f.store))
		id := r.p.start("work", nil)
		pass(2200 * time.Millisecond)
		assert.Regexp(t, `^running since 2000-01-01 00:00:00 UTC \(attempt 1`, operator.inspect(id).Reason)
		r.cable.Cut(true)
		pass(time.Minute)
		assert.Regexp(t, `^its process \S+ has stopped responding, and it has waited since 2000-01-01 00:00:1\d UTC for another`, operator.inspect(id).Reason)
		require.NoError(t, operator.tasks.Cancel(t.Context(), id))
		assert.Equal(t, "it was cancelled at 2000-01-01 00:01:02 UTC", operator.inspect(id).Reason)
	})
}

func TestTheHistoryOutlivesAnEndingFromOutside(t *testing.T) {
	bubble(t, "a step that hangs is cut off", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "hang", func(ctx context.Context) (int, error) { return 0, linger(ctx, time.Hour) })
			return nil, err
		}
		r := f.add()
		id := r.p.start("work", nil)
		pass(time.Minute)
		r.p.cancel(id)
		pass(time.Minute)
		assert.Equal(t, []string{"attempt - 1m0s cancelled by the client", "step hang 1m0s cut off when the task ended"}, story(r.inspect(id).History))
	})
	for name, end := range map[string]func(context.Context, *mcptasks.Manager, string) error{
		"cancelled": func(ctx context.Context, m *mcptasks.Manager, id string) error { return m.Cancel(ctx, id) },
		"completed": func(ctx context.Context, m *mcptasks.Manager, id string) error {
			return m.Complete(ctx, id, mcp.NewToolResultText("done"))
		},
	} {
		bubble(t, "the attempt of a parked task that is "+name+" keeps its length", func(t *testing.T) {
			f := newFleet(t, mcptasks.ParkAfter(2*time.Second))
			f.work = awaitGo
			r := f.add()
			id := r.p.start("work", nil)
			pass(time.Minute)
			require.NoError(t, end(t.Context(), r.tasks, id))
			assert.Equal(t, "attempt - 2s parked", story(r.inspect(id).History)[0])
		})
	}
}

func TestEachQuestionAndUntakenSignalIsShown(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.work = func(context.Context) (*mcp.CallToolResult, error) {
			return server.NewInputRequestBuilder("").Elicit("first", confirmation("One?")).Elicit("second", confirmation("Two?")).ToolResult(), nil
		}
		r := f.add()
		id := r.p.start("work", nil)
		pass(time.Minute)
		require.NoError(t, r.tasks.Signal(t.Context(), id, "go ", true))
		pass(time.Minute)
		const times = " since 2000-01-01 00:00:00 UTC until 2000-01-01 01:00:00 UTC"
		d := r.inspect(id)
		assert.Contains(t, d.Reason, `waiting for an answer to "first"`+times+`, and waiting for an answer to "second"`+times)
		assert.Len(t, d.Doing, 2)
		assert.Contains(t, story(d.History), "untaken go  0s")

		r.p.update(id, obj{"first": approval})
		pass(5 * time.Second)
		assert.NotContains(t, r.inspect(id).Reason, "first")
		assert.Contains(t, story(r.inspect(id).History), "question first 2m0s")
	})
}

func TestCountsLeaveOutDeletedTasksThatOweAnEndFunction(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t)
		f.withEndFunction(func(context.Context) error { return errBank })
		r := f.add()
		ids := []string{r.p.start("work", nil), r.p.start("work", nil)}
		pass(10 * time.Second)
		r.p.cancel(ids[1])
		for i, want := range [][]mcptasks.Count{{{Tool: "work", Stage: mcptasks.StageCancelled, Tasks: 1}}, nil} {
			require.NoError(t, r.tasks.Delete(t.Context(), ids[i]))
			pass(time.Minute)
			counts, err := r.tasks.Counts(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, counts)
			assert.Len(t, r.stored(), len(want))
		}
	})
}

func TestAListBeginsAtATimeOrHasAShortID(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newCluster(t).add()
		var ids []string
		for range 3 {
			ids = append(ids, r.p.start("sleep", nil))
			pass(time.Minute)
		}
		between := time.Now().Add(-90 * time.Second)
		for filter, want := range map[mcptasks.Filter][]string{
			{AfterCreatedAt: between}: ids[2:], {AfterCreatedAt: between, NewestFirst: true}: {ids[1], ids[0]},
			{ShortID: ids[1][:8]}: ids[1:2], {ShortID: ids[1][:8], Tool: "other"}: nil, {ShortID: "é\x00"}: nil,
		} {
			var listed []string
			for task, err := range r.tasks.List(t.Context(), filter) {
				require.NoError(t, err)
				listed = append(listed, task.ID)
			}
			assert.Equal(t, want, listed, filter)
		}
	})
}
