package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// The values of -serve.
const (
	peerBare       = "bare:" // followed by the length of the reply
	peerAlone      = "alone"
	peerBuiltIn    = "built-in"
	peerWithModule = "with-module"
	peerDirect     = "direct"
)

// noTaskLimit lifts our limits on unfinished tasks, as the others have none.
const noTaskLimit = 1_000_000

// servePeer serves until it is killed, with the fixture's routes.
func servePeer(kind string) error {
	handler, err := peerHandler(kind)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", handler)
	mux.HandleFunc("GET /stats", serveStats)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "listening on http://%s\n", listener.Addr())
	return (&http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
}

func peerHandler(kind string) (http.Handler, error) {
	switch kind {
	case peerAlone:
		return server.NewStreamableHTTPServer(newPeer()), nil
	case peerBuiltIn:
		s := newPeer(server.WithTaskCapabilities(true, true, true))
		s.AddTool(slowComputeTool, slowCompute)
		return server.NewStreamableHTTPServer(s), nil
	case peerWithModule, peerDirect:
		tasks := mcptasks.New(mcptasks.WithLimits(mcptasks.Limits{Unfinished: noTaskLimit, UnfinishedPerOwner: noTaskLimit}))
		s := newPeer(mcptasks.WithTasks(tasks))
		s.AddTools(tasks.Tool(slowComputeTool, slowCompute), tasks.Tool(mcp.NewTool("stamp"), stamp))
		if kind == peerDirect {
			return tasks.Handler(server.NewStreamableHTTPServer(s), mcptasks.WithDirectPolls()), nil
		}
		return tasks.Handler(server.NewStreamableHTTPServer(s)), nil
	}
	length, err := strconv.Atoi(strings.TrimPrefix(kind, peerBare))
	if err != nil {
		return nil, fmt.Errorf("no peer is named %q", kind)
	}
	return bareHandler(length), nil
}

// bareHandler reads the request, and always answers with the same working task,
// padded to the given length.
func bareHandler(length int) http.HandlerFunc {
	const head, tail = `{"jsonrpc":"2.0","id":1,"result":{"taskId":"bare","status":"working","statusMessage":"`, `"}}`
	reply := []byte(head + strings.Repeat("x", max(length-len(head)-len(tail), 0)) + tail)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply)
	}
}

// newPeer and slow_compute are as the fixture has them.
func newPeer(options ...server.ServerOption) *server.MCPServer {
	options = append(options, server.WithInputSchemaValidation(), server.WithOutputSchemaValidation())
	s := server.NewMCPServer("peer", "1.0.0", options...)
	s.AddTool(mcp.NewTool("greet", mcp.WithString("name")), greet)
	return s
}

func greet(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultText(fmt.Sprintf("Hello, %s!", req.GetString("name", "World"))), nil
}

var slowComputeTool = mcp.NewTool("slow_compute",
	mcp.WithNumber("seconds", mcp.Required(), mcp.Min(0)), mcp.WithString("label"), mcp.WithTaskSupport(mcp.TaskSupportOptional))

func slowCompute(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	seconds := req.GetFloat("seconds", 0)
	if seconds > 0 {
		select {
		case <-time.After(time.Duration(seconds * float64(time.Second))):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return mcp.NewToolResultText(fmt.Sprintf("%s done after %v s", req.GetString("label", "work"), seconds)), nil
}

// stamp waits to be told that the client has subscribed, and returns the time.
func stamp(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	form := mcp.ElicitationParams{Message: "Ready?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
	if _, err := mcptasks.Elicit(ctx, "ready", form); err != nil {
		return nil, err
	}
	return mcp.NewToolResultText(time.Now().Format(time.RFC3339Nano)), nil
}

func serveStats(w http.ResponseWriter, _ *http.Request) {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	_ = json.NewEncoder(w).Encode(harness.Stats{
		Heap: int64(m.HeapAlloc), Stack: int64(m.StackInuse), Goroutines: int64(runtime.NumGoroutine()),
	})
}
