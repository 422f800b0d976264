package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"sync/atomic"
	"time"
)

// batchTime is how long a transaction goes on taking in writes.
const batchTime = 20 * time.Millisecond

// A writer makes all of a store's writes on one connection. Those that arrive
// together share a transaction, and so the cost of its sync.
type writer struct {
	tx      transaction
	queue   chan *write
	life    context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{}
	// committed holds a channel that the next commit closes.
	committed atomic.Pointer[chan struct{}]
	// stuckPages is the log's length when readers last kept it from being trimmed, or 0.
	stuckPages int
}

// A transaction is the write connection while it holds the lock. Its statements
// are never interrupted, since that would roll back the whole batch.
type transaction struct {
	*statements
	tallies map[scope]*tally
}

// A write is one caller's part of a transaction.
type write struct {
	ctx context.Context
	// apply is called again if the transaction has to be repeated.
	apply func(transaction) error
	err   error
	done  chan struct{}
}

// A refusal is an error of a write that has changed nothing, and so leaves the
// transaction fit to commit. The caller gets the error inside.
type refusal struct{ error }

func startWriter(conn *sql.Conn) *writer {
	w := &writer{
		tx:      transaction{&statements{db: conn}, map[scope]*tally{}},
		queue:   make(chan *write),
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
	var result, none T
	job := &write{ctx: ctx, done: make(chan struct{}), apply: func(tx transaction) (err error) {
		result, err = apply(tx)
		return err
	}}
	select {
	case w.queue <- job:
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
	for {
		select {
		case <-w.life.Done():
			return
		case first := <-w.queue:
			w.transact(first, w.queue)
			w.trimLog()
		}
	}
}

// transact commits first together with whatever is waiting in more. Even a
// refusal is reported only then, as it may rest on an earlier write of the batch.
func (w *writer) transact(first *write, more <-chan *write) {
	batch, err := w.attempt(first, more)
	if err == nil {
		close(*w.committed.Swap(new(make(chan struct{}))))
	}
	// A full disk may have room again once the log starts afresh. Or one write
	// may be to blame, say a result too large for the disk.
	madeRoom := more != nil && (hasCode(err, codeFull) || hasCode(err, codeIO)) && w.checkpoint() == nil
	for _, job := range batch {
		if madeRoom || err != nil && len(batch) > 1 {
			w.transact(job, nil)
			continue
		}
		if err != nil {
			job.err = err
		}
		close(job.done)
	}
}

// attempt returns the writes that it took, and an error if it made none of them.
func (w *writer) attempt(first *write, more <-chan *write) (batch []*write, err error) {
	batch = []*write{first}
	if err := whileLocked(w.life, func() error { return w.tx.run("BEGIN IMMEDIATE") }); err != nil {
		return batch, err
	}
	defer func() {
		clear(w.tx.tallies)
		if err != nil {
			_ = w.tx.run("ROLLBACK") // after some errors SQLite has done so itself
		}
	}()
	// A newer program may have migrated the file since it was opened.
	var version int
	if err := w.tx.scan([]any{&version}, "PRAGMA user_version"); err != nil {
		return batch, err
	}
	if err := checkVersion(version); err != nil {
		return batch, err
	}

	for i, start := 0, time.Now(); i < len(batch); i++ {
		job := batch[i]
		if err := job.ctx.Err(); err != nil {
			job.err = refusal{err}
		} else if job.err = job.apply(w.tx); job.err != nil && !errors.As(job.err, new(refusal)) {
			return batch, job.err
		}
		if more != nil && time.Since(start) < batchTime {
			if next := waiting(more); next != nil {
				batch = append(batch, next)
			}
		}
	}
	if err := w.tx.saveTallies(); err != nil {
		return batch, err
	}
	return batch, w.tx.run("COMMIT")
}

// waiting returns the next write, or nil. Before it gives up it lets runnable
// goroutines go first: on a busy processor their writes would just miss the commit.
func waiting(queue <-chan *write) *write {
	for yielded := false; ; yielded = true {
		select {
		case next := <-queue:
			return next
		default:
			if yielded {
				return nil
			}
			runtime.Gosched()
		}
	}
}

func (tx transaction) run(query string, args ...any) error {
	_, err := tx.exec(context.Background(), query, args...)
	return err
}

// insert returns the new row's key.
func (tx transaction) insert(query string, args ...any) (int64, error) {
	result, err := tx.exec(context.Background(), query, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

func (tx transaction) scan(dest []any, query string, args ...any) error {
	return tx.one(context.Background(), dest, query, args...)
}
