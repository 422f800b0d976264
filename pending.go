package mcptasks

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A pendingCall is a request that waits to learn whether it gets a plain response
// or a task. The request's goroutine waits on it, and the call's first attempt
// decides it, once.
type pendingCall struct {
	admission *admission
	origin    *origin
	conn      *bridge.Conn
	meter     *bridge.Meter // nil without a progress token
	plan      plan
	policy    policy
	owner     string
	client    wire.Client
	params    json.RawMessage
	retention time.Duration
	began     time.Time
	// welcome is set if the call came before any shutdown, which it may then outlive.
	welcome bool
	// unidentified is why the caller has no owner, if that is a fault.
	unidentified error
	// refusal is why there can be no task: the caller is unidentified, or the ID is
	// spent. The attempt's lease guards it, and joined.
	refusal error
	// joined is the earlier task that the call follows, instead of running.
	joined *Record

	// decided is closed once one of response and created is set.
	decided  chan struct{}
	response mcp.JSONRPCMessage
	created  *Record

	mu       sync.Mutex
	admitted context.Context // as the handler got it
	marks    Marks           // by which later calls join, known on admission
	lacks    []string        // see savedCall
	overdue  bool            // the time to become a task has come
}

// await returns once the call is decided. It calls promote when it is time for a task,
// and abandon if the client leaves.
func (c *pendingCall) await(ctx context.Context, promote, abandon func()) {
	var overdue <-chan time.Time
	var shutdown, closing <-chan struct{}
	if c.plan.storeAfter > 0 && c.plan.storeAfter != Unlimited {
		timer := time.NewTimer(c.plan.storeAfter)
		defer timer.Stop()
		overdue = timer.C
		if c.policy.resumable && !c.admission.repo.alone() { // another process can go on with it
			shutdown, closing = c.admission.life.accepting.Done(), c.conn.Closing().Done()
		}
	}
	for gone := ctx.Done(); ; {
		select {
		case <-c.decided:
			return
		case <-overdue:
			promote()
		case <-shutdown:
			shutdown = nil
			promote()
		case <-closing:
			closing = nil
			promote()
		case <-gone:
			gone = nil
			if overdue != nil && c.outlivesConn() {
				promote()
			}
			abandon()
		}
	}
}

// outlivesConn reports whether the request's context has ended only because a stdio
// server is stopping, so that its task is not to be cancelled. Some hosts stop one by
// closing its input, and then the fallback can find a resumable task again.
func (c *pendingCall) outlivesConn() bool {
	ending := c.conn.Ending()
	return ending == bridge.ServerStopped || ending == bridge.InputClosed && c.policy.resumable && c.plan.patience != Unlimited
}

// task returns the one that the decided call has made or joined, or nil. Middleware
// has the last word on a call that joins, as on any other.
func (c *pendingCall) task() *Record {
	if _, passed := c.response.(mcp.JSONRPCResponse); passed {
		return c.joined
	}
	return c.created
}

// A call becomes a task by the clock only once the server has admitted it, and
// either may come first. Each of admit and expire says whether it was the second.

func (c *pendingCall) admit(ctx context.Context, req mcp.CallToolRequest, tool *mcp.Tool) (overdue bool) {
	marks := c.policy.join.marks(ctx, c, req)
	var lacks []string
	if c.policy.resumable {
		lacks = bridge.MissingArguments(tool, req.GetArguments())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.admitted, c.marks, c.lacks = ctx, marks, lacks
	return c.overdue || c.plan.storeAfter == 0
}

func (c *pendingCall) expire() (admitted context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overdue = true
	return c.admitted
}

// tooLate reports whether a shutdown keeps the call from becoming a task. One that was
// already running still may, unless it would get a handle that leads nowhere.
func (c *pendingCall) tooLate() bool {
	life := c.admission.life
	return life.alive.Err() != nil || life.stopping() && !c.welcome || c.client.Tasks && c.admission.repo.endsWith(c.conn)
}

// joinMarks are empty until the call is admitted, so that none joins before its checks.
func (c *pendingCall) joinMarks() Marks {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.marks
}

func (c *pendingCall) missingArguments() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lacks
}

// queues reports whether a worker is to run the task. Until the call is admitted it
// is held here all the same, since middleware that asks a question needs that.
func (c *pendingCall) queues() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.plan.queue && c.admitted != nil
}

// answer decides the call with a plain response.
func (c *pendingCall) answer(response mcp.JSONRPCMessage) {
	c.response = response
	close(c.decided)
}

// become decides the call with a task.
func (c *pendingCall) become(rec *Record) {
	c.created = rec
	c.origin.becameTask(rec)
	close(c.decided)
}

// shed lets go of what only the request needed, since a task's attempt keeps the call.
func (c *pendingCall) shed() {
	c.created = nil
	if c.policy.join == nil { // which may yet read them, if middleware made the task
		c.params = nil
	}
}
