package serve

import (
	"cmp"
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A fallbackCall is one call of the fallback's tools.
type fallbackCall struct {
	fallback
	conn *bridge.Conn
	req  mcp.CallToolRequest
}

// errNoTaskID does not quote the argument's name, so that no reader takes it for advice.
var errNoTaskID = &wire.Error{Details: wire.InvalidParams("taskId is missing or not a string").Details, Cause: driver.ErrNotFound}

// task returns the one that the call names, if its caller may attempt op. A guest is a caller that
// does not own the task, but has its key.
func (c fallbackCall) task(ctx context.Context, op Operation) (t *task.Task, guest bool, err error) {
	id, err := c.req.RequireString("taskId")
	if err != nil {
		return nil, false, errNoTaskID
	}
	return c.find(ctx, op, id, c.req.GetString("key", ""))
}

func (c fallbackCall) find(ctx context.Context, op Operation, id, key string) (t *task.Task, guest bool, err error) {
	id, key = strings.TrimSpace(id), strings.TrimSpace(key)
	t, err = c.access.owned(ctx, c.conn, id, func(t *task.Task) bool {
		guest = key != "" && hmac.Equal([]byte(key), []byte(t.AdviceKey()))
		return guest
	})
	if err != nil {
		return nil, false, err
	}
	return t, guest, c.access.authorized(ctx, op, t)
}

// others returns the further tasks that the call names. Each ID may be followed by its access
// key and the position of the output that has been seen, after colons.
func (c fallbackCall) others(ctx context.Context, of *task.Task) (others []followed, _ error) {
	var names []string
	switch given := c.req.GetArguments()["otherTaskIds"].(type) {
	case nil:
	case []any:
		for _, name := range given {
			names = append(names, fmt.Sprint(name))
		}
	default: // models also write a list as a string
		names = strings.FieldsFunc(fmt.Sprint(given), func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains([]string{"", "null", "<nil>"}, strings.TrimSpace(name)) })
	if len(names) > recentTasks {
		return nil, wire.InvalidParams("otherTaskIds has %d IDs, and the most is %d", len(names), recentTasks)
	}
	for _, name := range names {
		id, rest, _ := strings.Cut(name, ":")
		key, position, _ := strings.Cut(rest, ":")
		seen, _ := strconv.ParseUint(position, 10, 53) // or else 0
		t, _, err := c.find(ctx, OpGet, id, key)
		if errors.Is(err, driver.ErrNotFound) {
			return nil, wire.InvalidParams("%v: %q in otherTaskIds", err, wire.Clip(id, wire.MaxNameBytes))
		} else if err != nil {
			return nil, err
		}
		if t.ID != of.ID && !slices.ContainsFunc(others, func(other followed) bool { return other.ID == t.ID }) {
			others = append(others, followed{t, int64(seen)})
		}
	}
	return others, nil
}

// numbers returns some arguments, each of which is -1 if it was left out.
func (c fallbackCall) numbers(names ...string) (values []float64, _ error) {
	for _, name := range names {
		value, given := -1.0, c.req.GetArguments()[name]
		if given != nil && given != "" {
			var err error
			value, err = strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(given)), 64) // models also write them as strings
			if err != nil || value < 0 || math.IsNaN(value) {
				return nil, wire.InvalidParams("%s must be a number that is not negative", name)
			}
		}
		values = append(values, min(value, 1<<53))
	}
	return values, nil
}

// wait is the wait tool.
func (c fallbackCall) wait(ctx context.Context) (*mcp.CallToolResult, error) {
	name := c.req.Params.Name
	t, guest, err := c.task(ctx, OpGet)
	if id := c.req.GetArguments()["taskId"]; id == nil || id == "" {
		return c.list(ctx, nil)
	} else if errors.Is(err, driver.ErrNotFound) {
		return c.list(ctx, task.ForClient(err))
	} else if err != nil {
		return nil, err
	}
	numbers, err := c.numbers("seconds", "seen", "outputFrom", "resultFrom")
	if err != nil {
		return nil, err
	}
	seconds, seen, outputFrom, resultFrom := numbers[0], max(int64(numbers[1]), 0), int64(numbers[2]), int64(numbers[3])
	if outputFrom == 0 && resultFrom >= 0 { // a model that fills every argument puts 0 for none
		outputFrom = -1
		resultFrom = cmp.Or(resultFrom, -1)
	}
	page := reply{task: t, now: c.repo.Now(), waitTool: name}
	if outputFrom >= 0 {
		part, err := output.Read(ctx, c.repo, t, outputFrom, replyBytes)
		return page.page("output", "outputFrom", outputFrom, part), err
	}
	if resultFrom >= 0 && t.Status == mcp.TaskStatusCompleted {
		return page.resultPage(resultFrom)
	}
	others, err := c.others(ctx, t)
	if err == nil {
		err = c.answers.deliverFromCall(ctx, t, wire.Encode(c.req.Params.InputResponses))
	}
	if err != nil {
		return nil, err
	}

	w := longPoll{Server: c.Server, conn: c.conn, client: bridge.ClientOf(ctx), token: wire.ProgressToken(c.req.Params.Meta)}
	w.beforeShutdown, w.hasID = !c.life.Stopping(), true
	if guest {
		w.guest = defaultOwner(ctx, c.conn)
	}
	all := append([]followed{{t, seen}}, others...)
	for _, named := range all {
		c.noteIDGiven(named.Task) // it may have come from a list
	}
	for _, other := range others {
		w.others = append(w.others, other.Task)
	}
	began := time.Now()
	if t, err = w.await(ctx, t, c.laterWait(ctx, c.conn, t, seconds)); err != nil && c.conn.CloseReason() == bridge.NotClosed {
		if waited := time.Since(began); ctx.Err() != nil && waited > firstWait {
			c.repo.UpdateEventually(t.ID, task.NoteCut(waited))
		}
		return nil, err
	}
	switch {
	case w.returned != nil:
		return w.inputRequired(), nil
	case !t.Ended() && w.finishedOther == nil && c.tasksEndWith(c.conn):
		return nil, task.ErrShuttingDown
	}
	all[0].Task = t
	about := cmp.Or(w.finishedOther, t)
	i := slices.IndexFunc(all, func(f followed) bool { return f.ID == about.ID })
	return c.report(ctx, about, all[i].seen, slices.Concat(all[:i], all[i+1:]))
}

// report tells of t, whose output has been seen up to a position, and how to wait for the others.
func (c fallbackCall) report(ctx context.Context, t *task.Task, seen int64, others []followed) (*mcp.CallToolResult, error) {
	rerun, note := c.rerunOf(ctx, t)
	if rerun != nil {
		t, seen = rerun, 0
	}
	r := c.reply(ctx, t, c.req.Params.Name, seen)
	r.note, r.forModel = note, isKnownHost(bridge.ClientOf(ctx).Info.Name, c.conn.Header)
	if !t.Ended() {
		return r.advice("", others), nil
	}
	c.noteOutcomeGiven(ctx, t)
	result, err := r.outcome()
	if err == nil && len(others) > 0 {
		result.Content = append(result.Content, mcp.NewTextContent(fmt.Sprintf("That was task %s (%s). To wait for the rest, call %s with %s.",
			t.ID, label(t), r.waitTool, waitArguments(others[0], others[1:]))))
	}
	return result, err
}

// rerunOf returns the task that has taken the place of t, if there is one that the caller may read,
// and a sentence that says so.
func (c fallbackCall) rerunOf(ctx context.Context, t *task.Task) (*task.Task, string) {
	last, err := c.lastRerun(ctx, t)
	if err != nil || last == t || c.access.authorized(ctx, OpGet, last) != nil {
		return nil, ""
	}
	return last, fmt.Sprintf("Task %s did not succeed, and has been run again as task %s. ", t.ID, last.ID)
}

// list answers a model that names no task of its caller's, with those that it may mean.
func (c fallbackCall) list(ctx context.Context, fault error) (*mcp.CallToolResult, error) {
	owner, _ := c.access.identify(ctx, c.conn)
	if !isOnePerson(owner) {
		return nil, cmp.Or(fault, error(errNoTaskID))
	}
	newest, err := c.repo.List(ctx, driver.Query{Owner: owner, NewestFirst: true}, listPageSize)
	if err != nil {
		return nil, cmp.Or(fault, err)
	}
	newest = slices.DeleteFunc(newest, func(t *task.Task) bool { return c.access.authorized(ctx, OpList, t) != nil })
	return listing(fault, c.req.Params.Name, newest[:min(len(newest), recentTasks)], c.repo.Now()), nil
}

// cancel is the cancel tool.
func (c fallbackCall) cancel(ctx context.Context) (*mcp.CallToolResult, error) {
	t, _, err := c.task(ctx, OpCancel)
	if err != nil {
		return nil, err
	}
	mayRead := c.access.authorized(ctx, OpGet, t) == nil
	c.flushOutput(ctx, t.ID) // while its attempt is still to be found
	t, err = c.repo.Update(ctx, t.ID, task.Cancel("client"))
	if errors.Is(err, task.ErrEnded) {
		_, note := c.rerunOf(ctx, t)
		return mcp.NewToolResultText(strings.TrimSpace(fmt.Sprintf("Task %s had already ended: it is %s. %s", t.ID, t.Status, note))), nil
	} else if err != nil {
		return nil, err
	}
	r := &reply{task: t}
	if seen, err := c.numbers("seen"); mayRead && err == nil {
		r = c.reply(ctx, t, c.conn.Bridge.Fallback.Names(ctx)[0], max(int64(seen[0]), 0))
	}
	result, err := r.outcome()
	result.IsError = false
	return result, err
}
