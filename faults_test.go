package mcptasks_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// A storeFault stands between a call of a store and its effect.
type storeFault func(ctx context.Context, call func() error) error

var errInternals = errors.New("dial db.internal: password hunter2 refused")

func storeFails(context.Context, func() error) error { return errInternals }

func storeStalls(ctx context.Context, _ func() error) error {
	<-ctx.Done()
	return ctx.Err()
}

// storeLosesReply commits, and reports a failure.
func storeLosesReply(_ context.Context, call func() error) error {
	if err := call(); err != nil {
		return err
	}
	return errInternals
}

var storeFaults = map[string]storeFault{"fails": storeFails, "stalls": storeStalls, "loses its reply": storeLosesReply}

// A troubledStore is a memory store whose methods can be given faults.
type troubledStore struct {
	mcptasks.Store
	faults sync.Map // of storeFault, by method
}

func (s *troubledStore) inflict(fault storeFault, methods ...string) {
	for _, method := range methods {
		s.faults.Store(method, fault)
	}
}

func (s *troubledStore) heal() { s.faults.Clear() }

func underFault[T any](ctx context.Context, s *troubledStore, method string, call func() (T, error)) (T, error) {
	fault, ok := s.faults.Load(method)
	if !ok {
		return call()
	}
	var none T
	return none, fault.(storeFault)(ctx, func() error {
		_, err := call()
		return err
	})
}

func (s *troubledStore) Create(ctx context.Context, rec mcptasks.Record, journal [][]byte, quota mcptasks.Quota) (mcptasks.Record, error) {
	return underFault(ctx, s, "Create", func() (mcptasks.Record, error) { return s.Store.Create(ctx, rec, journal, quota) })
}

func (s *troubledStore) Get(ctx context.Context, namespace, id string) (mcptasks.Record, error) {
	return underFault(ctx, s, "Get", func() (mcptasks.Record, error) { return s.Store.Get(ctx, namespace, id) })
}

func (s *troubledStore) Update(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) (mcptasks.Record, error) {
	return underFault(ctx, s, "Update", func() (mcptasks.Record, error) { return s.Store.Update(ctx, namespace, id, edit) })
}

func (s *troubledStore) Journal(ctx context.Context, namespace, id string, skip int) ([][]byte, error) {
	return underFault(ctx, s, "Journal", func() ([][]byte, error) { return s.Store.Journal(ctx, namespace, id, skip) })
}

func (s *troubledStore) List(ctx context.Context, q mcptasks.Query) ([]mcptasks.Record, error) {
	return underFault(ctx, s, "List", func() ([]mcptasks.Record, error) { return s.Store.List(ctx, q) })
}

func (s *troubledStore) Renew(ctx context.Context, namespace string, held []mcptasks.Stamp, lease time.Duration) ([]mcptasks.Stamp, error) {
	return underFault(ctx, s, "Renew", func() ([]mcptasks.Stamp, error) { return s.Store.Renew(ctx, namespace, held, lease) })
}

var everyMethod = []string{"Create", "Get", "Update", "Journal", "List", "Renew"}

func newTroubledWorld(t *testing.T, options ...any) (*world, *troubledStore) {
	store := &troubledStore{Store: mcptasks.NewMemoryStore(1 << 30)}
	return newWorld(t, append(options, mcptasks.WithStore(store))...), store
}

// underEachFault runs a test for each way in which a store can let the manager down.
func underEachFault(t *testing.T, test func(*testing.T, storeFault)) {
	for name, fault := range storeFaults {
		bubble(t, "the store "+name, func(t *testing.T) { test(t, fault) })
	}
}

func requireUnavailable(t *testing.T, reply message) {
	t.Helper()
	require.Equal(t, obj{"code": -32603.0, "message": "the task store is unavailable"}, reply.at("error"), reply.raw)
}

func TestNoHandleForAnUnstoredTask(t *testing.T) {
	underEachFault(t, func(t *testing.T, fault storeFault) {
		w, store := newTroubledWorld(t)
		var runs atomic.Int64
		w.simple("job", func(context.Context) (*mcp.CallToolResult, error) {
			runs.Add(1)
			return text("done")
		}, mcptasks.Resumable())
		store.inflict(fault, "Create")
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
	underEachFault(t, func(t *testing.T, fault storeFault) {
		w, store := newTroubledWorld(t)
		p := w.peer(legacy)
		result := p.begin(t.Context(), "tasks/result", obj{"taskId": p.start("sleep", obj{"seconds": 1})})
		pass(0)
		store.inflict(fault, everyMethod...)
		pass(5 * time.Minute)
		store.heal()
		assert.Equal(t, "slept", p.wait(result).text())
		pass(time.Minute)
		assert.Zero(t, w.tasks.Stats().Running)
	})
}

func TestStepsAndQuestionsOutlastAnOutage(t *testing.T) {
	underEachFault(t, func(t *testing.T, fault storeFault) {
		w, store := newTroubledWorld(t)
		var steps atomic.Int64
		w.simple("job", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "once", func(context.Context) (int64, error) {
				store.inflict(fault, "Update")
				return steps.Add(1), nil
			})
			assert.NoError(t, err)
			return ask(ctx, mcp.CallToolRequest{})
		})
		p := w.peer(legacy)
		id := p.start("job", nil)
		result := p.begin(t.Context(), "tasks/result", obj{"taskId": id})
		pass(time.Minute)
		store.heal()
		question := p.next("elicitation/create")
		journal, err := store.Journal(t.Context(), "", id, 0)
		require.NoError(t, err)
		assert.Len(t, journal, 1, "a write that is tried again applies once")

		store.inflict(storeFails, everyMethod...)
		time.AfterFunc(3*time.Second, store.heal)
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
		store.inflict(storeFails, "Update")
		requireUnavailable(t, p.cancel(id))
		requireUnavailable(t, p.update(id, obj{"age": age(7)}))

		store.inflict(storeFails, everyMethod...)
		for _, c := range guardedRequests {
			for _, version := range c.versions {
				requireUnavailable(t, c.send(w.caller(version, "ann"), id))
			}
		}
		requireUnavailable(t, p.wait(p.listen(t.Context(), id)))
		requireUnavailable(t, old.outcome(id))
		requireUnavailable(t, old.do("tasks/list", obj{}))
		assert.Contains(t, w.log.String(), errInternals.Error())

		store.heal()
		assert.Equal(t, "input_required", p.status(id))
	})
}

func TestServerAnswersWhileTheStoreStalls(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		w, store := newTroubledWorld(t)
		connect(w)
		id := p.start("sleep", obj{"seconds": 1})
		store.inflict(storeStalls, everyMethod...)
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
		store.inflict(storeLosesReply, "Create")
		store.inflict(storeFails, "Update")
		requireUnavailable(t, w.peer(modern).call("job", nil))
		pass(time.Second)
		store.heal()
		pass(time.Minute)
		assert.Equal(t, mcp.TaskStatusCancelled, w.stored()[0].Status, "the client was told that it failed")
	})
	bubble(t, "is not repeated under the same ID", func(t *testing.T) {
		w, store := newTroubledWorld(t)
		w.simple("job", func(ctx context.Context) (*mcp.CallToolResult, error) {
			assert.Error(t, mcptasks.Detach(ctx))
			store.heal()
			assert.Error(t, mcptasks.Detach(ctx))
			return text("plain")
		}, mcptasks.OnDetach())
		store.inflict(storeLosesReply, "Create")
		assert.Equal(t, "plain", w.peer(modern).call("job", nil).text())
		assert.Len(t, w.stored(), 1)
	})
}

// A hook may have an external job to stop, so it must learn of an ending, and only once.
func TestEndingOfUnknownFate(t *testing.T) {
	underEachFault(t, func(t *testing.T, fault storeFault) {
		var events list[string]
		w, store := newTroubledWorld(t, noteEvents(&events))
		p := w.peer(modern)
		p.start("sleep", obj{"seconds": 1})
		id := p.start("sleep", obj{"seconds": 99})
		store.inflict(fault, "Update")
		requireUnavailable(t, p.cancel(id))
		pass(5 * time.Second)
		store.heal()
		assert.Zero(t, p.cancel(id).code())
		pass(time.Minute)
		assert.ElementsMatch(t, []string{"created working", "created working", "ended completed", "ended cancelled"}, events.all())
	})
}
