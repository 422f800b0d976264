package mcptasks

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A ToolOption says when a call of a tool becomes a task, and how that is run; see [Manager.Tool].
type ToolOption func(*toolConfig)

type toolConfig struct {
	runner.Policy
	now func() time.Time
}

// After delays making a call a task until it has run for d. A quicker call gets a plain result and
// stores nothing. There is no delay if a 2025-11-25 client asks for a task, or if the call may be
// joined or must be queued; see [JoinRepeats] and [Concurrency].
func After(d time.Duration) ToolOption {
	if d < 0 {
		panic(fmt.Sprintf("mcptasks: After needs a duration that is not negative, not %v", d))
	}
	return func(c *toolConfig) { c.After = d }
}

// OnDetach is [After] with no time limit: the call becomes a task when its handler calls [Detach],
// [Elicit], [Await] or [LeaveOpen]. A caller without tasks is still given an ID after the wait of
// [WithFallback]. An input-required result that the handler returns before then goes back on the
// original request.
func OnDetach() ToolOption { return After(Unlimited) }

// Resumable lets a task outlive its process, given a store from package sqlite or postgres. After
// a crash or a shutdown its handler runs again from the top, here or elsewhere, and finished steps
// and answered questions return what they did before. Put every effect inside a [Step], and also
// the clock, random numbers and any lookup that decides what happens next.
func Resumable() ToolOption {
	return func(c *toolConfig) { c.Resumable = true }
}

// ParkAfter lets a task of a resumable tool give up its goroutine, lease and worker once its
// handler has done nothing but wait for d: in [Sleep], [Await], [Elicit] or a pause of [Retry],
// and outside any step. The wait then returns [ErrParked], which the handler should return, and it
// runs again from the top when there is something to do. Work on another goroutine keeps the task
// from parking only if it is in a [Step]. [Manager.Tool] panics unless the tool is [Resumable].
func ParkAfter(d time.Duration) ToolOption {
	if d < 0 {
		panic(fmt.Sprintf("mcptasks: ParkAfter needs a duration that is not negative, not %v", d))
	}
	return func(c *toolConfig) { c.ParkAfter = max(d, 10*time.Millisecond) } // time to get from one step to the next
}

// Concurrency limits how many tasks of a tool run at once over all replicas: total in all, and
// perOwner for one owner. Zero is no limit. Every call is queued, so its handler's context has
// only the values that [WithSavedContext] restores. A slot that comes free goes to the owner with
// the fewest running, and one owner's tasks start in order. [Manager.Tool] panics unless the tool
// is [Resumable].
//
// A task keeps its slot through any restart until it ends or parks, and after a cancel until its
// handler has returned, for a minute at most.
func Concurrency(total, perOwner int) ToolOption {
	if total < 0 || perOwner < 0 {
		panic(fmt.Sprintf("mcptasks: Concurrency needs counts that are not negative, not %d and %d", total, perOwner))
	}
	return func(c *toolConfig) { c.Limit = task.PlaceLimit{Total: total, PerOwner: perOwner} }
}

// ToolLimits gives one tool a Retention, RunTime or InputWait of its own. A field
// left zero is the manager's, and it panics if any other is set.
func ToolLimits(limits Limits) ToolOption {
	checked := Limits{Retention: limits.Retention, RunTime: limits.RunTime, InputWait: limits.InputWait}
	if checked != limits {
		panic("mcptasks: ToolLimits takes only Retention, RunTime and InputWait; give the rest to WithLimits")
	}
	if err := checked.applyDefaults(); err != nil {
		panic(fmt.Sprintf("mcptasks: ToolLimits: %v", err))
	}
	return func(c *toolConfig) {
		if limits.Retention != 0 {
			c.Retention, c.KeptLonger = checked.Retention, false
		}
		if limits.RunTime != 0 {
			c.RunTime = checked.RunTime
		}
		if limits.InputWait != 0 {
			c.InputWait = checked.InputWait
		}
	}
}

// FormerNames lets a tool that has been renamed resume the tasks, and run the end functions, of
// calls made under its earlier names. Give the oldest first, since [JoinRepeats] and [JoinBy]
// match calls by that name. [Concurrency] counts the tasks of each name apart.
func FormerNames(names ...string) ToolOption {
	return func(c *toolConfig) { c.FormerNames = append(c.FormerNames, names...) }
}

// JoinRepeats makes a repeated call follow the first instead of running again, as
// when a host times out and its model tries once more. Calls with the same owner,
// tool and arguments get the same task while it is unfinished, or while nobody has
// been given its result or its error. Callers join only if they have a session, are on
// stdio, or are named by [WithOwner] or [WithOwnerHeaders], since people may share a credential.
//
// Each call passes the server's checks and middleware, and is then stored at once. If
// its callers all leave without having been given the task's ID, the work goes on for
// two minutes and is then cancelled.
func JoinRepeats() ToolOption {
	return func(c *toolConfig) { c.Joins, c.JoinKeyOf = true, nil }
}

// JoinBy is like [JoinRepeats] for calls that have the same key, such as an order's number. They
// join for as long as the task is kept, however it ended. A call with a known key and other
// arguments is refused, and one whose key is empty joins nothing. The key function gets the same
// request as the handler.
//
// Only calls of one owner join. Over HTTP, set [WithOwner] or [WithOwnerHeaders]: a 2026-07-28
// caller has no session, so without them its calls never join.
func JoinBy(key func(context.Context, mcp.CallToolRequest) string) ToolOption {
	if key == nil {
		panic("mcptasks: JoinBy needs a function, not nil")
	}
	return func(c *toolConfig) { c.Joins, c.JoinKeyOf = true, key }
}

// OnEnd gives a tool an end function, which runs at least once after each of its tasks ends,
// however and wherever that happened, in some process that has the tool. It is the place to abort
// a job or to send a notice, and must be safe to repeat.
//
// It gets the task with its outcome, the JSON value of each finished [Step], and a
// context with [TaskID], [Owner] and what [WithSavedContext] restores. It waits up to
// a minute for a step that was in flight, and runs again if one finishes later in a task
// that did not succeed.
//
// After an error it is tried again, at most a minute apart, for 24 hours or until its
// error is [Permanent]. One that crashes its process is given up like a handler; see
// [Limits].Attempts. Each try has 10 minutes, and the task is kept until the last.
//
// It also runs after a call that never became a task. Nothing is stored of such a call, so a crash
// loses that run.
func OnEnd(f func(ctx context.Context, task Task, steps map[string]json.RawMessage) error) ToolOption {
	if f == nil {
		panic("mcptasks: OnEnd needs a function, not nil")
	}
	return func(c *toolConfig) {
		c.OnEnd = func(ctx context.Context, ended *task.Task, steps map[string]json.RawMessage) error {
			t, err := taskOf(ended, c.now())
			if err != nil {
				return err
			}
			return f(ctx, t, steps)
		}
	}
}
