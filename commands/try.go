package commands

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A try is one try of a command's step in a resumable task, as one attempt sees it.
//
// A step that a crash interrupts runs again, and a command must not. So the task's journal notes
// where the command is to run before it can start, and an attempt that finds the note looks only there.
type try struct {
	*runner.Attempt
	// name is the step's, and id the try's.
	name, id string
	relay    output.Relay
	// place is empty until it has been noted.
	place string
}

// beginTry takes the step's context.
func beginTry(ctx context.Context, a *runner.Attempt, name string) (t *try, err error) {
	t = &try{Attempt: a, name: name}
	if why, err := a.Replay.Noted("lost " + name); err != nil {
		return nil, err
	} else if why != "" {
		return nil, unknown(why)
	}
	t.relay, t.id = a.Replay.Printer.Relay(ctx)
	t.place, err = a.Replay.Noted("command " + t.id)
	return t, err
}

// leaving reports whether another attempt is to go on with the command. An error may tell so before
// the attempt's context does, but it may also have come from another server, so the store decides.
func (t *try) leaving(err error) bool {
	if errors.Is(err, mcptasks.ErrShutdown) && t.Context().Err() == nil {
		if _, err = t.Replay.Lease.Write(t.Context(), task.Extend(t.Runner().Term.Length())); errors.Is(err, mcptasks.ErrShutdown) {
			return true
		}
	}
	return errors.Is(context.Cause(t.Context()), mcptasks.ErrShutdown)
}

func (t *try) notePlace(place string) error {
	t.place = place
	return t.Replay.Note("command "+t.id, place)
}

// lose returns the error of an unknown outcome. It is noted under the step's name, since a handler
// may try again whatever the error says.
func (t *try) lose(why string) error {
	if err := t.Replay.Note("lost "+t.name, why); err != nil {
		return mcptasks.Permanent(err)
	}
	return unknown(why)
}

func unknown(why string) error {
	return mcptasks.Permanent(fmt.Errorf("%w: %s", ErrUnknownOutcome, why))
}
