package clientlink

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	// requestTimeout bounds a request that should be answered at once.
	requestTimeout = time.Minute
	// cancelTimeout bounds a cancellation that is sent on the way out.
	cancelTimeout = 5 * time.Second
	// retryTime is how long faults may go on before a wait gives up.
	retryTime = 5 * time.Minute
	// A subscription that lasted this long was a working one that a proxy cut.
	longRequest = 10 * time.Second
)

// A serverError is a JSON-RPC error that a server sent.
type serverError struct{ details *mcp.JSONRPCErrorDetails }

func (e serverError) Error() string { return e.Unwrap().Error() }
func (e serverError) Unwrap() error { return AsError(e.details) }

// persist calls f until it succeeds, fails for good, or has failed for too long.
func persist[T any](ctx context.Context, f func(context.Context) (T, error)) (T, error) {
	for failures, since := 0, time.Now(); ; failures++ {
		value, err := f(ctx)
		if err == nil || !isPassing(err) || time.Since(since) > retryTime {
			return value, err
		}
		if !async.Sleep(ctx, async.Backoff(failures), nil) {
			return value, ctx.Err()
		}
	}
}

// isPassing reports whether a request may succeed if it is sent again.
func isPassing(err error) bool {
	var refusal serverError
	var fault *transport.Error
	switch {
	case errors.As(err, &refusal):
		code := refusal.details.Code
		return code == mcp.INTERNAL_ERROR || code == mcp.REQUEST_INTERRUPTED || code == wire.CodeRateLimited
	case !errors.As(err, &fault):
		return errors.Is(err, context.DeadlineExceeded)
	case task.IsAny(err, transport.ErrTransportClosed, transport.ErrSessionTerminated, transport.ErrMessageTooLarge),
		task.IsAny(err, transport.ErrAuthorizationRequired, transport.ErrOAuthAuthorizationRequired):
		return false
	}
	var status int // which mcp-go gives only as text
	_, _ = fmt.Sscanf(fault.Err.Error(), "request failed with status %d", &status)
	return status/100 != 4 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}
