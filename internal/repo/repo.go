// Package repo is the engine's only way to the store.
//
// A [Repo] turns records into tasks and back, which includes encryption, and applies edits to
// them. It bounds each call in time, and turns the store's own errors into a line in the log and
// [task.ErrUnavailable]. It also keeps the one clock by which all stored times are made and compared,
// which is the store's.
//
// Calls go down through it, and news comes back up: each change to a task, made here or by
// another process, goes to the functions given to [Repo.Subscribe] and wakes those who
// [Repo.Watch] that task.
package repo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

const (
	// Timeout bounds one call of the store.
	Timeout = 10 * time.Second
	// DoubtTime is how long a write that may or may not have landed is followed up.
	DoubtTime = time.Minute
)

// A Repo may be used concurrently.
type Repo struct {
	Monitor *monitor.Monitor
	Life    *async.Lifetime
	// Process names this manager to others, and in its tasks' histories.
	Process   string
	Namespace string

	store driver.Store
	vault vault

	// Each of these parts has a file, with the methods that it adds.
	clock
	bus
	sharedReads

	// LargeReads bounds the reads of large journals, which a restart brings all at once.
	LargeReads async.Semaphore
}

// New returns the repository of one namespace of a store. The first of the keys, if any, encrypts.
func New(store driver.Store, namespace string, keys [][]byte, m *monitor.Monitor) *Repo {
	host, _ := os.Hostname() // it is only for people to read
	r := &Repo{
		Monitor: m, Life: async.NewLifetime(), store: store, Namespace: namespace,
		Process: fmt.Sprintf("%s:%d:%s", host, os.Getpid(), strings.ToLower(rand.Text()[:6])),
		vault:   newVault(keys), LargeReads: make(async.Semaphore, 4),
	}
	r.sharedReads = sharedReads{repo: r}
	r.Subscribe(func(n News) { count(m, n) }, r.outdateReads) // before the watchers, whose reads must not be stale
	return r
}

// callStore makes one call of the store, which action names for the log and for metrics.
func callStore[T any](ctx context.Context, r *Repo, action string, timeout time.Duration, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, task.ErrUnavailable)
	defer cancel()
	began := time.Now()
	value, err := f(ctx)
	err = r.LogAndMask(ctx, action, err)
	failed := errors.Is(err, task.ErrUnavailable)
	r.Monitor.Measure(monitor.Measurement{Kind: monitor.Store, Detail: action, Duration: time.Since(began), Failed: failed})
	return value, err
}

// do is callStore for one that returns only an error.
func (r *Repo) do(ctx context.Context, action string, timeout time.Duration, f func(context.Context) error) error {
	_, err := callStore(ctx, r, action, timeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, f(ctx) })
	return err
}

// LogAndMask passes on the errors of the store's contract. It logs any other, which may hold
// secrets, and returns [task.ErrUnavailable] in its place.
func (r *Repo) LogAndMask(ctx context.Context, action string, err error) error {
	switch {
	case err == nil, task.IsAny(err, driver.ErrNotFound, driver.ErrLimit, driver.ErrExists, driver.ErrNotHeld):
		return err
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), task.ErrUnavailable):
		return ctx.Err()
	}
	r.Monitor.StoreErrors.Add(1)
	if errors.Is(err, errMissingKey) {
		r.warnOfMissingKey()
		return errMissingKey
	}
	r.Monitor.Logger.ErrorContext(ctx, "mcptasks: the store failed", "action", action, "error", err)
	return task.ErrUnavailable
}

func (r *Repo) warnOfMissingKey() {
	r.Monitor.WarnOnce(errMissingKey.Error() + "; add that key to WithEncryption")
}

// Retry calls f until the store does not fail it or ctx ends, at least once.
func Retry[T any](ctx context.Context, f func() (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		value, err := f()
		if !errors.Is(err, task.ErrUnavailable) || errors.Is(err, errMissingKey) || !async.Sleep(ctx, async.Backoff(failures), nil) {
			return value, err
		}
	}
}

// SetClock asks the store for its time, unless a write has told it within maxAge.
func (r *Repo) SetClock(ctx context.Context, maxAge time.Duration) {
	if asked := time.Now(); r.clockAge() >= maxAge {
		if now, err := callStore(ctx, r, "tell the time", Timeout, r.store.Now); err == nil {
			r.learnTime(now, asked)
		}
	}
}

// Create stores a new task. If another has its ID or its key, it returns that and [driver.ErrExists].
func (r *Repo) Create(ctx context.Context, t *task.Task, journal [][]byte, quota driver.Quota) (*task.Task, error) {
	t.Namespace = r.Namespace
	event := r.expectEvent(t.ID, 1)
	defer event.drop()
	asked := time.Now()
	timeout := Timeout + time.Duration(t.JournalBytes>>20)*time.Second/2 // a rerun brings a whole journal
	rec, err := callStore(ctx, r, "create a task", timeout, func(ctx context.Context) (driver.Record, error) {
		return r.store.Create(ctx, r.vault.record(t), r.vault.sealAll(&t.Record, "journal", journal), quota)
	})
	if errors.Is(err, driver.ErrExists) {
		other := r.vault.task(rec)
		return other, cmp.Or(r.LogAndMask(ctx, "read a task", other.Locked), err)
	} else if err != nil {
		return nil, err
	}
	r.learnTime(rec.CreatedAt, asked)
	created := r.vault.task(rec)
	event.announce(News{created.Change(), created, Created})
	return created, nil
}

// Load returns a task with its outcome.
func (r *Repo) Load(ctx context.Context, id string) (*task.Task, error) {
	t, err := r.LoadAny(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case t.Locked != nil:
		return nil, r.LogAndMask(ctx, "read a task", t.Locked)
	case t.Cleanup.Deleted:
		return nil, driver.ErrNotFound
	}
	return t, nil
}

// LoadAny is like Load, but also returns a task that is locked or deleted.
func (r *Repo) LoadAny(ctx context.Context, id string) (*task.Task, error) {
	if !wire.IsTaskID(id) {
		return nil, driver.ErrNotFound
	}
	rec, err := callStore(ctx, r, "read a task", Timeout, func(ctx context.Context) (driver.Record, error) {
		return r.store.Get(ctx, r.Namespace, id)
	})
	if err != nil {
		return nil, err
	}
	return r.vault.task(rec), nil
}

// Update applies an edit to a task, and returns the task as that left it, without an outcome
// that it had before. An error of the edit comes back as it is, with the task as it was. After
// any other error the task is empty.
func (r *Repo) Update(ctx context.Context, id string, edit task.Edit) (*task.Task, error) {
	if !wire.IsTaskID(id) {
		return &task.Task{}, driver.ErrNotFound
	}
	u := update{repo: r, edit: edit, asked: time.Now()}
	defer func() { u.expected.drop() }()
	err := r.do(ctx, "change a task", Timeout, func(ctx context.Context) error {
		_, err := r.store.Update(ctx, r.Namespace, id, u.apply)
		if u.refusal != nil && errors.Is(err, u.refusal) && !errors.Is(err, u.task.Locked) {
			return nil
		}
		u.refusal = nil
		return err
	})
	switch {
	case err != nil:
		if u.event == Ended && !errors.Is(err, driver.ErrLimit) {
			r.Life.Writes.Go(func() { r.announceIfWritten(u.task) })
		}
		return &task.Task{}, err
	case u.expected != nil:
		u.expected.announce(News{u.task.Change(), u.task, u.event})
	default: // even a refusal may bring news whose notification was lost
		r.Publish(u.task)
	}
	return u.task, u.refusal
}

// An update is one call of [Repo.Update]. Its last four fields are from the store's last call of apply.
type update struct {
	repo  *Repo
	edit  task.Edit
	asked time.Time

	task     *task.Task
	refusal  error
	event    Event
	expected *expectedEvent
}

func (u *update) apply(e *driver.Edit) error {
	r, before := u.repo, e.Record
	r.learnTime(e.Now, u.asked)
	u.expected.drop()
	d := task.Draft{Task: *r.vault.task(before), Now: e.Now}
	if u.refusal, u.event, u.expected = u.edit.Apply(&d), "", nil; u.refusal != nil {
		u.task = r.vault.task(before)
		return u.refusal
	}
	e.Record, e.Append = r.vault.record(&d.Task), r.vault.sealAll(&before, "journal", d.Append)
	e.ClearJournal, e.Places, e.Quiet = d.ClearJournal, d.Places, d.Quiet
	d.Version++
	if u.task, u.event = &d.Task, eventOf(&before, &d.Record); u.event != "" {
		u.expected = r.expectEvent(d.ID, d.Version)
	}
	return nil
}

// announceIfWritten announces an ending that the store wrote though it reported a failure.
func (r *Repo) announceIfWritten(ended *task.Task) {
	ctx, cancel := context.WithTimeout(r.Life.Accepting, DoubtTime)
	defer cancel()
	t, err := Retry(ctx, func() (*task.Task, error) { return r.Load(r.Life.Alive, ended.ID) })
	if err == nil && t.Stage == ended.Stage && t.UpdatedAt.Equal(ended.UpdatedAt) {
		r.expectEvent(t.ID, t.Version).announce(News{t.Change(), t, Ended})
	}
}

// UpdatePatiently is Update, tried again while the store fails, until ctx ends. That cuts no try short.
func (r *Repo) UpdatePatiently(ctx context.Context, id string, edit task.Edit) (*task.Task, error) {
	return Retry(ctx, func() (*task.Task, error) { return r.Update(r.Life.Alive, id, edit) })
}

// UpdateEventually makes a change that no client would ask for again. If the store fails, it keeps
// trying in the background.
func (r *Repo) UpdateEventually(id string, edit task.Edit) {
	if _, err := r.Update(context.Background(), id, edit); !errors.Is(err, task.ErrUnavailable) || r.Life.Stopping() {
		return
	}
	r.Life.Writes.Go(func() {
		ctx, cancel := context.WithTimeout(r.Life.Accepting, DoubtTime)
		defer cancel()
		_, _ = r.UpdatePatiently(ctx, id, edit)
	})
}

// Find yields all tasks that match q, reading q.Limit at a time. They have no outcomes, and
// include those that are locked or deleted.
func (r *Repo) Find(ctx context.Context, q driver.Query) iter.Seq2[*task.Task, error] {
	q.Namespace = r.Namespace
	return func(yield func(*task.Task, error) bool) {
		for q := q; ; {
			page, err := callStore(ctx, r, "list tasks", Timeout, func(ctx context.Context) ([]driver.Record, error) { return r.store.Find(ctx, q) })
			if err != nil {
				yield(nil, err)
				return
			}
			for _, rec := range page {
				t := r.vault.task(rec)
				if errors.Is(t.Locked, errMissingKey) {
					r.warnOfMissingKey()
				}
				if !yield(t, nil) {
					return
				}
				q.AfterCreatedAt, q.AfterID = t.CreatedAt, t.ID
			}
			if len(page) < q.Limit {
				return
			}
		}
	}
}

// List returns the first n tasks that match q and have not been deleted.
func (r *Repo) List(ctx context.Context, q driver.Query, n int) (found []*task.Task, _ error) {
	q.Limit = min(n, 1000)
	for t, err := range r.Find(ctx, q) {
		if err != nil {
			return nil, err
		}
		if !t.Cleanup.Deleted {
			found = append(found, t)
		}
		if len(found) == n {
			break
		}
	}
	return found, nil
}

// Renew extends leases, and returns those that are still held.
func (r *Repo) Renew(ctx context.Context, held []driver.Lease, lease, timeout time.Duration) ([]driver.Lease, error) {
	renewed, err := callStore(ctx, r, "renew leases", timeout, func(ctx context.Context) ([]driver.Lease, error) {
		return r.store.Renew(ctx, r.Namespace, held, lease)
	})
	for _, l := range renewed { // the version reveals an answer whose notification was lost
		r.publish(News{Change: driver.Change{ID: l.ID, Phase: driver.PhaseHeld, Epoch: l.Epoch, Version: l.Version}})
	}
	return renewed, err
}

// Purge deletes some expired tasks, and reports whether more may be left.
func (r *Repo) Purge(ctx context.Context) (more bool, err error) {
	const batch = 1000
	n, err := callStore(ctx, r, "purge tasks", Timeout, func(ctx context.Context) (int, error) { return r.store.Purge(ctx, batch) })
	return n == batch, err
}

// Erase deletes ended tasks now.
func (r *Repo) Erase(ctx context.Context, ids ...string) error {
	return r.do(ctx, "erase tasks", time.Minute, func(ctx context.Context) error { return r.store.Erase(ctx, r.Namespace, ids) })
}

// Counts returns how many tasks there are of each tool in each stage.
func (r *Repo) Counts(ctx context.Context) ([]driver.Count, error) {
	return callStore(ctx, r, "count tasks", Timeout, func(ctx context.Context) ([]driver.Count, error) {
		return r.store.Counts(ctx, r.Namespace)
	})
}

// Endings returns how many ended in each minute since a time.
func (r *Repo) Endings(ctx context.Context, since time.Time) ([]driver.Count, error) {
	return callStore(ctx, r, "count tasks", Timeout, func(ctx context.Context) ([]driver.Count, error) {
		return r.store.Endings(ctx, r.Namespace, since)
	})
}

// Usage returns about how many bytes an owner's tasks take.
func (r *Repo) Usage(ctx context.Context, owner string) (int64, error) {
	return callStore(ctx, r, "measure an owner's tasks", Timeout, func(ctx context.Context) (int64, error) {
		return r.store.Usage(ctx, r.Namespace, owner)
	})
}

// NextInLine returns the ID of the task that should take a place of its tool next, or "".
func (r *Repo) NextInLine(ctx context.Context, tool string, perOwner int) (string, error) {
	return callStore(ctx, r, "find the next in line", Timeout, func(ctx context.Context) (string, error) {
		return r.store.NextInLine(ctx, r.Namespace, tool, perOwner)
	})
}

// Listen passes on the changes of every process, until ctx ends or the store fails.
func (r *Repo) Listen(ctx context.Context) error {
	return r.store.Watch(ctx, r.Namespace, func(c driver.Change) { r.publish(News{Change: c}) })
}

// Dispatch is [driver.Store.Dispatch]. Like Listen it lasts, so its caller deals with its error.
func (r *Repo) Dispatch(ctx context.Context, w driver.Worker) error { return r.store.Dispatch(ctx, w) }

// Durable reports whether tasks outlast the process.
func (r *Repo) Durable() bool { return r.store.Durable() }

// Announce tells other processes which tools this one can run, for a time.
func (r *Repo) Announce(ctx context.Context, tools []string, ttl time.Duration) error {
	return r.do(ctx, "announce this process", Timeout, func(ctx context.Context) error {
		return r.store.Announce(ctx, r.Namespace, driver.Process{Name: r.Process, Tools: tools}, ttl)
	})
}

// Processes returns those that have announced themselves.
func (r *Repo) Processes(ctx context.Context) ([]driver.Process, error) {
	return callStore(ctx, r, "list processes", Timeout, func(ctx context.Context) ([]driver.Process, error) {
		return r.store.Processes(ctx, r.Namespace)
	})
}

// TasksDieHere reports whether the tasks would go with this manager: they are in memory, and no other uses them.
func (r *Repo) TasksDieHere() bool {
	if r.store.Durable() {
		return false
	}
	processes, _ := r.Processes(context.Background()) // to be wrong this way only makes a shutdown wait
	return !slices.ContainsFunc(processes, func(p driver.Process) bool { return p.Name != r.Process })
}
