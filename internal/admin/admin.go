// Package admin is what the server's own code does to tasks by their IDs, beyond a single edit:
// it explains one, reruns one, and deletes some. None of it checks ownership.
package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/exactjson"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Admin may be used concurrently.
type Admin struct {
	Repo   *repo.Repo
	Tools  *runner.Tools
	Limits *task.Limits
}

// Steps returns the value of each finished step of a task.
func (a Admin) Steps(ctx context.Context, id string) (map[string]json.RawMessage, error) {
	journal := task.Summary{Steps: map[string]json.RawMessage{}}
	if _, err := a.Repo.Load(ctx, id); err != nil {
		return nil, err
	}
	return journal.Steps, a.Repo.ReadJournal(ctx, id, journal.Add)
}

// Complete ends a task with a result.
func (a Admin) Complete(ctx context.Context, id string, result *mcp.CallToolResult) error {
	o, err := task.ResultOutcome(result, a.Limits)
	var journal task.Summary
	if err == nil && o.Succeeded() && wire.IsTaskID(id) {
		err = a.Repo.ReadJournal(ctx, id, journal.Add)
	}
	if err != nil {
		return err
	}
	_, err = a.Repo.Update(ctx, id, task.Transition(func(d *task.Draft) error {
		o.History = journal.History.EntryOf(&d.Task, d.Now)
		return task.End(o)(d)
	}))
	return err
}

// Counts returns how many tasks a list would have of each tool in each stage. The store also counts
// those that have been deleted and still owe an end function, so they are taken off here.
func (a Admin) Counts(ctx context.Context) ([]driver.Count, error) {
	const most = 10_000 // so that a backlog of end functions cannot make counting slow
	counts, err := a.Repo.Counts(ctx)
	if err != nil {
		return nil, err
	}
	hidden, read := map[driver.Count]int{}, 0
	for t, err := range a.Repo.Find(ctx, driver.Query{Due: driver.DueEnded, Within: task.CleanupTime, Limit: most}) {
		if err != nil {
			return nil, err
		}
		if t.Cleanup.Deleted {
			hidden[driver.Count{Tool: t.Tool, Stage: t.Stage}]++
		}
		if read++; read == most {
			break
		}
	}
	for i, c := range counts {
		counts[i].Tasks -= hidden[driver.Count{Tool: c.Tool, Stage: c.Stage}]
	}
	return slices.DeleteFunc(counts, func(c driver.Count) bool { return c.Tasks <= 0 }), nil
}

// Signal sends a task a signal. With a key, it does so only if none has had that name and key.
func (a Admin) Signal(ctx context.Context, id, name, key string, value any) (err error) {
	if err := task.CheckName("a signal's name", name); err != nil {
		return err
	}
	s := task.Signal{ID: rand.Text(), Name: name}
	if key != "" {
		s.ID = task.Digest(name, key)
	}
	if s.Value, _, err = exactjson.Encode(value); err != nil {
		return fmt.Errorf("the signal cannot be encoded as JSON: %w", err)
	}
	if len(s.Value) > task.MaxSignalBytes {
		return fmt.Errorf("%w: the signal has %d bytes, and the most is %d", driver.ErrLimit, len(s.Value), task.MaxSignalBytes)
	}
	_, err = a.Repo.Update(ctx, id, task.Deliver(s, key != "", a.Limits.JournalBytes))
	return task.Except(err, task.ErrUnchanged)
}

// Delete cancels and erases a task.
func (a Admin) Delete(ctx context.Context, id string) error {
	t, err := a.Repo.LoadAny(ctx, id)
	switch {
	case err == nil && t.Cleanup.Deleted:
		return driver.ErrNotFound
	case err == nil:
		return deletion{a}.run(ctx, id)
	case errors.Is(err, driver.ErrNotFound) && wire.IsTaskID(id): // it may have expired, or an earlier call left its bytes
		return cmp.Or(deletion{a}.scrub(ctx), err)
	}
	return err
}

// DeleteOwner deletes all of an owner's tasks, and returns how many there were.
func (a Admin) DeleteOwner(ctx context.Context, owner string) (deleted int, err error) {
	var ids []string
	for t, err := range a.Repo.Find(ctx, driver.Query{Owner: owner, Limit: 1000}) {
		if err != nil {
			return 0, err
		}
		if !t.Cleanup.Deleted {
			ids = append(ids, t.ID)
		}
	}
	for batch := range slices.Chunk(ids, 10_000) {
		if err := (deletion{a}).run(ctx, batch...); err != nil {
			return deleted, err
		}
		deleted += len(batch)
	}
	return deleted, deletion{a}.scrub(ctx)
}
