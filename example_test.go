package mcptasks_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

var exportTool = mcp.NewTool("export")

func export(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	mcptasks.Progress(ctx, 3, 10, "rendering")
	return mcp.NewToolResultText("report.pdf"), nil
}

var exportCall = mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "export"}}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// dial returns a client that is ready for use.
func dial(t transport.Interface, opts ...client.ClientOption) *mcptasks.Client {
	c := mcptasks.NewClient(t, opts...)
	check(c.Start(context.Background()))
	must(c.Initialize(context.Background(), mcp.InitializeRequest{}))
	return c
}

func show(result *mcp.CallToolResult, err error) {
	if err != nil {
		fmt.Println("error:", err)
		return
	}
	fmt.Println(mcp.GetTextFromContent(result.Content[0]))
}

func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	mux := http.NewServeMux()

	tasks := mcptasks.New()
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(exportTool, export))                           // export is an ordinary handler
	mux.Handle("/mcp", tasks.Handler(server.NewStreamableHTTPServer(s))) // or tasks.ServeStdio(s)
	defer func() {
		grace, cancel := context.WithTimeout(context.Background(), 20*time.Second) // not a signal's context, which has ended
		defer cancel()
		tasks.Shutdown(grace) // running tasks may finish until then
	}()

	web := httptest.NewServer(mux)
	defer web.Close()
	c := dial(must(transport.NewStreamableHTTP(web.URL + "/mcp")))
	defer c.Close()

	result, err := c.CallTool(ctx, exportCall)
	show(result, err)
	// Output: report.pdf
}

func ExampleManager_ServeStdio() {
	tasks := mcptasks.New()
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(exportTool, export))

	err := tasks.ServeStdio(s)

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	log.Print(err, tasks.Shutdown(ctx))
}

// newServer returns a server, its manager, and a function that stops them.
func newServer(opts ...mcptasks.Option) (*server.MCPServer, *mcptasks.Manager, func()) {
	tasks := mcptasks.New(opts...)
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	return s, tasks, func() { check(tasks.Shutdown(context.Background())) }
}

func ExampleElicit() {
	s, tasks, stop := newServer()
	defer stop()

	s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answer, err := mcptasks.Elicit(ctx, "approve", mcp.ElicitationParams{
			Message:         "Export 2 million rows?",
			RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}},
		})
		if err != nil {
			return nil, err
		}
		if answer.Action != mcp.ElicitationResponseActionAccept {
			return mcp.NewToolResultError("not approved"), nil
		}
		return export(ctx, req)
	}))

	c := dial(tasks.InProcess(s), client.WithElicitationHandler(approver{}))
	defer c.Close()
	show(c.CallTool(context.Background(), exportCall))
	// Output: report.pdf
}

func ExampleProgress() {
	s, tasks, stop := newServer()
	defer stop()
	seen := make(chan struct{})
	s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		mcptasks.Progress(ctx, 3, 10, "rendering")
		<-seen
		return mcp.NewToolResultText("report.pdf"), nil
	}))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	ctx := mcptasks.WatchStatus(context.Background(), func(task mcptasks.Task) {
		if task.Message != "" {
			fmt.Println(task.Message, task.Progress, "of", task.Total)
			close(seen)
		}
	})
	show(c.CallTool(ctx, exportCall))
	// Output:
	// rendering 3 of 10
	// report.pdf
}

func ExampleDetach() {
	s, tasks, stop := newServer()
	defer stop()
	cache := map[string]bool{"march": true}

	s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if cache[req.GetString("month", "")] {
			return mcp.NewToolResultText("cached.pdf"), nil
		}
		if err := mcptasks.Detach(ctx); err != nil {
			return nil, err
		}
		return export(ctx, req)
	}, mcptasks.OnDetach()))

	c := dial(tasks.InProcess(s))
	defer c.Close()
	for _, month := range []string{"march", "april"} {
		call := exportCall
		call.Params.Arguments = map[string]string{"month": month}
		fmt.Println(month, "is a task:", must(c.Submit(context.Background(), call)).ID != "")
	}
	// Output:
	// march is a task: false
	// april is a task: true
}

func ExampleLeaveOpen() {
	s, tasks, stop := newServer()
	defer stop()
	renderFarm := make(chan string, 1)

	s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if err := mcptasks.Detach(ctx); err != nil {
			return nil, err
		}
		renderFarm <- mcptasks.TaskID(ctx)
		return mcptasks.LeaveOpen(ctx)
	}))
	go func() { // a webhook, on any replica
		id := <-renderFarm
		check(tasks.Complete(context.Background(), id, mcp.NewToolResultText("report.pdf")))
	}()

	c := dial(tasks.InProcess(s))
	defer c.Close()
	show(c.CallTool(context.Background(), exportCall))
	// Output: report.pdf
}

func ExampleStep() {
	// Two managers on one store stand for a server before and after a redeploy.
	store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
	quiet := mcptasks.WithLogger(slog.New(slog.DiscardHandler))
	owner := mcptasks.WithOwner(func(context.Context) (string, error) { return "ann", nil })
	submitted, finished := make(chan struct{}), make(chan struct{})
	deploy := func() (*mcptasks.Client, func()) {
		s, tasks, stop := newServer(store, owner, quiet)
		s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			job, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) {
				fmt.Println("submitting")
				close(submitted)
				return "job-17", nil
			})
			if err != nil {
				return nil, err
			}
			select {
			case <-finished:
				return mcp.NewToolResultText(job + " is done"), nil
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}, mcptasks.Resumable()))
		c := dial(tasks.InProcess(s))
		return c, func() { stop(); c.Close() }
	}

	c, stop := deploy()
	task := must(c.Submit(context.Background(), exportCall))
	<-submitted

	c, stopNext := deploy()
	defer stopNext()
	stop()
	close(finished)
	show(c.Wait(context.Background(), task.ID))
	// Output:
	// submitting
	// job-17 is done
}

func ExampleWithPromotion() {
	s, tasks, stop := newServer(mcptasks.WithPromotion(50 * time.Millisecond))
	defer stop()
	release := make(chan struct{})
	s.AddTool(exportTool, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		<-release
		return export(ctx, req)
	})

	c := dial(tasks.InProcess(s))
	defer c.Close()
	task := must(c.Submit(context.Background(), exportCall))
	fmt.Println(task.Status)
	close(release)
	show(c.Wait(context.Background(), task.ID))
	// Output:
	// working
	// report.pdf
}

func ExampleWithFallback() {
	s, tasks, stop := newServer(mcptasks.WithFallback(50 * time.Millisecond))
	defer stop()
	s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcptasks.LeaveOpen(ctx)
	}))

	ctx := context.Background()
	c := dial(tasks.InProcess(s)).Client // mcp-go's own, which knows nothing of tasks
	defer c.Close()
	advice := mcp.GetTextFromContent(must(c.CallTool(ctx, exportCall)).Content[0])
	id := strings.Fields(advice)[1]
	fmt.Println(regexp.MustCompile(id+`|after \w+|\{.*\}`).ReplaceAllString(advice, "..."))

	check(tasks.Complete(ctx, id, mcp.NewToolResultText("report.pdf")))
	show(c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "wait_for_task", Arguments: map[string]string{"taskId": id}}}))
	// Output:
	// Task ... is still running .... Do not repeat the call that started it. To get its result, call wait_for_task with .... To stop it, call cancel_task with the same arguments.
	// report.pdf
}

func ExampleJoinBy() {
	s, tasks, stop := newServer()
	defer stop()
	byMonth := func(_ context.Context, req mcp.CallToolRequest) string { return req.GetString("month", "") }
	s.AddTools(tasks.Tool(exportTool, export, mcptasks.JoinBy(byMonth))) // or mcptasks.JoinRepeats()

	c := dial(tasks.InProcess(s))
	defer c.Close()
	may := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "export", Arguments: map[string]any{"month": "May"}}}
	first, second := must(c.Submit(context.Background(), may)), must(c.Submit(context.Background(), may))
	fmt.Println(first.ID == second.ID)
	// Output: true
}

func ExampleJoinRepeats() {
	ctx, mux := context.Background(), http.NewServeMux()

	tasks := mcptasks.New(mcptasks.WithOwnerHeaders("Authorization")) // each token is one person's
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(exportTool, export, mcptasks.JoinRepeats()))
	mux.Handle("/mcp", tasks.Handler(server.NewStreamableHTTPServer(s))) // or tasks.ServeStdio(s)

	defer tasks.Shutdown(ctx)
	web := httptest.NewServer(mux)
	defer web.Close()
	token := transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer ann"})
	c := dial(must(transport.NewStreamableHTTP(web.URL+"/mcp", token)))
	defer c.Close()
	first, second := must(c.Submit(ctx, exportCall)), must(c.Submit(ctx, exportCall))
	fmt.Println(first.ID == second.ID)
	// Output: true
}
