package clientlink

import (
	"context"
	"errors"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
)

// inFlight holds the requests that a server's notification may end: the link's
// subscriptions, and the questions of 2025-11-25 tasks. mcp-go's client heeds no
// such notification. Any goroutine may use it.
type inFlight struct {
	cancels sync.Map // of *context.CancelCauseFunc, by the request's id
}

// errWithdrawn is the cause of a request that the server itself has cancelled, so
// that nothing more is to be said about it.
var errWithdrawn = errors.New("the server cancelled the request")

// track returns a context for a request, which end can cancel until done is called.
func (f *inFlight) track(ctx context.Context, id mcp.RequestId) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	f.cancels.Store(id.String(), &cancel)
	return ctx, func() {
		f.cancels.CompareAndDelete(id.String(), &cancel) // a server may have used the id again
		cancel(nil)
	}
}

// end cancels the request with an id, if there is one.
func (f *inFlight) end(id any, cause error) {
	if cancel, ok := f.cancels.Load(mcp.NewRequestId(id).String()); ok {
		(*cancel.(*context.CancelCauseFunc))(cause)
	}
}
