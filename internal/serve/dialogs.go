package serve

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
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

// maxDialogs bounds those that are remembered of one task. Older ones are never cancelled.
const maxDialogs = 2 * task.MaxOpenQuestions

// dialogs sends questions to 2025-11-25 clients as requests, each with an id of its own,
// and cancels those whose response is no longer wanted. It knows only what this process
// has sent and received, so a request that was answered on another replica is cancelled
// too, which a client ignores. It may be used concurrently.
type dialogs struct {
	*Server

	mu sync.Mutex
	// byTask has a key for as long as a goroutine watches that task.
	byTask map[string][]dialog
}

// A dialog is a request that awaits the client's response.
type dialog struct {
	wire.Asking
	route route
	// version is one of the task's at which the question was open.
	version int64
	at      time.Time
}

// outOfReach reports whether a dialog's client has been gone for so long that the
// dialog is not worth a watch.
func (d dialog) outOfReach() bool {
	return d.route.standing == nil && d.route.ctx.Err() != nil && time.Since(d.at) >= 5*time.Minute
}

// A route is the way to a client, from one of its requests.
type route struct {
	ctx     context.Context
	conn    *bridge.Conn
	session string
	// standing, which may be nil, outlasts the request. It is used if push is set.
	standing *bridge.Conn
	push     bool
}

func routeOf(ctx context.Context, conn *bridge.Conn) route {
	r := route{ctx: ctx, conn: conn, standing: conn.Standing(ctx)}
	if session := server.ClientSessionFromContext(ctx); session != nil {
		r.session = session.SessionID()
	}
	return r
}

// afterwards is the route once its request has ended.
func (r route) afterwards() route {
	r.ctx, r.push = context.WithoutCancel(r.ctx), true
	return r
}

func (r route) send(f wire.Frame) bool {
	if r.push && r.standing != nil {
		return r.standing.Push(r.ctx, f)
	}
	return r.conn.Post(r.ctx, f) // after the request, this goes with the session's next
}

// ask is send for a question, which must not be lost in silence.
func (r route) ask(f wire.Frame) error {
	if !r.push {
		return r.conn.Ask(r.ctx, f)
	}
	if !r.send(f) {
		return bridge.ErrNotSent
	}
	return nil
}

// open reports whether it has sent a question of t's. It does not repeat one that is
// still before the user, having gone by a connection that outlasts requests.
func (d *dialogs) open(to route, t *task.Task, asking wire.Asking, q openQuestion) bool {
	if to.standing != nil {
		if _, pending := to.standing.Asked.LoadOrStore(asking.QuestionID(), nil); pending {
			return false
		}
	}
	var version int64
	asking.SentBefore, version = d.countSending(to.ctx, t, asking.Key)
	if !asking.Repeats { // otherwise the user would lose the dialog whenever a wait ends
		d.cancel(to, t.ID, "the question is being sent again", func(old dialog) bool {
			return old.Key == asking.Key && old.route.session == to.session
		})
	}
	d.add(dialog{asking, to, version, time.Now()}) // first, since the response may come at once
	request, err := asking.Request(q.stored)
	if err == nil {
		if err = to.ask(request); err == nil {
			return true
		}
	}
	if errors.Is(err, bridge.ErrCannotStream) {
		d.monitor.WarnOnce(err.Error())
		refusal := task.Reply{Key: asking.Key, Refusal: err.Error(), Unsupported: true}
		d.repo.UpdateEventually(t.ID, task.Answer(refusal))
	}
	d.answered(t.ID, asking.ID())
	if to.standing != nil {
		to.standing.Asked.Delete(asking.QuestionID())
	}
	return false
}

// countSending counts a question's requests in the store, so that no replica repeats an id.
func (d *dialogs) countSending(ctx context.Context, t *task.Task, key string) (turn int, version int64) {
	latest, err := d.repo.Update(ctx, t.ID, task.Transition(func(draft *task.Draft) error {
		q, open := draft.Questions[key]
		if !open {
			return task.ErrUnchanged
		}
		turn = q.Sent
		q.Sent++
		draft.Questions[key] = q
		return nil
	}))
	if err != nil {
		return task.MaxCount + rand.N(task.MaxCount-1), t.Version
	}
	return turn, latest.Version
}

func (d *dialogs) add(sent dialog) {
	d.mu.Lock()
	defer d.mu.Unlock()
	older, watched := d.byTask[sent.TaskID]
	lazymap.Put(&d.byTask, sent.TaskID, append(older[max(len(older)+1-maxDialogs, 0):], sent))
	if !watched {
		d.life.Loops.Go(func() { d.watch(sent.TaskID) })
	}
}

// take removes a task's dialogs that match, and returns them.
func (d *dialogs) take(taskID string, match func(dialog) bool) (taken []dialog) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if open, watched := d.byTask[taskID]; watched {
		d.byTask[taskID] = slices.DeleteFunc(open, func(sent dialog) bool {
			if match(sent) {
				taken = append(taken, sent)
			}
			return match(sent)
		})
	}
	return taken
}

// answered forgets the request that has an id.
func (d *dialogs) answered(taskID, id string) {
	d.take(taskID, func(sent dialog) bool { return sent.ID() == id })
}

func (d *dialogs) cancel(by route, taskID, why string, match func(dialog) bool) {
	for _, sent := range d.take(taskID, match) {
		by.send(sent.Cancellation(why))
	}
}

// closeOn cancels, on a request that is still open, its client's dialogs whose
// questions t shows closed.
func (d *dialogs) closeOn(by route, t *task.Task) {
	d.close(t, func(sent dialog) (route, bool) { return by, sent.route.session == by.session })
}

func (d *dialogs) close(t *task.Task, way func(dialog) (route, bool)) {
	for _, sent := range d.take(t.ID, func(sent dialog) bool {
		_, open := t.Questions[sent.Key]
		_, reached := way(sent)
		return reached && !open && t.Version >= sent.version
	}) {
		by, _ := way(sent)
		by.send(sent.Cancellation("the question is no longer open"))
		if standing := sent.route.standing; standing != nil {
			standing.Asked.Delete(sent.QuestionID())
		}
	}
}

// watch closes the dialogs that no open request does, until the task has none.
func (d *dialogs) watch(taskID string) {
	watcher, reader := d.repo.Watch(taskID), d.repo.Reader(taskID)
	defer watcher.Close()
	defer reader.Close()
	for !d.retire(taskID) {
		t, err := reader.Read(d.life.Alive)
		if errors.Is(err, driver.ErrNotFound) {
			t, err = &task.Task{Record: driver.Record{ID: taskID, Version: task.MaxCount}}, nil
		}
		// A request that is open has the better way, and has been woken too.
		if async.Sleep(d.life.Alive, time.Second/4, nil) && err == nil {
			d.close(t, func(sent dialog) (route, bool) { return sent.route.afterwards(), true })
		}
		d.take(taskID, dialog.outOfReach)
		if d.retire(taskID) {
			return
		}
		async.Sleep(d.life.Alive, repo.RecheckInterval, watcher.Woken)
	}
}

// retire reports whether a task's watch is over, and then forgets the task.
func (d *dialogs) retire(taskID string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	over := len(d.byTask[taskID]) == 0 || d.life.Alive.Err() != nil
	if over {
		delete(d.byTask, taskID)
	}
	return over
}

// askPoller sends a task's questions to a 2025-11-25 client that has seen them announced
// in a poll, unless it opens tasks/result at once as it should: some open that only
// when the task has ended. It needs a connection that outlasts the poll.
func (d *dialogs) askPoller(ctx context.Context, req *bridge.Request, t *task.Task) {
	if req.Meta.Modern || t.Status != mcp.TaskStatusInputRequired {
		return
	}
	to, client, taskID := routeOf(ctx, req.Conn).afterwards(), req.Client(ctx), t.ID
	standing := to.standing
	if standing == nil {
		return
	}
	if _, scheduled := standing.Asked.LoadOrStore(taskID, nil); scheduled {
		return
	}
	d.life.Loops.Go(func() {
		defer standing.Asked.Delete(taskID)
		if !async.Sleep(d.life.Alive, 500*time.Millisecond, nil) {
			return
		}
		latest, err := d.repo.Load(d.life.Alive, taskID)
		if err != nil { // the next poll tries again
			return
		}
		for key, q := range answerable(latest, client) {
			d.open(to, latest, wire.Asking{TaskID: taskID, Key: key, Related: true}, q)
		}
	})
}
