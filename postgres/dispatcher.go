package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
)

const (
	// tick is how soon a worker notices new tools, and the first pause of a task that it declines.
	tick            = 250 * time.Millisecond
	maxDeclinePause = 4 * time.Second
	// choreTimeout gives up on a server that has vanished, which TCP alone takes many minutes to do.
	choreTimeout = 10 * time.Second
	// stopTimeout bounds each thing that a worker does for others as it stops.
	stopTimeout = time.Second
	// A worker renews its row every so many leases, and is forgotten after so many.
	leasesPerRenewal, leasesToExpiry = 6, 15
	// turnSlack is how far a worker's turn may be from the one in its row.
	turnSlack = 8
)

// A dispatcher runs a River client for one worker. River fetches jobs whenever the worker has
// room, and the dispatcher does what River leaves to its leader, which would be too slow and
// cost an idle database more: it offers lost tasks again, and has a sweeper delete old jobs.
type dispatcher struct {
	*queue
	worker  driver.Worker
	name    string
	pool    *pgxpool.Pool
	sweeper *sweeper
	// slots bounds the calls of Run. River does that too, but only for one client.
	slots   async.Semaphore
	clients sync.WaitGroup
	// turn is that of the last job.
	turn atomic.Int64

	// These belong to the goroutine of Dispatch.
	setup      riverSetup
	toolKeys   []pgtype.UUID
	stopClient context.CancelFunc
	// passedBefore is what passed was at the last look for lost jobs.
	passedBefore, publishedTurn int64
	looked, renewed             time.Time

	mu sync.Mutex // guards the rest
	// passed is the highest turn since the last look.
	passed int64
	// wasFull is set if all slots have been in use since the last look.
	wasFull  bool
	declined []declinedJob
}

type declinedJob struct {
	*river.Job[anyToolArgs]
	until time.Time
}

// Dispatch implements [driver.Store].
func (q *queue) Dispatch(ctx context.Context, w driver.Worker) error {
	w.Concurrency = min(w.Concurrency, river.QueueNumWorkersMax)
	pool, err := q.riverPool()
	if err != nil {
		return failure("starting River", err)
	}
	defer func() { go pool.Close() }() // it waits up to 15 s for a server that has vanished
	client, err := q.client(pool)
	if err != nil {
		return failure("starting River", err)
	}
	d := &dispatcher{
		queue: q, worker: w, name: rand.Text(), pool: pool, sweeper: &sweeper{db: q.db, pool: pool, client: client},
		slots: make(async.Semaphore, w.Concurrency), stopClient: func() {},
	}
	for ; ctx.Err() == nil; async.Sleep(ctx, min(tick, w.Lease/4), nil) {
		chores, cancel := context.WithTimeout(ctx, choreTimeout)
		err := errors.Join(d.keepClient(ctx, chores), d.offerDeclined(chores, time.Now()), d.offerLost(chores),
			d.publish(chores), d.sweeper.sweepIfDue(chores))
		cancel()
		if err != nil && ctx.Err() == nil {
			q.db.warn("cannot look after the queue", q.db.followPrimary(err))
		}
	}
	d.stop(context.WithoutCancel(ctx))
	return ctx.Err()
}

// work hands a job to the worker. Whatever comes of it, the job is then done with.
func (d *dispatcher) work(ctx context.Context, job *river.Job[anyToolArgs]) {
	if !d.slots.TryTake() {
		// The slots are in use by an earlier client, so another worker should have the task.
		// Waiting here keeps River from fetching another job in its place.
		d.finish(job, true)
		if !d.slots.TakeUnless(ctx) {
			return
		}
	}
	defer d.slots.Release()
	turn := job.ScheduledAt.UnixMicro()
	d.turn.Store(turn)
	d.mu.Lock()
	d.passed, d.wasFull = max(d.passed, turn), d.wasFull || d.full()
	d.mu.Unlock()
	taken := false
	defer func() { d.finish(job, !taken) }() // even if Run panics, which River recovers from
	taken = ctx.Err() == nil && d.worker.Run(job.Args.ID)
}

func (d *dispatcher) full() bool { return len(d.slots) == cap(d.slots) }

func (d *dispatcher) finish(job *river.Job[anyToolArgs], declined bool) {
	d.sweeper.jobFinished()
	if declined {
		pause := min(tick<<min(job.Args.Offers, 10)/2-tick, maxDeclinePause)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.declined = append(d.declined, declinedJob{job, time.Now().Add(pause)})
	}
}

// offerDeclined offers again the declined tasks whose pause is over at a time. If that fails, offerLost finds them.
func (d *dispatcher) offerDeclined(ctx context.Context, now time.Time) error {
	var ids []string
	var riverIDs []int64
	d.mu.Lock()
	d.declined = slices.DeleteFunc(d.declined, func(job declinedJob) bool {
		if job.until.After(now) {
			return false
		}
		ids, riverIDs = append(ids, job.Args.ID), append(riverIDs, job.ID)
		return true
	})
	d.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	return d.offerAgain(ctx, `id = ANY ($2) AND namespace = $1 AND job_id = ANY ($3)`, d.worker.Namespace, ids, riverIDs)
}

// offerLost looks twice in a lease for tasks whose jobs River will never hand out, as when a
// worker died with one. Such a task has been passed over: since it was offered, this worker has had
// room all along or been given a later turn, and half a lease later still nobody has claimed it.
func (d *dispatcher) offerLost(ctx context.Context) error {
	if time.Since(d.looked) < d.worker.Lease/2 || len(d.setup.tools) == 0 {
		return nil
	}
	passed := d.passedBefore
	d.mu.Lock()
	d.passedBefore = d.passed
	if !d.wasFull && !d.looked.IsZero() {
		d.passedBefore = math.MaxInt64
	}
	d.looked, d.passed, d.wasFull = time.Now(), 0, d.full()
	d.mu.Unlock()
	return d.offerAgain(ctx, `tool_key = ANY ($1) AND turn < $2 AND offered_at < now() - $3::interval`, d.toolKeys, passed, d.worker.Lease)
}

// publish writes the worker's row, if that is due or its turn has moved on.
func (d *dispatcher) publish(ctx context.Context) error {
	turn := d.turn.Load()
	due := time.Since(d.renewed) > leasesPerRenewal*d.worker.Lease
	if len(d.toolKeys) == 0 || !due && max(turn-d.publishedTurn, d.publishedTurn-turn) < turnSlack {
		return nil
	}
	err := d.db.exec(ctx, `INSERT INTO mcptasks.workers (name, namespace_key, tool_keys, turn, expires_at)
		VALUES ($1, $2, $3, $4, now() + $5::interval)
		ON CONFLICT (name) DO UPDATE SET tool_keys = excluded.tool_keys, turn = excluded.turn, expires_at = excluded.expires_at`,
		d.name, key(d.worker.Namespace), d.toolKeys, turn, leasesToExpiry*d.worker.Lease)
	if err != nil {
		return err
	}
	d.publishedTurn = turn
	if due {
		d.renewed = time.Now()
		return d.sweeper.sweepAfterOthers(ctx, d.worker.Namespace, !d.full())
	}
	return nil
}

// stop waits for Run to return, and meanwhile gives other workers what this one has declined.
func (d *dispatcher) stop(ctx context.Context) {
	briefly := func(f func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, stopTimeout)
		defer cancel()
		_ = f(ctx) // whatever is left undone, other workers do later
	}
	briefly(func(ctx context.Context) error { // or new tasks would be given turns that only this worker has reached
		return d.db.exec(ctx, `UPDATE mcptasks.workers SET tool_keys = '{}' WHERE name = $1`, d.name)
	})
	running, stopped := context.WithCancel(ctx)
	go func() {
		defer stopped()
		for range cap(d.slots) {
			d.slots.Take()
		}
		time.AfterFunc(stopTimeout, stopped) // in an outage, River goes on until its pool is closed
		d.clients.Wait()
	}()
	for more := true; more; {
		more = async.Sleep(running, tick, nil)
		briefly(func(ctx context.Context) error { return d.offerDeclined(ctx, time.Now().Add(maxDeclinePause)) })
	}
	if len(d.toolKeys) > 0 {
		briefly(d.sweeper.sweep)
	}
}
