package scenarios

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	modern    = mcp.ProtocolVersion20260728
	legacy    = mcp.ProtocolVersion20251125
	extension = "io.modelcontextprotocol/tasks"
)

type obj = map[string]any

// A message is what a server sent, as it sent it.
type message struct {
	raw    string
	value  obj
	status int // of HTTP, if it was a whole response
}

// at returns the value at a path of keys and indexes, or nil.
func (m message) at(path ...any) any {
	var value any = m.value
	for _, step := range path {
		if i, ok := step.(int); ok {
			items, _ := value.([]any)
			if value = nil; i < len(items) {
				value = items[i]
			}
		} else {
			members, _ := value.(obj)
			value = members[step.(string)]
		}
	}
	return value
}

func (m message) str(path ...any) string { s, _ := m.at(path...).(string); return s }
func (m message) num(path ...any) int    { n, _ := m.at(path...).(float64); return int(n) }
func (m message) code() int              { return m.num("error", "code") }
func (m message) text() string           { return m.str("result", "content", 0, "text") }
func (m message) String() string         { return m.raw }

// A peer is a client that speaks raw JSON-RPC, and shares no code with ours.
type peer struct {
	t       *testing.T
	version string
	// caps are declared in each request, or in the handshake.
	caps obj
	// name is the one in its clientInfo.
	name   string
	header http.Header
	send   func(ctx context.Context, body []byte) error
	// inbox gets the server's notifications and requests.
	inbox chan message

	ids     atomic.Int64
	pending sync.Map // of chan message, by the JSON of the id
}

func newPeer(t *testing.T, version string) *peer {
	caps := obj{"elicitation": obj{}, "sampling": obj{}, "roots": obj{}, "extensions": obj{extension: obj{}}}
	return &peer{t: t, version: version, caps: caps, name: "peer", header: http.Header{}, inbox: make(chan message, 1000)}
}

// as gives the peer a bearer token.
func (p *peer) as(token string) *peer {
	p.header.Set("Authorization", "Bearer "+token)
	return p
}

// host makes the peer one without tasks that goes by a name.
func (p *peer) host(name string) *peer {
	p.name = name
	return p.without("extensions")
}

// without takes capabilities away.
func (p *peer) without(caps ...string) *peer {
	for _, name := range caps {
		delete(p.caps, name)
	}
	return p
}

func (p *peer) receive(data []byte, status int) {
	m := message{raw: string(bytes.TrimSpace(data)), status: status}
	var head struct{ ID json.RawMessage }
	if !assert.NoError(p.t, json.Unmarshal(data, &m.value), m.raw) || json.Unmarshal(data, &head) != nil {
		return
	}
	if reply, ok := p.pending.Load(string(head.ID)); ok && m.at("method") == nil {
		reply.(chan message) <- m
	} else {
		p.inbox <- m
	}
}

// peer returns a client of an era on a new Streamable HTTP endpoint.
func (w *world) peer(version string) *peer { return newPeer(w.t, version).over(w.http()) }

func marshal(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

func (p *peer) initialize() message {
	return p.do("initialize", obj{"protocolVersion": p.version, "capabilities": p.caps, "clientInfo": obj{"name": p.name, "version": "1"}})
}

func (p *peer) shakeHands() *peer {
	if p.version != modern {
		require.Zero(p.t, p.initialize().code())
		p.notify("notifications/initialized", obj{})
	}
	return p
}

// body is a request as the peer's era writes it.
func (p *peer) body(id json.RawMessage, method string, params obj) []byte {
	if params = maps.Clone(params); p.version == modern {
		meta := obj{mcp.MetaKeyProtocolVersion: modern, mcp.MetaKeyClientCapabilities: p.caps}
		if p.name != "peer" {
			meta[mcp.MetaKeyClientInfo] = obj{"name": p.name, "version": "1"}
		}
		own, _ := params["_meta"].(obj)
		maps.Copy(meta, own)
		params["_meta"] = meta
	}
	return marshal(obj{"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

// exchange sends a request, and returns where its reply will arrive.
func (p *peer) exchange(ctx context.Context, id json.RawMessage, body []byte) <-chan message {
	reply := make(chan message, 1)
	p.pending.Store(string(id), reply)
	go func() {
		if err := p.send(ctx, body); err != nil && ctx.Err() == nil {
			// Reported here, because a message without an error would read as a success.
			p.t.Errorf("the transport failed: %v", err)
			reply <- message{raw: err.Error()}
		}
	}()
	return reply
}

func (p *peer) begin(ctx context.Context, method string, params obj) <-chan message {
	id := json.RawMessage(strconv.FormatInt(p.ids.Add(1), 10))
	return p.exchange(ctx, id, p.body(id, method, params))
}

func (p *peer) wait(messages <-chan message) message {
	p.t.Helper()
	select {
	case m := <-messages:
		require.NotNil(p.t, m.value, "no reply: %s", m)
		return m
	case <-time.After(10 * time.Minute):
		require.FailNow(p.t, "the server sent nothing")
		return message{}
	}
}

func (p *peer) do(method string, params obj) message {
	p.t.Helper()
	return p.wait(p.begin(p.t.Context(), method, params))
}

func (p *peer) notify(method string, params obj) {
	p.t.Helper()
	body := bytes.Replace(p.body(nil, method, params), []byte(`"id":null,`), nil, 1)
	require.NoError(p.t, p.send(p.t.Context(), body))
}

// next skips to the server's next notification or request with a method.
func (p *peer) next(method string) message {
	p.t.Helper()
	for {
		if m := p.wait(p.inbox); m.str("method") == method {
			return m
		}
	}
}

// methodsReceived empties the inbox. A response that nobody awaited is "".
func (p *peer) methodsReceived() (methods []string) {
	for pass(0); len(p.inbox) > 0; {
		methods = append(methods, (<-p.inbox).str("method"))
	}
	return methods
}

// respond answers a server's request; member is "result" or "error".
func (p *peer) respond(request message, member string, value any) {
	p.t.Helper()
	require.NoError(p.t, p.send(p.t.Context(), marshal(obj{"jsonrpc": "2.0", "id": request.at("id"), member: value})))
}

// callParams are those of a call that asks for a task, in either era.
func (p *peer) callParams(tool string, args obj) obj {
	params := obj{"name": tool, "arguments": args}
	if p.version != modern {
		params["task"] = obj{}
	}
	return params
}

func (p *peer) call(tool string, args obj) message {
	p.t.Helper()
	return p.do("tools/call", p.callParams(tool, args))
}

func idIn(handle message) string {
	return handle.str("result", "taskId") + handle.str("result", "task", "taskId")
}

// start calls a tool and returns the ID of its task. The handle may overtake the handler, so start also lets
// that run as far as it can. It needs a bubble, in which no other goroutine lets time pass.
func (p *peer) start(tool string, args obj) string {
	p.t.Helper()
	handle := p.call(tool, args)
	require.NotEmpty(p.t, idIn(handle), handle.raw)
	pass(0)
	return idIn(handle)
}

func (p *peer) get(id string) message    { return p.do("tasks/get", obj{"taskId": id}) }
func (p *peer) cancel(id string) message { return p.do("tasks/cancel", obj{"taskId": id}) }
func (p *peer) status(id string) string  { return p.get(id).str("result", "status") }

func (p *peer) update(id string, responses any) message {
	return p.do("tasks/update", obj{"taskId": id, "inputResponses": responses})
}

func (p *peer) listen(ctx context.Context, ids ...string) <-chan message {
	return p.begin(ctx, "subscriptions/listen", obj{"notifications": obj{"taskIds": ids}})
}

// until polls for one of some statuses.
func (p *peer) until(id string, statuses ...string) message {
	p.t.Helper()
	var m message
	for range 600 {
		m = p.get(id)
		require.Zero(p.t, m.code(), m.raw)
		if slices.Contains(statuses, m.str("result", "status")) {
			return m
		}
		time.Sleep(100 * time.Millisecond)
	}
	require.FailNow(p.t, "the task never got there", "%v: %s", statuses, m)
	return m
}

// outcome waits for a task, and returns a message with its result or its error.
func (p *peer) outcome(id string) message {
	p.t.Helper()
	if p.version != modern {
		return p.do("tasks/result", obj{"taskId": id})
	}
	m := p.until(id, "completed", "failed", "cancelled")
	return message{raw: m.raw, value: m.at("result").(obj)}
}
