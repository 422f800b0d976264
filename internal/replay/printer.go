package replay

import (
	"cmp"
	"context"
	"io"
	"sync/atomic"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A printer is an attempt's output. It keeps a replay from printing again what an earlier attempt
// did, and sees that output is stored before any journal entry that follows it.
type printer struct {
	replay *Replay
	// opening is held while the buffer is made, which in a later attempt takes a look at the store.
	opening async.Semaphore
	buffer  atomic.Pointer[output.Buffer] // nil until the handler asks for it
	// performing counts the steps that are really running.
	performing atomic.Int32
}

// A writer is comparable, so that exec.Cmd gives two of them one pipe.
type writer struct {
	*printer
	inStep bool
}

// Output returns the writer of the task's output.
func (r *Replay) Output(ctx context.Context) io.Writer {
	if r == nil || r.printer.open() == nil {
		return io.Discard
	}
	return writer{&r.printer, r.scopeOf(ctx) != nil}
}

// Relay returns the way into the task's output for a source that belongs to the try of a step, and
// the name of that try, which is the same in each attempt. The context must be the step's.
func (r *Replay) Relay(ctx context.Context) (_ output.Relay, name string, _ error) {
	buffer := r.printer.open()
	if buffer == nil {
		return output.Relay{}, "", cmp.Or(context.Cause(r.ctx), task.ErrUnavailable)
	}
	name = r.scopeOf(ctx).id
	return buffer.Relay(name), name, nil
}

// Printed returns the buffer of the attempt's output, or nil if the handler has not asked for one.
func (r *Replay) Printed() *output.Buffer { return r.printer.buffer.Load() }

// FlushOutput returns once what has been printed is stored, or ctx has ended.
func (r *Replay) FlushOutput(ctx context.Context) {
	if buffer := r.Printed(); buffer != nil {
		buffer.Flush(ctx)
	}
}

// open returns nil if the attempt is over before it could learn where the output stands.
func (p *printer) open() *output.Buffer {
	p.opening.Take()
	defer p.opening.Release()
	if r := p.replay; p.buffer.Load() == nil {
		buffer := r.env.Flusher.NewBuffer(r.ID, r.Resumable, r.Lease.Epoch)
		if r.journal.began.IsZero() || buffer.Resume(r.ctx) == nil {
			p.buffer.Store(buffer)
		}
	}
	return p.buffer.Load()
}

// Write leaves out what code outside steps prints while it catches up, and after it has been told
// that another attempt will go on.
func (w writer) Write(data []byte) (int, error) {
	r := w.replay
	after, catchingUp := r.journal.lastEntry()
	if w.inStep || w.performing.Load() > 0 || !catchingUp && !r.leaving() {
		w.buffer.Load().Write(data, after)
	}
	return len(data), nil
}
