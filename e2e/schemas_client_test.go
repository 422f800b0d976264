package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// clientSchemas says what must accept each request of our client's. A response has no method.
var clientSchemas = map[harness.Era]map[string][]string{
	harness.Modern: {
		"server/discover":      {"core DiscoverRequest"},
		"tools/call":           {"core CallToolRequest"},
		"tasks/get":            {"coreTasks GetTaskRequest", "v2 GetTaskRequestV2"},
		"tasks/update":         {"coreTasks UpdateTaskRequest", "v2 UpdateTaskRequestV2"},
		"tasks/cancel":         {"coreTasks CancelTaskRequest", "v2 CancelTaskRequestV2"},
		"subscriptions/listen": {"core SubscriptionsListenRequest"},
	},
	harness.Legacy: {
		"initialize":                {"sdk InitializeRequest"},
		"notifications/initialized": {"sdk InitializedNotification"},
		"tools/list":                {"sdk ListToolsRequest"},
		"tools/call":                {"sdk CallToolRequest", "v1 CallToolAsTaskRequestV1"},
		"tasks/get":                 {"sdk GetTaskRequest", "v1 GetTaskRequestV1"},
		"tasks/result":              {"sdk GetTaskPayloadRequest", "v1 GetTaskResultRequestV1"},
		"tasks/cancel":              {"sdk CancelTaskRequest", "v1 CancelTaskRequestV1"},
		"":                          {"sdk JSONRPCResultResponse"},
	},
}

// askEverything puts a question of each kind.
func askEverything(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	s := server.ServerFromContext(ctx)
	_, formErr := mcptasks.Elicit(ctx, "form", mcp.ElicitationParams{Message: "Sure?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)})
	_, urlErr := mcptasks.Elicit(ctx, "url", mcp.ElicitationParams{
		Mode: mcp.ElicitationModeURL, Message: "Sign in", URL: "https://example.com/", ElicitationID: "1",
	})
	//nolint:staticcheck // deprecated, and still served
	_, samplingErr := s.RequestSampling(ctx, mcp.CreateMessageRequest{CreateMessageParams: mcp.CreateMessageParams{
		Messages: []mcp.SamplingMessage{{Role: mcp.RoleUser, Content: mcp.NewTextContent("Hello")}}, MaxTokens: 9,
	}})
	_, rootsErr := s.RequestRoots(ctx, mcp.ListRootsRequest{})
	return mcp.NewToolResultText("done"), errors.Join(formErr, urlErr, samplingErr, rootsErr)
}

// An obligingHost answers them all.
type obligingHost struct{}

func (*obligingHost) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	answer := mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept}
	if req.Params.URL == "" {
		answer.Content = struct{}{}
	}
	return &mcp.ElicitationResult{ElicitationResponse: answer}, nil
}

func (*obligingHost) CreateMessage(context.Context, mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	return &mcp.CreateMessageResult{Model: "a model", SamplingMessage: mcp.SamplingMessage{Role: mcp.RoleAssistant, Content: mcp.NewTextContent("Hi")}}, nil
}

func (*obligingHost) ListRoots(context.Context, mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	return &mcp.ListRootsResult{Roots: []mcp.Root{{URI: "file:///project"}}}, nil
}

// A tap keeps what passes between a client and a server.
type tap struct {
	next http.Handler

	mu       sync.Mutex
	requests map[string][]json.RawMessage // by method
	replies  bytes.Buffer
}

func (p *tap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var message struct{ Method string }
	if json.Unmarshal(body, &message) == nil {
		p.mu.Lock()
		p.requests[message.Method] = append(p.requests[message.Method], body)
		p.mu.Unlock()
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	p.next.ServeHTTP(tappedWriter{w, p}, r)
}

type tappedWriter struct {
	http.ResponseWriter
	tap *tap
}

func (w tappedWriter) Flush() { w.ResponseWriter.(http.Flusher).Flush() }

func (w tappedWriter) Write(data []byte) (int, error) {
	w.tap.mu.Lock()
	w.tap.replies.Write(data)
	w.tap.mu.Unlock()
	return w.ResponseWriter.Write(data)
}

// questions returns those that the server has put, in either era's way.
func (p *tap) questions() (checks []check, methods map[string]bool) {
	methods = map[string]bool{}
	for line := range bytes.Lines(p.replies.Bytes()) {
		type question struct{ Method string }
		var message struct {
			ID             json.RawMessage
			Method         string
			Params, Result struct{ InputRequests map[string]json.RawMessage }
		}
		line = bytes.TrimPrefix(line, []byte("data: "))
		if json.Unmarshal(line, &message) != nil {
			continue
		}
		if message.ID != nil && message.Method != "" {
			checks, methods[message.Method] = append(checks, check{"sdk ServerRequest", line}), true
		}
		for _, asked := range []map[string]json.RawMessage{message.Params.InputRequests, message.Result.InputRequests} {
			for _, request := range asked {
				var q question
				_ = json.Unmarshal(request, &q)
				checks, methods[q.Method] = append(checks, check{"v2 InputRequestV2", request}), true
			}
		}
	}
	return checks, methods
}

func TestTheClientAndEachKindOfQuestionMeetTheOfficialSchemas(t *testing.T) {
	t.Parallel()
	var checks []check
	for era, schemas := range clientSchemas {
		tasks := mcptasks.New(mcptasks.WithLogger(slog.New(slog.DiscardHandler)))
		s := server.NewMCPServer("asker", "1", mcptasks.WithTasks(tasks))
		s.AddTools(tasks.Tool(mcp.NewTool("ask"), askEverything))
		p := &tap{next: tasks.Handler(server.NewStreamableHTTPServer(s)), requests: map[string][]json.RawMessage{}}
		web := httptest.NewServer(p)

		conn, err := transport.NewStreamableHTTP(web.URL)
		require.NoError(t, err)
		host, ctx := &obligingHost{}, t.Context()
		c := mcptasks.NewClient(conn, client.WithElicitationHandler(host), client.WithSamplingHandler(host), client.WithRootsHandler(host))
		require.NoError(t, c.Start(ctx))
		_, err = c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{
			ProtocolVersion: string(era), ClientInfo: mcp.Implementation{Name: "host", Version: "1"},
			Capabilities: mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapability{Form: &struct{}{}, URL: &struct{}{}}},
		}})
		require.NoError(t, err)
		result, err := c.CallTool(ctx, outsideCall("ask", harness.Args{}))
		require.NoError(t, err)
		assert.Equal(t, "done", firstText(t, result))
		task, err := c.Submit(ctx, outsideCall("ask", harness.Args{}))
		require.NoError(t, err)
		_, err = c.Get(ctx, task.ID)
		require.NoError(t, errors.Join(err, c.Cancel(ctx, task.ID), c.Close(), tasks.Shutdown(ctx)))
		web.Close()

		delete(p.requests, "notifications/cancelled") // only of a request that the task's end overtook
		assert.Equal(t, slices.Sorted(maps.Keys(schemas)), slices.Sorted(maps.Keys(p.requests)), "the requests of %s", era)
		for method, requests := range p.requests {
			for _, schema := range schemas[method] {
				for _, request := range requests {
					checks = append(checks, check{schema, request})
				}
			}
		}
		questions, methods := p.questions()
		assert.Len(t, methods, 3, "the questions of %s", era)
		checks = append(checks, questions...)
	}
	validate(t, checks)
}
