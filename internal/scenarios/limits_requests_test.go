package scenarios

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func TestWaitingRequestsAreLimitedPerOwner(t *testing.T) {
	for name, c := range map[string]struct {
		version string
		wait    func(ctx context.Context, p *peer, id string) <-chan message
	}{
		"subscriptions": {modern, func(ctx context.Context, p *peer, id string) <-chan message { return p.listen(ctx, id) }},
		"tasks/result": {legacy, func(ctx context.Context, p *peer, id string) <-chan message {
			return p.begin(ctx, "tasks/result", obj{"taskId": id})
		}},
		"wait_for_task": {legacy, func(ctx context.Context, p *peer, id string) <-chan message {
			return p.begin(ctx, "tools/call", plainCall("wait_for_task", obj{"taskId": id}))
		}},
		"calls that join": {legacy, func(ctx context.Context, p *peer, _ string) <-chan message {
			return p.begin(ctx, "tools/call", plainCall("open", nil))
		}},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, ownerByToken, mcptasks.WithFallback(time.Hour), mcptasks.WithLimits(mcptasks.Limits{WaitingPerOwner: 2}))
			w.simple("open", mcptasks.LeaveOpen, mcptasks.JoinRepeats())
			ann, bob := w.caller(c.version, "ann"), w.caller(c.version, "bob")
			id, other := ann.start("open", nil), bob.start("open", nil)

			c.wait(endingAfter(t, time.Minute), ann, id)
			replies := []<-chan message{c.wait(t.Context(), ann, id), c.wait(t.Context(), bob, other)}
			pass(0)
			requireRefusal(t, ann.wait(c.wait(t.Context(), ann, id)), -32029, "2 open subscriptions and waiting requests per owner")
			assert.Equal(t, "working", ann.status(id), "a poll is no wait")

			pass(time.Minute)
			replies = append(replies, c.wait(t.Context(), ann, id))
			pass(0)
			for _, id := range []string{id, other} {
				assert.NoError(t, w.tasks.Complete(t.Context(), id, mcp.NewToolResultText("done")))
			}
			for _, reply := range replies {
				assert.Zero(t, ann.wait(reply).code())
			}
		})
	}
}

func TestCallIsNeverRefusedAWaitForItsOwnTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, ownerByToken, mcptasks.WithLimits(mcptasks.Limits{WaitingPerOwner: 1}))
		w.tool("detached", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			assert.NoError(t, mcptasks.Detach(ctx))
			return w.sleep(ctx, req)
		})
		p := w.caller(legacy, "ann")
		p.begin(t.Context(), "tasks/result", obj{"taskId": p.start("ask", nil)})
		pass(0)
		assert.Equal(t, "slept", p.do("tools/call", plainCall("detached", obj{"seconds": 5})).text())
	})
}

// holding is a handler that keeps its request until its task is stopped.
func holding(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	<-ctx.Done()
	return text("%s", req.Params.Name)
}

func TestRequestsOfRunningTasksAreLimited(t *testing.T) {
	limit := mcptasks.WithLimits(mcptasks.Limits{RequestMemory: 200_000})
	args := obj{"text": strings.Repeat("x", 27_000)} // which takes up about 58,000 bytes
	bubble(t, "in all and per owner", func(t *testing.T) {
		w := newWorld(t, ownerByToken, limit)
		w.tool("hold", holding)
		ann := w.caller(modern, "ann")
		first := ann.start("hold", args)
		requireRefusal(t, ann.call("hold", args), -32029, "100000 bytes of memory per owner")
		ann.start("hold", nil)
		w.caller(legacy, "bob").start("hold", args)
		w.caller(modern, "cy").start("hold", args)
		requireRefusal(t, w.caller(legacy, "di").call("hold", args), -32029, "200000 bytes of memory, and this one needs")
		assert.EqualValues(t, 2, w.tasks.Stats().Refused)

		ann.cancel(first)
		pass(0)
		ann.start("hold", args)
	})
	bubble(t, "a task that was refused, has ended or is left open takes up none", func(t *testing.T) {
		w := newWorld(t, ownerByToken, denyByScope, limit)
		w.simple("open", mcptasks.LeaveOpen)
		for range 5 {
			requireRefusal(t, w.caller(modern, "ann.no-create").call("open", args), mcp.INVALID_REQUEST, "not authorized")
			for _, tool := range []string{"open", "sleep"} {
				pass(0)
				w.caller(modern, "ann").start(tool, args)
			}
			pass(0)
		}
	})
	bubble(t, "one that is resumed counts, but is not refused", func(t *testing.T) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 30))
		before, after := newWorld(t, store), newWorld(t, store, limit)
		before.tool("hold", holding, mcptasks.Resumable())
		after.tool("hold", holding, mcptasks.Resumable())
		p, q := before.peer(modern), after.peer(modern)
		for range 5 {
			p.start("hold", args)
		}
		require.NoError(t, before.shutdown(time.Second))
		pass(5 * time.Second)
		assert.EqualValues(t, 5, after.tasks.Stats().Running)
		requireRefusal(t, q.call("hold", nil), -32029, "bytes of memory")
	})
}

func TestRequestIsCountedAsWhatItTakesUp(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	const size = 128 << 10
	many := func(item string) json.RawMessage {
		return json.RawMessage("[" + strings.Repeat(item+",", size/(len(item)+1)) + item + "]")
	}
	wide := obj{}
	for i := range size / 12 {
		wide[fmt.Sprint("k", i)] = 0.5
	}
	for name, value := range map[string]any{
		"text": strings.Repeat("x", size), "small objects": many(`{"a":1}`), "numbers": many("7"),
		"words": many(`"some word"`), "lists": many("[[]]"), "one wide object": wide,
	} {
		bubble(t, name, func(t *testing.T) {
			small := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{RequestMemory: 1}))
			refusal := small.peer(modern).call("sleep", obj{"value": value}).str("error", "message")
			counted, err := strconv.Atoi(regexp.MustCompile(`\d+$`).FindString(refusal))
			require.NoError(t, err, refusal)

			w := newWorld(t)
			w.tool("hold", holding)
			p := w.peer(modern)
			p.start("hold", nil)
			pass(0)
			heap := liveHeap()
			p.start("hold", obj{"value": value})
			p.start("hold", obj{"value": value})
			p.start("hold", nil) // takes the place of the last request in the connection's buffers
			pass(0)
			measured := (liveHeap() - heap) / 2
			t.Logf("%.1f times its size, and counted as %.1f", float64(measured)/size, float64(counted)/size)
			assert.InEpsilon(t, measured, counted, 0.3)
		})
	}
}

func TestAnAnswerInABodyThatIsTooLargeIsRefused(t *testing.T) {
	bubble(t, "with no length given, and only spaces up to the limit", func(t *testing.T) {
		w := newWorld(t)
		handler := w.tasks.Handler(server.NewStreamableHTTPServer(w.s, server.WithStateLess(true)))
		p := newPeer(t, legacy).as("ann").over(serve(t, handler))
		answer := marshal(obj{"jsonrpc": "2.0", "id": "mcptasks:" + p.start("ask", nil) + ":age", "result": age(7)})
		padding := bytes.Repeat([]byte(" "), int(server.DefaultMaxRequestBodyBytes)+2<<20)
		request, response := p.newRequest(t.Context(), site+"/mcp", append(answer, padding...)), httptest.NewRecorder()
		request.ContentLength = -1
		handler.ServeHTTP(response, request)
		assert.Equal(t, http.StatusRequestEntityTooLarge, response.Code)
	})
}
