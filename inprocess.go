package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// InProcess is the adapter for a client in the same process, and takes the place
// of [transport.NewInProcessTransport]. Each transport is a session of its own.
// The server's questions reach the handlers that the client was built with.
//
// InProcess calls [Manager.Start]. It panics if s was not built with [WithTasks]
// and this manager.
func (m *Manager) InProcess(s *server.MCPServer) transport.Interface {
	if err := m.checkServer(s); err != nil {
		panic(err)
	}
	m.Start()
	t := &inProcess{via: &exchange{m: m, transport: viaInProcess}}
	t.open, t.close = context.WithCancel(context.Background())
	t.InProcessTransport = transport.NewInProcessTransportWithOptions(s,
		transport.WithElicitationHandler(t), transport.WithSamplingHandler(t), transport.WithRootsHandler(t))
	return t
}

type inProcess struct {
	*transport.InProcessTransport
	via     *exchange
	handler atomic.Pointer[transport.RequestHandler]

	open      context.Context
	close     context.CancelFunc
	answering group
}

func (t *inProcess) SetRequestHandler(handler transport.RequestHandler) { t.handler.Store(&handler) }

// Close waits only a moment for a handler, which may be asking the user.
func (t *inProcess) Close() error {
	t.close()
	defer withGrace(t.answering.wait)
	return t.InProcessTransport.Close()
}

func (t *inProcess) SendRequest(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	if t.open.Err() != nil {
		return nil, transport.ErrTransportClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()

	response, err := t.InProcessTransport.SendRequest(t.via.in(ctx), request)
	outbox := &t.via.m.outbox
	if err != nil || response.Error == nil || !outbox.owns(response.Error.Message) {
		return response, err
	}
	reply := outbox.redeemReply(response.ID, response.Error.Message, false)
	if reply.code == mcp.REQUEST_INTERRUPTED && ctx.Err() != nil {
		return nil, ctx.Err() // as any other transport says it
	}
	response = &transport.JSONRPCResponse{}
	return response, json.Unmarshal(reply.bytes(), response)
}

func (t *inProcess) SetNotificationHandler(handler func(mcp.JSONRPCNotification)) {
	t.InProcessTransport.SetNotificationHandler(func(n mcp.JSONRPCNotification) {
		outbox := &t.via.m.outbox
		if !outbox.owns(n.Method) {
			handler(n)
			return
		}
		p := outbox.redeemNotification(n.Method, false)
		defer p.written.raise()
		var request transport.JSONRPCRequest
		var sent mcp.JSONRPCNotification
		switch message := p.bytes(); {
		case json.Unmarshal(message, &request) != nil:
		case !request.ID.IsNil():
			t.answer(request)
		case json.Unmarshal(message, &sent) == nil:
			handler(sent)
		}
	})
}

// answer has the client answer a task's question, without holding up notifications.
func (t *inProcess) answer(question transport.JSONRPCRequest) {
	if t.open.Err() != nil {
		return
	}
	t.answering.spawn(func() {
		result, err := t.call(t.open, question)
		response := transport.NewJSONRPCResultResponse(question.ID, result)
		if err != nil {
			response = transport.NewJSONRPCErrorResponse(question.ID, mcp.INTERNAL_ERROR, err.Error(), nil)
		}
		var update struct {
			transport.JSONRPCRequest
			Params json.RawMessage `json:"params"`
		}
		if json.Unmarshal(answerAsUpdate(encode(response)), &update) == nil {
			update.JSONRPCRequest.Params = update.Params
			_, _ = t.SendRequest(t.open, update.JSONRPCRequest) // an answer gets no reply
		}
	})
}

func (t *inProcess) call(ctx context.Context, request transport.JSONRPCRequest) (json.RawMessage, error) {
	handler := t.handler.Load()
	if handler == nil {
		return nil, errors.New("the client takes no requests")
	}
	return callHandler(ctx, *handler, request)
}

// These three serve the questions of a plain call.

func (t *inProcess) Elicit(ctx context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	response, err := t.ask(ctx, mcp.MethodElicitationCreate, req.Params)
	return response.Elicitation, err
}

func (t *inProcess) CreateMessage(ctx context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	response, err := t.ask(ctx, mcp.MethodSamplingCreateMessage, req.CreateMessageParams)
	return response.Sampling, err
}

func (t *inProcess) ListRoots(ctx context.Context, _ mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	response, err := t.ask(ctx, mcp.MethodListRoots, nil)
	return response.Roots, err
}

func (t *inProcess) ask(ctx context.Context, method mcp.MCPMethod, params any) (mcp.InputResponse, error) {
	result, err := t.call(ctx, transport.JSONRPCRequest{JSONRPC: mcp.JSONRPC_VERSION, Method: string(method), Params: params})
	if err != nil {
		return mcp.InputResponse{}, err
	}
	return decodeAnswer(method, result)
}
