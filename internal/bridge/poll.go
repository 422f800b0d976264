package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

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
	poll := membersOf(body, "jsonrpc", "id", "method", "params")
	params := membersOf(poll["params"], "taskId", "_meta")
	req, b := &Request{
		Method: mcp.MethodTasksGet, Params: wire.Params{TaskID: params["taskId"]},
		ID: plainID(poll["id"]), Meta: wire.DecodeMeta(params["_meta"]), Conn: conn, message: body, direct: true,
	}, conn.Bridge
	if wire.Text(poll["jsonrpc"]) != mcp.JSONRPC_VERSION || wire.Text(poll["method"]) != string(req.Method) ||
		req.ID == nil || req.Meta.Version != mcp.ProtocolVersion20260728 {
		return false
	}
	reply, ok := b.Handler.ServePoll(b.Server.WithContext(withServer{ctx, b.values}, &server.InProcessSession{}), req)
	if ok {
		writeReply(w, reply, true)
	}
	return ok
}

// membersOf returns those of a JSON object if each has one of the names, once, so that mcp-go would
// read it the same. Otherwise it returns nil.
func membersOf(object []byte, names ...string) map[string]json.RawMessage {
	members, decoder := map[string]json.RawMessage{}, json.NewDecoder(bytes.NewReader(object))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid(object) {
		return nil
	}
	for decoder.More() {
		token, _ := decoder.Token() // the JSON is valid
		name, _ := token.(string)
		var value json.RawMessage
		if decoder.Decode(&value) != nil || members[name] != nil || !slices.Contains(names, name) {
			return nil
		}
		members[name] = value
	}
	return members
}

// plainID returns an id as mcp-go would give it to hooks, or nil unless it is a string or a whole
// number that a float64 holds.
func plainID(id json.RawMessage) any {
	if n, err := strconv.ParseUint(string(id), 10, 53); err == nil {
		return float64(n)
	}
	if bytes.HasPrefix(id, []byte(`"`)) {
		return wire.Text(id)
	}
	return nil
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
