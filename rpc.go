package mcptasks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"
)

// codeRateLimited is mcp-go's server.RateLimitExceededCode, which its older
// versions lack.
const codeRateLimited = -32029

// An rpcError is an error that a client may see.
type rpcError struct {
	details mcp.JSONRPCErrorDetails
	cause   error
}

func newRPCError(code int, format string, args ...any) *rpcError {
	return &rpcError{details: mcp.JSONRPCErrorDetails{Code: code, Message: clip(fmt.Sprintf(format, args...), maxErrorBytes)}}
}

func invalidParams(format string, args ...any) *rpcError {
	return newRPCError(mcp.INVALID_PARAMS, format, args...)
}

func (e *rpcError) Error() string { return e.details.Message }
func (e *rpcError) Unwrap() error { return e.cause }

func (e *rpcError) JSONRPCError() mcp.JSONRPCError {
	return mcp.JSONRPCError{JSONRPC: mcp.JSONRPC_VERSION, Error: e.details}
}

var (
	errInternal     = newRPCError(mcp.INTERNAL_ERROR, "internal error")
	errShuttingDown = &rpcError{
		details: mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: "the server is shutting down; try again"},
		cause:   ErrShutdown,
	}
)

// toRPCError decides what a client learns of an error.
func toRPCError(err error) *rpcError {
	var known *rpcError
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, ErrNotFound):
		known = invalidParams("%v", ErrNotFound)
	case errors.Is(err, ErrLimit):
		known = newRPCError(codeRateLimited, "%v", err)
	case errors.Is(err, errStore):
		known = newRPCError(mcp.INTERNAL_ERROR, "%v", errStore)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		known = newRPCError(mcp.REQUEST_INTERRUPTED, "the request was interrupted")
	default:
		return errInternal
	}
	known.cause = err
	return known
}

// A frame is one JSON-RPC message for a client, on one line. It is in parts so
// that a stored result is written as it is, however large and however often.
type frame struct {
	parts [][]byte
	code  int // of an error response
}

func responseFrame(id any, member string, code int, value ...[]byte) frame {
	head := appendID(append(make([]byte, 0, 48), `{"jsonrpc":"2.0","id":`...), id)
	head = append(append(append(head, `,"`...), member...), `":`...)
	return frame{parts: slices.Concat([][]byte{head}, value, [][]byte{closingBrace}), code: code}
}

// appendID appends a request's id as mcp-go would encode it.
func appendID(b []byte, id any) []byte {
	if n, ok := id.(float64); ok && n >= 1 && n < 1<<53 {
		return strconv.AppendFloat(b, n, 'f', -1, 64)
	}
	return append(b, encode(mcp.NewRequestId(id))...)
}

var closingBrace = []byte("}")

func resultFrame(id any, result ...[]byte) frame { return responseFrame(id, "result", 0, result...) }

func errorFrame(id any, err error) frame {
	details := toRPCError(err).details
	return responseFrame(id, "error", details.Code, encode(details))
}

func notificationFrame(method string, params ...[]byte) frame {
	head := []byte(`{"jsonrpc":"2.0","method":"` + method + `","params":`)
	return frame{parts: slices.Concat([][]byte{head}, params, [][]byte{closingBrace})}
}

// relabelled is mcp-go's response to an inner request, as the reply to the outer one.
func relabelled(id any, response mcp.JSONRPCMessage) frame {
	member, code := "result", 0
	var value any
	if success, ok := response.(mcp.JSONRPCResponse); ok {
		value = success.Result
	} else {
		details := errorIn(response)
		member, code, value = "error", details.Code, details
	}
	data, err := json.Marshal(value)
	if err != nil {
		return errorFrame(id, newRPCError(mcp.INTERNAL_ERROR, "failed to marshal response: %v", err))
	}
	return responseFrame(id, member, code, data)
}

func requestMessage(id string, method mcp.MCPMethod, params json.RawMessage) json.RawMessage {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), encode(id), []byte(`,"method":`), encode(method),
		[]byte(`,"params":`), params, closingBrace)
}

func (f frame) size() int {
	size := 0
	for _, part := range f.parts {
		size += len(part)
	}
	return size
}

func (f frame) bytes() []byte { return bytes.Join(f.parts, nil) }

// writeTo writes the frame between prefix and suffix: in one write if it is
// short, and otherwise without a copy.
func (f frame) writeTo(w io.Writer, prefix, suffix []byte) error {
	if size := len(prefix) + f.size() + len(suffix); size < 32<<10 {
		line := append(make([]byte, 0, size), prefix...)
		for _, part := range f.parts {
			line = append(line, part...)
		}
		_, err := w.Write(append(line, suffix...))
		return err
	}
	for _, part := range slices.Concat([][]byte{prefix}, f.parts, [][]byte{suffix}) {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// toolResult returns a stored tool result with members put before its own, and
// with the members of the object meta, if not nil, added to its _meta.
func toolResult(body []byte, members string, meta []byte) [][]byte {
	open := []byte("{" + members)
	if meta == nil {
		return [][]byte{open, body[1:]}
	}
	open = append(open, `"_meta":`...)
	if rest, ok := bytes.CutPrefix(body, []byte(metaOpening)); ok {
		return [][]byte{open, meta[:len(meta)-1], []byte(","), rest}
	}
	return [][]byte{open, meta, []byte(","), body[1:]}
}

// present reports whether a member was given, and is not null.
func present(member json.RawMessage) bool { return len(member) > 0 && string(member) != "null" }
