package postgres

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	maxBatchRows = 256
	// maxBatchBytes bounds a batch. A larger request goes alone, beside the lane.
	maxBatchBytes = 1 << 20
	// overtakeAfter is how long a slow batch keeps the next one waiting.
	overtakeAfter = 100 * time.Millisecond
)

// A request is one caller's part of a statement.
type request interface {
	// group is the same for requests that may share a statement.
	group() group
	// size is about how many bytes it adds to one.
	size() int
}

// A lane lets requests of one kind share statements, because the database spends
// far more on a statement and its commit than on a row. Nothing waits for company:
// a batch is what arrived while the statements before it were under way.
//
// The store's methods call do, and goroutines exist only while there is work.
type lane[R request] struct {
	// width is how many statements may be under way, not counting slow ones.
	width int
	// send makes one statement, and leaves each request's answer in it.
	send func(context.Context, []R) error

	mu      sync.Mutex // guards the rest
	waiting []*rider[R]
	drivers int
}

// A rider is a request in a lane, with the means to answer its caller.
type rider[R request] struct {
	request R
	ctx     context.Context
	done    chan error
}

// do sends a request. Its answer may be read only if the error is nil.
func (l *lane[R]) do(ctx context.Context, request R) error {
	r := &rider[R]{request, ctx, make(chan error, 1)}
	if request.size() > maxBatchBytes {
		go l.deliver([]*rider[R]{r})
	} else {
		l.join(r)
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *lane[R]) join(r *rider[R]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, r)
	if l.drivers < l.width {
		l.drivers++
		go l.drive()
	}
}

// drive sends batches until none is left, or another driver has taken its place.
func (l *lane[R]) drive() {
	for batch := l.take(); len(batch) > 0; batch = l.take() {
		relief := time.AfterFunc(overtakeAfter, l.drive)
		l.deliver(batch)
		if !relief.Stop() {
			return
		}
	}
}

// take removes the oldest request and those that fit with it. If there is none,
// the driver has retired.
func (l *lane[R]) take() (batch []*rider[R]) {
	runtime.Gosched() // for the callers that are about to join
	l.mu.Lock()
	defer l.mu.Unlock()
	room := maxBatchBytes
	l.waiting = slices.DeleteFunc(l.waiting, func(r *rider[R]) bool {
		switch {
		case len(batch) == maxBatchRows:
			return false
		case r.ctx.Err() != nil:
			return true
		case r.request.size() > room || len(batch) > 0 && r.request.group() != batch[0].request.group():
			return false
		}
		room -= r.request.size()
		batch = append(batch, r)
		return true
	})
	if len(batch) == 0 {
		l.waiting = nil
		l.drivers--
	}
	return batch
}

// deliver sends a batch and answers its callers. If one of its rows is at fault,
// it sends each half, so that in the end only that row's caller gets the error.
func (l *lane[R]) deliver(batch []*rider[R]) {
	ctx, release := whileAnyWaits(batch)
	err := l.send(ctx, column(batch, func(r *rider[R]) R { return r.request }))
	release()
	if len(batch) > 1 && blamesARow(err) {
		l.deliver(batch[:len(batch)/2])
		l.deliver(batch[len(batch)/2:])
		return
	}
	for _, r := range batch {
		if r.ctx.Err() == nil { // otherwise its caller has a better error
			r.done <- err
		}
	}
}

// whileAnyWaits returns a context that ends once those of all the riders have.
// It has the first one's values, for the pool's tracer.
func whileAnyWaits[R request](batch []*rider[R]) (ctx context.Context, release func()) {
	if len(batch) == 1 {
		return batch[0].ctx, func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(batch[0].ctx))
	var gone atomic.Int64
	leave := func() {
		if gone.Add(1) == int64(len(batch)) {
			cancel()
		}
	}
	stops := column(batch, func(r *rider[R]) func() bool { return context.AfterFunc(r.ctx, leave) })
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}

// blamesARow reports whether a statement was refused for its data, before it
// could commit. Only then is it safe to send again.
func blamesARow(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return false
	}
	switch refusal.Code[:2] {
	case "22", "23", "40", "P0": // a value, a constraint, a deadlock, a trigger
		return true
	case "54": // a size; but outside any routine it is that of the notification queue, after the commit
		return refusal.Where != ""
	}
	return false
}

// A group is the arguments that a statement has once for all its requests.
type group struct {
	namespace string
	// tool is set for claims under a limit.
	tool            string
	total, perOwner int
}

// column returns one value for each request, as an array for a statement.
func column[R, V any](batch []R, value func(R) V) []V {
	values := make([]V, len(batch))
	for i, r := range batch {
		values[i] = value(r)
	}
	return values
}
