package serve

import (
	"fmt"
	"sync"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
)

// waitingRequests counts each owner's requests that stay open for a task in this process;
// see mcptasks.Limits. It may be used concurrently.
type waitingRequests struct {
	limit int

	mu      sync.Mutex
	byOwner map[string]int
}

// enter counts a request until leave is called, or refuses it. One that is entitled
// is counted but never refused. Anonymous callers cannot be told apart, and one of
// them could shut out all, so they are not counted.
func (w *waitingRequests) enter(owner string, entitled bool) (leave func(), err error) {
	if owner == "" {
		return func() {}, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byOwner[owner] >= w.limit && !entitled {
		return nil, fmt.Errorf("%w: %d open subscriptions and waiting requests per owner", driver.ErrLimit, w.limit)
	}
	lazymap.Add(&w.byOwner, owner, 1)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		lazymap.Add(&w.byOwner, owner, -1)
	}, nil
}
