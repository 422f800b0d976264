package clientlink

import (
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/lazymap"
)

// pushes routes a server's notifications about tasks to those who wait for them.
// The link calls deliver on the transport's goroutine, and each follower receive.
type pushes struct {
	mu   sync.Mutex
	byID map[string][]chan mcp.NotificationParams
}

// deliver passes a task's state to those who wait for it. One who is far behind
// loses the oldest, so that the transport is never held up.
func (p *pushes) deliver(state mcp.NotificationParams) {
	id, _ := state.AdditionalFields["taskId"].(string)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, states := range p.byID[id] {
		if len(states) == cap(states) {
			select {
			case <-states:
			default:
			}
		}
		states <- state
	}
}

// receive returns the states that the server pushes of a task, until stop is called.
func (p *pushes) receive(id string) (states chan mcp.NotificationParams, stop func()) {
	states = make(chan mcp.NotificationParams, 16)
	p.mu.Lock()
	defer p.mu.Unlock()
	lazymap.Append(&p.byID, id, states)
	return states, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		lazymap.Remove(p.byID, id, states)
	}
}
