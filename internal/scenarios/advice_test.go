package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

var flatObject = regexp.MustCompile(`\{[^{}]*\}`)

// advised returns the arguments that a result tells the model to use next.
func advised(t *testing.T, result message) (arguments obj) {
	t.Helper()
	found := flatObject.FindAllString(result.text(), -1)
	require.Len(t, found, 1, result.raw)
	require.NoError(t, json.Unmarshal([]byte(found[0]), &arguments))
	return arguments
}

func callPlainly(p *peer, tool string, args obj) message {
	return p.do("tools/call", plainCall(tool, args))
}

func warnings(w *world, about string) (n int) {
	for line := range strings.Lines(w.log.String()) {
		if strings.Contains(line, "level=WARN") && strings.Contains(line, about) {
			n++
		}
	}
	return n
}

// Gemini CLI ends its run at the sixth call that is like the five before.
func TestAdviceDiffersEachTime(t *testing.T) {
	withoutTasks(t, fallbackOf(0, server.WithInputSchemaValidation()), func(t *testing.T, _ *world, p *peer) {
		result := callPlainly(p, "sleep", obj{"seconds": 290})
		var calls []obj
		for i := 1; i <= 11; i++ {
			arguments := advised(t, result)
			assert.NotContains(t, calls, arguments)
			assert.Contains(t, result.text(), "after "+(time.Duration(i)*25*time.Second).String())
			calls, result = append(calls, arguments), callPlainly(p, "wait_for_task", arguments)
		}
		assert.Equal(t, "slept", result.text())
	})
}

func TestLaterSessionGoesOnWithTheAdvice(t *testing.T) {
	for name, connect := range map[string]func(*world, string) *peer{
		"a session": func(w *world, _ string) *peer { return w.peer(legacy) },
		"a token":   func(w *world, token string) *peer { return w.peer(modern).without("extensions").as(token) },
	} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, fallbackOf(0)...)
			w.tool("late", askLate)
			first, later := connect(w, "old"), connect(w, "new")
			arguments, other := advised(t, callPlainly(first, "late", nil)), advised(t, callPlainly(first, "sleep", obj{"seconds": 500}))
			id := arguments["taskId"].(string)
			unknown := func() {
				for _, key := range []any{nil, "", other["key"]} {
					assert.Equal(t, "task not found", callPlainly(later, "wait_for_task", obj{"taskId": id, "key": key}).text())
				}
			}
			unknown()
			assert.Equal(t, "accept map[age:7]", callAnswering(later, plainCall("wait_for_task", arguments)).text())
			unknown()
			assert.Contains(t, callPlainly(later, "cancel_task", other).text(), "was cancelled")
		})
	}
	bubble(t, "but with WithOwner the owner alone decides", func(t *testing.T) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		before := advised(t, callPlainly(newWorld(t, fallbackOf(0, store)...).peer(legacy), "sleep", obj{"seconds": 500}))
		web := newWorld(t, fallbackOf(0, store, ownerByToken)...).http()
		as := func(name string) *peer { return newPeer(t, legacy).as(name).over(web) }
		arguments := advised(t, callPlainly(as("ann"), "sleep", obj{"seconds": 30}))
		assert.NotContains(t, arguments, "key")
		assert.Equal(t, "task not found", callPlainly(as("bob"), "wait_for_task", arguments).text())
		assert.Equal(t, "task not found", callPlainly(as("bob"), "wait_for_task", before).text())
		assert.Equal(t, "slept", callPlainly(as("ann"), "wait_for_task", arguments).text())
	})
	bubble(t, "and the owner of stdio, which is no secret, has no key", func(t *testing.T) {
		p := newPeer(t, legacy).overStdio(newWorld(t, fallbackOf(0)...).stdio())
		assert.NotContains(t, advised(t, callPlainly(p, "sleep", obj{"seconds": 30})), "key")
	})
}

func TestModelFindsTheIDThatItLost(t *testing.T) {
	hide := mcptasks.WithAuthorize(func(_ context.Context, op mcptasks.Operation, task mcptasks.Task) error {
		if op == mcptasks.OpList && task.Tool == "ask" {
			return errors.New("hidden")
		}
		return nil
	})
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t, fallbackOf(0, hide, server.WithInputSchemaValidation())...)
		ann, anonymous := w.peer(legacy), w.peer(modern)
		var ids []string
		for range 22 {
			ids = slices.Insert(ids, 0, ann.start("sleep", obj{"seconds": 500}))
			pass(time.Second)
		}
		ann.start("ask", obj{})
		w.peer(legacy).start("sleep", obj{})
		anonymous.start("sleep", obj{})
		for _, arguments := range []obj{{}, {"taskId": ""}, {"taskId": "nope"}} {
			listed := callPlainly(ann, "wait_for_task", arguments)
			assert.Equal(t, arguments["taskId"] == "nope", listed.at("result", "isError") == true)
			assert.Equal(t, ids[:20], regexp.MustCompile(`[0-9a-f-]{36}`).FindAllString(listed.text(), -1))
			assert.NotContains(t, listed.text(), `"taskId"`, "it must not look like advice")
			assert.Contains(t, listed.text(), ids[0]+": sleep seconds=500, working, started 1s ago")
			assert.NotContains(t, callPlainly(anonymous, "wait_for_task", arguments).text(), "sleep")
		}
	})
}

func TestAdviceIsGivenOnlyIfItCanBeFollowed(t *testing.T) {
	allow := func(names ...string) server.ServerOption {
		return server.WithToolFilter(func(_ context.Context, tools []mcp.Tool) []mcp.Tool {
			return slices.DeleteFunc(slices.Clone(tools), func(tool mcp.Tool) bool { return !slices.Contains(names, tool.Name) })
		})
	}
	blocks := func(t *testing.T, w *world, p *peer) {
		for range 2 {
			assert.Equal(t, "slept", callPlainly(p, "sleep", obj{"seconds": 70}).text())
		}
		assert.Equal(t, 1, warnings(w, "a tool filter hides"))
	}
	t.Run("a filter", func(t *testing.T) { withoutTasks(t, fallbackOf(0, allow("sleep")), blocks) })
	bubble(t, "only cancel_task is hidden, on a later page", func(t *testing.T) {
		w := newWorld(t, fallbackOf(0, allow("sleep", "wait_for_task"), server.WithPaginationLimit(1))...)
		result := callPlainly(w.peer(legacy), "sleep", obj{"seconds": 70})
		assert.Contains(t, result.text(), "wait_for_task")
		assert.NotContains(t, result.text(), "cancel_task")
	})
}

func TestOneWarningNamesTheWayOut(t *testing.T) {
	for _, method := range []string{"tools/call", "tools/list"} {
		for _, version := range bothEras {
			bubble(t, "a required tool/"+method+"/"+version, func(t *testing.T) {
				w := newWorld(t)
				w.s.AddTool(mcp.NewTool("strict", mcp.WithTaskSupport(mcp.TaskSupportRequired)), w.sleep)
				w.peer(modern).do(method, obj{"name": "strict"})
				assert.Zero(t, warnings(w, "strict"))
				for range 2 {
					w.peer(version).without("extensions").do(method, obj{"name": "strict"})
				}
				assert.Equal(t, 1, warnings(w, "mcp.TaskSupportOptional"))
			})
		}
	}
}

func TestResumableCallIsStoredBeforeItsFirstStep(t *testing.T) {
	for name, c := range map[string]struct {
		option mcptasks.ToolOption
		after  time.Duration
	}{"by default": {mcptasks.Resumable(), 0}, "After": {mcptasks.After(3 * time.Second), 3 * time.Second}, "OnDetach": {mcptasks.OnDetach(), 25 * time.Second}} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, fallbackOf(0)...)
			w.tool("job", w.sleep, mcptasks.Resumable(), c.option)
			began := time.Now()
			id := outlast(w.peer(legacy), "job", obj{"seconds": 60})
			assert.Equal(t, 25*time.Second, time.Since(began))
			assert.Equal(t, c.after, w.task(id).CreatedAt.Sub(began))
		})
	}
	bubble(t, "or does not run", func(t *testing.T) {
		w, store := newTroubledWorld(t, fallbackOf(0)...)
		w.simple("job", func(context.Context) (*mcp.CallToolResult, error) { t.Error("it ran"); return text("") }, mcptasks.Resumable())
		store.Inflict(faulty.Fails, "Create")
		requireUnavailable(t, callPlainly(w.peer(legacy), "job", nil))
	})
}

func TestShutdownGivesCallersTheIDsThatAnotherProcessCanAnswer(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		w := newWorld(t, fallbackOf(0, store)...)
		w.tool("durable", w.sleep, mcptasks.Resumable())
		w.tool("later", w.sleep, mcptasks.Resumable(), mcptasks.OnDetach())
		w.simple("open", mcptasks.LeaveOpen)
		next := newWorld(t, store)
		next.tool("durable", next.sleep, mcptasks.Resumable())
		next.tool("later", next.sleep, mcptasks.Resumable())
		next.tasks.Start()
		p.without("extensions")
		connect(w)
		replies := map[string]<-chan message{
			"wait_for_task": p.begin(t.Context(), "tools/call", plainCall("wait_for_task", obj{"taskId": outlast(p, "sleep", obj{"seconds": 60})})),
		}
		for _, tool := range []string{"durable", "later", "open"} {
			replies[tool] = p.begin(t.Context(), "tools/call", plainCall(tool, obj{"seconds": 20}))
		}
		pass(time.Second)
		go func() { _ = w.shutdown(3 * time.Second) }()
		began, ids := time.Now(), map[string]string{}
		for tool, reply := range replies {
			ids[tool] = advised(t, p.wait(reply))["taskId"].(string)
		}
		assert.Zero(t, time.Since(began))
		pass(time.Minute)
		for tool, want := range map[string]mcp.TaskStatus{"durable": "completed", "later": "completed", "open": "working", "wait_for_task": "failed"} {
			assert.Equal(t, want, next.task(ids[tool]).Status, tool)
		}
	})
}

func TestShutdownNamesTheOpenTaskOfABlockingCall(t *testing.T) {
	bubble(t, "and the retry joins it", func(t *testing.T) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		newWorld(t, store).tasks.Start() // so that the store outlasts the first process
		var jobs list[string]
		call := func() (*world, *peer, <-chan message) {
			w := newWorld(t, store, ownerByToken, blocking)
			w.simple("open", func(ctx context.Context) (*mcp.CallToolResult, error) {
				jobs.add(mcptasks.TaskID(ctx))
				return mcptasks.LeaveOpen(ctx)
			}, mcptasks.JoinRepeats())
			p := newPeer(t, legacy).as("ann").over(w.http())
			defer pass(time.Second)
			return w, p, p.begin(t.Context(), "tools/call", plainCall("open", nil))
		}
		w, p, reply := call()
		require.NoError(t, w.shutdown(time.Second))
		refusal, id := p.wait(reply), jobs.all()[0]
		assert.Contains(t, refusal.str("error", "message"), id)
		assert.Equal(t, id, refusal.at("error", "data", "taskId"))

		w, p, reply = call()
		require.NoError(t, w.tasks.Complete(t.Context(), id, mcp.NewToolResultText("paid")))
		assert.Equal(t, "paid", p.wait(reply).text())
		assert.Len(t, jobs.all(), 1)
	})
}

func TestClosingTheInputKeepsOnlyResumableWork(t *testing.T) {
	for tool, want := range map[string]int{"durable": 0, "sleep": 1} {
		bubble(t, tool, func(t *testing.T) {
			w := newWorld(t, fallbackOf(0)...)
			w.tool("durable", w.sleep, mcptasks.Resumable())
			in, out := w.stdio()
			newPeer(t, legacy).overStdio(in, out).begin(t.Context(), "tools/call", plainCall(tool, obj{"seconds": 20}))
			pass(time.Second)
			require.NoError(t, out.Close())
			pass(time.Second)
			assert.Len(t, w.causes, want)
		})
	}
}

// As @modelcontextprotocol/ext-tasks does, which opens tasks/result only at the end.
func TestLegacyClientThatOnlyPollsIsAskedOnce(t *testing.T) {
	for name, connect := range map[string]func(*world) *peer{
		"a GET stream": withGETStream,
		"SSE":          func(w *world) *peer { return transports["SSE"](newPeer(w.t, legacy), w) },
		"stdio":        func(w *world) *peer { return transports["stdio"](newPeer(w.t, legacy), w) },
	} {
		for _, opens := range []string{"at the end", "late", "at once"} {
			bubble(t, name+"/tasks/result "+opens, func(t *testing.T) {
				p := connect(newWorld(t))
				id := p.start("ask", nil)
				for i := range 20 {
					pass(250 * time.Millisecond)
					assert.Equal(t, "input_required", p.status(id))
					if opens == "at once" && i == 0 || opens == "late" && i == 10 {
						p.begin(t.Context(), "tasks/result", obj{"taskId": id})
					}
				}
				questions := heard(p, "elicitation/create")
				require.Len(t, questions, 1)
				assert.Equal(t, id, questions[0].at("params", "_meta", mcp.RelatedTaskMetaKey, "taskId"))
				p.respond(questions[0], "result", age(7))
				assert.Equal(t, "accept map[age:7]", p.outcome(id).text())
			})
		}
	}
}
