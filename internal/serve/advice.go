package serve

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/exactjson"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is what the fallback says to a model. Only the arguments with which it is to go on are
// written as a JSON object, so that a program can find them too; wire.ReadAdvice is one.

const (
	// replyBytes is how much output fits into a reply on every known host, beside a short result.
	replyBytes = 24_000
	// surelyShownBytes fit into that, even if each is a line break.
	surelyShownBytes = replyBytes / output.LineCost
	// A host may cut a result whose text is longer than longResultBytes.
	longResultBytes = 32_000
)

// A reply is what a model is told of one task.
type reply struct {
	task *task.Task
	now  time.Time
	// waitTool is empty if there is none.
	waitTool string
	// printed is the newest of the output after seen.
	seen    int64
	printed output.Part
	// note comes first, and forModel is set if the caller is known to be a host.
	note     string
	forModel bool
}

// advice tells the model how to go on with an unfinished task. The tool to cancel with may be left out.
func (r *reply) advice(cancelTool string, others []followed) *mcp.CallToolResult {
	t, state := r.task, "is still running"
	if t.Status == mcp.TaskStatusInputRequired {
		state = "is waiting for input from the user"
	}
	text := fmt.Sprintf("%sTask %s %s after %v%s.", r.note, t.ID, state, t.Age(r.now).Round(time.Second), progressOf(t))
	if len(others) > 0 {
		text += fmt.Sprintf(" None of the other %d has finished.", len(others))
	}
	for _, other := range others {
		if other.Status == mcp.TaskStatusInputRequired {
			text += fmt.Sprintf(" Task %s is waiting for input from the user, and gets it only while it is the taskId.", other.ID)
		}
	}
	if r.printed.End() > r.printed.Start {
		text += " Its new output follows." + r.skipped()
	}
	text += fmt.Sprintf(" Do not repeat the call that started it. To get its result, call %s with %s.",
		r.waitTool, waitArguments(followed{t, r.printed.End()}, others))
	if cancelTool != "" {
		text += fmt.Sprintf(" To stop it, call %s with the same arguments.", cancelTool)
	}
	result := r.withOutput(mcp.NewToolResultText(text))
	result.Meta = mcp.WithRelatedTask(t.ID)
	return result
}

func progressOf(t *task.Task) string {
	numbers, words := task.Progress{Done: t.Progress, Total: t.Total}.Numbers(), t.StatusMessage()
	if (t.Progress != 0 || t.Total != 0) && t.Message != numbers {
		words = strings.TrimSuffix(numbers+", "+words, ", ")
	}
	if words == "" {
		return ""
	}
	return " (progress: " + words + ")"
}

// A followed task is one whose output a model has seen up to a position.
type followed struct {
	*task.Task
	seen int64
}

// waitArguments returns the arguments of the next wait. No value needs escaping.
func waitArguments(t followed, others []followed) string {
	text := fmt.Sprintf(`{"taskId": %q`, t.ID)
	if key := t.AdviceKey(); key != "" {
		text += fmt.Sprintf(`, "key": %q`, key)
	}
	if t.seen > 0 {
		text += fmt.Sprintf(`, "seen": %d`, t.seen)
	}
	var names []string
	for _, other := range others {
		name := other.ID + ":" + other.AdviceKey()
		if other.seen > 0 {
			name += fmt.Sprint(":", other.seen)
		}
		names = append(names, strings.TrimSuffix(name, ":"))
	}
	if names != nil {
		text += `, "otherTaskIds": ` + string(wire.Encode(names))
	}
	// A host may end its run when a model repeats a call exactly, and turn is there to differ.
	return text + fmt.Sprintf(`, "turn": %q}`, strings.ToLower(rand.Text()[:8]))
}

// howToRead says how to get a page from a position.
func (r *reply) howToRead(argument string, from int64) string {
	var key string
	if key = r.task.AdviceKey(); key != "" {
		key = fmt.Sprintf(", key %q", key)
	}
	return fmt.Sprintf("use %s with taskId %q%s and %s %d", r.waitTool, r.task.ID, key, argument, from)
}

// skipped says what lies between the output that was seen and that which is shown.
func (r *reply) skipped() (text string) {
	kept := min(max(r.seen, r.printed.First()), r.printed.Start)
	if dropped := kept - r.seen; dropped > 0 {
		text = fmt.Sprintf(" %d bytes of output are no longer kept.", dropped)
	}
	switch skipped := r.printed.Start - kept; {
	case skipped > 0 && r.waitTool != "":
		text += fmt.Sprintf(" %d bytes before the output shown were skipped; to read them, %s.", skipped, r.howToRead("outputFrom", kept))
	case skipped > 0:
		text += fmt.Sprintf(" %d bytes before the output shown were skipped.", skipped)
	}
	return text
}

func (r *reply) withOutput(result *mcp.CallToolResult) *mcp.CallToolResult {
	return wire.AppendBlock(result, wire.BlockOutput, r.printed.Text())
}

func withNote(result *mcp.CallToolResult, note string) *mcp.CallToolResult {
	return wire.AppendBlock(result, wire.BlockNote, strings.TrimSpace(note))
}

// withLastOutput is withOutput for a JSON-RPC error, which has no content.
func (r *reply) withLastOutput(failure mcp.JSONRPCErrorDetails) *wire.Error {
	if text := r.printed.Text(); text != "" {
		failure.Message += "\n\nThe last of its output follows." + r.skipped() + "\n" + text
	}
	return &wire.Error{Details: failure}
}

// outcome returns what an ended task came to, followed by any notes and by its new output.
func (r *reply) outcome() (result *mcp.CallToolResult, err error) {
	notes := r.note + r.skipped()
	switch t := r.task; t.Status {
	case mcp.TaskStatusFailed:
		result = mcp.NewToolResultErrorf("Task %s failed: %s", t.ID, t.Message)
	case mcp.TaskStatusCancelled:
		result = mcp.NewToolResultErrorf("Task %s was cancelled.", t.ID)
	default:
		if err := json.Unmarshal(t.Outcome, &result); err != nil {
			return nil, err
		}
		var exact struct {
			Meta map[string]any `json:"_meta"`
		}
		if result.Meta != nil && exactjson.Decode(t.Outcome, &exact) == nil {
			result.Meta = mcp.NewMetaFromMap(exact.Meta)
		}
		if size := len(textOf(result)); size > longResultBytes && r.forModel && r.waitTool != "" {
			notes += fmt.Sprintf(" The result has %d bytes of text. If you were not shown all of it, %s.", size, r.howToRead("resultFrom", 0))
		}
	}
	return r.withOutput(withNote(result, notes)), nil
}

func textOf(result *mcp.CallToolResult) string {
	var texts []string
	for _, content := range result.Content {
		if text, ok := mcp.AsTextContent(content); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "\n")
}

func (r *reply) resultPage(from int64) (*mcp.CallToolResult, error) {
	var result mcp.CallToolResult
	err := json.Unmarshal(r.task.Outcome, &result)
	return r.page("result", "resultFrom", from, output.Of(textOf(&result), from)), err
}

// page shows the beginning of a part that was read from a position.
func (r *reply) page(of, argument string, from int64, part output.Part) *mcp.CallToolResult {
	r.printed = part.Head(replyBytes)
	text := fmt.Sprintf("Bytes %d to %d of %d in the %s of task %s follow.", r.printed.Start, r.printed.End(), part.Total, of, r.task.ID)
	if dropped := part.Dropped(from); dropped > 0 {
		text += fmt.Sprintf(" The %d bytes before them are no longer kept.", dropped)
	}
	if r.printed.End() < part.Total {
		text += fmt.Sprintf(" To read on, %s.", r.howToRead(argument, r.printed.End()))
	} else {
		text += fmt.Sprintf(" The task is %s; for its result, leave out %s.", stateOf(r.task), argument)
	}
	return r.withOutput(mcp.NewToolResultText(text))
}

// listing shows a caller's recent tasks. With a fault it is an error.
func listing(fault error, waitTool string, recent []*task.Task, now time.Time) *mcp.CallToolResult {
	var text strings.Builder
	switch {
	case fault != nil && len(recent) == 0:
		text.WriteString(fault.Error())
	case len(recent) == 0:
		text.WriteString("You have no recent tasks.")
	case fault != nil:
		fmt.Fprintf(&text, "%v. ", fault)
		fallthrough
	default:
		fmt.Fprintf(&text, "Call %s with the taskId of one of your recent tasks, newest first:", waitTool)
	}
	for _, t := range recent {
		fmt.Fprintf(&text, "\n- %s: %s, %s, started %v ago", t.ID, label(t), stateOf(t), t.Age(now).Round(time.Second))
	}
	result := mcp.NewToolResultText(text.String())
	result.IsError = fault != nil
	return result
}

func label(t *task.Task) string { return strings.TrimSpace(t.Tool + " " + t.Brief) }

func stateOf(t *task.Task) string {
	if t.Stage == driver.StageToolError {
		return "completed with an error"
	}
	return string(t.Status)
}

// brief shortens a call's arguments to a line, by which a model can tell its tasks apart. A long
// value keeps both its ends, since paths and commands differ at either.
func brief(arguments map[string]any) string {
	const most, shown = 240, 6
	names := slices.Sorted(maps.Keys(arguments))
	names = names[:min(len(names), shown)]
	for i, name := range names {
		value, isText := arguments[name].(string)
		if !isText {
			data, _ := json.Marshal(arguments[name]) // middleware may have put anything there
			value = string(data)
		}
		if room := most / len(names); len(value) > room {
			value = strings.ToValidUTF8(value[:room/2]+"…"+value[len(value)-room/2:], "")
		}
		if isText {
			value = strconv.Quote(value)
		}
		names[i] = strings.Trim(strconv.Quote(wire.Clip(name, 32)), `"`) + "=" + value
	}
	return strings.Join(names, " ")
}
