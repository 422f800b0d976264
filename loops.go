package mcptasks

import (
	"context"
	"errors"
	"sync"
	"time"
)

// This file is the manager's work in the background. Each job has a goroutine,
// so that a store that stalls on one does not hold up the others. No task has a
// timer of its own.

const sweepBatch = 1000

func (m *Manager) startLoops() {
	m.keepRunning(m.alive, "watch for changes", func(ctx context.Context) error {
		return m.store.Watch(ctx, m.namespace, m.notice)
	})
	if m.workers > 0 {
		m.keepRunning(m.accepting, "dispatch tasks", m.dispatch)
	}
	m.loops.spawn(func() {
		for sleep(m.alive, m.lease*3/10, m.renewNow) {
			m.renew()
		}
	})
	m.loops.spawn(func() {
		for sleep(m.alive, m.tick(), nil) {
			m.checkRuns()
			m.outbox.expire()
		}
	})
	m.loops.spawn(m.keepSweeping)
}

// keepSweeping sweeps at each tick. After the store was down or the machine
// asleep, living workers get the time of a lease to renew theirs first.
func (m *Manager) keepSweeping() {
	for pause := m.tick(); ; {
		expected := time.Now().Add(pause).Round(0) // only the wall clock runs while a machine sleeps
		if !sleep(m.accepting, pause, nil) {
			return
		}
		if pause = m.tick(); time.Since(expected) > m.lease/2 || errors.Is(m.sweep(), errStore) {
			pause = m.lease
		}
	}
}

// tick is the precision of time limits: a second by default.
func (m *Manager) tick() time.Duration {
	return max(min(m.lease, m.limits.RunTime)/10, 5*time.Millisecond)
}

// keepRunning calls f again whenever it returns, until ctx ends.
func (m *Manager) keepRunning(ctx context.Context, action string, f func(context.Context) error) {
	m.loops.spawn(func() {
		for failures := 0; ctx.Err() == nil; failures++ {
			began := time.Now()
			_ = m.storeError(ctx, action, f(ctx)) // logs it
			if time.Since(began) > time.Minute {
				failures = 0
			}
			sleep(ctx, backoff(failures), nil)
		}
	})
}

// renew extends all this process's leases in one call. What comes back also
// reveals a cancel or an answer whose notification was lost.
func (m *Manager) renew() {
	runs := map[string]*run{}
	var held []Stamp
	for _, r := range m.runs.all() {
		if r.detached() {
			runs[r.id] = r
			held = append(held, Stamp{ID: r.id, Phase: PhaseHeld, Epoch: r.epoch.Load()})
		}
	}
	if len(held) == 0 {
		return
	}
	ctx, cancel := context.WithTimeoutCause(m.alive, m.lease/2, errStore)
	defer cancel()
	asked := time.Now()
	renewed, err := m.store.Renew(ctx, m.namespace, held, m.lease)
	if errors.Is(m.storeError(ctx, "renew leases", err), errStore) {
		sleep(m.alive, m.lease/20, nil)
		m.renewNow.raise()
	}
	if err != nil {
		return
	}
	for _, stamp := range renewed {
		if r := runs[stamp.ID]; r != nil {
			r.mu.Lock()
			r.confirmed = asked
			r.mu.Unlock()
			m.watchers.wake(stamp)
			delete(runs, stamp.ID)
		}
	}
	for _, r := range runs {
		r.lose()
	}
}

// checkRuns stops the runs that are out of time.
func (m *Manager) checkRuns() {
	now := time.Now()
	for _, r := range m.runs.all() {
		r.mu.Lock()
		late := reached(r.deadline, now)
		r.mu.Unlock()
		if late {
			r.stop(ErrTimedOut)
		}
		r.session.collect()
	}
}

// sweep deals with the tasks that have fallen due, and deletes the expired.
func (m *Manager) sweep() error {
	began := time.Now()
	var lapses sync.WaitGroup
	defer lapses.Wait()
	slots := make(chan struct{}, 16) // enough for a store to commit them together
	for rec, err := range m.records(m.accepting, Query{Phases: unfinished, Due: true, Limit: sweepBatch}) {
		if err != nil {
			return err
		}
		if time.Since(began) > m.lease/2 {
			break // if the store stalled, the workers could not renew either; look again
		}
		if r := m.runs.get(rec.ID); r != nil && r.epoch.Load() == rec.Epoch {
			continue // ours, and only late in being renewed
		}
		slots <- struct{}{}
		lapses.Go(func() {
			defer func() { <-slots }()
			_, _ = m.change(m.alive, rec.ID, lapse(m.limits.Attempts)) // another replica may be first
		})
	}
	return m.purge()
}

var unfinished = []Phase{PhaseQueued, PhaseHeld, PhaseOpen}

// purge deletes expired tasks for at most a tick, so that lapses are not kept waiting.
func (m *Manager) purge() error {
	ctx, cancel := m.bounded(m.accepting)
	defer cancel()
	for began := time.Now(); time.Since(began) < m.tick(); {
		if n, err := m.store.Purge(ctx, sweepBatch); n < sweepBatch {
			return m.storeError(ctx, "purge tasks", err)
		}
	}
	return nil
}
