package runner

import (
	"errors"
	"sync"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A granter gives each free place of a tool to the task that the store says is next in line.
// It has a goroutine for each tool that has needed one.
type granter struct {
	*Runner

	mu    sync.Mutex
	lines map[string]*line // by tool
}

// A line is woken at once for this process's changes, and after a head start for those of others.
type line struct{ now, soon async.Wakeup }

func (g *granter) changed(n repo.News) {
	if n.Place == driver.PlaceTaken || n.Phase == driver.PhaseHeld || n.Phase == driver.PhaseQueued {
		return
	}
	if l := g.lineOf(n.Tool, n.Place == driver.PlaceWanted); l != nil && n.Task != nil {
		l.now.Raise()
	} else if l != nil {
		l.soon.Raise()
	}
}

// lineOf returns nil for a tool that this process lacks, or that no task seems to want a place of.
func (g *granter) lineOf(name string, wanted bool) *line {
	tool, policy := g.config.Tools.Find(name)
	if tool == nil || !wanted && policy.Limit == (task.PlaceLimit{}) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lines[name] == nil {
		l := &line{now: async.NewWakeup(), soon: async.NewWakeup()}
		lazymap.Put(&g.lines, name, l)
		g.Life.Loops.Go(func() { g.serve(name, l) })
	}
	return g.lines[name]
}

func (g *granter) serve(tool string, l *line) {
	for ctx := g.Life.Accepting; ; {
		select {
		case <-l.now:
		case <-l.soon:
			async.Sleep(ctx, headStart, l.now)
		case <-ctx.Done():
			return
		}
		for more := true; more && ctx.Err() == nil; {
			more, _ = repo.Retry(ctx, func() (bool, error) { return g.grant(tool) })
		}
	}
}

// grant hands out one place, and reports whether there may be more to do.
func (g *granter) grant(tool string) (more bool, _ error) {
	_, policy := g.config.Tools.Find(tool)
	id, err := g.Repo.NextInLine(g.Life.Accepting, tool, policy.Limit.Quota().PerOwner)
	if id == "" {
		return false, err
	}
	_, err = g.Repo.Update(g.Life.Alive, id, task.TakePlace(policy.Limit))
	return !errors.Is(err, driver.ErrLimit) && !errors.Is(err, task.ErrUnavailable), err
}
