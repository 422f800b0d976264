package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// troubleTime is how long a later attempt keeps trying to reach its handler.
const troubleTime = 5 * time.Minute

// A reentry is the way of a later attempt back into its handler: it reads the stored call, restores
// its context and takes it through the server again. Much may have changed since the first time, so
// it rides out trouble that passes, and otherwise fails the task with the reason.
type reentry struct{ *Attempt }

// run returns the handler's response, or an error that stands for it.
func (r reentry) run() mcp.JSONRPCMessage {
	call, err := r.Replay.Call()
	if err == nil && r.followsAnother {
		err = r.Replay.Printer.Resume()
	}
	if err != nil {
		return r.giveUp(err)
	}
	var params map[string]json.RawMessage
	if name := r.tool.Tool.Name; name != r.Tool && json.Unmarshal(call.Params, &params) == nil {
		params["name"] = wire.Encode(name)
		call.Params = wire.Encode(params)
	}
	r.Client = call.Client
	r.session.Introduce(r.Client)
	ctx := r.startSpan(r.runner.Monitor.RestoreTrace(r.ctx, call.Trace))
	for began, failures := r.runner.Repo.Now(), 0; ; failures++ {
		response, err := r.try(ctx, call)
		switch {
		case err == nil:
			return response
		case errors.Is(err, errRateLimited): // it delays work that the server has accepted once
			began = r.runner.Repo.Now()
		case exact.HintIn(err).Permanent, r.runner.Repo.Now().Sub(began) >= troubleTime:
			return r.giveUp(err)
		case failures == 0 && r.ctx.Err() == nil:
			r.runner.Monitor.Logger.Warn("mcptasks: cannot resume a task yet", "task", r.ID, "tool", r.tool.Tool.Name, "error", err)
		}
		done := r.Replay.Activities.Show(task.Activity{
			Kind: task.KindRetry, Name: "resume", Began: began, Error: wire.Clip(err.Error(), wire.MaxErrorBytes),
			Note: "the server cannot resume the task yet, and keeps trying",
		})
		slept := async.Sleep(r.ctx, async.Backoff(failures), nil)
		done()
		if !slept {
			return nil
		}
	}
}

var errRateLimited = errors.New("the server's rate limit holds it back")

// try returns an error unless the call reached a handler that still takes it.
func (r reentry) try(ctx context.Context, call *task.StoredCall) (mcp.JSONRPCMessage, error) {
	if restore := r.runner.config.Restore; restore != nil {
		var err error
		if ctx, err = restore(ctx, call.Context); err != nil {
			return nil, fmt.Errorf("restoring its context: %w", err)
		}
		if ctx == nil || From(ctx) != r.Attempt {
			return nil, exact.Permanent(errors.New("the restore function of WithSavedContext must derive its context from the one it is given"))
		}
	}
	response := standIn(r).pass(ctx, call.Params)
	if r.current() != attemptAdmitting {
		return response, r.outgrown(call, response)
	}
	said := cmp.Or(r.outcome(response).Message, "it answered without running the tool")
	if _, answered := response.(mcp.JSONRPCResponse); !answered {
		switch wire.ErrorIn(response).Code {
		case wire.CodeRateLimited:
			return nil, errRateLimited
		case mcp.INTERNAL_ERROR: // as when middleware cannot reach a service of its own
			return nil, errors.New(said)
		}
	}
	return nil, exact.Permanent(fmt.Errorf("the server no longer takes its call: %s", said))
}

// outgrown returns an error if the handler has returned a tool error that a change to the tool
// explains. The task must not complete as if its caller were at fault.
func (r reentry) outgrown(call *task.StoredCall, response mcp.JSONRPCMessage) error {
	if !wire.IsToolError(response) {
		return nil
	}
	if misfit := r.Replay.Misfit(); misfit != nil {
		return exact.Permanent(misfit)
	}
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal(wire.ArgumentsIn(call.Params), &arguments) // arguments of another shape count as none
	for _, name := range bridge.MissingArguments(&r.tool.Tool, arguments) {
		if !slices.Contains(call.MissingArguments, name) {
			return exact.Permanent(fmt.Errorf("its tool now requires the argument %q, and said: %s", name, r.outcome(response).Message))
		}
	}
	return nil
}

func (r reentry) giveUp(err error) mcp.JSONRPCMessage {
	if r.ctx.Err() == nil {
		r.runner.Monitor.Logger.Error("mcptasks: cannot resume a task", "task", r.ID, "tool", r.tool.Tool.Name, "error", err)
	}
	return wire.Errorf(mcp.INTERNAL_ERROR, "the task could not be resumed: %v", err).JSONRPCError()
}
