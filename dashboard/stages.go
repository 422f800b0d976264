package dashboard

import (
	"slices"

	"github.com/mcptasks/mcptasks"
)

// A stage is how the pages speak of a [mcptasks.Stage], or of a group of them.
type stage struct {
	// Name stands in URLs and as a class.
	Name, Label, Hint string
}

var (
	unfinished = []stage{
		{string(mcptasks.StageRunning), "Running", "a handler is at work"},
		{string(mcptasks.StageQueued), "Queued", "for a worker or a place"},
		{string(mcptasks.StageAsleep), "Asleep", "until a time or a retry"},
		{string(mcptasks.StageWaiting), "Waiting", "for an answer or a signal"},
		{string(mcptasks.StageOpen), "Open", "to be settled by ID"},
		{string(mcptasks.StageStranded), "Stranded", "no process has the tool"},
		{string(mcptasks.StageSuspect), "Suspect", "held back after crashes"},
	}
	ended = []stage{
		{string(mcptasks.StageSucceeded), "Succeeded", "with a result"},
		{string(mcptasks.StageToolError), "Tool error", "a result with isError"},
		{string(mcptasks.StageFailed), "Failed", "an error, crash or timeout"},
		{string(mcptasks.StageCancelled), "Cancelled", "by a client or the server"},
	}
	stages = slices.Concat(unfinished, ended)

	// groups are what the list can select besides one stage.
	groups = map[string][]stage{"unfinished": unfinished, "ended": ended, "failures": ended[1:3]}
)

func stageOf(s mcptasks.Stage) stage {
	if i := slices.IndexFunc(stages, func(known stage) bool { return known.Name == string(s) }); i >= 0 {
		return stages[i]
	}
	return stage{Name: string(s), Label: string(s)} // of a later release
}

func hasEnded(t mcptasks.Task) bool { return t.Status.IsTerminal() }
