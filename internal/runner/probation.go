package runner

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

const (
	// trialWindow is the time over which suspects are brought back, however many they are.
	trialWindow = 80 * time.Second
	// fewSuspects is the most that are tried one at a time.
	fewSuspects = 16
)

// probation finds the one task or end function that crashes its process, among those that went
// down with it. Suspects wait in the store, where they hold nothing, and come back one after
// another at a steady pace. Each that outlives its earlier attempts is cleared, so the next crash
// takes only the few that were on trial. Only a crash in a trial with no other suspect gives one up.
// Those are held at the last attempt if they fit into the window, and otherwise after one crash more.
type probation struct {
	*Runner
	woken async.Wakeup

	mu      sync.Mutex
	waiting []*suspect // in the order of their trials
	known   map[string]bool
	// peers counts those that have come with each number of crashes, since there were none, and
	// arrived is when the last did.
	peers   map[int]int
	arrived time.Time
	// onTrial counts those that have come back and are not yet cleared.
	onTrial int
}

type suspect struct {
	task.Suspicion
	id string
	// try brings it back, and returns when it has been cleared or is over.
	try func(alone bool)
}

// addTask takes a task in [driver.StageSuspect].
func (p *probation) addTask(seen *task.Task) {
	id, epoch := seen.ID, seen.Epoch
	p.add(&suspect{Suspicion: seen.Suspicion, id: id, try: func(alone bool) {
		if !p.workers.TakeUnless(p.Life.Accepting) {
			return
		}
		if a, t, _ := p.claim(id, alone, func(d *task.Draft) error {
			if d.Epoch != epoch { // it has run elsewhere meanwhile, and may need another kind of trial
				return task.ErrUnchanged
			}
			return nil
		}); a != nil {
			a.observe(t.Suspicion)
		}
	}})
}

// add puts a suspect behind those that have crashed no more often, since they are the likelier to be innocent.
func (p *probation) add(s *suspect) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.known[s.id] {
		lazymap.Put(&p.known, s.id, true)
		p.peers[s.Crashes]++
		p.arrived = time.Now()
		behind := sort.Search(len(p.waiting), func(i int) bool { return p.waiting[i].Crashes > s.Crashes })
		p.waiting = slices.Insert(p.waiting, behind, s)
		p.woken.Raise()
	}
}

func (p *probation) run() {
	var last time.Time // when the last trial began
	for ctx, exclusive := p.Life.Accepting, false; ctx.Err() == nil; {
		s, alone, wait := p.next(time.Since(last), exclusive)
		if s == nil {
			async.Sleep(ctx, wait, p.woken)
			continue
		}
		last, exclusive = time.Now(), alone
		p.Life.Loops.Go(func() {
			defer p.done(s)
			s.try(alone)
		})
	}
}

// next removes the suspect that may come back now, or says how long to wait for that at most.
// The last trial began some time ago, and may be one that no other is to join.
func (p *probation) next(since time.Duration, exclusive bool) (s *suspect, alone bool, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		return nil, false, task.MaxDuration
	}
	s, attempts := p.waiting[0], p.Limits.Attempts
	peers, crowd := p.peers[s.Crashes], 0
	for _, n := range p.peers {
		crowd += n
	}
	fits := peers == 1 || time.Duration(peers)*s.TrialTime(p.Term.Base) <= trialWindow
	alone = s.Crashes >= attempts-1 && fits || s.Crashes >= attempts && peers <= fewSuspects
	switch {
	case alone && time.Since(p.arrived) < p.tick: // more of the same crash may be on their way
		return nil, false, p.tick - time.Since(p.arrived)
	case p.onTrial == 0:
	case alone || exclusive: // a trial may be long, but keeps nobody waiting for ever
		wait = 2*task.SlowCrash + p.Term.Base
	case s.Crashes >= attempts-2: // any other is far from its last attempt
		// Each crash past the last attempt shows that the trials overlapped too much, so the window grows.
		window := trialWindow
		for range min(s.Crashes-attempts+1, 5) {
			window *= 4
		}
		wait = window / time.Duration(crowd)
	}
	if since < wait {
		return nil, false, wait - since
	}
	p.waiting = p.waiting[1:]
	p.onTrial++
	return s, alone, 0
}

func (p *probation) done(s *suspect) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onTrial--
	delete(p.known, s.id)
	if len(p.known) == 0 {
		clear(p.peers)
	}
	p.woken.Raise()
}
