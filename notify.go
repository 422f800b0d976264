package mcptasks

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// This file carries a run's notifications to the client that started it.

const methodProgress = "notifications/progress"

// progressParams are the params of notifications/progress.
type progressParams struct {
	Token    json.RawMessage `json:"progressToken"`
	Progress float64         `json:"progress"`
	Total    float64         `json:"total,omitempty"`
	Message  string          `json:"message,omitempty"`
	Meta     *legacyMeta     `json:"_meta,omitempty"`
}

// progressFields are the same as mcp-go's notifications hold them.
func progressFields(token mcp.ProgressToken, done, total float64, message string) map[string]any {
	fields := map[string]any{"progressToken": token, "progress": finite(done)}
	if total = finite(total); total != 0 {
		fields["total"] = total
	}
	if message != "" {
		fields["message"] = message
	}
	return fields
}

func notification(method string, fields map[string]any) mcp.JSONRPCNotification {
	return mcp.JSONRPCNotification{
		JSONRPC:      mcp.JSONRPC_VERSION,
		Notification: mcp.Notification{Method: method, Params: mcp.NotificationParams{AdditionalFields: fields}},
	}
}

// notified takes a notification that the handler sent through mcp-go.
func (r *run) notified(n mcp.JSONRPCNotification) {
	defer r.m.recovered("encoding a notification", "task", r.id)
	if n.Method != methodProgress {
		r.forward(n)
		return
	}
	var p progressParams
	if data, err := json.Marshal(n.Params); err == nil && json.Unmarshal(data, &p) == nil {
		r.reportProgress(p.Progress, p.Total, p.Message)
	}
}

func (r *run) reportProgress(done, total float64, message string) {
	r.setProgress(r.m.limits.newProgress(done, total, message))
	if r.origin != nil && r.origin.token != nil {
		r.forward(notification(methodProgress, progressFields(r.origin.token, done, total, message)))
	}
}

// forward sends a notification on the original request while the client waits
// there, and after that to the session of a 2025-11-25 task. The extension
// allows none for a task.
func (r *run) forward(n mcp.JSONRPCNotification) {
	switch o := r.origin; {
	case o == nil:
	case o.waiting.Load() && (!r.client.Tasks || !r.detached()):
		_ = r.m.server.SendNotificationToClient(o.ctx, n.Method, n.Params.AdditionalFields) // best effort, as in a plain call
	case o.legacyTask && !r.leaving.Load():
		n.Params.Meta = maps.Clone(n.Params.Meta)
		put[any](&n.Params.Meta, mcp.RelatedTaskMetaKey, relatedTask{r.id})
		offer(o.session, n)
	}
}

// announce tells the session of a 2025-11-25 task of a new status.
func (o *origin) announce(rec *Record) {
	if o == nil || !o.legacyTask {
		return
	}
	last := o.announced.Load()
	if status, ok := last.(mcp.TaskStatus); !ok || status == rec.Status || status.IsTerminal() ||
		!o.announced.CompareAndSwap(last, rec.Status) {
		return
	}
	var params mcp.NotificationParams
	if json.Unmarshal(encode(legacyView(rec, time.Now())), &params) == nil {
		offer(o.session, notification(methodLegacyStatus, params.AdditionalFields))
	}
}

// offer drops a notification that the session has no room for; a poll makes up for it.
func offer(session server.ClientSession, n mcp.JSONRPCNotification) {
	select {
	case session.NotificationChannel() <- n:
	default:
	}
}

// notifies reports whether a task's run already sends its notifications to session.
func (m *Manager) notifies(id string, session server.ClientSession) bool {
	r := m.runs.get(id)
	return r != nil && r.origin != nil && r.origin.session == session && (r.origin.legacyTask || r.origin.waiting.Load())
}
