package mcptasks

import (
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// A Task is the state of a task at one moment.
type Task struct {
	ID     string
	Status mcp.TaskStatus
	// Message is the latest progress message, or says why the task failed.
	Message string
	// Progress and Total are the latest numbers of an unfinished task, if known.
	Progress, Total float64

	CreatedAt, UpdatedAt time.Time
	// TTL is how long after CreatedAt the task is sure to be readable. It grows
	// while the task runs, and may be [Unlimited].
	TTL time.Duration
	// PollInterval is how often the server suggests asking.
	PollInterval time.Duration

	// Tool made the task, and Owner names its caller: as [WithOwner] did, by the
	// "sha256:…" of [WithOwnerHeaders], or by the "mcptasks:…" of a default owner. It
	// is empty if the task belongs to whoever has its ID. Only the server knows them.
	Tool, Owner string

	// InputRequests holds the open questions, Result the result of a completed
	// task, which may be a tool error, and Error the reason that one failed.
	// Lists, events and the authorize function do not get these three.
	InputRequests mcp.InputRequests
	Result        *mcp.CallToolResult
	Error         *mcp.JSONRPCErrorDetails

	stage Stage
}

// Stage says where the task is, and tells a tool error from a success. Only the
// server knows it, so it is empty in a task that a [Client] got.
func (t Task) Stage() Stage { return t.stage }
