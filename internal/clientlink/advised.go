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
	"github.com/mcptasks/mcptasks/internal/lazymap"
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
	// printed is the position up to which Output has been given the task's.
	printed int64
}

// adviceBook holds the latest advice on each such task that has not been seen to end. Advice
// has the key to its task, so it is kept for each user apart, by ID and headers.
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
	delete(b.byID, id)
	if advice.WaitTool == "" {
		return
	}
	for other := range b.byID {
		if len(b.byID) < maxAdvised {
			break
		}
		delete(b.byID, other)
	}
	lazymap.Put(&b.byID, id, advice)
}

func (o Options) bookKey(id string) string { return id + task.Digest(fmt.Sprintf("%q", o.Header)) }

// advised returns the task if it has had advice.
func (c *Client) advised(id string, o Options) (*advisedTask, bool) {
	advice, known := c.advice.get(o.bookKey(id))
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
	wire.TakeBlocks(result) // they have only the newest output
	id := t.TaskID
	advice, ours := wire.ReadAdvice(result)
	state := Task{ID: id, Status: advice.Status, Message: advice.Message, TTL: task.Unlimited}
	if !ours {
		state.Status, state.Result = mcp.TaskStatusCompleted, result
	}
	if advice.Arguments != nil {
		t.Arguments = advice.Arguments
	}
	if state.Status.IsTerminal() {
		t.client.advice.set(t.bookKey(id), wire.Advice{})
	} else {
		t.client.advice.set(t.bookKey(id), t.Advice)
	}
	return state
}

// call calls one of the fallback's tools with the latest arguments, and one more if that is named.
func (t *advisedTask) call(ctx context.Context, tool, name string, value int64) (*mcp.CallToolResult, error) {
	arguments := map[string]json.RawMessage{}
	_ = json.Unmarshal(t.Arguments, &arguments) // ReadAdvice has checked them
	if name != "" {
		arguments[name] = wire.Encode(value)
	}
	result, err := t.client.call(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: arguments}}, t.Options, &submission{})
	if err == nil && wire.IsUnknownTask(result) {
		err = driver.ErrNotFound
	}
	return result, task.Wrap(t.TaskID, err)
}

// look waits for some seconds, or for as long as the server sees fit if that is negative.
func (t *advisedTask) look(ctx context.Context, seconds int64) (Task, error) {
	name := "seconds"
	if seconds < 0 {
		name = ""
	}
	result, err := t.call(ctx, t.WaitTool, name, seconds)
	if err != nil {
		return Task{}, err
	}
	return t.hear(result), nil
}

// copyOutput prints what is new, page by page. It leaves what it cannot read for the next time.
func (t *advisedTask) copyOutput(ctx context.Context) {
	for t.Output != nil {
		result, err := t.call(ctx, t.WaitTool, "outputFrom", t.printed)
		if err != nil {
			return
		}
		text, part := wire.ReadPage(result, t.printed)
		t.printPart(text, part)
		t.printed = max(t.printed, part.Next)
		if text == "" || part.Next >= part.Total {
			return
		}
	}
}

func (t *advisedTask) follow(ctx context.Context) (Task, error) {
	seconds := int64(-1)
	if t.Options.Status != nil || t.Output != nil { // news comes only with a reply
		seconds = 2
	}
	for last := (Task{}); ; {
		began := time.Now()
		state, err := persist(ctx, func(ctx context.Context) (Task, error) { return t.look(ctx, seconds) })
		if err == nil {
			t.copyOutput(ctx)
		}
		if err == nil && isNews(&last, &state) {
			t.tell(state)
		}
		last = state
		if err != nil || state.Status.IsTerminal() || !async.Sleep(ctx, minPollInterval-time.Since(began), nil) {
			return state, cmp.Or(err, ctx.Err())
		}
	}
}

func (t *advisedTask) cancel(ctx context.Context) error {
	if t.CancelTool == "" {
		return task.Wrap(t.TaskID, fmt.Errorf("%w: the server offers no tool to cancel with", errors.ErrUnsupported))
	}
	_, err := t.call(ctx, t.CancelTool, "", 0)
	return err
}
