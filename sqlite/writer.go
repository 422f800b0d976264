package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// A transaction takes in no more writes, except urgent ones, once it has lasted
	// batchTime or written batchBytes.
	batchTime, batchBytes = 20 * time.Millisecond, 4 << 20
	// After a yield that took longer than batchTime, the writer makes none for so
	// many times as long.
	yieldRest = 100
)

// A writer makes all of a store's writes on one connection, from one goroutine.
// Those that arrive together share a transaction, and so the cost of its sync.
type writer struct {
	tx    transaction
	guard *guard
	// What waits in urgent goes ahead of queue. Chores run outside a transaction.
	urgent, queue, chores chan *write

	life    context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{}
	// committed holds a channel that the next commit closes.
	committed atomic.Pointer[chan struct{}]
	// stuckPages is the log's length when readers last kept it from being trimmed, or 0.
	stuckPages int
	// nextYield is when the writer may yield again; see yield.
	nextYield time.Time
}

// A write is one caller's part of a transaction.
type write struct {
	ctx context.Context
	// apply is called again if the transaction has to be repeated.
	apply  func(transaction) error
	urgent bool
	err    error
	done   chan struct{}
}

// A refusal is an error of a write that has changed nothing, and so leaves the
// transaction fit to commit. The caller gets the error inside.
type refusal struct{ error }

func startWriter(conn *sql.Conn, g *guard) *writer {
	w := &writer{
		tx:     transaction{&statements{db: conn}, new(totals)},
		guard:  g,
		urgent: make(chan *write), queue: make(chan *write), chores: make(chan *write),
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
	w.tx.close()
}

// submit returns what apply did, once that is on disk.
func submit[T any](ctx context.Context, w *writer, operation string, apply func(transaction) (T, error)) (T, error) {
	return submitTo(ctx, w, w.queue, operation, apply)
}

// between runs a chore on the write connection, between two transactions.
func (w *writer) between(ctx context.Context, operation string, chore func() error) error {
	_, err := submitTo(ctx, w, w.chores, operation, func(transaction) (struct{}, error) { return struct{}{}, chore() })
	return err
}

// awaitTurn is how a chore changes the file, since it has no transaction to guard it.
func (w *writer) awaitTurn(change func() error) error {
	return whileLocked(w.life, func() error { return w.guard.inTurn(change) })
}

func submitTo[T any](ctx context.Context, w *writer, lane chan *write, operation string, apply func(transaction) (T, error)) (T, error) {
	var result, none T
	job := &write{ctx: ctx, urgent: lane == w.urgent, done: make(chan struct{}), apply: func(tx transaction) (err error) {
		result, err = apply(tx)
		return err
	}}
	select {
	case lane <- job:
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
		return none, refused.error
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
			w.transact(first, true)
			w.trimLog()
		}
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
	case first := <-w.queue:
		return first
	case chore := <-w.chores:
		chore.err = chore.apply(w.tx)
		close(chore.done)
	case <-w.life.Done():
	}
	return nil
}

// transact commits first, and with it whatever is waiting if it is shared. Even a
// refusal is reported only then, as it may rest on an earlier write of the batch.
func (w *writer) transact(first *write, shared bool) {
	batch, err := w.attempt(first, shared)
	if err == nil {
		close(*w.committed.Swap(new(make(chan struct{}))))
	}
	// A full disk may have room again once the log starts afresh. Or one write
	// may be to blame, say a result too large for the disk.
	madeRoom := shared && (hasCode(err, codeFull) || hasCode(err, codeIO)) && w.checkpoint("RESTART") == nil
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
			w.transact(newcomer, false)
		}
		w.transact(job, false)
	}
}

// attempt returns the writes that it took, and an error if it made none of them.
func (w *writer) attempt(first *write, shared bool) (batch []*write, err error) {
	batch = []*write{first}
	if err := whileLocked(w.life, func() error { return w.guard.begin(w.tx) }); err != nil {
		return batch, err
	}
	w.tx.reset()
	defer func() {
		if err != nil {
			_ = w.tx.run("ROLLBACK") // after some errors SQLite has done so itself
		}
		err = w.guard.end(err)
	}()
	if err := w.tx.checkFormat(); err != nil {
		return batch, err
	}

	for i, start := 0, time.Now(); i < len(batch); i++ {
		job := batch[i]
		if err := job.ctx.Err(); err != nil {
			job.err = refusal{err}
		} else if job.err = job.apply(w.tx); job.err != nil && !errors.As(job.err, new(refusal)) {
			return batch, job.err
		}
		if !shared {
			break
		}
		full := time.Since(start) >= batchTime || w.tx.written >= batchBytes
		if next := w.next(job, full); next != nil {
			batch = append(batch, next)
		}
	}
	if err := w.tx.saveTallies(); err != nil {
		return batch, err
	}
	return batch, w.tx.run("COMMIT")
}

// next returns a write to add to a batch after last, or nil. A full batch has room
// for one urgent write, and nothing but another such keeps one from its commit.
func (w *writer) next(last *write, full bool) *write {
	switch {
	case full && last.urgent:
		return nil
	case full || last.urgent:
		return waiting(w.urgent)
	}
	job := waiting(w.urgent, w.queue)
	if job == nil && w.yield() {
		job = waiting(w.urgent, w.queue)
	}
	return job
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

// waiting returns a write from the first lane that has one, or nil.
func waiting(lanes ...chan *write) *write {
	for _, lane := range lanes {
		select {
		case job := <-lane:
			return job
		default:
		}
	}
	return nil
}
