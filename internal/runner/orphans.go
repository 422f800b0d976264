package runner

import (
	"context"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
)

// orphans cancels the joinable tasks whose callers left without their IDs and have not come back.
// The process that a caller left sets a timer. In case that one dies, the time is in the task too,
// and every process that has the tool looks for it.
type orphans struct{ *Runner }

// orphanSlack keeps the store from saying "not yet".
const orphanSlack = 250 * time.Millisecond

// pausePerRow holds the search for orphans to five rows a second.
const pausePerRow = time.Second / 5

// Orphan notes that a caller has left a joinable task. Maker marks the caller that made the task and
// was to get a handle at once. Such a task is stored as if its ID had been given.
func (r *Runner) Orphan(id string, maker bool) {
	r.Repo.UpdateEventually(id, task.NoteCallers(func(c *task.Callers, now time.Time) {
		if c.IDNotGiven || maker && !c.Joined {
			c.IDNotGiven, c.CancelAt = true, now.Add(task.OrphanTime)
		}
	}))
	time.AfterFunc(task.OrphanTime+orphanSlack, func() { orphans{r}.cancel(id) })
}

func (o orphans) cancel(id string) {
	if !o.Life.Stopping() {
		_, _ = o.Repo.Update(o.Life.Accepting, id, task.Transition(task.CancelOrphan)) // or else a look finds it
	}
}

// run looks twice in each OrphanTime, so it learns of every orphan before that is due. But with
// many tasks it looks more seldom, so that parked ones cost little.
func (o orphans) run() {
	for ctx := o.Life.Accepting; ctx.Err() == nil; {
		began := o.Repo.Now()
		found, rows := o.look(ctx)
		next := began.Add(max(task.OrphanTime/2, time.Duration(rows)*pausePerRow))
		for _, t := range found {
			if t.CancelAt.Before(next) && async.Sleep(ctx, o.Repo.Until(t.CancelAt)+orphanSlack, nil) {
				o.cancel(t.ID)
			}
		}
		async.Sleep(ctx, o.Repo.Until(next), nil)
	}
}

// look returns the orphans, the soonest due first, and how many tasks it read.
func (o orphans) look(ctx context.Context) (found []*task.Task, rows int) {
	for _, tool := range o.config.Tools.named(func(p *Policy) bool { return p.Joins }) {
		for t, err := range o.Repo.Find(ctx, driver.Query{Tool: tool, Stages: task.UnfinishedStages, Limit: pageSize}) {
			rows++
			if err == nil && !t.CancelAt.IsZero() {
				found = append(found, t)
			}
		}
	}
	slices.SortFunc(found, func(a, b *task.Task) int { return a.CancelAt.Compare(b.CancelAt) })
	return found, rows
}
