package bridge

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is mcptasks.WithDirectPolls.

const maxPollBytes = 8 << 10

// mayBeDirectPoll reports whether a request's headers are those of a 2026-07-28 poll, and need
// none of mcp-go's checks.
func mayBeDirectPoll(r *http.Request) bool {
	is := func(name, value string) bool { return slices.Equal(r.Header[name], []string{value}) }
	return r.Method == http.MethodPost && r.ContentLength > 0 && r.ContentLength <= maxPollBytes &&
		is(mcp.HeaderMethod, string(mcp.MethodTasksGet)) && is(mcp.HeaderProtocolVersion, mcp.ProtocolVersion20260728) &&
		is("Content-Type", "application/json") && r.Header["Origin"] == nil && r.Header["Last-Event-Id"] == nil &&
		!r.URL.Query().Has("sessionId") // the SSE transport replies elsewhere
}

// answerDirectly answers a poll without mcp-go, unless the answer would be an error.
func answerDirectly(ctx context.Context, w http.ResponseWriter, conn *Conn, body []byte) bool {
	var poll struct {
		Request
		JSONRPC string `json:"jsonrpc"`
		ID      any    `json:"id"`
	}
	if json.Unmarshal(body, &poll) != nil || poll.JSONRPC != mcp.JSONRPC_VERSION || poll.Method != mcp.MethodTasksGet {
		return false
	}
	req, b := &poll.Request, conn.Bridge
	req.ID, req.Meta, req.Conn, req.message, req.direct = poll.ID, wire.DecodeMeta(req.Params.Meta), conn, body, true
	_, named := poll.ID.(string)
	if _, numbered := poll.ID.(float64); !named && !numbered || req.Meta.Version != mcp.ProtocolVersion20260728 {
		return false
	}
	reply, ok := b.Handler.ServePoll(b.Server.WithContext(withServer{ctx, b.values}, &server.InProcessSession{}), req)
	if ok {
		writeReply(w, reply, true)
	}
	return ok
}

// withServer is a context in which server.ServerFromContext works.
type withServer struct {
	context.Context
	values context.Context
}

func (c withServer) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	if s, ok := c.values.Value(key).(*server.MCPServer); ok {
		return s
	}
	return nil
}
