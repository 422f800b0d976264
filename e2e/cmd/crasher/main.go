// Command crasher is a server on a SQLite file whose one tool, which is
// resumable, kills the process.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/sqlite"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: crasher FILE")
	}
	store, err := sqlite.Open(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "listening on http://%s\n", listener.Addr())

	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithLease(200*time.Millisecond))
	s := server.NewMCPServer("crasher", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("crash"), crash, mcptasks.Resumable()))
	log.Fatal(http.Serve(listener, tasks.Handler(server.NewStreamableHTTPServer(s))))
}

// crash asks first, so that its caller is sure to get the handle.
func crash(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	question := mcp.ElicitationParams{Message: "Crash?", RequestedSchema: map[string]string{"type": "object"}}
	if _, err := mcptasks.Elicit(ctx, "ready", question); err != nil {
		return nil, err
	}
	if err := syscall.Kill(os.Getpid(), syscall.SIGKILL); err != nil {
		return nil, err
	}
	select {}
}
