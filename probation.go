package mcptasks

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// probation finds the one task that crashes its process among those that went down
// with it. Suspects come back in trials that do not overlap, and each that outlives its
// earlier attempts is cleared and makes room. The runner asks it before a claim.
type probation struct {
	attempts int // see Limits

	mu      sync.Mutex
	waiting []*suspect // in the order of their trials
	onTrial []*suspect
	// crowd is the most that were here at once, since there were none.
	crowd int
}

// A trial is the company in which a suspect comes back.
type trial int

const (
	alone    trial = iota // for a last attempt
	inAGroup              // for the one before
	// together is for tasks that get further between crashes. None is failed for them,
	// but the culprit may be among these, and must not cost the others an attempt.
	together
)

type suspect struct {
	trial    trial
	admitted chan struct{}
}

// watches reports whether a task with so many crashes behind it can be cleared.
func (p *probation) watches(crashes int) bool { return crashes >= min(2, p.attempts-1) && crashes > 0 }

func (p *probation) trialOf(s *state) (_ trial, needed bool) {
	near := func(crashes int) bool { return p.watches(crashes) && crashes >= p.attempts-2 }
	switch {
	case !near(s.Crashes):
		return together, near(s.suspicion())
	case s.Crashes >= p.attempts-1:
		return alone, true
	}
	return inAGroup, true
}

// admit waits for a task's turn. It returns what ends its trial, which may be called
// more than once, or false if ctx ended first.
func (p *probation) admit(ctx context.Context, task *state) (release func(), ok bool) {
	trial, needed := p.trialOf(task)
	if !needed {
		return func() {}, true
	}
	s := &suspect{trial: trial, admitted: make(chan struct{})}
	p.rearrange(func() {
		behind := sort.Search(len(p.waiting), func(i int) bool { return p.waiting[i].trial > trial })
		p.waiting = slices.Insert(p.waiting, behind, s)
	})
	release = sync.OnceFunc(func() {
		is := func(other *suspect) bool { return other == s }
		p.rearrange(func() { p.waiting, p.onTrial = slices.DeleteFunc(p.waiting, is), slices.DeleteFunc(p.onTrial, is) })
	})
	select {
	case <-s.admitted:
		return release, true
	case <-ctx.Done():
		release()
		return nil, false
	}
}

// rearrange makes a change, and admits whoever there is then room for. Groups of the
// square root make the rounds in groups and the rounds alone about as many.
func (p *probation) rearrange(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.crowd = max(p.crowd, len(p.waiting)+len(p.onTrial))
	if len(p.waiting)+len(p.onTrial) == 0 {
		p.crowd = 0
	}
	for len(p.waiting) > 0 {
		next, n := p.waiting[0], len(p.onTrial)
		if n > 0 && (next.trial != p.onTrial[0].trial || next.trial == alone || next.trial == inAGroup && n*n >= p.crowd) {
			return
		}
		p.waiting, p.onTrial = p.waiting[1:], append(p.onTrial, next)
		close(next.admitted)
	}
}

// watchSuspect returns once an attempt has ended, or has lived for a time, which
// clears it. However long that is, it keeps no other waiting for more than slowCrash would.
func watchSuspect(a *attempt, lifetime time.Duration, release func()) {
	defer release()
	patience := time.AfterFunc(2*slowCrash+a.term.base, release)
	defer patience.Stop()
	outlived := time.NewTimer(lifetime)
	defer outlived.Stop()
	select {
	case <-a.over:
	case <-outlived.C:
		_, _ = a.lease.write(a.ctx, acquit) // fails only when the attempt is over
	}
}
