package mcptasks

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file is a task as the extension of 2026-07-28 shows it.

const (
	extensionID                           = "io.modelcontextprotocol/tasks"
	methodTasksUpdate      mcp.MCPMethod  = "tasks/update"
	methodTaskNotification                = "notifications/tasks"
	resultTypeTask         mcp.ResultType = "task"
	// completeMember begins a result that is not a handle.
	completeMember = `"resultType":"complete",`
)

func declaresExtension(capabilities *mcp.ClientCapabilities) bool {
	return capabilities != nil && capabilities.Extensions[extensionID] != nil
}

var errExtensionRequired = &rpcError{details: mcp.JSONRPCErrorDetails{
	Code:    mcp.MISSING_REQUIRED_CLIENT_CAPABILITY,
	Message: "missing required client capability: the extension " + extensionID,
	Data:    json.RawMessage(`{"requiredCapabilities":{"extensions":{"` + extensionID + `":{}}}}`),
}}

// taskHead is what both eras say alike of a task.
type taskHead struct {
	TaskID        string         `json:"taskId"`
	Status        mcp.TaskStatus `json:"status"`
	StatusMessage string         `json:"statusMessage,omitempty"`
	CreatedAt     string         `json:"createdAt"`
	LastUpdatedAt string         `json:"lastUpdatedAt"`
}

func headOf(rec *Record) taskHead {
	return taskHead{rec.ID, rec.Status, rec.Message, timestamp(rec.CreatedAt), timestamp(rec.UpdatedAt)}
}

// timestamp always has milliseconds. Package time is quick only at RFC 3339 without them.
func timestamp(t time.Time) string {
	text := t.UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339)
	ms := t.Nanosecond() / 1e6
	return string(append(text[:len(text)-1], '.', '0'+byte(ms/100), '0'+byte(ms/10%10), '0'+byte(ms%10), 'Z'))
}

func millisOrNull(d time.Duration) *int64 {
	if d == Unlimited {
		return nil
	}
	ms := d.Milliseconds()
	return &ms
}

type extensionTask struct {
	ResultType mcp.ResultType `json:"resultType,omitempty"`
	taskHead
	TTL           *int64                     `json:"ttlMs"`
	PollInterval  int64                      `json:"pollIntervalMs,omitempty"`
	InputRequests map[string]json.RawMessage `json:"inputRequests,omitempty"`
	Meta          resultMeta                 `json:"_meta"`
}

type resultMeta struct {
	ServerInfo     json.RawMessage `json:"io.modelcontextprotocol/serverInfo,omitempty"`
	SubscriptionID json.RawMessage `json:"io.modelcontextprotocol/subscriptionId,omitempty"`
	// The extension has no place for the numbers behind a status message.
	Progress progressMeta `json:"io.github.mcptasks.mcptasks/progress,omitzero"`
}

type progressMeta struct {
	Progress float64 `json:"progress"`
	Total    float64 `json:"total,omitempty"`
}

func extensionView(rec *Record, now time.Time, resultType mcp.ResultType, meta resultMeta) extensionTask {
	meta.Progress = progressMeta{rec.Progress, rec.Total}
	return extensionTask{
		ResultType: resultType, taskHead: headOf(rec), Meta: meta,
		TTL: millisOrNull(rec.ttl(now)), PollInterval: rec.pollInterval(now).Milliseconds(),
	}
}

// encode writes what package json would. That takes a third of our time for a poll,
// so it gets only the members that are seldom there.
func (view extensionTask) encode() []byte {
	b := append(make([]byte, 0, 320), '{')
	if view.ResultType != "" {
		b = append(append(append(b, `"resultType":"`...), view.ResultType...), `",`...)
	}
	b = append(append(b, `"taskId":"`...), view.TaskID...)
	b = append(append(append(b, `","status":"`...), view.Status...), '"')
	if view.StatusMessage != "" {
		b = append(append(b, `,"statusMessage":`...), encode(view.StatusMessage)...)
	}
	b = append(append(b, `,"createdAt":"`...), view.CreatedAt...)
	b = append(append(b, `","lastUpdatedAt":"`...), view.LastUpdatedAt...)
	if b = append(b, `","ttlMs":`...); view.TTL == nil {
		b = append(b, "null"...)
	} else {
		b = strconv.AppendInt(b, *view.TTL, 10)
	}
	if view.PollInterval != 0 {
		b = strconv.AppendInt(append(b, `,"pollIntervalMs":`...), view.PollInterval, 10)
	}
	if len(view.InputRequests) > 0 {
		b = append(append(b, `,"inputRequests":`...), encode(view.InputRequests)...)
	}
	if meta := view.Meta; meta.ServerInfo != nil && meta.SubscriptionID == nil && meta.Progress == (progressMeta{}) {
		return append(append(append(b, `,"_meta":{"`+mcp.MetaKeyServerInfo+`":`...), meta.ServerInfo...), "}}"...)
	}
	return append(append(append(b, `,"_meta":`...), encode(view.Meta)...), '}')
}

// detailed encodes the view of rec with its questions, its result or its error.
func (view extensionTask) detailed(rec *Record) (parts [][]byte, err error) {
	view.InputRequests, err = rec.questions()
	head := view.encode()
	open := head[:len(head)-1]
	switch rec.Status {
	case mcp.TaskStatusCompleted:
		return [][]byte{open, []byte(`,"result":{` + completeMember), rec.Outcome[1:], closingBrace}, nil
	case mcp.TaskStatusFailed:
		return [][]byte{open, []byte(`,"error":`), rec.Outcome, closingBrace}, nil
	}
	return [][]byte{head}, err
}

func (m *Manager) resultMeta() resultMeta { return resultMeta{ServerInfo: m.serverInfo} }

// emptyResult acknowledges tasks/update and tasks/cancel, and ends a subscription.
func emptyResult(meta resultMeta) []byte {
	return encode(struct {
		ResultType mcp.ResultType `json:"resultType"`
		Meta       resultMeta     `json:"_meta"`
	}{mcp.ResultTypeComplete, meta})
}
