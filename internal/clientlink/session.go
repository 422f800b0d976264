package clientlink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A clientSession remembers how a 2025-11-25 HTTP session began, so that a wait can
// begin another when the server forgets it, as one that restarts may. It repeats the
// handshake beneath mcp-go's client, whose Initialize is not safe beside other calls.
type clientSession struct {
	conn transport.Interface
	// current is nil while there has been no session. It stands for the session, too.
	current atomic.Pointer[handshake]
	// renewing lets only one of the requests that found the session gone renew it.
	renewing async.Semaphore
}

// A handshake is an initialize request, and the protocol version that it led to.
type handshake struct {
	request transport.JSONRPCRequest
	version string
	// ids are those of the sessions before, and last of this one.
	ids []string
}

// begin sends an initialize request, and remembers it if it begins a session.
func (s *clientSession) begin(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	response, err := s.conn.SendRequest(ctx, request)
	var result mcp.InitializeResult
	if err == nil && response != nil && json.Unmarshal(response.Result, &result) == nil && s.conn.GetSessionId() != "" {
		next := &handshake{request: request, version: result.ProtocolVersion}
		if last := s.current.Load(); last != nil {
			next.ids = slices.Clone(last.ids[max(len(last.ids)-wire.MaxFormerSessions, 0):])
		}
		next.ids = append(next.ids, s.conn.GetSessionId())
		s.current.Store(next)
	}
	return response, err
}

// claim returns header with the former sessions in it, to which a task may belong.
func (s *clientSession) claim(header http.Header) http.Header {
	if current := s.current.Load(); current != nil && len(current.ids) > 1 {
		header.Set(wire.HeaderFormerSession, strings.Join(current.ids[:len(current.ids)-1], ", "))
	}
	return header
}

// renew replaces a session that has ended, unless another request has done so.
func (s *clientSession) renew(ctx context.Context, ended *handshake) error {
	if !s.renewing.TakeUnless(ctx) {
		return ctx.Err()
	}
	defer s.renewing.Release()
	if s.current.Load() != ended {
		return nil
	}
	request := ended.request
	request.ID = newRequestID()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := s.begin(ctx, request)
	switch current := s.current.Load(); {
	case err != nil:
	case response != nil && response.Error != nil:
		err = errors.New(response.Error.Message) // without its code, which is not about the task
	case current.version != ended.version:
		err = fmt.Errorf("%w: the server now speaks %s", transport.ErrSessionTerminated, wire.Clip(current.version, wire.MaxNameBytes))
	default:
		err = s.conn.SendNotification(ctx, bridge.Notification(string(mcp.MethodNotificationInitialized), nil))
	}
	if err != nil {
		return transport.NewError(fmt.Errorf("begin a new session: %w", err))
	}
	return nil
}
