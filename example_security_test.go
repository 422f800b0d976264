package mcptasks_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

// requireKey stands for a server's own authentication.
func requireKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := r.Header.Get("X-Api-Key"); key != "ann's key" && key != "bob's key" {
			http.Error(w, "unknown key", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func ExampleWithOwnerHeaders() {
	ctx, mux := context.Background(), http.NewServeMux()

	tasks := mcptasks.New(mcptasks.WithOwnerHeaders("X-Api-Key"))
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(exportTool, export))
	mux.Handle("/mcp", requireKey(tasks.Handler(server.NewStreamableHTTPServer(s)))) // requireKey is yours

	defer tasks.Shutdown(ctx)
	web := httptest.NewServer(mux)
	defer web.Close()
	with := func(key string) *mcptasks.Client {
		return dial(must(transport.NewStreamableHTTP(web.URL+"/mcp", transport.WithHTTPHeaders(map[string]string{"X-Api-Key": key}))))
	}
	ann, bob := with("ann's key"), with("bob's key")
	defer ann.Close()
	defer bob.Close()

	task := must(ann.Submit(ctx, exportCall))
	_, err := bob.Get(ctx, task.ID)
	fmt.Println(errors.Is(err, mcptasks.ErrNotFound))
	show(ann.Wait(ctx, task.ID))
	fmt.Println(must(tasks.Get(ctx, task.ID)).Owner) // printf 'X-Api-Key:%s\n' "ann's key" | sha256sum
	// Output:
	// true
	// report.pdf
	// sha256:be1dd02d7c8d65089d6121de04edf79076aafcc94605f6e5efd947e6292257bd
}

func ExampleManager_GetForCaller() {
	s, tasks, stop := newServer()
	defer stop()
	s.AddTools(tasks.Tool(exportTool, export))

	s.AddTool(mcp.NewTool("export_status"), func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		task, err := tasks.GetForCaller(ctx, req.GetString("id", ""))
		if err != nil {
			return mcp.NewToolResultError("There is no such export."), nil
		}
		return mcp.NewToolResultText(string(task.Status)), nil
	})

	ctx, ann, bob := context.Background(), dial(tasks.InProcess(s)), dial(tasks.InProcess(s))
	defer ann.Close()
	defer bob.Close()
	id := must(ann.Submit(ctx, exportCall)).ID
	must(ann.Wait(ctx, id))
	status := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "export_status", Arguments: map[string]any{"id": id}}}
	show(ann.CallTool(ctx, status))
	show(bob.CallTool(ctx, status))
	// Output:
	// completed
	// There is no such export.
}
