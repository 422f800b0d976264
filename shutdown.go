package mcptasks

import (
	"cmp"
	"context"
	"time"
)

// shutdownGrace is how long Shutdown may outlast its context, to record why the
// remaining tasks failed and to see its goroutines end.
const shutdownGrace = time.Second

// Shutdown refuses new tasks, hands resumable ones over at once, and lets the
// others finish until ctx ends. Those that have not then fail, their handlers'
// contexts end with [ErrShutdown], and within two seconds Shutdown returns the
// error of ctx. No goroutine remains, unless a handler, a hook or a store that is
// down ignores its context.
//
// Requests that wait for a task are answered too, so call Shutdown before that
// of the HTTP server. Tasks can still be read and settled afterwards.
func (m *Manager) Shutdown(ctx context.Context) error {
	m.stopAccepting()
	for _, r := range m.runs.all() {
		if r.policy.resumable && r.detached() {
			r.handOver()
		}
	}
	err := m.drain(ctx)
	if err != nil {
		for _, r := range m.runs.all() {
			r.stop(ErrShutdown)
		}
		withGrace(m.drain)
	}
	m.stop()
	withGrace(func(ctx context.Context) error { return cmp.Or(m.loops.wait(ctx), m.drain(ctx)) })
	return err
}

func (m *Manager) drain(ctx context.Context) error {
	return cmp.Or(m.handlers.wait(ctx), m.chores.wait(ctx))
}

func withGrace(wait func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	_ = wait(ctx) // what is left ignores its context
}
