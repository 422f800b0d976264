package sqlite_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/sqlite"
)

// The files in testdata were written by earlier versions, and every later one
// must open them. Never write one again: when a stored format changes, add one.
var newSample = flag.String("new-sample", "", "write a sample in today's format to this new `file`")

// sampleTime is where the clock of a synctest bubble starts.
var sampleTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// A sampleTask is a task in a sample. Each has a tool of its own, named for its state.
type sampleTask struct {
	tool            string
	status          mcp.TaskStatus
	message         string
	progress, total float64
	detail          string // JSON of its questions, result or error
	steps           string
	end             string // its result or failure once a server has taken it up
}

const sampleSteps = `{"submit":{"job":9007199254740993,"by":"the old server"}}`

var sampleTasks = []sampleTask{
	{tool: "working", status: mcp.TaskStatusWorking, message: "rendering é", progress: 3, total: 10, steps: sampleSteps,
		end: "ann of acme exports Q3: job 9007199254740993 by the old server, note before"},
	{tool: "input_required", status: mcp.TaskStatusInputRequired, steps: sampleSteps,
		detail: `{"approve":{"method":"elicitation/create","params":{"mode":"form","message":"Go on?",
			"requestedSchema":{"type":"object","properties":{"note":{"type":"string"}}}}}}`,
		end: "ann of acme exports Q3: job 9007199254740993 by the old server, note after"},
	{tool: "queued", status: mcp.TaskStatusWorking,
		end: "ann of acme exports Q3: job 9007199254740993 by the new server, note after"},
	{tool: "ordinary", status: mcp.TaskStatusWorking, end: "the server stopped before the task finished"},
	{tool: "open", status: mcp.TaskStatusWorking, end: "settled"},
	{tool: "completed", status: mcp.TaskStatusCompleted,
		detail: `{"content":[{"type":"text","text":"done"}],"structuredContent":{"rows":42}}`},
	{tool: "tool_error", status: mcp.TaskStatusCompleted, message: "no such report",
		detail: `{"content":[{"type":"text","text":"no such report"}],"isError":true}`},
	{tool: "failed", status: mcp.TaskStatusFailed, message: "the renderer is down",
		detail: `{"code":-32603,"message":"the renderer is down"}`},
	{tool: "cancelled", status: mcp.TaskStatusCancelled, message: "cancelled by the client", steps: sampleSteps},
}

type tenantKey struct{}

// sampleServer returns a manager that has not started, and its server. The old
// server, which wrote the sample, never finishes an export.
func sampleServer(store mcptasks.Store, name string, opts ...mcptasks.Option) (*mcptasks.Manager, *server.MCPServer) {
	tasks := mcptasks.New(append(opts, mcptasks.WithStore(store), mcptasks.WithNamespace("reports"),
		mcptasks.WithLimits(mcptasks.Limits{Retention: mcptasks.Unlimited, RunTime: mcptasks.Unlimited, InputWait: mcptasks.Unlimited}),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "ann", nil }),
		mcptasks.WithSavedContext(
			func(context.Context) ([]byte, error) { return []byte("acme"), nil },
			func(ctx context.Context, saved []byte) (context.Context, error) {
				return context.WithValue(ctx, tenantKey{}, string(saved)), nil
			}))...)
	type job struct {
		Job int64  `json:"job"`
		By  string `json:"by"`
	}
	export := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		submitted, err := mcptasks.Step(ctx, "submit", func(context.Context) (job, error) { return job{1<<53 + 1, name}, nil })
		if err != nil {
			return nil, err
		}
		answer, err := mcptasks.Elicit(ctx, "approve", mcp.ElicitationParams{Mode: "form", Message: "Go on?",
			RequestedSchema: json.RawMessage(`{"type":"object","properties":{"note":{"type":"string"}}}`)})
		if err != nil {
			return nil, err
		}
		if mcptasks.Progress(ctx, 3, 10, "rendering é"); name == "the old server" {
			<-ctx.Done()
		}
		return mcp.NewToolResultText(fmt.Sprintf("%s of %s exports %s: job %d by %s, note %s", mcptasks.Owner(ctx),
			ctx.Value(tenantKey{}), req.GetString("report", ""), submitted.Job, submitted.By, answer.Content.(map[string]any)["note"])), nil
	}
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	for _, tool := range []string{"working", "input_required", "queued", "cancelled"} {
		s.AddTools(tasks.Tool(mcp.NewTool(tool), export, mcptasks.Resumable()))
	}
	for _, tool := range []string{"ordinary", "open", "completed", "tool_error", "failed"} {
		s.AddTools(tasks.Tool(mcp.NewTool(tool), ordinaryTool))
	}
	return tasks, s
}

func ordinaryTool(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	switch req.Params.Name {
	case "open":
		return mcptasks.LeaveOpen(ctx)
	case "completed":
		return mcp.NewToolResultStructured(map[string]int{"rows": 42}, "done"), nil
	case "tool_error":
		return mcp.NewToolResultError("no such report"), nil
	case "failed":
		return nil, errors.New("the renderer is down")
	}
	<-ctx.Done()
	return nil, context.Cause(ctx)
}

// A noteTaker is a user who answers every question with a note.
type noteTaker string

func (n noteTaker) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{
		Action: mcp.ElicitationResponseActionAccept, Content: map[string]noteTaker{"note": n},
	}}, nil
}

func startClient(t *testing.T, tasks *mcptasks.Manager, s *server.MCPServer) *mcptasks.Client {
	c := mcptasks.NewClient(tasks.InProcess(s), client.WithElicitationHandler(noteTaker("after")))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		_, _ = c.Close(), tasks.Shutdown(ctx) // a server that has "died" cannot shut down cleanly
	})
	require.NoError(t, c.Start(t.Context()))
	_, err := c.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	return c
}

// writeSample leaves a file as a server that died would.
func writeSample(t *testing.T, path string) {
	require.NoFileExists(t, path, "a sample is never written again")
	synctest.Test(t, func(t *testing.T) {
		ctx, quiet := t.Context(), mcptasks.WithLogger(slog.New(slog.DiscardHandler))
		store, err := sqlite.Open(ctx, path)
		require.NoError(t, err)
		tasks, s := sampleServer(store, "the old server", quiet)
		s.DeleteTools("queued")
		worker := startClient(t, tasks, s)
		tasks, s = sampleServer(store, "the old server", quiet, mcptasks.WithWorkers(0))
		front := startClient(t, tasks, s)

		for _, want := range sampleTasks {
			c := worker
			if want.tool == "queued" {
				c = front
			}
			task, err := c.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{
				Name: want.tool, Arguments: map[string]string{"report": "Q3"},
			}})
			require.NoError(t, err)
			synctest.Wait()
			switch want.tool {
			case "working":
				answer, _ := noteTaker("before").Elicit(ctx, mcp.ElicitationRequest{})
				require.NoError(t, c.Update(ctx, task.ID, mcp.InputResponses{"approve": mcp.NewElicitationInputResponse(*answer)}))
			case "cancelled":
				require.NoError(t, c.Cancel(ctx, task.ID))
			}
			time.Sleep(time.Second)
		}
		require.NoError(t, store.Close())
	})
}

func TestSamples(t *testing.T) {
	if *newSample != "" {
		writeSample(t, *newSample)
	}
	samples, err := filepath.Glob("testdata/*.db")
	require.NoError(t, err)
	require.NotEmpty(t, samples)
	for _, sample := range samples {
		t.Run(filepath.Base(sample), func(t *testing.T) {
			data, err := os.ReadFile(sample)
			require.NoError(t, err)
			path := filepath.Join(t.TempDir(), "copy.db")
			require.NoError(t, os.WriteFile(path, data, 0o600))
			checkSample(t, path)
		})
	}
	t.Run("today's format", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "fresh.db")
		writeSample(t, path)
		checkSample(t, path)
	})
}

func checkSample(t *testing.T, path string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	store, err := sqlite.Open(ctx, path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	tasks, s := sampleServer(store, "the new server", mcptasks.WithLease(2*time.Second))

	var ids []string
	for task, err := range tasks.List(ctx, mcptasks.Filter{Owner: "ann"}) {
		require.NoError(t, err)
		ids = append(ids, task.ID)
	}
	require.Len(t, ids, len(sampleTasks))
	for i, want := range sampleTasks {
		want.check(t, tasks, ids[i], sampleTime.Add(time.Duration(i)*time.Second))
	}

	c := startClient(t, tasks, s)
	open := slices.IndexFunc(sampleTasks, func(task sampleTask) bool { return task.tool == "open" })
	require.NoError(t, tasks.Complete(ctx, ids[open], mcp.NewToolResultText("settled")))
	for i, want := range sampleTasks {
		result, err := c.Wait(ctx, ids[i])
		switch {
		case want.end == "":
			want.check(t, tasks, ids[i], sampleTime.Add(time.Duration(i)*time.Second))
		case want.tool == "ordinary":
			assert.ErrorContains(t, err, want.end)
		case assert.NoError(t, err, want.tool):
			assert.Equal(t, want.end, mcp.GetTextFromContent(result.Content[0]))
		}
	}
}

func (want sampleTask) check(t *testing.T, tasks *mcptasks.Manager, id string, created time.Time) {
	task, err := tasks.Get(t.Context(), id)
	require.NoError(t, err)
	steps, err := tasks.Steps(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, "ann", task.Owner)
	assert.Equal(t, mcptasks.Unlimited, task.TTL)
	assert.Equal(t, created, task.CreatedAt.UTC())
	assert.WithinRange(t, task.UpdatedAt, created, created.Add(time.Second))

	got := sampleTask{
		tool: task.Tool, status: task.Status, message: task.Message, progress: task.Progress, total: task.Total,
		steps: toJSON(t, steps), detail: want.detail, end: want.end,
	}
	assert.Equal(t, want, got)
	if detail := toJSON(t, task.InputRequests) + toJSON(t, task.Result) + toJSON(t, task.Error); detail+want.detail != "" {
		assert.JSONEq(t, want.detail, detail, want.tool)
	}
}

// toJSON returns "" for what is empty.
func toJSON(t *testing.T, v any) string {
	data, err := json.Marshal(v)
	require.NoError(t, err)
	if text := string(data); text != "null" && text != "{}" {
		return text
	}
	return ""
}
