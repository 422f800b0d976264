package clientlink

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A link wraps a client's transport. mcp-go's client can neither read a handle
// nor send the extension's requests, so the link does both beneath it. It is all
// that knows how mcp-go's client and transports behave. Any goroutine may use it.
type link struct {
	transport.Interface

	handler atomic.Pointer[transport.RequestHandler]
	// meta is the _meta of a 2026-07-28 request, with the extension declared.
	meta atomic.Pointer[json.RawMessage]
	// tools says which of a 2025-11-25 server's tools take tasks.
	tools atomic.Pointer[map[string]bool]

	// relays holds the *askFunc of each 2025-11-25 task whose questions go to a gateway's own caller.
	relays sync.Map

	pushes   pushes
	inFlight inFlight
	session  clientSession

	// open ends with Close, and every wait with it.
	open       context.Context
	close      context.CancelFunc
	background async.Group
}

func newLink(t transport.Interface) *link {
	l := &link{Interface: t, session: clientSession{conn: t, renewing: async.NewLock()}}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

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
		inner.SetRequestHandler(l.answering(handler))
	}
}

// answering adds to mcp-go's handler what the question of a 2025-11-25 task needs:
// the answer names the task, and there is none if the server takes the question back.
func (l *link) answering(handler transport.RequestHandler) transport.RequestHandler {
	return func(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
		taskID, handler := wire.TaskOf(request.Params), handler
		if ask, relayed := l.relays.Load(taskID); relayed {
			handler = relaying(*ask.(*askFunc))
		} else if call, _ := ctx.Value(submissionKey{}).(*submission); call != nil && call.ask != nil && request.Method != string(mcp.MethodPing) {
			handler = relaying(call.ask)
		}
		if taskID == "" {
			return handler(ctx, request)
		}
		ctx, done := l.inFlight.track(ctx, request.ID)
		defer done()
		response, err := handler(ctx, request)
		if errors.Is(context.Cause(ctx), errWithdrawn) {
			return nil, nil //nolint:nilnil // mcp-go's way to say nothing
		}
		if err == nil && response != nil && response.Error == nil {
			response.Result, err = wire.Relate(response.Result, taskID)
		}
		return response, err
	}
}

// relaying is the handler of a server's request whose question is to go to ask.
func relaying(ask askFunc) transport.RequestHandler {
	return func(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
		var question mcp.InputRequest
		if err := wire.Recode(request, &question); err != nil {
			return nil, err
		}
		if form := question.Elicitation; form != nil {
			form.Meta = nil // it names the upstream task
		}
		answer, err := ask(ctx, path.Dir(request.Method), question)
		data, unencodable := json.Marshal(answer)
		return transport.NewJSONRPCResultResponse(request.ID, data), cmp.Or(err, unencodable)
	}
}

// Close waits a moment for the link's goroutines. One that is asking the user a
// question may not heed its context.
func (l *link) Close() error {
	err := l.Interface.Close()
	l.close()
	async.Briefly(l.background.Wait)
	return err
}

func (l *link) SetNotificationHandler(handler func(mcp.JSONRPCNotification)) {
	l.Interface.SetNotificationHandler(func(n mcp.JSONRPCNotification) {
		subscription, _ := n.Params.Meta[mcp.MetaKeySubscriptionID].(string)
		ours := strings.HasPrefix(subscription, wire.IDPrefix)
		switch n.Method {
		case wire.MethodTaskNotification, wire.MethodLegacyStatus:
			l.pushes.deliver(n.Params)
		case mcp.MethodNotificationToolsListChanged:
			l.tools.Store(nil)
		case string(mcp.MethodNotificationCancelled):
			l.inFlight.end(n.Params.AdditionalFields["requestId"], errWithdrawn)
		case mcp.MethodNotificationSubscriptionsAcknowledged:
			if ours && wire.Declined(n.Params) {
				l.inFlight.end(subscription, context.Canceled)
			}
		}
		if !ours {
			handler(n)
		}
	})
}

// A submission, in the context of a tools/call, receives the handle if there is one.
type submission struct {
	link *link
	// declares is set if the call declares the extension.
	declares bool
	ask      askFunc
	handle   json.RawMessage
	refusal  *mcp.JSONRPCErrorDetails
}

type submissionKey struct{}

// listAllKey marks a list of tools that is to keep the fallback's.
type listAllKey struct{}

// SendRequest passes on the requests of mcp-go's client, and changes those that concern tasks.
func (l *link) SendRequest(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	method := mcp.MCPMethod(request.Method)
	call, _ := ctx.Value(submissionKey{}).(*submission)
	switch {
	case method == mcp.MethodServerDiscover:
		return l.discover(ctx, request)
	case method == mcp.MethodInitialize:
		return l.session.begin(ctx, request)
	case method == mcp.MethodToolsCall && call != nil && call.link == l:
		return l.submit(ctx, request, call)
	}
	response, err := l.Interface.SendRequest(ctx, request)
	if err == nil && response != nil {
		if method == mcp.MethodToolsList && ctx.Value(listAllKey{}) == nil {
			response.Result = wire.WithoutFallbackTools(response.Result)
		}
		_, err = wire.CheckResult(method, response.Result)
	}
	return response, err
}

// submit sends one round of a call that may become a task.
func (l *link) submit(ctx context.Context, request transport.JSONRPCRequest, call *submission) (*transport.JSONRPCResponse, error) {
	if call.declares {
		params, err := wire.DeclareExtension(request.Params)
		if err != nil {
			return nil, err
		}
		request.Params = params
	}
	response, err := l.Interface.SendRequest(ctx, request)
	if err != nil || response == nil {
		return response, err
	}
	call.refusal = response.Error
	head, err := wire.CheckResult(mcp.MethodToolsCall, response.Result)
	switch {
	case head.ResultType == mcp.ResultTypeInputRequired && call.ask != nil:
		return l.relayRound(ctx, request, response, call)
	case head.ResultType == wire.ResultTypeTask:
		call.handle = response.Result
	case head.ResultType == "" && !call.declares && wire.Present(head.Task):
		call.handle = head.Task
	default:
		return response, err
	}
	response.Result = json.RawMessage(`{"content":[]}`) // something that mcp-go can read
	return response, err
}

// relayRound repeats a call with the answers to the questions in its response, which mcp-go's
// client would put to its own handlers.
func (l *link) relayRound(ctx context.Context, request transport.JSONRPCRequest, response *transport.JSONRPCResponse,
	call *submission) (*transport.JSONRPCResponse, error) {
	var result mcp.CallToolResult
	if json.Unmarshal(response.Result, &result) != nil || len(result.InputRequests) == 0 {
		return response, nil
	}
	answers := mcp.InputResponses{}
	for _, key := range slices.Sorted(maps.Keys(result.InputRequests)) {
		var err error
		if answers[key], err = call.ask(ctx, key, result.InputRequests[key]); err != nil {
			return nil, err
		}
	}
	var params map[string]json.RawMessage
	data, err := json.Marshal(answers)
	if err = cmp.Or(err, wire.Recode(request.Params, &params)); err != nil {
		return nil, err
	}
	params["inputResponses"], params["requestState"] = data, wire.Encode(result.RequestState)
	id := request.ID
	request.ID, request.Params = newRequestID(), params
	if response, err = l.submit(ctx, request, call); response != nil {
		response.ID = id
	}
	return response, err
}

// discover notes how the client introduces itself. It also sends the client back
// to 2025-11-25 if only that has the server's tasks, as with mcp-go's built-in ones.
func (l *link) discover(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	params, err := wire.DeclareExtension(request.Params)
	if err != nil {
		return nil, err
	}
	meta := params["_meta"]
	l.meta.Store(&meta)
	response, err := l.Interface.SendRequest(ctx, request)
	var found mcp.DiscoverResult
	if err != nil || response == nil || json.Unmarshal(response.Result, &found) != nil {
		return response, err
	}
	if found.Capabilities.Extensions[wire.ExtensionID] == nil && wire.TakesToolTasks(found.Capabilities.Tasks) &&
		slices.Contains(found.SupportedVersions, mcp.ProtocolVersion20251125) {
		return transport.NewJSONRPCErrorResponse(request.ID, mcp.METHOD_NOT_FOUND, "tasks need 2025-11-25", nil), nil
	}
	return response, nil
}

// request sends a request that mcp-go's client cannot, and returns its result.
func (l *link) request(ctx context.Context, method mcp.MCPMethod, params wire.TaskParams, header http.Header) (json.RawMessage, error) {
	id := newRequestID()
	if method == mcp.MethodSubscriptionsListen {
		var done func()
		ctx, done = l.inFlight.track(ctx, id)
		defer done()
	}
	request := transport.JSONRPCRequest{JSONRPC: mcp.JSONRPC_VERSION, ID: id, Method: string(method), Params: params, Header: header}
	response, err := l.Interface.SendRequest(ctx, request)
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errWithdrawn):
		return nil, errWithdrawn
	case err != nil: // the SSE transport gives up on a request by itself, too
		l.cancelRequest(ctx, id)
		return nil, cmp.Or[error](ctx.Err(), transport.NewError(err))
	case response == nil:
		return nil, transport.NewError(errors.New("no response"))
	case response.Error != nil:
		return nil, serverError{response.Error}
	}
	_, err = wire.CheckResult(method, response.Result)
	return response.Result, err
}

func newRequestID() mcp.RequestId { return mcp.NewRequestId(wire.IDPrefix + rand.Text()) }

// cancelRequest frees the server of a request that nobody waits for, on the
// transports where no connection ends with it.
func (l *link) cancelRequest(ctx context.Context, id mcp.RequestId) {
	_, overHTTP := l.Interface.(transport.HTTPConnection)
	if _, sse := l.Interface.(*transport.SSE); overHTTP && !sse {
		return
	}
	l.background.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_ = l.SendNotification(ctx, bridge.Notification(string(mcp.MethodNotificationCancelled), map[string]any{"requestId": id})) // best effort
	})
}

// respond has the client's handlers answer a question of a 2026-07-28 task, by
// the way that a request of the server's own would take, and so with the same checks.
func (l *link) respond(ctx context.Context, taskID, key string, request mcp.InputRequest) (response mcp.InputResponse, err error) {
	// 2026-07-28 has no elicitationId, but mcp-go refuses a URL without one.
	if form := request.Elicitation; form != nil && form.Mode == mcp.ElicitationModeURL && form.ElicitationID == "" {
		named := *form
		named.ElicitationID = taskID + ":" + key
		request.Elicitation = &named
	}
	var question wire.StoredRequest
	if wire.Recode(request, &question) != nil {
		return response, fmt.Errorf("%w: the question has no known method", ErrMalformed)
	}
	result, err := bridge.CallHandler(ctx, *l.handler.Load(), transport.JSONRPCRequest{
		JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(key), Method: string(question.Method), Params: question.Params,
	})
	if err == nil {
		err = response.UnmarshalJSON(result)
	}
	return response, err
}

// An httpLink is a link over HTTP. mcp-go must not take any other for one, or it
// stops sending notifications/cancelled.
type httpLink struct {
	*link
	conn transport.HTTPConnection
}

func (l httpLink) SetProtocolVersion(version string) { l.conn.SetProtocolVersion(version) }

// SetRequestHandler sends no response to a question whose stream has ended. The
// handler's error would fail the question, which this module's servers ask again.
func (l httpLink) SetRequestHandler(handler transport.RequestHandler) {
	l.link.SetRequestHandler(func(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
		response, err := handler(ctx, request)
		if id, _ := request.ID.Value().(string); errors.Is(ctx.Err(), context.Canceled) && strings.HasPrefix(id, wire.IDPrefix) {
			return nil, nil //nolint:nilnil // mcp-go's way to say nothing
		}
		return response, err
	})
}
