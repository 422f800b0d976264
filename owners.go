package mcptasks

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/internal/serve"
	"github.com/mcptasks/mcptasks/internal/task"
)

// This file is who a task belongs to, and what they may do with it.

// WithOwner names the caller of each request, from what HTTP middleware or a context function put
// in its context. A task is private to the name that made it. If it returns an empty name or an
// error, the caller can neither create a task nor reach one. Its tool calls may still run as plain
// calls, so authenticate in middleware.
//
// By default a task belongs to its session, or else to the credentials in its request's
// headers, or else to whoever holds its ID. [WithOwnerHeaders] needs no function.
func WithOwner(owner func(context.Context) (string, error)) Option {
	return func(c *config) {
		c.require(owner != nil, "WithOwner needs a function, not nil")
		c.require(c.owner == nil, "WithOwner was given twice")
		c.owner = serve.OwnerByName(owner)
	}
}

var headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

// WithOwnerHeaders makes a task private to the values that the named HTTP headers had in the
// request that made it, such as an API key, or the user that a gateway names. It takes the place
// of [WithOwner], and checks no value: authenticate in front of the adapter. A request that lacks
// one of the headers can neither create a task nor reach one, but its tool call may still run as a
// plain call.
//
// Only a SHA-256 hash is stored, and is the name that [Owner] returns. Callers on
// stdio or in the same process send no headers, and keep their default owners.
func WithOwnerHeaders(names ...string) Option {
	return func(c *config) {
		c.require(len(names) > 0, "WithOwnerHeaders needs the name of a header")
		c.require(c.owner == nil, "WithOwnerHeaders was given twice, or with WithOwner")
		var canonical []string
		for _, name := range names {
			c.require(headerName.MatchString(name), "WithOwnerHeaders needs names of headers, not %q", name)
			canonical = append(canonical, http.CanonicalHeaderKey(name))
		}
		slices.Sort(canonical) // so that rewriting the option orphans no task
		c.ownerHeaders = slices.Compact(canonical)
		c.owner = serve.OwnerByHeaders(c.ownerHeaders)
	}
}

// WithAuthorize checks each operation that an owner attempts on a task, so that a token's scopes
// can be held against the tool that made the task. An error refuses the operation, and its text
// goes to the client. For [OpList] and [OpListen] the task is left out instead.
//
// It guards tasks, not tools. A call that does not become a task is not checked, and a caller
// without tasks may get its result although OpCreate is refused. To keep a caller from a tool, use
// the server's middleware.
func WithAuthorize(authorize func(ctx context.Context, op Operation, task Task) error) Option {
	return func(c *config) {
		c.require(authorize != nil, "WithAuthorize needs a function, not nil")
		c.require(c.authorize == nil, "WithAuthorize was given twice; make all checks in one function")
		c.authorize = func(ctx context.Context, op serve.Operation, t *task.Task, now time.Time) error {
			return authorize(ctx, Operation(op), summaryOf(t, now))
		}
	}
}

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
