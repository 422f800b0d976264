package mcptasks

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file is what the fallback says to a model.

// advice tells the model how to go on with an unfinished task. The tool to cancel with may be left out.
func advice(rec *Record, waitTool, cancelTool string) *mcp.CallToolResult {
	state := "is still running"
	if rec.Status == mcp.TaskStatusInputRequired {
		state = "is waiting for input from the user"
	}
	state += " after " + ageOf(rec)
	if rec.Message != "" {
		state += fmt.Sprintf(" (progress: %s)", rec.Message)
	}
	// No value needs escaping. A host may end its run when a model repeats a call
	// exactly, and turn is there to differ.
	arguments := fmt.Sprintf(`"taskId": %q`, rec.ID)
	if key := adviceKey(rec); key != "" {
		arguments += fmt.Sprintf(`, "key": %q`, key)
	}
	arguments += fmt.Sprintf(`, "turn": %q`, strings.ToLower(rand.Text()[:8]))

	text := fmt.Sprintf("Task %s %s. Do not repeat the call that started it. To get its result, call %s with {%s}.",
		rec.ID, state, waitTool, arguments)
	if cancelTool != "" {
		text += fmt.Sprintf(" To stop it, call %s with the same arguments.", cancelTool)
	}
	result := mcp.NewToolResultText(text)
	result.Meta = mcp.WithRelatedTask(rec.ID)
	return result
}

// ageOf says how long ago a task's call began.
func ageOf(rec *Record) string {
	s, _ := rec.state() // without it, the time before there was a task is missed
	return (s.Lead + max(time.Since(rec.CreatedAt), 0)).Round(time.Second).String()
}

// hasAdviceKey reports whether an owner may not outlast its host's session. Any other is
// reached again without a key.
func hasAdviceKey(owner string) bool {
	return strings.HasPrefix(owner, ownerSession) || strings.HasPrefix(owner, ownerToken)
}

// adviceKey lets whoever has read the advice reach a task from a later session. That of
// a task which was stored without one is made from its owner.
func adviceKey(rec *Record) string {
	s, err := rec.state()
	if s.Key != "" || err != nil || !hasAdviceKey(rec.Owner) {
		return s.Key
	}
	mac := hmac.New(sha256.New, []byte(rec.Owner))
	mac.Write([]byte(rec.ID))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// opens reports whether key is the task's.
func opens(key string, rec *Record) bool {
	return key != "" && hmac.Equal([]byte(key), []byte(adviceKey(rec)))
}

// lostAdvice answers a model that names no task of its caller's, with those it may mean.
func lostAdvice(fault error, waitTool string, recent []Record) *mcp.CallToolResult {
	var text strings.Builder
	text.WriteString(fault.Error())
	if len(recent) > 0 {
		fmt.Fprintf(&text, ". Call %s with the taskId of one of your recent tasks, newest first:", waitTool)
	}
	for i := range recent {
		rec := &recent[i]
		fmt.Fprintf(&text, "\n- %s: %s, %s, started %s ago", rec.ID, rec.Tool, rec.Status, ageOf(rec))
	}
	return mcp.NewToolResultError(text.String())
}
