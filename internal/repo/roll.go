package repo

import (
	"context"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/task"
)

// The roll names what this namespace's tasks have outside the store, such as a command's files. When
// the task of such a thing is not found, the roll tells whether it was deleted or is another store's.
// It is kept as notes of processes, in a namespace of its own.
func (r *Repo) roll() string { return "roll " + task.Digest(r.Namespace) }

// Enrol puts a name on the roll for a time. A ttl of 0 takes it off.
func (r *Repo) Enrol(ctx context.Context, name string, ttl time.Duration) error {
	return r.do(ctx, "change the roll", Timeout, func(ctx context.Context) error {
		return r.store.Announce(ctx, r.roll(), driver.Process{Name: name}, ttl)
	})
}

// Enrolled reports whether a name is on the roll.
func (r *Repo) Enrolled(ctx context.Context, name string) (bool, error) {
	all, err := callStore(ctx, r, "read the roll", Timeout, func(ctx context.Context) ([]driver.Process, error) {
		return r.store.Processes(ctx, r.roll())
	})
	return slices.ContainsFunc(all, func(p driver.Process) bool { return p.Name == name }), err
}
