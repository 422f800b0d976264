package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/buildservice"
)

// A builder is the glue between tasks and a build service. It never changes.
type builder struct {
	tasks   *mcptasks.Manager
	service buildservice.Client
	// hooks is the webhook's URL without the task's ID, and poll how long to wait for it.
	hooks string
	poll  time.Duration
}

func (b builder) build(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	id, patiently := mcptasks.TaskID(ctx), mcptasks.Backoff{Tries: 10, Timeout: time.Minute}
	job, err := mcptasks.Retry(ctx, "submit", patiently, func(ctx context.Context) (buildservice.Job, error) {
		return b.service.Submit(ctx, id, req.GetString("commit", "HEAD"), b.hooks+id) // the ID makes a repeat harmless
	})
	for n := 1; err == nil && job.State == buildservice.Running; n++ {
		if _, err := mcptasks.Await[struct{}](ctx, "news", b.poll); err != nil && !errors.Is(err, mcptasks.ErrNoSignal) {
			return nil, err
		}
		job, err = mcptasks.Retry(ctx, fmt.Sprint("check ", n), patiently, func(ctx context.Context) (buildservice.Job, error) {
			return b.service.Get(ctx, id)
		})
	}
	if err != nil {
		return nil, err
	}
	result := mcp.NewToolResultText(fmt.Sprintf("build %d of %s %s", job.Number, job.Commit, job.State))
	result.IsError = job.State != buildservice.Passed
	return result, nil
}

// webhook only makes the task look. A forged call cannot change the result, but it
// uses up the key, and so can delay the task until its next poll.
func (b builder) webhook(w http.ResponseWriter, r *http.Request) {
	err := b.tasks.SignalOnce(r.Context(), r.PathValue("task"), "news", "finished", struct{}{})
	if err != nil && !errors.Is(err, mcptasks.ErrEnded) && !errors.Is(err, mcptasks.ErrNotFound) {
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}

// abort runs however the task ended. A job that has finished is left as it is.
func (b builder) abort(ctx context.Context, task mcptasks.Task, _ map[string]json.RawMessage) error {
	return b.service.Abort(ctx, task.ID)
}
