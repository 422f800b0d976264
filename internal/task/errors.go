package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// Package mcptasks explains these. Journals know them by their texts, so none is ever reworded.
var (
	ErrEnded       = errors.New("task has already ended")
	ErrUnavailable = errors.New("the task store is unavailable")
	ErrCancelled   = errors.New("task was cancelled")
	ErrTimedOut    = errors.New("task exceeded its run time")
	ErrShutdown    = errors.New("server is going away")
	ErrParked      = fmt.Errorf("task is parked%.0w", ErrShutdown)
	ErrNoSignal    = errors.New("timed out waiting for a signal")
	ErrNoAnswer    = errors.New("timed out waiting for an answer")
	ErrUnsupported = errors.New("client lacks the capability")
)

// ErrUnchanged is the error of an edit that finds nothing to do.
var ErrUnchanged = errors.New("nothing to change")

// ErrShuttingDown refuses a request that the next process can serve.
var ErrShuttingDown = &wire.Error{
	Details: mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: "the server is shutting down; try again"},
	Cause:   ErrShutdown,
}

// JournalFull is the error for an entry that would take a journal past its limit.
func JournalFull(limit int) error {
	return fmt.Errorf("%w: %d bytes of steps, answers and signals in one task", driver.ErrLimit, limit)
}

// ForClient decides what a client learns of an error.
func ForClient(err error) *wire.Error {
	var known *wire.Error
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, driver.ErrNotFound):
		known = wire.InvalidParams("%v", driver.ErrNotFound)
	case errors.Is(err, driver.ErrLimit):
		known = wire.Errorf(wire.CodeRateLimited, "%v", err)
	case errors.Is(err, ErrUnavailable):
		known = wire.Errorf(mcp.INTERNAL_ERROR, "%v", ErrUnavailable)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		known = wire.Errorf(mcp.REQUEST_INTERRUPTED, "the request was interrupted")
	default:
		return wire.ErrInternal
	}
	known.Cause = err
	return known
}

// Wrap says which task an error of the API is about. It returns nil for nil.
func Wrap(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mcptasks: task %q: %w", wire.Clip(id, wire.MaxNameBytes), err)
}

// Except returns err, or nil if it is one of some errors that do no harm.
func Except(err error, harmless ...error) error {
	if IsAny(err, harmless...) {
		return nil
	}
	return err
}

// IsAny is [errors.Is] for several targets.
func IsAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
