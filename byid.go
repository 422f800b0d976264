package mcptasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is what the server's own code can do with a task, by ID and from any
// process on the store. Only GetForCaller is subject to ownership.

// Get returns a task with its questions or outcome, or [ErrNotFound].
func (m *Manager) Get(ctx context.Context, id string) (Task, error) {
	now := time.Now()
	rec, err := m.repo.load(ctx, id)
	if err != nil {
		return Task{}, taskErr(id, err)
	}
	task, err := rec.task(now)
	return task, taskErr(id, err)
}

// GetForCaller is [Manager.Get] for a tool or a resource of your own, with the checks of
// tasks/get: it returns [ErrNotFound] unless the task is that of the caller behind ctx,
// and asks the function of [WithAuthorize]. The outcome then counts as given; see [JoinRepeats].
func (m *Manager) GetForCaller(ctx context.Context, id string) (Task, error) {
	now, access := time.Now(), m.methods.access
	owner, conn, err := callerOf(ctx)
	var rec Record
	if err == nil {
		rec, err = access.ownedBy(ctx, owner, conn, strings.TrimSpace(id))
	}
	if err == nil {
		err = access.authorized(ctx, OpGet, &rec)
	}
	if err != nil {
		return Task{}, taskErr(id, err)
	}
	giveOutcome(ctx, m.repo, &rec)
	task, err := rec.task(now)
	return task, taskErr(id, err)
}

// Inspect returns a task with the reason for its state, and its history.
func (m *Manager) Inspect(ctx context.Context, id string) (Detail, error) {
	detail, err := inspect(ctx, m.repo, id)
	return detail, taskErr(id, err)
}

// A Filter selects tasks for [Manager.List]. An empty field selects all.
type Filter struct {
	// Owner is a name as in [Task].
	Owner  string
	Tool   string
	Status mcp.TaskStatus
	Stage  Stage
	// NewestFirst reverses the order, which is that of creation.
	NewestFirst bool
	// AfterCreatedAt and AfterID go on from a task of an earlier list, which may have gone.
	AfterCreatedAt time.Time
	AfterID        string
}

// search returns the nearest that a store can do. It leaves the status to be checked.
func (f Filter) search() Search {
	s := Search{
		Tool: wire.Clip(f.Tool, defaultMessageBytes), NewestFirst: f.NewestFirst,
		AfterCreatedAt: f.AfterCreatedAt, AfterID: wire.Clip(f.AfterID, maxNameBytes), Limit: listPageSize,
	}
	if f.Owner != "" {
		s.Owner = ownerNamed(wire.Clip(f.Owner, maxNameBytes))
	}
	switch {
	case f.Stage != "":
		s.Stages = []Stage{Stage(wire.Clip(string(f.Stage), maxNameBytes))}
	case f.Status == mcp.TaskStatusCompleted:
		s.Stages = []Stage{StageSucceeded, StageToolError}
	case f.Status.IsTerminal():
		s.Stages = []Stage{Stage(f.Status)}
	case f.Status != "":
		s.Stages = unfinishedStages
	}
	return s
}

// List yields the tasks that match f, oldest first unless f says otherwise. An error
// ends the list.
func (m *Manager) List(ctx context.Context, f Filter) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		for rec, err := range m.repo.find(ctx, f.search()) {
			if err != nil {
				yield(Task{}, fmt.Errorf("mcptasks: list tasks: %w", err))
				return
			}
			if (f.Status == "" || f.Status == rec.Status) && !rec.debt().Deleted && !yield(rec.summary(time.Now()), nil) {
				return
			}
		}
	}
}

// Counts returns how many tasks the store has of each tool in each stage, over all
// replicas, sorted by both.
func (m *Manager) Counts(ctx context.Context) ([]Count, error) {
	return m.count(ctx, m.repo.store.Counts)
}

// Endings returns how many tasks of each tool ended in each stage in each minute since
// a time within the last 24 hours, over all replicas, the earliest first.
func (m *Manager) Endings(ctx context.Context, since time.Time) ([]Count, error) {
	return m.count(ctx, func(ctx context.Context, namespace string) ([]Count, error) {
		return m.repo.store.Endings(ctx, namespace, since)
	})
}

func (m *Manager) count(ctx context.Context, ask func(context.Context, string) ([]Count, error)) (counts []Count, err error) {
	if err := m.repo.call(ctx, "count tasks", storeTimeout, func(ctx context.Context) (err error) {
		counts, err = ask(ctx, m.repo.namespace)
		return err
	}); err != nil {
		return nil, fmt.Errorf("mcptasks: count tasks: %w", err)
	}
	slices.SortFunc(counts, func(a, b Count) int {
		return cmp.Or(a.Minute.Compare(b.Minute), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Stage, b.Stage))
	})
	return counts, nil
}

// Steps returns the JSON value of each finished [Step], by name. A task that did not
// succeed keeps its steps until it expires. A successful one has none.
func (m *Manager) Steps(ctx context.Context, id string) (map[string]json.RawMessage, error) {
	journal := journalSummary{steps: map[string]json.RawMessage{}}
	_, err := m.repo.load(ctx, id)
	if err == nil {
		err = m.repo.readJournal(ctx, id, journal.add)
	}
	if err != nil {
		return nil, taskErr(id, err)
	}
	return journal.steps, nil
}

// Signal sends value, as JSON, to a task whose handler takes it with [Await] under
// name, now or later. Once it has returned nil the signal is stored. It fails with
// [ErrNotFound] or [ErrEnded] if there is no such unfinished task, and with [ErrLimit]
// past 64 KiB or 1,000 signals to one task.
func (m *Manager) Signal(ctx context.Context, id, name string, value any) error {
	return m.signal(ctx, id, savedSignal{ID: rand.Text(), Name: name}, value, false)
}

// SignalOnce is like [Manager.Signal], but does nothing if the task has had a signal
// with the same name and key, such as a webhook's delivery ID.
func (m *Manager) SignalOnce(ctx context.Context, id, name, key string, value any) error {
	if err := checkName("a signal's key", key); err != nil {
		return taskErr(id, err)
	}
	return m.signal(ctx, id, savedSignal{ID: digest(name, key), Name: name}, value, true)
}

func (m *Manager) signal(ctx context.Context, id string, s savedSignal, value any, keyed bool) (err error) {
	if err := checkName("a signal's name", s.Name); err != nil {
		return taskErr(id, err)
	}
	if s.Value, _, err = exact.Encode(value); err != nil {
		return taskErr(id, fmt.Errorf("the signal cannot be encoded as JSON: %w", err))
	}
	if len(s.Value) > maxSignalBytes {
		return taskErr(id, fmt.Errorf("%w: the signal has %d bytes, and the most is %d", ErrLimit, len(s.Value), maxSignalBytes))
	}
	if err := m.operate(ctx, id, deliver(s, keyed, m.limits.JournalBytes)); !errors.Is(err, errUnchanged) {
		return err
	}
	return nil
}

// Rerun makes a new task of a resumable one that failed, was cancelled or ended with a
// tool error, for the same owner and call, and returns its ID. The new task reuses the
// steps, answers and signals of the old, and tries again what ended it. The old one
// does not change. A worker runs the new one, so [TaskID] differs.
//
// It is of no use where a step gave the old ID to a service, or an end function has
// undone a step. Call the tool anew.
func (m *Manager) Rerun(ctx context.Context, id string) (string, error) {
	again, err := (&rerun{repo: m.repo, tools: m.tools, limits: m.limits}).run(ctx, id)
	return again, taskErr(id, err)
}

// Delete removes a task and all that it stored, having cancelled it if it was
// unfinished. If its end function is owed and takes more than a moment, the task is
// hidden now and removed once that has run. After any error but [ErrNotFound], call it
// again. On SQLite each call reads the whole file.
func (m *Manager) Delete(ctx context.Context, id string) error {
	_, err := m.repo.load(ctx, id)
	switch {
	case err == nil, errors.Is(err, errMissingKey):
		err = deleteTasks(ctx, m.repo, id)
	case errors.Is(err, ErrNotFound) && wire.IsTaskID(id): // an earlier call may have left its bytes
		err = cmp.Or(m.repo.erase(ctx), err)
	}
	return taskErr(id, err)
}

// DeleteOwner is [Manager.Delete] for every task of an owner, by its name as in
// [Task], and returns how many there were. Stop that owner's calls first.
func (m *Manager) DeleteOwner(ctx context.Context, owner string) (int, error) {
	if err := checkName("mcptasks: an owner", owner); err != nil {
		return 0, err
	}
	n, err := deleteOwner(ctx, m.repo, ownerNamed(owner))
	if err != nil {
		return n, fmt.Errorf("mcptasks: delete an owner's tasks: %w", err)
	}
	return n, nil
}

// SetProgress is [Progress] for a task that is known by its ID. Like
// [Manager.Complete], [Manager.Fail] and [Manager.Cancel], it returns [ErrNotFound]
// or [ErrEnded] if there is no such unfinished task.
func (m *Manager) SetProgress(ctx context.Context, id string, done, total float64, message string) error {
	return m.operate(ctx, id, report(m.limits.newProgress(done, total, message)))
}

// Complete ends a task with a result, which does not pass through the server's
// middleware or output validation. A handler still running sees [ErrEnded].
func (m *Manager) Complete(ctx context.Context, id string, result *mcp.CallToolResult) error {
	o, err := m.limits.resultOutcome(result)
	if err == nil && o.succeeded() && wire.IsTaskID(id) {
		var journal journalSummary
		err = m.repo.readJournal(ctx, id, journal.add)
		o.history = journal.history.entry(time.Now())
	}
	if err != nil {
		return taskErr(id, err)
	}
	return m.operate(ctx, id, end(o))
}

// Fail ends a task with a JSON-RPC error. The client gets the text of cause as
// an internal error, unless cause is a [server.JSONRPCErrorProvider]. For a
// failure that the model should read, complete the task with a tool error instead.
func (m *Manager) Fail(ctx context.Context, id string, cause error) error {
	if cause == nil {
		return taskErr(id, errors.New("failing a task needs a cause, not nil"))
	}
	details := mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: cause.Error()}
	var provider server.JSONRPCErrorProvider
	if errors.As(cause, &provider) {
		details = provider.JSONRPCError().Error
	}
	o, err := m.limits.errorOutcome(details)
	if err != nil {
		return taskErr(id, err)
	}
	return m.operate(ctx, id, end(o))
}

// Cancel cancels a task. Its handler sees [ErrCancelled].
func (m *Manager) Cancel(ctx context.Context, id string) error {
	return m.operate(ctx, id, end(cancellation("server")))
}

func (m *Manager) operate(ctx context.Context, id string, t transition) error {
	_, err := m.repo.change(ctx, id, t)
	return taskErr(id, err)
}

func taskErr(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mcptasks: task %q: %w", wire.Clip(id, maxNameBytes), err)
}
