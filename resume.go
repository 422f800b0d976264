package mcptasks

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// dispatch runs queued tasks until ctx ends.
func (m *Manager) dispatch(ctx context.Context) error {
	if d, ok := m.store.(Dispatcher); ok {
		return d.Dispatch(ctx, Worker{Namespace: m.namespace, Concurrency: m.workers, Lease: m.lease, Run: m.resume})
	}
	var busy sync.Map
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, m.workers)
	for sleep(ctx, m.tick(), m.queued) {
		for rec, err := range m.records(ctx, Query{Phases: []Phase{PhaseQueued}, Limit: sweepBatch}) {
			if err != nil || m.server.GetTool(rec.Tool) == nil {
				continue
			}
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return nil
			}
			id := rec.ID
			if _, offered := busy.LoadOrStore(id, true); offered {
				<-slots
				continue
			}
			running.Go(func() {
				m.resume(id)
				busy.Delete(id)
				<-slots
			})
		}
	}
	return nil
}

// resume is [Worker.Run].
func (m *Manager) resume(id string) bool {
	m.handlers.enter()
	defer m.handlers.leave()
	if m.accepting.Err() != nil {
		return false
	}
	rec, err := m.load(m.alive, id)
	if err != nil || rec.Phase != PhaseQueued {
		return err == nil || errors.Is(err, ErrNotFound)
	}
	tool := m.server.GetTool(rec.Tool)
	if tool == nil {
		return false
	}
	asked := time.Now()
	if rec, err = m.change(m.alive, id, claim(m.lease)); err != nil || rec.Phase != PhaseHeld {
		return !errors.Is(err, errStore) && m.alive.Err() == nil
	}
	s, _ := rec.state() // claim has just encoded it

	r := m.newRun(context.Background(), id, rec.Owner, *tool, policy{resumable: true})
	r.memory.inherited = s.Questions
	m.runs.add(r)
	r.hold(&rec, s.RunTime, asked)
	m.handlers.spawn(func() { r.execute(r.repeat) })
	<-r.released
	return true
}

// repeat makes the stored call again.
func (r *run) repeat() mcp.JSONRPCMessage {
	ctx, call, err := r.restore()
	if err != nil {
		if r.ctx.Err() == nil {
			r.m.logger.Error("mcptasks: cannot resume a task", "task", r.id, "tool", r.tool.Tool.Name, "error", err)
		}
		return nil
	}
	ctx = r.startSpan(r.m.restoreTrace(ctx, call.Trace))
	for failures := 0; ; failures++ {
		response := r.pass(ctx, call.Params)
		// The server's rate limit delays work that it has accepted once.
		if r.entered.Load() || errorIn(response).Code != codeRateLimited || !sleep(ctx, backoff(failures), nil) {
			return response
		}
	}
}

// restore gives the run what earlier attempts left, and returns its context.
func (r *run) restore() (context.Context, *savedCall, error) {
	entries, err := r.readJournal(r.ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(entries) == 0 || entries[0].Call == nil {
		return nil, nil, errors.New("its call was not stored")
	}
	call := entries[0].Call
	r.introduce(call.Client)
	r.mu.Lock()
	for _, e := range entries {
		if e.Step != nil {
			put(&r.memory.recorded, e.Step.Name, e.Step.Value)
		}
	}
	r.mu.Unlock()
	if r.m.restore == nil {
		return r.ctx, call, nil
	}
	ctx, err := r.m.restore(r.ctx, call.Context)
	if err == nil && (ctx == nil || runOf(ctx) != r) {
		err = errors.New("the restore function of WithSavedContext must derive its context from the one it is given")
	}
	return ctx, call, err
}
