package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// InProcess returns the transport of a client in the same process, with a session of its own.
func InProcess(b *Bridge) transport.Interface {
	t := &inProcess{conn: &Conn{Bridge: b, Transport: ViaInProcess, Closing: context.Background()}}
	t.open, t.close = context.WithCancel(context.Background())
	t.InProcessTransport = transport.NewInProcessTransportWithOptions(b.Server,
		transport.WithElicitationHandler(t), transport.WithSamplingHandler(t), transport.WithRootsHandler(t))
	return t
}

// An inProcess is mcp-go's in-process transport, with placeholders swapped and the
// server's questions brought to the client's handlers.
type inProcess struct {
	*transport.InProcessTransport
	conn    *Conn
	handler atomic.Pointer[transport.RequestHandler]

	open      context.Context
	close     context.CancelFunc
	answering async.Group
}

func (t *inProcess) SetRequestHandler(handler transport.RequestHandler) { t.handler.Store(&handler) }

// Close waits only a moment for a handler, which may be asking the user.
func (t *inProcess) Close() error {
	t.close()
	defer async.Briefly(t.answering.Wait)
	return t.InProcessTransport.Close()
}

func (t *inProcess) SendRequest(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	if t.open.Err() != nil {
		return nil, transport.ErrTransportClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()

	response, err := t.InProcessTransport.SendRequest(t.conn.In(unrouted{ctx}), request)
	outbox := &t.conn.Bridge.outbox
	if err != nil || response.Error == nil || !outbox.owns(response.Error.Message) {
		return response, err
	}
	reply := outbox.redeemReply(response.ID, response.Error.Message, false)
	defer reply.sent()
	if reply.Code == mcp.REQUEST_INTERRUPTED && ctx.Err() != nil {
		return nil, ctx.Err() // as any other transport says it
	}
	response = &transport.JSONRPCResponse{}
	return response, json.Unmarshal(reply.Bytes(), response)
}

// An unrouted context is that of a request which the handler of an HTTP request makes. mcp-go would
// hold it against the headers that describe the outer one.
type unrouted struct{ context.Context }

func (c unrouted) Value(key any) any {
	value := c.Context.Value(key)
	if header, ok := value.(http.Header); ok && header.Get(mcp.HeaderProtocolVersion) != "" {
		header = header.Clone()
		maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Mcp-") })
		return header
	}
	return value
}

func (t *inProcess) SetNotificationHandler(handler func(mcp.JSONRPCNotification)) {
	t.InProcessTransport.SetNotificationHandler(func(n mcp.JSONRPCNotification) {
		outbox := &t.conn.Bridge.outbox
		if !outbox.owns(n.Method) {
			handler(n)
			return
		}
		p := outbox.redeemNotification(n.Method, false)
		defer p.sent()
		var request transport.JSONRPCRequest
		var sent mcp.JSONRPCNotification
		switch message := p.Bytes(); {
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
	t.answering.Go(func() {
		result, err := t.call(t.open, question)
		if result == nil && err == nil { // the question was taken back
			return
		}
		response := transport.NewJSONRPCResultResponse(question.ID, result)
		if err != nil {
			response = transport.NewJSONRPCErrorResponse(question.ID, mcp.INTERNAL_ERROR, err.Error(), nil)
		}
		var update struct {
			transport.JSONRPCRequest
			Params json.RawMessage `json:"params"`
		}
		if json.Unmarshal(wire.AnswerAsUpdate(wire.Encode(response)), &update) == nil {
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
	return CallHandler(ctx, *handler, request)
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
	return wire.DecodeAnswer(method, result)
}

// CallHandler puts a server's request to an mcp-go client's handlers.
func CallHandler(ctx context.Context, handler transport.RequestHandler, request transport.JSONRPCRequest) (_ json.RawMessage, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the handler panicked: %v", p)
		}
	}()
	response, err := handler(ctx, request)
	if err != nil || response == nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, response.Error.AsError()
	}
	return response.Result, nil
}
