package mcptasks

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/mark3labs/mcp-go/server"
)

// ServeStdio is the adapter for stdio, and takes the place of
// [server.ServeStdio]: it serves s until standard input closes or SIGTERM or
// SIGINT arrives. Call [Manager.Shutdown] when it returns.
func (m *Manager) ServeStdio(s *server.MCPServer, opts ...server.StdioOption) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return m.ListenStdio(ctx, s, os.Stdin, os.Stdout, opts...)
}

// ListenStdio is like [Manager.ServeStdio] on other streams, and ends with ctx
// instead of a signal. It takes the place of [server.StdioServer.Listen].
func (m *Manager) ListenStdio(ctx context.Context, s *server.MCPServer, in io.Reader, out io.Writer, opts ...server.StdioOption) error {
	if err := m.checkServer(s); err != nil {
		return err
	}
	m.Start()
	stdio := server.NewStdioServer(s)
	for _, opt := range opts {
		opt(stdio)
	}
	via := &exchange{m: m, transport: viaStdio}
	return stdio.Listen(via.in(ctx), &answerLines{lines: bufio.NewReader(in)}, &rewriter{outbox: &m.outbox, w: out})
}

// answerLines is a stream of lines in which each answer to one of our questions
// has been turned into a request.
type answerLines struct {
	lines *bufio.Reader
	line  []byte // what is left of the current one
	err   error
}

func (a *answerLines) Read(p []byte) (int, error) {
	if len(a.line) == 0 && a.err == nil {
		a.line, a.err = a.lines.ReadBytes('\n')
		if update := answerAsUpdate(a.line); update != nil {
			a.line = slices.Concat(update, newline)
		}
	}
	if len(a.line) == 0 {
		return 0, a.err
	}
	n := copy(p, a.line)
	a.line = a.line[n:]
	return n, nil
}
