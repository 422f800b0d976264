package admin

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
)

// cleanupWait is how long a deletion waits for the end functions that it causes.
const cleanupWait = 2 * time.Second

// A deletion cancels and erases tasks. But it only hides one that is still owed its end function
// or has a place: to erase that would leave its outside job running.
type deletion struct{ Admin }

func (d deletion) run(ctx context.Context, ids ...string) error {
	var (
		mu       sync.Mutex
		erasable []string
		failure  error
	)
	until := time.Now().Add(cleanupWait)
	async.Each(ctx, ids, 64, func(id string) {
		hidden, err := d.end(ctx, id, until)
		mu.Lock()
		defer mu.Unlock()
		failure = cmp.Or(failure, err)
		if err == nil && !hidden {
			erasable = append(erasable, id)
		}
	})
	return cmp.Or(d.Repo.Erase(ctx, erasable...), failure, ctx.Err())
}

// end ends a task if it has not, and gives it until a time to be clean.
func (d deletion) end(ctx context.Context, id string, until time.Time) (hidden bool, err error) {
	locked := false // then nobody could run its end function
	t, err := d.Repo.Update(ctx, id, task.EditFunc(func(draft *task.Draft) error {
		locked = draft.Locked != nil
		return task.Cancel("server")(draft)
	}))
	err = task.Except(err, task.ErrEnded)
	for looks := 0; err == nil && !locked && !t.Clean() && time.Now().Before(until); looks++ {
		async.Sleep(ctx, async.Pause(time.Millisecond, 100*time.Millisecond, looks), nil)
		t, err = d.Repo.Update(ctx, id, task.EditFunc(func(*task.Draft) error { return task.ErrUnchanged })) // a read without the outcome
		err = task.Except(err, task.ErrUnchanged)
	}
	if err == nil && !locked && !t.Clean() {
		_, err = d.Repo.Update(ctx, id, task.Amendment(task.Hide))
		hidden = err == nil
	}
	return hidden, task.Except(err, driver.ErrNotFound, task.ErrUnchanged)
}

// scrub removes every trace of the tasks that have expired or been deleted.
func (d deletion) scrub(ctx context.Context) (err error) {
	for more := true; more; {
		if more, err = d.Repo.Purge(ctx); err != nil {
			return err
		}
	}
	return d.Repo.Erase(ctx)
}
