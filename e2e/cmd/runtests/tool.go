package main

import (
	"context"
	"os/exec"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
)

func addRunTests(s *server.MCPServer, tasks *mcptasks.Manager) {
	tool := mcp.NewTool("run_tests", mcp.WithDescription("Run the tests of a Go module."), mcp.WithString("dir"))
	s.AddTools(tasks.Tool(tool, runTests, mcptasks.Resumable()))
}

func runTests(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	cmd := exec.Command("go", "test", "./...")
	cmd.Dir = req.GetString("dir", ".")
	status, err := commands.Run(ctx, "tests", cmd)
	if err != nil {
		return nil, err
	}
	result := mcp.NewToolResultText(status.String() + "\n" + status.Tail)
	result.IsError = status.Code != 0
	return result, nil
}
