package mcptasks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// longPolls is what every longPoll shares.
type longPolls struct {
	repo     *repository
	reads    *reads
	waiters  *waiters
	dialogs  *dialogs
	watchers *watchers
	runner   *runner
	life     *lifetime
}

// A longPoll keeps a request open while a task runs, here or on another replica, and
// passes on its progress and its questions. It serves blocking calls, the
// fallback's wait and tasks/result, and belongs to that request's goroutine.
type longPoll struct {
	*longPolls
	conn   *bridge.Conn
	client wire.Client
	token  json.RawMessage // for progress, if the client wants it
	// legacyTask marks a tasks/result, whose messages name the task.
	legacyTask bool
	// attended is set if the request is being kept alive already, with meter.
	attended bool
	meter    *bridge.Meter
	// welcome is set if the request came before any shutdown, whose beginning may then end it.
	// hasID marks one that can simply be made again, on another process.
	welcome, hasID bool
	// guest is who the caller is, if it came by the task's key or by a former session.
	guest string
	// maker is set if the request made the task, and mustAnswer if it is the call itself,
	// which cannot go on without the answers.
	maker, mustAnswer bool

	// timed is set if the request ends on time, for the client to make another.
	timed  bool
	status mcp.TaskStatus
	shown  progress
	asked  map[string]bool
	// reserved holds the questions that no poll is to ask while this request is open.
	reserved []string
	// returned holds questions that a 2026-07-28 client must get in a result.
	returned mcp.InputRequests
}

// await returns the task once it has ended. It returns it sooner, unfinished, if
// there are questions to return, patience is over, or a shutdown releases it.
func (w *longPoll) await(ctx context.Context, rec Record, patience time.Duration) (Record, error) {
	if !w.client.Modern() {
		defer func() { w.dialogs.closeOn(routeOf(ctx, w.conn), &rec) }()
	}
	if rec.Phase == PhaseEnded {
		w.announceEnd(&rec)
		return rec, nil
	}
	leave, err := w.waiters.enter(rec.Owner, w.maker)
	if err != nil {
		return rec, err
	}
	defer leave()
	task := w.reads.follow(rec.ID)
	defer task.close()
	w.timed = patience <= maxDuration
	watcher := w.watchers.add(rec.ID)
	defer w.watchers.remove(watcher)
	defer w.conn.Waiting()()
	timeUp := time.Now().Add(min(patience, maxDuration))
	for _, stage := range []context.Context{w.conn.Closing(), w.life.accepting, w.life.alive} {
		defer context.AfterFunc(stage, watcher.woken.Raise)()
	}
	if !w.attended {
		defer w.keepAlive(ctx, rec.ID)()
	}
	defer func() {
		for _, id := range w.reserved {
			w.conn.Answered(ctx, id)
		}
	}()

	w.status = rec.Status
	for first := true; ; first = false {
		released := w.released(rec.ID)
		if w.repo.endsWith(w.conn) { // the caller could not come back, so it stays for as long as there is hope
			timeUp = time.Now().Add(maxDuration)
		}
		if !first && reached(timeUp, time.Now()) {
			return rec, ctx.Err()
		}
		waiting, cancel := context.WithDeadline(ctx, timeUp)
		latest, err := task.load(waiting)
		cancel()
		switch {
		case errors.Is(err, ErrNotFound):
			return rec, err
		case err != nil: // the task may outlast the store's trouble
		case latest.Phase == PhaseEnded:
			rec = latest
			w.announceEnd(&rec)
			return rec, nil
		default:
			rec = latest
			if !rec.interest().CancelAt.IsZero() { // another caller has left, but this one has not
				_, _ = w.repo.change(ctx, rec.ID, noteWaiting) // or else the next round does
			}
			w.relayStatus(ctx, &rec)
			if err := w.relayQuestions(ctx, &rec); err != nil {
				return rec, err
			}
		}
		if released || w.returned != nil || !async.Sleep(ctx, min(time.Until(timeUp), recheckInterval), watcher.woken) {
			return rec, ctx.Err()
		}
	}
}

// released reports whether a shutdown ends the wait. A request stays while its task may
// yet end in this process, unless it can as well be made again on another.
func (w *longPoll) released(id string) bool {
	switch {
	case w.life.alive.Err() != nil:
		return true
	case w.conn.Closing().Err() == nil && (!w.welcome || !w.life.stopping()):
		return false
	case w.hasID && !w.repo.alone():
		return true
	}
	return !w.runner.keeps(id)
}

// announceEnd is called before a client is shown a task. A request can find that ended
// before its attempt here has heard so, and the reply must follow the last notification.
func (p *longPolls) announceEnd(rec *Record) {
	if rec.Phase != PhaseEnded {
		return
	}
	if a := p.runner.get(rec.ID); a != nil && a.call != nil {
		a.call.origin.announce(rec)
	}
}

// keepAlive begins to show that the request is alive.
func (w *longPoll) keepAlive(ctx context.Context, id string) (stop func()) {
	w.meter = bridge.NewMeter(w.token)
	if first := w.firstCall(ctx, id); first != nil && bytes.Equal(first.origin.token, w.token) {
		w.meter = first.meter
	}
	if w.legacyTask {
		w.meter.RelateTo(id)
	}
	return w.conn.KeepAlive(ctx, w.meter)
}

// firstCall returns the call that made a task, if its attempt runs here and sends its
// notifications to this request's session by itself.
func (w *longPoll) firstCall(ctx context.Context, id string) *pendingCall {
	if a := w.runner.get(id); a != nil && a.call != nil && a.call.origin.reaches(server.ClientSessionFromContext(ctx)) {
		return a.call
	}
	return nil
}

func (w *longPoll) relayStatus(ctx context.Context, rec *Record) {
	status, shown := w.status, w.shown
	w.status, w.shown = rec.Status, rec.progress()
	first := w.firstCall(ctx, rec.ID)
	if w.shown != shown && (first == nil || first.meter != w.meter) {
		w.meter.Report(rec.Progress, rec.Total, rec.Message, func(p wire.ProgressParams) { w.conn.Post(ctx, bridge.ProgressFrame(p)) })
	}
	if w.legacyTask && w.status != status && first == nil {
		w.conn.Post(ctx, wire.Call(nil, wire.MethodLegacyStatus, wire.Encode(legacyView(rec, time.Now()))))
	}
}

// An openQuestion is one that a task has asked, decoded and as it is stored.
type openQuestion struct {
	request mcp.InputRequest
	stored  json.RawMessage
}

// answerable returns the open questions that a client can answer, by key.
func answerable(rec *Record, client wire.Client) (open map[string]openQuestion) {
	questions, _ := rec.questions()
	for key, stored := range questions {
		q := openQuestion{stored: stored}
		if json.Unmarshal(stored, &q.request) == nil && wire.MissingCapability(q.request, client.Capabilities) == "" {
			put(&open, key, q)
		}
	}
	return open
}

// relayQuestions passes on, once, each open question that the client can answer.
func (w *longPoll) relayQuestions(ctx context.Context, rec *Record) error {
	if !w.client.Modern() {
		w.dialogs.closeOn(routeOf(ctx, w.conn), rec)
	} else if refusal := unanswerable(rec, w.client); refusal != nil && w.mustAnswer {
		return refusal
	}
	for key, q := range answerable(rec, w.client) {
		switch {
		case w.asked[key]:
		case w.client.Modern():
			put((*map[string]mcp.InputRequest)(&w.returned), key, q.request)
		case w.admitGuest(ctx, rec.ID):
			put(&w.asked, key, w.send(ctx, rec, key, q))
		}
	}
	return nil
}

// admitGuest lets a guest answer, whose response will not carry the task's key. It
// reports false if that could not be stored.
func (w *longPoll) admitGuest(ctx context.Context, id string) bool {
	if w.guest == "" {
		return true
	}
	_, err := w.repo.change(ctx, id, func(d *draft) error {
		if d.Guest == w.guest {
			return errUnchanged
		}
		d.Guest = w.guest
		return nil
	})
	return err == nil || errors.Is(err, errUnchanged)
}

// send reports whether it has sent a question.
func (w *longPoll) send(ctx context.Context, rec *Record, key string, q openQuestion) bool {
	asking := wire.Asking{TaskID: rec.ID, Key: key, Related: w.legacyTask, Repeats: w.timed}
	sent := w.dialogs.open(routeOf(ctx, w.conn), rec, asking, q)
	if sent && bridge.HasOwnStream(ctx) { // with which the question may be lost
		w.reserved = append(w.reserved, asking.QuestionID())
	}
	return sent
}

// askPoller sends a task's questions to a 2025-11-25 client that has seen them announced
// in a poll, unless it opens tasks/result at once as it should: some open that only
// when the task has ended. It needs a connection that outlasts the poll.
func (p *longPolls) askPoller(ctx context.Context, req *bridge.Request, rec *Record) {
	if req.Meta.Modern || rec.Status != mcp.TaskStatusInputRequired {
		return
	}
	to, client, taskID := routeOf(ctx, req.Conn).afterwards(), req.Client(ctx), rec.ID
	standing := to.standing
	if standing == nil {
		return
	}
	if _, scheduled := standing.Asked.LoadOrStore(taskID, nil); scheduled {
		return
	}
	p.life.loops.Go(func() {
		defer standing.Asked.Delete(taskID)
		if !async.Sleep(p.life.alive, 500*time.Millisecond, nil) {
			return
		}
		latest, _ := p.repo.load(p.life.alive, taskID) // or else the next poll tries again
		for key, q := range answerable(&latest, client) {
			p.dialogs.open(to, &latest, wire.Asking{TaskID: taskID, Key: key, Related: true}, q)
		}
	})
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
