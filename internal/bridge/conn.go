package bridge

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A Transport is which adapter a request came by. A session ID cannot tell: on
// stateless HTTP it is whatever the client sent. The names are part of stored owners.
type Transport string

// The transports.
const (
	ViaHTTP      Transport = "http"
	ViaStdio     Transport = "stdio"
	ViaInProcess Transport = "in-process"
)

// A Conn is the way back to a client. An adapter puts one in the context of each
// HTTP request, or of all requests on a connection of another kind. It may be used
// concurrently.
type Conn struct {
	Bridge    *Bridge
	Transport Transport
	Header    http.Header
	// Closing ends when the HTTP server of the request begins to shut down, or the stdio server is told to stop.
	Closing context.Context
	// Asked holds the ids of our requests that await the client's response.
	Asked sync.Map

	// response and standing are set on HTTP, and inputClosed on stdio. The response goes when its
	// request ends, since a task's context keeps the Conn.
	response    atomic.Pointer[liveResponse]
	standing    *standingStreams
	inputClosed atomic.Bool
	// detours holds the stdio calls that are on their way round mcp-go's workers, by id.
	detours sync.Map
	// arrived is set when a request reaches the bridge's server.
	arrived atomic.Bool
	// reply is the placeholder of a Streamable HTTP request's reply.
	reply atomic.Pointer[string]
	// answering is the session of a request that stands for an answer.
	answering atomic.Pointer[server.ClientSession]
}

// In returns ctx as that of a request which came by c.
func (c *Conn) In(ctx context.Context) context.Context { return context.WithValue(ctx, scopeKey{}, c) }

// A CloseReason says why all requests on a connection have had their contexts ended,
// which is not the same as a client cancelling one. Their replies are still sent.
type CloseReason int

// The reasons.
const (
	NotClosed     CloseReason = iota
	InputClosed               // the host has closed the server's input
	ServerStopped             // a signal has come, or the context of the server has ended
)

// CloseReason returns why the connection is ending, if it is.
func (c *Conn) CloseReason() CloseReason {
	switch {
	case c.Transport == ViaStdio && c.Closing.Err() != nil:
		return ServerStopped
	case c.inputClosed.Load():
		return InputClosed
	}
	return NotClosed
}

// modern reports whether the request's headers say 2026-07-28.
func (c *Conn) modern() bool {
	return c.Header.Get(mcp.HeaderProtocolVersion) == mcp.ProtocolVersion20260728
}

// deposit leaves a reply for the adapter, and returns the error that stands for it.
func (c *Conn) deposit(ctx context.Context, reply wire.Frame, then func()) error {
	placeholder := c.Bridge.outbox.deposit(&parcel{Frame: reply, then: then})
	if c.Transport == ViaHTTP && OnStreamableHTTP(ctx) {
		c.reply.Store(&placeholder)
	}
	return errors.New(placeholder)
}

// Post sends a frame along with the current request, without waiting for the
// client to read it.
func (c *Conn) Post(ctx context.Context, f wire.Frame) bool {
	placeholder := c.Bridge.outbox.deposit(&parcel{Frame: f})
	err := c.Bridge.Server.SendNotificationToClient(ctx, placeholder, nil)
	if err != nil {
		c.Bridge.outbox.drop(placeholder)
	}
	return err == nil
}

// Why a request was not sent to a client. The first may pass.
var (
	ErrNotSent      = errors.New("the client is not taking messages")
	ErrCannotStream = errors.New("this connection cannot carry a question, because HTTP middleware wraps its " +
		"ResponseWriter without a Flush or an Unwrap method")
)

// Ask is Post for a request, which mcp-go would drop in silence if it could not stream.
// Middleware inside the adapter may keep it from that unbeknown to us, so a request that
// has not left after a second goes out past mcp-go.
func (c *Conn) Ask(ctx context.Context, f wire.Frame) error {
	out := c.response.Load()
	if out == nil || !OnStreamableHTTP(ctx) || out.flushes && !out.wrapped {
		if !c.Post(ctx, f) {
			return ErrNotSent
		}
		return nil
	}
	if !out.flushes {
		return ErrCannotStream
	}
	if !out.bypassed.Load() {
		written := async.NewWakeup()
		placeholder := c.Bridge.outbox.deposit(&parcel{Frame: f, written: written})
		if c.Bridge.Server.SendNotificationToClient(ctx, placeholder, nil) == nil {
			async.Sleep(ctx, time.Second, written)
		}
		if c.Bridge.outbox.take(placeholder, false) == nil {
			return nil
		}
	}
	return out.bypass(f)
}

// Waiting counts the current request as one whose reply may need a standing stream,
// until done is called.
func (c *Conn) Waiting() (done func()) {
	if c.standing == nil {
		return func() {}
	}
	c.standing.waiting.Enter()
	return c.standing.waiting.Leave
}

// TimeLeft returns how long the server itself lets the current request stay open.
func (c *Conn) TimeLeft(ctx context.Context) time.Duration {
	left := time.Duration(math.MaxInt64)
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	out := c.response.Load()
	if out == nil || !OnStreamableHTTP(ctx) {
		return left
	}
	if timeout := out.writeTimeout(); timeout > 0 && !reaches[deadlineSetter](out.w) {
		left = min(left, timeout)
	}
	return left
}

// ShowsLife reports whether KeepAlive can send anything for the current request.
func (c *Conn) ShowsLife(ctx context.Context) bool {
	out := c.response.Load()
	return out == nil || !OnStreamableHTTP(ctx) || out.mayStream()
}

// Stream sends a frame on the current request's session and waits until it has
// been written, so that a slow client holds up nothing but the caller.
func (c *Conn) Stream(ctx context.Context, f wire.Frame) error {
	written := async.NewWakeup()
	placeholder := c.Bridge.outbox.deposit(&parcel{Frame: f, written: written})
	defer c.Bridge.outbox.drop(placeholder)
	select {
	case server.ClientSessionFromContext(ctx).NotificationChannel() <- Notification(placeholder, nil):
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-written:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// OnStreamableHTTP reports whether a request came that way, so that what is sent with it goes by a stream that ends with it.
func OnStreamableHTTP(ctx context.Context) bool {
	_, ok := server.ClientSessionFromContext(ctx).(server.SessionWithStreamableHTTPConfig)
	return ok
}

// SessionID returns the ID of a request's session, if it really has one.
// Stateless HTTP repeats any ID that a client sends, so there an ID counts only
// if this process issued it, or it has the unguessable form that mcp-go issues.
func SessionID(ctx context.Context) string {
	session := server.ClientSessionFromContext(ctx)
	if session == nil {
		return ""
	}
	id := session.SessionID()
	if id == "" || !OnStreamableHTTP(ctx) || shookHands(session) {
		return id
	}
	if random, ok := strings.CutPrefix(id, "mcp-session-"); ok && uuid.Validate(random) == nil {
		return id
	}
	return ""
}

// ReadySession returns a request's session, ready for notifications. For a
// 2026-07-28 request mcp-go would make it so only after our hook.
func ReadySession(ctx context.Context) server.ClientSession {
	session := server.ClientSessionFromContext(ctx)
	if session != nil && !session.Initialized() {
		session.Initialize()
	}
	return session
}

// Notification is one as mcp-go's sessions take them.
func Notification(method string, fields map[string]any) mcp.JSONRPCNotification {
	return mcp.JSONRPCNotification{
		JSONRPC:      mcp.JSONRPC_VERSION,
		Notification: mcp.Notification{Method: method, Params: mcp.NotificationParams{AdditionalFields: fields}},
	}
}

// ProgressNotification reports progress as a handler of mcp-go's would.
func ProgressNotification(token mcp.ProgressToken, done, total float64, message string) mcp.JSONRPCNotification {
	fields := map[string]any{"progressToken": token, "progress": wire.Finite(done)}
	if wire.Finite(total) != 0 {
		fields["total"] = total
	}
	if message != "" {
		fields["message"] = message
	}
	return Notification(wire.MethodProgress, fields)
}

// offerNotification drops a notification that the session has no room for; a poll makes up for it.
func offerNotification(session server.ClientSession, n mcp.JSONRPCNotification) {
	select {
	case session.NotificationChannel() <- n:
	default:
	}
}
