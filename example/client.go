package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
)

// demo follows one task to its result, and cancels another.
func demo(ctx context.Context, url string, user *console) error {
	conn, err := transport.NewStreamableHTTP(url)
	if err != nil {
		return err
	}
	c := mcptasks.NewClient(conn, client.WithElicitationHandler(user))
	defer c.Close()
	if err := c.Start(ctx); err != nil {
		return err
	}
	hello := mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "example", Version: "1.0.0"}}
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{Params: hello}); err != nil {
		return err
	}
	checksum := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "checksum"}}

	// CallTool follows the task, and passes its question to the user.
	result, err := c.CallTool(mcptasks.WatchStatus(ctx, user.show), checksum)
	if err != nil {
		return err
	}
	for _, content := range result.Content {
		fmt.Fprintln(user.out, mcp.GetTextFromContent(content))
	}

	// Submit returns at once, with an ID to wait for or to cancel.
	task, err := c.Submit(ctx, checksum)
	if err != nil {
		return err
	}
	user.show(task)
	if err := c.Cancel(ctx, task.ID); err != nil {
		return err
	}
	if _, err := c.Wait(ctx, task.ID); !errors.Is(err, mcptasks.ErrCancelled) {
		return errors.Join(errors.New("the second task was not cancelled"), err)
	}
	fmt.Fprintln(user.out, "Task", task.ID, "cancelled")
	return nil
}
