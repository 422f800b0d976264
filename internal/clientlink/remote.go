package clientlink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A remoteTask is a task on a server, and the requests that can be made about it.
// A [Client] makes one for each call of its methods, and a [follower] uses one for
// as long as it waits. It never changes.
type remoteTask struct {
	link *link
	id   string
	// Its header goes with each request, since that may say whose the task is.
	Options
	// These three are as the client was when this was made.
	started, modern bool
	session         *handshake
}

var errNotStarted = errors.New("the client must be started and initialized first")

// request sends a request as the task's era wants it, and returns its result. If the
// server has forgotten the session, it tries once more in a new one.
func (t remoteTask) request(ctx context.Context, method mcp.MCPMethod, params wire.TaskParams) (json.RawMessage, error) {
	if !t.started {
		return nil, errNotStarted
	}
	header := http.Header{}
	maps.Copy(header, t.Header)
	if meta := t.link.meta.Load(); t.modern && meta != nil {
		params.Meta = *meta
		header.Set(mcp.HeaderMethod, string(method))
		if name, _ := mcp.EncodeHeaderValue(params.TaskID + params.URI); name != "" {
			header.Set(mcp.HeaderName, name)
		}
	}
	session := t.link.session.current.Load()
	result, err := t.link.request(ctx, method, params, t.link.session.claim(header))
	gone := errors.Is(err, transport.ErrSessionTerminated) // mcp-go's word for any 404
	switch {
	case gone && t.modern:
		return nil, fmt.Errorf("%w: HTTP 404 for %s; the server has no tasks, or is not at this URL", mcp.ErrMethodNotFound, method)
	case gone && session != nil:
		if err := t.link.session.renew(ctx, session); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		return t.link.request(ctx, method, params, t.link.session.claim(header))
	}
	return result, err
}

// briefRequest is request, for one that a server should answer at once.
func (t remoteTask) briefRequest(ctx context.Context, method mcp.MCPMethod, params wire.TaskParams) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return t.request(ctx, method, params)
}

// poll sends one tasks/get.
func (t remoteTask) poll(ctx context.Context) (Task, error) {
	if t.id == "" {
		return Task{}, task.Wrap(t.id, fmt.Errorf("%w: if Submit returns no ID, use its Result", driver.ErrNotFound))
	}
	result, err := t.briefRequest(ctx, mcp.MethodTasksGet, wire.TaskParams{TaskID: t.id})
	if errors.Is(err, mcp.ErrInvalidParams) {
		err = fmt.Errorf("%w (%w)", driver.ErrNotFound, err)
		if t.link.session.current.Load() != t.session {
			err = fmt.Errorf("%w; it may belong to a session that has ended: %w", err, transport.ErrSessionTerminated)
		}
	}
	if err != nil {
		return Task{}, task.Wrap(t.id, err)
	}
	return decodeTask(result)
}

// pollPatiently is poll with retries.
func (t remoteTask) pollPatiently(ctx context.Context) (Task, error) { return persist(ctx, t.poll) }

func (t remoteTask) update(ctx context.Context, responses mcp.InputResponses) error {
	_, err := t.briefRequest(ctx, wire.MethodTasksUpdate, wire.TaskParams{TaskID: t.id, InputResponses: responses})
	if errors.Is(err, mcp.ErrInvalidParams) { // the code for a bad answer too
		if _, missing := t.poll(ctx); errors.Is(missing, driver.ErrNotFound) {
			return missing
		}
	}
	return task.Wrap(t.id, err)
}

// updatePatiently is update with retries.
func (t remoteTask) updatePatiently(ctx context.Context, responses mcp.InputResponses) error {
	_, err := persist(ctx, func(ctx context.Context) (struct{}, error) {
		// The answer may end the task, and so the wait; that must not cut the request.
		return struct{}{}, t.update(context.WithoutCancel(ctx), responses)
	})
	return err
}

func (t remoteTask) cancel(ctx context.Context) error {
	_, err := t.briefRequest(ctx, mcp.MethodTasksCancel, wire.TaskParams{TaskID: t.id})
	if errors.Is(err, mcp.ErrInvalidParams) { // in 2025-11-25 the code for an ended state too
		if state, missing := t.poll(ctx); missing != nil || state.Status.IsTerminal() {
			return missing
		}
	}
	return task.Wrap(t.id, err)
}

// subscribe asks a 2026-07-28 server to push a task's states until ctx ends. The
// channel is closed when the server has declined or stopped.
func (t remoteTask) subscribe(ctx context.Context) <-chan struct{} {
	ended := make(chan struct{})
	listening, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	t.link.background.Go(func() {
		defer close(ended)
		params := wire.TaskParams{Notifications: &wire.SubscriptionFilter{TaskIDs: []string{t.id}}}
		_, _ = t.request(listening, mcp.MethodSubscriptionsListen, params) // polls take over
	})
	t.link.background.Go(func() {
		defer hangUp()
		<-ctx.Done()
		// A server that ends the stream itself leaves the connection fit for reuse.
		async.Sleep(listening, minPollInterval, ended)
	})
	return ended
}

var errCut = errors.New("tasks/result was cut while the task ran")

// legacyOutcomePatiently is legacyOutcome with retries. Proxies and HTTP clients cut
// a request that stays open, which is no fault as long as polls show the task running.
func (t remoteTask) legacyOutcomePatiently(ctx context.Context) (Task, error) {
	// A question's handler gets this context. It ends as cancelled whatever the
	// reason, unlike one that older versions of mcp-go time out; see [httpLink].
	ctx, cancel := async.EndingWith(context.WithoutCancel(ctx), ctx)
	defer cancel()
	for {
		state, err := persist(ctx, func(ctx context.Context) (Task, error) {
			began := time.Now()
			state, err := t.legacyOutcome(ctx)
			if isPassing(err) && ctx.Err() == nil && time.Since(began) >= defaultPollInterval {
				if polled, down := t.poll(ctx); down == nil && !polled.Status.IsTerminal() {
					err = errCut
				}
			}
			return state, err
		})
		if !errors.Is(err, errCut) {
			return state, err
		}
	}
}

// legacyOutcome waits for a 2025-11-25 task to end, and returns it with its outcome.
func (t remoteTask) legacyOutcome(ctx context.Context) (Task, error) {
	result, err := t.request(ctx, mcp.MethodTasksResult, wire.TaskParams{TaskID: t.id})
	var refusal serverError
	if err != nil && !errors.As(err, &refusal) {
		return Task{}, task.Wrap(t.id, err)
	}
	state, pollErr := t.poll(ctx)
	switch {
	case err == nil && state.Status != mcp.TaskStatusCancelled:
		// A server may forget a task once its result is collected.
		state.ID, state.Status = t.id, mcp.TaskStatusCompleted
		if state.Result, err = mcp.ParseCallToolResult(&result); err != nil {
			return Task{}, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
	case pollErr != nil:
		return Task{}, pollErr
	case state.Status == mcp.TaskStatusFailed:
		state.Error = refusal.details
	case state.Status != mcp.TaskStatusCancelled: // the error is the request's, not the state's
		return Task{}, task.Wrap(t.id, err)
	}
	return state, nil
}
