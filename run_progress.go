package mcptasks

import (
	"fmt"
	"math"
	"time"
)

// progressInterval is the least time between two writes of one task's progress.
const progressInterval = 100 * time.Millisecond

type progress struct {
	done, total float64
	message     string
}

// newProgress makes a report fit to store. One without words shows its numbers.
func (l *Limits) newProgress(done, total float64, message string) progress {
	p := progress{finite(done), finite(total), clip(message, l.MessageBytes)}
	switch {
	case p.message != "":
	case p.total != 0:
		p.message = fmt.Sprintf("%v of %v", p.done, p.total)
	default:
		p.message = fmt.Sprint(p.done)
	}
	return p
}

func finite(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	return x
}

func (p progress) writeTo(rec *Record) {
	rec.Progress, rec.Total, rec.Message = p.done, p.total, p.message
}

func (r *Record) progress() progress { return progress{r.Progress, r.Total, r.Message} }

// mergedProgress keeps the latest report until it can be written, so that a
// handler never waits for the store and a busy one costs few writes.
type mergedProgress struct {
	latest          progress
	dirty, flushing bool
}

func (r *run) setProgress(p progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress.latest, r.progress.dirty = p, true
	r.flushProgressLocked()
}

func (r *run) flushProgressLocked() {
	if r.progress.dirty && !r.progress.flushing && r.detached() && !r.leaving.Load() {
		r.progress.flushing = true
		r.m.chores.spawn(r.flushProgress)
	}
}

func (r *run) flushProgress() {
	for {
		r.mu.Lock()
		again := r.progress.dirty && r.ctx.Err() == nil
		r.progress.flushing = again
		r.mu.Unlock()
		if !again {
			return
		}
		_, _ = r.write(r.ctx, report(r.takeProgress())) // fails only when the run is over
		sleep(r.ctx, progressInterval, nil)
	}
}

func (r *run) takeProgress() progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress.dirty = false
	return r.progress.latest
}

// withProgress adds the report that has not been written yet, if any, to t.
func (r *run) withProgress(t transition) transition {
	r.mu.Lock()
	p := r.progress
	r.mu.Unlock()
	return func(d *draft) error {
		if p.dirty {
			p.latest.writeTo(&d.Record)
		}
		return t(d)
	}
}
