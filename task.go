package mcptasks

import (
	"encoding/json"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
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

// Stage says where the task is, in more detail than its Status. Only the
// server knows it, so it is empty in a task that a [Client] got.
func (t Task) Stage() Stage { return t.stage }

// A Stage says where a task is, in more detail than its status. Later versions may add stages.
type Stage = driver.Stage

// The stages of an unfinished task, and then those of an ended one.
const (
	StageRunning  = driver.StageRunning  // a handler is at work
	StageQueued   = driver.StageQueued   // waits for a worker, or until Concurrency lets it run
	StageStranded = driver.StageStranded // waits for a process that has its tool, or its encryption key
	StageSuspect  = driver.StageSuspect  // waits to be tried apart from others, after several crashes
	StageAsleep   = driver.StageAsleep   // sleeps, or waits to try a step again
	StageWaiting  = driver.StageWaiting  // waits for an answer or a signal
	StageOpen     = driver.StageOpen     // waits to be settled by ID

	StageSucceeded = driver.StageSucceeded
	StageToolError = driver.StageToolError // completed, with a result that has isError
	StageFailed    = driver.StageFailed
	StageCancelled = driver.StageCancelled
)

// summaryOf returns t without its questions and outcome.
func summaryOf(t *task.Task, now time.Time) Task {
	return Task{
		ID: t.ID, Status: t.Status, Message: t.StatusMessage(), Progress: t.Progress, Total: t.Total,
		CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt, TTL: t.TTL(now), PollInterval: t.PollInterval(now),
		Tool: t.Tool, Owner: task.OwnerName(t.Owner), stage: t.Stage,
	}
}

// taskOf returns t with them.
func taskOf(t *task.Task, now time.Time) (whole Task, err error) {
	switch whole = summaryOf(t, now); {
	case t.Locked != nil:
	case t.Status == mcp.TaskStatusCompleted:
		err = json.Unmarshal(t.Outcome, &whole.Result)
	case t.Status == mcp.TaskStatusFailed:
		err = json.Unmarshal(t.Outcome, &whole.Error)
	case t.Status == mcp.TaskStatusInputRequired:
		err = wire.Recode(t.Requests(), &whole.InputRequests)
	}
	return whole, err
}

// A Detail is a task as an operator needs to see it; see [Manager.Inspect].
type Detail struct {
	Task
	// Reason says in a sentence why the task is where it is.
	Reason string
	// Attempts counts those begun, and Process names the last one's by host and PID.
	// An ended task has them in its history only.
	Attempts int
	Process  string
	// Since is when the task began to run, or to be queued, parked or open, or ended.
	Since time.Time
	// Doing holds its waits, and the steps that have been in flight for a second or so.
	Doing []Activity
	// History holds its attempts, steps, tries and waits, oldest first, at most the
	// last 20,000. A successful task that had neither steps nor sleeps nor signals has none.
	History []Activity
	// Arguments are those of the call, if that is kept: for a resumable tool or one
	// with an end function, until the task succeeds.
	Arguments json.RawMessage
	// Rerunnable is whether [Manager.Rerun] would make a new task of it, and RerunsFromTop whether
	// that would reuse nothing. RerunOf and RerunAs are the IDs of the task that this one was made
	// from, and of the one made from it.
	Rerunnable, RerunsFromTop bool
	RerunOf, RerunAs          string
	// EndFunctionError says why its end function was given up, if it was.
	EndFunctionError string
}

// An Activity is something that a task does or did; see [Detail].
type Activity struct {
	Kind ActivityKind `json:"kind"`
	// Name is the one that the handler gave it. An attempt has that of its process.
	Name string `json:"name"`
	// Ended is zero while it lasts, or if the task was cut short. Until is when a wait's time is
	// up. The times are zero if they were not recorded.
	Began time.Time `json:"began,omitzero"`
	Ended time.Time `json:"ended,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Error says why a step or a wait failed, or why an attempt did not finish the task.
	Error string `json:"error,omitempty"`
}

// An ActivityKind says what an [Activity] is. Later versions may add kinds.
type ActivityKind string

// The kinds of [Activity].
const (
	ActivityAttempt  ActivityKind = "attempt"
	ActivityStep     ActivityKind = "step"
	ActivityRetry    ActivityKind = "retry" // the pause before another try of a step
	ActivitySleep    ActivityKind = "sleep"
	ActivityQuestion ActivityKind = "question"
	ActivitySignal   ActivityKind = "signal"  // a wait for one
	ActivityUntaken  ActivityKind = "untaken" // a signal that has come, and that no wait has taken
)

func activitiesOf(list []task.Activity) (shown []Activity) {
	for _, a := range list {
		shown = append(shown, Activity{Kind: ActivityKind(a.Kind), Name: a.Name, Began: a.Began, Ended: a.Ended, Until: a.Until, Error: a.Error})
	}
	return shown
}

// An OutputPart is a stretch of a task's [Output]; see [Manager.ReadOutput].
type OutputPart struct {
	// Text is valid UTF-8, with U+FFFD for what was not. No character is cut between two parts.
	Text string
	// Start is the position of its first byte, Next that after its last, and Total how many bytes the task has written.
	Start, Next, Total int64
	// Dropped is how many bytes are no longer kept between the position asked for and Start.
	Dropped int64
	// Ended is set if the task had ended. Its output is then complete once Next is Total, unless its
	// handler goes on writing after a cancel.
	Ended bool
}

// A Count is a number of tasks of one tool in one stage.
type Count struct {
	Tool  string
	Stage Stage
	// Minute is when they ended, in a count of endings.
	Minute time.Time
	Tasks  int
}
