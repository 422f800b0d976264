package mcptasks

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
	"github.com/mcptasks/mcptasks/internal/wire"
)

// troubleTime is how long a later attempt keeps trying to reach its handler.
const troubleTime = 5 * time.Minute

// A reentry is the way of a later attempt back into its handler: it reads the stored
// call, restores its context and takes it through the server again. Much may have
// changed since the first time, so it rides out trouble that passes, and otherwise
// fails the task with the reason. It runs on the attempt's goroutine.
type reentry struct{ *attempt }

// run returns the handler's response, or an error that stands for it.
func (r reentry) run() mcp.JSONRPCMessage {
	call, err := r.storedCall()
	if err != nil {
		return r.giveUp(err)
	}
	r.client = call.Client
	r.session.Introduce(r.client)
	ctx := r.startSpan(r.monitor.restoreTrace(r.ctx, call.Trace))
	for began, failures := time.Now(), 0; ; failures++ {
		response, err := r.try(ctx, call)
		switch {
		case err == nil:
			return response
		case errors.Is(err, errRateLimited): // it delays work that the server has accepted once
			began = time.Now()
		case hintIn(err).Permanent, time.Since(began) >= troubleTime:
			return r.giveUp(err)
		case failures == 0 && r.ctx.Err() == nil:
			r.monitor.logger.Warn("mcptasks: cannot resume a task yet", "task", r.id, "tool", r.tool.Tool.Name, "error", err)
		}
		remove := r.activities.add(&activity{
			Activity: Activity{Kind: kindRetry, Name: "resume", Began: began, Error: wire.Clip(err.Error(), wire.MaxErrorBytes)},
			note:     "the server cannot resume the task yet, and keeps trying",
		})
		slept := async.Sleep(r.ctx, async.Backoff(failures), nil)
		remove()
		if !slept {
			return nil
		}
	}
}

// storedCall returns the call, under the name that its tool has now.
func (r reentry) storedCall() (*savedCall, error) {
	e, err := r.replay.past.take("call")
	if err != nil || e == nil {
		return nil, cmp.Or(err, errors.New("its call was not stored"))
	}
	var params map[string]json.RawMessage
	if r.policy.renamed && json.Unmarshal(e.Call.Params, &params) == nil {
		params["name"] = wire.Encode(r.tool.Tool.Name)
		e.Call.Params = wire.Encode(params)
	}
	return e.Call, nil
}

var errRateLimited = errors.New("the server's rate limit holds it back")

// try returns an error unless the call reached a handler that still takes it.
func (r reentry) try(ctx context.Context, call *savedCall) (mcp.JSONRPCMessage, error) {
	if r.restore != nil {
		var err error
		if ctx, err = r.restore(ctx, call.Context); err != nil {
			return nil, fmt.Errorf("restoring its context: %w", err)
		}
		if ctx == nil || attemptOf(ctx) != r.attempt {
			return nil, Permanent(errors.New("the restore function of WithSavedContext must derive its context from the one it is given"))
		}
	}
	response := shadow(r).pass(ctx, call.Params)
	if r.current() != attemptAdmitting {
		return response, r.outgrown(call, response)
	}
	said := cmp.Or(r.outcome(response).message, "it answered without running the tool")
	if _, answered := response.(mcp.JSONRPCResponse); !answered {
		switch wire.ErrorIn(response).Code {
		case wire.CodeRateLimited:
			return nil, errRateLimited
		case mcp.INTERNAL_ERROR: // as when middleware cannot reach a service of its own
			return nil, errors.New(said)
		}
	}
	return nil, Permanent(fmt.Errorf("the server no longer takes its call: %s", said))
}

// outgrown returns an error if the handler has returned a tool error that a change to
// the tool explains. The task must not complete as if its caller were at fault.
func (r reentry) outgrown(call *savedCall, response mcp.JSONRPCMessage) error {
	if !wire.IsToolError(response) {
		return nil
	}
	if misfit := r.replay.misfit.Load(); misfit != nil {
		return Permanent(*misfit)
	}
	var params struct {
		Arguments map[string]json.RawMessage `json:"arguments"`
	}
	_ = json.Unmarshal(call.Params, &params) // arguments of another shape count as none
	for _, name := range bridge.MissingArguments(&r.tool.Tool, params.Arguments) {
		if !slices.Contains(call.Lacks, name) {
			return Permanent(fmt.Errorf("its tool now requires the argument %q, and said: %s", name, r.outcome(response).message))
		}
	}
	return nil
}

func (r reentry) giveUp(err error) mcp.JSONRPCMessage {
	if r.ctx.Err() == nil {
		r.monitor.logger.Error("mcptasks: cannot resume a task", "task", r.id, "tool", r.tool.Tool.Name, "error", err)
	}
	return wire.Errorf(mcp.INTERNAL_ERROR, "the task could not be resumed: %v", err).JSONRPCError()
}
