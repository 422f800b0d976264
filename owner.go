package mcptasks

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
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
	OpListen Operation = "listen" // subscribe to it
)

// A stored owner starts with its kind, so that no two kinds collide.
const (
	ownerUser    = "user:"
	ownerSession = "session:"
	ownerToken   = "token:"
	ownerStdio   = "stdio"
)

// ownerName returns the name in an owner that the user's function gave.
func ownerName(owner string) string {
	if name, ok := strings.CutPrefix(owner, ownerUser); ok {
		return name
	}
	return ""
}

var errUnidentified = newRPCError(mcp.INVALID_REQUEST, "not authorized: the caller could not be identified")

// identify returns the owner that a request acts as, which is empty if nothing
// tells its caller from any other.
func (m *Manager) identify(ctx context.Context, via *exchange) (string, error) {
	if m.owner == nil {
		return defaultOwner(ctx, via), nil
	}
	name, err := m.owner(ctx)
	if err != nil || name == "" {
		return "", errUnidentified
	}
	if err := checkName("an owner", name); err != nil {
		return "", newRPCError(mcp.INVALID_REQUEST, "not authorized: %v", err)
	}
	return ownerUser + name, nil
}

func defaultOwner(ctx context.Context, via *exchange) string {
	if via.transport == viaStdio {
		return ownerStdio
	}
	if id := sessionID(ctx); id != "" {
		return hashed(ownerSession, string(via.transport), ":", id)
	}
	credentials := via.headerValue("Authorization")
	if credentials == "" {
		return ""
	}
	// Neither the case of the scheme nor the space after it is significant.
	if scheme, token, ok := strings.Cut(credentials, " "); ok {
		return hashed(ownerToken, strings.ToLower(scheme), " ", strings.TrimSpace(token))
	}
	return hashed(ownerToken, credentials)
}

// hashed returns an owner of some kind that stands for a secret, given in parts.
func hashed(kind string, secret ...string) string {
	buffer := make([]byte, 0, 256)
	for _, part := range secret {
		buffer = append(buffer, part...)
	}
	sum := sha256.Sum256(buffer)
	return string(hex.AppendEncode(append(buffer[:0], kind...), sum[:]))
}

func (m *Manager) warnOfTokenOwner(owner string) {
	if strings.HasPrefix(owner, ownerToken) {
		m.tokenOwner.Do(func() {
			m.logger.Warn("mcptasks: tasks belong to the Authorization header that made them, so a client " +
				"that refreshes its token loses them; name the user with mcptasks.WithOwner")
		})
	}
}

// authorized asks the user's authorize function, if there is one.
func (m *Manager) authorized(ctx context.Context, op Operation, rec *Record) error {
	if m.authorize == nil {
		return nil
	}
	if err := m.authorize(ctx, op, rec.summary(time.Now())); err != nil {
		return newRPCError(mcp.INVALID_REQUEST, "not authorized: %v", err)
	}
	return nil
}

// owned returns a task of a request's caller. Another owner's task is as unknown
// as one that never was.
func (m *Manager) owned(ctx context.Context, via *exchange, id string) (Record, error) {
	owner, err := m.identify(ctx, via)
	if err != nil {
		return Record{}, err
	}
	rec, err := m.load(ctx, id)
	if err == nil && rec.Owner != "" && rec.Owner != owner {
		return Record{}, ErrNotFound
	}
	return rec, err
}

// access returns a task on which a request's caller may attempt op.
func (m *Manager) access(ctx context.Context, via *exchange, op Operation, id string) (Record, error) {
	rec, err := m.owned(ctx, via, id)
	if err == nil {
		err = m.authorized(ctx, op, &rec)
	}
	return rec, err
}
