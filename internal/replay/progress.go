package replay

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/task"
)

// progressInterval is the least time between two writes of one task's progress.
const progressInterval = 100 * time.Millisecond

// Progress keeps what an attempt has to show, its latest report and its activities, until that
// can be written. It goes along with the attempt's other writes, and otherwise through the
// throttle, so that a handler never waits for it.
type Progress struct {
	replay   *Replay
	flushing atomic.Bool

	mu     sync.Mutex
	latest task.Progress
	// reported counts reports, and written is the last that the store has.
	reported, written int
	// reached is how far earlier attempts got, until this one is further.
	reached *task.Progress
}

// Report takes a handler's progress, unless a replay is only catching up with it.
func (p *Progress) Report(done, total float64, message string) {
	report := task.NewProgress(done, total, message, p.replay.env.Limits)
	p.mu.Lock()
	if p.reached == nil || report.Done > p.reached.Done || report.Done == p.reached.Done && !p.replay.journal.catchingUp() {
		p.latest, p.reached = report, nil
		p.reported++
	}
	p.mu.Unlock()
	p.flushSoon()
}

// Take returns the latest report, for the task that is about to be created.
func (p *Progress) Take() task.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.written = p.reported
	return p.latest
}

// overtake notes that the attempt has got further than any before.
func (p *Progress) overtake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reached = nil
}

// unwritten returns what a write should show, or nil, and what to call once it has.
func (p *Progress) unwritten() (show func(*task.Draft), written func()) {
	shown, doingChanged := p.replay.Activities.unwritten()
	p.mu.Lock()
	latest, reported, dirty := p.latest, p.reported, p.reported > p.written
	p.mu.Unlock()
	if !dirty && !doingChanged {
		return nil, func() {}
	}
	show = func(d *task.Draft) {
		d.Doing = describe(shown)
		if dirty {
			_ = task.ShowProgress(latest)(d)
		}
	}
	return show, func() {
		p.replay.Activities.wrote(shown)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.written = reported
	}
}

func (p *Progress) dirty() bool {
	show, _ := p.unwritten()
	return show != nil && p.replay.Lease.Held() && p.replay.ctx.Err() == nil
}

func (p *Progress) flushSoon() {
	if p.dirty() && !p.flushing.Swap(true) {
		p.replay.env.Life.Writes.Go(p.flush)
	}
}

func (p *Progress) flush() {
	r := p.replay
	for failures := 0; p.dirty(); {
		var err error
		r.env.Throttle.pass(r.ctx, r.Owner, func() { err = r.Lease.touch() })
		pause := progressInterval
		if err != nil {
			pause, failures = pause+async.Backoff(failures), failures+1
		}
		async.Sleep(r.ctx, pause, nil)
	}
	p.flushing.Store(false)
	p.flushSoon()
}
