package linear

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// neverAnswered keeps the handler waiting, so that only the clients change its task.
const neverAnswered = "never"

// A replica is a manager and a client of its server.
type replica struct {
	tasks  *mcptasks.Manager
	client *mcptasks.Client
}

func startReplica(t *testing.T, store mcptasks.Store, life lifetime) replica {
	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithNamespace(namespace+" "+string(life)),
		mcptasks.WithLimits(mcptasks.Limits{Retention: retentions[life]}), mcptasks.WithLease(time.Hour),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "ann", nil }))
	s := server.NewMCPServer("linear", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("ask"), ask))
	c := mcptasks.NewClient(tasks.InProcess(s),
		client.WithClientCapabilities(mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapability{}}))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		assert.NoError(t, errors.Join(c.Close(), tasks.Shutdown(ctx)))
	})
	require.NoError(t, c.Start(t.Context()))
	_, err := c.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	return replica{tasks, c}
}

// ask puts a question under each of the given keys.
func ask(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	questions := server.NewInputRequestBuilder("")
	for _, key := range append(req.GetStringSlice("keys", nil), neverAnswered) {
		questions.Elicit(key, mcp.ElicitationParams{Message: key, RequestedSchema: map[string]string{"type": "object"}})
	}
	return questions.ToolResult(), nil
}

// raceManagers checks one task through the public API of two managers. Each
// answer is to a question of its own, whose key is the call's mark.
func raceManagers(ctx context.Context, random *rand.Rand, replicas [2]replica, life lifetime) error {
	var scripts [clients][]call
	var keys []string
	for client := range scripts {
		scripts[client] = script(random, client, []verb{get, answer}, []lifetime{life})
		for _, c := range scripts[client] {
			if c.verb == answer {
				keys = append(keys, c.mark)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	c := replicas[0].client
	task, err := c.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "ask", Arguments: map[string]any{"keys": keys}}})
	for ; err == nil && task.Status == mcp.TaskStatusWorking; time.Sleep(time.Millisecond) {
		task, err = c.Get(ctx, task.ID)
	}
	if err != nil || task.Status != mcp.TaskStatusInputRequired {
		return errors.Join(err, fmt.Errorf("the task did not ask its questions: %+v", task))
	}
	defer replicas[0].tasks.Cancel(ctx, task.ID) //nolint:errcheck // it has nearly always ended

	return race(model(newTask, stepManager), scripts, func(client int, c call) (reply, error) {
		return replicas[client%2].call(ctx, task.ID, keys, c)
	})
}

func (r replica) call(ctx context.Context, id string, keys []string, c call) (reply, error) {
	switch c.verb {
	case answer:
		var yes mcp.ElicitationResult
		yes.Action, yes.Content = mcp.ElicitationResponseActionAccept, struct{}{}
		return reply{}, r.client.Update(ctx, id, mcp.InputResponses{c.mark: mcp.NewElicitationInputResponse(yes)})
	case cancel:
		return reply{}, r.client.Cancel(ctx, id)
	case complete:
		return reply{}, r.tasks.Complete(ctx, id, mcp.NewToolResultText(c.mark))
	}
	task, err := r.client.Get(ctx, id)
	got := reply{status: task.Status}
	switch task.Status {
	case mcp.TaskStatusCompleted:
		got.marks = mcp.GetTextFromContent(task.Result.Content[0])
	case mcp.TaskStatusInputRequired:
		got.status, got.marks = mcp.TaskStatusWorking, sortedMarks(slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
			_, open := task.InputRequests[key]
			return open
		}))
	}
	return got, err
}

func sortedMarks(marks []string) string {
	slices.Sort(marks)
	return strings.Join(marks, " ")
}

// stepManager is the specification of a task as clients see it. Its marks are
// the set of answered questions, and then the result.
func stepManager(t task, c call, got reply) (task, reply) {
	t, missing := t.expiry(c, got)
	switch {
	case missing:
		return t, reply{missing: true}
	case c.verb == get || c.verb == getLate:
		return t, reply{status: t.status, marks: t.marks}
	case t.ended(): // the protocol acknowledges a late answer or cancel
		return t, reply{refused: c.verb == complete}
	case c.verb == answer:
		t.marks = withMark(t.marks, c.mark)
	case c.verb == cancel:
		t.status, t.life, t.marks = mcp.TaskStatusCancelled, c.life, ""
	case c.verb == complete:
		t.status, t.life, t.marks = mcp.TaskStatusCompleted, c.life, c.mark
	}
	return t, reply{}
}
