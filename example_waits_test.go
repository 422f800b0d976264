package mcptasks_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
)

func ExampleAwait() {
	s, tasks, stop := newServer()
	defer stop()
	s.AddTools(tasks.Tool(exportTool, func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		file, err := mcptasks.Await[string](ctx, "rendered", time.Hour)
		return mcp.NewToolResultText(file), err
	}))
	ctx, c := context.Background(), dial(tasks.InProcess(s))
	defer c.Close()

	task := must(c.Submit(ctx, exportCall))
	check(tasks.Signal(ctx, task.ID, "rendered", "report.pdf")) // as a webhook's handler would
	show(c.Wait(ctx, task.ID))
	// Output: report.pdf
}

func ExampleRetry() {
	backoff := mcptasks.Backoff{Tries: 3, First: time.Millisecond}
	fmt.Println(mcptasks.Retry(context.Background(), "submit", backoff, func(ctx context.Context) (string, error) {
		if mcptasks.TryNumber(ctx) < 3 {
			return "", errors.New("busy") // wrap it in mcptasks.Permanent to give up at once
		}
		return "job-7", nil
	}))
	// Output: job-7 <nil>
}

func ExampleOnEnd() {
	s, tasks, stop := newServer()
	defer stop()
	submitted, aborted := make(chan struct{}), make(chan string, 1)
	render := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if _, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) { return "job-7", nil }); err != nil {
			return nil, err
		}
		close(submitted)
		return neverEnds(ctx, req)
	}
	s.AddTools(tasks.Tool(exportTool, render, mcptasks.OnEnd(func(_ context.Context, task mcptasks.Task, steps map[string]json.RawMessage) error {
		if job, ok := steps["submit"]; ok && task.Stage() != mcptasks.StageSucceeded {
			aborted <- string(job)
		}
		return nil
	})))
	ctx, c := context.Background(), dial(tasks.InProcess(s))
	defer c.Close()

	task := must(c.Submit(ctx, exportCall))
	<-submitted
	check(c.Cancel(ctx, task.ID))
	fmt.Println("aborted", <-aborted)
	// Output: aborted "job-7"
}
