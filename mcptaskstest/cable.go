package mcptaskstest

import (
	"context"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

// A cable is one process's way to a site's store. It keeps an ended task and its
// journal for the test to look at, and lets a dead process write nothing.
type cable struct {
	driver.Store
	site    *site
	process *process
}

// errDead is one that a manager does not try again after.
var errDead = fmt.Errorf("the process has died: %w", mcptasks.ErrNotFound)

// Durable is true, since the store outlasts each process.
func (cable) Durable() bool { return true }

func (c cable) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	defer c.site.takeTurn()()
	if c.process.dead.Load() {
		return errDead
	}
	err := c.Store.AppendJournal(ctx, namespace, id, epoch, entry)
	if rec, missing := c.Get(ctx, namespace, id); err == nil && missing == nil {
		c.site.wrote(rec, true)
	}
	return err
}

func (c cable) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	defer c.site.takeTurn()()
	var journalGrew bool
	rec, err := c.Store.Update(ctx, namespace, id, func(e *driver.Edit) error {
		if c.process.dead.Load() {
			return errDead
		}
		err := edit(e)
		if e.ClearJournal {
			e.ClearJournal, e.Append = false, nil
		}
		if e.Record.Phase == driver.PhaseEnded {
			e.Record.ExpiresAt = time.Time{}
		}
		journalGrew = len(e.Append) > 0
		return err
	})
	if err == nil {
		c.site.wrote(rec, journalGrew)
	}
	return rec, err
}

func (c cable) AppendOutput(ctx context.Context, namespace string, chunks []driver.NewChunk) error {
	if c.process.dead.Load() {
		return errDead
	}
	defer c.site.stir()
	return c.Store.AppendOutput(ctx, namespace, chunks)
}

func (c cable) Journal(ctx context.Context, namespace, id string, skip, maxBytes int) ([][]byte, bool, error) {
	if c.process != c.site.front { // which reads during a write, to find the place
		defer c.site.takeTurn()()
	}
	return c.Store.Journal(ctx, namespace, id, skip, maxBytes)
}

func (c cable) Renew(ctx context.Context, namespace string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	if c.process.dead.Load() {
		return nil, errDead
	}
	return c.Store.Renew(ctx, namespace, held, lease)
}
