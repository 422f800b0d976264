package mcptasks

import (
	"context"
	"net/http"
	"slices"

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

// mayGoDirectly reports whether mcp-go's checks of a poll's headers can be done without.
func mayGoDirectly(header http.Header) bool {
	return slices.Equal(header["Content-Type"], []string{"application/json"}) && header["Origin"] == nil
}

// answerDirectly answers a plain poll, unless the answer is an error.
func (m *Manager) answerDirectly(ctx context.Context, w http.ResponseWriter, poll *request) bool {
	reply, ok := m.directReply(ctx, poll)
	if ok {
		m.counters.requests.Add(1)
		writeReply(w, reply, true)
	}
	return ok
}

func (m *Manager) directReply(ctx context.Context, req *request) (reply frame, ok bool) {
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
