package bridge

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// beatInterval is how often a waiting request is looked at. One that has been
// silent since the last look sends something, so the first sign of life comes after
// one interval, and no silence lasts more than two.
const beatInterval = 4 * time.Second

// KeepAlive keeps hosts and proxies from giving up on the current request, until
// stop is called. It repeats the progress of meter, which may be nil, and on HTTP
// otherwise sends a comment.
func (c *Conn) KeepAlive(ctx context.Context, meter *ProgressMeter) (stop func()) {
	out := c.response.Load()
	if stream := c.Bridge.streams.of(ctx); stream != nil {
		out = stream.response.Load()
	}
	if out != nil {
		out.takeOverDeadline()
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for next := beatInterval; async.Sleep(ctx, next, nil); {
			if out != nil {
				next = out.beat(ctx, meter)
			} else {
				meter.repeat(ctx, func(f wire.Frame) { c.Post(ctx, f) })
			}
		}
	}()
	return cancel
}

// A ProgressMeter is the progress that a client has been sent under one token. The protocol
// wants each number above the last, so all reports for a token pass through one
// meter, the tool's own and those that only show life. It may be used concurrently.
type ProgressMeter struct {
	writing async.Semaphore // held while a report is sent, and guards the rest
	last    wire.ProgressParams
	// begun is set once a report has been sent, and fresh until the next beat.
	begun, fresh bool
}

// NewProgressMeter returns the meter of a token, or nil if there is none.
func NewProgressMeter(token json.RawMessage) *ProgressMeter {
	if token == nil {
		return nil
	}
	return &ProgressMeter{writing: async.NewLock(), last: wire.ProgressParams{Token: token}}
}

// RelateTo makes later reports name a 2025-11-25 task.
func (m *ProgressMeter) RelateTo(taskID string) {
	if m != nil {
		m.writing.Take()
		defer m.writing.Release()
		m.last.Meta = wire.RelatedTo(taskID)
	}
}

// Report calls send with a report, raised a little if it is not above the last.
// A nil meter sends nothing.
func (m *ProgressMeter) Report(done, total float64, message string, send func(wire.ProgressParams)) {
	if m != nil {
		m.writing.Take()
		defer m.writing.Release()
		m.report(wire.Finite(done), wire.Finite(total), message, send)
	}
}

func (m *ProgressMeter) report(done, total float64, message string, send func(wire.ProgressParams)) {
	if m.begun && done <= m.last.Progress {
		const step = 1e-6 // too small to show, or to overtake a tool that counts in fractions
		done = max(m.last.Progress+step, math.Nextafter(m.last.Progress, math.MaxFloat64))
		if done > total {
			total = 0
		}
	}
	m.last.Progress, m.last.Total, m.last.Message = done, total, message
	m.begun, m.fresh = true, true
	send(m.last)
}

// repeat sends the last report again, unless there has been one since it was last called.
func (m *ProgressMeter) repeat(ctx context.Context, send func(wire.Frame)) {
	if m == nil || !m.writing.TryTake() {
		return
	}
	defer m.writing.Release()
	if m.fresh || ctx.Err() != nil {
		m.fresh = false
		return
	}
	m.begun = true // so that even the first is above zero
	m.report(m.last.Progress, m.last.Total, m.last.Message, func(p wire.ProgressParams) { send(ProgressFrame(p)) })
}

// ProgressFrame is a report as a notification.
func ProgressFrame(p wire.ProgressParams) wire.Frame {
	return wire.Call(nil, wire.MethodProgress, wire.Encode(p))
}
