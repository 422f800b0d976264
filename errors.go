package mcptasks

import (
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/task"
)

// Errors of the [Manager]'s methods. Those of the [Client] wrap the first two.
var (
	// ErrNotFound means that a task is unknown or has expired. A Client and [Manager.GetForCaller]
	// also get it for another owner's task.
	ErrNotFound = driver.ErrNotFound
	// ErrLimit is wrapped by an error that names the limit.
	ErrLimit = driver.ErrLimit
	// ErrEnded means that a task had already ended. It is also the cause that a
	// handler sees when its task is completed or failed by ID.
	ErrEnded = task.ErrEnded
	// ErrUnavailable means that the store failed, or that this process lacks the key of
	// [WithEncryption] that a task needs. The input was not at fault, and the log has the details.
	ErrUnavailable = task.ErrUnavailable
)

// Reasons for which a handler's context ends, as told by [context.Cause].
var (
	// ErrCancelled means that the task was cancelled: undo or abort its work.
	ErrCancelled = task.ErrCancelled
	// ErrTimedOut means that the task used up its run time; see [Limits].
	ErrTimedOut = task.ErrTimedOut
	// ErrShutdown means that this process is giving the task up, because it is stopping or has
	// lost the lease. A resumable task goes on elsewhere, so leave its external work running. Any
	// other task fails, so abort its work.
	ErrShutdown = task.ErrShutdown
	// ErrParked means that the task only waits, and will be run again when there is
	// something to do; see [ParkAfter]. It wraps ErrShutdown, whose advice holds.
	ErrParked = task.ErrParked
)

// Errors of a wait.
var (
	// ErrNoSignal means that no signal came in time; see [Await].
	ErrNoSignal = task.ErrNoSignal
	// ErrNoAnswer means that no answer came in time; see [Limits].
	ErrNoAnswer = task.ErrNoAnswer
	// ErrUnsupported means that the client did not declare the capability that
	// the question needs.
	ErrUnsupported = task.ErrUnsupported
)
