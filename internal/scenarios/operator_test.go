package scenarios

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

func story(history []mcptasks.Activity) (lines []string) {
	for _, a := range history {
		if a.Kind == "attempt" {
			a.Name = "-"
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %v %s", a.Kind, a.Name, a.Ended.Sub(a.Began).Round(time.Second), a.Error)))
	}
	return lines
}

func TestInspect(t *testing.T) {
	bubble(t, "says where a task is, and keeps the history of a success", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Retry(ctx, "submit", mcptasks.Backoff{First: 2 * time.Second, Max: 2 * time.Second}, func(ctx context.Context) (string, error) {
				if mcptasks.TryNumber(ctx) == 1 {
					return "", errBank
				}
				return "SECRET", linger(ctx, 10*time.Second)
			})
			if err != nil {
				return nil, err
			}
			return ask(ctx, mcp.CallToolRequest{})
		}
		a := f.add()
		id := a.p.start("work", obj{"n": 1})
		pass(5 * time.Second)
		detail := a.inspect(id)
		assert.Regexp(t, `^running step "submit" since 2000-01-01 00:00:02 UTC \(attempt 1, on .+:\d+:\w+\)$`, detail.Reason)
		assert.JSONEq(t, `{"n":1}`, string(detail.Arguments))
		pass(15 * time.Second)
		b := f.redeploy(a)
		assert.Contains(t, b.inspect(id).Reason, `waiting for an answer to "age" since 2000-01-01 00:00:12 UTC until 2000-01-01 01:00:12 UTC (attempt 2`)
		b.p.update(id, obj{"age": age(7)})
		pass(0)
		assert.Equal(t, []string{
			"attempt - 20s handed over", "step submit 0s the bank said no", "retry submit 2s", "step submit 10s", "question age 9s", "attempt - 1s",
		}, story(b.inspect(id).History))
		journal, _, err := f.store.Journal(t.Context(), "", id, 0, math.MaxInt)
		require.NoError(t, err)
		assert.NotContains(t, string(slices.Concat(journal...)), "SECRET")
	})
	bubble(t, "a success without steps keeps nothing", func(t *testing.T) {
		w, store := newTroubledWorld(t)
		w.tool("job", w.sleep, mcptasks.Resumable())
		p := w.peer(modern)
		id := p.start("job", nil)
		p.outcome(id)
		rec, _ := store.Get(t.Context(), "", id)
		journal, _, _ := store.Journal(t.Context(), "", id, 0, math.MaxInt)
		assert.Empty(t, slices.Concat(append(journal, rec.State)...))
	})
}

func TestStagesInListsAndCounts(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultError("no"), f.effect(ctx, "submit")
		}
		r := f.add()
		r.simple("open", mcptasks.LeaveOpen)
		var ids []string
		for _, tool := range []string{"sleep", "work", "work", "ask", "open"} {
			ids = append(ids, r.p.start(tool, nil))
			pass(time.Second)
		}
		for filter, want := range map[mcptasks.Filter][]string{
			{Stage: mcptasks.StageToolError}: ids[1:3], {Stage: mcptasks.StageSucceeded}: ids[:1], {Status: mcp.TaskStatusCompleted}: ids[:3],
			{Stage: mcptasks.StageWaiting}: ids[3:4], {Tool: "work", NewestFirst: true}: {ids[2], ids[1]}, {Stage: "none"}: nil,
			{NewestFirst: true, AfterCreatedAt: r.task(ids[2]).CreatedAt, AfterID: ids[2]}: {ids[1], ids[0]},
		} {
			var listed []string
			for task, err := range r.tasks.List(t.Context(), filter) {
				require.NoError(t, err)
				listed = append(listed, task.ID)
			}
			assert.Equal(t, want, listed, filter)
		}
		counts, err := f.add().tasks.Counts(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []mcptasks.Count{
			{Tool: "ask", Stage: "waiting", Tasks: 1}, {Tool: "open", Stage: "open", Tasks: 1},
			{Tool: "sleep", Stage: "succeeded", Tasks: 1}, {Tool: "work", Stage: "tool_error", Tasks: 2},
		}, counts)
		endings, err := r.tasks.Endings(t.Context(), time.Now().Add(-time.Hour))
		require.NoError(t, err)
		assert.Len(t, endings, 2)
		assert.EqualValues(t, 2, r.tasks.Stats().ToolErrors)
		steps, _ := r.tasks.Steps(t.Context(), ids[1])
		assert.Contains(t, steps, "submit", "a tool error keeps its steps")
	})
}

func TestRerun(t *testing.T) {
	for name, ending := range map[string]func(error) (*mcp.CallToolResult, error){
		"a failure":    func(err error) (*mcp.CallToolResult, error) { return nil, err },
		"a tool error": func(error) (*mcp.CallToolResult, error) { return mcp.NewToolResultError("sorry"), nil },
	} {
		bubble(t, name, func(t *testing.T) {
			f, mended := newFleet(t), false
			gated := func(name string) func(context.Context) (bool, error) {
				return func(context.Context) (bool, error) {
					if f.effects.add(name); !mended {
						return false, errors.New(name + " is down")
					}
					return true, nil
				}
			}
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				if _, err := mcptasks.Step(ctx, "card", gated("card")); err != nil {
					_ = f.effect(ctx, "invoice")
				}
				answer, _ := mcptasks.Elicit(ctx, "age", ageForm)
				word, _ := mcptasks.Await[string](ctx, "go", time.Hour)
				if _, err := mcptasks.Retry(ctx, "ship", mcptasks.Backoff{Tries: 2}, gated("ship")); err != nil {
					return ending(err)
				}
				return text("%v %s for %s", answer.Content, word, mcptasks.Owner(ctx))
			}
			r := f.add(ownerByToken)
			old := r.p.start("work", nil)
			pass(0)
			_, err := r.tasks.Rerun(t.Context(), old)
			require.ErrorContains(t, err, "has not ended")
			r.p.update(old, obj{"age": age(7)})
			require.NoError(t, r.tasks.Signal(t.Context(), old, "go", "now"))
			before := r.p.outcome(old).value
			require.True(t, r.inspect(old).Rerunnable)

			mended = true
			id, err := f.cluster.add().tasks.Rerun(t.Context(), old)
			require.NoError(t, err)
			assert.Equal(t, "map[age:7] now for ann", r.p.outcome(id).text())
			assert.Equal(t, []string{"card", "invoice", "ship", "ship", "ship"}, f.effects.all(), "the card is not charged after all")
			assert.Equal(t, before, r.p.outcome(old).value)
			_, err = r.tasks.Rerun(t.Context(), id)
			assert.ErrorContains(t, err, "it succeeded")
		})
	}
	bubble(t, "needs a resumable tool, but no step", func(t *testing.T) {
		r := newCluster(t).add()
		r.tool("nap", r.sleep, mcptasks.Resumable())
		ordinary, resumable := r.p.start("sleep", obj{"seconds": 5}), r.p.start("nap", obj{"seconds": 5})
		r.p.cancel(ordinary)
		r.p.cancel(resumable)
		_, err := r.tasks.Rerun(t.Context(), ordinary)
		assert.ErrorContains(t, err, "Resumable")
		id, err := r.tasks.Rerun(t.Context(), resumable)
		require.NoError(t, err)
		assert.Equal(t, "slept", r.p.outcome(id).text())
	})
}

func TestDelete(t *testing.T) {
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		var down atomic.Bool
		f.withEndFunction(func(context.Context) error {
			if down.Load() {
				return errBank
			}
			return nil
		})
		r, operator := f.add(ownerByToken), f.cluster.add().tasks
		bob := r.caller(modern, "bob")
		kept, alone := bob.start("sleep", nil), bob.start("work", nil)
		ids := []string{r.p.start("sleep", nil), r.p.start("sleep", obj{"seconds": 99}), r.p.start("work", nil)}
		pass(10 * time.Second)
		require.NoError(t, operator.Delete(t.Context(), alone))
		assert.Equal(t, []string{`cancelled "job"`}, f.effects.all())
		assert.ErrorIs(t, operator.Delete(t.Context(), alone), mcptasks.ErrNotFound)

		down.Store(true)
		n, err := operator.DeleteOwner(t.Context(), "ann")
		require.NoError(t, err)
		assert.Equal(t, 3, n)
		for _, id := range ids {
			assert.Equal(t, mcp.INVALID_PARAMS, r.p.get(id).code())
		}
		assert.Equal(t, mcptasks.ErrCancelled, <-r.causes)
		require.Len(t, r.stored(), 1)
		assert.Equal(t, kept, r.stored()[0].ID)

		down.Store(false)
		pass(time.Minute)
		assert.Len(t, f.effects.all(), 2, "the job of a deleted task is still aborted")
		_, err = f.store.Get(t.Context(), "", ids[2])
		assert.ErrorIs(t, err, mcptasks.ErrNotFound)
		_, err = operator.DeleteOwner(t.Context(), "")
		assert.ErrorContains(t, err, "an owner must be")
	})
}

func TestEncryption(t *testing.T) {
	older, newer := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	saved := mcptasks.WithSavedContext(func(context.Context) ([]byte, error) { return []byte("SECRET"), nil },
		func(ctx context.Context, _ []byte) (context.Context, error) { return ctx, nil })
	work := func(ctx context.Context) (*mcp.CallToolResult, error) {
		mcptasks.Progress(ctx, 1, 2, "SECRET progress")
		step, err := mcptasks.Step(ctx, "SECRET name", func(context.Context) (string, error) { return "SECRET step", nil })
		_, asked := mcptasks.Elicit(ctx, "ok", confirmation("SECRET question"))
		signal, waited := mcptasks.Await[string](ctx, "go", time.Hour)
		return mcp.NewToolResultError(step + ", " + signal), cmp.Or(err, asked, waited)
	}
	raw := func(f *fleet, id string) string {
		rec, err := f.store.Get(f.t.Context(), "", id)
		require.NoError(f.t, err)
		journal, _, _ := f.store.Journal(f.t.Context(), "", id, 0, math.MaxInt)
		return string(slices.Concat(append(journal, []byte(rec.Message), rec.State, rec.Outcome)...))
	}
	eachWayToWait(t, func(t *testing.T, f *fleet) {
		f.work = work
		r := f.add(saved)
		inClear := r.p.start("work", obj{"password": "SECRET"})
		pass(0)
		r = f.redeploy(r, saved, mcptasks.WithEncryption(older))
		id := r.p.start("work", obj{"password": "SECRET"})
		pass(5 * time.Second)
		assert.NotRegexp(t, "SECRET|U0VDUkVU", raw(f, id))
		assert.Equal(t, "SECRET progress", r.task(id).Message)

		r = f.redeploy(r, saved, mcptasks.WithEncryption(newer, older))
		for _, id := range []string{inClear, id} {
			r.p.update(id, obj{"ok": obj{"action": "accept", "content": obj{"a": "SECRET answer"}}})
			require.NoError(t, r.tasks.Signal(t.Context(), id, "go", "SECRET signal"))
			assert.Equal(t, "SECRET step, SECRET signal", r.p.outcome(id).text())
			assert.Equal(t, mcptasks.StageToolError, r.task(id).Stage())
		}
		assert.NotRegexp(t, "SECRET|U0VDUkVU", raw(f, id))
	})
	for name, options := range map[string][]any{"no key": nil, "another key": {mcptasks.WithEncryption(newer)}} {
		bubble(t, "a server with "+name+" destroys nothing", func(t *testing.T) {
			f := newFleet(t)
			f.work = work
			r := f.add(mcptasks.WithEncryption(older))
			id := r.p.start("work", nil)
			pass(0)
			before := raw(f, id)
			stranger := f.crash(r, options...)
			requireRefusal(t, stranger.p.cancel(id), mcp.INTERNAL_ERROR, "encrypted with a key that this server lacks")
			assert.Contains(t, stranger.stored()[0].Message, "a key that this server lacks")
			pass(time.Minute)
			assert.Equal(t, before, raw(f, id))
			rightful := f.add(mcptasks.WithEncryption(older))
			pass(2 * time.Second)
			assert.EqualValues(t, 1, rightful.tasks.Stats().Running)
		})
	}
	bubble(t, "a value is bound to its task", func(t *testing.T) {
		w, store := newTroubledWorld(t, mcptasks.WithEncryption(older))
		p := w.peer(modern)
		first, second := p.start("sleep", nil), p.start("sleep", nil)
		pass(0)
		stolen, _ := store.Get(t.Context(), "", first)
		_, err := store.Update(t.Context(), "", second, func(e *driver.Edit) error { e.Record.Outcome = stolen.Outcome; return nil })
		require.NoError(t, err)
		requireUnavailable(t, p.get(second))
		assert.Contains(t, w.log.String(), "is another task's")
	})
	assert.Contains(t, panicOf(func() { mcptasks.New(mcptasks.WithEncryption([]byte("short"))) }), "keys of 32 bytes")
}

func TestRerunTriesAgainOnlyWhatEndedTheTask(t *testing.T) {
	// Each is given a step that fails until it is mended, and one that takes a second.
	type step = func(name string) error
	for name, c := range map[string]struct {
		work func(flaky, slow step) error
		want []string
	}{
		"two failures that read alike": {func(flaky, slow step) error {
			if flaky("card") != nil {
				_ = slow("invoice")
			}
			return flaky("ship")
		}, []string{"invoice", "ship"}},
		"a failure that is noted before it is returned": {func(flaky, slow step) error {
			err := flaky("ship")
			_ = slow("note")
			return err
		}, []string{"note", "ship"}},
		"a failure beside a step that outlasts it": {func(flaky, slow step) error {
			var beside sync.WaitGroup
			beside.Go(func() { _ = slow("pack") })
			time.Sleep(time.Millisecond)
			err := flaky("ship")
			if beside.Wait(); err != nil {
				return errors.New("sorry")
			}
			return nil
		}, []string{"pack", "ship"}},
	} {
		bubble(t, name, func(t *testing.T) {
			f, mended := newFleet(t), false
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				stepThat := func(do func() error) step {
					return func(name string) error {
						_, err := mcptasks.Step(ctx, name, func(context.Context) (bool, error) {
							err := do()
							if err == nil {
								f.effects.add(name)
							}
							return true, err
						})
						return err
					}
				}
				flaky := stepThat(func() error {
					if mended {
						return nil
					}
					return errors.New("503 Service Unavailable")
				})
				return unless(c.work(flaky, stepThat(func() error { return linger(ctx, time.Second) })), "done")
			}
			r := f.add()
			old := r.p.start("work", nil)
			r.p.outcome(old)
			mended = true
			id, err := r.tasks.Rerun(t.Context(), old)
			require.NoError(t, err)
			assert.Equal(t, "done", r.p.outcome(id).text())
			assert.Equal(t, c.want, f.effects.all())
		})
	}
}

func TestDeleteElsewhereCancelsTheHandler(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		c := newCluster(t)
		r, operator := c.add(), c.add().tasks
		id := r.p.start("sleep", obj{"seconds": 99})
		r.cable.Inflict(faulty.ArrivesLate(time.Second), "Get")
		require.NoError(t, operator.Delete(t.Context(), id))
		assert.Equal(t, mcptasks.ErrCancelled, <-r.causes)
	})
}

func TestRepeatedDeletionFinishesTheErasure(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newCluster(t).add(ownerByToken)
		id := r.p.start("sleep", obj{"seconds": 99})
		r.cable.Inflict(faulty.LosesReply, "Erase")
		for range 2 {
			_, err := r.tasks.DeleteOwner(t.Context(), "ann")
			require.Error(t, err)
			assert.NotErrorIs(t, r.tasks.Delete(t.Context(), id), mcptasks.ErrNotFound)
		}
		r.cable.Heal()
		assert.ErrorIs(t, r.tasks.Delete(t.Context(), id), mcptasks.ErrNotFound)
	})
}
