package bridge

import (
	"context"
	"sync"

	"github.com/mark3labs/mcp-go/server"
)

// sseStreams holds the context of each stream of the old SSE transport, by
// session. There mcp-go v1.6.0 lets a request outlive its session, and one that
// waits for the client to read would wait for ever.
type sseStreams struct{ bySession sync.Map }

func (s *sseStreams) opened(ctx context.Context, session server.ClientSession) {
	conn, _ := ctx.Value(scopeKey{}).(*Conn)
	if _, streamable := session.(server.SessionWithStreamableHTTPConfig); conn != nil && conn.Transport == ViaHTTP && !streamable {
		s.bySession.Store(session.SessionID(), ctx)
	}
}

func (s *sseStreams) closed(_ context.Context, session server.ClientSession) {
	s.bySession.Delete(session.SessionID())
}

// of returns the connection of a request's stream, or nil if it has none.
func (s *sseStreams) of(ctx context.Context) *Conn {
	if stream := s.contextOf(ctx); stream != nil {
		return ConnOf(stream)
	}
	return nil
}

func (s *sseStreams) contextOf(ctx context.Context) context.Context {
	if session := server.ClientSessionFromContext(ctx); session != nil && !OnStreamableHTTP(ctx) {
		if stream, ok := s.bySession.Load(session.SessionID()); ok {
			return stream.(context.Context)
		}
	}
	return nil
}
