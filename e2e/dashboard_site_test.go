package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/dashboard"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/sqlite"
)

// These are as long as real ones get.
const (
	longTool  = "github_actions_rerun_failed_workflow_v2"
	longStep  = "upload_the_release_artifacts_to_object_stores"
	longOwner = "deployment.pipeline.owner@engineering.example.com"
)

// An opsSite is a server in this process, in a namespace of its own, with its dashboard open in a browser.
type opsSite struct {
	*harness.Browser
	t        *testing.T
	database string
	tasks    *mcptasks.Manager
	web      *httptest.Server
	// hung keeps the dashboard from answering while it is locked.
	hung sync.RWMutex
}

type bearerKey struct{}

// newOpsSite names owners by their bearer tokens, unless it is given options.
func newOpsSite(t *testing.T, b *harness.Browser, database string, opts ...mcptasks.Option) *opsSite {
	if opts == nil {
		opts = append(opts, mcptasks.WithOwner(func(ctx context.Context) (string, error) { return fmt.Sprint(ctx.Value(bearerKey{})), nil }))
	}
	s := &opsSite{Browser: b, t: t, database: database}
	s.tasks = mcptasks.New(append(opts, mcptasks.WithStore(openOpsStore(t, database)), mcptasks.WithNamespace(rand.Text()),
		mcptasks.WithLogger(slog.New(slog.DiscardHandler)))...)
	mcpServer := server.NewMCPServer("ops", "1", mcptasks.WithTasks(s.tasks))
	neverDone := mcptasks.OnEnd(func(context.Context, mcptasks.Task, map[string]json.RawMessage) error {
		return mcptasks.RetryAfter(errors.New("the service is down"), time.Hour)
	})
	mcpServer.AddTools(
		s.tasks.Tool(mcp.NewTool(longTool), gatedRelease, mcptasks.Resumable()),
		s.tasks.Tool(mcp.NewTool("owing"), gatedRelease, mcptasks.Resumable(), neverDone))

	endpoint := s.tasks.Handler(server.NewStreamableHTTPServer(mcpServer))
	pages := dashboard.New(s.tasks, func(*http.Request) dashboard.Access {
		s.hung.RLock()
		defer s.hung.RUnlock()
		return dashboard.Access{View: true, Values: true, Act: true}
	})
	mux := http.NewServeMux()
	mux.Handle("/ops/", pages)
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		endpoint.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), bearerKey{}, token)))
	})
	s.web = httptest.NewServer(mux)
	t.Cleanup(s.stop)
	b.Screen(1280, 800, "light")
	return s
}

func (s *opsSite) stop() {
	s.web.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s.tasks.Shutdown(ctx)
}

func openOpsStore(t *testing.T, database string) mcptasks.Store {
	path, isFile := strings.CutPrefix(database, "sqlite:")
	if !isFile {
		return openPostgres(t, database)
	}
	store, err := sqlite.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

// gatedRelease has a step, which ends as the argument "then" says. If that succeeds it waits for two
// signals, and prints so many lines after each.
func gatedRelease(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	then := req.GetString("then", "")
	_, err := mcptasks.Step(ctx, longStep, func(ctx context.Context) (bool, error) {
		if then == "hang" {
			<-ctx.Done()
		}
		if then != "" {
			return false, errors.New("https://objects.example.com/releases/2026/01/a-file-with-a-long-name.tar.gz: 503")
		}
		return true, nil
	})
	if then == "tool error" {
		return mcp.NewToolResultError(err.Error()), nil
	}
	for gate := 1; gate <= 2 && err == nil; gate++ {
		var lines int
		mcptasks.Progress(ctx, float64(gate), 3, fmt.Sprint("at gate ", gate))
		lines, err = mcptasks.Await[int](ctx, "approved", time.Hour)
		for line := range lines {
			fmt.Fprintf(mcptasks.Output(ctx), "gate %d, line %d\n", gate, line+1)
		}
	}
	return mcp.NewToolResultText("released"), err
}

// start returns the ID of a new task once that has got as far as it will.
func (s *opsSite) start(owner, tool, then string) string {
	s.t.Helper()
	task, err := harness.NewClient(s.web.URL+"/mcp", harness.WithBearer(owner)).Call(s.t.Context(), tool, harness.Args{"then": then})
	require.NoError(s.t, err)
	require.Eventually(s.t, func() bool {
		d, err := s.tasks.Inspect(s.t.Context(), task.ID)
		return err == nil && (d.Status.IsTerminal() || len(d.Doing) > 0 || then == "")
	}, time.Minute, 20*time.Millisecond)
	return task.ID
}

func (s *opsSite) visit(link string) { s.Open(s.web.URL + "/ops/" + link) }

// filter types into a field of the list's form, in place of what it has, and submits that.
func (s *opsSite) filter(field, text string) {
	s.TabTo("#filters [name=" + field + "]") // which selects its text
	s.Type(text)
	s.Submit()
}

// lists asserts which tasks the page has.
func (s *opsSite) lists(ids ...string) {
	s.t.Helper()
	assert.Equal(s.t, strings.Join(ids, ","), s.Eval(rowIDs), s.Eval("location"))
}
