// A user's tests, which need the root module's other packages and their embedded files.
package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
	"github.com/mcptasks/mcptasks/dashboard"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/mcptaskstest"
)

func TestDashboard(t *testing.T) {
	tasks := mcptasks.New()
	defer tasks.Shutdown(t.Context())
	handler := dashboard.New(tasks, func(*http.Request) dashboard.Access { return dashboard.Access{View: true} })
	for _, path := range []string{"/", "/style.css", "/live.js"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if w.Code != http.StatusOK {
			t.Errorf("%s has the status %d", path, w.Code)
		}
	}
}

func TestKit(t *testing.T) {
	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
		greet := func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText("hello"), nil
		}
		if got := s.Call(greet, nil).Text(); got != "hello" {
			t.Errorf("got %q", got)
		}
	})
}

func TestCommand(t *testing.T) {
	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
		task := s.Call(func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			_, err := commands.Run(ctx, "version", exec.Command("go", "version"))
			return mcp.NewToolResultText("done"), err
		}, nil)
		if task.Text() != "done" || !strings.HasPrefix(task.Output(), "go version") {
			t.Errorf("got %q after %q", task.Text(), task.Output())
		}
	})
}

// A wrapper is a store of the user's own.
type wrapper struct{ driver.Store }

var _ mcptasks.Store = wrapper{}
