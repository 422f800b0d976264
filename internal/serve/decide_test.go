package serve

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
)

func TestDecide(t *testing.T) {
	const fallback, soon = 25 * time.Second, 5 * time.Second
	var (
		extension = callFacts{modern: true, takesHandle: true}
		legacy    = callFacts{takesHandle: true, sentTask: true}
		modern    = callFacts{modern: true}
		plain     = callFacts{}
		tooOld    = callFacts{sentTask: true}

		ordinary  = func(*callFacts) {}
		tasked    = func(f *callFacts) { f.isTaskTool = true }
		required  = func(f *callFacts) { f.isTaskTool, f.required = true, true }
		later     = func(f *callFacts) { f.isTaskTool, f.policy.After = true, soon }
		promoted  = func(f *callFacts) { f.isTaskTool, f.policy.Promoted = true, true }
		elsewhere = func(f *callFacts) { f.isTaskTool, f.policy.Resumable, f.queueAll = true, true, true }
		continued = func(f *callFacts) { f.isTaskTool, f.continues = true, true }
	)
	durable := func(after time.Duration) func(*callFacts) {
		return func(f *callFacts) {
			f.isTaskTool, f.identified, f.policy = true, true, runner.Policy{Resumable: true, After: after}
		}
	}
	joining := func(after time.Duration) func(*callFacts) {
		return func(f *callFacts) {
			f.isTaskTool, f.named, f.policy = true, true, runner.Policy{Joins: true, After: after}
		}
	}
	for name, c := range map[string]struct {
		caller   callFacts
		tool     func(*callFacts)
		fallback time.Duration
		want     plan
	}{
		"an ordinary tool":                      {extension, ordinary, fallback, plan{course: leaveToServer}},
		"a task asked of an ordinary tool":      {legacy, ordinary, 0, plan{course: refuseTask}},
		"the extension":                         {extension, tasked, fallback, plan{course: startAttempt, atOnce: true}},
		"the extension, with After":             {extension, later, 0, plan{course: startAttempt, patience: soon, storeAfter: soon}},
		"the extension, promoted":               {extension, promoted, 0, plan{course: startAttempt}},
		"2025-11-25 gets what it asks for":      {legacy, later, 0, plan{course: startAttempt, atOnce: true}},
		"a blocking call":                       {plain, tasked, 0, plan{course: startAttempt, patience: task.Unlimited, storeAfter: task.Unlimited}},
		"the fallback":                          {modern, later, fallback, plan{course: startAttempt, patience: fallback, storeAfter: fallback}},
		"promotion, without the fallback":       {plain, promoted, 0, plan{course: leaveToServer}},
		"promotion, with the fallback":          {plain, promoted, fallback, plan{course: startAttempt, patience: fallback, storeAfter: fallback}},
		"required, without the extension":       {modern, required, fallback, plan{course: needsExtension}},
		"required, and no task asked for":       {plain, required, fallback, plan{course: leaveToServer}},
		"required, in a protocol without tasks": {tooOld, required, 0, plan{course: needsNewerTasks}},
		"a process that runs no work":           {plain, elsewhere, 0, plan{course: startAttempt, patience: task.Unlimited, atOnce: true, queue: true}},
		"answers to a task's questions":         {modern, continued, 0, plan{course: continueTask, patience: task.Unlimited}},
		"resumable, with the fallback":          {plain, durable(0), fallback, plan{course: startAttempt, patience: fallback, atOnce: true}},
		"resumable, with After":                 {plain, durable(soon), fallback, plan{course: startAttempt, patience: fallback, storeAfter: soon}},
		"resumable, with OnDetach":              {plain, durable(task.Unlimited), fallback, plan{course: startAttempt, patience: fallback, storeAfter: fallback}},
		"resumable, without the fallback":       {plain, durable(0), 0, plan{course: startAttempt, patience: task.Unlimited, storeAfter: task.Unlimited}},
		"a blocking call that joins":            {plain, joining(0), 0, plan{course: startAttempt, patience: task.Unlimited, atOnce: true}},
		"the extension joins, with After":       {extension, joining(soon), 0, plan{course: startAttempt, patience: soon, atOnce: true}},
		"the extension joins, with OnDetach":    {extension, joining(task.Unlimited), 0, plan{course: startAttempt, atOnce: true}},
	} {
		c.tool(&c.caller)
		c.caller.fallback = c.fallback
		assert.Equal(t, c.want, decide(c.caller), name)
	}
}
