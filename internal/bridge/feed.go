package bridge

import (
	"slices"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// A session's queue holds inboxSize notifications, and for a client without a GET stream
// nothing leaves it until the next request. These keep room in it for statuses.
const (
	mergeProgressFrom = inboxSize / 10
	dropProgressFrom  = inboxSize / 4
	dropOthersFrom    = inboxSize * 3 / 4
)

// A Feed carries the notifications of a 2025-11-25 task to the session that made it.
// None goes before the task's handle. Progress is queued as a placeholder, so that it
// can be brought up to date or taken back. It may be used concurrently.
type Feed struct {
	outbox  *outbox
	session server.ClientSession

	mu sync.Mutex
	// early holds what was sent until open was set, when the handle had gone out.
	open  bool
	early []mcp.JSONRPCNotification
	// reports are the placeholders of the latest progress, and stopped is set once no
	// more is wanted.
	reports []string
	stopped bool
}

// NewFeed returns a feed that opens when the request's reply has been written.
func (r *Request) NewFeed(session server.ClientSession) *Feed {
	f := &Feed{outbox: &r.Conn.Bridge.outbox, session: session}
	r.replied = f.begin
	return f
}

func (f *Feed) begin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open = true
	for _, n := range f.early {
		offerNotification(f.session, n)
	}
	f.early = nil
}

// Send drops a notification that there is no room for; a poll makes up for it.
func (f *Feed) Send(n mcp.JSONRPCNotification) {
	f.mu.Lock()
	defer f.mu.Unlock()
	queued := len(f.early) + len(f.session.NotificationChannel())
	switch {
	case n.Method == wire.MethodProgress:
		f.report(wire.Call(nil, wire.MethodProgress, wire.Encode(n.Params)), queued)
	case queued < dropOthersFrom, queued < inboxSize && n.Method == wire.MethodLegacyStatus:
		f.offer(n)
	}
}

func (f *Feed) report(report wire.Frame, queued int) {
	merged := queued >= mergeProgressFrom && len(f.reports) > 0 && f.outbox.replace(f.reports[len(f.reports)-1], report)
	if merged || f.stopped || queued >= dropProgressFrom {
		return
	}
	placeholder := f.outbox.deposit(&parcel{Frame: report})
	f.reports = append(slices.DeleteFunc(f.reports, f.outbox.lacks), placeholder)
	f.offer(Notification(placeholder, nil))
}

func (f *Feed) offer(n mcp.JSONRPCNotification) {
	if f.open {
		offerNotification(f.session, n)
	} else {
		f.early = append(f.early, n)
	}
}

// StopProgress takes back the progress that the client has not been sent yet, and
// lets no more through.
func (f *Feed) StopProgress() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, placeholder := range f.reports {
		f.outbox.drop(placeholder)
	}
	f.reports, f.stopped = nil, true
}
