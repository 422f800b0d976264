package mcptasks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// orphanTime is how long work goes on for a caller that left without its ID.
const orphanTime = 2 * time.Minute

// JoinRepeats makes a repeated call follow the first instead of running again, as
// when a host times out and its model tries once more. Calls with the same owner,
// tool and arguments get the same task while it is unfinished, or while nobody has
// been given its result or its error. Callers join only if they have a session, are on
// stdio, or are named by [WithOwner] or [WithOwnerHeaders], since people may share a credential.
//
// Each call passes the server's checks and middleware, and is then stored at once. If
// its callers all leave without having been given the task's ID, the work goes on for
// two minutes and is then cancelled. The store must be a [Catalog].
func JoinRepeats() ToolOption {
	return func(p *policy) { p.join = &joinRule{} }
}

// JoinBy is like [JoinRepeats] for calls that have the same key, such as an order's
// number. They join for as long as the task is kept, however it ended. A call with a
// known key and other arguments is refused, and one whose key is empty joins nothing.
// Key gets the call as the handler would.
func JoinBy(key func(context.Context, mcp.CallToolRequest) string) ToolOption {
	if key == nil {
		panic("mcptasks: JoinBy needs a function, not nil")
	}
	return func(p *policy) { p.join = &joinRule{key: key} }
}

// A joinRule says which calls of a tool are the same.
type joinRule struct {
	// key is nil if the arguments are the key.
	key func(context.Context, mcp.CallToolRequest) string
}

// marks returns those by which the task of a call is found, if it can be joined.
func (r *joinRule) marks(ctx context.Context, call *pendingCall, req mcp.CallToolRequest) Marks {
	if r == nil || !isOnePerson(call.owner) {
		return Marks{}
	}
	tool, arguments := req.Params.Name, canonicalArguments(call.params)
	if former := call.policy.formerNames; len(former) > 0 {
		tool = former[0]
	}
	if r.key == nil {
		return Marks{Key: joinDigest("arguments", call.owner, tool, arguments)}
	}
	key := r.key(ctx, req)
	if key == "" {
		return Marks{}
	}
	return Marks{Key: joinDigest("key", call.owner, tool, key), Call: joinDigest(call.owner, key, arguments)}
}

// canonicalArguments encodes a call's arguments with sorted keys and exact numbers.
func canonicalArguments(params json.RawMessage) string {
	var call struct {
		Arguments any `json:"arguments"`
	}
	decoder := json.NewDecoder(bytes.NewReader(params))
	decoder.UseNumber()
	_ = decoder.Decode(&call) // mcp-go has decoded the same
	if call.Arguments == nil {
		return "{}"
	}
	return string(wire.Encode(call.Arguments))
}

// joinDigest is a stored format: replicas of different releases must agree on it.
func joinDigest(parts ...string) string {
	all := sha256.New()
	for _, part := range parts {
		sum := sha256.Sum256([]byte(part))
		all.Write(sum[:])
	}
	return base64.RawURLEncoding.EncodeToString(all.Sum(nil))
}

// An interest is what a joinable task's [state] says of its callers, so that any
// process can tell whether the work is still wanted. A release that drops it only
// lets the task run to its end.
type interest struct {
	// Unclaimed is set until a caller is given the task's ID, and Joined once a
	// second call has found it.
	Unclaimed bool `json:"unclaimed,omitempty"`
	Joined    bool `json:"joined,omitempty"`
	// CancelAt is set by a caller that leaves an unclaimed task, and cleared by any
	// that still waits for it or comes later.
	CancelAt time.Time `json:"cancelAt,omitzero"`
}

// changeInterest writes only if edit makes a difference.
func changeInterest(edit func(i *interest, now time.Time)) transition {
	return func(d *draft) error {
		before := d.interest
		edit(&d.interest, d.Now)
		if d.interest == before {
			return errUnchanged
		}
		return nil
	}
}

// The transitions of an interest.
var (
	noteJoined  = changeInterest(func(i *interest, _ time.Time) { i.Joined, i.CancelAt = true, time.Time{} })
	noteWaiting = changeInterest(func(i *interest, _ time.Time) { i.CancelAt = time.Time{} })
	noteIDGiven = changeInterest(func(i *interest, _ time.Time) { i.Unclaimed, i.CancelAt = false, time.Time{} })
)

// noteLeft starts the clock of an unclaimed task. The caller that made it may have
// been expected to take its handle, and then it was not stored as unclaimed.
func noteLeft(maker bool) transition {
	return changeInterest(func(i *interest, now time.Time) {
		if i.Unclaimed || maker && !i.Joined {
			i.Unclaimed, i.CancelAt = true, now.Add(orphanTime)
		}
	})
}

// cancelOrphan ends a task whose callers have stayed away.
func cancelOrphan(d *draft) error {
	if !reached(d.CancelAt, d.Now) {
		return errUnchanged
	}
	return end(cancellation("client"))(d)
}

// withdraw cancels a task whose maker was told that it could not be stored, and frees
// its key. If another call has joined it since, it is left to be taken over.
func withdraw(d *draft) error {
	if d.Joined {
		return errUnchanged
	}
	d.Record.Marks.Key, d.Record.Marks.Call = "", ""
	return end(cancellation("server"))(d)
}

// freeKey takes the key from an ended task that is no longer joined by its arguments.
func freeKey(d *draft) error {
	d.Record.Marks.Key, d.Unread = "", false
	return nil
}

// giveOutcome is called before a caller is given what a task came to, so that the same
// call runs anew after that. It does nothing for a caller that has left.
func giveOutcome(ctx context.Context, repo *repository, rec *Record) {
	if rec.Phase == PhaseEnded && rec.joinsByArguments() && ctx.Err() == nil {
		repo.insistOn(rec.ID, amendment(freeKey).apply)
	}
}

// giveStatus is giveOutcome for a 2025-11-25 caller that is shown only a status. Some
// never ask for the result of a task that has failed.
func giveStatus(ctx context.Context, repo *repository, rec *Record) {
	if rec.Stage() != StageSucceeded {
		giveOutcome(ctx, repo, rec)
	}
}

// giveID notes that a caller is about to learn a task's ID, which keeps it for good.
func giveID(repo *repository, rec *Record) {
	if rec.interest().Unclaimed {
		repo.insist(rec.ID, noteIDGiven)
	}
}
