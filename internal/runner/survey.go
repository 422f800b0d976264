package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A survey looks at how many tasks each tool has in each stage, and sees to those that are held
// back. It is one cheap question when none is.
//
// Processes tell each other their tools only while tasks are queued. A task whose tool none has
// is stranded: it leaves the queue, and its status says why, until a process with the tool rescues it.
type survey struct {
	*Runner
	woken     async.Wakeup
	announced bool
}

func (s *survey) changed(n repo.News) {
	if n.Stage == driver.StageStranded || n.Stage == driver.StageSuspect {
		s.woken.Raise()
	}
}

func (s *survey) run() {
	ctx := s.Life.Accepting
	for ctx.Err() == nil {
		began, tools, period := time.Now(), s.runnable(), s.Term.Base
		if s.look(ctx, tools) {
			period /= 2
		}
		async.Sleep(ctx, max(min(4*time.Since(began), period), headStart), nil) // so that a burst of news brings one look
		for len(s.woken) == 0 && time.Since(began) < period && slices.Equal(tools, s.runnable()) && ctx.Err() == nil {
			select {
			case <-s.woken:
				period = 0
			case <-time.After(s.tick):
			case <-ctx.Done():
			}
		}
	}
	if !s.Repo.Durable() { // other managers ask whether this one is there; see Repo.TasksDieHere
		<-s.Life.Alive.Done()
	}
	if s.announced {
		async.Briefly(func(ctx context.Context) error { return s.Repo.Announce(ctx, nil, 0) })
	}
}

func (s *survey) announce(ctx context.Context) {
	s.announced = s.Repo.Announce(ctx, s.runnable(), 3*s.Term.Length()) == nil || s.announced
}

// look reports whether tasks are queued, or may be.
func (s *survey) look(ctx context.Context, tools []string) (queued bool) {
	select {
	case <-s.woken:
	default:
	}
	s.Repo.SetClock(ctx, time.Minute)
	counts, err := s.Repo.Counts(ctx)
	queued = err != nil || slices.ContainsFunc(counts, func(c driver.Count) bool { return c.Stage == driver.StageQueued })
	if queued && err == nil || !s.Repo.Durable() {
		s.announce(ctx)
	}
	patience := s.Term.Base + s.Term.Base/10 // every process looks, and so announces itself, once a lease
	others := sync.OnceValues(func() ([]driver.Process, error) { return s.Repo.Processes(ctx) })
	for _, c := range counts {
		has := func(p driver.Process) bool { return slices.Contains(p.Tools, c.Tool) }
		_, here := slices.BinarySearch(tools, c.Tool)
		switch {
		case c.Stage == driver.StageStranded && here:
			s.edit(ctx, c, task.Rescue)
		case c.Stage == driver.StageSuspect && here:
			s.each(ctx, c, s.probation.addTask)
		case c.Stage != driver.StageQueued:
		case here:
			s.granter.changed(repo.News{Change: driver.Change{Tool: c.Tool, Place: driver.PlaceWanted}}) // in case news was lost
		default:
			if processes, err := others(); err == nil && !slices.ContainsFunc(processes, has) && s.edit(ctx, c, task.Strand(patience)) {
				s.Monitor.WarnOnce(fmt.Sprintf("tasks of the tool %q are queued, and no process has taken them; "+
					"if it was renamed, give the new tool mcptasks.FormerNames, and see that not all processes have WithWorkers(0)", c.Tool))
			}
		}
	}
	return queued
}

// each calls f for the tasks that c counts, if they can be read.
func (s *survey) each(ctx context.Context, c driver.Count, f func(*task.Task)) {
	for t, err := range s.Repo.Find(ctx, driver.Query{Tool: c.Tool, Stages: []driver.Stage{c.Stage}, Limit: pageSize}) {
		if err == nil && t.Locked == nil {
			f(t)
		}
	}
}

// edit applies a transition to those of the tasks that it would change, and reports whether it changed any.
func (s *survey) edit(ctx context.Context, c driver.Count, change task.Transition) bool {
	var ids []string
	s.each(ctx, c, func(t *task.Task) {
		if change.Apply(&task.Draft{Task: *t, Now: s.Repo.Now()}) == nil {
			ids = append(ids, t.ID)
		}
	})
	var changed atomic.Bool
	async.Each(ctx, ids, writesAtOnce/8, func(id string) {
		if _, err := s.Repo.Update(s.Life.Alive, id, change); err == nil { // or else the next look does
			changed.Store(true)
		}
	})
	return changed.Load()
}
