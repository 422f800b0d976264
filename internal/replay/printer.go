package replay

import (
	"bytes"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/internal/output"
)

// A line that may be a repeat is held for holdTime, and at most holdBytes are.
const holdTime, holdBytes = 500 * time.Millisecond, 1 << 20

// A Printer is an attempt's output. It keeps a replay from printing again what an earlier attempt did.
//
// Until the replay has reached the journal's last entry, a line from outside any step is probably
// a repeat. It is left out if the stored output has it. Otherwise it is held for a moment: if the
// replay then reaches another entry, it was a repeat in other words, and if not it is new.
type Printer struct {
	replay *Replay
	// performing counts the steps that are really running.
	performing atomic.Int32

	mu     sync.Mutex
	buffer *output.Buffer // nil until it is needed
	held   []byte
	// heldAt is how far the replay had come when held began, or -1 if a step may have written it.
	heldAt int
}

// A writer is comparable, so that exec.Cmd gives two of them one pipe.
type writer struct {
	*Printer
	inStep bool
}

// Writer returns the writer of the task's output.
func (p *Printer) Writer(ctx context.Context) io.Writer {
	p.open()
	return writer{p, p.replay.scopeOf(ctx) != nil}
}

// Resume learns what earlier attempts printed. A later attempt calls it before its handler,
// so that no write has to wait for the store.
func (p *Printer) Resume() error { return p.open().Resume(p.replay.ctx) }

// Relay returns the way into the task's output for a source that belongs to the try of a step, and
// the name of that try, which is the same in each attempt. The context must be the step's.
func (p *Printer) Relay(ctx context.Context) (_ output.Relay, name string) {
	name = p.replay.scopeOf(ctx).id
	return p.open().Relay(name), name
}

// Buffer returns that of the attempt's output, or nil if it has had no need of one.
func (p *Printer) Buffer() *output.Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffer
}

// Flush returns once what has been printed is stored, or ctx has ended.
func (p *Printer) Flush(ctx context.Context) {
	if buffer := p.Buffer(); buffer != nil {
		p.releaseHeld()
		buffer.Flush(ctx)
	}
}

func (p *Printer) open() *output.Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.replay; p.buffer == nil {
		p.buffer = r.env.Flusher.NewBuffer(r.ID, r.Resumable, r.Lease.Epoch)
	}
	return p.buffer
}

func (w writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	at, mayBeStep := w.replay.journal.position(), w.inStep || w.performing.Load() > 0
	w.dropOutdated(at)
	switch {
	case !mayBeStep && w.replay.leaving(): // the next attempt prints what is true then
	case !w.inStep && at.behind && len(w.held) < holdBytes:
		w.hold(data, at, mayBeStep)
	default:
		w.release(at)
		w.buffer.Write(data, at.lastKey)
	}
	return len(data), nil
}

func (p *Printer) hold(data []byte, at position, mayBeStep bool) {
	for line := range bytes.Lines(data) {
		if p.buffer.TakeRepeat(line) {
			continue
		}
		if p.held == nil {
			p.heldAt = at.used
			time.AfterFunc(holdTime, p.releaseHeld)
		}
		if mayBeStep {
			p.heldAt = -1
		}
		p.held = append(p.held, line...)
	}
}

func (p *Printer) dropOutdated(at position) {
	if p.heldAt >= 0 && p.heldAt != at.used {
		p.held = nil
	}
}

func (p *Printer) releaseHeld() {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := p.replay.journal.position()
	p.dropOutdated(at)
	p.release(at)
}

func (p *Printer) release(at position) {
	if p.held != nil {
		p.buffer.Write(p.held, at.lastKey)
		p.held = nil
	}
	if !at.behind {
		p.buffer.CaughtUp()
	}
}
