package clientlink

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	minPollInterval     = 50 * time.Millisecond
	defaultPollInterval = time.Second
	// A suggestion above maxPollInterval is taken for a mistake, such as of units.
	maxPollInterval = time.Hour
	// slowPollInterval replaces such a one, and finds a stream that has died unnoticed.
	slowPollInterval = time.Minute
)

// A follower follows one task. One goroutine owns it; those that it starts report
// through outcome, answered and failures.
type follower struct {
	remote remoteTask
	// state is the latest that is known. An ended one has its outcome.
	state     Task
	nextPoll  *time.Timer
	questions map[string]*askedQuestion

	// unsubscribed is closed when the subscription ends, and nil while there is none.
	unsubscribed <-chan struct{}
	subscribed   time.Time
	// pushing is set while the server's notifications make polls needless, and
	// resubscribe once a stream that had long done so is cut, as by a proxy.
	pushing, resubscribe bool

	outcome  chan Task
	answered async.Wakeup
	failures chan error
}

// follow returns a task once it has ended, with its outcome.
func follow(ctx context.Context, remote remoteTask, state Task) (Task, error) {
	w := &follower{
		remote: remote, nextPoll: time.NewTimer(0), questions: map[string]*askedQuestion{},
		outcome: make(chan Task, 1), answered: async.NewWakeup(), failures: make(chan error, 1),
	}
	defer w.nextPoll.Stop()
	ctx, cancel := async.EndingWith(ctx, remote.link.open)
	defer cancel()

	if remote.Ask != nil {
		ask := func(asking context.Context, key string, request mcp.InputRequest) (mcp.InputResponse, error) {
			ctx, cancel := async.EndingWith(ctx, asking) // with the values of the wait
			defer cancel()
			return remote.Ask(ctx, key, request)
		}
		remote.link.relays.Store(remote.id, &ask)
		defer remote.link.relays.CompareAndDelete(remote.id, &ask) // calls that have joined share a task
	}
	finishOutput := remote.copyOutput(ctx)
	err := w.run(ctx, state)
	finishOutput(err == nil)
	if err != nil && remote.link.open.Err() != nil {
		err = task.Wrap(state.ID, transport.ErrTransportClosed)
	}
	return w.state, err
}

func (w *follower) run(ctx context.Context, first Task) error {
	pushed, stop := w.remote.link.pushes.receive(first.ID)
	defer stop()
	w.hear(ctx, first)

	switch {
	case w.state.Status.IsTerminal():
	case !w.remote.modern:
		w.spawn(ctx, func() error { return w.awaitLegacyOutcome(ctx) })
	case !first.Status.IsTerminal():
		w.subscribe(ctx)
	}

	for !w.state.Status.IsTerminal() {
		select {
		case params := <-pushed:
			if state, unusable := decodePushed(params); unusable != nil {
				w.nextPoll.Reset(0)
			} else if state.Status.IsTerminal() || !state.UpdatedAt.Before(w.state.UpdatedAt) { // or a poll overtook it
				w.pushing = w.unsubscribed != nil
				w.hear(ctx, state)
			}
		case <-w.unsubscribed:
			w.unsubscribed = nil
			if w.pushing {
				w.pushing, w.resubscribe = false, time.Since(w.subscribed) > longRequest
				w.nextPoll.Reset(minPollInterval) // the last state may be just behind
			}
		case <-w.answered:
			if !w.pushing {
				w.nextPoll.Reset(minPollInterval)
			}
		case <-w.nextPoll.C:
			if !w.remote.modern {
				w.pollLegacy(ctx)
			} else if err := w.poll(ctx); err != nil {
				return err
			}
		case state := <-w.outcome:
			w.accept(ctx, state)
		case err := <-w.failures:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (w *follower) subscribe(ctx context.Context) {
	w.unsubscribed, w.subscribed, w.resubscribe = w.remote.subscribe(ctx), time.Now(), false
}

func (w *follower) poll(ctx context.Context) error {
	state, err := w.remote.pollPatiently(ctx)
	if err != nil {
		return err
	}
	w.accept(ctx, state)
	if w.resubscribe && !state.Status.IsTerminal() {
		w.subscribe(ctx)
	}
	return nil
}

// pollLegacy only brings news. The open tasks/result decides how the wait ends.
func (w *follower) pollLegacy(ctx context.Context) {
	if state, err := w.remote.poll(ctx); err == nil {
		w.hear(ctx, state)
	} else {
		w.nextPoll.Reset(max(w.interval(), defaultPollInterval))
	}
}

// hear takes in a state that may be an ending without its outcome, as in a handle
// and in all that a 2025-11-25 server says of a task.
func (w *follower) hear(ctx context.Context, state Task) {
	switch {
	case state.Result != nil, state.Error != nil, state.Status == mcp.TaskStatusCancelled, !state.Status.IsTerminal():
		w.accept(ctx, state)
	case w.remote.modern:
		w.nextPoll.Reset(0)
	default:
		w.nextPoll.Stop() // tasks/result is about to return
	}
}

// accept makes a state the latest, and acts on it.
func (w *follower) accept(ctx context.Context, state Task) {
	news := isNews(&w.state, &state)
	state.ID = w.remote.id
	w.state = state
	w.nextPoll.Reset(w.interval())
	if news {
		w.remote.tell(state)
	}
	w.ask(ctx, state.InputRequests)
}

func isNews(last, state *Task) bool {
	sameQuestions := maps.EqualFunc(last.InputRequests, state.InputRequests, func(_, _ mcp.InputRequest) bool { return true })
	return state.Status != last.Status || state.Message != last.Message ||
		state.Progress != last.Progress || state.Total != last.Total || !sameQuestions
}

func (w *follower) interval() time.Duration {
	suggested := cmp.Or(w.state.PollInterval, defaultPollInterval)
	switch {
	case suggested > maxPollInterval:
		return slowPollInterval
	case w.pushing:
		return max(suggested, slowPollInterval)
	}
	return max(suggested, minPollInterval)
}

// spawn runs a helper. Its error ends the wait, unless ctx has called it off.
func (w *follower) spawn(ctx context.Context, helper func() error) {
	w.remote.link.background.Go(func() {
		if err := helper(); err != nil && ctx.Err() == nil {
			select {
			case w.failures <- err:
			default:
			}
		}
	})
}

// awaitLegacyOutcome keeps a tasks/result open, on which questions arrive too.
func (w *follower) awaitLegacyOutcome(ctx context.Context) error {
	state, err := w.remote.legacyOutcomePatiently(ctx)
	if err == nil {
		w.outcome <- state
	}
	return err
}

// An askedQuestion is one that the client's handlers have been given.
type askedQuestion struct {
	withdraw context.CancelFunc
	answered atomic.Bool
}

// ask puts each open question to the client's handlers once, and takes back those
// that have closed. If it was a stale state that closed one, it is asked again.
func (w *follower) ask(ctx context.Context, open mcp.InputRequests) {
	for key, q := range w.questions {
		if _, ok := open[key]; !ok && !q.answered.Load() {
			q.withdraw()
			delete(w.questions, key)
		}
	}
	for key, request := range open {
		if w.questions[key] != nil {
			continue
		}
		asking, withdraw := context.WithCancel(ctx)
		q := &askedQuestion{withdraw: withdraw}
		w.questions[key] = q
		w.spawn(asking, func() error {
			response, err := w.answer(asking, key, request)
			if err = cmp.Or(asking.Err(), err); err != nil { // a dialog that was closed for the user is no answer
				return task.Wrap(w.remote.id, fmt.Errorf("answer question %q: %w", wire.Clip(key, wire.MaxNameBytes), err))
			}
			q.answered.Store(true)
			defer w.answered.Raise()
			return w.remote.updatePatiently(asking, mcp.InputResponses{key: response})
		})
	}
}

func (w *follower) answer(ctx context.Context, key string, request mcp.InputRequest) (mcp.InputResponse, error) {
	if w.remote.Ask != nil {
		return w.remote.Ask(ctx, key, request)
	}
	return w.remote.link.respond(ctx, w.remote.id, key, request)
}
