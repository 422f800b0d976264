package scenarios

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// toolsOf returns what tools/list says of each tool's execution, by name.
func toolsOf(p *peer) obj {
	tools := obj{}
	for _, tool := range p.do("tools/list", obj{}).at("result", "tools").([]any) {
		tools[tool.(obj)["name"].(string)] = tool.(obj)["execution"]
	}
	return tools
}

// heard takes the messages with a method that a peer has been sent so far.
func heard(p *peer, method string) (messages []message) {
	for pass(0); len(p.inbox) > 0; {
		if m := <-p.inbox; m.str("method") == method {
			messages = append(messages, m)
		}
	}
	return messages
}

// plainCall are the params of a call that does not ask for a task.
func plainCall(tool string, args obj) obj { return obj{"name": tool, "arguments": args} }

func TestEachEraAdvertisesItsOwnTasks(t *testing.T) {
	calls := obj{"tools": obj{"call": obj{}}}
	bubble(t, "with a session", func(t *testing.T) {
		w := newWorld(t, server.WithTaskCapabilities(true, true, true))
		old := w.peer(legacy).initialize()
		assert.Equal(t, obj{"list": obj{}, "cancel": obj{}, "requests": calls}, old.at("result", "capabilities", "tasks"))
		assert.Nil(t, old.at("result", "capabilities", "extensions"))

		current := w.peer(modern).do("server/discover", obj{})
		assert.Equal(t, obj{extension: obj{}}, current.at("result", "capabilities", "extensions"))
		assert.Nil(t, current.at("result", "capabilities", "tasks"))
	})
	bubble(t, "no list for an anonymous caller", func(t *testing.T) {
		p := newPeer(t, legacy).over(newWorld(t).http(server.WithStateLess(true)))
		assert.Equal(t, obj{"cancel": obj{}, "requests": calls}, p.initialize().at("result", "capabilities", "tasks"))
	})
	bubble(t, "none before 2025-11-25", func(t *testing.T) {
		assert.Nil(t, newWorld(t).peer("2025-06-18").initialize().at("result", "capabilities", "tasks"))
	})
}

func TestExecutionIsListedInLegacyOnly(t *testing.T) {
	bubble(t, "tools/list", func(t *testing.T) {
		w := newWorld(t)
		w.s.AddTool(mcp.NewTool("must", mcp.WithTaskSupport(mcp.TaskSupportRequired)), w.sleep)
		optional, required := obj{"taskSupport": "optional"}, obj{"taskSupport": "required"}
		for range 2 { // one era's view must not stick to the tools
			assert.Equal(t, obj{"greet": nil, "sleep": nil, "ask": nil, "must": nil}, toolsOf(w.peer(modern)))
			assert.Equal(t, obj{"greet": nil, "sleep": optional, "ask": optional, "must": required, "wait_for_task": nil, "cancel_task": nil}, toolsOf(w.peer(legacy)))
		}
	})
}

func TestWhatEachEraRefuses(t *testing.T) {
	everywhere(t, bothEras, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t)
		w.s.AddTool(mcp.NewTool("must", mcp.WithTaskSupport(mcp.TaskSupportRequired)), w.sleep)
		connect(w)
		id := p.start("must", nil)
		taskOfPlainTool := p.do("tools/call", obj{"name": "greet", "task": obj{}})
		if p.version == modern {
			assert.Equal(t, "hello", taskOfPlainTool.text())
			assert.Equal(t, mcp.METHOD_NOT_FOUND, p.do("tasks/result", obj{"taskId": id}).code())
			assert.Equal(t, mcp.METHOD_NOT_FOUND, p.do("tasks/list", obj{}).code())
			assert.Equal(t, mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, p.without("extensions").do("tools/call", obj{"name": "must", "task": obj{}}).code())
		} else {
			assert.Equal(t, mcp.METHOD_NOT_FOUND, taskOfPlainTool.code())
			assert.Equal(t, mcp.METHOD_NOT_FOUND, p.update(id, obj{}).code())
			assert.Equal(t, mcp.METHOD_NOT_FOUND, p.do("tools/call", plainCall("must", nil)).code())
			assert.Equal(t, "slept", p.do("tools/call", plainCall("sleep", nil)).text(), "declaring the extension means nothing")
			assert.Equal(t, mcp.INVALID_PARAMS, p.do("tools/call", obj{"name": "sleep", "task": "yes"}).code())
			assert.Equal(t, mcp.INVALID_PARAMS, p.do("tasks/result", obj{"taskId": "nope"}).code())
		}
		assert.Len(t, w.stored(), 1)
	})
}

func TestLegacyHandle(t *testing.T) {
	bubble(t, "of a task that ends at once", func(t *testing.T) {
		p := newWorld(t).peer(legacy)
		handle := p.do("tools/call", obj{"name": "sleep", "task": obj{"ttl": 60_000}})
		const now = "2000-01-01T00:00:00.000Z"
		assert.Equal(t, obj{"task": obj{
			"taskId": idIn(handle), "status": "working", "createdAt": now, "lastUpdatedAt": now, "ttl": 60_000.0, "pollInterval": 250.0,
		}}, handle.at("result"))
	})
}

func TestLegacyListIsPaged(t *testing.T) {
	bubble(t, "each task once, oldest first", func(t *testing.T) {
		p := newWorld(t).peer(legacy)
		assert.Equal(t, obj{"tasks": []any{}}, p.do("tasks/list", obj{}).at("result"))
		var made, listed []string
		for i := range 205 {
			if made = append(made, p.start("sleep", nil)); i == 0 {
				pass(time.Second) // the others share one instant
			}
		}
		var sizes []int
		for params := (obj{}); params != nil; {
			page := p.do("tasks/list", params)
			tasks := page.at("result", "tasks").([]any)
			for _, task := range tasks {
				listed = append(listed, task.(obj)["taskId"].(string))
			}
			if sizes, params = append(sizes, len(tasks)), nil; page.at("result", "nextCursor") != nil {
				params = obj{"cursor": page.at("result", "nextCursor")}
			}
		}
		assert.Equal(t, []int{100, 100, 5}, sizes)
		assert.Equal(t, made[0], listed[0])
		assert.ElementsMatch(t, made, listed)
	})
	bubble(t, "bad cursors", func(t *testing.T) {
		p := newWorld(t).peer(legacy)
		id, encoded := p.start("sleep", nil), func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
		for _, cursor := range []any{"!", 7, obj{}, id, encoded("12"), encoded("-1 " + id), encoded("99999999999999999999 " + id)} {
			assert.Equal(t, mcp.INVALID_PARAMS, p.do("tasks/list", obj{"cursor": cursor}).code(), cursor)
		}
	})
}

func TestLegacyStatusIsNotified(t *testing.T) {
	everywhere(t, []string{legacy}, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t)
		w.simple("stages", func(ctx context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(time.Second)
			defer time.Sleep(time.Second)
			return ask(ctx, mcp.CallToolRequest{})
		})
		connect(w)
		id := p.start("stages", nil)
		result := p.begin(t.Context(), "tasks/result", obj{"taskId": id})
		var statuses []string
		for len(statuses) < 2 {
			switch m := p.wait(p.inbox); m.str("method") {
			case "elicitation/create":
				pass(time.Second)
				p.respond(m, "result", age(7))
			case "notifications/tasks/status":
				statuses = append(statuses, m.str("params", "status"))
				assert.Equal(t, id, m.str("params", "taskId"))
				assert.Positive(t, m.num("params", "ttl"))
			}
		}
		assert.Equal(t, []string{"input_required", "working"}, statuses)
		assert.Equal(t, "accept map[age:7]", p.wait(result).text())
	})
	bubble(t, "an ending, with no request open", func(t *testing.T) {
		p := newPeer(t, legacy).overStdio(newWorld(t).stdio())
		p.start("sleep", obj{"seconds": 1})
		assert.Equal(t, "completed", p.next("notifications/tasks/status").str("params", "status"))
		p.cancel(p.start("sleep", obj{"seconds": 100}))
		assert.Equal(t, "cancelled", p.next("notifications/tasks/status").str("params", "status"))
		assert.Empty(t, heard(p, "notifications/tasks/status"))
	})
}

// withGETStream connects a legacy peer that also holds the standalone stream.
func withGETStream(w *world) *peer {
	var session string
	web := w.behind(func(_ string, rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if session == "" {
			session = r.Header.Get(mcp.HeaderSessionID)
		}
		next.ServeHTTP(rw, r)
	})
	p := newPeer(w.t, legacy).over(web)
	req := p.newRequest(w.t.Context(), site+"/mcp", nil)
	req.Method = http.MethodGet
	req.Header.Set(mcp.HeaderSessionID, session)
	stream, err := web.Do(req) //nolint:bodyclose // the reader below closes it
	require.NoError(w.t, err)
	require.Equal(w.t, http.StatusOK, stream.StatusCode)
	go func() {
		defer stream.Body.Close()
		p.readLines(stream.Body, "data: ", func(line []byte) { p.receive(line, 0) })
	}()
	return p
}

func TestLegacyQuestionWaitsForTasksResult(t *testing.T) {
	for name, connect := range map[string]func(*world) *peer{
		"with a GET stream": withGETStream,
		"without one":       func(w *world) *peer { return w.peer(legacy) },
	} {
		bubble(t, name, func(t *testing.T) {
			p := connect(newWorld(t))
			id := p.start("ask", nil)
			p.until(id, "input_required")
			assert.Empty(t, heard(p, "elicitation/create"))

			lost, hangUp := context.WithCancel(t.Context())
			p.begin(lost, "tasks/result", obj{"taskId": id})
			p.next("elicitation/create")
			hangUp()
			pass(time.Second)

			result := p.begin(t.Context(), "tasks/result", obj{"taskId": id})
			p.respond(p.next("elicitation/create"), "result", age(7)) // the first may have gone with its stream
			assert.Equal(t, "accept map[age:7]", p.wait(result).text())
			assert.Empty(t, heard(p, "elicitation/create"))
		})
	}
}

func TestBadLegacyResponseFailsTheAskingCall(t *testing.T) {
	for want, response := range map[string]struct {
		member string
		value  any
	}{
		"no screen":        {"error", obj{"code": mcp.INTERNAL_ERROR, "message": "no screen"}},
		"requestedSchema":  {"result", age(-1)},
		"action must be":   {"result", obj{}},
		"is not an object": {"result", "yes"},
	} {
		t.Run(want, func(t *testing.T) {
			everywhere(t, []string{legacy}, func(t *testing.T, p *peer, connect func(*world)) {
				connect(newWorld(t))
				result := p.begin(t.Context(), "tasks/result", obj{"taskId": p.start("ask", nil)})
				p.respond(p.next("elicitation/create"), response.member, response.value)
				outcome := p.wait(result)
				assert.Contains(t, outcome.text(), want)
				assert.Equal(t, true, outcome.at("result", "isError"))
			})
		})
	}
}

func TestBothErasShareOneTask(t *testing.T) {
	for _, maker := range bothEras {
		for _, answerer := range bothEras {
			bubble(t, "made in "+maker+", answered in "+answerer, func(t *testing.T) {
				web := newWorld(t, ownerByToken).http()
				peers := map[string]*peer{modern: newPeer(t, modern).as("ann").over(web), legacy: newPeer(t, legacy).as("ann").over(web)}
				id := peers[maker].start("ask", nil)
				peers[modern].listen(t.Context(), id)
				result := peers[legacy].begin(t.Context(), "tasks/result", obj{"taskId": id})
				question := peers[legacy].next("elicitation/create")
				assert.Equal(t, ageForm.Message, peers[modern].get(id).str("result", "inputRequests", "age", "params", "message"))
				assert.Equal(t, id, peers[legacy].do("tasks/list", obj{}).str("result", "tasks", 0, "taskId"))

				if answerer == modern {
					require.Zero(t, peers[modern].update(id, obj{"age": age(7)}).code())
					peers[legacy].respond(question, "result", age(99)) // too late
				} else {
					peers[legacy].respond(question, "result", age(7))
				}
				assert.Equal(t, "accept map[age:7]", peers[legacy].wait(result).text())
				pushed := heard(peers[modern], "notifications/tasks")
				slices.Reverse(pushed)
				assert.Equal(t, "accept map[age:7]", pushed[0].str("params", "result", "content", 0, "text"))
				assert.Nil(t, pushed[0].at("params", "result", "_meta"))
			})
		}
	}
}

func TestLegacyResultEndsWithShutdown(t *testing.T) {
	bubble(t, "of a task left open", func(t *testing.T) {
		w := newWorld(t)
		w.simple("webhook", mcptasks.LeaveOpen)
		p := w.peer(legacy)
		result := p.begin(t.Context(), "tasks/result", obj{"taskId": p.start("webhook", nil)})
		pass(time.Second)
		require.NoError(t, w.shutdown(time.Second))
		assert.Contains(t, p.wait(result).str("error", "message"), "try again")
	})
}

func TestAnswerSwallowsNoNotification(t *testing.T) {
	bubble(t, legacy, func(t *testing.T) {
		w := newWorld(t, fallbackOf(time.Second, server.WithToolCapabilities(true))...)
		p := w.peer(legacy)
		id := outlast(p, "ask", nil)
		question := p.next("elicitation/create")
		w.tool("new", w.sleep)
		p.respond(question, "result", age(7))
		pass(0)
		onTask(p, "wait_for_task", id)
		assert.Contains(t, p.methodsReceived(), mcp.MethodNotificationToolsListChanged)
	})
	bubble(t, "but for a status that is over", func(t *testing.T) {
		w := newWorld(t, fallbackOf(time.Second)...)
		w.simple("later", func(ctx context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(time.Minute)
			return describe(mcptasks.Elicit(ctx, "age", ageForm))
		})
		p := w.peer(legacy)
		other, id := p.start("later", nil), outlast(p, "ask", nil)
		question := p.next("elicitation/create")
		pass(time.Hour / 2)
		require.NoError(t, w.tasks.Cancel(t.Context(), other))
		p.respond(question, "result", age(7))
		pass(0)
		onTask(p, "wait_for_task", id)
		statuses := heard(p, "notifications/tasks/status")
		require.Len(t, statuses, 1)
		assert.Equal(t, "cancelled", statuses[0].str("params", "status"))
	})
}

func TestOlderProtocolIgnoresTask(t *testing.T) {
	bubble(t, "2025-06-18", func(t *testing.T) {
		w := newWorld(t)
		w.s.AddTool(mcp.NewTool("required", mcp.WithTaskSupport(mcp.TaskSupportRequired)), w.sleep)
		p := w.peer("2025-06-18")
		assert.Equal(t, mcp.METHOD_NOT_FOUND, p.call("required", nil).code())
		assert.Equal(t, "slept", p.call("sleep", nil).text(), "it was offered no tasks")
		assert.Equal(t, "hello", p.call("greet", nil).text())
	})
}
