// Package wire holds what crosses the network: JSON-RPC frames, and the messages
// about tasks of both protocol eras, for server and client alike. It knows nothing
// of how tasks are kept or run.
package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
)

// A Frame is one JSON-RPC message for a client, on one line. It is in parts so
// that a stored result is written as it is, however large and however often. The
// zero Frame says nothing.
type Frame struct {
	parts [][]byte
	// Code is that of an error response.
	Code int
}

// An envelope is a message without its payload.
type envelope struct {
	JSONRPC string        `json:"jsonrpc"`
	ID      any           `json:"id,omitzero"` // a string or a number, as mcp-go gives it to hooks
	Method  mcp.MCPMethod `json:"method,omitempty"`
}

// WithMember returns an encoded object that is not empty, with one more member.
// The value is not copied, which is the reason for not leaving this to package json.
func WithMember(object []byte, name string, value ...[]byte) [][]byte {
	head := object[:len(object)-1]
	head = append(head, `,"`+name+`":`...)
	return slices.Concat([][]byte{head}, value, [][]byte{closingBrace})
}

var closingBrace = []byte("}")

// Result is the response to a request that succeeded.
func Result(id any, result ...[]byte) Frame {
	return Frame{parts: WithMember(Encode(envelope{JSONRPC: mcp.JSONRPC_VERSION, ID: id}), "result", result...)}
}

// Failure is the response to a request that failed, with an encoded error object.
func Failure(id any, details []byte) Frame {
	var failure struct {
		Code int `json:"code"`
	}
	_ = json.Unmarshal(details, &failure) // it only picks the HTTP status
	return Frame{parts: WithMember(Encode(envelope{JSONRPC: mcp.JSONRPC_VERSION, ID: id}), "error", details), Code: failure.Code}
}

// Call is a request to the other side, or a notification if id is nil.
func Call(id any, method mcp.MCPMethod, params ...[]byte) Frame {
	return Frame{parts: WithMember(Encode(envelope{mcp.JSONRPC_VERSION, id, method}), "params", params...)}
}

// Relabel makes mcp-go's response to an inner request the reply to the outer one.
func Relabel(id any, response mcp.JSONRPCMessage) Frame {
	var value any = ErrorIn(response)
	success, succeeded := response.(mcp.JSONRPCResponse)
	if succeeded {
		value = success.Result
	}
	data, err := json.Marshal(value)
	switch {
	case err != nil:
		return Errorf(mcp.INTERNAL_ERROR, "failed to marshal response: %v", err).Frame(id)
	case succeeded:
		return Result(id, data)
	}
	return Failure(id, data)
}

// IsZero reports whether there is nothing to send.
func (f Frame) IsZero() bool { return f.parts == nil }

// IsToolError reports whether the frame is a result with isError.
func (f Frame) IsToolError() bool {
	var message struct {
		Result struct {
			IsError bool `json:"isError"`
		} `json:"result"`
	}
	suspect := slices.ContainsFunc(f.parts, func(part []byte) bool { return bytes.Contains(part, []byte(`"isError"`)) })
	return suspect && json.Unmarshal(f.Bytes(), &message) == nil && message.Result.IsError
}

// Size is the length of the message in bytes.
func (f Frame) Size() int {
	size := 0
	for _, part := range f.parts {
		size += len(part)
	}
	return size
}

// Bytes returns a copy of the message.
func (f Frame) Bytes() []byte { return bytes.Join(f.parts, nil) }

// WriteLine writes prefix, the frame and a newline: in one write if that is
// short, and otherwise without a copy.
func (f Frame) WriteLine(w io.Writer, prefix []byte) error {
	parts := slices.Concat([][]byte{prefix}, f.parts, [][]byte{[]byte("\n")})
	if f.Size() < 32<<10 {
		parts = [][]byte{bytes.Join(parts, nil)}
	}
	for _, part := range parts {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// Encode marshals a value of our own, whose every part is known to be valid.
func Encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("mcptasks: encode %T: %v", v, err))
	}
	return data
}

// Present reports whether a member was given, and is not null.
func Present(member json.RawMessage) bool { return len(member) > 0 && string(member) != "null" }

// Text decodes a member that should be a string, and is otherwise empty.
func Text(member json.RawMessage) (s string) {
	_ = json.Unmarshal(member, &s)
	return s
}

// Recode reads a value as another type, by way of its JSON.
func Recode(from, into any) error {
	data, err := json.Marshal(from)
	return cmp.Or(err, json.Unmarshal(data, into))
}
