package mcptasks

import (
	"context"
	"io"
	"net/http"
	"os"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/bridge"
)

// A HandlerOption configures the HTTP adapter; see [Manager.Handler].
type HandlerOption func(*handlerConfig)

type handlerConfig struct{ direct bool }

// Handler is the adapter for HTTP. Next is mcp-go's Streamable HTTP server or its
// SSE server, with or without middleware around it. Both endpoints of an SSE
// server need the adapter. Compression belongs outside it: middleware inside is
// not shown Accept-Encoding.
//
// A request that waits is kept alive, and outlasts the WriteTimeout of its server, which then
// bounds each write. Requests and streams that only wait are ended when [http.Server.Shutdown] is
// called.
//
// Handler calls [Manager.Start].
func (m *Manager) Handler(next http.Handler, opts ...HandlerOption) http.Handler {
	m.Start()
	var c handlerConfig
	for _, opt := range opts {
		opt(&c)
	}
	return bridge.HTTP(m.repo.Life.Alive, m.bridge, next, c.direct)
}

// WithDirectPolls lets the adapter answer polls by itself, which makes them
// cheaper. Use it only if the server authenticates in HTTP middleware outside the
// adapter.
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
	return func(c *handlerConfig) { c.direct = true }
}

// ServeStdio is the adapter for stdio, and takes the place of
// [server.ServeStdio]: it serves s until standard input closes or SIGTERM or
// SIGINT arrives. Call [Manager.Shutdown] when it returns.
//
// Hosts kill a server soon after they signal it. So signals stay caught during that
// Shutdown, and it stops waiting for tasks at the second one, or 1.5 s after the first.
func (m *Manager) ServeStdio(s *server.MCPServer, opts ...server.StdioOption) error {
	in, out := os.Stdin, os.Stdout
	return bridge.UntilSignal(m.repo.Life, func(ctx context.Context) error { return m.ListenStdio(ctx, s, in, out, opts...) })
}

// ListenStdio is like [Manager.ServeStdio] on other streams, and ends with ctx
// instead of a signal. It takes the place of [server.StdioServer.Listen].
func (m *Manager) ListenStdio(ctx context.Context, s *server.MCPServer, in io.Reader, out io.Writer, opts ...server.StdioOption) error {
	if s == nil || s != m.bridge.Server {
		return bridge.ErrWrongServer
	}
	m.Start()
	return bridge.Stdio(ctx, m.bridge, in, out, opts...)
}

// InProcess is the adapter for a client in the same process, and takes the place
// of [transport.NewInProcessTransport]. Each transport is a session of its own.
// The server's questions reach the handlers that the client was built with.
//
// InProcess calls [Manager.Start]. It panics if s was not built with [WithTasks]
// and this manager.
func (m *Manager) InProcess(s *server.MCPServer) transport.Interface {
	if s == nil || s != m.bridge.Server {
		panic(bridge.ErrWrongServer)
	}
	m.Start()
	return bridge.InProcess(m.bridge)
}
