package mcptasks

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// A request is a message that may concern tasks. Its params are decoded as they
// are needed, so that each fault has an error of its own.
type request struct {
	JSONRPC string          `json:"jsonrpc"`
	RawID   json.RawMessage `json:"id"`
	Method  mcp.MCPMethod   `json:"method"`
	Params  struct {
		Meta           json.RawMessage `json:"_meta"`
		TaskID         json.RawMessage `json:"taskId"`
		InputResponses json.RawMessage `json:"inputResponses"`
		Cursor         json.RawMessage `json:"cursor"`
		Name           json.RawMessage `json:"name"`
		Task           json.RawMessage `json:"task"`
		RequestState   json.RawMessage `json:"requestState"`
		Notifications  json.RawMessage `json:"notifications"`
	} `json:"params"`

	id      any // as mcp-go decoded it
	message json.RawMessage
	meta    *requestMeta
	via     *exchange
}

func (m *Manager) parseRequest(via *exchange, id any, message json.RawMessage) *request {
	if via.poll != nil && string(message) == standInPoll {
		return via.poll
	}
	req := &request{id: id, message: message, via: via}
	_ = json.Unmarshal(message, req) // mcp-go has found it valid; params that is no object stays empty
	req.meta = m.metas.get(req.Params.Meta, decodeMeta)
	return req
}

// text decodes a member that should be a string, and is otherwise empty.
func text(member json.RawMessage) string {
	if n := len(member); n >= 2 && member[0] == '"' && bytes.IndexByte(member, '\\') < 0 {
		return string(member[1 : n-1])
	}
	var s string
	_ = json.Unmarshal(member, &s)
	return s
}

func (r *request) taskID() (string, error) {
	id := text(r.Params.TaskID)
	if id == "" || len(id) > maxNameBytes {
		return "", invalidParams("taskId must be a string of 1 to %d bytes", maxNameBytes)
	}
	return id, nil
}

// innerParams returns the params without task, which would make mcp-go use a
// task of its own.
func (r *request) innerParams() json.RawMessage {
	var whole struct {
		Params json.RawMessage `json:"params"`
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(r.message, &whole) // it has been decoded once
	if r.Params.Task == nil || json.Unmarshal(whole.Params, &members) != nil {
		return whole.Params
	}
	delete(members, "task")
	return encode(members)
}

// client returns what the request, or else its session, says of the client.
func (r *request) client(ctx context.Context) clientFacts {
	if r.meta.modern {
		return clientFacts{Version: r.meta.version, Capabilities: r.meta.capabilities, Tasks: r.meta.declares}
	}
	client := legacyClient(ctx)
	client.Tasks = present(r.Params.Task) && (client.Version == "" || client.Version >= mcp.ProtocolVersion20251125)
	return client
}

func legacyClient(ctx context.Context) clientFacts {
	session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo)
	if !ok || !shookHands(session) {
		return clientFacts{}
	}
	capabilities := session.GetClientCapabilities()
	return clientFacts{Version: server.RequestProtocolVersion(ctx), Info: session.GetClientInfo(), Capabilities: &capabilities}
}

// shookHands reports whether this process saw the session's initialize request.
func shookHands(session server.ClientSession) bool {
	versioned, ok := session.(server.SessionWithProtocolVersion)
	return ok && versioned.ProtocolVersion() != ""
}

// checkEnvelope makes the checks of a 2026-07-28 request that mcp-go would make
// after our hook.
func (r *request) checkEnvelope(ctx context.Context) error {
	switch {
	case !r.meta.modern:
		return nil
	case r.meta.capabilities == nil:
		return invalidParams("missing or invalid _meta field %s", mcp.MetaKeyClientCapabilities)
	case !mcp.IsValidProtocolVersion(r.meta.version):
		unsupported := mcp.UnsupportedProtocolVersionError{
			Version: r.meta.version, Supported: server.SupportedProtocolVersionsFromContext(ctx),
		}
		return &rpcError{details: unsupported.JSONRPCError().Error}
	case !r.routed():
		return nil
	}
	name := func() (string, bool) { return text(r.Params.Name), true }
	if err := mcp.ValidateStandardHeadersFunc(r.via.headerValue, r.meta.version, r.Method, name); err != nil {
		return newRPCError(mcp.HEADER_MISMATCH, "%v", err)
	}
	return nil
}

// routed reports whether the request must repeat parts of its body in headers.
func (r *request) routed() bool {
	return r.meta.modern && r.via.headerValue(mcp.HeaderProtocolVersion) != ""
}

// target returns the ID of the task that a tasks/* request is about.
func (r *request) target() (string, error) {
	if r.meta.modern && !r.meta.declares {
		return "", errExtensionRequired
	}
	id, err := r.taskID()
	if err != nil || !r.routed() {
		return id, err
	}
	if name, ok := mcp.DecodeHeaderValue(r.via.headerValue(mcp.HeaderName)); !ok || name != id {
		return "", newRPCError(mcp.HEADER_MISMATCH, "header mismatch: %s must equal params.taskId", mcp.HeaderName)
	}
	return id, nil
}

// A requestMeta is what we need of a request's _meta. It is shared and read-only.
type requestMeta struct {
	version      string
	modern       bool
	capabilities *mcp.ClientCapabilities
	declares     bool            // the extension
	token        json.RawMessage // for progress
	trace        http.Header
}

func decodeMeta(raw string) *requestMeta {
	var meta mcp.Meta
	if meta.UnmarshalJSON([]byte(raw)) != nil { // mcp-go then acts as if there were none
		return &requestMeta{}
	}
	decoded := &requestMeta{version: meta.ProtocolVersion(), token: progressToken(&meta)}
	if decoded.modern = mcp.IsModernProtocol(decoded.version); decoded.modern {
		decoded.capabilities = meta.ClientCapabilities()
		decoded.declares = declaresExtension(decoded.capabilities)
	}
	for _, key := range []string{"traceparent", "tracestate"} {
		if value, ok := meta.GetMetaField(key).(string); ok {
			put((*map[string][]string)(&decoded.trace), http.CanonicalHeaderKey(key), []string{value})
		}
	}
	return decoded
}

func progressToken(meta *mcp.Meta) json.RawMessage {
	if meta == nil || meta.ProgressToken == nil {
		return nil
	}
	if token, err := json.Marshal(meta.ProgressToken); err == nil && len(token) <= maxNameBytes {
		return token
	}
	return nil
}
