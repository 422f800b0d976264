package scenarios

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// twoPaths serves one world with and without direct polls. The normal path is there twice: with
// middleware inside the adapter, and bare.
type twoPaths struct {
	*world
	normal, bare, direct http.Handler
	// entered is set when a request gets past an adapter.
	entered bool
}

func newTwoPaths(t *testing.T, options ...any) *twoPaths {
	w := &twoPaths{world: newWorld(t, options...)}
	inner := server.NewStreamableHTTPServer(w.s)
	watched := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.entered = true
		inner.ServeHTTP(rw, r)
	})
	w.normal = authenticate(w.tasks.Handler(watched))
	w.bare = authenticate(w.tasks.Handler(inner))
	w.direct = authenticate(w.tasks.Handler(watched, mcptasks.WithDirectPolls()))
	return w
}

func (w *twoPaths) start(p *peer, tool, arguments string) string {
	var handle message
	response := recordPost(p, w.direct, rawRequest("tools/call", `"name":"`+tool+`","arguments":{`+arguments+`},`+rawMeta))
	require.NoError(w.t, json.Unmarshal(response.Body.Bytes(), &handle.value))
	require.NotEmpty(w.t, idIn(handle), response.Body)
	pass(0)
	return idIn(handle)
}

// compare requires one reply from both paths, and tells whether it came directly.
func (w *twoPaths) compare(p *peer, body string) (reply message, direct bool) {
	w.t.Helper()
	want := recordPost(p, w.normal, body)
	w.entered = false
	for _, path := range []http.Handler{w.bare, w.direct} {
		got := recordPost(p, path, body)
		require.Equal(w.t, want.Body.String(), got.Body.String())
		require.Equal(w.t, want.Code, got.Code)
		require.Equal(w.t, want.Header(), got.Header())
	}
	reply = message{raw: want.Body.String(), status: want.Code}
	_ = json.Unmarshal(want.Body.Bytes(), &reply.value) // not every refusal is JSON
	return reply, !w.entered
}

func rawPoll(id string) string { return rawRequest("tasks/get", `"taskId":"`+id+`",`+rawMeta) }

func TestDirectPathAnswersInEveryState(t *testing.T) {
	for name, owners := range map[string]struct {
		token   string
		options []any
	}{"by ID": {}, "by token": {token: "ann"}, "by function": {"ann", []any{ownerByToken}}} {
		bubble(t, name, func(t *testing.T) {
			w, p := newTwoPaths(t, owners.options...), newPeer(t, modern)
			if owners.token != "" {
				p.as(owners.token)
			}
			w.simple("fail", func(context.Context) (*mcp.CallToolResult, error) { return nil, errors.New("no") })
			w.simple("big", func(context.Context) (*mcp.CallToolResult, error) { return text("%s", strings.Repeat("é<", 50_000)) })
			ids := map[string]string{
				"working": w.start(p, "sleep", `"seconds":99`), "input_required": w.start(p, "ask", ""),
				"completed": w.start(p, "big", ""), "failed": w.start(p, "fail", ""), "cancelled": w.start(p, "ask", ""),
			}
			require.NoError(t, w.tasks.Cancel(t.Context(), ids["cancelled"]))
			for status, id := range ids {
				reply, direct := w.compare(p, rawPoll(id))
				assert.True(t, direct, status)
				assert.Equal(t, status, reply.str("result", "status"))
			}
			assert.EqualValues(t, 3*len(ids), w.tasks.Stats().Requests)
		})
	}
}

// pollEdits turn a poll of TASK into another body, and say if that may go directly.
var pollEdits = []struct {
	old, new string
	direct   bool
}{
	{`"id":1`, `"id":"a b"`, true},
	{`"id":1`, `"id":9007199254740991`, true},
	{`"id":1,`, "\"id\": 0 ,\r\n", true},
	{`"_meta":{`, `"_meta":{"progressToken":"\u00e9","id":{"params":1},`, true},
	{`"id":1,"method":"tasks/get","params":{"taskId":"TASK",`, `"method":"tasks/get","id":"","params":{"taskId": "TASK",`, true},
	{`"id":1`, `"id":9007199254740993`, false},
	{`"id":1`, `"id":01`, false},
	{`"id":1`, `"id":1e3`, false},
	{`"id":1`, `"id":"TASK"`, false},
	{`"id":1`, `"id":"a\"b"`, true},
	{`"id":1`, "\"id\":\"a\tb\"", false},
	{`"_meta":{`, `"_meta":{"blank":"mcptasks:id",`, true},
	{`"params":{"taskId":"TASK","_meta":{`, `"params":{"taskId":"mcptasks:task","_meta":{"note":"TASK",`, false},
	{`"id":1`, `"id":1.5`, false},
	{`"id":1`, `"id":"é"`, true},
	{`"id":1`, `"id":null`, false},
	{`"id":1`, `"id":[1]`, false},
	{`"id":1,`, ``, false},
	{`"id":1`, `"id":1,"id":2`, false},
	{`"id":1`, `"ID":1`, false},
	{`"id":1`, `"id":1,"result":{}`, false},
	{`"2.0"`, `"1.0"`, false},
	{`"method"`, `"Method"`, false},
	{`"taskId"`, `"task\u0049d"`, true},
	{`"TASK"`, `"TASK","extra":1`, false},
	{`"TASK"`, `"00000000-0000-4000-8000-000000000000"`, false},
	{`"TASK"`, `7`, false},
	{`"_meta":{`, `"_meta":{"pad":"` + strings.Repeat("x", 8<<10) + `",`, false},
	{`2026-07-28`, `2027-01-01`, false},
	{`io.modelcontextprotocol/tasks`, `other`, false},
	{`clientCapabilities`, `other`, false},
	{`}}}}}`, `}}}}} x`, false},
}

func TestDirectPathTakesOnlyPlainPolls(t *testing.T) {
	bubble(t, "bodies", func(t *testing.T) {
		w, p := newTwoPaths(t), newPeer(t, modern)
		id := w.start(p, "sleep", "")
		for _, edit := range pollEdits {
			require.Contains(t, rawPoll("TASK"), edit.old)
			body := strings.Replace(rawPoll("TASK"), edit.old, edit.new, 1)
			_, direct := w.compare(p, strings.Replace(body, "TASK", id, 1))
			assert.Equal(t, edit.direct, direct, "%.200s", body)
		}
	})
	bubble(t, "headers", func(t *testing.T) {
		w := newTwoPaths(t)
		id := w.start(newPeer(t, modern), "sleep", "")
		for _, header := range []http.Header{
			{"Origin": {site}}, {"Origin": {""}}, {"Last-Event-Id": {"1"}}, {"Content-Type": {"text/plain"}},
			{"Mcp-Name": {"other"}}, {"Mcp-Name": nil}, {"Mcp-Method": {"tasks/cancel"}}, {"Mcp-Method": nil},
			{"Mcp-Method": {"tasks/get", "tasks/get"}}, {"Mcp-Protocol-Version": {legacy}}, {"Mcp-Protocol-Version": nil},
		} {
			p := newPeer(t, modern)
			p.header = header
			_, direct := w.compare(p, rawPoll(id))
			assert.False(t, direct, header)
		}
	})
}

func TestDirectPathMakesTheServersChecks(t *testing.T) {
	bubble(t, "tokens", func(t *testing.T) {
		hooks := &server.Hooks{}
		hooks.AddOnRequestInitialization(func(ctx context.Context, id, message any) error {
			assert.NotNil(t, server.ServerFromContext(ctx))
			if bytes.Contains(message.(json.RawMessage), []byte("tasks/get")) {
				assert.Equal(t, 1.0, id)
			}
			if _, scope := tokenOf(ctx); scope == "revoked" {
				return errors.New("the token is revoked")
			}
			return nil
		})
		authorize := mcptasks.WithAuthorize(func(ctx context.Context, _ mcptasks.Operation, _ mcptasks.Task) error {
			switch _, scope := tokenOf(ctx); scope {
			case "narrow":
				return errors.New("too narrow")
			case "odd":
				panic("odd scope")
			}
			return nil
		})
		w := newTwoPaths(t, ownerByToken, authorize, server.WithHooks(hooks))
		id := w.start(newPeer(t, modern).as("ann"), "sleep", "")
		for token, refusal := range map[string]string{
			"ann.new":     "",
			"ann.revoked": "the token is revoked",
			"ann.narrow":  "not authorized: too narrow",
			"ann.odd":     "internal error",
			"bob":         "task not found",
			".nameless":   "not authorized: the caller could not be identified",
		} {
			reply, direct := w.compare(newPeer(t, modern).as(token), rawPoll(id))
			assert.Equal(t, refusal, reply.str("error", "message"))
			assert.Equal(t, refusal == "", direct, token)
		}
	})
	bubble(t, "another token or none, without an owner function", func(t *testing.T) {
		w := newTwoPaths(t)
		id := w.start(newPeer(t, modern).as("ann"), "sleep", "")
		for _, p := range []*peer{newPeer(t, modern).as("bob"), newPeer(t, modern)} {
			reply, direct := w.compare(p, rawPoll(id))
			assert.Equal(t, "task not found", reply.str("error", "message"))
			assert.False(t, direct)
		}
	})
	bubble(t, "an owner that only the context function knows", func(t *testing.T) {
		w := newWorld(t, ownerByToken)
		inner := server.NewStreamableHTTPServer(w.s, server.WithHTTPContextFunc(func(ctx context.Context, _ *http.Request) context.Context {
			return context.WithValue(ctx, tokenKey{}, "ann")
		}))
		p := newPeer(t, modern).over(serve(t, w.tasks.Handler(inner, mcptasks.WithDirectPolls())))
		assert.Equal(t, "slept", p.outcome(p.start("sleep", nil)).text())
	})
}

func TestPollsOfOneFormKeepTheirOwnIDs(t *testing.T) {
	const idLast = `{"jsonrpc":"2.0","method":"tasks/get","params":{` + rawMeta + `,"taskId":"%s"},"id":%d}`
	bubble(t, "with the id last, as TypeScript writes it", func(t *testing.T) {
		w, p := newTwoPaths(t), newPeer(t, modern)
		for n := range 3 {
			id := w.start(p, "sleep", "")
			reply, direct := w.compare(p, fmt.Sprintf(idLast, id, 98+n))
			assert.True(t, direct)
			assert.Equal(t, id, idIn(reply))
			assert.Equal(t, 98+n, reply.num("id"))
		}
	})
}

func TestNormalPollMeetsTheTransportsChecks(t *testing.T) {
	for name, test := range map[string]struct {
		option server.StreamableHTTPOption
		status int
	}{
		"size":    {server.WithMaxRequestBodyBytes(200), http.StatusRequestEntityTooLarge},
		"version": {server.WithStreamableHTTPProtocolVersions(legacy), http.StatusBadRequest},
		"context function": {server.WithHTTPContextFunc(func(ctx context.Context, _ *http.Request) context.Context {
			return context.WithValue(ctx, tokenKey{}, "ann")
		}), http.StatusOK},
	} {
		bubble(t, name, func(t *testing.T) {
			var seen string
			hooks := &server.Hooks{}
			hooks.AddOnRequestInitialization(func(_ context.Context, _, message any) error {
				seen = string(message.(json.RawMessage))
				return nil
			})
			w := newTwoPaths(t, ownerByToken, server.WithHooks(hooks))
			poll := rawPoll(w.start(newPeer(t, modern).as("ann"), "sleep", ""))
			response := recordPost(newPeer(t, modern), w.tasks.Handler(server.NewStreamableHTTPServer(w.s, test.option)), poll)
			assert.Equal(t, test.status, response.Code, response.Body)
			assert.Equal(t, test.status == http.StatusOK, seen == poll, "hooks see the poll as it was sent")
		})
	}
}

// FuzzDirectPath sends any body with the headers of a poll, as the owner or not.
func FuzzDirectPath(f *testing.F) {
	f.Add(rawPoll("TASK"), false)
	for _, edit := range pollEdits {
		if len(edit.new) < 100 {
			f.Add(strings.Replace(rawPoll("TASK"), edit.old, edit.new, 1), true)
		}
	}
	f.Fuzz(func(t *testing.T, body string, asOwner bool) {
		synctest.Test(t, func(t *testing.T) {
			w, p := newTwoPaths(t), newPeer(t, modern).as("ann")
			id := w.start(p, "sleep", "")
			if !asOwner {
				p.as("bob")
			}
			p.header.Set(mcp.HeaderMethod, "tasks/get")
			p.header.Set(mcp.HeaderName, id)
			if reply, direct := w.compare(p, strings.ReplaceAll(body, "TASK", id)); direct {
				require.True(t, asOwner)
				require.Equal(t, id, idIn(reply))
			}
		})
	})
}
