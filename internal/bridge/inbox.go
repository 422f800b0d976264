package bridge

import (
	"context"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
)

// inboxSize is that of mcp-go's own sessions.
const inboxSize = 100

// An inbox is the channel on which mcp-go sends a [Session]'s notifications. It is made with the
// first of them, and so is the goroutine that reads it, so that a quiet task has neither.
type inbox struct {
	open    sync.Once
	queue   chan mcp.JSONRPCNotification
	closing chan struct{}
	reader  async.Group
}

// channel returns the way to an attempt. If that is nil, nobody reads it.
func (b *inbox) channel(to Attempt) chan<- mcp.JSONRPCNotification {
	b.open.Do(func() {
		b.queue = make(chan mcp.JSONRPCNotification, inboxSize)
		if to != nil {
			b.reader.Go(func() { b.read(to) })
		}
	})
	return b.queue
}

func (b *inbox) read(to Attempt) {
	for {
		select {
		case n := <-b.queue:
			to.Notify(n)
		case <-b.closing:
			for range len(b.queue) {
				to.Notify(<-b.queue)
			}
			return
		}
	}
}

func (b *inbox) close() {
	close(b.closing)
	_ = b.reader.Wait(context.Background()) // it fails only if its context ends
}
