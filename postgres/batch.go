package postgres

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxBatchRows = 256
	// maxBatchBytes bounds a batch. A larger request goes alone, beside the others.
	maxBatchBytes = 1 << 20
	// overtakeAfter is how long a slow batch keeps the next one waiting.
	overtakeAfter = 100 * time.Millisecond
)

// A batcher lets requests of one kind share statements, because the database spends far
// more on a statement and its commit than on a row. Nothing waits for company: a batch is
// what arrived while the one before was under way. It has goroutines only while it has work.
type batcher[R any] struct {
	// send makes one statement, and leaves each request's answer in it.
	send func(ctx context.Context, namespace string, batch []R) error

	mu      sync.Mutex // guards the rest
	waiting []*call[R]
	running bool
}

// A call is a request in a batcher, with the means to answer its caller.
type call[R any] struct {
	ctx       context.Context
	namespace string
	// task is the ID of the task that the request writes, if any. A statement can write a row only once.
	task    string
	bytes   int
	request R
	done    chan error
}

// do sends a request. Its answer may be read only if the error is nil.
func (b *batcher[R]) do(ctx context.Context, namespace, task string, bytes int, request R) error {
	c := &call[R]{ctx, namespace, task, bytes, request, make(chan error, 1)}
	b.mu.Lock()
	if bytes > maxBatchBytes {
		go b.deliver([]*call[R]{c})
	} else if b.waiting = append(b.waiting, c); !b.running {
		b.running = true
		go b.run()
	}
	b.mu.Unlock()
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run sends batches until none is left, or another goroutine has taken its place.
func (b *batcher[R]) run() {
	for batch := b.take(); len(batch) > 0; batch = b.take() {
		relief := time.AfterFunc(overtakeAfter, b.run)
		b.deliver(batch)
		if !relief.Stop() {
			return
		}
	}
}

// take removes the oldest request, and those that fit with it.
func (b *batcher[R]) take() (batch []*call[R]) {
	runtime.Gosched() // for the callers that are about to join
	b.mu.Lock()
	defer b.mu.Unlock()
	room, tasks := maxBatchBytes, map[string]bool{}
	b.waiting = slices.DeleteFunc(b.waiting, func(c *call[R]) bool {
		switch {
		case len(batch) == maxBatchRows:
			return false
		case c.ctx.Err() != nil:
			return true
		case c.bytes > room || tasks[c.task] || len(batch) > 0 && c.namespace != batch[0].namespace:
			return false
		}
		room, tasks[c.task], batch = room-c.bytes, c.task != "", append(batch, c)
		return true
	})
	if len(batch) == 0 {
		b.waiting, b.running = nil, false
	}
	return batch
}

// deliver sends a batch and answers its callers. If one of its rows is at fault,
// it sends each half, so that in the end only that row's caller gets the error.
func (b *batcher[R]) deliver(batch []*call[R]) {
	ctx, release := whileAnyWaits(batch)
	err := b.send(ctx, batch[0].namespace, mapped(batch, func(c *call[R]) R { return c.request }))
	release()
	if len(batch) > 1 && blamesARow(err) {
		b.deliver(batch[:len(batch)/2])
		b.deliver(batch[len(batch)/2:])
		return
	}
	for _, c := range batch {
		if c.ctx.Err() == nil { // otherwise its caller has a better error
			c.done <- err
		}
	}
}

// whileAnyWaits returns a context that ends once those of all the calls have.
// It has the first one's values, for the pool's tracer.
func whileAnyWaits[R any](batch []*call[R]) (ctx context.Context, release func()) {
	if len(batch) == 1 {
		return batch[0].ctx, func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(batch[0].ctx))
	go func() {
		defer cancel()
		for _, c := range batch {
			select {
			case <-c.ctx.Done():
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}

// blamesARow reports whether a statement was refused for its data: a value, a constraint,
// a deadlock, a size or a trigger. Nothing has then been committed, so it may be sent again.
func blamesARow(err error) bool {
	return hasCode(err, "22", "23", "40", "54", "P0", "08P01") // the last is for NUL, in the simple protocol
}

func mapped[R, V any](all []R, value func(R) V) []V {
	values := make([]V, len(all))
	for i, r := range all {
		values[i] = value(r)
	}
	return values
}

// A table passes a batch to a statement, which reads it as the table r. That has a row for
// each request, whose column n counts from 1. A batch of one is passed as plain values,
// which cost the server much less than arrays.
type table[R any] struct {
	columns   []column[R]
	one, many string
}

type column[R any] struct {
	name, sqlType string
	one           func(R) any
	many          func([]R) any
}

func col[R, V any](name, sqlType string, value func(R) V) column[R] {
	return column[R]{name, sqlType, func(r R) any { return value(r) }, func(batch []R) any { return mapped(batch, value) }}
}

// newTable returns a table for statements that have some other parameters first.
func newTable[R any](others int, columns ...column[R]) table[R] {
	var values, arrays, names []string
	for i, c := range columns {
		value := fmt.Sprintf("$%d::%s", others+i+1, c.sqlType)
		values, arrays, names = append(values, value), append(arrays, value+"[]"), append(names, c.name)
	}
	alias := " r (" + strings.Join(names, ", ") + ", n)"
	return table[R]{
		columns: columns,
		one:     "(SELECT " + strings.Join(values, ", ") + ", 1::bigint)" + alias,
		many:    "unnest(" + strings.Join(arrays, ", ") + ") WITH ORDINALITY" + alias,
	}
}

// add adds a statement to t, with a batch in the place of {batch} and after its other arguments.
func (tb table[R]) add(t *transaction, statement string, batch []R, others ...any) query {
	source, args := tb.many, slices.Grow(others, len(tb.columns))
	for _, c := range tb.columns {
		if len(batch) == 1 {
			source, args = tb.one, append(args, c.one(batch[0]))
		} else {
			args = append(args, c.many(batch))
		}
	}
	return t.add(strings.Replace(statement, "{batch}", source, 1), args...)
}
