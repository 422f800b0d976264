package runner

import (
	"context"
	"encoding/json"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A Call is what an attempt is made for. The second group of fields is only for a first attempt.
type Call struct {
	Tool   server.ServerTool
	Policy Policy
	Owner  string
	// StoredName is the tool's name in a stored task, which may be a former one.
	StoredName string

	Client  wire.Client
	Session server.ClientSession
	Params  json.RawMessage
	Caller  Caller
	// DuringShutdown is set if the call came after Shutdown began.
	DuringShutdown bool
}

// A Caller is the request that a first attempt was begun for. It decides whether and when there is
// to be a task, by calling [Attempt.BecomeTask], and gets one call of either Became or Answer.
type Caller interface {
	// Admitted is called inside all middleware. If it returns a result or an error, that stands in
	// for the handler's, and the handler does not run here.
	Admitted(ctx context.Context, a *Attempt, req mcp.CallToolRequest) (*mcp.CallToolResult, error)
	// Returned is called there too, when a handler that has output is done.
	Returned(a *Attempt, outputBytes int64)
	// Create stores the task, of which t has the attempt's part, with what the handler has recorded
	// so far. If full is an error, there is no room for a new task.
	Create(ctx context.Context, t task.Task, journal [][]byte, full error) (*task.Task, error)
	// Became says that the call has become a task.
	Became(t *task.Task)
	// Answer gives the response of a call that has not, and the last of its output.
	Answer(response mcp.JSONRPCMessage, printed output.Part)

	// Changed tells of the task as this process has seen it in the store.
	Changed(t *task.Task)
	// Notify and Progress pass on what the handler sends. Over is set once the attempt is.
	Notify(taskID string, n mcp.JSONRPCNotification, over bool)
	Progress(taskID string, done, total float64, message string, over bool)
}
