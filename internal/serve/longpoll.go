package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A longPoll keeps a request open while a task runs, here or on another replica, and
// passes on its progress and its questions. It serves blocking calls, the
// fallback's wait and tasks/result, and belongs to that request's goroutine.
type longPoll struct {
	*Server
	conn   *bridge.Conn
	client wire.Client
	token  json.RawMessage // for progress, if the client wants it
	// legacyTask marks a tasks/result, whose messages name the task.
	legacyTask bool
	// keptAlive is set if the request is being kept alive already, with meter.
	keptAlive bool
	meter     *bridge.ProgressMeter
	// beforeShutdown is set if the request came before any shutdown, whose beginning may then end it.
	// hasID marks one that can simply be made again, on another process.
	beforeShutdown, hasID bool
	// guest is who the caller is, if it came by the task's key or by a former session.
	guest string
	// maker is set if the request made the task, and mustAnswer if it is the call itself,
	// which cannot go on without the answers.
	maker, mustAnswer bool

	// others are further tasks, as they were when the wait began. It ends when one of them has, or has
	// begun to ask a question, and that one is then finishedOther.
	others        []*task.Task
	finishedOther *task.Task

	// timed is set if the request ends on time, for the client to make another.
	timed  bool
	status mcp.TaskStatus
	shown  task.Progress
	asked  map[string]bool
	// reserved holds the questions that no poll is to ask while this request is open.
	reserved []string
	// returned holds questions that a 2026-07-28 client must get in a result.
	returned mcp.InputRequests
}

// await returns the task once it has ended. It returns it sooner, unfinished, if
// there are questions to return, patience is over, or a shutdown releases it.
func (w *longPoll) await(ctx context.Context, t *task.Task, patience time.Duration) (*task.Task, error) {
	if !w.client.Modern() {
		defer func() { w.dialogs.closeOn(routeOf(ctx, w.conn), t) }()
	}
	if t.Ended() {
		w.announceEnd(t)
		return t, nil
	}
	leave, err := w.waiting.enter(t.Owner, w.maker)
	if err != nil {
		return t, err
	}
	defer leave()
	reader := w.repo.Reader(t.ID)
	defer reader.Close()
	w.timed = patience <= task.MaxDuration
	watched := []string{t.ID}
	for _, other := range w.others {
		watched = append(watched, other.ID)
	}
	watcher := w.repo.Watch(watched...)
	defer watcher.Close()
	defer w.conn.Waiting()()
	timeUp := time.Now().Add(min(patience, task.MaxDuration))
	for _, stage := range []context.Context{w.conn.Closing, w.life.Accepting, w.life.Alive} {
		defer context.AfterFunc(stage, watcher.Woken.Raise)()
	}
	if !w.keptAlive {
		defer w.keepAlive(ctx, t.ID)()
	}
	defer func() {
		for _, id := range w.reserved {
			w.conn.Answered(ctx, id)
		}
	}()

	w.status = t.Status
	for first, stale := true, watched; ; first = false {
		released := w.released(t.ID)
		if w.tasksEndWith(w.conn) { // the caller could not come back, so it stays for as long as there is hope
			timeUp = time.Now().Add(task.MaxDuration)
		}
		if !first && task.Reached(timeUp, time.Now()) {
			return t, ctx.Err()
		}
		waiting, cancel := context.WithDeadline(ctx, timeUp)
		latest, err := reader.Read(waiting)
		cancel()
		switch {
		case errors.Is(err, driver.ErrNotFound):
			return t, err
		case err != nil: // the task may outlast the store's trouble
		case latest.Ended():
			t = latest
			w.announceEnd(t)
			return t, nil
		default:
			t = latest
			if !t.CancelAt.IsZero() { // another caller has left, but this one has not
				_ = w.noteCallers(ctx, t.ID, func(c *task.Callers) { c.CancelAt = time.Time{} }) // or else the next round does
			}
			w.relayStatus(ctx, t)
			if err := w.relayQuestions(ctx, t); err != nil {
				return t, err
			}
		}
		over := w.lookAtOthers(ctx, stale) || released || w.returned != nil
		if over || !async.Sleep(ctx, min(time.Until(timeUp), repo.RecheckInterval), watcher.Woken) {
			return t, ctx.Err()
		}
		if stale = watcher.Changed(); len(stale) == 0 {
			stale = watched
		}
	}
}

// lookAtOthers reads those of some tasks that are among the others, and reports whether one ends the wait.
func (w *longPoll) lookAtOthers(ctx context.Context, ids []string) bool {
	for _, before := range w.others {
		if !slices.Contains(ids, before.ID) {
			continue
		}
		t, err := w.repo.LoadShared(ctx, before.ID)
		if err == nil && (t.Ended() || t.Status == mcp.TaskStatusInputRequired && t.Status != before.Status) {
			w.finishedOther = t
			return true
		}
	}
	return false
}

// released reports whether a shutdown ends the wait. A request stays while its task may
// yet end in this process, unless it can as well be made again on another.
func (w *longPoll) released(id string) bool {
	switch {
	case w.life.Alive.Err() != nil:
		return true
	case w.conn.Closing.Err() == nil && (!w.beforeShutdown || !w.life.Stopping()):
		return false
	case w.hasID && !w.repo.TasksDieHere():
		return true
	}
	return !w.runner.Keeps(id)
}

// keepAlive begins to show that the request is alive.
func (w *longPoll) keepAlive(ctx context.Context, id string) (stop func()) {
	w.meter = bridge.NewProgressMeter(w.token)
	if first := w.sendingCall(ctx, id); first != nil && bytes.Equal(first.notifier.token, w.token) {
		w.meter = first.meter
	}
	if w.legacyTask {
		w.meter.RelateTo(id)
	}
	return w.conn.KeepAlive(ctx, w.meter)
}

// sendingCall returns the call that made a task, if its attempt runs here and sends its
// notifications to this request's session by itself.
func (w *longPoll) sendingCall(ctx context.Context, id string) *pendingCall {
	if call := w.firstCall(id); call != nil && call.notifier.reaches(server.ClientSessionFromContext(ctx)) {
		return call
	}
	return nil
}

func (w *longPoll) relayStatus(ctx context.Context, t *task.Task) {
	status, shown := w.status, w.shown
	w.status, w.shown = t.Status, task.Progress{Done: t.Progress, Total: t.Total, Message: t.StatusMessage()}
	first := w.sendingCall(ctx, t.ID)
	if w.shown != shown && (first == nil || first.meter != w.meter) {
		w.meter.Report(t.Progress, t.Total, w.shown.Message, func(p wire.ProgressParams) { w.conn.Post(ctx, bridge.ProgressFrame(p)) })
	}
	if w.legacyTask && w.status != status && first == nil {
		w.conn.Post(ctx, wire.Call(nil, wire.MethodLegacyStatus, wire.Encode(legacyView(t, t.UpdatedAt))))
	}
}

// An openQuestion is one that a task has asked, decoded and as it is stored.
type openQuestion struct {
	request mcp.InputRequest
	stored  json.RawMessage
}

// answerable returns the open questions that a client can answer, by key.
func answerable(t *task.Task, client wire.Client) (open map[string]openQuestion) {
	for key, stored := range t.Requests() {
		q := openQuestion{stored: stored}
		if json.Unmarshal(stored, &q.request) == nil && wire.MissingCapability(q.request, client.Capabilities) == "" {
			lazymap.Put(&open, key, q)
		}
	}
	return open
}

// unanswerable returns the refusal of a caller that can answer none of a task's open questions, or nil.
func unanswerable(t *task.Task, client wire.Client) *wire.Error {
	if t.Status != mcp.TaskStatusInputRequired || len(answerable(t, client)) > 0 {
		return nil
	}
	requests := mcp.InputRequests{}
	for key, q := range answerable(t, wire.Client{}) {
		requests[key] = q.request
	}
	return wire.CapabilitiesRequired(requests, client)
}

// relayQuestions passes on, once, each open question that the client can answer.
func (w *longPoll) relayQuestions(ctx context.Context, t *task.Task) error {
	if !w.client.Modern() {
		w.dialogs.closeOn(routeOf(ctx, w.conn), t)
	} else if refusal := unanswerable(t, w.client); refusal != nil && w.mustAnswer {
		return refusal
	}
	for key, q := range answerable(t, w.client) {
		switch {
		case w.asked[key]:
		case w.client.Modern():
			lazymap.Put(&w.returned, key, q.request)
		case w.noteGuest(ctx, t.ID):
			lazymap.Put(&w.asked, key, w.send(ctx, t, key, q))
		}
	}
	return nil
}

// noteGuest lets a guest answer, whose response will not carry the task's key. It
// reports false if that could not be stored.
func (w *longPoll) noteGuest(ctx context.Context, id string) bool {
	return w.guest == "" || w.noteCallers(ctx, id, func(c *task.Callers) { c.Guest = w.guest }) == nil
}

// send reports whether it has sent a question.
func (w *longPoll) send(ctx context.Context, t *task.Task, key string, q openQuestion) bool {
	asking := wire.Asking{TaskID: t.ID, Key: key, Related: w.legacyTask, Repeats: w.timed}
	sent := w.dialogs.open(routeOf(ctx, w.conn), t, asking, q)
	if sent && bridge.OnStreamableHTTP(ctx) { // with which the question may be lost
		w.reserved = append(w.reserved, asking.QuestionID())
	}
	return sent
}

// inputRequired returns the result that asks the returned questions, if any.
func (w *longPoll) inputRequired() *mcp.CallToolResult {
	if w.returned == nil {
		return nil
	}
	result := server.NewInputRequestBuilder("").ToolResult()
	result.InputRequests = w.returned
	return result
}
