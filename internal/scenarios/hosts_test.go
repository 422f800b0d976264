package scenarios

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

const codex = "codex-mcp-client"

var advisedTool = regexp.MustCompile(`call ([\w.-]+) with \{`)

func isAdvice(result message) bool { return advisedTool.MatchString(result.text()) }

// obey makes the call that a result advises.
func obey(p *peer, advice message) message {
	p.t.Helper()
	require.True(p.t, isAdvice(advice), advice.raw)
	return callPlainly(p, advisedTool.FindStringSubmatch(advice.text())[1], advised(p.t, advice))
}

// see follows advice to its end as a model would, and counts the calls with the first.
func see(p *peer, tool string, args obj) (result message, turns int, longest time.Duration) {
	p.t.Helper()
	for result, turns = callPlainly(p, tool, args), 1; isAdvice(result); turns++ {
		began := time.Now()
		result = obey(p, result)
		longest = max(longest, time.Since(began))
	}
	return result, turns, longest
}

func TestWaitsAreAsLongAsTheHostAllows(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		if strings.HasSuffix(t.Name(), legacy+"/stateless_HTTP") { // only the header names it
			p.header.Set("User-Agent", codex+"/0.177.3")
		}
		p.host(codex)
		connect(newWorld(t))
		began := time.Now()
		advice := callPlainly(p, "sleep", obj{"seconds": 320})
		assert.Equal(t, 25*time.Second, time.Since(began))
		assert.Nil(t, advice.at("result", "isError"))
		assert.Equal(t, "slept", obey(p, obey(p, advice)).text())

		result, turns, longest := see(p, "sleep", obj{"seconds": 3600})
		assert.Equal(t, "slept", result.text())
		assert.LessOrEqual(t, turns, 16)
		assert.LessOrEqual(t, longest, 280*time.Second)
	})
	for name, limit := range map[string]time.Duration{
		"claude-code": 300, "gemini-cli-mcp-client": 600, "goose-cli": 300, "Visual Studio Code - Insiders": 180,
		"cursor-vscode": 60, "Cline": 60, "Zed": 60, "zedekiah": 30,
	} {
		bubble(t, name, func(t *testing.T) {
			_, _, longest := see(newPeer(t, legacy).host(name).over(newWorld(t).http()), "sleep", obj{"seconds": 1500})
			assert.InDelta(t, 0.85, longest.Seconds()/float64(limit), 0.06)
		})
	}
	bubble(t, "but short where no sign of life can be sent", func(t *testing.T) {
		p := newPeer(t, legacy).host("claude-code").over(newWorld(t).http(server.WithDisableStreaming(true)))
		_, _, longest := see(p, "sleep", obj{"seconds": 500})
		assert.Less(t, longest, time.Minute)
	})
	bubble(t, "and fixed by WithFallback", func(t *testing.T) {
		p := newPeer(t, legacy).host(codex).over(newWorld(t, mcptasks.WithFallback(7*time.Second)).http())
		_, _, longest := see(p, "sleep", obj{"seconds": 100})
		assert.Equal(t, 7*time.Second, longest)
	})
}

func TestCutWaitLosesNothingAndTheNextIsShorter(t *testing.T) {
	bubble(t, "the user of Codex has lowered its limit", func(t *testing.T) {
		p := newPeer(t, legacy).host(codex).over(newWorld(t).http())
		advice := callPlainly(p, "sleep", obj{"seconds": 500})
		p.begin(endingAfter(t, time.Minute), "tools/call", plainCall("wait_for_task", advised(t, advice)))
		pass(61 * time.Second)
		for isAdvice(advice) {
			began := time.Now()
			advice = obey(p, advice)
			assert.Less(t, time.Since(began), time.Minute)
		}
		assert.Equal(t, "slept", advice.text())
	})
	bubble(t, "for good, after a second cut", func(t *testing.T) {
		p := newPeer(t, legacy).host(codex).over(newWorld(t).http())
		advice := callPlainly(p, "sleep", obj{"seconds": 3000})
		for range 2 {
			p.begin(endingAfter(t, time.Minute), "tools/call", plainCall("wait_for_task", advised(t, advice)))
			pass(11 * time.Minute)
		}
		for isAdvice(advice) {
			began := time.Now()
			advice = obey(p, advice)
			assert.Less(t, time.Since(began), time.Minute)
		}
		assert.Equal(t, "slept", advice.text())
	})
}

func TestAdviceComesBeforeTheServersOwnTimeouts(t *testing.T) {
	for name, open := range map[string]func(*testing.T, http.Handler) *http.Client{
		"TimeoutHandler": func(t *testing.T, h http.Handler) *http.Client {
			return serve(t, http.TimeoutHandler(h, 10*time.Second, ""))
		},
		"a WriteTimeout that middleware hides": func(t *testing.T, h http.Handler) *http.Client {
			return serveOn(t, &http.Server{Handler: hidingFlush(h), WriteTimeout: 10 * time.Second})
		},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t)
			p := newPeer(t, legacy).host(codex).over(open(t, w.tasks.Handler(server.NewStreamableHTTPServer(w.s))))
			result, _, _ := see(p, "sleep", obj{"seconds": 100})
			assert.Equal(t, "slept", result.text())
		})
	}
}

func TestModelChoosesHowLongToWait(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t)
		for name, waits := range map[string]map[any]time.Duration{
			codex:  {0: 0, 2.5: 2500 * time.Millisecond, "40": 40 * time.Second, 1e300: 270 * time.Second, nil: 270 * time.Second},
			"peer": {0: 0, 100: 100 * time.Second, 1e9: 9 * time.Minute, nil: 25 * time.Second},
		} {
			p := newPeer(t, legacy).host(name).over(w.http())
			id := outlast(p, "sleep", obj{"seconds": 5000})
			for seconds, want := range waits {
				began := time.Now()
				assert.Contains(t, callPlainly(p, "wait_for_task", obj{"taskId": id, "seconds": seconds}).text(), "still running")
				assert.Equal(t, want, time.Since(began), "%s asks for %v", name, seconds)
			}
			for _, seconds := range []any{-1, "soon", true, "NaN"} {
				assert.Contains(t, callPlainly(p, "wait_for_task", obj{"taskId": id, "seconds": seconds}).text(), "seconds must be")
			}
			require.NoError(t, w.tasks.Complete(t.Context(), id, mcp.NewToolResultText("done")))
			assert.Equal(t, "done", callPlainly(p, "wait_for_task", obj{"taskId": id, "seconds": 0}).text())
		}
	})
}

func TestProgramTakesNoAdviceForAResult(t *testing.T) {
	withoutTasks(t, nil, func(t *testing.T, _ *world, p *peer) {
		advice := callPlainly(p, "sleep", obj{"seconds": 29})
		assert.Equal(t, true, advice.at("result", "isError"))
		assert.Equal(t, "slept", obey(p, advice).text())
	})
}

func TestNullCountsAsAbsent(t *testing.T) {
	withoutTasks(t, []any{server.WithInputSchemaValidation()}, func(t *testing.T, _ *world, p *peer) {
		id := outlast(p, "sleep", obj{"seconds": 60})
		nulls := obj{"taskId": id, "key": nil, "turn": nil, "seconds": nil}
		assert.Contains(t, callPlainly(p, "wait_for_task", nulls).text(), "still running")
		assert.Equal(t, callPlainly(p, "wait_for_task", obj{}).text(), callPlainly(p, "wait_for_task", obj{"taskId": nil}).text())
		assert.Contains(t, callPlainly(p, "cancel_task", nulls).text(), "was cancelled")
	})
}

func TestAdviceNamesToolsThatAreOurs(t *testing.T) {
	foreign := func(name string) server.ServerTool {
		return server.ServerTool{Tool: mcp.NewTool(name), Handler: func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return text("theirs")
		}}
	}
	follows := func(t *testing.T, p *peer) {
		assert.Equal(t, "theirs", callPlainly(p, "wait_for_task", obj{"taskId": uuid.NewString()}).text())
		advice := callPlainly(p, "sleep", obj{"seconds": 30})
		assert.Contains(t, toolsOf(p), advisedTool.FindStringSubmatch(advice.text())[1])
		assert.Equal(t, "slept", obey(p, advice).text())

		advice = callPlainly(p, "sleep", obj{"seconds": 300})
		stop := regexp.MustCompile(`stop it, call (\w+)`).FindStringSubmatch(advice.text())[1]
		assert.Contains(t, callPlainly(p, stop, advised(t, advice)).text(), "was cancelled")
	}
	bubble(t, "taken from the start", func(t *testing.T) {
		w := newWorld(t)
		w.s.AddTools(foreign("wait_for_task"), foreign("wait_for_task_2"))
		w.s.AddTaskTool(mcp.NewTool("cancel_task"), nil)
		follows(t, w.peer(legacy))
		assert.Contains(t, toolsOf(w.peer(modern)), "wait_for_task", "theirs is not hidden")
	})
	t.Run("taken later", func(t *testing.T) {
		withoutTasks(t, nil, func(t *testing.T, w *world, p *peer) {
			before := callPlainly(p, "sleep", obj{"seconds": 30})
			w.s.AddTools(foreign("wait_for_task"), foreign("cancel_task"))
			assert.Equal(t, "slept", obey(p, before).text(), "advice from before still holds")
			follows(t, p)
		})
	})
	bubble(t, "taken by a session", func(t *testing.T) {
		var session string
		hooks := &server.Hooks{}
		hooks.AddOnRegisterSession(func(_ context.Context, s server.ClientSession) { session = s.SessionID() })
		w := newWorld(t, server.WithHooks(hooks))
		p := w.peer(legacy)
		require.NoError(t, w.s.AddSessionTools(session, foreign("wait_for_task")))
		follows(t, p)
		assert.NotContains(t, toolsOf(w.peer(legacy)), "wait_for_task_2", "others see only the one that they need")
	})
	bubble(t, "removed by SetTools", func(t *testing.T) {
		w := newWorld(t)
		p := w.peer(legacy)
		advice := callPlainly(p, "sleep", obj{"seconds": 30})
		w.s.SetTools(w.tasks.Tool(mcp.NewTool("sleep"), w.sleep))
		assert.Equal(t, "slept", obey(p, advice).text())
	})
}

func TestServerWithoutTaskToolsGainsNone(t *testing.T) {
	bubble(t, "until it has one", func(t *testing.T) {
		w := newWorld(t)
		w.s.DeleteTools("sleep", "ask")
		p := w.peer(legacy)
		assert.Len(t, toolsOf(p), 1)
		w.s.AddTool(mcp.NewTool("slow", mcp.WithTaskSupport(mcp.TaskSupportOptional)), w.sleep)
		assert.Len(t, toolsOf(p), 4)
	})
}

func TestWaitsHoldUpNoOtherCallOnStdio(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t)
			p := newPeer(t, version).without("extensions").overStdio(w.stdio())
			id := outlast(p, "sleep", obj{"seconds": 500})
			var waits []<-chan message
			for range 250 { // mcp-go has 5 workers and a queue of 100
				waits = append(waits, p.begin(t.Context(), "tools/call", plainCall("wait_for_task", obj{"taskId": id})))
				p.begin(t.Context(), "tools/call", plainCall("sleep", obj{"seconds": 20}))
			}
			pass(time.Second)
			began := time.Now()
			assert.Equal(t, "hello", callPlainly(p, "greet", nil).text())
			assert.Contains(t, onTask(p, "cancel_task", id).text(), "was cancelled")
			for _, reply := range waits {
				assert.Contains(t, p.wait(reply).text(), "was cancelled")
			}
			assert.Zero(t, time.Since(began))
			pass(20 * time.Second)
		})
	}
	bubble(t, "and a cancellation right behind a call finds it", func(t *testing.T) {
		w := newWorld(t)
		p := newPeer(t, legacy).overStdio(w.stdio())
		id := json.RawMessage("77")
		reply := p.exchange(t.Context(), id, slices.Concat(p.body(id, "tools/call", plainCall("sleep", obj{"seconds": 20})),
			[]byte("\n"+`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":77}}`)))
		assert.NotZero(t, p.wait(reply).code())
	})
}

type bareWriter struct{ http.ResponseWriter }

type unwrappingWriter struct{ http.ResponseWriter }

func (w unwrappingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func hidingFlush(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(bareWriter{w}, r) })
}

func TestQuestionBehindMiddlewareWithoutFlush(t *testing.T) {
	for name, wrap := range map[string]func(*world, http.Handler) http.Handler{
		"inside the adapter": func(w *world, h http.Handler) http.Handler { return w.tasks.Handler(hidingFlush(h)) },
		"outside, with Unwrap": func(w *world, h http.Handler) http.Handler {
			h = w.tasks.Handler(h)
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(unwrappingWriter{w}, r) })
		},
	} {
		bubble(t, "it is asked/"+name, func(t *testing.T) {
			w := newWorld(t)
			p := newPeer(t, legacy).over(serve(t, wrap(w, server.NewStreamableHTTPServer(w.s))))
			began := time.Now()
			reply := p.begin(t.Context(), "tasks/result", obj{"taskId": p.start("ask", nil)})
			p.respond(p.next("elicitation/create"), "result", age(7))
			assert.Equal(t, "accept map[age:7]", p.wait(reply).text())
			assert.Equal(t, "accept map[age:7]", callAnswering(p, plainCall("ask", nil)).text())
			assert.Less(t, time.Since(began), 3*time.Second)
		})
	}
	bubble(t, "or fails at once", func(t *testing.T) {
		w := newWorld(t)
		p := newPeer(t, legacy).over(serve(t, hidingFlush(w.tasks.Handler(server.NewStreamableHTTPServer(w.s)))))
		began := time.Now()
		assert.Contains(t, p.outcome(p.start("ask", nil)).text(), "Flush")
		assert.Contains(t, callPlainly(p, "ask", nil).text(), "Flush")
		assert.Zero(t, time.Since(began))
		assert.Equal(t, 1, warnings(w, "Flush"))
	})
}

func TestOneInterruptedWaitDoesNotShortenAllLaterOnes(t *testing.T) {
	bubble(t, "the user presses Esc after 30 s", func(t *testing.T) {
		_, p := newTalkativeWorld(t)
		reply := callPlainly(p, "sleep", obj{"seconds": 3600})
		p.begin(endingAfter(t, 30*time.Second), "tools/call", plainCall("wait_for_task", advised(t, reply)))
		pass(31 * time.Second)
		turns := 0
		for ; reply.text() != "slept"; turns++ {
			reply = callPlainly(p, "wait_for_task", advised(t, reply))
		}
		assert.Less(t, turns, 40, "27 s at a time, it would be 133")
	})
}
