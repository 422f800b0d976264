//go:build unix

package commands

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	labelFile = "task"
	// margin is how long after its task's run time a command's files are anybody's to remove.
	margin = time.Hour
)

func init() {
	runner.Chores = append(runner.Chores, func(r *runner.Runner) func() { return (&janitor{Runner: r}).sweep })
}

// A label says whose files are. Its JSON is a stored format.
type label struct {
	Task string `json:"task"`
	// RunTime is what the task had left. It is no date, since a test's clock is not the machine's.
	RunTime time.Duration `json:"runTime"`
}

// enrol makes files known to janitors. The label comes last, so one who sees it can trust the store's roll.
func enrol(ctx context.Context, r *repo.Repo, f files, l label) error {
	_, err := repo.Retry(ctx, func() (bool, error) { return true, r.Enrol(r.Life.Alive, f.name(), max(l.RunTime, 0)+margin) })
	if err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	return os.WriteFile(f.path(labelFile), wire.Encode(l), 0o600)
}

// discard ends a command and removes its files, if they are on this machine.
func discard(r *repo.Repo, f files) {
	if f.remove() {
		_ = r.Enrol(r.Life.Alive, f.name(), 0) // or else it expires
	}
}

// A janitor discards the commands whose tasks ended while no attempt on this machine followed them.
// Each manager has one.
type janitor struct {
	*runner.Runner
	// foreign holds the commands of other stores, so that this one is asked about each only once.
	foreign map[files]bool
}

func (j *janitor) sweep() {
	dir := home()
	entries, _ := os.ReadDir(dir) // there is none until a command has run
	foreign := map[files]bool{}
	for _, entry := range entries {
		if f := files(filepath.Join(dir, entry.Name())); strings.HasPrefix(entry.Name(), filesPrefix) && j.visit(f) {
			foreign[f] = true
		}
	}
	j.foreign = foreign
}

// visit discards a command if its time has come, and reports whether it is known to be another store's.
func (j *janitor) visit(f files) (foreign bool) {
	info, err := f.stat()
	if err != nil {
		return false
	}
	data, err := os.ReadFile(f.path(labelFile))
	if err != nil && !isGone(err) {
		return false
	}
	var l label
	labelled := json.Unmarshal(data, &l) == nil // or else it is being made, or its maker died
	if foreign = j.foreign[f]; labelled && !foreign {
		if j.Attempt(l.Task) != nil {
			return false
		}
		var over bool
		if over, foreign = j.ask(f, l.Task); over {
			discard(j.Repo, f)
		}
	}
	if (foreign || !labelled) && time.Since(info.ModTime()) > l.RunTime+margin {
		f.remove()
	}
	return foreign
}

// ask finds out about a command's task. It says neither while the store is down.
func (j *janitor) ask(f files, id string) (over, foreign bool) {
	ctx := j.Life.Alive
	t, err := j.Repo.LoadAny(ctx, id)
	if !errors.Is(err, driver.ErrNotFound) {
		return err == nil && t.Ended(), false
	}
	deleted, err := j.Repo.Enrolled(ctx, f.name()) // servers on different stores may share a directory
	return deleted, err == nil && !deleted
}
