package mcptasks_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

// reportServer returns a transport to a server in this process. Its tool "export"
// makes a report, and "publish" asks before it acts.
func reportServer() (t transport.Interface, stop func()) {
	tasks := mcptasks.New()
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(
		tasks.Tool(mcp.NewTool("export"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText("report.pdf"), nil
		}),
		tasks.Tool(mcp.NewTool("publish"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			form := mcp.ElicitationParams{Message: "Publish the report?", RequestedSchema: map[string]any{"type": "object"}}
			answer, err := mcptasks.Elicit(ctx, "approve", form)
			if err != nil {
				return nil, err
			}
			return mcp.NewToolResultText("the user chose to " + string(answer.Action)), nil
		}),
	)
	return tasks.InProcess(s), func() { _ = tasks.Shutdown(context.Background()) }
}

// reportClient returns a client of reportServer, whose user approves of everything.
func reportClient(ctx context.Context) (c *mcptasks.Client, stop func()) {
	t, stopServer := reportServer()
	c = mcptasks.NewClient(t, client.WithElicitationHandler(approver{}))
	if err := c.Start(ctx); err != nil {
		log.Fatal(err)
	}
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		log.Fatal(err)
	}
	return c, func() { _ = c.Close(); stopServer() }
}

// approver stands for a user who agrees to everything.
type approver struct{}

func (approver) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept}}, nil
}

func ExampleClient() {
	ctx := context.Background()
	t, stop := reportServer() // or transport.NewStreamableHTTP, transport.NewStdio, ...
	defer stop()

	c := mcptasks.NewClient(t, client.WithElicitationHandler(approver{}))
	defer c.Close()
	if err := c.Start(ctx); err != nil {
		panic(err)
	}
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		panic(err)
	}
	result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "publish"}})
	if err != nil {
		panic(err)
	}
	fmt.Println(mcp.GetTextFromContent(result.Content[0]))
	// Output: the user chose to accept
}

func ExampleClient_Wait() {
	ctx := context.Background()
	c, stop := reportClient(ctx)
	defer stop()

	task, err := c.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "export"}})
	if err != nil {
		panic(err)
	}
	result := task.Result // if the server made no task
	if task.ID != "" {
		// Save the ID. Any client of the same owner can wait for it, at any time.
		if result, err = c.Wait(ctx, task.ID); err != nil {
			panic(err)
		}
	}
	fmt.Println(mcp.GetTextFromContent(result.Content[0]))
	// Output: report.pdf
}

func ExampleWatchStatus() {
	ctx := context.Background()
	c, stop := reportClient(ctx)
	defer stop()

	ctx = mcptasks.WatchStatus(ctx, func(task mcptasks.Task) {
		fmt.Println(task.Status) // task.Message, task.Progress and task.Total make a progress bar
	})
	if _, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "export"}}); err != nil {
		panic(err)
	}
	// Output:
	// working
	// completed
}

func ExampleTaskError() {
	ctx := context.Background()
	c, stop := reportClient(ctx)
	defer stop()

	task, err := c.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "publish"}})
	if err != nil {
		panic(err)
	}
	if err := c.Cancel(ctx, task.ID); err != nil {
		panic(err)
	}
	_, err = c.Wait(ctx, task.ID)
	var ended *mcptasks.TaskError
	if errors.As(err, &ended) {
		fmt.Println(ended.Task.Status, errors.Is(err, mcptasks.ErrCancelled))
	}
	// Output: cancelled true
}

func ExampleWatchOutput() {
	s, tasks, stop := newServer()
	defer stop()
	s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		fmt.Fprintln(mcptasks.Output(ctx), "3 pages rendered")
		return export(ctx, req)
	}))
	ctx, c := context.Background(), dial(tasks.InProcess(s))
	defer c.Close()

	ctx = mcptasks.WatchOutput(ctx, os.Stdout)
	show(c.CallTool(ctx, exportCall))
	// Output:
	// 3 pages rendered
	// report.pdf
}
