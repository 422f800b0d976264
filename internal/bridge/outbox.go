package bridge

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	// keepTime is how long a frame waits for a stream that was cut to be resumed.
	keepTime = 5 * time.Minute
	// While more than maxKeptBytes are waiting, a frame waits only hurriedKeepTime.
	maxKeptBytes    = 256 << 20
	hurriedKeepTime = 10 * time.Second
	// maxReplayBytes bounds the frames kept after they were written once.
	maxReplayBytes = 64 << 20
	// expiredReply begins each placeholder, so that one which an event store has
	// kept past the end of this process still tells a client the truth.
	expiredReply = "this reply is no longer available; send the request again"
)

// An outbox holds frames while mcp-go carries placeholders for them. Nobody
// outside the process learns a placeholder, and each serves once, so tool output
// cannot be mistaken for one.
type outbox struct {
	// marker begins each of this process's placeholders.
	marker string

	mu          sync.Mutex
	parcels     map[string]*parcel
	replayBytes int
}

type parcel struct {
	wire.Frame
	expires time.Time
	// written, which may be nil, is raised when the frame has gone out.
	written async.Wakeup
	// then, which may be nil, is called at the same time.
	then   func()
	replay bool
}

// sent is called by the adapter that has written the parcel.
func (p *parcel) sent() {
	p.written.Raise()
	if p.then != nil {
		p.then()
	}
}

func newOutbox() outbox {
	return outbox{marker: expiredReply + " " + rand.Text(), parcels: map[string]*parcel{}}
}

// deposit returns the placeholder for a parcel. A caller that sets written waits
// for it and drops the parcel itself; any other expires.
func (o *outbox) deposit(p *parcel) string {
	placeholder := o.marker + rand.Text()
	if p.written == nil {
		p.expires = time.Now().Add(keepTime)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.parcels[placeholder] = p
	return placeholder
}

// replace reports whether it gave another frame to a placeholder that still waits.
func (o *outbox) replace(placeholder string, f wire.Frame) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.parcels[placeholder]
	if p == nil || p.replay {
		return false
	}
	p.Frame, p.expires = f, time.Now().Add(keepTime)
	return true
}

// lacks reports whether a placeholder's frame has been written or dropped.
func (o *outbox) lacks(placeholder string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.parcels[placeholder]
	return p == nil || p.replay
}

func (o *outbox) owns(s string) bool { return strings.HasPrefix(s, o.marker) }

// take returns the parcel of a placeholder, or nil if it has gone. With replay,
// for a stream that an event store records, it stays for a while.
func (o *outbox) take(placeholder string, replay bool) *parcel {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.parcels[placeholder]
	switch {
	case p == nil, p.replay:
	case replay && p.written == nil && o.replayBytes+p.cost() <= maxReplayBytes:
		p.replay = true
		o.replayBytes += p.cost()
	default:
		delete(o.parcels, placeholder)
	}
	return p
}

func (p *parcel) cost() int { return p.Size() + 512 }

// drop forgets a frame, unless it is kept for replay.
func (o *outbox) drop(placeholder string) { o.take(placeholder, false) }

func (o *outbox) expire() {
	now := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	size := 0
	for _, p := range o.parcels {
		size += p.cost()
	}
	if size > maxKeptBytes {
		now = now.Add(keepTime - hurriedKeepTime)
	}
	for placeholder, p := range o.parcels {
		if p.expires.IsZero() || p.expires.After(now) {
			continue
		}
		delete(o.parcels, placeholder)
		if p.replay {
			o.replayBytes -= p.cost()
		}
	}
}

// redeem returns what to send instead of a message, or nil if that is not a
// placeholder. A parcel with the zero frame means that nothing is sent.
func (o *outbox) redeem(message []byte, replay bool) *parcel {
	var carrier struct {
		ID     mcp.RequestId `json:"id"`
		Method string        `json:"method"`
		Error  struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.Unmarshal(message, &carrier) != nil {
		return nil
	}
	switch {
	case o.owns(carrier.Method):
		return o.redeemNotification(carrier.Method, replay)
	case carrier.Error.Code == mcp.INVALID_REQUEST && o.owns(carrier.Error.Message):
		return o.redeemReply(carrier.ID, carrier.Error.Message, replay)
	}
	return nil
}

func (o *outbox) redeemNotification(placeholder string, replay bool) *parcel {
	return cmp.Or(o.take(placeholder, replay), &parcel{})
}

func (o *outbox) redeemReply(id mcp.RequestId, placeholder string, replay bool) *parcel {
	if p := o.take(placeholder, replay); p != nil {
		return p
	}
	return &parcel{Frame: wire.Errorf(mcp.INTERNAL_ERROR, expiredReply).Frame(id.Value())}
}
