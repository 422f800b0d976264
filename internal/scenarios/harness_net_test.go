package scenarios

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

// site is the address of every test server. Nothing is dialled: connections are
// pipes, which work in fake time.
const site = "http://localhost"

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { l.once.Do(func() { close(l.closed) }); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// serve runs a real HTTP server, and returns a client for which it is at site.
func serve(t *testing.T, handler http.Handler) *http.Client {
	return serveOn(t, &http.Server{Handler: handler})
}

func serveOn(t *testing.T, web *http.Server) *http.Client {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	web.ErrorLog = log.New(io.Discard, "", 0)
	go func() { _ = web.Serve(listener) }()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		select {
		case listener.conns <- far:
			return near, nil
		case <-listener.closed:
			return nil, net.ErrClosed
		}
	}}
	t.Cleanup(func() {
		_ = listener.Close()
		_ = web.Close()
		transport.CloseIdleConnections()
	})
	return &http.Client{Transport: transport}
}

// http serves the world on Streamable HTTP.
func (w *world) http(options ...server.StreamableHTTPOption) *http.Client {
	return serve(w.t, authenticate(w.tasks.Handler(server.NewStreamableHTTPServer(w.s, options...))))
}

// stdioIsGlobal reports whether all of mcp-go's stdio servers share one session,
// as in v1.6.0. Its channel belongs to no bubble, so fake time would stand still.
var stdioIsGlobal = func() bool {
	sessions := map[server.ClientSession]bool{}
	hooks := &server.Hooks{}
	hooks.AddOnRegisterSession(func(_ context.Context, session server.ClientSession) { sessions[session] = true })
	for range 2 {
		s := server.NewStdioServer(server.NewMCPServer("probe", "1", server.WithHooks(hooks)))
		_ = s.Listen(context.Background(), strings.NewReader(""), io.Discard)
	}
	return len(sessions) == 1
}()

// stdio serves the world on pipes, and returns the client's ends.
func (w *world) stdio(options ...server.StdioOption) (io.Reader, io.WriteCloser) {
	if stdioIsGlobal {
		w.t.Skip("this version of mcp-go cannot serve stdio in fake time")
	}
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		options = append(options, server.WithErrorLogger(log.New(w.log, "", 0)))
		_ = w.tasks.ListenStdio(context.Background(), w.s, serverIn, serverOut, options...)
	}()
	w.t.Cleanup(func() {
		_ = clientOut.Close()
		_ = serverOut.Close()
		<-done
	})
	return clientIn, clientOut
}

type tokenKey struct{}

// authenticate puts a bearer token of the form NAME.SCOPE in the context.
func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tokenKey{}, token)))
	})
}

func tokenOf(ctx context.Context) (name, scope string) {
	token, _ := ctx.Value(tokenKey{}).(string)
	name, scope, _ = strings.Cut(token, ".")
	return name, scope
}

// ownerByToken makes the NAME of a bearer token the owner.
var ownerByToken = mcptasks.WithOwner(func(ctx context.Context) (string, error) {
	name, _ := tokenOf(ctx)
	return name, nil
})
