package mcptasks

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An Operation is what a client attempts; see [WithAuthorize]. Later versions may
// add operations.
type Operation string

// The operations on a task.
const (
	OpCreate Operation = "create" // a call is about to become a task
	OpGet    Operation = "get"    // read its state or wait for its result
	OpUpdate Operation = "update" // answer its questions
	OpCancel Operation = "cancel"
	OpList   Operation = "list"   // see it in a list
	OpListen Operation = "listen" // subscribe to it, which needs OpGet too
)

// access decides whose a task is, and what a caller may do with it. Every request
// gets its task from here. It may be used concurrently.
type access struct {
	// owner is nil unless the user chose who owns tasks, and then alone decides.
	owner     ownerFunc
	authorize func(context.Context, Operation, Task) error
	repo      *repository
	reads     *reads
	monitor   *monitor
	// started is when this process did, which knows no session from before.
	started time.Time
}

// identify returns the owner that a request acts as, which is empty if nothing
// tells its caller from any other.
func (a *access) identify(ctx context.Context, conn *bridge.Conn) (string, error) {
	if a.owner == nil {
		return defaultOwner(ctx, conn), nil
	}
	return a.owner(ctx, conn)
}

// authorized asks the user's authorize function, if there is one.
func (a *access) authorized(ctx context.Context, op Operation, rec *Record) error {
	if a.authorize == nil {
		return nil
	}
	if err := a.authorize(ctx, op, rec.summary(time.Now())); err != nil {
		return wire.Errorf(mcp.INVALID_REQUEST, "not authorized: %v", err)
	}
	return nil
}

// owned returns a task of a request's caller. Another owner's task is as unknown
// as one that never was.
func (a *access) owned(ctx context.Context, conn *bridge.Conn, id string) (Record, error) {
	owner, err := a.identify(ctx, conn)
	if err != nil {
		return Record{}, err
	}
	return a.ownedBy(ctx, owner, conn, id)
}

// ownedBy is owned for a caller that has been identified. One without a request has no conn.
func (a *access) ownedBy(ctx context.Context, owner string, conn *bridge.Conn, id string) (Record, error) {
	rec, err := a.reads.load(ctx, id)
	if err == nil && rec.Owner != "" && rec.Owner != owner && (conn == nil || !a.inherited(conn, &rec)) {
		return Record{}, ErrNotFound
	}
	return rec, err
}

// inherited reports whether a task from before this process started is the caller's by an
// earlier name: that of a session which the caller says was its own, or that of its
// Authorization header alone, under which the tasks that have no key were stored.
func (a *access) inherited(conn *bridge.Conn, rec *Record) bool {
	if a.owner != nil {
		return false
	}
	if s, _ := rec.state(); s.Key == "" && rec.Owner == hashed(ownerToken, plainCredentials(conn.Header.Get("Authorization"))) {
		return true
	}
	former := strings.SplitN(conn.Header.Get(wire.HeaderFormerSession), ",", wire.MaxFormerSessions+1)
	return rec.CreatedAt.Before(a.started) && slices.ContainsFunc(former, func(id string) bool {
		return rec.Owner == hashed(ownerSession, string(bridge.ViaHTTP), ":", strings.TrimSpace(id))
	})
}

// task returns a task on which a request's caller may attempt op.
func (a *access) task(ctx context.Context, conn *bridge.Conn, op Operation, id string) (Record, error) {
	rec, err := a.owned(ctx, conn, id)
	if err == nil {
		err = a.authorized(ctx, op, &rec)
	}
	return rec, err
}

// target is task for the one that a tasks/* request is about.
func (a *access) target(ctx context.Context, req *bridge.Request, op Operation) (Record, error) {
	id, err := req.Target()
	if err != nil {
		return Record{}, err
	}
	rec, err := a.task(ctx, req.Conn, op, id)
	if errors.Is(err, ErrNotFound) && req.IsAnswer() && a.owner == nil {
		return a.askedOfGuest(ctx, req.Conn, id)
	}
	return rec, err
}

// askedOfGuest returns a task whose question the fallback has sent to this caller,
// which had its key; see [adviceKey].
func (a *access) askedOfGuest(ctx context.Context, conn *bridge.Conn, id string) (Record, error) {
	rec, err := a.repo.load(ctx, id)
	if err != nil {
		return Record{}, err
	}
	if s, _ := rec.state(); s.Guest == "" || s.Guest != defaultOwner(ctx, conn) {
		return Record{}, ErrNotFound
	}
	return rec, a.authorized(ctx, OpUpdate, &rec)
}
