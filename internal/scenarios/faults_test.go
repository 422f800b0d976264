package scenarios

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

func TestNoHandleForAnUnstoredTask(t *testing.T) {
	underEachFault(t, func(t *testing.T, fault faulty.Fault) {
		w, store := newTroubledWorld(t)
		var runs atomic.Int64
		w.simple("job", func(context.Context) (*mcp.CallToolResult, error) {
			runs.Add(1)
			return text("done")
		}, mcptasks.Resumable())
		store.Inflict(fault, "Create")
		for _, version := range bothEras {
			requireUnavailable(t, w.peer(version).call("job", nil))
		}
		pass(time.Minute)
		assert.Zero(t, runs.Load())
		for _, task := range w.stored() {
			assert.Equal(t, mcp.TaskStatusCancelled, task.Status)
		}
		assert.EqualValues(t, 2, w.tasks.Stats().Refused)
		assert.EqualValues(t, 2, w.tasks.Stats().StoreErrors)
	})
}

func TestResultOutlastsAnOutage(t *testing.T) {
	underEachFault(t, func(t *testing.T, fault faulty.Fault) {
		w, store := newTroubledWorld(t)
		p := w.peer(legacy)
		result := p.begin(t.Context(), "tasks/result", obj{"taskId": p.start("sleep", obj{"seconds": 1})})
		pass(0)
		store.Inflict(fault)
		pass(5 * time.Minute)
		store.Heal()
		assert.Equal(t, "slept", p.wait(result).text())
		pass(time.Minute)
		assert.Zero(t, w.tasks.Stats().Running)
	})
}

func TestStepsAndQuestionsOutlastAnOutage(t *testing.T) {
	underEachFault(t, func(t *testing.T, fault faulty.Fault) {
		w, store := newTroubledWorld(t)
		var steps atomic.Int64
		w.simple("job", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "once", func(context.Context) (int64, error) {
				store.Inflict(fault, "Update")
				return steps.Add(1), nil
			})
			assert.NoError(t, err)
			return ask(ctx, mcp.CallToolRequest{})
		})
		p := w.peer(legacy)
		id := p.start("job", nil)
		result := p.begin(t.Context(), "tasks/result", obj{"taskId": id})
		pass(time.Minute)
		store.Heal()
		question := p.next("elicitation/create")
		journal, _, err := store.Journal(t.Context(), "", id, 0, math.MaxInt)
		require.NoError(t, err)
		assert.Equal(t, 1, bytes.Count(slices.Concat(journal...), []byte(`{"step"`)), "a write that is tried again applies once")

		store.Inflict(faulty.Fails)
		time.AfterFunc(3*time.Second, store.Heal)
		p.respond(question, "result", age(7))
		assert.Equal(t, "accept map[age:7]", p.wait(result).text(), "a response is sent only once, so it must not be lost")
		assert.EqualValues(t, 1, steps.Load())
	})
}

func TestStoreErrorsGoToTheLogOnly(t *testing.T) {
	bubble(t, "for each request", func(t *testing.T) {
		w, store := newTroubledWorld(t, ownerByToken, mcptasks.WithFallback(0))
		p, old := w.caller(modern, "ann"), w.caller(legacy, "ann")
		id := p.start("ask", nil)
		pass(0)
		store.Inflict(faulty.Fails, "Update")
		requireUnavailable(t, p.cancel(id))
		requireUnavailable(t, p.update(id, obj{"age": age(7)}))

		store.Inflict(faulty.Fails)
		for _, c := range guardedRequests {
			for _, version := range c.versions {
				requireUnavailable(t, c.send(w.caller(version, "ann"), id))
			}
		}
		requireUnavailable(t, p.wait(p.listen(t.Context(), id)))
		requireUnavailable(t, old.outcome(id))
		requireUnavailable(t, old.do("tasks/list", obj{}))
		assert.Contains(t, w.log.String(), faulty.ErrInjected.Error())

		store.Heal()
		assert.Equal(t, "input_required", p.status(id))
	})
}

func TestServerAnswersWhileTheStoreStalls(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		w, store := newTroubledWorld(t)
		connect(w)
		id := p.start("sleep", obj{"seconds": 1})
		store.Inflict(faulty.Stalls)
		began := time.Now()
		poll := p.begin(t.Context(), "tasks/get", obj{"taskId": id})
		call := p.begin(t.Context(), "tools/call", p.callParams("sleep", nil))
		pass(0)
		assert.Equal(t, "hello", p.do("tools/call", obj{"name": "greet"}).text())
		assert.Zero(t, time.Since(began))

		requireUnavailable(t, p.wait(poll))
		requireUnavailable(t, p.wait(call))
		assert.Equal(t, 10*time.Second, time.Since(began))
		require.ErrorIs(t, w.shutdown(time.Second), context.DeadlineExceeded)
		assert.LessOrEqual(t, time.Since(began), 13*time.Second)
	})
}

func TestCreateOfUnknownFate(t *testing.T) {
	bubble(t, "is undone once the store is back", func(t *testing.T) {
		w, store := newTroubledWorld(t)
		w.tool("job", w.sleep, mcptasks.Resumable())
		store.Inflict(faulty.LosesReply, "Create")
		store.Inflict(faulty.Fails, "Update")
		requireUnavailable(t, w.peer(modern).call("job", nil))
		pass(time.Second)
		store.Heal()
		pass(time.Minute)
		assert.Equal(t, mcp.TaskStatusCancelled, w.stored()[0].Status, "the client was told that it failed")
	})
	bubble(t, "is taken over by the next try", func(t *testing.T) {
		w, store := newTroubledWorld(t)
		w.simple("job", func(ctx context.Context) (*mcp.CallToolResult, error) {
			assert.Error(t, mcptasks.Detach(ctx))
			store.Heal()
			assert.NoError(t, mcptasks.Detach(ctx))
			return text("done")
		}, mcptasks.OnDetach())
		store.Inflict(faulty.LosesReply, "Create")
		p := w.peer(modern)
		assert.Equal(t, "done", p.outcome(p.start("job", nil)).text())
		assert.Len(t, w.stored(), 1)
	})
}

// A hook may have an external job to stop, so it must learn of an ending, and only once.
func TestEndingOfUnknownFate(t *testing.T) {
	underEachFault(t, func(t *testing.T, fault faulty.Fault) {
		var events list[string]
		w, store := newTroubledWorld(t, noteEvents(&events))
		p := w.peer(modern)
		p.start("sleep", obj{"seconds": 1})
		id := p.start("sleep", obj{"seconds": 99})
		store.Inflict(fault, "Update")
		requireUnavailable(t, p.cancel(id))
		pass(5 * time.Second)
		store.Heal()
		assert.Zero(t, p.cancel(id).code())
		pass(time.Minute)
		assert.ElementsMatch(t, []string{"created working", "created working", "ended completed", "ended cancelled"}, events.all())
	})
}
