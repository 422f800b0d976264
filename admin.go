package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is what the server's own code can do with a task, by ID and from any
// process on the store. Only GetForCaller is subject to ownership.

// Info says how a manager is set up, for a dashboard or for metrics.
type Info struct {
	// Namespace is that of [WithNamespace], and OwnerHeaders has the names of [WithOwnerHeaders].
	Namespace    string
	OwnerHeaders []string
	// Tools names the server's task tools, sorted.
	Tools []string
}

// Info returns how m is set up now.
func (m *Manager) Info() Info {
	return Info{Namespace: m.setUp.Namespace, OwnerHeaders: slices.Clone(m.setUp.OwnerHeaders), Tools: m.bridge.TaskTools(context.Background())}
}

// Get returns a task with its questions or outcome, or [ErrNotFound].
func (m *Manager) Get(ctx context.Context, id string) (Task, error) {
	return m.read(ctx, id, m.repo.Load)
}

// GetForCaller is [Manager.Get] for a tool or a resource of your own, with the checks of
// tasks/get: it returns [ErrNotFound] unless the task is that of the caller behind ctx, and asks
// the function of [WithAuthorize]. Reading an ended task this way delivers its result, so
// [JoinRepeats] runs the next identical call anew.
func (m *Manager) GetForCaller(ctx context.Context, id string) (Task, error) {
	return m.read(ctx, id, m.server.GetForCaller)
}

func (m *Manager) read(ctx context.Context, id string, load func(context.Context, string) (*task.Task, error)) (Task, error) {
	now := m.repo.Now()
	t, err := load(ctx, id)
	if err != nil {
		return Task{}, task.Wrap(id, err)
	}
	whole, err := taskOf(t, now)
	return whole, task.Wrap(id, err)
}

// Inspect returns a task with the reason for its state, and its history.
func (m *Manager) Inspect(ctx context.Context, id string) (Detail, error) {
	now := m.repo.Now()
	d, err := m.admin.Inspect(ctx, id)
	if err != nil {
		return Detail{}, task.Wrap(id, err)
	}
	whole, err := taskOf(d.Task, now)
	return Detail{
		Task: whole, Reason: d.Reason, Attempts: d.Attempts, Process: d.Holder, Since: d.Since,
		Doing: activitiesOf(d.Doing), History: activitiesOf(d.History), Arguments: d.Arguments,
		Rerunnable: d.Rerunnable, RerunsFromTop: d.RerunsFromTop, RerunOf: d.RerunOf, RerunAs: d.RerunAs, EndFunctionError: d.Cleanup.GaveUp,
	}, task.Wrap(id, err)
}

// A Filter selects tasks for [Manager.List]. An empty field selects all.
type Filter struct {
	// Owner is a name as in [Task].
	Owner  string
	Tool   string
	Status mcp.TaskStatus
	Stage  Stage
	// ShortID is the beginning of an ID. With fewer than 8 characters it selects nothing.
	ShortID string
	// NewestFirst reverses the order, which is that of creation.
	NewestFirst bool
	// AfterCreatedAt and AfterID go on from a task of an earlier list, which may have gone.
	// AfterCreatedAt alone begins the list at a time.
	AfterCreatedAt time.Time
	AfterID        string
}

var idPrefix = regexp.MustCompile(`^[0-9a-f]{8}`)

// query returns the nearest that a store can do, and leaves the rest to matches.
func (f Filter) query() driver.Query {
	clip := func(s string) string { return wire.Clip(s, wire.MaxNameBytes) }
	q := driver.Query{NewestFirst: f.NewestFirst, AfterCreatedAt: f.AfterCreatedAt, AfterID: clip(f.AfterID), Limit: 100}
	if f.ShortID != "" {
		q.ShortID = f.ShortID[:driver.ShortIDBytes]
		return q
	}
	q.Tool = clip(f.Tool)
	if f.Owner != "" {
		q.Owner = task.OwnerNamed(clip(f.Owner))
	}
	switch {
	case f.Stage != "":
		q.Stages = []Stage{Stage(clip(string(f.Stage)))}
	case f.Status == mcp.TaskStatusCompleted:
		q.Stages = []Stage{StageSucceeded, StageToolError}
	case f.Status.IsTerminal():
		q.Stages = []Stage{Stage(f.Status)}
	case f.Status != "":
		q.Stages = task.UnfinishedStages
	}
	return q
}

func (f Filter) matches(t *Task) bool {
	return cmp.Or(f.Status, t.Status) == t.Status && cmp.Or(f.Stage, t.stage) == t.stage &&
		cmp.Or(f.Owner, t.Owner) == t.Owner && cmp.Or(f.Tool, t.Tool) == t.Tool && strings.HasPrefix(t.ID, f.ShortID)
}

// List yields the tasks that match f, oldest first unless f says otherwise. An error
// ends the list.
func (m *Manager) List(ctx context.Context, f Filter) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		if f.ShortID != "" && !idPrefix.MatchString(f.ShortID) {
			return
		}
		for t, err := range m.repo.Find(ctx, f.query()) {
			if err != nil {
				yield(Task{}, fmt.Errorf("mcptasks: list tasks: %w", err))
				return
			}
			if shown := summaryOf(t, m.repo.Now()); !t.Cleanup.Deleted && f.matches(&shown) && !yield(shown, nil) {
				return
			}
		}
	}
}

// Counts returns how many tasks the store has of each tool in each stage, over all
// replicas, sorted by both. One that has expired may still count for some seconds.
func (m *Manager) Counts(ctx context.Context) ([]Count, error) {
	return sortedCounts(m.admin.Counts(ctx))
}

// Endings returns how many tasks of each tool ended in each stage in each minute since
// a time within the last 24 hours, over all replicas, the earliest first. Tasks that have
// since expired or been deleted still count.
func (m *Manager) Endings(ctx context.Context, since time.Time) ([]Count, error) {
	return sortedCounts(m.repo.Endings(ctx, since))
}

func sortedCounts(found []driver.Count, err error) (counts []Count, _ error) {
	if err != nil {
		return nil, fmt.Errorf("mcptasks: count tasks: %w", err)
	}
	for _, c := range found {
		counts = append(counts, Count(c))
	}
	slices.SortFunc(counts, func(a, b Count) int {
		return cmp.Or(a.Minute.Compare(b.Minute), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Stage, b.Stage))
	})
	return counts, nil
}

// Steps returns the JSON value of each finished [Step], by name. A task that did not
// succeed keeps its steps until it expires. A successful one has none.
func (m *Manager) Steps(ctx context.Context, id string) (map[string]json.RawMessage, error) {
	steps, err := m.admin.Steps(ctx, id)
	if err != nil {
		return nil, task.Wrap(id, err)
	}
	return steps, nil
}

// ReadOutput returns up to 1 MiB of a task's [Output], from a position, which counts the bytes
// written. Begin with 0, and go on from the Next of each part. A negative position counts back from the end.
func (m *Manager) ReadOutput(ctx context.Context, id string, from int64) (OutputPart, error) {
	t, err := m.repo.LoadShared(ctx, id)
	if err != nil {
		return OutputPart{}, task.Wrap(id, err)
	}
	part, err := output.Read(ctx, m.repo, t, from, output.PageBytes)
	shown := OutputPart{Text: part.Text(), Start: part.Start, Next: part.End(), Total: part.Total, Ended: t.Ended()}
	if from >= 0 {
		shown.Dropped = part.Dropped(from)
	}
	return shown, task.Wrap(id, err)
}

// Signal sends value, as JSON, to a task whose handler takes it with [Await] under
// name, now or later. Once it has returned nil the signal is stored. It fails with
// [ErrNotFound] or [ErrEnded] if there is no such unfinished task, and with [ErrLimit]
// past 64 KiB or 1,000 signals to one task.
func (m *Manager) Signal(ctx context.Context, id, name string, value any) error {
	return task.Wrap(id, m.admin.Signal(ctx, id, name, "", value))
}

// SignalOnce is like [Manager.Signal], but does nothing if the task has had a signal
// with the same name and key, such as a webhook's delivery ID. A repeat that comes after
// the task has ended still fails with [ErrEnded].
func (m *Manager) SignalOnce(ctx context.Context, id, name, key string, value any) error {
	if err := task.CheckName("a signal's key", key); err != nil {
		return task.Wrap(id, err)
	}
	return task.Wrap(id, m.admin.Signal(ctx, id, name, key, value))
}

// SetProgress is [Progress] for a task that is known by its ID. Like
// [Manager.Complete], [Manager.Fail] and [Manager.Cancel], it returns [ErrNotFound]
// or [ErrEnded] if there is no such unfinished task.
func (m *Manager) SetProgress(ctx context.Context, id string, done, total float64, message string) error {
	return m.edit(ctx, id, task.ShowProgress(task.NewProgress(done, total, message, m.admin.Limits)))
}

// Complete ends a task with a result, which does not pass through the server's
// middleware or output validation. A handler still running sees [ErrEnded].
func (m *Manager) Complete(ctx context.Context, id string, result *mcp.CallToolResult) error {
	return task.Wrap(id, m.admin.Complete(ctx, id, result))
}

// Fail ends a task with a JSON-RPC error. The client gets the text of cause as
// an internal error, unless cause is a [server.JSONRPCErrorProvider]. For a
// failure that the model should read, complete the task with a tool error instead.
func (m *Manager) Fail(ctx context.Context, id string, cause error) error {
	if cause == nil {
		return task.Wrap(id, errors.New("failing a task needs a cause, not nil"))
	}
	details := mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: cause.Error()}
	var provider server.JSONRPCErrorProvider
	if errors.As(cause, &provider) {
		details = provider.JSONRPCError().Error
	}
	o, err := task.ErrorOutcome(details, m.admin.Limits)
	if err != nil {
		return task.Wrap(id, err)
	}
	return m.edit(ctx, id, task.End(o))
}

// Cancel cancels a task. Its handler sees [ErrCancelled].
func (m *Manager) Cancel(ctx context.Context, id string) error {
	return m.edit(ctx, id, task.Cancel("server"))
}

func (m *Manager) edit(ctx context.Context, id string, edit task.Edit) error {
	_, err := m.repo.Update(ctx, id, edit)
	return task.Wrap(id, err)
}

// Rerun makes a new task of a resumable one that failed, was cancelled or ended with a tool error,
// for the same owner and call, and returns its ID. A task has at most one rerun, so asking again
// gives the same ID. A rerun that fails can itself be rerun. A call that would join the first task
// joins its latest rerun, for as long as the first is kept.
//
// The new task reuses the steps, answers and signals of the old, and tries again what ended it. But if
// the tool has an end function, which may have undone any of them, it starts from the top. A worker
// runs it, and its [TaskID] differs, so a rerun is of no use where a step gave the old ID to a service.
func (m *Manager) Rerun(ctx context.Context, id string) (string, error) {
	again, err := m.admin.Rerun(ctx, id)
	return again, task.Wrap(id, err)
}

// Delete removes a task and all that it stored, having cancelled it if it was unfinished. If its
// [OnEnd] function has yet to finish and takes more than a moment, the task is hidden now and
// removed afterwards. After any error but [ErrNotFound], call it again.
func (m *Manager) Delete(ctx context.Context, id string) error {
	return task.Wrap(id, m.admin.Delete(ctx, id))
}

// DeleteOwner is [Manager.Delete] for every task of an owner, by its name as in
// [Task], and returns how many there were. Stop that owner's calls first.
func (m *Manager) DeleteOwner(ctx context.Context, owner string) (int, error) {
	if err := task.CheckName("mcptasks: an owner", owner); err != nil {
		return 0, err
	}
	n, err := m.admin.DeleteOwner(ctx, task.OwnerNamed(owner))
	if err != nil {
		return n, fmt.Errorf("mcptasks: delete an owner's tasks: %w", err)
	}
	return n, nil
}
