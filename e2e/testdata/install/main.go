// A user's program. The installation tests build it with one of the other files.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

func main() {
	ctx := context.Background()
	tasks := mcptasks.New(mcptasks.WithStore(must(open(ctx, os.Args[1]))))
	defer tasks.Shutdown(ctx)
	s := server.NewMCPServer("user", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("greet"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("hello"), nil
	}))

	c := mcptasks.NewClient(tasks.InProcess(s))
	if err := c.Start(ctx); err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	must(c.Initialize(ctx, mcp.InitializeRequest{}))
	task := must(c.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "greet"}}))
	result := must(c.Wait(ctx, task.ID))
	fmt.Println(must(tasks.Get(ctx, task.ID)).Status, mcp.GetTextFromContent(result.Content[0]))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
