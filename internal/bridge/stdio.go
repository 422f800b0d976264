package bridge

import (
	"bufio"
	"context"
	"io"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// Stdio serves the bridge's server on two streams until in closes or ctx ends.
func Stdio(ctx context.Context, b *Bridge, in io.Reader, out io.Writer, opts ...server.StdioOption) error {
	stdio := server.NewStdioServer(b.Server)
	for _, opt := range opts {
		opt(stdio)
	}
	served, stop := context.WithCancel(context.Background())
	defer stop()
	input := &inputLines{conn: &Conn{Bridge: b, Transport: ViaStdio, Closing: ctx}, lines: bufio.NewReader(in), served: served}
	return stdio.Listen(input.conn.In(ctx), input, &rewriter{outbox: &b.outbox, w: out})
}

// inputLines is a stream of lines in which each answer to one of our questions has been
// turned into a request, and each call that may wait for long into a detour.
type inputLines struct {
	conn   *Conn
	served context.Context
	lines  *bufio.Reader
	line   []byte // what is left of the current one
	err    error
	// last is the detour of the line before, if it had one.
	last *detour
}

func (a *inputLines) Read(p []byte) (int, error) {
	if len(a.line) == 0 && a.last != nil { // a cancellation must not overtake its call
		async.Sleep(a.served, time.Second, a.last.filed)
		a.last = nil
	}
	if len(a.line) == 0 && a.err == nil {
		a.line, a.err = a.lines.ReadBytes('\n')
		if update := wire.AnswerAsUpdate(a.line); update != nil {
			a.line = slices.Concat(update, newline)
		} else if a.last = newDetour(a.conn, a.line); a.last != nil {
			a.line = slices.Concat(a.last.standIn, newline)
		}
	}
	if len(a.line) == 0 {
		a.conn.inputClosed.Store(true)
		return 0, a.err
	}
	n := copy(p, a.line)
	a.line = a.line[n:]
	return n, nil
}
