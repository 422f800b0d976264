package serve

import (
	"cmp"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An era is one protocol version's view of the one record that a task has. The
// methods ask it for each reply in which the two differ.
type era interface {
	// handle is the result of a call that became a task.
	handle(t *task.Task) []byte
	// view is the result of tasks/get.
	view(t *task.Task, now time.Time) [][]byte
	// cancelled is the result of tasks/cancel, for a task that may have ended before.
	cancelled(t *task.Task, before bool) ([]byte, error)
	// result is a stored tool result as a plain call returns it.
	result(stored []byte) [][]byte
	// interim is a result that is not the tool's own, as a plain call returns it.
	interim(result *mcp.CallToolResult) []byte
}

func eraOf(req *bridge.Request) era {
	if req.Meta.Modern {
		return extensionEra{wire.ResultMeta{ServerInfo: req.Conn.Bridge.Info}}
	}
	return legacyEra{}
}

// extensionEra is 2026-07-28 with the Tasks extension.
type extensionEra struct{ meta wire.ResultMeta }

func (e extensionEra) handle(t *task.Task) []byte {
	return wire.Encode(e.task(t, t.CreatedAt, wire.ResultTypeTask))
}

func (e extensionEra) view(t *task.Task, now time.Time) [][]byte {
	return e.detailed(t, now, mcp.ResultTypeComplete)
}

func (e extensionEra) cancelled(*task.Task, bool) ([]byte, error) {
	return wire.EmptyResult(e.meta), nil
}

func (e extensionEra) result(stored []byte) [][]byte {
	return wire.ToolResult(stored, true, wire.Encode(e.meta))
}

func (e extensionEra) interim(result *mcp.CallToolResult) []byte {
	result.EnsureResultMeta().SetMetaField(mcp.MetaKeyServerInfo, e.meta.ServerInfo)
	result.ResultType = cmp.Or(result.ResultType, mcp.ResultTypeComplete)
	return wire.Encode(result)
}

func (e extensionEra) task(t *task.Task, now time.Time, resultType mcp.ResultType) wire.ExtensionTask {
	e.meta.Progress = wire.ProgressMeta{Progress: t.Progress, Total: t.Total}
	return wire.ExtensionTask{
		ResultType: resultType, TaskHead: headOf(t), Meta: e.meta,
		TTL: millisOrNull(t.TTL(now)), PollInterval: t.PollInterval(now).Milliseconds(),
	}
}

// detailed encodes a task with its questions, its result or its error.
func (e extensionEra) detailed(t *task.Task, now time.Time, resultType mcp.ResultType) [][]byte {
	view := e.task(t, now, resultType)
	view.InputRequests = t.Requests()
	switch head := wire.Encode(view); t.Status {
	case mcp.TaskStatusCompleted:
		return wire.WithMember(head, "result", wire.ToolResult(t.Outcome, true, nil)...)
	case mcp.TaskStatusFailed:
		return wire.WithMember(head, "error", t.Outcome)
	default:
		return [][]byte{head}
	}
}

// legacyEra is 2025-11-25 and what came before.
type legacyEra struct{}

func (legacyEra) handle(t *task.Task) []byte {
	return wire.Encode(wire.LegacyHandle{Task: legacyView(t, t.CreatedAt)})
}

func (legacyEra) view(t *task.Task, now time.Time) [][]byte {
	return [][]byte{wire.Encode(legacyView(t, now))}
}

func (legacyEra) cancelled(t *task.Task, before bool) ([]byte, error) {
	view := legacyView(t, t.UpdatedAt)
	if before {
		return nil, wire.InvalidParams("cannot cancel the task: it is already %s", view.Status)
	}
	return wire.Encode(view), nil
}

func (legacyEra) result(stored []byte) [][]byte { return wire.ToolResult(stored, false, nil) }

func (legacyEra) interim(result *mcp.CallToolResult) []byte { return wire.Encode(result) }

func legacyView(t *task.Task, now time.Time) wire.LegacyTask {
	view := wire.LegacyTask{TaskHead: headOf(t), TTL: millisOrNull(t.TTL(now)), PollInterval: t.PollInterval(now).Milliseconds()}
	if t.Stage == driver.StageToolError {
		view.Status = mcp.TaskStatusFailed
	}
	return view
}

func headOf(t *task.Task) wire.TaskHead {
	return wire.TaskHead{
		TaskID: t.ID, Status: t.Status, StatusMessage: t.StatusMessage(),
		CreatedAt: wire.Timestamp(t.CreatedAt), LastUpdatedAt: wire.Timestamp(t.UpdatedAt),
	}
}

func millisOrNull(d time.Duration) *int64 {
	if d == task.Unlimited {
		return nil
	}
	ms := d.Milliseconds()
	return &ms
}

// outcomeFrame is what the call of an ended task would itself have returned.
func outcomeFrame(id any, t *task.Task, result func(stored []byte) [][]byte) wire.Frame {
	switch t.Status {
	case mcp.TaskStatusCompleted:
		return wire.Result(id, result(t.Outcome)...)
	case mcp.TaskStatusFailed:
		return wire.Failure(id, t.Outcome)
	}
	return wire.Errorf(mcp.REQUEST_INTERRUPTED, "%v", task.ErrCancelled).Frame(id)
}
