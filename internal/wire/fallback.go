package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file is what our client must understand of the fallback, which it meets behind a proxy that
// hides the server's tasks. Such a proxy may drop _meta, so the client goes by the words, and those
// that it looks for must not change.

// FallbackMetaKey marks the fallback's tools, and the blocks that it adds to a result.
const FallbackMetaKey = "io.github.mcptasks.mcptasks/fallback"

// What such a block holds.
const (
	BlockOutput = "output"
	BlockNote   = "note"
)

// AppendBlock adds a marked block to a result, unless its text is empty.
func AppendBlock(result *mcp.CallToolResult, kind, text string) *mcp.CallToolResult {
	if block := mcp.NewTextContent(text); text != "" {
		block.Meta = mcp.NewMetaFromMap(map[string]any{FallbackMetaKey: kind})
		result.Content = append(result.Content, block)
	}
	return result
}

// TakeBlocks removes the marked blocks from a result, and returns the output among them.
func TakeBlocks(result *mcp.CallToolResult) (output string) {
	result.Content = slices.DeleteFunc(result.Content, func(content mcp.Content) bool {
		block, ok := mcp.AsTextContent(content)
		if !ok || block.Meta == nil {
			return false
		}
		kind := block.Meta.AdditionalFields[FallbackMetaKey]
		if kind == BlockOutput {
			output += block.Text
		}
		return kind != nil
	})
	return output
}

// WithoutFallbackTools returns the result of a tools/list without the marked tools.
func WithoutFallbackTools(result json.RawMessage) json.RawMessage {
	var members map[string]json.RawMessage
	var tools []json.RawMessage
	if !bytes.Contains(result, []byte(FallbackMetaKey)) || json.Unmarshal(result, &members) != nil ||
		json.Unmarshal(members["tools"], &tools) != nil {
		return result
	}
	members["tools"] = Encode(slices.DeleteFunc(tools, func(encoded json.RawMessage) bool {
		var tool struct {
			Meta map[string]json.RawMessage `json:"_meta"`
		}
		return json.Unmarshal(encoded, &tool) == nil && tool.Meta[FallbackMetaKey] != nil
	}))
	return Encode(members)
}

// Advice is what the fallback has told a model of a task.
type Advice struct {
	TaskID string
	Status mcp.TaskStatus
	// Message is the progress, or why the task failed.
	Message string
	// The rest say how to go on with an unfinished task. CancelTool may be empty.
	WaitTool, CancelTool string
	Arguments            json.RawMessage
}

var (
	adviceText = regexp.MustCompile(`(?s)^(?:Task \S+ did not succeed, and has been run again as task \S+ )?` +
		`Task ([0-9a-f-]{36}) is (still running|waiting for input from the user) after [0-9hms]+` +
		`(?: \(progress: (.*)\))?\..* To get its result, call ([\w-]+) with (\{[^{}]*\})\.(?: To stop it, call ([\w-]+) .*)?$`)
	pageText    = regexp.MustCompile(`^Bytes (\d+) to (\d+) of (\d+) in the output`)
	unknownText = regexp.MustCompile(`^task not found($|\. Call [\w-]+ with the taskId of)`)
	endingText  = regexp.MustCompile(`(?s)^Task ([0-9a-f-]{36}) (?:was cancelled\.|(failed): (.*))$`)
)

// ReadAdvice reports false for a result that is the tool's own.
func ReadAdvice(result *mcp.CallToolResult) (_ Advice, ok bool) {
	if m := adviceText.FindStringSubmatch(textAt(result, 0)); m != nil && json.Valid([]byte(m[5])) {
		return Advice{TaskID: m[1], Status: mcp.TaskStatusWorking, Message: m[3], WaitTool: m[4], Arguments: json.RawMessage(m[5]), CancelTool: m[6]}, true
	}
	if m := endingText.FindStringSubmatch(textAt(result, 0)); m != nil && result.IsError {
		return Advice{TaskID: m[1], Status: cmp.Or(mcp.TaskStatus(m[2]), mcp.TaskStatusCancelled), Message: m[3]}, true
	}
	return Advice{}, false
}

// ReadPage returns the output in the reply to a request for a page from a position.
func ReadPage(result *mcp.CallToolResult, from int64) (text string, part OutputMeta) {
	if m := pageText.FindStringSubmatch(textAt(result, 0)); m != nil {
		_, _ = fmt.Sscan(strings.Join(m[1:], " "), &part.Start, &part.Next, &part.Total) // they are digits
		part.Dropped, text = max(part.Start-from, 0), textAt(result, 1)
	}
	return text, part
}

// IsUnknownTask reports whether a result is the fallback's refusal of an ID.
func IsUnknownTask(result *mcp.CallToolResult) bool {
	return result.IsError && unknownText.MatchString(textAt(result, 0))
}

func textAt(result *mcp.CallToolResult, i int) string {
	if i < len(result.Content) {
		if block, ok := mcp.AsTextContent(result.Content[i]); ok {
			return block.Text
		}
	}
	return ""
}
