package repo

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/monitor"
)

// An Event is a turning point in a task's life. The words are those of mcptasks.EventKind.
type Event string

// The events.
const (
	Created       Event = "created"
	Resumed       Event = "resumed"
	InputRequired Event = "input_required"
	Ended         Event = "ended"
)

// eventOf returns the event that a change is, if it is one.
func eventOf(before, after *driver.Record) Event {
	switch {
	case before.Phase == driver.PhaseEnded:
	case after.Phase == driver.PhaseEnded:
		return Ended
	case before.Epoch != after.Epoch && after.Phase == driver.PhaseHeld:
		return Resumed
	case before.Status != after.Status && after.Status == mcp.TaskStatusInputRequired:
		return InputRequired
	}
	return ""
}

// count tells the monitor of an event.
func count(m *monitor.Monitor, n News) {
	t := n.Task
	switch n.Event {
	case "":
		return
	case Created:
		m.Created.Add(1)
		m.Measure(monitor.Measurement{Kind: monitor.Start, Tool: t.Tool})
	case Resumed:
		m.Resumed.Add(1)
	case Ended:
		counters := map[mcp.TaskStatus]*atomic.Int64{
			mcp.TaskStatusCompleted: &m.Completed, mcp.TaskStatusFailed: &m.Failed, mcp.TaskStatusCancelled: &m.Cancelled,
		}
		counters[t.Status].Add(1)
		if t.Stage == driver.StageToolError {
			m.ToolErrors.Add(1)
		}
		m.Measure(monitor.Measurement{Kind: monitor.End, Tool: t.Tool, Detail: string(t.Stage), Duration: t.UpdatedAt.Sub(t.CreatedAt)})
	}
	m.Logger.LogAttrs(context.Background(), slog.LevelDebug, "mcptasks: event", slog.String("event", string(n.Event)),
		slog.String("task", t.ID), slog.String("tool", t.Tool), slog.String("status", string(t.Status)))
}
