package scenarios

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/mark3labs/mcp-go/tracing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// noteEvents is a hook that adds "KIND STATUS" to a list.
func noteEvents(events *list[string]) mcptasks.Option {
	return mcptasks.WithHook(func(_ context.Context, e mcptasks.Event) { events.add(fmt.Sprint(e.Kind, " ", e.Task.Status)) })
}

// askAndAnswer takes a task of the ask tool to its end.
func askAndAnswer(t *testing.T, p *peer) (id string) {
	id = p.start("ask", nil)
	pass(0)
	said, _ := answerOnce(t, p, id, marshal(age(7)))
	require.Equal(t, "accept map[age:7]", said)
	pass(0)
	return id
}

var eventsOfAsk = []string{"created working", "input_required input_required", "ended completed"}

func TestLifecycleHooks(t *testing.T) {
	bubble(t, "see each event, without the task's content", func(t *testing.T) {
		var events list[string]
		w := newWorld(t, ownerByToken, noteEvents(&events), mcptasks.WithHook(func(_ context.Context, e mcptasks.Event) {
			assert.Equal(t, []string{"ann", "ask"}, []string{e.Task.Owner, e.Task.Tool})
			assert.Nil(t, e.Task.InputRequests)
			assert.Nil(t, e.Task.Result)
		}))
		p := w.caller(modern, "ann")
		p.cancel(askAndAnswer(t, p))
		pass(0)
		assert.Equal(t, eventsOfAsk, events.all())
	})
	bubble(t, "a panic hurts neither the task nor other hooks", func(t *testing.T) {
		var events list[string]
		w := newWorld(t, mcptasks.WithHook(func(context.Context, mcptasks.Event) { panic("hook broke") }), noteEvents(&events))
		askAndAnswer(t, w.peer(modern))
		assert.Equal(t, eventsOfAsk, events.all())
		assert.EqualValues(t, 3, w.tasks.Stats().Panics)
		assert.Contains(t, w.log.String(), "hook broke")
	})
	bubble(t, "a slow one delays no task, and Shutdown waits for it", func(t *testing.T) {
		var events list[string]
		w := newWorld(t, mcptasks.WithHook(func(context.Context, mcptasks.Event) { time.Sleep(time.Minute) }), noteEvents(&events))
		began := time.Now()
		askAndAnswer(t, w.peer(modern))
		assert.Less(t, time.Since(began), time.Second)
		require.NoError(t, w.shutdown(time.Hour))
		assert.Equal(t, eventsOfAsk, events.all())
	})
	bubble(t, "one that is stuck holds up no other task's, and is stopped", func(t *testing.T) {
		var events list[string]
		w := newWorld(t, noteEvents(&events), mcptasks.WithHook(func(ctx context.Context, e mcptasks.Event) {
			if e.Task.Tool == "sleep" {
				<-ctx.Done()
			}
		}))
		p := w.peer(modern)
		p.start("sleep", nil)
		pass(0)
		askAndAnswer(t, p)
		assert.Equal(t, eventsOfAsk, events.all()[1:])
		require.ErrorIs(t, w.shutdown(time.Second), context.DeadlineExceeded)
	})
}

func TestLogRecords(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t)
			w.tool("private", func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				mcptasks.Progress(ctx, 0, 0, "SECRET progress")
				_, _ = mcptasks.Elicit(ctx, "age", ageForm)
				return mcp.NewToolResultError("SECRET result"), nil
			}, mcptasks.Resumable())
			p := w.caller(version, "SECRET-token")
			id := p.start("private", obj{"password": "SECRET argument"})
			answerOnce(t, p, id, marshal(obj{"action": "accept", "content": obj{"age": "SECRET answer"}}))
			p.cancel(id)
			p.get("SECRET\nlevel=ERROR forged")
			p.get(id)
			pass(0)

			log := w.log.String()
			assert.NotContains(t, log, "SECRET")
			assert.NotContains(t, log, "level=ERROR")
			assert.Contains(t, log, "event=created task="+id+" tool=private status=working")
			assert.Contains(t, log, "event=ended task="+id)
			assert.Contains(t, log, "method=tasks/get task="+id+" code=0 duration=")
			assert.Contains(t, log, `method=tasks/get task="" code=-32602`)
		})
	}
}

// A pathTracer is a tracer and a propagator that knows a span by the names of its ancestors.
type pathTracer struct {
	mu    sync.Mutex
	ended map[string]*pathSpan
}

type pathSpan struct {
	tracer *pathTracer
	path   string
	attrs  list[tracing.Attribute]
	failed bool
	lasted time.Duration
	began  time.Time
}

type spanPathKey struct{}

func (p *pathTracer) Start(ctx context.Context, name string, _ tracing.SpanKind, attrs ...tracing.Attribute) (context.Context, tracing.Span) {
	parent, _ := ctx.Value(spanPathKey{}).(string)
	span := &pathSpan{tracer: p, path: parent + " > " + name, began: time.Now()}
	span.SetAttributes(attrs...)
	return context.WithValue(ctx, spanPathKey{}, span.path), span
}

func (*pathTracer) Inject(ctx context.Context, header http.Header) {
	header.Set("Traceparent", ctx.Value(spanPathKey{}).(string))
}

func (*pathTracer) Extract(ctx context.Context, header http.Header) context.Context {
	if path := header.Get("Traceparent"); path != "" {
		return context.WithValue(ctx, spanPathKey{}, path)
	}
	return ctx
}

func (p *pathTracer) span(t *testing.T, path string) *pathSpan {
	t.Helper()
	pass(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	require.Contains(t, p.ended, path)
	return p.ended[path]
}

func (s *pathSpan) SetAttributes(attrs ...tracing.Attribute) {
	for _, attr := range attrs {
		s.attrs.add(attr)
	}
}

func (s *pathSpan) RecordError(error) {}

func (s *pathSpan) SetStatus(code tracing.StatusCode, _ string) {
	s.failed = code == tracing.StatusError
}

func (s *pathSpan) End() {
	s.tracer.mu.Lock()
	defer s.tracer.mu.Unlock()
	s.lasted, s.tracer.ended[s.path] = time.Since(s.began), s
}

func TestSpans(t *testing.T) {
	traced := func(t *testing.T, options ...any) (*world, *pathTracer) {
		tracer := &pathTracer{ended: map[string]*pathSpan{}}
		options = append(options, mcptasks.WithTracing(tracer, tracer), server.WithTracer(tracer), server.WithPropagator(tracer))
		return newWorld(t, options...), tracer
	}
	client := func(w *world) *peer {
		p := w.peer(modern)
		p.header.Set("Traceparent", "client")
		return p
	}
	bubble(t, "of a task, under its call", func(t *testing.T) {
		w, tracer := traced(t)
		w.simple("fail", func(context.Context) (*mcp.CallToolResult, error) { return nil, errors.New("no") })
		p := client(w)
		id := p.start("sleep", obj{"seconds": 5})
		p.start("fail", nil)
		pass(5 * time.Second)
		span := tracer.span(t, "client > mcp.tools/call > tool.sleep > task.sleep")
		assert.Equal(t, 5*time.Second, span.lasted)
		assert.Subset(t, span.attrs.all(), []tracing.Attribute{{Key: "mcp.task.id", Value: id}, {Key: "mcp.task.status", Value: "completed"}})
		assert.False(t, span.failed)
		assert.True(t, tracer.span(t, "client > mcp.tools/call > tool.fail > task.fail").failed)
	})
	bubble(t, "of requests, from a header or _meta", func(t *testing.T) {
		w, tracer := traced(t)
		id := client(w).start("sleep", nil)
		client(w).get(id)
		w.peer(modern).do("tasks/cancel", obj{"taskId": "unknown", "_meta": obj{"traceparent": "meta"}})
		assert.Contains(t, tracer.span(t, "client > mcp.tasks/get").attrs.all(), tracing.String("mcp.task.id", id))
		assert.False(t, tracer.span(t, "client > mcp.tasks/get").failed)
		mistaken := tracer.span(t, "meta > mcp.tasks/cancel")
		assert.False(t, mistaken.failed, "an unknown ID is the client's mistake")
		assert.Equal(t, []tracing.Attribute{tracing.String("rpc.response.status_code", "-32602")}, mistaken.attrs.all()[2:])
	})
	bubble(t, "of a request that the server fails", func(t *testing.T) {
		store := faulty.Wrap(mcptasks.NewMemoryStore(1 << 20))
		w, tracer := traced(t, mcptasks.WithStore(store))
		id := client(w).start("sleep", nil)
		store.Inflict(faulty.Fails, "Get")
		client(w).get(id)
		assert.True(t, tracer.span(t, "client > mcp.tasks/get").failed)
		assert.Contains(t, tracer.span(t, "client > mcp.tasks/get").attrs.all(), tracing.String("error.type", "-32603"))
	})
	bubble(t, "of a later attempt, under the first call", func(t *testing.T) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		first, _ := traced(t, store)
		second, tracer := traced(t, store)
		for _, w := range []*world{first, second} {
			w.tool("job", w.sleep, mcptasks.Resumable())
		}
		second.tasks.Start()
		client(first).start("job", obj{"seconds": 5})
		require.NoError(t, first.shutdown(time.Second))
		pass(6 * time.Second)
		tracer.span(t, "client > mcp.tools/call > tool.job > task.job > mcp.tools/call > tool.job")
		assert.Equal(t, mcptasks.Stats{Resumed: 1, Completed: 1}, second.tasks.Stats())
	})
}

func TestStatsListAndCancel(t *testing.T) {
	bubble(t, "from Go", func(t *testing.T) {
		w := newWorld(t, ownerByToken)
		w.simple("panic", func(context.Context) (*mcp.CallToolResult, error) { panic("tool broke") })
		ann, bob := w.caller(modern, "ann"), w.caller(legacy, "bob")
		var ids []string
		for _, call := range []struct {
			p       *peer
			tool    string
			seconds int
		}{{ann, "sleep", 0}, {ann, "ask", 0}, {bob, "sleep", 99}, {bob, "panic", 0}} {
			ids = append(ids, call.p.start(call.tool, obj{"seconds": call.seconds}))
			pass(time.Second)
		}
		w.caller(modern, ".nameless").call("sleep", nil)

		for filter, want := range map[mcptasks.Filter][]string{
			{}: ids, {Owner: "ann"}: ids[:2], {Owner: "eve"}: nil, {Tool: "sleep"}: {ids[0], ids[2]},
			{Status: mcp.TaskStatusInputRequired}: ids[1:2], {Owner: "bob", Status: mcp.TaskStatusFailed}: ids[3:],
			{Owner: "ann", Status: mcp.TaskStatusWorking}: nil,
		} {
			var listed []string
			for task, err := range w.tasks.List(t.Context(), filter) {
				require.NoError(t, err)
				listed = append(listed, task.ID)
			}
			assert.Equal(t, want, listed, filter)
		}

		require.NoError(t, w.tasks.Cancel(t.Context(), ids[2]))
		assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
		assert.Equal(t, "cancelled by the server", bob.get(ids[2]).str("result", "statusMessage"))
		require.ErrorIs(t, w.tasks.Cancel(t.Context(), ids[2]), mcptasks.ErrEnded)
		require.ErrorIs(t, w.tasks.Cancel(t.Context(), "unknown"), mcptasks.ErrNotFound)
		pass(0)
		assert.Equal(t, mcptasks.Stats{
			Created: 4, Refused: 1, Completed: 1, Failed: 1, Cancelled: 1, Running: 1, Requests: 1, Panics: 1,
		}, w.tasks.Stats())
	})
	bubble(t, "a list of many pages", func(t *testing.T) {
		w, peers := crowd(t, 1)
		burst(t, 250, "open", peers...)
		for task, err := range w.tasks.List(t.Context(), mcptasks.Filter{Status: mcp.TaskStatusWorking}) {
			require.NoError(t, err)
			require.NoError(t, w.tasks.Cancel(t.Context(), task.ID))
		}
		assert.EqualValues(t, 250, w.tasks.Stats().Cancelled)
	})
}
