package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A notifier carries a first attempt's notifications to the client that made the
// call: on its request while it waits there, and after that to the session of a
// 2025-11-25 task. The extension allows none for a task. A later attempt has no
// notifier. It may be used concurrently.
type notifier struct {
	ctx     context.Context
	server  *server.MCPServer
	session server.ClientSession
	token   json.RawMessage // the progress token, if any
	// takesHandle is set if the request ends when there is a task, and legacyTask if
	// that task's session then gets notifications.
	takesHandle, legacyTask bool
	feed                    *bridge.Feed // nil unless legacyTask

	// waiting is set while the request can carry notifications.
	waiting atomic.Bool
	// continued is the request with which a 2026-07-28 caller has answered, while it is open.
	continued atomic.Pointer[continuation]

	mu     sync.Mutex
	status mcp.TaskStatus // the last that the session knows of, once there is a task
}

type continuation struct {
	ctx   context.Context
	level mcp.LoggingLevel // empty if it wants no log
}

func newNotifier(ctx context.Context, req *bridge.Request, client wire.Client) *notifier {
	o := &notifier{
		ctx: ctx, server: req.Conn.Bridge.Server, session: bridge.ReadySession(ctx), token: req.Meta.Token,
		takesHandle: client.Tasks, legacyTask: client.Tasks && !req.Meta.Modern,
	}
	o.waiting.Store(true)
	if o.legacyTask {
		o.feed = req.NewFeed(o.session)
	}
	return o
}

func (o *notifier) becameTask(t *task.Task) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.status = t.Status
	if o.takesHandle {
		o.leave()
	}
}

// leave notes that the request has been answered.
func (o *notifier) leave() { o.waiting.Store(false) }

// continueOn sends notifications on a request that continues the call, until leave is called.
func (o *notifier) continueOn(ctx context.Context, level mcp.LoggingLevel) (leave func()) {
	c := &continuation{ctx, level}
	if !o.takesHandle {
		o.continued.Store(c)
	}
	return func() { o.continued.CompareAndSwap(c, nil) }
}

// wants reports whether a notification is for the request. Its progress has a token of
// its own, and comes from the store.
func (c *continuation) wants(n mcp.JSONRPCNotification) bool {
	if n.Method != string(mcp.MethodNotificationMessage) {
		return n.Method != wire.MethodProgress
	}
	level := mcp.LoggingLevel(fmt.Sprint(n.Params.AdditionalFields["level"]))
	return c.level != "" && level.ShouldSendTo(c.level)
}

// reaches reports whether notifications go to session.
func (o *notifier) reaches(session server.ClientSession) bool {
	return o.session == session && (o.legacyTask || o.waiting.Load())
}

func (o *notifier) forward(taskID string, n mcp.JSONRPCNotification) {
	switch continued := o.continued.Load(); {
	case continued != nil && continued.wants(n):
		_ = o.server.SendNotificationToClient(continued.ctx, n.Method, n.Params.AdditionalFields)
	case o.waiting.Load():
		_ = o.server.SendNotificationToClient(o.ctx, n.Method, n.Params.AdditionalFields) // best effort, as in a plain call
	case o.legacyTask:
		n.Params.Meta = maps.Clone(n.Params.Meta)
		lazymap.Put(&n.Params.Meta, mcp.RelatedTaskMetaKey, any(wire.RelatedTask{TaskID: taskID}))
		o.feed.Send(n)
	}
}

// announce tells the session of a 2025-11-25 task of a new status.
func (o *notifier) announce(t *task.Task) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.legacyTask && t.Phase != driver.PhaseHeld { // from here on this process may not hear of the end
		o.feed.StopProgress()
	}
	if !o.legacyTask || o.status == "" || o.status == t.Status || o.status.IsTerminal() {
		return
	}
	o.status = t.Status
	var params mcp.NotificationParams
	if wire.Recode(legacyView(t, t.UpdatedAt), &params) == nil {
		o.feed.Send(bridge.Notification(wire.MethodLegacyStatus, params.AdditionalFields))
	}
}
