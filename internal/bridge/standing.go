package bridge

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// standingStreams knows an HTTP adapter's streams that no reply ends: GET streams
// and subscriptions. It may be used concurrently.
type standingStreams struct {
	// managed ends when the manager has shut down.
	managed context.Context
	// closing holds, for each *http.Server, a context that ends with its Shutdown.
	closing sync.Map
	// bySession holds the *Conn of each session's GET stream.
	bySession sync.Map
	// waiting counts the calls and other requests whose replies a stream may have to carry.
	waiting async.Group
}

// open takes note of a stream that mcp-go has accepted, until its request ends.
// [http.Server.Shutdown] would wait for it for ever, so it is ended once that has begun
// and no request waits any more, or the manager has shut down.
func (s *standingStreams) open(r *http.Request, conn *Conn, end func()) {
	session := r.Header.Get(mcp.HeaderSessionID)
	if r.Method == http.MethodGet && session != "" {
		s.bySession.Store(session, conn)
	}
	stop := context.AfterFunc(conn.Closing, func() {
		ctx, cancel := async.EndingWith(r.Context(), s.managed)
		defer cancel()
		_ = s.waiting.Wait(ctx)
		time.AfterFunc(100*time.Millisecond, end) // the last replies may be on their way to it
	})
	context.AfterFunc(r.Context(), func() {
		stop()
		s.bySession.CompareAndDelete(session, conn)
	})
}

func (s *standingStreams) closingOf(web *http.Server) context.Context {
	if web == nil {
		return context.Background()
	}
	ctx, cancel := context.WithCancel(context.Background())
	known, loaded := s.closing.LoadOrStore(web, ctx)
	if loaded {
		cancel()
	} else {
		web.RegisterOnShutdown(cancel)
	}
	return known.(context.Context)
}

// Standing returns the connection by which the client of the current request can be
// reached after that has ended, or nil if this process has none.
func (c *Conn) Standing(ctx context.Context) *Conn {
	if c.Transport != ViaHTTP {
		return c
	}
	if stream := c.Bridge.streams.of(ctx); stream != nil {
		return stream
	}
	stream, _ := c.standing.bySession.Load(SessionID(ctx))
	conn, _ := stream.(*Conn)
	return conn
}

// Push sends a frame on a connection that [Conn.Standing] returned.
func (c *Conn) Push(ctx context.Context, f wire.Frame) bool {
	if c.Transport != ViaHTTP {
		return c.Post(ctx, f)
	}
	out := c.response.Load()
	return out != nil && out.insert(f)
}

// Answered forgets a request of ours, by whichever connection the client got it.
func (c *Conn) Answered(ctx context.Context, id string) {
	if standing := c.Standing(ctx); standing != nil {
		standing.Asked.Delete(id)
	}
}
