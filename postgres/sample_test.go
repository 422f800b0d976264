package postgres_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

var newSample = flag.String("write-sample", "", "write a sample of the current format to this new file, such as testdata/marks-v3.sql")

// sampleTools has a tool for each state that a stored task can be in.
var sampleTools = map[string]mcp.TaskStatus{
	"working": "working", "ordinary": "working", "queued": "working", "open": "working", "asking": "input_required",
	"completed": "completed", "tool_error": "completed", "failed": "failed", "cancelled": "cancelled",
}

// A sampleServer runs the sample's tools. The one that writes a sample stalls
// midway, and the one that reads it carries on.
type sampleServer struct {
	*mcptasks.Manager
	server  *server.MCPServer
	writing bool
}

func newSampleServer(t *testing.T, store mcptasks.Store, writing bool, workers int) *sampleServer {
	s := &sampleServer{writing: writing}
	s.Manager = mcptasks.New(
		mcptasks.WithStore(store), mcptasks.WithNamespace("sample"), mcptasks.WithWorkers(workers),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "ann", nil }),
		mcptasks.WithLimits(mcptasks.Limits{Retention: mcptasks.Unlimited, RunTime: mcptasks.Unlimited, InputWait: mcptasks.Unlimited}),
	)
	s.server = server.NewMCPServer("sample", "1", mcptasks.WithTasks(s.Manager), server.WithElicitation())
	for name := range sampleTools {
		if name == "ordinary" {
			s.server.AddTools(s.Tool(mcp.NewTool(name), s.handle))
		} else if name != "queued" || !writing || workers == 0 { // so that the writer's worker leaves it queued
			s.server.AddTools(s.Tool(mcp.NewTool(name), s.handle, mcptasks.Resumable()))
		}
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.Shutdown(ctx) // the writer's ordinary tool never finishes
	})
	return s
}

func (s *sampleServer) handle(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	job, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) {
		return map[bool]string{true: "old job", false: "new job"}[s.writing], nil
	})
	if err != nil {
		return nil, err
	}
	mcptasks.Progress(ctx, 1, 2, "halfway")
	text := req.GetString("text", "") + ", " + job

	switch req.Params.Name {
	case "open":
		return mcptasks.LeaveOpen(ctx)
	case "completed":
		return mcp.NewToolResultStructured(map[string]int{"rows": 3}, text), nil
	case "tool_error":
		return mcp.NewToolResultError(text), nil
	case "failed":
		return nil, errors.New(text)
	case "asking":
		for _, key := range []string{"first", "second"} {
			answer, err := mcptasks.Elicit(ctx, key, mcp.ElicitationParams{
				Message: key + "?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`),
			})
			if err != nil {
				return nil, err
			}
			text += ", " + string(answer.Action)
		}
	}
	if s.writing {
		<-ctx.Done()
	}
	return mcp.NewToolResultText(text), ctx.Err()
}

// send makes a 2026-07-28 request, whose params are the given JSON members.
func (s *sampleServer) send(t *testing.T, method, members string) {
	t.Helper()
	client := s.InProcess(s.server)
	require.NoError(t, client.Start(t.Context()))
	defer client.Close()
	response, err := client.SendRequest(t.Context(), transport.JSONRPCRequest{
		JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(1), Method: method,
		Params: json.RawMessage(`{` + members + `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",
			"io.modelcontextprotocol/clientInfo":{"name":"sample","version":"1"},
			"io.modelcontextprotocol/clientCapabilities":{"elicitation":{"form":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}}}}`),
	})
	require.NoError(t, err)
	require.Nil(t, response.Error)
}

func (s *sampleServer) answer(t *testing.T, id, key, action string) {
	t.Helper()
	s.send(t, "tasks/update", fmt.Sprintf(`"taskId":%q,"inputResponses":{%q:{"action":%q,"content":{}}}`, id, key, action))
}

// await returns a tool's task once it is ready.
func (s *sampleServer) await(t *testing.T, tool string, ready func(mcptasks.Task) bool) mcptasks.Task {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(tick) {
		for task, err := range s.List(t.Context(), mcptasks.Filter{Owner: "ann", Tool: tool}) {
			require.NoError(t, err)
			task, err = s.Get(t.Context(), task.ID)
			require.NoError(t, err)
			if ready(task) {
				return task
			}
		}
		require.True(t, time.Now().Before(deadline), "waiting for the task of %s", tool)
	}
}

func ended(task mcptasks.Task) bool { return task.Status.IsTerminal() }

func asks(key string) func(mcptasks.Task) bool {
	return func(task mcptasks.Task) bool { _, ok := task.InputRequests[key]; return ok }
}

const sampleText = `naïve 'text' \ 😀`

// TestWriteSample adds a sample for a new version of the schema or of what is
// stored in it. A sample, once committed, is never written again.
func TestWriteSample(t *testing.T) {
	if *newSample == "" {
		t.Skip("needs -write-sample")
	}
	require.NoFileExists(t, *newSample)
	database := pgtest.Start(t)
	config := parse(t, database.URL)
	store := open(t, connect(t, config))
	s, front := newSampleServer(t, store, true, 10), newSampleServer(t, store, true, 0)
	for name := range sampleTools {
		to := map[bool]*sampleServer{false: s, true: front}[name == "queued"]
		to.send(t, "tools/call", fmt.Sprintf(`"name":%q,"arguments":{"text":%q}`, name, sampleText))
	}
	s.answer(t, s.await(t, "asking", asks("first")).ID, "first", "decline")
	s.await(t, "asking", asks("second"))
	for name := range sampleTools {
		task := s.await(t, name, func(task mcptasks.Task) bool { return name == "queued" || ended(task) || task.Progress == 1 })
		if name == "cancelled" {
			require.NoError(t, s.Cancel(t.Context(), task.ID))
		}
	}
	pool := connect(t, config)
	awaitCount(t, pool, 4, "mcptasks.tasks WHERE phase = 'ended'")
	awaitCount(t, pool, 1, "mcptasks.tasks WHERE phase = 'open'")
	writeMarks(t, pool)

	dump, err := database.Command("pg_dump", "--column-inserts", "--no-owner", "--no-privileges", database.URL).Output()
	require.NoError(t, err)
	dump = regexp.MustCompile(`(?m)^(\\.*|--.*|)\n`).ReplaceAll(dump, nil) // psql's own commands, and padding
	require.NoError(t, os.WriteFile(*newSample, dump, 0o644))
}

// Every release must open what each earlier one stored.
func TestStoredSamples(t *testing.T) {
	samples, err := filepath.Glob("testdata/*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, samples)
	pgtest.URL(t) // keeps the server between subtests
	t.Parallel()
	for _, sample := range samples {
		t.Run(filepath.Base(sample), func(t *testing.T) {
			pool := connect(t, database(t))
			restore(t, pool, sample)
			store := open(t, pool)
			s := newSampleServer(t, store, false, 10)
			checkSample(t, s, filepath.Base(sample))
			resumeSample(t, s, store)
		})
	}
}

// checkSample reads each task as it was stored.
func checkSample(t *testing.T, s *sampleServer, file string) {
	text := sampleText + ", old job"
	for name, status := range sampleTools {
		got := s.await(t, name, func(mcptasks.Task) bool { return true })
		assert.WithinRange(t, got.UpdatedAt, got.CreatedAt, got.CreatedAt.Add(time.Minute), name)
		want := mcptasks.Task{
			ID: got.ID, Status: status, Tool: name, Owner: "ann", TTL: mcptasks.Unlimited,
			CreatedAt: got.CreatedAt, UpdatedAt: got.UpdatedAt, PollInterval: got.PollInterval,
		}
		wantSteps := `{"submit":"old job"}`
		switch name {
		case "working", "ordinary", "open", "asking":
			want.Message, want.Progress, want.Total = "halfway", 1, 2
		case "queued":
			wantSteps = `{}`
		case "completed":
			want.Result, wantSteps = mcp.NewToolResultStructured(map[string]int{"rows": 3}, text), `{}`
		case "tool_error":
			want.Message, want.Result = text, mcp.NewToolResultError(text)
			if file == "v1.sql" { // its writer kept no steps after a tool error
				wantSteps = `{}`
			}
		case "failed":
			want.Message, want.Error = text, &mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: text}
		case "cancelled":
			want.Message = "cancelled by the server"
		}
		if name == "asking" {
			want.InputRequests = mcp.InputRequests{"second": mcp.NewElicitationInputRequest(mcp.ElicitationParams{
				Message: "second?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`),
			})}
		}
		if want.Result != nil && got.Result != nil {
			want.Result.Result = got.Result.Result // the envelope is the protocol's, not the tool's
		}
		assert.JSONEq(t, encode(t, want), encode(t, got), name)
		steps, err := s.Steps(t.Context(), got.ID)
		require.NoError(t, err)
		assert.JSONEq(t, wantSteps, encode(t, steps), "steps of %s", name)
	}
}

// resumeSample starts the manager and sees each unfinished task to its end.
func resumeSample(t *testing.T, s *sampleServer, store mcptasks.Store) {
	var held []driver.Lease
	for _, rec := range all(t, store, driver.Query{Namespace: "sample"}) {
		if rec.Phase == driver.PhaseHeld {
			held = append(held, leaseOf(rec))
		}
	}
	require.Len(t, held, 3)
	_, err := store.Renew(t.Context(), "sample", held, 0) // they lapse now, whatever this machine's date
	require.NoError(t, err)
	s.Start()

	s.answer(t, s.await(t, "asking", asks("second")).ID, "second", "accept")
	open := s.await(t, "open", func(mcptasks.Task) bool { return true })
	require.NoError(t, s.Complete(t.Context(), open.ID, mcp.NewToolResultText(sampleText+", settled")))
	for name, want := range map[string]string{
		"working": "old job", "queued": "new job", "asking": "old job, decline, accept", "open": "settled",
	} {
		task := s.await(t, name, ended)
		require.NotNil(t, task.Result, "%+v", task)
		assert.Equal(t, sampleText+", "+want, mcp.GetTextFromContent(task.Result.Content[0]), name)
	}
	assert.Contains(t, s.await(t, "ordinary", ended).Message, "server stopped")
}

func encode(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}
