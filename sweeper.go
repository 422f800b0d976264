package mcptasks

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
)

const (
	sweepBatch = 1000
	// dueBatch is larger, because a store may have to sort all that are due for each page.
	dueBatch = 10_000
)

var unfinished = []Phase{PhaseQueued, PhaseHeld, PhaseOpen}

// A sweeper deals with the tasks that have fallen due, deletes the expired, and
// points out those that nobody can run. Every process has one, on a goroutine of the
// scheduler's, and they may race.
type sweeper struct {
	runner  *runner
	repo    *repository
	monitor *monitor
	life    *lifetime
	// lease is the user's, and attempts as in Limits.
	lease, tick time.Duration
	attempts    int
	// cursors hold where patrol goes on, by what it looks for.
	cursors [2]Search
	// behind is set while more tasks have expired than have been purged.
	behind bool
}

// run sweeps at once and at each tick. After the store was down or the machine
// asleep, living workers get the time of a lease to renew theirs first.
func (s *sweeper) run() {
	for round := 0; ; round++ {
		pause := s.tick
		if errors.Is(s.sweep(round), errStore) {
			pause = s.lease
		}
		for {
			expected := time.Now().Add(pause).Round(0) // only the wall clock runs while a machine sleeps
			if !async.Sleep(s.life.accepting, pause, nil) {
				return
			}
			if time.Since(expected) <= s.lease/2 || pause == s.lease {
				break
			}
			pause = s.lease
		}
	}
}

func (s *sweeper) sweep(round int) error {
	var certain, lapsed []*Record
	for rec, err := range s.repo.records(s.life.accepting, Query{Phases: unfinished, Due: true, Limit: dueBatch}) {
		if err != nil {
			return err
		}
		switch a := s.runner.get(rec.ID); {
		case isSealed(rec): // it is for a process that has its key
		case a != nil && a.lease.epoch.Load() == rec.Epoch: // ours, and only late in being renewed
		case rec.Phase != PhaseHeld || rec.abandoned():
			certain = append(certain, rec)
		default:
			lapsed = append(lapsed, rec)
		}
	}
	crowd := len(certain)+len(lapsed) > 1
	s.lapseAll(certain, crowd)
	if len(lapsed) > 0 {
		if err := s.giveHoldersAChance(lapsed); err != nil {
			return err
		}
		if s.lapseAll(lapsed, crowd) {
			return errStore // for that holder, it has just been down
		}
	}
	return s.tidy(round)
}

// giveHoldersAChance returns nil once the store has been seen to take renewals
// promptly for a while. Until then, a lease that has lapsed says nothing of its
// holder: the store may have stalled, in a way that no read shows.
func (s *sweeper) giveHoldersAChance(lapsed []*Record) error {
	probes, ctx := make([]Stamp, len(lapsed)), s.life.accepting
	for i, rec := range lapsed {
		probes[i] = Stamp{ID: rec.ID, Phase: PhaseHeld, Epoch: -1}
	}
	began := time.Now()
	for calm, prompt, unprobed := began, 0, probes; ; {
		// Each lease is probed once, since any one may hold up the renewal of all.
		some := probes[:1]
		if len(unprobed) > 0 {
			some = unprobed[:min(len(unprobed), sweepBatch)]
			unprobed = unprobed[len(some):]
		}
		asked := time.Now()
		if _, err := s.repo.renew(ctx, some, s.lease, s.lease); err != nil {
			return err
		}
		prompt++
		switch took := time.Since(asked); {
		case took > s.lease/2 && len(some) == 1:
			return errStore
		case took > s.lease/20 && (time.Since(began) < s.lease || len(some) > 1): // after that it is just a slow store
			calm, prompt = time.Now(), 0
		case len(unprobed) > 0:
			continue
		case prompt >= 4 && time.Since(calm) >= 3*s.lease/50:
			return nil
		}
		if !async.Sleep(ctx, s.lease/50, nil) {
			return ctx.Err()
		}
	}
}

// lapseAll reports whether a lease has meanwhile been renewed, but so slowly that
// most of it was spent on the way.
func (s *sweeper) lapseAll(due []*Record, crowd bool) bool {
	var lapses sync.WaitGroup
	var spent atomic.Bool
	// In an order of its own, so that sweepers share the work instead of each doing all.
	rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	slots := make(chan struct{}, 256) // enough for a store to commit them together
	for _, rec := range due {
		if !async.Send(s.life.accepting, slots) {
			break
		}
		t := func(d *draft) error {
			if d.Record.Phase == PhaseHeld && d.Record.Epoch == rec.Epoch &&
				d.Record.DueAt.After(rec.DueAt) && d.Record.due(d.Now.Add(s.lease/2)) {
				spent.Store(true)
			}
			if d.Record.Epoch != rec.Epoch || !d.Record.DueAt.Equal(rec.DueAt) {
				return errUnchanged // a renewal that was long under way shows a holder that lives
			}
			return lapse(s.attempts, s.lease, crowd)(d)
		}
		lapses.Go(func() {
			defer func() { <-slots }()
			if rec.Phase == PhaseHeld {
				s.runner.takeOver(rec, t)
			} else {
				_, _ = s.repo.change(s.life.alive, rec.ID, t) // another replica may be first
			}
		})
	}
	lapses.Wait()
	return spent.Load()
}

// tidy does what can wait, seldom enough to cost an idle database little.
func (s *sweeper) tidy(round int) error {
	if round%10 == 9 {
		s.patrol(&s.cursors[0], sweepBatch, StageQueued)
	}
	if round%30 == 14 { // most of these are not due, and there may be very many
		s.patrol(&s.cursors[1], 100, StageAsleep, StageWaiting)
	}
	// Purging stops after a tick, so that lapses are not kept waiting, and then goes on at the next.
	for began := time.Now(); round%5 == 4 || s.repo.inMemory() || s.behind; {
		var err error
		s.behind, err = s.repo.purge(s.life.accepting, sweepBatch)
		if !s.behind || time.Since(began) >= s.tick {
			return err
		}
	}
	return nil
}

// patrol looks at one page of waiting tasks, and has those that are ready say why they
// do not run. If this process cannot run one, whoever can would long have taken it, or
// would be busy with others like it.
func (s *sweeper) patrol(cursor *Search, size int, stages ...Stage) {
	search, seen, now := *cursor, 0, time.Now()
	search.Stages, search.Limit, *cursor = stages, size, Search{}
	atWork := sync.OnceValue(s.toolsAtWork)
	for rec, err := range s.repo.find(s.life.accepting, search) {
		if err != nil {
			return
		}
		tool, p := s.runner.tools.toResume(s.runner.env.bridge.Server, rec.Tool)
		switch note := p.placeNote(); {
		case rec.Phase != PhaseQueued || rec.Marks.WakeAt.After(now) || isSealed(rec):
		case (tool == nil || cap(s.runner.workers) == 0) && !atWork()[rec.Tool]:
			s.explain(rec, strand(s.lease/2), fmt.Sprintf("mcptasks: tasks of the tool %q are queued, and no process has taken them; "+
				"if it was renamed, give the new tool mcptasks.FormerNames, and see that not all processes have WithWorkers(0)", rec.Tool))
		case note != "" && note != rec.Message && atWork()[rec.Tool]:
			s.explain(rec, awaitPlace(note), "")
		}
		seen++
		if seen == size {
			*cursor = Search{AfterCreatedAt: rec.CreatedAt, AfterID: rec.ID}
			return
		}
	}
}

func (s *sweeper) toolsAtWork() (tools map[string]bool) {
	for rec, err := range s.repo.records(s.life.accepting, Query{Phases: []Phase{PhaseHeld}, Limit: sweepBatch}) {
		if err == nil {
			put(&tools, rec.Tool, true)
		}
	}
	return tools
}

// explain applies t when there is time for it, and then logs any warning.
func (s *sweeper) explain(rec *Record, t transition, warning string) {
	s.life.writes.Go(func() {
		s.runner.env.lane.pass(s.life.accepting, rec.Owner, func() {
			if _, err := s.repo.change(s.life.accepting, rec.ID, t); err == nil && warning != "" {
				s.monitor.warnOnce(warning)
			}
		})
	})
}
