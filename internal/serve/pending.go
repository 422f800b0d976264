package serve

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A pendingCall is a request that waits to learn whether it gets a plain response or a task. The
// request's goroutine waits on it, and the call's first attempt, whose [runner.Caller] it is,
// decides it once.
type pendingCall struct {
	*Server
	attempt  *runner.Attempt // only the request's goroutine may use it
	notifier *notifier
	conn     *bridge.Conn
	meter    *bridge.ProgressMeter // nil without a progress token
	tool     *mcp.Tool
	plan     plan
	policy   runner.Policy
	owner    string
	client   wire.Client
	params   json.RawMessage
	began    time.Time
	// beforeShutdown is set if the call came before any shutdown, which it may then outlive.
	beforeShutdown bool
	// unidentified is why the caller has no owner, if that is a fault.
	unidentified error

	// refusal is why there can be no task: the caller is unidentified, or the ID is spent. joined is
	// the earlier task that the call follows instead of running. Only Create sets them.
	refusal error
	joined  *task.Task
	// doubtfulID is set by a Create that may have landed though it failed, and refused by any that fails.
	doubtfulID string
	refused    atomic.Bool
	// hopeless is set once a Create has failed for a reason that will not pass.
	hopeless atomic.Bool

	// decided is closed once one of response and created is set.
	decided  chan struct{}
	response mcp.JSONRPCMessage
	printed  output.Part
	created  *task.Task

	mu       sync.Mutex
	admitted admittedCall
	overdue  bool // the time to become a task has come
}

// An admittedCall is what is known of a call once the server's checks and middleware have let it
// through. Until then it is zero, so that no call joins or is queued before its checks.
type admittedCall struct {
	ctx context.Context // as the handler got it
	// joinKey and joinCall go into its record, and missingArguments into its task.StoredCall.
	joinKey, joinCall string
	missingArguments  []string
	brief             string
}

// await returns once the call is decided. It makes the call a task when it is time, and abandons
// it if the client leaves.
func (c *pendingCall) await(ctx context.Context) {
	a := c.attempt
	var overdue <-chan time.Time
	var shutdown, closing <-chan struct{}
	timer := time.NewTimer(c.plan.storeAfter)
	defer timer.Stop()
	if c.plan.storeAfter > 0 && c.plan.storeAfter != task.Unlimited {
		overdue = timer.C
		if c.policy.Resumable && !c.repo.TasksDieHere() { // another process can go on with it
			shutdown, closing = c.life.Accepting.Done(), c.conn.Closing.Done()
		}
	}
	for gone, tries := ctx.Done(), 0; ; {
		select {
		case <-c.decided:
			return
		case <-overdue:
			c.becomeTask(a)
			if gone != nil && !c.hopeless.Load() { // without an ID in time, the host's timeout would cancel the work
				timer.Reset(async.Pause(time.Second/4, 5*time.Second, tries))
				tries++
			}
		case <-shutdown:
			shutdown = nil
			c.becomeTask(a)
		case <-closing:
			closing = nil
			c.becomeTask(a)
		case <-gone:
			gone = nil
			if overdue != nil && c.outlivesConn() {
				c.becomeTask(a)
			}
			a.CancelPlainCall()
		}
	}
}

// becomeTask makes the call a task, now or once it is admitted. If that fails, the handler carries on.
func (c *pendingCall) becomeTask(a *runner.Attempt) {
	c.mu.Lock()
	admitted := c.admitted.ctx
	c.overdue = true
	c.mu.Unlock()
	if admitted != nil {
		_ = a.BecomeTask(admitted)
	}
}

// Admitted implements [runner.Caller].
func (c *pendingCall) Admitted(ctx context.Context, a *runner.Attempt, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	admitted := admittedCall{ctx: ctx}
	admitted.joinKey, admitted.joinCall = joinKeys(ctx, c, req)
	if !c.fallback.Off && isOnePerson(c.owner) {
		admitted.brief = brief(req.GetArguments())
	}
	if c.policy.Resumable {
		admitted.missingArguments = bridge.MissingArguments(c.tool, req.GetArguments())
	}
	c.mu.Lock()
	due := c.overdue || c.plan.storeAfter == 0
	c.admitted = admitted
	c.mu.Unlock()
	if !due {
		return nil, nil
	}
	switch err := a.BecomeTask(ctx); { // only middleware sees these results
	case errors.Is(err, errJoined):
		return mcp.NewToolResultText("The call has joined an earlier one."), nil
	case err != nil && c.plan.atOnce:
		return nil, err
	case c.plan.queue:
		a.EndWith(task.HandOver) // in case middleware has made the task, by asking a question
		return mcp.NewToolResultText("The task is queued."), nil
	}
	return nil, nil
}

// Returned implements [runner.Caller]. A quick call becomes a task if its caller could read its output in no other way.
func (c *pendingCall) Returned(a *runner.Attempt, outputBytes int64) {
	if c.client.Tasks && outputBytes > 0 || !c.fallback.Off && outputBytes > surelyShownBytes {
		c.becomeTask(a)
	}
}

func (c *pendingCall) admittedAs() admittedCall {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.admitted
}

func (c *pendingCall) joinable() bool { return c.admittedAs().joinKey != "" }

// Create implements [runner.Caller]. Its error tells the client the right code if a handler returns it.
func (c *pendingCall) Create(ctx context.Context, t task.Task, journal [][]byte, full error) (*task.Task, error) {
	created, err := c.creator.create(ctx, c, t, journal, full)
	if err != nil && !errors.Is(err, errJoined) {
		c.hopeless.Store(c.refusal != nil || !errors.Is(err, task.ErrUnavailable) && !errors.Is(err, driver.ErrLimit))
		err = server.NewHandlerError(task.ForClient(err))
	}
	return created, err
}

// Became implements [runner.Caller].
func (c *pendingCall) Became(t *task.Task) {
	c.created = t
	c.notifier.becameTask(t)
	close(c.decided)
}

// Answer implements [runner.Caller].
func (c *pendingCall) Answer(response mcp.JSONRPCMessage, printed output.Part) {
	c.response, c.printed = response, printed
	c.creator.withdraw(c)
	close(c.decided)
}

// Changed implements [runner.Caller].
func (c *pendingCall) Changed(t *task.Task) { c.notifier.announce(t) }

// Notify implements [runner.Caller].
func (c *pendingCall) Notify(taskID string, n mcp.JSONRPCNotification, over bool) {
	if !over || c.notifier.waiting.Load() {
		c.notifier.forward(taskID, n)
	}
}

// Progress implements [runner.Caller].
func (c *pendingCall) Progress(taskID string, done, total float64, message string, over bool) {
	c.meter.Report(done, total, message, func(p wire.ProgressParams) {
		c.Notify(taskID, bridge.ProgressNotification(p.Token, p.Progress, p.Total, p.Message), over)
	})
}

// outlivesConn reports whether the request's context has ended only because a stdio server is
// stopping, so that its task is not to be cancelled. Some hosts stop one by closing its input, and
// then the fallback can find a resumable task again.
func (c *pendingCall) outlivesConn() bool {
	ending := c.conn.CloseReason()
	return ending == bridge.ServerStopped || ending == bridge.InputClosed && c.policy.Resumable && c.plan.patience != task.Unlimited
}

// tooLate reports whether a shutdown keeps the call from becoming a task. One that was already
// running still may, unless it would get a handle that leads nowhere.
func (c *pendingCall) tooLate() bool {
	return c.life.Alive.Err() != nil || c.life.Stopping() && !c.beforeShutdown || c.client.Tasks && c.tasksEndWith(c.conn)
}

// task returns the one that the decided call has made or joined, or nil. Middleware has the last
// word on a call that joins, as on any other.
func (c *pendingCall) task() *task.Task {
	if _, passed := c.response.(mcp.JSONRPCResponse); passed {
		return c.joined
	}
	return c.created
}

// printedNothing reports whether the call's task is known to have no output, which spares a look.
func (c *pendingCall) printedNothing() bool {
	return c.attempt != nil && c.created != nil && c.attempt.Finished.Load() && c.attempt.Replay.Printer.Buffer() == nil
}

// releaseRequest lets go of what only the request needed, since a task's attempt keeps the call.
func (c *pendingCall) releaseRequest() {
	c.created = nil
	if !c.policy.Joins { // which may yet read them, if middleware made the task
		c.params = nil
	}
}
