package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// withoutTasks runs a test for a client that has no tasks, in each era on each transport.
func withoutTasks(t *testing.T, options []any, test func(*testing.T, *world, *peer)) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t, options...)
		p.without("extensions")
		connect(w)
		test(t, w, p)
	})
}

func fallbackOf(d time.Duration, more ...any) []any { return append(more, mcptasks.WithFallback(d)) }

// outlast calls a tool that outlasts the fallback's wait, and returns its task's ID.
func outlast(p *peer, tool string, args obj) string {
	p.t.Helper()
	advice := p.do("tools/call", plainCall(tool, args))
	id := advice.str("result", "_meta", mcp.RelatedTaskMetaKey, "taskId")
	require.NotEmpty(p.t, id, advice.raw)
	assert.Contains(p.t, advice.text(), `call wait_for_task with {"taskId": "`+id+`"`)
	return id
}

func onTask(p *peer, tool string, id any) message {
	return p.do("tools/call", plainCall(tool, obj{"taskId": id}))
}

func TestClientWithoutTasksGetsIDAndFetchesResult(t *testing.T) {
	withoutTasks(t, fallbackOf(0), func(t *testing.T, w *world, p *peer) {
		assert.Equal(t, "slept", p.do("tools/call", plainCall("sleep", obj{"seconds": 24})).text())
		assert.Empty(t, w.stored(), "a quick call stores nothing")

		began := time.Now()
		id := outlast(p, "sleep", obj{"seconds": 60})
		assert.Equal(t, 25*time.Second, time.Since(began))
		assert.Contains(t, onTask(p, "wait_for_task", id).text(), "still running")
		assert.Equal(t, 50*time.Second, time.Since(began))
		for range 2 {
			assert.Equal(t, "slept", onTask(p, "wait_for_task", " "+id+"\n").text())
			assert.Equal(t, time.Minute, time.Since(began))
		}
		assert.Contains(t, onTask(p, "cancel_task", id).text(), "had already ended: it is completed")
	})
}

func TestFallbackCancels(t *testing.T) {
	withoutTasks(t, fallbackOf(time.Second), func(t *testing.T, w *world, p *peer) {
		id := outlast(p, "sleep", obj{"seconds": 60})
		assert.Contains(t, onTask(p, "cancel_task", id).text(), "was cancelled")
		assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
		waited := onTask(p, "wait_for_task", id)
		assert.Contains(t, waited.text(), "was cancelled")
		assert.Equal(t, true, waited.at("result", "isError"))
	})
}

func TestFallbackTellsTheModelOfFaults(t *testing.T) {
	withoutTasks(t, fallbackOf(time.Second), func(t *testing.T, w *world, p *peer) {
		w.simple("break", func(context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(1500 * time.Millisecond)
			return nil, errors.New("disk on fire")
		})
		for want, id := range map[string]any{"failed: disk on fire": outlast(p, "break", nil), "task not found": "nope", "not a string": 7} {
			waited := onTask(p, "wait_for_task", id)
			assert.Contains(t, waited.text(), want)
			assert.Equal(t, true, waited.at("result", "isError"))
		}
	})
}

func TestFallbackReportsProgress(t *testing.T) {
	withoutTasks(t, fallbackOf(2500*time.Millisecond), func(t *testing.T, w *world, p *peer) {
		w.tool("count", count)
		advice := p.do("tools/call", obj{"name": "count", "_meta": obj{"progressToken": "first"}})
		assert.Contains(t, advice.text(), "step 2 of 3")
		waited := p.do("tools/call", obj{"name": "wait_for_task", "arguments": obj{"taskId": w.stored()[0].ID}, "_meta": obj{"progressToken": "second"}})
		assert.Equal(t, "counted", waited.text())

		var notified []any
		for _, m := range heard(p, "notifications/progress") {
			notified = append(notified, m.at("params", "progressToken"), m.num("params", "progress"))
		}
		assert.Equal(t, []any{"first", 1, "first", 2, "second", 2, "second", 3}, notified)
	})
}

func TestFallbackRespectsOutputSchema(t *testing.T) {
	withoutTasks(t, fallbackOf(time.Second, server.WithOutputSchemaValidation()), func(t *testing.T, w *world, p *peer) {
		schema := json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`)
		w.s.AddTools(w.tasks.Tool(mcp.NewTool("typed", mcp.WithRawOutputSchema(schema)), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			time.Sleep(1500 * time.Millisecond)
			return mcp.NewToolResultStructured(obj{"n": 9007199254740993}, "typed"), nil
		}))
		advice := p.do("tools/call", plainCall("typed", nil))
		assert.Contains(t, advice.text(), "still running")
		assert.Equal(t, true, advice.at("result", "isError"), "a host checks no error against the schema")
		assert.Contains(t, onTask(p, "wait_for_task", w.stored()[0].ID).raw, `"structuredContent":{"n":9007199254740993}`)
	})
	bubble(t, "on a known host too", func(t *testing.T) {
		w := newWorld(t)
		w.s.AddTools(w.tasks.Tool(mcp.NewTool("typed", mcp.WithRawOutputSchema(json.RawMessage(`{"type":"object"}`))), w.sleep))
		p := newPeer(t, legacy).host(codex).over(w.http())
		assert.Equal(t, true, callPlainly(p, "typed", obj{"seconds": 30}).at("result", "isError"))
		assert.Nil(t, callPlainly(p, "sleep", obj{"seconds": 30}).at("result", "isError"))
	})
}

func TestFallbackObeysOwnership(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			web := newWorld(t, fallbackOf(time.Second, ownerByToken)...).http()
			ann := newPeer(t, version).without("extensions").as("ann").over(web)
			bob := newPeer(t, version).without("extensions").as("bob").over(web)
			id := outlast(ann, "sleep", obj{"seconds": 1.5})
			for _, tool := range []string{"cancel_task", "wait_for_task"} {
				assert.Equal(t, onTask(bob, tool, "nope").at("result"), onTask(bob, tool, id).at("result"))
			}
			assert.Equal(t, "slept", onTask(ann, "wait_for_task", id).text())
		})
	}
}

func TestFallbackToolsAreHiddenFromExtensionClients(t *testing.T) {
	bubble(t, "on", func(t *testing.T) {
		w := newWorld(t, fallbackOf(time.Second, mcptasks.WithPromotion(0))...)
		for _, tool := range []string{"wait_for_task", "cancel_task"} {
			assert.NotContains(t, toolsOf(w.peer(modern)), tool)
			assert.Contains(t, toolsOf(w.peer(modern).without("extensions")), tool)
			assert.Subset(t, toolsOf(w.peer(legacy)), obj{tool: nil}, "and are never tasks themselves")
		}
	})
	bubble(t, "off", func(t *testing.T) {
		assert.NotContains(t, toolsOf(newWorld(t, blocking).peer(legacy)), "wait_for_task")
	})
	bubble(t, "under other names", func(t *testing.T) {
		p := newWorld(t, mcptasks.WithFallbackTools("ci_wait", "ci_stop")).peer(legacy)
		assert.Subset(t, toolsOf(p), obj{"ci_wait": nil, "ci_stop": nil})
		advice := callPlainly(p, "sleep", obj{"seconds": 60})
		assert.Regexp(t, "call ci_wait with .* call ci_stop with", advice.text())
		assert.Equal(t, "slept", obey(p, obey(p, advice)).text())
	})
}

func TestFallbackCoversPromotedTools(t *testing.T) {
	withoutTasks(t, fallbackOf(5*time.Second, mcptasks.WithPromotion(time.Second)), func(t *testing.T, w *world, p *peer) {
		w.s.AddTool(mcp.NewTool("foreign"), w.sleep)
		assert.Equal(t, "slept", p.do("tools/call", plainCall("foreign", obj{"seconds": 4})).text())
		assert.Equal(t, "slept", onTask(p, "wait_for_task", outlast(p, "foreign", obj{"seconds": 8})).text())
	})
}

// callAnswering makes a call that asks ageForm, and answers as the peer's era does.
func callAnswering(p *peer, params obj) message {
	p.t.Helper()
	if p.version == legacy {
		reply := p.begin(p.t.Context(), "tools/call", params)
		p.respond(p.next("elicitation/create"), "result", age(7))
		return p.wait(reply)
	}
	round := p.do("tools/call", params)
	require.Equal(p.t, ageForm.Message, round.str("result", "inputRequests", "age", "params", "message"), round.raw)
	params["requestState"], params["inputResponses"] = round.at("result", "requestState"), obj{"age": age(7)}
	return p.do("tools/call", params)
}

func askLate(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	time.Sleep(30 * time.Second)
	return ask(ctx, req)
}

func TestFallbackPassesQuestionsOn(t *testing.T) {
	withoutTasks(t, fallbackOf(0), func(t *testing.T, w *world, p *peer) {
		assert.Equal(t, "accept map[age:7]", callAnswering(p, plainCall("ask", nil)).text(), "in the first call")
		w.tool("late", askLate)
		wait := plainCall("wait_for_task", obj{"taskId": outlast(p, "late", nil)})
		assert.Equal(t, "accept map[age:7]", callAnswering(p, wait).text())
	})
	for _, version := range bothEras {
		bubble(t, "not to a client that cannot answer/"+version, func(t *testing.T) {
			web := newWorld(t, fallbackOf(0, ownerByToken)...).http()
			id := newPeer(t, modern).as("ann").over(web).start("ask", nil)
			p := newPeer(t, version).without("extensions", "elicitation").as("ann").over(web)
			assert.Contains(t, onTask(p, "wait_for_task", id).text(), "waiting for input")
			assert.Empty(t, p.inbox)
		})
	}
}

func TestFallbackAsksSlowUserOncePerConnection(t *testing.T) {
	for _, name := range []string{"stdio", "in-process"} {
		bubble(t, name, func(t *testing.T) {
			p := transports[name](newPeer(t, legacy), newWorld(t, fallbackOf(0)...))
			id := outlast(p, "ask", nil)
			assert.Contains(t, onTask(p, "wait_for_task", id).text(), "waiting for input")
			questions := heard(p, "elicitation/create")
			require.Len(t, questions, 1)
			p.respond(questions[0], "result", age(7))
			assert.Equal(t, "accept map[age:7]", onTask(p, "wait_for_task", id).text())
		})
	}
}

// blocking makes callers without tasks wait for their result.
var blocking = mcptasks.WithoutFallback()

func TestAWaitForSeveralThatAllAskStillWaits(t *testing.T) {
	bubble(t, "while the user thinks", func(t *testing.T) {
		w := newWorld(t)
		p := newPeer(t, legacy).host(codex).over(w.http())
		first, second := advised(t, callPlainly(p, "ask", nil)), advised(t, callPlainly(p, "ask", nil))
		first["otherTaskIds"] = []any{second["taskId"]}
		began := time.Now()
		for range 10 {
			first = advised(t, callPlainly(p, "wait_for_task", first))
		}
		assert.Greater(t, time.Since(began), time.Minute, "ten turns of the model")
	})
}

func TestAModelThatFillsEveryArgumentGetsItsResult(t *testing.T) {
	for name, filler := range map[string]obj{
		"zeros":         {"outputFrom": 0, "resultFrom": 0, "seen": 0, "otherTaskIds": []any{}},
		"an empty ID":   {"otherTaskIds": []any{""}},
		"a null ID":     {"otherTaskIds": []any{nil}},
		"the word null": {"otherTaskIds": "null"},
	} {
		bubble(t, name, func(t *testing.T) {
			_, p := newTalkativeWorld(t)
			arguments := advised(t, callPlainly(p, "sleep", obj{"seconds": 30}))
			for argument, value := range filler {
				arguments[argument] = value
			}
			pass(time.Minute)
			assert.Regexp(t, "slept|completed|finished", strings.Join(blocks(callPlainly(p, "wait_for_task", arguments)), " "))
		})
	}
}

func TestAResultsMetaKeepsItsDigitsThroughTheFallback(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w, p := newTalkativeWorld(t)
		w.simple("big", func(_ context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(30 * time.Second)
			result := mcp.NewToolResultText("done")
			result.Meta = mcp.NewMetaFromMap(obj{"cursor": int64(9007199254740995)})
			return result, nil
		})
		reply := callPlainly(p, "wait_for_task", advised(t, callPlainly(p, "big", nil)))
		assert.Contains(t, reply.raw, `"cursor":9007199254740995`)
	})
}
