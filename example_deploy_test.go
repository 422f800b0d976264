package mcptasks_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

// timeout is middleware that gives each call 30 s.
func timeout(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		return next(ctx, req)
	}
}

// A deadline that middleware sets does not bind a task tool.
func ExampleManager_Tool_middleware() {
	s, tasks, stop := newServer()
	defer stop()
	s.Use(timeout)
	timed := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		_, limited := ctx.Deadline()
		return mcp.NewToolResultText(fmt.Sprint(req.Params.Name, " has a deadline: ", limited)), nil
	}
	s.AddTool(mcp.NewTool("lookup"), timed)
	s.AddTools(tasks.Tool(exportTool, timed))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	show(c.CallTool(context.Background(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "lookup"}}))
	show(c.CallTool(context.Background(), exportCall))
	// Output:
	// lookup has a deadline: true
	// export has a deadline: false
}

// The call of a host without tasks is stored too, and so can be resumed.
func ExampleResumable() {
	store, render := mcptasks.NewMemoryStore(1<<20), export // a real store is from package sqlite or postgres

	tasks := mcptasks.New(mcptasks.WithStore(store))
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = tasks.Shutdown(ctx) // resumable tasks are handed over; others fail unless they finish in time
	}()

	s := server.NewMCPServer("studio", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("render"), render, mcptasks.Resumable()))

	ctx := context.Background()
	c := dial(tasks.InProcess(s)).Client // mcp-go's own, which knows nothing of tasks
	defer c.Close()
	show(c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "render"}}))
	for task, err := range tasks.List(ctx, mcptasks.Filter{}) {
		check(err)
		fmt.Println("stored:", task.Tool)
	}
	// Output:
	// report.pdf
	// stored: render
}

// One of several replicas on a store.
func ExampleWithStore() {
	ctx := context.Background()
	store := mcptasks.NewMemoryStore(1 << 20) // a real one is from package postgres

	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithOwnerHeaders("X-Api-Key"))
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("export"), export, mcptasks.Resumable()))
	web := &http.Server{
		Addr:    os.Getenv("ADDR"),
		Handler: requireKey(tasks.Handler(server.NewStreamableHTTPServer(s, server.WithStateLess(true)))), // requireKey is yours
	}

	defer tasks.Shutdown(ctx)
	replica := httptest.NewServer(web.Handler)
	defer replica.Close()
	c := dial(must(transport.NewStreamableHTTP(replica.URL, transport.WithHTTPHeaders(map[string]string{"X-Api-Key": "ann's key"}))))
	defer c.Close()
	show(c.CallTool(ctx, exportCall))
	// Output: report.pdf
}

func ExampleToolLimits() {
	s, tasks, stop := newServer()
	defer stop()
	s.Use(timeout)
	s.AddTools(tasks.Tool(exportTool, export, mcptasks.ToolLimits(mcptasks.Limits{RunTime: time.Hour})))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	show(c.CallTool(context.Background(), exportCall))
	// Output: report.pdf
}
