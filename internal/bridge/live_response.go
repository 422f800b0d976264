package bridge

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	// The reader of a request that waits is dropped if it does not take stallBytes within
	// the server's WriteTimeout, or, if there is none, a message within stallTime.
	stallBytes = 64 << 10
	stallTime  = 10 * time.Minute

	eventStream  = "text/event-stream"
	eventOpening = "event: message\ndata: "
)

// A liveResponse is the last stop of an HTTP response. mcp-go is silent until it has a
// message, so for a request that waits the liveResponse opens the event stream itself, and
// writes between mcp-go's events. (If mcp-go were made to open it, it would never
// again give that session a plain reply.) It may be used concurrently.
type liveResponse struct {
	w       http.ResponseWriter
	request *http.Request
	probe   *streamingProbe
	// flushes is whether w can, and wrapped whether middleware may hide that from mcp-go.
	// bypassed is set once it has been seen to.
	flushes, wrapped bool
	bypassed         atomic.Bool
	// waits is set once the request has begun to wait, and so has outgrown the
	// server's WriteTimeout.
	waits atomic.Bool

	writing async.Semaphore // held across each write, and guards the rest
	state   responseState
	// spare stands in for the header, once that has been sent early.
	spare http.Header
	// touched is set when the header is handed out, wrote by each write, and both
	// are cleared by a beat.
	touched, wrote bool
	// tail is the last two bytes written, which tell whether an event is complete.
	tail [2]byte
}

type responseState int

const (
	responseUnused     responseState = iota
	responsePlain                    // mcp-go's response is no event stream
	responseStreaming                // it is one, or may yet turn out to be
	responseConverting               // it is JSON, which goes out as the stream's last event
	responseClosed                   // nothing more may be written
)

func newLiveResponse(w http.ResponseWriter, r *http.Request, probe *streamingProbe, wrapped bool) *liveResponse {
	return &liveResponse{
		w: w, request: r, probe: probe, flushes: reaches[http.Flusher](w), wrapped: wrapped,
		writing: async.NewLock(), tail: [2]byte{'\n', '\n'},
	}
}

type deadlineSetter interface{ SetWriteDeadline(time.Time) error }

// reaches reports whether an [http.ResponseController] would find a T in w.
func reaches[T any](w http.ResponseWriter) bool {
	if _, ok := w.(T); ok {
		return true
	}
	wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
	return ok && reaches[T](wrapper.Unwrap())
}

// Unwrap serves [http.ResponseController].
func (o *liveResponse) Unwrap() http.ResponseWriter { return o.w }

func (o *liveResponse) Header() http.Header {
	o.writing.Take()
	defer o.writing.Release()
	if o.spare != nil {
		return o.spare
	}
	o.touched = o.waits.Load()
	return o.w.Header()
}

func (o *liveResponse) WriteHeader(status int) {
	o.writing.Take()
	defer o.writing.Release()
	switch {
	case o.spare != nil && isEventStream(o.spare):
	case o.spare != nil && strings.HasPrefix(o.spare.Get("Content-Type"), "application/json"):
		o.state = responseConverting
		_ = o.write([]byte(eventOpening)) // the next write fails too
	case o.spare != nil:
		o.state = responseClosed // it is too late for a status, and the client sees the stream end
	case o.state != responseUnused || status < http.StatusOK:
		o.w.WriteHeader(status)
	case isEventStream(o.w.Header()):
		o.openStream(status)
	default:
		o.state = responsePlain
		o.w.WriteHeader(status)
	}
}

func isEventStream(h http.Header) bool { return strings.HasPrefix(h.Get("Content-Type"), eventStream) }

func (o *liveResponse) openStream(status int) {
	o.state = responseStreaming
	o.w.Header().Set("X-Accel-Buffering", "no") // nginx and its like would hold events back
	o.w.WriteHeader(status)
}

func (o *liveResponse) Write(p []byte) (int, error) {
	o.writing.Take()
	defer o.writing.Release()
	n := len(p)
	switch {
	case o.state == responseClosed:
		return n, nil
	case o.state == responseConverting && bytes.Contains(p, newline):
		p = bytes.ReplaceAll(p, newline, nil) // in JSON it can only be white space
	}
	if err := o.write(p); err != nil {
		return 0, err
	}
	return n, nil
}

func (o *liveResponse) write(p []byte) error {
	o.wrote = true
	for _, b := range p[max(len(p)-2, 0):] {
		o.tail = [2]byte{o.tail[1], b}
	}
	size := math.MaxInt
	if o.waits.Load() && o.writeTimeout() > 0 {
		size = stallBytes
	}
	for chunk := range slices.Chunk(p, size) {
		if err := o.inTime(func() error { _, err := o.w.Write(chunk); return err }); err != nil {
			return err
		}
	}
	return nil
}

// flush is not Flush, because mcp-go must find a Flusher only where there is one.
func (o *liveResponse) flush() {
	o.writing.Take()
	defer o.writing.Release()
	_ = o.inTime(http.NewResponseController(o.w).Flush) // a write reports the same
}

// inTime gives one write of a waiting request a deadline of its own. There is none
// between writes, because HTTP/2 would enforce it even then.
func (o *liveResponse) inTime(write func() error) error {
	if o.waits.Load() {
		o.setDeadline(o.stallDeadline())
	}
	err := write()
	if o.waits.Load() && err == nil {
		o.setDeadline(time.Time{})
	}
	return err
}

func (o *liveResponse) stallDeadline() time.Time {
	return time.Now().Add(cmp.Or(o.writeTimeout(), stallTime))
}

func (o *liveResponse) writeTimeout() time.Duration {
	if web := webServerOf(o.request); web != nil {
		return max(web.WriteTimeout, 0)
	}
	return 0
}

func webServerOf(r *http.Request) *http.Server {
	web, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	return web
}

func (o *liveResponse) setDeadline(t time.Time) {
	_ = http.NewResponseController(o.w).SetWriteDeadline(t) // middleware may hide it, and then the server's stands
}

// takeOverDeadline frees the response from the server's WriteTimeout.
func (o *liveResponse) takeOverDeadline() {
	if o.waits.Swap(true) || !o.writing.TryTake() { // a write in progress does the same as it ends
		return
	}
	defer o.writing.Release()
	if o.state != responseClosed {
		o.setDeadline(time.Time{})
	}
}

// beat sends a sign of life if one is due, and returns when to call it again.
func (o *liveResponse) beat(ctx context.Context, meter *ProgressMeter) time.Duration {
	if !o.writing.TryTake() {
		return beatInterval / 16
	}
	defer o.writing.Release()
	switch {
	case ctx.Err() != nil:
	case o.state == responseUnused && o.touched: // someone may be writing to the header
		o.touched = false
		return beatInterval / 16
	case o.state == responseUnused && o.mayStream():
		o.openEarly()
	}
	if ctx.Err() != nil || !o.betweenEvents() {
		return beatInterval
	}
	var sign []byte
	if !o.wrote {
		sign = []byte(": waiting\n\n")
	}
	meter.repeat(ctx, func(f wire.Frame) { sign = eventOf(f) })
	o.wrote = false
	if sign != nil {
		o.send(sign)
	}
	return beatInterval
}

func (o *liveResponse) mayStream() bool {
	accepted := strings.Join(o.request.Header.Values("Accept"), ",")
	return o.flushes && strings.Contains(accepted, eventStream) && !o.probe.turnedOff(o.request)
}

// openEarly opens the event stream before mcp-go has said what its response is.
func (o *liveResponse) openEarly() {
	o.spare = o.w.Header().Clone()
	o.w.Header().Del("Content-Length")
	o.w.Header().Set("Content-Type", eventStream)
	o.w.Header().Set("Cache-Control", "no-cache")
	o.openStream(http.StatusOK)
}

// bypass sends a frame that mcp-go has not. It is called on the goroutine of the request,
// so nobody else is writing to the header.
func (o *liveResponse) bypass(f wire.Frame) error {
	o.writing.Take()
	if o.state == responseUnused {
		o.openEarly()
	}
	o.writing.Release()
	if !o.insert(f) {
		return ErrNotSent
	}
	o.bypassed.Store(true)
	return nil
}

func (o *liveResponse) betweenEvents() bool {
	return o.state == responseStreaming && o.tail[1] == '\n' && (o.tail[0] == '\n' || o.tail[0] == '\r')
}

func eventOf(f wire.Frame) []byte {
	return slices.Concat([]byte(eventOpening), f.Bytes(), newline, newline)
}

func (o *liveResponse) send(event []byte) bool {
	return o.write(event) == nil && o.inTime(http.NewResponseController(o.w).Flush) == nil
}

// insert sends a frame on an open stream, unless that stays busy for a second.
func (o *liveResponse) insert(f wire.Frame) bool {
	o.takeOverDeadline()
	if !o.writing.TakeWithin(o.request.Context(), time.Second) {
		return false
	}
	defer o.writing.Release()
	return o.betweenEvents() && o.send(eventOf(f))
}

// close ends the response. The server then sends what is left in its buffer.
func (o *liveResponse) close() {
	o.writing.Take()
	defer o.writing.Release()
	if o.state == responseConverting {
		_ = o.write([]byte("\n\n")) // fails only if the client has gone
	}
	o.state = responseClosed
	if o.waits.Load() {
		o.setDeadline(o.stallDeadline())
	}
}
