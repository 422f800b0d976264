package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// An origin links a first attempt with the request that started it, which waits
// to learn whether it gets a plain response or a task.
type origin struct {
	ctx     context.Context
	session server.ClientSession
	params  json.RawMessage
	token   json.RawMessage // the progress token, if any
	// legacyTask marks a 2025-11-25 task, whose session gets notifications.
	legacyTask bool
	// atOnce marks a call that is refused if it cannot be a task from the start,
	// and queue one that is admitted here and runs elsewhere.
	atOnce, queue bool
	retention     time.Duration
	// waiting is set while the request can carry notifications.
	waiting   atomic.Bool
	announced atomic.Value // the last mcp.TaskStatus sent to the session

	// decided is closed once one of response and created is set.
	decided  chan struct{}
	response mcp.JSONRPCMessage
	created  *Record

	// The run's turn guards these.
	admitted context.Context // as the handler got it
	overdue  bool            // the time to detach came before admission
	plain    bool            // the call can no longer become a task
	refusal  error           // why there can be no task: the caller is unidentified, or its ID is spent
	steps    [][]byte        // finished before there was a task
}

// admit is called when the server has let a first attempt through to its handler.
func (r *run) admit(ctx context.Context) error {
	o := r.origin
	r.turn <- struct{}{}
	o.admitted = ctx
	overdue := o.overdue
	<-r.turn

	switch {
	case o.atOnce, o.queue:
		return r.detach(ctx)
	case overdue:
		_ = r.detach(ctx) // as in promote
	}
	return nil
}

// promote detaches a call that has run for long enough. If the task cannot be
// created, the call simply carries on.
func (r *run) promote() {
	r.turn <- struct{}{}
	r.origin.overdue = true
	admitted := r.origin.admitted
	<-r.turn
	if admitted != nil {
		_ = r.detach(admitted)
	}
}

// detach stores the task, unless that has been done, and lets the request go.
// Its error tells the client the right code if a handler returns it.
func (r *run) detach(ctx context.Context) error {
	if r.detached() {
		return nil
	}
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if r.detached() {
		return nil
	}
	o := r.origin
	if o.plain || r.ctx.Err() != nil && r.m.accepting.Err() == nil { // store refuses for a shutdown
		return fmt.Errorf("the call is over and cannot become a task: %w", ErrEnded)
	}
	asked := time.Now()
	rec, err := r.store(ctx)
	if err != nil {
		r.m.counters.refused.Add(1)
		return server.NewHandlerError(toRPCError(err))
	}
	o.created, o.steps = &rec, nil
	o.announced.Store(rec.Status)
	if rec.Phase == PhaseQueued {
		r.epoch.Store(rec.Epoch)
		r.leaving.Store(true)
		r.release(&rec)
	} else {
		r.hold(&rec, r.m.limits.RunTime, asked)
	}
	close(o.decided)
	return nil
}

// store checks that the caller may have a task, and creates it.
func (r *run) store(ctx context.Context) (_ Record, err error) {
	m, o := r.m, r.origin
	defer m.recoveredAs(func() { err = errInternal }, "creating a task")
	if m.accepting.Err() != nil {
		return Record{}, errShuttingDown
	}
	if o.refusal != nil {
		return Record{}, o.refusal
	}

	rec := Record{ID: r.id, Namespace: m.namespace, Owner: r.owner, Tool: r.tool.Tool.Name, Retention: o.retention}
	r.takeProgress().writeTo(&rec)
	s := state{Resumable: r.policy.resumable, RunTime: m.limits.RunTime, HasSteps: len(o.steps) > 0}
	if o.legacyTask {
		s.ProgressToken = o.token
	}
	lease := m.lease
	if o.queue && o.admitted != nil { // middleware that asks a question needs the task held
		lease = 0
	}
	rec = begin(rec, s, lease, time.Now())
	if err := m.authorized(ctx, OpCreate, &rec); err != nil {
		return Record{}, err
	}
	journal := o.steps
	if s.Resumable {
		call, err := r.saveCall(ctx)
		if err != nil {
			m.logger.ErrorContext(ctx, "mcptasks: cannot save a call's context", "tool", rec.Tool, "error", err)
			return Record{}, errInternal
		}
		if !json.Valid(call) { // no attempt could read it back
			return Record{}, invalidParams("the call is nested too deeply to be stored")
		}
		journal = append([][]byte{call}, journal...)
	}

	m.warnOfTokenOwner(r.owner)
	created, failed := m.create(m.alive, rec, journal)
	if errors.Is(failed, errStore) {
		o.refusal = failed
		m.chores.spawn(func() { m.retract(r.id) })
	} else if failed == nil {
		r.startSpan(ctx)
	}
	return created, failed
}

// retract cancels a task whose creation failed, in case the write landed all the
// same. Nobody has its ID, so it must not be resumed.
func (m *Manager) retract(id string) {
	ctx, cancel := context.WithTimeout(m.accepting, doubtTime)
	defer cancel()
	_, _ = retry(ctx, func() (Record, error) { return m.change(m.alive, id, end(cancellation("server"))) })
}

func (r *run) saveCall(ctx context.Context) ([]byte, error) {
	call := savedCall{Params: r.origin.params, Client: r.client, Trace: r.m.saveTrace(ctx)}
	if r.m.save != nil {
		var err error
		if call.Context, err = r.m.save(ctx); err != nil {
			return nil, err
		}
		if len(call.Context) > maxSavedBytes {
			return nil, fmt.Errorf("it has %d bytes, and the most is %d", len(call.Context), maxSavedBytes)
		}
	}
	return encode(entry{Call: &call}), nil
}

// staysPlain reports whether an input-required result can go back on the
// original request, and if so keeps the call from detaching. An older client
// cannot take one, so it is asked through a task.
func (r *run) staysPlain() bool {
	if r.detached() || !mcp.IsModernProtocol(r.client.Version) {
		return false
	}
	return r.ifPlain(func() {})
}

// ifPlain calls f and rules out detaching, unless the run has detached.
func (r *run) ifPlain(f func()) bool {
	if r.detached() {
		return false
	}
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if r.detached() {
		return false
	}
	r.origin.plain = true
	f()
	return true
}

// answerOrigin gives the response to the request, if there is no task.
func (r *run) answerOrigin(response mcp.JSONRPCMessage) bool {
	return r.ifPlain(func() {
		r.origin.response = response
		close(r.origin.decided)
	})
}

// abandon cancels a call whose client has gone, if there is no task.
func (r *run) abandon() {
	r.ifPlain(func() { r.cancel(ErrCancelled) })
}
