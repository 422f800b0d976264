package wire

import (
	"encoding/json"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
)

// Params are the params of any request that may concern tasks. Each is decoded
// when it is needed, so that each fault has an error of its own.
type Params struct {
	Meta           json.RawMessage `json:"_meta"`
	TaskID         json.RawMessage `json:"taskId"`
	InputResponses json.RawMessage `json:"inputResponses"`
	Cursor         json.RawMessage `json:"cursor"`
	Name           json.RawMessage `json:"name"`
	Task           json.RawMessage `json:"task"`
	RequestState   json.RawMessage `json:"requestState"`
	Notifications  json.RawMessage `json:"notifications"`
}

// RequestMeta is what we need of a request's _meta.
type RequestMeta struct {
	Version      string
	Modern       bool
	Info         *mcp.Implementation
	Capabilities *mcp.ClientCapabilities
	Declares     bool            // the extension
	Token        json.RawMessage // for progress
	Trace        http.Header
	LogLevel     mcp.LoggingLevel
}

// DecodeMeta never fails: given a bad _meta, mcp-go acts as if there were none.
func DecodeMeta(raw json.RawMessage) *RequestMeta {
	var meta mcp.Meta
	if meta.UnmarshalJSON(raw) != nil {
		return &RequestMeta{}
	}
	version := meta.ProtocolVersion()
	decoded := &RequestMeta{Version: version, Modern: mcp.IsModernProtocol(version), Token: ProgressToken(&meta), Trace: http.Header{}}
	if decoded.Modern {
		decoded.Info, decoded.Capabilities = meta.ClientInfo(), meta.ClientCapabilities()
		decoded.LogLevel = meta.LogLevel()
		decoded.Declares = DeclaresExtension(decoded.Capabilities)
	}
	for _, key := range []string{"traceparent", "tracestate"} {
		if value, ok := meta.GetMetaField(key).(string); ok {
			decoded.Trace.Set(key, value)
		}
	}
	return decoded
}

// ProgressToken returns the JSON of a token, or nil if there is none that is usable.
func ProgressToken(meta *mcp.Meta) json.RawMessage {
	if meta == nil || meta.ProgressToken == nil {
		return nil
	}
	if token, err := json.Marshal(meta.ProgressToken); err == nil && len(token) <= MaxNameBytes {
		return token
	}
	return nil
}

// ArgumentsIn returns the arguments in the params of a tools/call that mcp-go has read.
func ArgumentsIn(params json.RawMessage) json.RawMessage {
	var call struct {
		Arguments json.RawMessage `json:"arguments"`
	}
	_ = json.Unmarshal(params, &call)
	return call.Arguments
}
