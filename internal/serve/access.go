package serve

import (
	"context"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Operation is what a client attempts. The words are those of mcptasks.Operation.
type Operation string

// The operations on a task.
const (
	OpCreate Operation = "create"
	OpGet    Operation = "get"
	OpUpdate Operation = "update"
	OpCancel Operation = "cancel"
	OpList   Operation = "list"
	OpListen Operation = "listen"
)

// access decides whose a task is, and what a caller may do with it. Every request gets its task from here.
type access struct{ *Server }

// CallerOf returns the owner behind a handler's context, and its connection if it has one.
func CallerOf(ctx context.Context) (owner string, conn *bridge.Conn, err error) {
	if a := runner.From(ctx); a != nil {
		if call, first := a.Caller.(*pendingCall); first {
			return a.Owner, call.conn, call.unidentified
		}
		return a.Owner, nil, nil
	}
	if ended := runner.EndedTask(ctx); ended != nil {
		return ended.Owner, nil, nil
	}
	if conn = bridge.ConnOf(ctx); conn == nil {
		return "", nil, errUnidentified
	}
	owner, err = conn.Bridge.Handler.(*Server).access.identify(conn.In(ctx), conn) // as the owner function sees any request
	return owner, conn, err
}

// identify returns the owner that a request acts as, which is empty if nothing tells its caller
// from any other.
func (a access) identify(ctx context.Context, conn *bridge.Conn) (string, error) {
	if a.config.Owner == nil {
		return defaultOwner(ctx, conn), nil
	}
	return a.config.Owner(ctx, conn)
}

// authorized asks the user's authorize function, if there is one.
func (a access) authorized(ctx context.Context, op Operation, t *task.Task) error {
	if a.config.Authorize == nil {
		return nil
	}
	if err := a.config.Authorize(ctx, op, t, a.repo.Now()); err != nil {
		return wire.Errorf(mcp.INVALID_REQUEST, "not authorized: %v", err)
	}
	return nil
}

// A guestList says whether a task of another default owner lets a caller in. Nil lets nobody in.
type guestList func(*task.Task) bool

// owned returns a task of a request's caller. Another owner's task is as unknown as one that never was.
func (a access) owned(ctx context.Context, conn *bridge.Conn, id string, letsIn guestList) (*task.Task, error) {
	owner, err := a.identify(ctx, conn)
	if err != nil {
		return nil, err
	}
	return a.ownedBy(ctx, owner, conn, id, letsIn)
}

// ownedBy is owned for a caller that has been identified. One without a request has no conn.
func (a access) ownedBy(ctx context.Context, owner string, conn *bridge.Conn, id string, letsIn guestList) (*task.Task, error) {
	t, err := a.repo.LoadShared(ctx, id)
	switch {
	case err != nil, t.Owner == "", t.Owner == owner, conn != nil && a.inherited(conn, t):
		return t, err
	case a.config.Owner == nil && letsIn != nil && letsIn(t):
		return t, nil
	}
	return nil, driver.ErrNotFound
}

// inherited reports whether a task is the caller's by an earlier name. One is the hash of its
// Authorization header alone, under which the earlier formats stored tasks. The other is a session that
// the caller says it had with another process, which a restart or a deploy has taken from it.
func (a access) inherited(conn *bridge.Conn, t *task.Task) bool {
	if a.config.Owner != nil {
		return false
	}
	if t.AccessKey == "" && t.Owner == hashed(task.OwnerToken, plainValue("Authorization", conn.Header.Get("Authorization"))) {
		return true
	}
	former := strings.SplitN(conn.Header.Get(wire.HeaderFormerSession), ",", wire.MaxFormerSessions+1)
	return t.Origin != a.origin() && slices.ContainsFunc(former, func(id string) bool {
		return t.Owner == hashed(task.OwnerSession, string(bridge.ViaHTTP), ":", strings.TrimSpace(id))
	})
}

// origin is this process's Origin in the tasks of sessions.
func (a access) origin() string { return task.Digest(a.repo.Process)[:8] }

// target returns the task that a tasks/* request is about, if its caller may attempt op.
func (a access) target(ctx context.Context, req *bridge.Request, op Operation) (*task.Task, error) {
	id, err := req.Target()
	if err != nil {
		return nil, err
	}
	t, err := a.owned(ctx, req.Conn, id, func(t *task.Task) bool { // the fallback may have asked a caller that had the key
		return req.IsAnswer() && t.Guest != "" && t.Guest == defaultOwner(ctx, req.Conn)
	})
	if err != nil {
		return nil, err
	}
	return t, a.authorized(ctx, op, t)
}
