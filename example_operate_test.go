package mcptasks_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

type account struct {
	name   string
	scopes []string
}

type accountKey struct{}

// accountOf returns what the server's authentication put in a context.
func accountOf(ctx context.Context) account {
	a, _ := ctx.Value(accountKey{}).(account)
	return a
}

func as(name string, scopes ...string) context.Context {
	return context.WithValue(context.Background(), accountKey{}, account{name, scopes})
}

func neverEnds(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return mcptasks.LeaveOpen(ctx)
}

func ExampleWithOwner() {
	s, tasks, stop := newServer(mcptasks.WithOwner(func(ctx context.Context) (string, error) {
		return accountOf(ctx).name, nil
	}))
	defer stop()
	s.AddTools(tasks.Tool(exportTool, export))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	task := must(c.Submit(as("ann"), exportCall))
	_, err := c.Wait(as("bob"), task.ID)
	fmt.Println(errors.Is(err, mcptasks.ErrNotFound))
	show(c.Wait(as("ann"), task.ID))
	// Output:
	// true
	// report.pdf
}

// This guards only tasks. Check the same scope in tool middleware, for calls that do not become one.
func ExampleWithAuthorize() {
	s, tasks, stop := newServer(mcptasks.WithAuthorize(func(ctx context.Context, op mcptasks.Operation, task mcptasks.Task) error {
		if !slices.Contains(accountOf(ctx).scopes, task.Tool) {
			return fmt.Errorf("%s needs the scope %s", op, task.Tool)
		}
		return nil
	}))
	defer stop()
	s.AddTools(tasks.Tool(exportTool, export))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	show(c.CallTool(as("ann", "export"), exportCall))
	show(c.CallTool(as("ann"), exportCall))
	// Output:
	// report.pdf
	// error: invalid request: not authorized: create needs the scope export
}

func ExampleWithLimits() {
	s, tasks, stop := newServer(mcptasks.WithLimits(mcptasks.Limits{UnfinishedPerOwner: 1, Retention: 24 * time.Hour}))
	defer stop()
	s.AddTools(tasks.Tool(exportTool, neverEnds))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	for range 2 {
		task, err := c.Submit(context.Background(), exportCall)
		fmt.Println(task.TTL, errors.Is(err, mcptasks.ErrLimit), err)
	}
	// Output:
	// 24h0m0s false <nil>
	// 0s true limit reached: 1 unfinished tasks per owner
}

func ExampleWithHook() {
	s, tasks, stop := newServer(mcptasks.WithHook(func(_ context.Context, e mcptasks.Event) {
		fmt.Println(e.Task.Tool, e.Kind, e.Task.Status)
	}))
	s.AddTools(tasks.Tool(exportTool, export))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	must(c.CallTool(context.Background(), exportCall))
	stop()
	fmt.Println(tasks.Stats().Completed, "completed")
	// Output:
	// export created working
	// export ended completed
	// 1 completed
}

func ExampleWithSavedContext() {
	store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
	quiet := mcptasks.WithLogger(slog.New(slog.DiscardHandler))
	saved := mcptasks.WithSavedContext(
		func(ctx context.Context) ([]byte, error) { return []byte(accountOf(ctx).name), nil },
		func(ctx context.Context, name []byte) (context.Context, error) {
			return context.WithValue(ctx, accountKey{}, account{name: string(name)}), nil
		},
	)
	whoami := func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("exported for " + accountOf(ctx).name), nil
	}

	// One server takes the call and runs no work. The other never sees the request.
	front, frontTasks, stopFront := newServer(store, quiet, saved, mcptasks.WithWorkers(0))
	defer stopFront()
	front.AddTools(frontTasks.Tool(exportTool, whoami, mcptasks.Resumable()))
	worker, workerTasks, stopWorker := newServer(store, quiet, saved)
	defer stopWorker()
	worker.AddTools(workerTasks.Tool(exportTool, whoami, mcptasks.Resumable()))
	workerTasks.Start()

	c := dial(frontTasks.InProcess(front))
	defer c.Close()
	show(c.CallTool(as("ann"), exportCall))
	// Output: exported for ann
}

func ExampleManager_List() {
	s, tasks, stop := newServer()
	defer stop()
	s.AddTools(tasks.Tool(exportTool, neverEnds))
	ctx := context.Background()
	c := dial(tasks.InProcess(s))
	defer c.Close()
	started := must(c.Submit(ctx, exportCall))

	for task, err := range tasks.List(ctx, mcptasks.Filter{Tool: "export", Status: mcp.TaskStatusWorking}) {
		check(err)
		check(tasks.Cancel(ctx, task.ID))
	}
	fmt.Println(must(c.Get(ctx, started.ID)).Message)
	// Output: cancelled by the server
}

func ExampleWithDirectPolls() {
	s, tasks, stop := newServer(mcptasks.WithOwner(func(ctx context.Context) (string, error) {
		return accountOf(ctx).name, nil
	}))
	defer stop()
	s.AddTools(tasks.Tool(exportTool, neverEnds))

	handler := tasks.Handler(server.NewStreamableHTTPServer(s), mcptasks.WithDirectPolls())

	// Authentication must stand outside the adapter.
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, account{name: "ann"})))
	}))
	defer web.Close()
	c := dial(must(transport.NewStreamableHTTP(web.URL)))
	defer c.Close()
	task := must(c.Submit(context.Background(), exportCall))
	fmt.Println(must(c.Get(context.Background(), task.ID)).Status)
	// Output: working
}
