package mcptasks

import (
	"context"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// directReply answers a call that got its response without having become a task.
// That is the response itself, unless the caller could not take it.
func (ad *admission) directReply(ctx context.Context, req *bridge.Request, call *pendingCall, tool string) wire.Frame {
	success, _ := call.response.(mcp.JSONRPCResponse)
	result, _ := success.Result.(*mcp.CallToolResult)
	switch {
	case result == nil:
	case call.origin.legacyTask:
		rec, err := ad.createEnded(ctx, call, tool)
		if err != nil {
			ad.monitor.refused.Add(1)
			return forClient(err).Frame(req.ID)
		}
		return wire.Result(req.ID, eraOf(req).handle(&rec))
	case result.NeedsInput():
		if refusal := wire.CapabilitiesRequired(result.InputRequests, call.client); refusal != nil {
			return refusal.Frame(req.ID)
		}
	}
	return wire.Relabel(req.ID, call.response)
}

// createEnded stores the result of a 2025-11-25 call that asked for a task and was
// answered before its handler ran, by validation or by middleware: that era wants a
// task for every call that it accepts. It returns the task as it began.
func (ad *admission) createEnded(ctx context.Context, call *pendingCall, tool string) (Record, error) {
	o := ad.limits.responseOutcome(call.response)
	// Nothing is to run, so the task is neither resumed nor joined.
	plain := &pendingCall{admission: ad, conn: call.conn, client: call.client, origin: call.origin, owner: call.owner, refusal: call.refusal, retention: call.retention, began: call.began}
	rec, err := ad.create(ctx, plain, policy{limits: call.policy.limits}, Record{ID: uuid.NewString(), Tool: tool}, nil, nil)
	if err == nil {
		ad.repo.insist(rec.ID, end(o))
	}
	return rec, err
}
