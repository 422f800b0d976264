package clientlink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// maxAdvised bounds the tasks whose advice a client remembers.
const maxAdvised = 10_000

// An advisedTask is one that a proxy hides, so that the server takes us for a host without tasks.
// It is followed as a model would, through the fallback's tools.
type advisedTask struct {
	client *Client
	Options
	wire.Advice
}

// adviceBook holds the latest advice on each such task that has not been seen to end.
type adviceBook struct {
	mu   sync.Mutex
	byID map[string]wire.Advice
}

func (b *adviceBook) get(id string) (wire.Advice, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	advice, known := b.byID[id]
	return advice, known
}

// set forgets the task if its advice has no tool to wait with.
func (b *adviceBook) set(id string, advice wire.Advice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(b.byID, id); advice.WaitTool == "" {
		return
	}
	for other := range b.byID {
		if len(b.byID) < maxAdvised {
			break
		}
		delete(b.byID, other)
	}
	async.Put(&b.byID, id, advice)
}

// advised returns the task if it has had advice.
func (c *Client) advised(id string, o Options) (*advisedTask, bool) {
	advice, known := c.advice.get(id)
	return &advisedTask{client: c, Options: o, Advice: advice}, known
}

// guessAdvice is for a task that another process submitted, when the server turns out to have no
// methods for tasks. It reports false unless the server has the fallback's tools.
func (c *Client) guessAdvice(ctx context.Context, id string, o Options) (*advisedTask, bool) {
	t := &advisedTask{client: c, Options: o, Advice: wire.Advice{TaskID: id, Arguments: wire.Encode(wire.TaskParams{TaskID: id})}}
	t.WaitTool, t.CancelTool = t.findTool(ctx, "wait_for_task", ""), t.findTool(ctx, "cancel_task", "")
	return t, t.WaitTool != ""
}

// findTool returns the name under which a proxy lists one of the fallback's tools, or "". It may
// have put a prefix before all of a server's tools, such as the one that was called.
func (t *advisedTask) findTool(ctx context.Context, name, called string) (found string) {
	list, err := t.client.MCP.ListTools(context.WithValue(ctx, listAllKey{}, true), mcp.ListToolsRequest{Header: t.Header})
	for i := 0; err == nil && name != "" && i < len(list.Tools); i++ {
		listed := list.Tools[i].Name
		if prefix, ends := strings.CutSuffix(listed, name); ends && (called == "" || strings.HasPrefix(called, prefix)) && len(listed) > len(found) {
			found = listed
		}
	}
	return found
}

// hear takes a reply of the server's, and returns the task as that shows it.
func (t *advisedTask) hear(result *mcp.CallToolResult) Task {
	t.print(wire.TakeBlocks(result))
	id := t.TaskID
	advice, ours := wire.ReadAdvice(result)
	state := Task{ID: id, Status: advice.Status, Message: advice.Message, TTL: task.Unlimited}
	if !ours {
		state.Status, state.Result = mcp.TaskStatusCompleted, result
	}
	if t.Arguments = advice.Arguments; state.Status.IsTerminal() {
		t.client.advice.set(id, wire.Advice{})
	} else {
		t.client.advice.set(id, t.Advice)
	}
	return state
}

// call calls one of the fallback's tools with the latest arguments, to wait some seconds unless that is nil.
func (t *advisedTask) call(ctx context.Context, tool string, seconds *int) (*mcp.CallToolResult, error) {
	var arguments map[string]json.RawMessage
	if _ = json.Unmarshal(t.Arguments, &arguments); seconds != nil && arguments != nil { // ReadAdvice has checked them
		arguments["seconds"] = wire.Encode(seconds)
	}
	result, err := t.client.call(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: arguments}}, t.Options, &submission{})
	if err == nil && result.IsError && len(result.Content) > 0 && strings.HasPrefix(mcp.GetTextFromContent(result.Content[0]), driver.ErrNotFound.Error()) {
		err = driver.ErrNotFound
	}
	return result, task.Wrap(t.TaskID, err)
}

func (t *advisedTask) look(ctx context.Context, seconds *int) (Task, error) {
	result, err := t.call(ctx, t.WaitTool, seconds)
	if err != nil {
		return Task{}, err
	}
	return t.hear(result), nil
}

func (t *advisedTask) follow(ctx context.Context) (Task, error) {
	var seconds *int
	if t.Options.Status != nil || t.Output != nil { // news comes only with a reply
		brief := 2
		seconds = &brief
	}
	for last := (Task{}); ; {
		began := time.Now()
		state, err := persist(ctx, func(ctx context.Context) (Task, error) { return t.look(ctx, seconds) })
		if err == nil && isNews(&last, &state) {
			t.tell(state)
		}
		if last = state; err != nil || state.Status.IsTerminal() || !async.Sleep(ctx, minPollInterval-time.Since(began), nil) {
			return state, cmp.Or(err, ctx.Err())
		}
	}
}

func (t *advisedTask) cancel(ctx context.Context) error {
	if t.CancelTool == "" {
		return task.Wrap(t.TaskID, fmt.Errorf("%w: the server offers no tool to cancel with", errors.ErrUnsupported))
	}
	_, err := t.call(ctx, t.CancelTool, nil)
	return err
}
