package wire

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
)

// A tool's result may be many megabytes and is read many times, so it is encoded
// once, in a form that belongs to neither era. What an era adds is put before it.

const metaOpening = `{"_meta":{`

// EncodeResult returns the stored form of a result: without resultType, and
// starting with its _meta if it has any.
func EncodeResult(result mcp.CallToolResult) ([]byte, error) {
	var fields map[string]any
	if result.Meta != nil {
		fields = maps.Clone(result.Meta.AdditionalFields)
		delete(fields, mcp.MetaKeyServerInfo)
		delete(fields, mcp.RelatedTaskMetaKey)
	}
	result.Result, result.MultiRoundTripResult = mcp.Result{}, mcp.MultiRoundTripResult{}
	body, err := result.MarshalJSON()
	body = withoutHTMLEscapes(body)
	if err != nil || len(fields) == 0 {
		return body, err
	}
	meta, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]byte(metaOpening), meta[1:], []byte(","), body[1:]), nil
}

// ToolResult returns a stored result as it is sent: with a resultType if modern,
// and with the members of the object meta, if not nil, added to its _meta.
func ToolResult(stored []byte, modern bool, meta []byte) [][]byte {
	open := []byte("{")
	if modern {
		open = append(open, `"resultType":"complete",`...)
	}
	if meta == nil {
		return [][]byte{open, stored[1:]}
	}
	open = append(open, `"_meta":`...)
	if rest, ok := bytes.CutPrefix(stored, []byte(metaOpening)); ok {
		return [][]byte{open, meta[:len(meta)-1], []byte(","), rest}
	}
	return [][]byte{open, meta, []byte(","), stored[1:]}
}

// ResultIn returns the result in the response to a call, or nil if that is an error.
func ResultIn(response mcp.JSONRPCMessage) *mcp.CallToolResult {
	success, _ := response.(mcp.JSONRPCResponse)
	result, _ := success.Result.(*mcp.CallToolResult)
	return result
}

// IsToolError reports whether the response to a call is a result with isError.
func IsToolError(response mcp.JSONRPCMessage) bool {
	return ResultIn(response) != nil && ResultIn(response).IsError
}
