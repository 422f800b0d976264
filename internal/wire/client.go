package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file is what only a client sends, and how it reads what servers send.

// TaskParams are the params of a client's requests about a task, in either era.
type TaskParams struct {
	Meta           json.RawMessage     `json:"_meta,omitempty"`
	TaskID         string              `json:"taskId,omitempty"`
	URI            string              `json:"uri,omitempty"`
	InputResponses mcp.InputResponses  `json:"inputResponses,omitzero"`
	Notifications  *SubscriptionFilter `json:"notifications,omitempty"`
}

// ReceivedTask reads an [ExtensionTask] with its outcome, or a [LegacyTask]. Its
// durations are floats because other servers send fractions, and worse.
type ReceivedTask struct {
	TaskHead
	TTLMs          *float64                 `json:"ttlMs"`
	TTL            *float64                 `json:"ttl"`
	PollIntervalMs float64                  `json:"pollIntervalMs"`
	PollInterval   float64                  `json:"pollInterval"`
	InputRequests  mcp.InputRequests        `json:"inputRequests"`
	Result         *mcp.CallToolResult      `json:"result"`
	Error          *mcp.JSONRPCErrorDetails `json:"error"`
	Meta           ResultMeta               `json:"_meta"`
}

// TakesToolTasks reports whether a 2025-11-25 server lets any tool be called as a task.
func TakesToolTasks(tasks *mcp.TasksCapability) bool {
	return tasks != nil && tasks.Requests != nil && tasks.Requests.Tools != nil && tasks.Requests.Tools.Call != nil
}

// DeclareExtension returns params with the extension among the client's capabilities.
func DeclareExtension(params any) (map[string]json.RawMessage, error) {
	data, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	return withDefault(data, []string{"_meta", mcp.MetaKeyClientCapabilities, "extensions", ExtensionID}, struct{}{})
}

// WithoutProtocolKeys returns a copy of a request's _meta without what belongs to the connection that it came by.
func WithoutProtocolKeys(meta *mcp.Meta) *mcp.Meta {
	if meta == nil {
		return nil
	}
	fields := maps.Clone(meta.AdditionalFields)
	maps.DeleteFunc(fields, func(key string, _ any) bool { return strings.HasPrefix(key, "io.modelcontextprotocol/") })
	return &mcp.Meta{ProgressToken: meta.ProgressToken, AdditionalFields: fields}
}

// TaskOf returns the task that the params of a 2025-11-25 question name, if any.
func TaskOf(params any) string {
	var question struct {
		Meta LegacyMeta `json:"_meta"`
	}
	_ = Recode(params, &question) // a bad _meta names none
	return question.Meta.Related.TaskID
}

// Relate returns the answer to a 2025-11-25 question with its task in its _meta.
func Relate(answer json.RawMessage, taskID string) (json.RawMessage, error) {
	members, err := withDefault(answer, []string{"_meta", mcp.RelatedTaskMetaKey}, RelatedTask{taskID})
	return Encode(members), err
}

// withDefault returns the members of an object, with value at a path if nothing
// is there. The rest stays encoded, so that no number loses digits.
func withDefault(object json.RawMessage, path []string, value any) (map[string]json.RawMessage, error) {
	members, name := map[string]json.RawMessage{}, path[0]
	if Present(object) {
		if err := json.Unmarshal(object, &members); err != nil {
			return nil, err
		}
	}
	if len(path) > 1 {
		inner, err := withDefault(members[name], path[1:], value)
		members[name] = Encode(inner)
		return members, err
	}
	if !Present(members[name]) {
		members[name] = Encode(value)
	}
	return members, nil
}

// A ResultHead is what tells a client which kind of result it has.
type ResultHead struct {
	ResultType mcp.ResultType  `json:"resultType"`
	Task       json.RawMessage `json:"task"` // of a [LegacyHandle]
}

// otherResultTypes are those beside "complete" that each method may have. That of
// tasks/get should be complete, but to call it a task can mislead nobody.
var otherResultTypes = map[mcp.MCPMethod][]mcp.ResultType{
	mcp.MethodToolsCall:     {mcp.ResultTypeInputRequired, ResultTypeTask},
	mcp.MethodPromptsGet:    {mcp.ResultTypeInputRequired},
	mcp.MethodResourcesRead: {mcp.ResultTypeInputRequired},
	mcp.MethodTasksGet:      {ResultTypeTask},
}

// CheckResult returns the head of a method's result, or an error if the method
// has no such resultType. Any other fault is left to whoever decodes the result.
func CheckResult(method mcp.MCPMethod, result json.RawMessage) (ResultHead, error) {
	var head ResultHead
	var mistyped *json.UnmarshalTypeError
	if err := json.Unmarshal(result, &head); errors.As(err, &mistyped) && mistyped.Field != "" {
		return head, fmt.Errorf("the server's result for %s has a JSON %s as its resultType", method, mistyped.Value)
	}
	if !IsComplete(head.ResultType) && !slices.Contains(otherResultTypes[method], head.ResultType) {
		return head, fmt.Errorf("the server's result for %s has the invalid resultType %q", method, Clip(string(head.ResultType), MaxNameBytes))
	}
	return head, nil
}

// IsComplete reports whether a result is final. One without a type is.
func IsComplete(kind mcp.ResultType) bool { return kind == "" || kind == mcp.ResultTypeComplete }

// Declined reports whether a subscription's acknowledgement accepts no task.
func Declined(acknowledgement mcp.NotificationParams) bool {
	var params SubscriptionParams
	_ = Recode(acknowledgement, &params) // one that cannot be read promises nothing
	return len(params.Notifications.TaskIDs) == 0
}
