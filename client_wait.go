package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

// The poll interval that a server suggests is kept within these bounds.
const (
	minPollInterval     = 50 * time.Millisecond
	defaultPollInterval = time.Second
	maxPollInterval     = time.Minute
)

// A waiter follows one task. One goroutine owns it; those that it starts report
// through states and failures.
type waiter struct {
	c        *Client
	onStatus func(Task)
	task     Task
	// pushing is set while the server's notifications make polls needless.
	pushing bool
	poll    *time.Timer
	// asking holds every question seen, each with a way to take it back from the user.
	asking map[string]context.CancelFunc

	states   chan Task
	failures chan error
	answered wakeup
}

func (c *Client) follow(ctx context.Context, task Task) (*mcp.CallToolResult, error) {
	w := &waiter{c: c, states: make(chan Task, 1), failures: make(chan error, 1), answered: newWakeup(), poll: time.NewTimer(0)}
	w.onStatus, _ = ctx.Value(statusKey{}).(func(Task))
	defer w.poll.Stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	w.see(ctx, task)
	if !c.modern() && task.Status != mcp.TaskStatusCancelled {
		w.c.link.background.spawn(func() { w.awaitLegacyOutcome(ctx, task.ID) })
	} else if task.Status.IsTerminal() && task.Result == nil && task.Error == nil { // a handle has neither
		if err := w.refresh(ctx); err != nil {
			return nil, err
		}
	}
	if err := w.run(ctx); err != nil {
		return nil, err
	}
	return outcomeOf(w.task)
}

func (w *waiter) run(ctx context.Context) error {
	id := w.task.ID
	pushed, stop := w.c.link.receive(id)
	defer stop()
	var unsubscribed <-chan struct{}
	if w.c.modern() && !w.done() {
		unsubscribed = w.subscribe(ctx, id)
	}

	for !w.done() {
		var err error
		select {
		case params := <-pushed:
			if task, unusable := decodePushed(params); unusable != nil {
				err = w.refresh(ctx)
			} else {
				w.pushing = unsubscribed != nil
				w.see(ctx, task)
			}
		case <-unsubscribed:
			if unsubscribed = nil; w.pushing {
				w.pushing = false
				w.poll.Reset(minPollInterval) // the last state may be just behind
			}
		case <-w.answered:
			if !w.pushing {
				w.poll.Reset(minPollInterval)
			}
		case <-w.poll.C:
			err = w.refresh(ctx)
		case task := <-w.states:
			w.see(ctx, task)
		case err = <-w.failures:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// done reports whether the task has ended and all that there is to know is known.
func (w *waiter) done() bool {
	t := &w.task
	return t.Status.IsTerminal() && (w.c.modern() || t.Status == mcp.TaskStatusCancelled || t.Result != nil || t.Error != nil)
}

func (w *waiter) refresh(ctx context.Context) error {
	task, err := persist(ctx, func(ctx context.Context) (Task, error) { return w.c.poll(ctx, w.task.ID) })
	if err == nil {
		w.task.UpdatedAt = time.Time{} // a poll is the truth, whatever the server's clocks say
		w.see(ctx, task)
	}
	return err
}

// see takes in a state of the task.
func (w *waiter) see(ctx context.Context, task Task) {
	last := w.task
	if !task.Status.IsTerminal() && task.UpdatedAt.Before(last.UpdatedAt) { // a poll overtook it
		return
	}
	w.task = task
	interval := min(max(cmp.Or(task.PollInterval, defaultPollInterval), minPollInterval), maxPollInterval)
	if w.pushing {
		interval = maxPollInterval // in case the stream has died unnoticed
	}
	w.poll.Reset(interval)

	if task.Status.IsTerminal() && !w.done() { // its outcome is on the way
		w.task.Status = cmp.Or(last.Status, mcp.TaskStatusWorking)
		return
	}
	sameKeys := maps.EqualFunc(task.InputRequests, last.InputRequests, func(_, _ mcp.InputRequest) bool { return true })
	if w.onStatus != nil && (task.Status != last.Status || task.Message != last.Message ||
		task.Progress != last.Progress || task.Total != last.Total || !sameKeys) {
		w.onStatus(task)
	}
	for key, withdraw := range w.asking {
		if _, open := task.InputRequests[key]; !open {
			withdraw()
		}
	}
	for key, request := range task.InputRequests {
		if w.asking[key] == nil {
			ctx, withdraw := context.WithCancel(ctx)
			put(&w.asking, key, withdraw)
			w.c.link.background.spawn(func() { w.report(ctx, w.answer(ctx, task.ID, key, request)) })
		}
	}
}

// report ends the wait with a helper's error, unless the helper was called off.
func (w *waiter) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		select {
		case w.failures <- err:
		default:
		}
	}
}

func (w *waiter) answer(ctx context.Context, id, key string, request mcp.InputRequest) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = taskErr(id, fmt.Errorf("the handler of question %q panicked: %v", key, p))
		}
	}()
	var question storedRequest
	if data, err := json.Marshal(request); err != nil || json.Unmarshal(data, &question) != nil {
		return fmt.Errorf("%w: question %q has no method", errMalformed, key)
	}
	result, err := callHandler(ctx, *w.c.link.handler.Load(), transport.JSONRPCRequest{
		JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(key), Method: string(question.Method), Params: question.Params,
	})
	var response mcp.InputResponse
	if err == nil {
		err = response.UnmarshalJSON(result)
	}
	if err != nil {
		return taskErr(id, fmt.Errorf("answer question %q: %w", key, err))
	}
	defer w.answered.raise()
	_, err = persist(ctx, func(ctx context.Context) (struct{}, error) {
		// Seeing the answer take effect withdraws the question; that must not cut the request.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		return struct{}{}, w.c.Update(ctx, id, mcp.InputResponses{key: response})
	})
	return err
}

// subscribe asks the server to push the task's states. The channel is closed when
// it has declined or stopped.
func (w *waiter) subscribe(ctx context.Context, id string) <-chan struct{} {
	ended := make(chan struct{})
	listening, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	w.c.link.background.spawn(func() {
		defer close(ended)
		params := taskParams{Notifications: &subscriptionFilter{TaskIDs: []string{id}}}
		_, _ = w.c.link.request(listening, true, mcp.MethodSubscriptionsListen, params) // polls take over
	})
	w.c.link.background.spawn(func() {
		defer hangUp()
		<-ctx.Done()
		// A server that ends the stream itself leaves the connection fit for reuse.
		sleep(listening, minPollInterval, ended)
	})
	return ended
}

// awaitLegacyOutcome keeps a tasks/result open, on which questions arrive too.
func (w *waiter) awaitLegacyOutcome(ctx context.Context, id string) {
	task, err := persist(ctx, func(ctx context.Context) (Task, error) { return w.c.legacyOutcome(ctx, id) })
	if w.report(ctx, err); err == nil {
		w.states <- task
	}
}

// legacyOutcome waits for a 2025-11-25 task to end, and returns it with its outcome.
func (c *Client) legacyOutcome(ctx context.Context, id string) (Task, error) {
	result, err := c.link.request(ctx, false, mcp.MethodTasksResult, taskParams{TaskID: id})
	var refusal serverError
	if err != nil && !errors.As(err, &refusal) {
		return Task{}, taskErr(id, err)
	}
	task, pollErr := c.poll(ctx, id)
	switch {
	case err == nil && task.Status != mcp.TaskStatusCancelled:
		// A server may forget a task once its result is collected.
		task.ID, task.Status = id, mcp.TaskStatusCompleted
		if task.Result, err = mcp.ParseCallToolResult(&result); err != nil {
			return Task{}, fmt.Errorf("%w: %w", errMalformed, err)
		}
	case pollErr != nil:
		return Task{}, pollErr
	case !task.Status.IsTerminal(): // the error is the request's, not the task's
		return Task{}, taskErr(id, err)
	case task.Status != mcp.TaskStatusCancelled:
		task.Status, task.Error = mcp.TaskStatusFailed, refusal.details
	}
	return task, nil
}
