package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// A follower keeps a request open while a task runs, here or on another replica,
// and passes on its progress and its questions.
type follower struct {
	m      *Manager
	via    *exchange
	client clientFacts
	token  json.RawMessage // for progress, if the client wants it
	// legacyTask marks a tasks/result, whose messages name the task.
	legacyTask bool

	// timed is set if the request ends on time, for the client to make another.
	timed  bool
	status mcp.TaskStatus
	shown  progress
	asked  map[string]bool
	// returned holds questions that a 2026-07-28 client must get in a result.
	returned mcp.InputRequests
}

// follow returns the task once it has ended. It returns it sooner, unfinished, if
// there are questions to return, patience is over, or the manager has shut down.
func (f *follower) follow(ctx context.Context, rec Record, patience time.Duration) (Record, error) {
	if rec.Phase == PhaseEnded {
		return rec, nil
	}
	f.timed = patience <= maxDuration
	w := f.m.watchers.add(rec.ID)
	defer f.m.watchers.remove(w)
	waiting, cancel := context.WithTimeout(ctx, min(patience, maxDuration))
	defer cancel()
	defer context.AfterFunc(f.m.alive, w.woken.raise)()

	for f.status = rec.Status; ; {
		stopped := f.m.alive.Err() != nil
		switch latest, err := f.m.load(waiting, rec.ID); {
		case errors.Is(err, ErrNotFound):
			return rec, err
		case err != nil: // the task may outlast the store's trouble
		case latest.Phase == PhaseEnded:
			return latest, nil
		default:
			rec = latest
			f.relayStatus(ctx, &rec)
			f.relayQuestions(ctx, &rec)
		}
		if stopped || f.returned != nil || !sleep(waiting, recheckInterval, w.woken) {
			return rec, ctx.Err()
		}
	}
}

func (f *follower) relayStatus(ctx context.Context, rec *Record) {
	status, shown := f.status, f.shown
	f.status, f.shown = rec.Status, rec.progress()
	if f.m.notifies(rec.ID, server.ClientSessionFromContext(ctx)) {
		return
	}
	if f.token != nil && f.shown != shown {
		params := progressParams{Token: f.token, Progress: rec.Progress, Total: rec.Total, Message: rec.Message}
		if f.legacyTask {
			params.Meta = &legacyMeta{relatedTask{rec.ID}}
		}
		f.m.post(ctx, notificationFrame(methodProgress, encode(params)))
	}
	if f.legacyTask && f.status != status {
		f.m.post(ctx, notificationFrame(methodLegacyStatus, encode(legacyView(rec, time.Now()))))
	}
}

// relayQuestions passes on, once, each open question that the client can answer.
func (f *follower) relayQuestions(ctx context.Context, rec *Record) {
	questions, _ := rec.questions()
	for key, question := range questions {
		var request mcp.InputRequest
		switch {
		case f.asked[key], json.Unmarshal(question, &request) != nil, missingCapability(request, f.client.Capabilities) != "":
		case mcp.IsModernProtocol(f.client.Version):
			put((*map[string]mcp.InputRequest)(&f.returned), key, request)
		default:
			put(&f.asked, key, f.send(ctx, rec.ID, key, question))
		}
	}
}

// send reports whether the client has a question. On a lasting connection, one
// that was sent during an earlier request is still before the user.
func (f *follower) send(ctx context.Context, taskID, key string, question json.RawMessage) bool {
	id := questionID(taskID, key)
	if _, pending := f.via.asked.LoadOrStore(id, nil); pending {
		return true
	}
	if request, err := questionFrame(taskID, key, question, f.legacyTask, f.timed); err == nil && f.m.post(ctx, request) {
		return true
	}
	f.via.asked.Delete(id)
	return false
}

// inputRequired returns the result that asks the returned questions, if any.
func (f *follower) inputRequired() *mcp.CallToolResult {
	if f.returned == nil {
		return nil
	}
	result := server.NewInputRequestBuilder("").ToolResult()
	result.InputRequests = f.returned
	return result
}

var errTaskCancelled = newRPCError(mcp.REQUEST_INTERRUPTED, "%v", ErrCancelled)

// outcomeFrame is what the call of an ended task would itself have returned;
// members and meta are as for toolResult.
func outcomeFrame(id any, rec *Record, members string, meta []byte) frame {
	switch rec.Status {
	case mcp.TaskStatusCompleted:
		return resultFrame(id, toolResult(rec.Outcome, members, meta)...)
	case mcp.TaskStatusFailed:
		var failure struct {
			Code int `json:"code"`
		}
		_ = json.Unmarshal(rec.Outcome, &failure) // it only picks the HTTP status
		return responseFrame(id, "error", failure.Code, rec.Outcome)
	}
	return errorFrame(id, errTaskCancelled)
}
