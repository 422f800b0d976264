package guides

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/sqlite"
)

func run(ctx context.Context, dir string, listener net.Listener) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := sqlite.Open(ctx, filepath.Join(dir, "tasks.db"))
	if err != nil {
		return err
	}
	defer store.Close()

	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithOwnerHeaders("X-User")) // your proxy must set it
	s := server.NewMCPServer("studio", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("render"), render, mcptasks.Resumable()))
	web := &http.Server{Handler: tasks.Handler(server.NewStreamableHTTPServer(s)), ReadHeaderTimeout: time.Minute}
	go func() { log.Print(web.Serve(listener)) }()

	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.Background(), 7*time.Second) // ctx has ended
	defer cancel()
	return errors.Join(tasks.Shutdown(grace), web.Shutdown(grace))
}

func render(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if err := mcptasks.Sleep(ctx, "render", time.Second); err != nil {
		return nil, err
	}
	return mcp.NewToolResultText("film.mp4"), nil
}

func TestATaskOutlivesItsContainer(t *testing.T) {
	dir, ann := t.TempDir(), mcptasks.SendHeaders(t.Context(), http.Header{"X-User": {"ann"}})
	during := func(visit func(*mcptasks.Client)) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ctx, terminate := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- run(ctx, dir, listener) }()
		c := dial(t, "http://"+listener.Addr().String())
		visit(c)
		require.NoError(t, c.Close())
		terminate()
		require.NoError(t, <-stopped)
	}
	var task mcptasks.Task
	during(func(c *mcptasks.Client) {
		var err error
		task, err = c.Submit(ann, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "render"}})
		require.NoError(t, err)
	})
	during(func(c *mcptasks.Client) {
		result, err := c.Wait(ann, task.ID)
		require.NoError(t, err)
		assert.Equal(t, "film.mp4", mcp.GetTextFromContent(result.Content[0]))
	})
}
