package sqlite_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/sqlite"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := sqlite.Open(ctx, "tasks.db")
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	tasks := mcptasks.New(mcptasks.WithStore(store))
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = tasks.Shutdown(ctx) // resumable tasks go on after the restart
	}()

	s := server.NewMCPServer("studio", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("render"), render, mcptasks.Resumable()))
	if err := tasks.ServeStdio(s); err != nil {
		log.Print(err)
	}
}

// render submits a job to the farm, asks for approval, and follows the job.
func render(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	job, err := mcptasks.Step(ctx, "submit", func(ctx context.Context) (string, error) {
		return farm.Submit(ctx, mcptasks.TaskID(ctx)+"/submit") // an idempotency key
	})
	if err != nil {
		return nil, err
	}
	answer, err := mcptasks.Elicit(ctx, "approve", mcp.ElicitationParams{
		Message:         "Pay for " + job + "?",
		RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`),
	})
	if err != nil {
		return nil, err // after a shutdown, the next server goes on from here
	}
	if answer.Action != mcp.ElicitationResponseActionAccept {
		farm.Abort(job) // safe to repeat
		return mcp.NewToolResultError("not approved"), nil
	}
	film, err := farm.Wait(ctx, job) // safe to repeat, so it needs no step
	if err != nil {
		return nil, err
	}
	return mcp.NewToolResultText(film), nil
}

// abortJob stops the job of a task that was cancelled or has failed. A shutdown
// ends no resumable task, so it aborts nothing.
func abortJob(ctx context.Context, tasks *mcptasks.Manager, e mcptasks.Event) {
	if e.Kind != mcptasks.EventEnded || e.Task.Status == mcp.TaskStatusCompleted {
		return
	}
	steps, err := tasks.Steps(ctx, e.Task.ID)
	if err != nil {
		log.Print(err)
		return
	}
	var job string
	if json.Unmarshal(steps["submit"], &job) == nil {
		farm.Abort(job)
	}
}

// deploy starts a server on the file, and returns a client of it.
func deploy(ctx context.Context, path string) (c *mcptasks.Client, stop func()) {
	store, err := sqlite.Open(ctx, path)
	check(err)
	var tasks *mcptasks.Manager
	tasks = mcptasks.New(
		mcptasks.WithStore(store),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "ann", nil }),
		mcptasks.WithHook(func(ctx context.Context, e mcptasks.Event) { abortJob(ctx, tasks, e) }),
	)
	s := server.NewMCPServer("studio", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("render"), render, mcptasks.Resumable()))

	c = mcptasks.NewClient(tasks.InProcess(s), client.WithElicitationHandler(user{}))
	check(c.Start(ctx))
	_, err = c.Initialize(ctx, mcp.InitializeRequest{})
	check(err)
	return c, func() {
		check(c.Close())
		check(tasks.Shutdown(ctx))
		check(store.Close())
	}
}

// Two tasks each follow an external job across a redeploy. Neither job is
// submitted twice, and only the one whose task is cancelled is aborted.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "studio")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "tasks.db")

	c, stop := deploy(ctx, path)
	first, second := submit(ctx, c), submit(ctx, c)
	stop()

	fmt.Println("redeployed")
	c, stop = deploy(ctx, path)
	defer stop()
	result, err := c.Wait(ctx, first)
	check(err)
	fmt.Println(mcp.GetTextFromContent(result.Content[0]))
	check(c.Cancel(ctx, second))

	// Output:
	// farm: submitted job 1
	// farm: submitted job 2
	// redeployed
	// user: Pay for job 1? Yes.
	// job 1 is rendered
	// farm: aborted job 2
}

// submit starts a task and returns its ID once it waits for approval.
func submit(ctx context.Context, c *mcptasks.Client) string {
	task, err := c.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "render"}})
	for ; err == nil && task.Status == mcp.TaskStatusWorking; task, err = c.Get(ctx, task.ID) {
		time.Sleep(10 * time.Millisecond)
	}
	check(err)
	return task.ID
}

type user struct{}

func (user) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	fmt.Println("user:", req.Params.Message, "Yes.")
	var answer mcp.ElicitationResult
	answer.Action, answer.Content = mcp.ElicitationResponseActionAccept, struct{}{}
	return &answer, nil
}

// farm stands for an external system, which outlives the server.
var farm = renderFarm{}

// A renderFarm holds jobs by their idempotency keys.
type renderFarm map[string]string

func (f renderFarm) Submit(_ context.Context, key string) (string, error) {
	if f[key] == "" {
		f[key] = fmt.Sprint("job ", len(f)+1)
	}
	fmt.Println("farm: submitted", f[key])
	return f[key], nil
}

func (renderFarm) Wait(ctx context.Context, job string) (string, error) {
	return job + " is rendered", ctx.Err()
}

func (renderFarm) Abort(job string) { fmt.Println("farm: aborted", job) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
