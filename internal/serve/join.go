package serve

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is what tells repeated calls to be the same, and for how long.

// joinKeys returns the JoinKey and the JoinCall of a call's task, if it can be joined.
func joinKeys(ctx context.Context, call *pendingCall, req mcp.CallToolRequest) (key, digest string) {
	if !call.policy.Joins {
		return "", ""
	}
	if !isOnePerson(call.owner) {
		call.monitor.WarnOnce("repeated calls of "+req.Params.Name+" cannot join, since nothing says that their caller is one person; "+
			"name callers with WithOwner or WithOwnerHeaders", "tool", req.Params.Name)
		return "", ""
	}
	tool, arguments := req.Params.Name, canonicalArguments(call.params)
	if former := call.policy.FormerNames; len(former) > 0 {
		tool = former[0]
	}
	if call.policy.JoinKeyOf == nil {
		return joinDigest("arguments", call.owner, tool, arguments), ""
	}
	if key = call.policy.JoinKeyOf(ctx, req); key == "" {
		return "", ""
	}
	return joinDigest("key", call.owner, tool, key), joinDigest(call.owner, key, arguments)
}

// canonicalArguments encodes a call's arguments with sorted keys and exact numbers.
func canonicalArguments(params json.RawMessage) string {
	var arguments any
	decoder := json.NewDecoder(bytes.NewReader(wire.ArgumentsIn(params)))
	decoder.UseNumber()
	_ = decoder.Decode(&arguments)
	if arguments == nil { // mcp-go has decoded the same
		return "{}"
	}
	return string(wire.Encode(arguments))
}

// joinDigest is a stored format.
func joinDigest(parts ...string) string {
	all := sha256.New()
	for _, part := range parts {
		sum := sha256.Sum256([]byte(part))
		all.Write(sum[:])
	}
	return base64.RawURLEncoding.EncodeToString(all.Sum(nil))
}

// lastRerun returns the last of the tasks that were each made from the one before, beginning with t.
func (s *Server) lastRerun(ctx context.Context, t *task.Task) (*task.Task, error) {
	for t.Ended() && !t.Succeeded() {
		rerun, err := s.repo.Load(ctx, task.RerunID(t.ID))
		if err != nil {
			return t, task.Except(err, driver.ErrNotFound)
		}
		t = rerun
	}
	return t, nil
}

// noteOutcomeGiven is called before a caller is given what a task came to, so that the same call runs
// anew after that. It does nothing for a caller that has left.
func (s *Server) noteOutcomeGiven(ctx context.Context, t *task.Task) {
	if t.Ended() && t.Unread && ctx.Err() == nil {
		s.repo.UpdateEventually(t.ID, task.Amendment(task.MarkRead))
	}
}

// noteStatusGiven is noteOutcomeGiven for a 2025-11-25 caller that is shown only a status. Some never ask
// for the result of a task that has failed.
func (s *Server) noteStatusGiven(ctx context.Context, t *task.Task) {
	if !t.Succeeded() {
		s.noteOutcomeGiven(ctx, t)
	}
}

// noteIDGiven notes that a caller is about to learn a task's ID, which keeps it from being cancelled as an orphan.
func (s *Server) noteIDGiven(t *task.Task) {
	if t.IDNotGiven {
		s.repo.UpdateEventually(t.ID, task.NoteCallers(func(c *task.Callers, _ time.Time) { c.IDNotGiven, c.CancelAt = false, time.Time{} }))
	}
}

// noteCallers changes what a task says of its callers, unless it has ended.
func (s *Server) noteCallers(ctx context.Context, id string, edit func(*task.Callers)) error {
	_, err := s.repo.Update(ctx, id, task.NoteCallers(func(c *task.Callers, _ time.Time) { edit(c) }))
	return task.Except(err, task.ErrUnchanged, task.ErrEnded)
}
