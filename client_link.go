package mcptasks

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

// A link wraps a client's transport. mcp-go's client can neither read a handle
// nor send the extension's requests, so the link does both beneath it.
type link struct {
	transport.Interface

	handler atomic.Pointer[transport.RequestHandler]
	// meta is the _meta of a 2026-07-28 request, with the extension declared.
	meta atomic.Pointer[json.RawMessage]
	// tools says which of a 2025-11-25 server's tools take tasks.
	tools      atomic.Pointer[map[string]bool]
	negotiated atomic.Bool
	background group

	mu     sync.Mutex
	pushes map[string][]chan mcp.NotificationParams // by task ID
}

// An httpLink is a link over HTTP. mcp-go must not take any other for one, or it
// stops sending notifications/cancelled.
type httpLink struct {
	*link
	conn transport.HTTPConnection
}

func (l httpLink) SetProtocolVersion(version string) { l.conn.SetProtocolVersion(version) }

func (l *link) transport() transport.Interface {
	if conn, ok := l.Interface.(transport.HTTPConnection); ok {
		return httpLink{l, conn}
	}
	return l
}

func (l *link) RequiresLegacyProtocol() bool {
	inner, ok := l.Interface.(interface{ RequiresLegacyProtocol() bool })
	return ok && inner.RequiresLegacyProtocol()
}

func (l *link) SetConnectionLostHandler(handler func(error)) {
	if inner, ok := l.Interface.(interface{ SetConnectionLostHandler(func(error)) }); ok {
		inner.SetConnectionLostHandler(handler)
	}
}

func (l *link) SetRequestHandler(handler transport.RequestHandler) {
	l.handler.Store(&handler)
	if inner, ok := l.Interface.(transport.BidirectionalInterface); ok {
		inner.SetRequestHandler(handler)
	}
}

// Close waits a moment for the link's goroutines. One that is asking the user a
// question may not heed its context.
func (l *link) Close() error {
	err := l.Interface.Close()
	withGrace(l.background.wait)
	return err
}

func (l *link) SetNotificationHandler(handler func(mcp.JSONRPCNotification)) {
	l.Interface.SetNotificationHandler(func(n mcp.JSONRPCNotification) {
		switch n.Method {
		case methodTaskNotification, methodLegacyStatus:
			l.deliver(n.Params)
		case mcp.MethodNotificationToolsListChanged:
			l.tools.Store(nil)
		}
		if id, _ := n.Params.Meta[mcp.MetaKeySubscriptionID].(string); !strings.HasPrefix(id, idPrefix) {
			handler(n)
		}
	})
}

// deliver passes a task's state to those who wait for it. One who is far behind
// loses the oldest, so that the transport is never held up.
func (l *link) deliver(state mcp.NotificationParams) {
	id, _ := state.AdditionalFields["taskId"].(string)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, states := range l.pushes[id] {
		if len(states) == cap(states) {
			select {
			case <-states:
			default:
			}
		}
		states <- state
	}
}

// receive returns the states that the server pushes of a task, until stop is called.
func (l *link) receive(id string) (states chan mcp.NotificationParams, stop func()) {
	states = make(chan mcp.NotificationParams, 16)
	l.mu.Lock()
	defer l.mu.Unlock()
	put(&l.pushes, id, append(l.pushes[id], states))
	return states, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		i := slices.Index(l.pushes[id], states)
		if l.pushes[id] = slices.Delete(l.pushes[id], i, i+1); len(l.pushes[id]) == 0 {
			delete(l.pushes, id)
		}
	}
}

// A submission, in the context of a tools/call, receives the handle if there is one.
type submission struct {
	link   *link
	modern bool
	handle json.RawMessage
}

type submissionKey struct{}

func (l *link) SendRequest(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	if request.Method == string(mcp.MethodServerDiscover) && !l.negotiated.Load() {
		return l.discover(ctx, request)
	}
	call, _ := ctx.Value(submissionKey{}).(*submission)
	if call == nil || call.link != l || request.Method != string(mcp.MethodToolsCall) {
		return l.Interface.SendRequest(ctx, request)
	}
	if call.modern {
		params, err := declareExtension(request.Params)
		if err != nil {
			return nil, err
		}
		request.Params = params
	}
	response, err := l.Interface.SendRequest(ctx, request)
	if err == nil && response != nil {
		if call.handle = handleIn(response.Result); call.handle != nil {
			response.Result = json.RawMessage(`{"content":[]}`) // something that mcp-go can read
		}
	}
	return response, err
}

// discover notes how the client introduces itself. It also sends the client back
// to 2025-11-25 if only that has the server's tasks, as with mcp-go's built-in ones.
func (l *link) discover(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	params, err := declareExtension(request.Params)
	if err != nil {
		return nil, err
	}
	meta := params["_meta"]
	l.meta.Store(&meta)
	response, err := l.Interface.SendRequest(ctx, request)
	var server mcp.DiscoverResult
	if err != nil || response == nil || json.Unmarshal(response.Result, &server) != nil {
		return response, err
	}
	l.negotiated.Store(true)
	if server.Capabilities.Extensions[extensionID] == nil && takesToolTasks(server.Capabilities.Tasks) &&
		slices.Contains(server.SupportedVersions, mcp.ProtocolVersion20251125) {
		return transport.NewJSONRPCErrorResponse(request.ID, mcp.METHOD_NOT_FOUND, "tasks need 2025-11-25", nil), nil
	}
	return response, nil
}

// declareExtension returns params with the extension among the client's capabilities.
func declareExtension(params any) (map[string]json.RawMessage, error) {
	data, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	return setMember(data, []string{"_meta", mcp.MetaKeyClientCapabilities, "extensions", extensionID})
}

// setMember makes sure that there is an object at a path within an object.
func setMember(object json.RawMessage, path []string) (map[string]json.RawMessage, error) {
	members := map[string]json.RawMessage{}
	if present(object) {
		if err := json.Unmarshal(object, &members); err != nil {
			return nil, err
		}
	}
	if len(path) == 0 {
		return members, nil
	}
	inner, err := setMember(members[path[0]], path[1:])
	members[path[0]] = encode(inner)
	return members, err
}

// handleIn returns the task in a call's result, or nil if it is a plain result.
func handleIn(result json.RawMessage) json.RawMessage {
	var shape struct {
		ResultType mcp.ResultType  `json:"resultType"`
		Task       json.RawMessage `json:"task"`
	}
	switch {
	case !bytes.Contains(result, []byte(`"task"`)), json.Unmarshal(result, &shape) != nil:
		return nil
	case shape.ResultType == resultTypeTask:
		return result
	case shape.ResultType == "" && present(shape.Task):
		return shape.Task
	}
	return nil
}

// taskParams are the params of the requests that the link sends.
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

func (l *link) request(ctx context.Context, modern bool, method mcp.MCPMethod, params taskParams) (json.RawMessage, error) {
	if l.handler.Load() == nil {
		return nil, errNotStarted
	}
	request := transport.JSONRPCRequest{JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(idPrefix + rand.Text()), Method: string(method)}
	if meta := l.meta.Load(); modern && meta != nil {
		params.Meta = *meta
		request.Header = http.Header{mcp.HeaderMethod: {string(method)}}
		if name, _ := mcp.EncodeHeaderValue(params.TaskID); name != "" {
			request.Header.Set(mcp.HeaderName, name)
		}
	}
	request.Params = params
	response, err := l.Interface.SendRequest(ctx, request)
	switch {
	case err != nil && ctx.Err() != nil:
		l.cancelRequest(ctx, request.ID)
		return nil, ctx.Err()
	case err != nil:
		return nil, transport.NewError(err)
	case response == nil:
		return nil, transport.NewError(errors.New("no response"))
	case response.Error != nil:
		return nil, serverError{response.Error}
	}
	return response.Result, nil
}

// cancelRequest frees the server of a request that nobody waits for, on the
// transports where no connection ends with it.
func (l *link) cancelRequest(ctx context.Context, id mcp.RequestId) {
	_, overHTTP := l.Interface.(transport.HTTPConnection)
	if _, sse := l.Interface.(*transport.SSE); overHTTP && !sse {
		return
	}
	l.background.spawn(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = l.SendNotification(ctx, notification(string(mcp.MethodNotificationCancelled), map[string]any{"requestId": id})) // best effort
	})
}

// callHandler puts a server's request to an mcp-go client's handlers.
func callHandler(ctx context.Context, handler transport.RequestHandler, request transport.JSONRPCRequest) (json.RawMessage, error) {
	response, err := handler(ctx, request)
	if err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, response.Error.AsError()
	}
	return response.Result, nil
}
