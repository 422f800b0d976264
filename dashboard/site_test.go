package dashboard_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/dashboard"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

var everything = dashboard.Access{View: true, Values: true, Act: true}

// A site is a server with one tool, and its dashboard, in a synctest bubble.
type site struct {
	t       *testing.T
	store   *faulty.Store
	tasks   *mcptasks.Manager
	server  *server.MCPServer
	client  *mcptasks.Client
	handler http.Handler
	access  dashboard.Access
}

type ownerKey struct{}

// silent lets a client be asked.
type silent struct{ client.ElicitationHandler }

func withSite(t *testing.T, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSite(t, mcptasks.NewMemoryStore(1<<30))) })
}

func newSite(t *testing.T, store mcptasks.Store, opts ...mcptasks.Option) *site {
	s := &site{t: t, store: faulty.Wrap(store), access: everything}
	if !slices.ContainsFunc(opts, namesOwners) {
		opts = append(opts, mcptasks.WithOwner(func(ctx context.Context) (string, error) { return fmt.Sprint(ctx.Value(ownerKey{})), nil }))
	}
	s.tasks = mcptasks.New(append(opts, mcptasks.WithStore(s.store), mcptasks.WithLogger(slog.New(slog.DiscardHandler)))...)
	s.handler = dashboard.New(s.tasks, func(*http.Request) dashboard.Access { return s.access })
	mcpServer := server.NewMCPServer("test", "1", mcptasks.WithTasks(s.tasks))
	mcpServer.AddTools(s.tasks.Tool(mcp.NewTool("job"), job, mcptasks.Resumable(), mcptasks.ParkAfter(time.Minute)))
	s.server = mcpServer
	s.client = mcptasks.NewClient(s.tasks.InProcess(mcpServer), client.WithElicitationHandler(silent{}))
	require.NoError(t, s.client.Start(t.Context()))
	_, err := s.client.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = s.client.Close()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		s.tasks.Shutdown(ctx)
	})
	return s
}

func namesOwners(option mcptasks.Option) bool { return mcptasks.New(option).Info().OwnerHeaders != nil }

// addTool adds another resumable tool that does what job does.
func (s *site) addTool(name string, opts ...mcptasks.ToolOption) {
	s.server.AddTools(s.tasks.Tool(mcp.NewTool(name), job, append(opts, mcptasks.Resumable())...))
}

// job puts the argument "text" wherever a user's data can go, and ends as "then" says.
func job(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	text := req.GetString("text", "")
	mcptasks.Progress(ctx, 1, 4, "progress "+text)
	fmt.Fprintln(mcptasks.Output(ctx), "output", text)
	_, err := mcptasks.Retry(ctx, "fetch", mcptasks.Backoff{First: 100 * time.Millisecond}, func(ctx context.Context) (string, error) {
		time.Sleep(100 * time.Millisecond)
		if mcptasks.TryNumber(ctx) == 1 {
			return "", errors.New("try " + text)
		}
		return "value " + text, nil
	})
	if err != nil {
		return nil, err
	}
	switch req.GetString("then", "") {
	case "fail":
		err = errors.New("failure " + text)
	case "tool_error":
		return mcp.NewToolResultError("refusal " + text), nil
	case "ask":
		_, err = mcptasks.Elicit(ctx, "sure", mcp.ElicitationParams{Message: "question " + text, RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}}})
	case "await":
		text, err = mcptasks.Await[string](ctx, "go", time.Hour)
	case "gates":
		if _, err = mcptasks.Await[string](ctx, "go", time.Hour); err == nil {
			text, err = mcptasks.Await[string](ctx, "go", time.Hour)
		}
	case "ask twice":
		question := mcp.ElicitationParams{Message: "Sure?", RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}}}
		return server.NewInputRequestBuilder("").Elicit("first", question).Elicit("second", question).ToolResult(), nil
	case "nap":
		err = mcptasks.Sleep(ctx, "nap", 2*time.Minute)
	case "print":
		for i := 1; i <= 3000 && err == nil; i++ {
			_, err = fmt.Fprintf(mcptasks.Output(ctx), "\x1b[32mline %d\x1b[0m %s\n", i, strings.Repeat(".", 400))
		}
	case "hang":
		_, err = mcptasks.Step(ctx, "hang", func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
	case "loop":
		for i := 0; i < 450 && err == nil; i++ {
			_, err = mcptasks.Step(ctx, fmt.Sprint("item ", i), func(context.Context) (int, error) { time.Sleep(time.Millisecond); return i, nil })
		}
	}
	return mcp.NewToolResultText("result " + text), err
}

// start makes a task, and gives it time to get as far as it will.
func (s *site) start(owner, then, text string) string { return s.call("job", owner, then, text) }

func (s *site) call(tool, owner, then, text string) string {
	call := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: map[string]string{"then": then, "text": text}}}
	task, err := s.client.Submit(context.WithValue(s.t.Context(), ownerKey{}, owner), call)
	require.NoError(s.t, err)
	time.Sleep(3 * time.Second)
	return task.ID
}

// plant stores a task that ends at once, which is far quicker than to run one.
func (s *site) plant(id, owner, tool string, stage mcptasks.Stage) string {
	rec := driver.Record{ID: cmp.Or(id, uuid.NewString()), Owner: "user:" + owner, Tool: tool, Phase: driver.PhaseOpen, Stage: driver.StageOpen}
	_, err := s.store.Create(s.t.Context(), rec, nil, driver.Quota{Total: 1000, PerOwner: 1000})
	require.NoError(s.t, err)
	_, err = s.store.Update(s.t.Context(), "", rec.ID, func(e *driver.Edit) error {
		e.Record.Phase, e.Record.Stage, e.Record.Status, e.Record.UpdatedAt = driver.PhaseEnded, stage, mcp.TaskStatusCancelled, e.Now
		return nil
	})
	require.NoError(s.t, err)
	return rec.ID
}

func (s *site) stage(id string) mcptasks.Stage {
	task, err := s.tasks.Get(s.t.Context(), id)
	require.NoError(s.t, err)
	return task.Stage()
}

// A page is a response.
type page struct{ *httptest.ResponseRecorder }

func (s *site) do(r *http.Request) page {
	p := page{httptest.NewRecorder()}
	s.handler.ServeHTTP(p.ResponseRecorder, r)
	return p
}

func (s *site) get(link string) page {
	return s.do(httptest.NewRequest(http.MethodGet, "/ops/"+strings.TrimPrefix(link, "./"), nil))
}

// follow goes where a response leads, if it leads anywhere.
func (s *site) follow(p page) page {
	if target := p.Header().Get("Location"); target != "" {
		return s.get(target)
	}
	return p
}

func form(link string, values url.Values) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/ops/"+strings.TrimPrefix(link, "./"), strings.NewReader(values.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (s *site) post(link string, values url.Values) page { return s.do(form(link, values)) }

// text returns what a reader sees.
func (p page) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(p.Body.String(), " "))), " ")
}

// all returns the group of each match in the page's source.
func (p page) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.Body.String(), -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (p page) ids() []string { return p.all(`<tr id="task-([^"]+)"`) }

// link returns the target of the link with a text, or nothing.
func (p page) link(text string) string {
	return strings.Join(p.all(`href="([^"]+)">`+text+`</a>`), "")
}
