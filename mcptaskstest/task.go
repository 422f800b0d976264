package mcptaskstest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/runner"
)

// patience is the most time that a method skips while it waits for something.
const patience = 100 * 24 * time.Hour

// A Task is a call under test; see [Server.Call]. Each method lets the handler get as
// far as it can without time passing, and fails the test if it cannot do its job.
// Use it on the test's goroutine.
type Task struct {
	t      *testing.T
	id     string
	site   *site
	client *mcptasks.Client
}

func submit(p plan, args map[string]any) *Task {
	p.t.Helper()
	ctx, task := context.Background(), &Task{t: p.t, site: newSite(p)}
	task.site.replaceWorker()
	front := task.site.front
	task.client = mcptasks.NewClient(front.tasks.InProcess(front.server), client.WithProtocolVersion("2026-07-28"))
	task.must(task.client.Start(ctx))
	p.t.Cleanup(func() { _ = task.client.Close() })
	var hello mcp.InitializeRequest
	hello.Params.Capabilities = mcp.ClientCapabilities{
		Elicitation: &mcp.ElicitationCapability{Form: &struct{}{}, URL: &struct{}{}}, Sampling: &mcp.SamplingCapability{},
	}
	_, err := task.client.Initialize(ctx, hello)
	task.must(err)
	handle, err := task.client.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: toolName, Arguments: args}})
	task.must(err)
	task.id = handle.ID
	return task
}

// Answer accepts the question under a key, with some content, as [Task.Reply] does.
func (task *Task) Answer(key string, content map[string]any) {
	task.t.Helper()
	accept := mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept, Content: content}
	task.Reply(key, mcp.InputResponse{Elicitation: &mcp.ElicitationResult{ElicitationResponse: accept}})
}

// Reply gives any response to the question under a key, such as one that declines.
// It skips time until that is asked.
func (task *Task) Reply(key string, response mcp.InputResponse) {
	task.t.Helper()
	var open string
	task.until(fmt.Sprintf("the question %q", key), func(now mcptasks.Task) bool {
		for _, open = range slices.Sorted(maps.Keys(now.InputRequests)) {
			if open == key || strings.HasPrefix(open, key+"#") { // as a key that is used again
				return true
			}
		}
		return false
	})
	task.must(task.client.Update(context.Background(), task.id, mcp.InputResponses{open: response}))
}

// Signal sends a signal now, for [mcptasks.Await].
func (task *Task) Signal(name string, value any) {
	task.t.Helper()
	task.must(task.Manager().Signal(context.Background(), task.id, name, value))
}

// Cancel cancels the task.
func (task *Task) Cancel() {
	task.t.Helper()
	task.must(task.Manager().Cancel(context.Background(), task.id))
}

// Skip advances fake time by d. A running command gets at most one second of real time.
func (task *Task) Skip(d time.Duration) {
	task.site.pace.Skip(d)
	synctest.Wait()
}

// Get returns the task as it is now, with its progress and its open questions. As for
// a client, progress may be up to 100 ms behind.
func (task *Task) Get() mcptasks.Task {
	task.t.Helper()
	now, err := task.Manager().Get(context.Background(), task.id)
	task.must(err)
	return now
}

// Steps returns the JSON value of each finished step, even once the task has succeeded.
func (task *Task) Steps() map[string]json.RawMessage {
	task.t.Helper()
	steps, err := task.Manager().Steps(context.Background(), task.id)
	task.must(err)
	return steps
}

// Output returns all that is kept of what the task has written to [mcptasks.Output] so far.
func (task *Task) Output() string {
	task.t.Helper()
	ctx, tasks := context.Background(), task.Manager()
	if running := task.site.current().running.Load(); running != nil {
		runner.From(*running).Replay.Printer.Flush(*running) // or else the last half second would be missing
	}
	var text strings.Builder
	for from := int64(0); ; {
		part, err := tasks.ReadOutput(ctx, task.id, from)
		task.must(err)
		if part.Next <= from {
			return text.String()
		}
		text.WriteString(part.Text)
		from = part.Next
	}
}

// WaitForOutput skips time until the task's output holds some text, such as a command's first line.
func (task *Task) WaitForOutput(text string) {
	task.t.Helper()
	task.until(fmt.Sprintf("the output %q", text), func(mcptasks.Task) bool { return strings.Contains(task.Output(), text) })
}

// Wait skips time, at most 100 days, until the task has ended, and returns it.
func (task *Task) Wait() mcptasks.Task {
	task.t.Helper()
	return task.until("its end", func(now mcptasks.Task) bool { return now.Status.IsTerminal() })
}

// Text is [Task.Wait] for a task that is to complete, and returns the text of its
// result, which may be a tool error.
func (task *Task) Text() string {
	task.t.Helper()
	ended := task.Wait()
	if ended.Result == nil {
		task.t.Fatalf("mcptaskstest: the task has no result: it is %s", describe(ended))
	}
	var texts []string
	for _, content := range ended.Result.Content {
		if text, ok := mcp.AsTextContent(content); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// Manager returns a manager on the task's store, such as for a webhook's handler. It runs no
// tasks, and no crash touches it.
func (task *Task) Manager() *mcptasks.Manager {
	synctest.Wait()
	return task.site.front.tasks
}

func (task *Task) must(err error) {
	task.t.Helper()
	if err != nil {
		task.t.Fatal(err)
	}
	synctest.Wait()
}

func (task *Task) until(what string, holds func(mcptasks.Task) bool) mcptasks.Task {
	task.t.Helper()
	for limit := time.After(patience); ; {
		now := task.Get()
		if holds(now) {
			return now
		}
		if !now.Status.IsTerminal() {
			select {
			case <-task.site.changed:
				continue
			case <-limit:
			}
		}
		task.t.Fatalf("mcptaskstest: the task never came to %s: it is %s", what, describe(now))
	}
}

// findings leaves out the task's ID, which is new in each run.
func (task *Task) findings() findings {
	task.t.Helper()
	found := findings{"the outcome" + task.site.label: describe(task.Get())}
	for name, value := range task.Steps() {
		found[fmt.Sprintf("step %q%s", name, task.site.label)] = string(value)
	}
	for what, value := range maps.Clone(found) {
		delete(found, what)
		found[strings.ReplaceAll(what, task.id, "ID")] = strings.ReplaceAll(value, task.id, "ID")
	}
	return found
}

func describe(task mcptasks.Task) string {
	switch {
	case task.Result != nil:
		result, _ := json.Marshal(task.Result) // it has been JSON before
		return string(result)
	case task.Error != nil:
		return fmt.Sprintf("failed (%s)", task.Error.Message)
	case len(task.InputRequests) > 0:
		return fmt.Sprintf("asking %q", slices.Sorted(maps.Keys(task.InputRequests)))
	}
	return string(task.Status)
}

// replayLater replays a handler that has returned, from all that it recorded, and says
// how that went wrong if it did. A race may come out the same by chance, so it does so
// many times. The site must have stopped.
func (task *Task) replayLater() (fault string) {
	task.t.Helper()
	const replays = 32
	want, places := task.findings(), task.site.passed()
	if !task.site.returned.Load() || len(places) == 0 {
		return ""
	}
	began := time.Now()
	for i := range replays {
		time.Sleep(time.Duration(i*i) * 61 * time.Second) // from none to most of a day, and a week in all
		again := Task{t: task.t, id: task.id, site: task.site.beforeTheEnd()}
		again.Wait()
		differences := want.against(again.findings())
		again.site.stop()
		if differences != "" {
			return fmt.Sprintf("mcptaskstest: with a crash after %s, and a replay %v later:%s\n"+
				"Whatever a handler decides by, such as the clock or the winner of a race, must be the value of a step.",
				places[len(places)-1], time.Since(began).Round(time.Minute), differences)
		}
	}
	return ""
}
