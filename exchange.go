package mcptasks

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// A transportKind is which adapter a request came by. A session ID cannot tell:
// on stateless HTTP it is whatever the client sent.
type transportKind string

const (
	viaHTTP      transportKind = "http"
	viaStdio     transportKind = "stdio"
	viaInProcess transportKind = "in-process"
)

// An exchange is what an adapter puts in the context of one HTTP request, or of
// all requests on a connection of another kind.
type exchange struct {
	m         *Manager
	transport transportKind
	header    http.Header
	// poll is a request that the adapter has decoded; see standInPoll.
	poll *request
	// arrived is set when a request reaches m's server.
	arrived atomic.Bool
	// reply is the placeholder of a Streamable HTTP request's reply.
	reply atomic.Pointer[string]
	// answering is the session of a request that stands for an answer.
	answering atomic.Pointer[server.ClientSession]
	// asked holds the ids of our requests that await the client's response.
	asked sync.Map
}

func (via *exchange) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, via)
}

// headerValue is [http.Header.Get] for a name that is already canonical.
func (via *exchange) headerValue(name string) string {
	if values := via.header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// modern reports whether the request's headers say 2026-07-28.
func (via *exchange) modern() bool {
	return via.headerValue(mcp.HeaderProtocolVersion) == mcp.ProtocolVersion20260728
}

// park leaves a reply for the adapter, and returns the error that stands for it.
func (via *exchange) park(ctx context.Context, reply frame) error {
	placeholder := via.m.outbox.park(reply, nil)
	if via.transport == viaHTTP && onStreamableHTTP(ctx) {
		via.reply.Store(&placeholder)
	}
	return errors.New(placeholder)
}

func onStreamableHTTP(ctx context.Context) bool {
	_, ok := server.ClientSessionFromContext(ctx).(server.SessionWithStreamableHTTPConfig)
	return ok
}

// sessionID returns the ID of a request's session, if it really has one.
// Stateless HTTP repeats any ID that a client sends, so there an ID counts only
// if this process issued it, or it has the unguessable form that mcp-go issues.
func sessionID(ctx context.Context) string {
	session := server.ClientSessionFromContext(ctx)
	if session == nil {
		return ""
	}
	id := session.SessionID()
	if id == "" || !onStreamableHTTP(ctx) || shookHands(session) {
		return id
	}
	if random, ok := strings.CutPrefix(id, "mcp-session-"); ok && uuid.Validate(random) == nil {
		return id
	}
	return ""
}

// post sends a frame along with the current request, without waiting for the
// client to read it.
func (m *Manager) post(ctx context.Context, f frame) bool {
	placeholder := m.outbox.park(f, nil)
	err := m.server.SendNotificationToClient(ctx, placeholder, nil)
	if err != nil {
		m.outbox.drop(placeholder)
	}
	return err == nil
}

// stream sends a frame on a session and waits until it has been written, so
// that a slow client holds up nothing but the caller.
func (m *Manager) stream(ctx context.Context, session server.ClientSession, f frame) error {
	written := newWakeup()
	placeholder := m.outbox.park(f, written)
	defer m.outbox.drop(placeholder)
	select {
	case session.NotificationChannel() <- notification(placeholder, nil):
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
