package mcptasks

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// WithDirectPolls lets the adapter answer polls by itself, which makes them
// several times cheaper. Use it only if the server authenticates in HTTP
// middleware outside the adapter.
//
// It covers a well-formed 2026-07-28 tasks/get with no Origin header, for a task
// that the caller owns, once the server's initialization hooks and the authorize
// function have allowed it. Any other request, and any that would fail, takes the
// normal path, where those functions run again.
//
// A direct poll skips all that is inside the adapter: middleware and routing
// there, and mcp-go's check of the Host header, its CORS headers, its limit on
// the body (a direct poll has at most 8 KiB), its restriction of protocol
// versions, and the function given to server.WithHTTPContextFunc.
func WithDirectPolls() HandlerOption {
	return func(a *httpAdapter) { a.direct = true }
}

const maxPollBytes = 8 << 10

// isPoll judges a request by its headers.
func isPoll(r *http.Request) bool {
	is := func(name, value string) bool { return len(r.Header[name]) == 1 && r.Header[name][0] == value }
	return r.Method == http.MethodPost && r.ContentLength > 0 && r.ContentLength <= maxPollBytes &&
		is(mcp.HeaderMethod, string(mcp.MethodTasksGet)) && is(mcp.HeaderProtocolVersion, mcp.ProtocolVersion20260728) &&
		is("Content-Type", "application/json") && r.Header["Origin"] == nil && r.Header["Last-Event-Id"] == nil &&
		(r.URL.RawQuery == "" || !r.URL.Query().Has("sessionId")) // the old SSE transport replies elsewhere
}

// answerPoll answers a poll, or else returns its body for the normal path.
func (m *Manager) answerPoll(w http.ResponseWriter, r *http.Request, via *exchange) (io.ReadCloser, bool) {
	body := make([]byte, r.ContentLength)
	n, err := io.ReadFull(r.Body, body)
	if err == nil {
		if reply, ok := m.directReply(r.Context(), via, body); ok {
			m.counters.requests.Add(1)
			writeReply(w, reply, true)
			return nil, true
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body[:n]), r.Body), r.Body}, false
}

func (m *Manager) directReply(ctx context.Context, via *exchange, body []byte) (reply frame, ok bool) {
	req, err := m.parseRequest(via, nil, body)
	if req.id = plainID(req.RawID); err != nil || req.id == nil || !isPlainPoll(req) {
		return frame{}, false
	}
	// A function of the user's may count on the context function; the normal path has it.
	defer func() { ok = recover() == nil && ok }()
	if m.owner != nil || m.authorize != nil || len(m.server.GetHooks().OnRequestInitialization) > 1 {
		ctx = m.server.WithContext(withServer{ctx, m.serverValues}, &server.InProcessSession{})
	}
	ctx, done := m.observed(ctx, req)
	reply.code = mcp.INTERNAL_ERROR
	defer func() { done(reply.code) }()
	reply = m.serve(ctx, req, m.getTask)
	return reply, reply.code == 0
}

// withServer is a context in which server.ServerFromContext works.
type withServer struct {
	context.Context
	values context.Context
}

func (c withServer) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	if s, ok := c.values.Value(key).(*server.MCPServer); ok {
		return s
	}
	return nil
}

// plainID returns a string or a small whole number as mcp-go would give it to
// hooks, and nil for any other id.
func plainID(raw []byte) any {
	if len(raw) > 0 && raw[0] == '"' && !bytes.ContainsFunc(raw, func(r rune) bool { return r > '~' }) {
		return text(raw)
	}
	if n, err := strconv.ParseUint(string(raw), 10, 53); err == nil {
		return float64(n)
	}
	return nil
}

// pollMembers are the members of a poll outside its _meta.
var pollMembers = [][]byte{
	[]byte(`"jsonrpc":`), []byte(`"id":`), []byte(`"method":`), []byte(`"params":`), []byte(`"taskId":`), []byte(`"_meta":`),
}

// isPlainPoll reports whether a decoded request is a poll with each of its
// members once, in the right case, and no other. Package json lets the rest pass,
// and mcp-go does not.
func isPlainPoll(req *request) bool {
	if req.JSONRPC != mcp.JSONRPC_VERSION || req.Method != mcp.MethodTasksGet || req.meta.version != mcp.ProtocolVersion20260728 {
		return false
	}
	outside := func(s []byte) int { return bytes.Count(req.message, s) - bytes.Count(req.Params.Meta, s) }
	for _, member := range pollMembers {
		if outside(member) != 1 {
			return false
		}
	}
	quote := []byte(`"`)
	const stringValues = 3 // of jsonrpc, method and taskId
	return outside([]byte(`\`)) == 0 && outside(quote) == 2*(len(pollMembers)+stringValues)+bytes.Count(req.RawID, quote)
}
