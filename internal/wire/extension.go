package wire

import (
	"encoding/json"

	"github.com/mark3labs/mcp-go/mcp"
)

// The names that the Tasks extension of 2026-07-28 adds.
const (
	ExtensionID                           = "io.modelcontextprotocol/tasks"
	MethodTasksUpdate      mcp.MCPMethod  = "tasks/update"
	MethodTaskNotification                = "notifications/tasks"
	ResultTypeTask         mcp.ResultType = "task"
)

// DeclaresExtension reports whether a client can take a task's handle.
func DeclaresExtension(capabilities *mcp.ClientCapabilities) bool {
	return capabilities != nil && capabilities.Extensions[ExtensionID] != nil
}

// ErrExtensionRequired refuses a request that needs the extension and does not declare it.
var ErrExtensionRequired = &Error{Details: mcp.JSONRPCErrorDetails{
	Code:    mcp.MISSING_REQUIRED_CLIENT_CAPABILITY,
	Message: "missing required client capability: the extension " + ExtensionID,
	Data:    requiredCapabilities{Encode(mcp.ClientCapabilities{Extensions: map[string]any{ExtensionID: struct{}{}}})},
}}

// requiredCapabilities is the data of an error that says what a client lacks.
type requiredCapabilities struct {
	Required json.RawMessage `json:"requiredCapabilities"`
}

// ExtensionTask is a task as the extension shows it, without its result or error.
type ExtensionTask struct {
	ResultType mcp.ResultType `json:"resultType,omitempty"`
	TaskHead
	TTL           *int64                     `json:"ttlMs"`
	PollInterval  int64                      `json:"pollIntervalMs,omitempty"`
	InputRequests map[string]json.RawMessage `json:"inputRequests,omitempty"`
	Meta          ResultMeta                 `json:"_meta"`
}

// ResultMeta is the _meta of the extension's results and notifications.
type ResultMeta struct {
	ServerInfo     json.RawMessage `json:"io.modelcontextprotocol/serverInfo,omitempty"`
	SubscriptionID json.RawMessage `json:"io.modelcontextprotocol/subscriptionId,omitempty"`
	// The extension has no place for the numbers behind a status message.
	Progress ProgressMeta `json:"io.github.mcptasks.mcptasks/progress,omitzero"`
}

// ProgressMeta holds the numbers of a task's progress.
type ProgressMeta struct {
	Progress float64 `json:"progress"`
	Total    float64 `json:"total,omitempty"`
}

// EmptyResult acknowledges tasks/update and tasks/cancel, and ends a subscription.
func EmptyResult(meta ResultMeta) []byte {
	return Encode(struct {
		ResultType mcp.ResultType `json:"resultType"`
		Meta       ResultMeta     `json:"_meta"`
	}{mcp.ResultTypeComplete, meta})
}

// SubscriptionFilter is mcp-go's filter with the extension's member.
type SubscriptionFilter struct {
	mcp.SubscriptionFilter
	TaskIDs []string `json:"taskIds"`
}

// SubscriptionParams are those of a subscription's acknowledgement.
type SubscriptionParams struct {
	Notifications SubscriptionFilter `json:"notifications"`
	Meta          ResultMeta         `json:"_meta"`
}
