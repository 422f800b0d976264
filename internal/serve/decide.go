package serve

import (
	"cmp"
	"time"

	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
)

// callFacts are all that decides what a tools/call becomes.
type callFacts struct {
	// isTaskTool is whether the tool has a policy, and required whether it
	// declares that it runs only as a task.
	policy               runner.Policy
	isTaskTool, required bool
	// modern is the request's era. takesHandle is whether the caller can take one,
	// sentTask whether it sent params.task, and continues whether it sent a
	// requestState of ours.
	modern, takesHandle, sentTask, continues bool
	// identified is whether the caller may have a task, and named whether it can be told
	// from other callers.
	identified, named bool
	// fallback is zero if that is off. queueAll is set if this process runs no
	// resumable tool.
	fallback time.Duration
	queueAll bool
}

// A course is what is done with a call.
type course int

const (
	leaveToServer   course = iota // mcp-go runs or refuses it by itself
	startAttempt                  // it runs here, and may become a task
	continueTask                  // it answers the questions of a task that is running
	refuseTask                    // it asks for a task, and the tool has none
	needsExtension                // the tool needs a task, and the request does not declare the extension
	needsNewerTasks               // the same, and the caller's protocol has no tasks
)

// A plan says what a call becomes, and when.
type plan struct {
	course course
	// patience is how long the request waits for a result before it settles for
	// the task's ID, and storeAfter how long before the call becomes a task.
	patience, storeAfter time.Duration
	// atOnce marks a call that becomes a task on admission or else is refused, and
	// queue one that is then run by a worker.
	atOnce, queue bool
}

// decide is the one place that says what a call becomes. For a call that runs here, it comes to this:
//
//	caller              tool        is stored                gets the ID
//	2025-11-25 task     any         at once                  at once
//	Tasks extension     any         after the tool's After   then
//	no tasks            resumable   after the tool's After   after the fallback's first wait
//	no tasks            ordinary    after that first wait    then
//
// A call that may be joined or must be queued is stored at once in any case.
func decide(f callFacts) plan {
	switch {
	case !f.isTaskTool && f.takesHandle && !f.modern:
		return plan{course: refuseTask}
	case !f.isTaskTool:
		return plan{course: leaveToServer}
	case f.modern && f.continues:
		return plan{course: continueTask, patience: cmp.Or(f.fallback, task.Unlimited)}
	case f.takesHandle:
	case f.required && f.modern:
		return plan{course: needsExtension}
	case f.required && f.sentTask: // mcp-go would take it
		return plan{course: needsNewerTasks}
	case f.required, f.policy.Promoted && f.fallback == 0 && !f.sentTask:
		return plan{course: leaveToServer}
	}

	p := plan{course: startAttempt, patience: cmp.Or(f.fallback, task.Unlimited)}
	p.queue = f.policy.Resumable && (f.queueAll || f.policy.Limit != task.PlaceLimit{})
	p.storeAfter = p.patience
	switch {
	case f.takesHandle && !f.modern:
		p.patience, p.storeAfter, p.atOnce = 0, 0, true
	case f.takesHandle:
		p.patience, p.storeAfter = f.policy.After, f.policy.After
		p.atOnce = f.policy.After == 0 && !f.policy.Promoted
	case f.policy.Resumable && f.fallback > 0 && f.identified: // a crash in the first wait must lose nothing
		p.storeAfter = min(f.policy.After, f.fallback)
		p.atOnce = f.policy.After == 0
	}
	joins := f.policy.Joins && f.named // the next call must find it
	p.atOnce = p.atOnce || p.queue || joins
	if f.takesHandle && (p.queue || joins && p.patience == task.Unlimited) { // no handler here will say when
		p.patience = 0
	}
	if p.atOnce {
		p.storeAfter = 0
	}
	return p
}
