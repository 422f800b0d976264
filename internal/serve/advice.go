package serve

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/task"
)

// This file is what the fallback says to a model.

// advice tells the model how to go on with an unfinished task. The tool to cancel with may be left out.
func advice(t *task.Task, now time.Time, waitTool, cancelTool string) *mcp.CallToolResult {
	state := "is still running"
	if t.Status == mcp.TaskStatusInputRequired {
		state = "is waiting for input from the user"
	}
	state += " after " + t.Age(now).Round(time.Second).String()
	if message := t.StatusMessage(); message != "" {
		state += fmt.Sprintf(" (progress: %s)", message)
	}
	// No value needs escaping. A host may end its run when a model repeats a call
	// exactly, and turn is there to differ.
	arguments := fmt.Sprintf(`"taskId": %q`, t.ID)
	if key := t.AdviceKey(); key != "" {
		arguments += fmt.Sprintf(`, "key": %q`, key)
	}
	arguments += fmt.Sprintf(`, "turn": %q`, strings.ToLower(rand.Text()[:8]))

	text := fmt.Sprintf("Task %s %s. Do not repeat the call that started it. To get its result, call %s with {%s}.",
		t.ID, state, waitTool, arguments)
	if cancelTool != "" {
		text += fmt.Sprintf(" To stop it, call %s with the same arguments.", cancelTool)
	}
	result := mcp.NewToolResultText(text)
	result.Meta = mcp.WithRelatedTask(t.ID)
	return result
}

// lostAdvice answers a model that names no task of its caller's, with those it may mean.
func lostAdvice(fault error, waitTool string, recent []*task.Task, now time.Time) *mcp.CallToolResult {
	var text strings.Builder
	text.WriteString(fault.Error())
	if len(recent) > 0 {
		fmt.Fprintf(&text, ". Call %s with the taskId of one of your recent tasks, newest first:", waitTool)
	}
	for _, t := range recent {
		fmt.Fprintf(&text, "\n- %s: %s, %s, started %s ago", t.ID, t.Tool, t.Status, t.Age(now).Round(time.Second).String())
	}
	return mcp.NewToolResultError(text.String())
}
