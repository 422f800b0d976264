package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
)

const (
	// tick is how soon a worker notices new tools, and the first pause of a task that it declines.
	tick            = 250 * time.Millisecond
	maxDeclinePause = 4 * time.Second
	// These are how often River asks for jobs when it hears of them anyway, when
	// it should but does not, and when it has been told not to listen.
	listeningPoll, deafPoll, poolerPoll = 10 * time.Second, time.Second, 50 * time.Millisecond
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
// cost an idle database more: it offers lost tasks again, and deletes jobs that are done with.
type dispatcher struct {
	*queue
	worker driver.Worker
	name   string
	pool   *pgxpool.Pool
	// slots bounds the calls of Run. River does that too, but only for one client.
	slots   async.Semaphore
	clients sync.WaitGroup

	// These belong to the goroutine of Dispatch.
	setup      riverSetup
	toolKeys   []pgtype.UUID
	stopClient context.CancelFunc
	// passedBefore is what passed was at the last look for lost jobs.
	passedBefore, publishedTurn int64
	looked, renewed, swept      time.Time

	mu sync.Mutex // guards the rest
	// turn is that of the last job, and passed the highest since the last look.
	turn, passed int64
	// wasFull is set if all slots have been in use since the last look.
	wasFull  bool
	worked   time.Time
	declined []declinedJob
}

// A riverSetup is what a River client cannot change while it runs.
type riverSetup struct {
	tools       []string
	poll        time.Duration
	reconnected int64
}

type declinedJob struct {
	*river.Job[taskArgs]
	until time.Time
}

// Dispatch implements [driver.Store].
func (q *queue) Dispatch(ctx context.Context, w driver.Worker) error {
	w.Concurrency = min(w.Concurrency, river.QueueNumWorkersMax)
	pool, err := q.riverPool()
	if err != nil {
		return failure("starting River", err)
	}
	d := &dispatcher{queue: q, worker: w, name: rand.Text(), pool: pool, slots: make(async.Semaphore, w.Concurrency), stopClient: func() {}}
	for ; ctx.Err() == nil; async.Sleep(ctx, min(tick, w.Lease/4), nil) {
		chores, cancel := context.WithTimeout(ctx, choreTimeout)
		err := errors.Join(d.keepClient(ctx, chores), d.offerDeclined(chores, time.Now()), d.offerLost(chores), d.publish(chores), d.sweep(chores))
		cancel()
		if err != nil && ctx.Err() == nil {
			q.db.warn("cannot look after the queue", q.db.followPrimary(err))
		}
	}
	d.stop(context.WithoutCancel(ctx))
	return ctx.Err()
}

// riverPool returns a small pool with the settings of the application's. River's connections
// need settings of their own, and closing its pool is the one way to end its retries.
func (q *queue) riverPool() (*pgxpool.Pool, error) {
	config := q.db.pool.Config()
	config.MinConns, config.MinIdleConns, config.MaxConns, config.MaxConnIdleTime = 0, 0, 3, 3*listeningPoll
	config.ConnConfig.OnNotification = nil
	if !q.listener.disabled { // a pooler would refuse these, or pass them on to others
		if q.db.strict {
			config.ConnConfig.RuntimeParams["default_transaction_isolation"] = "read committed"
		}
		applications := config.AfterConnect
		config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			if _, err := conn.Exec(ctx, "SET "+dropFrozenClient); err != nil || applications == nil {
				return err
			}
			return applications(ctx, conn)
		}
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

// keepClient replaces the River client when it no longer has the right tools, and when the store's
// listener shows that its connections may be dead. The old one lives on until its calls of Run return.
func (d *dispatcher) keepClient(ctx, chores context.Context) error {
	setup := riverSetup{d.worker.Tools(), listeningPoll, d.db.reconnected.Load()}
	if d.listener.disabled {
		setup.poll = poolerPoll
	} else if d.listener.deaf.Load() {
		setup.poll = deafPoll
	}
	if setup.poll == d.setup.poll && setup.reconnected == d.setup.reconnected && slices.Equal(setup.tools, d.setup.tools) {
		return nil
	}
	d.stopClient()
	d.pool.Reset()
	d.setup, d.renewed = riverSetup{}, time.Time{}
	d.toolKeys = mapped(setup.tools, func(tool string) pgtype.UUID { return toolKey(d.worker.Namespace, tool) })
	if len(setup.tools) > 0 {
		if err := d.publish(chores); err != nil {
			return err
		}
		if err := d.startClient(ctx, chores, setup.poll); err != nil {
			return fmt.Errorf("starting River: %w", err)
		}
	}
	d.setup = setup
	return nil
}

// anyToolArgs lets one River worker have the kinds of many tools. River asks the zero value for
// them as the worker is added, so they are passed in adding. AddWorkerArgs is for River's own use.
type anyToolArgs struct{ taskArgs }

var adding struct {
	sync.Mutex
	kinds []string
}

func (anyToolArgs) KindAliases() []string { return adding.kinds }

func (d *dispatcher) startClient(ctx, starting context.Context, poll time.Duration) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(d.finishAbandoned))
	adding.Lock()
	adding.kinds = slices.Compact(mapped(d.toolKeys, func(tool pgtype.UUID) string { return taskArgs{tool: tool}.Kind() }))
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[anyToolArgs]) error {
		d.work(ctx, &river.Job[taskArgs]{JobRow: job.JobRow, Args: job.Args.taskArgs})
		return nil
	}))
	adding.Unlock()
	life, stop := context.WithCancel(ctx)
	d.stopClient = stop
	client, err := river.NewClient(riverpgxv5.New(d.pool), &river.Config{
		ID:                     d.name,
		Schema:                 d.db.schema,
		Logger:                 slog.New(riverLog{d.db.logger.Handler(), d.db, life}),
		Workers:                workers,
		Queues:                 map[string]river.QueueConfig{queueName(key(d.worker.Namespace)): {MaxWorkers: d.worker.Concurrency}},
		FetchOnlyKnownKinds:    true,
		FetchCooldown:          time.Millisecond,
		FetchPollInterval:      poll,
		PollOnly:               poll != listeningPoll,
		JobTimeout:             -1,
		LeaderElectionDisabled: true,
	})
	if err != nil {
		return err
	}
	inTime := context.AfterFunc(starting, stop)
	if err = client.Start(life); err == nil {
		d.clients.Go(func() { <-client.Stopped() })
	}
	if !inTime() {
		return starting.Err()
	}
	return err
}

// work hands a job to the worker. Whatever comes of it, the job is then done with.
func (d *dispatcher) work(ctx context.Context, job *river.Job[taskArgs]) {
	if !d.slots.TryTake() {
		// The slots are in use by an earlier client, so another worker should have the task.
		// Waiting here keeps River from fetching another job in its place.
		d.finish(job, true)
		if !d.slots.TakeUnless(ctx) {
			return
		}
	}
	d.mu.Lock()
	d.turn = job.ScheduledAt.UnixMicro()
	d.passed, d.wasFull = max(d.passed, d.turn), d.wasFull || len(d.slots) == cap(d.slots)
	d.mu.Unlock()
	taken := false
	defer func() {
		d.finish(job, !taken)
		d.slots.Release()
	}()
	taken = ctx.Err() == nil && d.worker.Run(job.Args.ID)
}

func (d *dispatcher) finish(job *river.Job[taskArgs], declined bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.worked = time.Now()
	if declined {
		pause := min(tick<<min(job.Args.Offers, 10)/2-tick, maxDeclinePause)
		d.declined = append(d.declined, declinedJob{job, d.worked.Add(pause)})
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
	d.looked, d.passed, d.wasFull = time.Now(), 0, len(d.slots) == cap(d.slots)
	d.mu.Unlock()
	return d.offerAgain(ctx, `tool_key = ANY ($1) AND turn < $2 AND offered_at < now() - $3::interval`, d.toolKeys, passed, interval(d.worker.Lease))
}

// publish writes the worker's row, if that is due or its turn has moved on.
func (d *dispatcher) publish(ctx context.Context) error {
	d.mu.Lock()
	turn := d.turn
	d.mu.Unlock()
	due := time.Since(d.renewed) > leasesPerRenewal*d.worker.Lease
	if len(d.toolKeys) == 0 || !due && max(turn-d.publishedTurn, d.publishedTurn-turn) < turnSlack {
		return nil
	}
	t := d.db.begin()
	t.add(`INSERT INTO mcptasks.workers (name, namespace_key, tool_keys, turn, expires_at) VALUES ($1, $2, $3, $4, now() + $5::interval)
		ON CONFLICT (name) DO UPDATE SET tool_keys = excluded.tool_keys, turn = excluded.turn, expires_at = excluded.expires_at`,
		d.name, key(d.worker.Namespace), d.toolKeys, turn, interval(leasesToExpiry*d.worker.Lease))
	if err := t.send(ctx); err != nil {
		return err
	}
	d.publishedTurn = turn
	if due {
		d.renewed = time.Now()
		return d.sweepAfterOthers(ctx)
	}
	return nil
}

// sweep deletes finished jobs, once a second while there is work. River reports them a little late.
func (d *dispatcher) sweep(ctx context.Context) error {
	d.mu.Lock()
	worked := d.worked
	d.mu.Unlock()
	if time.Since(d.swept) < time.Second || d.swept.Sub(worked) > time.Second {
		return nil
	}
	d.swept = time.Now()
	return d.deleteFinished(ctx)
}

func (d *dispatcher) deleteFinished(ctx context.Context) error {
	const page = 1000
	client, err := d.client(d.pool)
	finished := river.NewJobDeleteManyParams().States(rivertype.JobStateCompleted, rivertype.JobStateCancelled, rivertype.JobStateDiscarded)
	for more := true; more && err == nil; {
		var deleted *river.JobDeleteManyResult
		deleted, err = client.JobDeleteMany(ctx, finished.First(page))
		more = err == nil && len(deleted.Jobs) == page
	}
	return err
}

// sweepAfterOthers clears away the jobs that dead workers have left. River lets only a job
// finish those that seem to be running, so if there are any it inserts one that does.
func (d *dispatcher) sweepAfterOthers(ctx context.Context) error {
	client, err := d.client(d.pool)
	if err != nil {
		return err
	}
	jobs, err := client.JobList(ctx, d.abandoned().First(1))
	if err == nil && len(jobs.Jobs) > 0 && len(d.slots) < cap(d.slots) {
		_, err = client.Insert(ctx, finishAbandonedArgs{}, inTurn(key(d.worker.Namespace), 0))
	}
	return errors.Join(err, d.deleteFinished(ctx))
}

// abandoned selects the jobs that were fetched by workers which have since been forgotten.
func (d *dispatcher) abandoned() *river.JobListParams {
	return river.NewJobListParams().States(rivertype.JobStateRunning).
		Where(d.db.sql(`NOT attempted_by && ARRAY(SELECT name FROM mcptasks.workers WHERE expires_at > now())`))
}

type finishAbandonedArgs struct{}

func (finishAbandonedArgs) Kind() string { return "finish_abandoned" }

func (d *dispatcher) finishAbandoned(ctx context.Context, _ *river.Job[finishAbandonedArgs]) error {
	defer d.finish(nil, false)
	for {
		jobs, err := river.ClientFromContext[pgx.Tx](ctx).JobList(ctx, d.abandoned())
		if err != nil || len(jobs.Jobs) == 0 {
			return err
		}
		err = pgx.BeginTxFunc(ctx, d.pool, pgx.TxOptions{BeginQuery: "BEGIN; SET LOCAL " + endIdleTransaction}, func(tx pgx.Tx) error {
			for _, job := range jobs.Jobs {
				_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, &river.Job[taskArgs]{JobRow: job})
				if err != nil && !errors.Is(err, river.ErrNotFound) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

// stop waits for Run to return, and meanwhile gives other workers what this one has declined.
func (d *dispatcher) stop(ctx context.Context) {
	briefly := func(f func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, stopTimeout)
		defer cancel()
		_ = f(ctx) // whatever is left undone, other workers do later
	}
	briefly(func(ctx context.Context) error { // or new tasks would be given turns that only this worker has reached
		t := d.db.begin()
		t.add(`UPDATE mcptasks.workers SET tool_keys = '{}' WHERE name = $1`, d.name)
		return t.send(ctx)
	})
	idle, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		for range cap(d.slots) {
			d.slots.Take()
		}
		close(idle)
		d.clients.Wait()
		close(stopped)
	}()
	for done := false; !done; {
		select {
		case <-time.After(tick):
		case <-idle:
			done = true
			briefly(func(ctx context.Context) error { // in an outage, River goes on until its pool is closed
				select {
				case <-stopped:
				case <-ctx.Done():
				}
				return nil
			})
		}
		briefly(func(ctx context.Context) error { return d.offerDeclined(ctx, time.Now().Add(maxDeclinePause)) })
	}
	if len(d.toolKeys) > 0 {
		briefly(d.deleteFinished)
	}
	go d.pool.Close() // it waits up to 15 s for a server that has vanished
}

// A riverLog passes on the faults of a River client while that runs.
type riverLog struct {
	slog.Handler
	db   *database
	life context.Context
}

func (l riverLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && l.life.Err() == nil && l.Handler.Enabled(ctx, level)
}

func (l riverLog) Handle(ctx context.Context, record slog.Record) error {
	if !atMostEvery(10, &l.db.warned) {
		return nil
	}
	record.Message = "mcptasks/postgres: River: " + record.Message
	return l.Handler.Handle(ctx, record)
}
