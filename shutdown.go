package mcptasks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// shutdownGrace is how long Shutdown may outlast its context, to record why the
// remaining tasks failed and to see its goroutines end.
const shutdownGrace = time.Second

// Shutdown refuses new tasks, hands resumable ones over at once, and lets the
// others finish until ctx ends, so give it a fresh context with a deadline. Those
// that have not finished then fail, their handlers' contexts end with
// [ErrShutdown], and within two seconds Shutdown returns an error that wraps that
// of ctx. No goroutine remains, unless a handler, a hook or a store that is down
// ignores its context.
//
// Requests that wait for a task are answered too, so call Shutdown before that
// of the HTTP server. Tasks can still be read and settled afterwards.
func (m *Manager) Shutdown(ctx context.Context) error {
	m.stopAccepting()
	for _, r := range m.runs.all() {
		if r.movable() {
			r.handOver()
		}
	}
	if _, bounded := ctx.Deadline(); !bounded && ctx.Err() == nil && len(m.staying()) > 0 {
		m.logger.Info("mcptasks: Shutdown is waiting for running tasks; to bound that, give its context a deadline")
	}
	err := m.drain(ctx)
	if err != nil {
		late := m.staying()
		for _, r := range late {
			r.stop(ErrShutdown)
		}
		err = fmt.Errorf("mcptasks: Shutdown ran out of time, and stopped %d running calls: %w", len(late), err)
		if withGrace(m.drain) && len(late) == 0 {
			err = nil // only hand-overs were left
		}
	}
	m.stop()
	withGrace(func(ctx context.Context) error { return cmp.Or(m.loops.wait(ctx), m.drain(ctx)) })
	return err
}

// movable reports whether another process could take the run's task over.
func (r *run) movable() bool { return r.policy.resumable && r.detached() && !r.m.privateStore }

// staying returns the runs that must end in this process.
func (m *Manager) staying() []*run { return slices.DeleteFunc(m.runs.all(), (*run).movable) }

func (m *Manager) drain(ctx context.Context) error {
	return cmp.Or(m.handlers.wait(ctx), m.chores.wait(ctx))
}

// withGrace reports whether wait returned in time. What is left ignores its context.
func withGrace(wait func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	return wait(ctx) == nil
}
