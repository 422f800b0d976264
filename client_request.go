package mcptasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

// taskParams are the params of the requests that mcp-go's client cannot send.
type taskParams struct {
	Meta           json.RawMessage     `json:"_meta,omitempty"`
	TaskID         string              `json:"taskId,omitempty"`
	InputResponses mcp.InputResponses  `json:"inputResponses,omitzero"`
	Notifications  *subscriptionFilter `json:"notifications,omitempty"`
}

// A serverError is a JSON-RPC error that a server sent.
type serverError struct{ details *mcp.JSONRPCErrorDetails }

func (e serverError) Error() string { return e.Unwrap().Error() }
func (e serverError) Unwrap() error { return e.details.AsError() }

var errNotStarted = errors.New("the client must be started and initialized first")

func (c *Client) started() bool { return c.link.handler.Load() != nil && c.IsInitialized() }

// request sends a request that mcp-go's client cannot, and returns its result.
func (c *Client) request(ctx context.Context, method mcp.MCPMethod, params taskParams) (json.RawMessage, error) {
	if !c.started() {
		return nil, errNotStarted
	}
	request := transport.JSONRPCRequest{JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(idPrefix + rand.Text()), Method: string(method)}
	if meta := c.link.meta.Load(); c.modern() && meta != nil {
		params.Meta = *meta
		request.Header = http.Header{mcp.HeaderMethod: {string(method)}}
		if name, _ := mcp.EncodeHeaderValue(params.TaskID); name != "" {
			request.Header.Set(mcp.HeaderName, name)
		}
	}
	request.Params = params
	switch response, err := c.link.Interface.SendRequest(ctx, request); {
	case err != nil: // the SSE transport gives up on a request by itself, too
		c.link.cancelRequest(ctx, request.ID)
		return nil, cmp.Or[error](ctx.Err(), transport.NewError(err))
	case response == nil:
		return nil, transport.NewError(errors.New("no response"))
	case response.Error != nil:
		return nil, serverError{response.Error}
	default:
		return response.Result, nil
	}
}

// cancelRequest frees the server of a request that nobody waits for, on the
// transports where no connection ends with it.
func (l *link) cancelRequest(ctx context.Context, id mcp.RequestId) {
	_, overHTTP := l.Interface.(transport.HTTPConnection)
	if _, sse := l.Interface.(*transport.SSE); overHTTP && !sse {
		return
	}
	l.background.spawn(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_ = l.SendNotification(ctx, notification(string(mcp.MethodNotificationCancelled), map[string]any{"requestId": id})) // best effort
	})
}
