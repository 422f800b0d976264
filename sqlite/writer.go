package sqlite

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// After a yield that took longer than batchTime, the writer makes none for so many times as long.
const yieldRest = 100

// A writer makes all of a store's writes on one connection, from one goroutine.
// Those that arrive together share a transaction, and so the cost of its sync.
type writer struct {
	conn *writeConn
	log  writeAheadLog
	// Urgent writes go ahead of ordinary ones. Chores run outside a transaction.
	urgent, ordinary, chores chan *write

	life    context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{}
	// committed holds a channel that the next commit closes.
	committed atomic.Pointer[chan struct{}]
	// nextYield is when the writer may yield again; see yield.
	nextYield time.Time
	// lastWasFull says whether the last transaction reached its limit of time or bytes.
	lastWasFull bool
}

// A write is one caller's part of a transaction.
type write struct {
	ctx context.Context
	// apply is called again if the transaction has to be repeated.
	apply  func(*transaction) error
	urgent bool
	err    error
	done   chan struct{}
}

// A refusal is an error of a write that has changed nothing, and so leaves the
// transaction fit to commit. The caller gets the error inside.
type refusal struct{ error }

func startWriter(conn *writeConn) *writer {
	w := &writer{
		conn: conn, log: writeAheadLog{conn: conn},
		urgent: make(chan *write), ordinary: make(chan *write), chores: make(chan *write),
		stopped: make(chan struct{}),
	}
	w.life, w.cancel = context.WithCancelCause(context.Background())
	w.committed.Store(new(make(chan struct{})))
	go w.run()
	return w
}

func (w *writer) stop() {
	w.cancel(errClosed)
	<-w.stopped
}

// submit returns what apply did, once that is on disk. With a refusal it returns apply's result too.
func submit[T any](ctx context.Context, w *writer, operation string, apply func(*transaction) (T, error)) (T, error) {
	return submitTo(ctx, w, w.ordinary, operation, apply)
}

// do is submit for a write without a result.
func (w *writer) do(ctx context.Context, operation string, apply func(*transaction) error) error {
	_, err := submit(ctx, w, operation, func(tx *transaction) (struct{}, error) { return struct{}{}, apply(tx) })
	return err
}

// between runs a chore on the write connection, between two transactions.
func (w *writer) between(ctx context.Context, operation string, chore func() error) error {
	_, err := submitTo(ctx, w, w.chores, operation, func(*transaction) (struct{}, error) { return struct{}{}, chore() })
	return err
}

func submitTo[T any](ctx context.Context, w *writer, queue chan *write, operation string, apply func(*transaction) (T, error)) (T, error) {
	var result, none T
	job := &write{ctx: ctx, urgent: queue == w.urgent, done: make(chan struct{}), apply: func(tx *transaction) (err error) {
		result, err = apply(tx)
		return err
	}}
	select {
	case queue <- job:
	case <-w.life.Done():
		return none, wrap(operation, errClosed)
	case <-ctx.Done():
		return none, ctx.Err()
	}
	select {
	case <-job.done:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if refused, ok := errors.AsType[refusal](job.err); ok {
		return result, refused.error
	}
	if job.err != nil {
		return none, wrap(operation, job.err)
	}
	return result, nil
}

func (w *writer) run() {
	defer close(w.stopped)
	for w.life.Err() == nil {
		if first := w.await(); first != nil {
			w.commit(first, true)
			w.log.trim()
			w.letOthersIn()
		}
	}
}

// letOthersIn pauses after a long transaction, such as a part of a large deletion. Other processes
// only try the lock now and then, and would seldom hit the moment between two of those.
func (w *writer) letOthersIn() {
	if w.lastWasFull {
		time.Sleep(lockRetry * 3 / 2)
	}
}

// await returns the next write, or nil if it did a chore or was stopped.
func (w *writer) await() *write {
	if first := waiting(w.urgent); first != nil {
		return first
	}
	select {
	case first := <-w.urgent:
		return first
	case first := <-w.ordinary:
		return first
	case chore := <-w.chores:
		chore.err = chore.apply(nil)
		close(chore.done)
	case <-w.life.Done():
	}
	return nil
}

// commit writes first, and with it whatever is waiting if it is shared. Even a
// refusal is reported only then, as it may rest on an earlier write of the batch.
func (w *writer) commit(first *write, shared bool) {
	batch, err := w.attempt(first, shared)
	if err == nil {
		close(*w.committed.Swap(new(make(chan struct{}))))
	}
	// A full disk may have room again once the log starts afresh. Or one write
	// may be to blame, say a result too large for the disk.
	madeRoom := shared && (hasCode(err, codeFull) || hasCode(err, codeIO)) && w.log.checkpoint("RESTART", checkpointWait) == nil
	if madeRoom || err != nil && len(batch) > 1 {
		w.repeat(batch)
		return
	}
	for _, job := range batch {
		if err != nil {
			job.err = err
		}
		close(job.done)
	}
}

// repeat gives each write of a batch a transaction of its own, the urgent ones first.
func (w *writer) repeat(batch []*write) {
	urgent := slices.IndexFunc(batch, func(job *write) bool { return job.urgent })
	if urgent > 0 {
		batch = slices.Concat(batch[urgent:], batch[:urgent])
	}
	for _, job := range batch {
		if newcomer := waiting(w.urgent); newcomer != nil {
			w.commit(newcomer, false)
		}
		w.commit(job, false)
	}
}

// attempt returns the writes that it took, and an error if it made none of them.
func (w *writer) attempt(first *write, shared bool) (batch []*write, err error) {
	batch, w.lastWasFull = []*write{first}, false
	err = transact(w.life, w.conn, lockTimeout, func(tx *transaction) error {
		if err := checkNotUpgraded(tx); err != nil {
			return err
		}
		for i := 0; i < len(batch); i++ {
			job := batch[i]
			if job.err = job.ctx.Err(); job.err == nil {
				if job.err = job.apply(tx); job.err != nil && !errors.As(job.err, new(refusal)) {
					return job.err
				}
			}
			if !shared {
				break
			}
			next, err := w.next(tx, job)
			if err != nil {
				return err
			}
			if next != nil {
				batch = append(batch, next)
			}
		}
		w.lastWasFull = tx.full()
		return nil
	})
	return batch, err
}

// next returns a write to add to a batch after last, or nil. A full batch has room
// for one urgent write, and nothing but another such keeps one from its commit.
func (w *writer) next(tx *transaction, last *write) (*write, error) {
	switch full := tx.full(); {
	case full && last.urgent:
		return nil, nil
	case full || last.urgent:
		return waiting(w.urgent), nil
	}
	job := waiting(w.urgent, w.ordinary)
	if job == nil && w.yield() {
		job = waiting(w.urgent, w.ordinary)
	}
	if job != nil {
		return job, nil
	}
	// Saving these first gives other callers time to come, who would just miss the commit.
	if err := saveNewTasks(tx); err != nil {
		return nil, err
	}
	return waiting(w.urgent, w.ordinary), nil
}

// yield lets runnable goroutines go first, whose writes would just miss the commit
// on a busy processor. On a starved one that takes seconds, with the file locked and
// leases to renew, so after a slow yield it declines for a while.
func (w *writer) yield() bool {
	start := time.Now()
	if start.Before(w.nextYield) {
		return false
	}
	runtime.Gosched()
	if took := time.Since(start); took > batchTime {
		w.nextYield = start.Add(yieldRest * took)
	}
	return true
}

// waiting returns a write from the first queue that has one, or nil.
func waiting(queues ...chan *write) *write {
	for _, queue := range queues {
		select {
		case job := <-queue:
			return job
		default:
		}
	}
	return nil
}
