package mcptasks

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// runMemory is what a run knows of its task's journal, and which names it has used.
type runMemory struct {
	read int // entries
	// recorded holds the steps of earlier attempts, until they are replayed.
	recorded map[string]json.RawMessage
	// replies holds closed questions, until the asking call takes them.
	replies map[string]*savedReply
	// inherited holds the questions that earlier attempts left open.
	inherited map[string]question
	steps     map[string]struct{}
	keys      map[string]int // how often each key has been asked for
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// readJournal learns the replies that are new, and returns the new entries.
func (r *run) readJournal(ctx context.Context) ([]entry, error) {
	r.mu.Lock()
	skip := r.memory.read
	r.mu.Unlock()
	entries, err := retry(ctx, func() ([]entry, error) { return r.m.journal(r.m.alive, r.id, skip) })
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries[min(r.memory.read-skip, len(entries)):] { // another reader may have been quicker
		r.memory.read++
		if e.Reply != nil {
			put(&r.memory.replies, e.Reply.Key, e.Reply)
		}
	}
	return entries, nil
}

// step returns the recorded value of a step, or runs it and records its value.
func (r *run) step(ctx context.Context, name string, do func() ([]byte, error)) (value json.RawMessage, err error) {
	if value, err = r.beginStep(name); value != nil || err != nil {
		return value, err
	}
	defer func() {
		if value == nil { // a step that failed may be tried again
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.memory.steps, name)
		}
	}()
	if err := r.confirmLease(ctx); err != nil {
		return nil, err
	}
	data, err := do()
	if err != nil {
		return nil, err
	}
	if err := r.m.limits.checkValue(fmt.Sprintf("value of step %q", name), data, nil); err != nil {
		return nil, err
	}
	if err := r.saveStep(encode(entry{Step: &savedStep{Name: name, Value: data}})); err != nil {
		return nil, err
	}
	return data, nil
}

// beginStep reserves a name, and returns its value if it has one.
func (r *run) beginStep(name string) (json.RawMessage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, used := r.memory.steps[name]; used {
		return nil, fmt.Errorf("mcptasks: step %q is used twice in one call; give each step a name of its own, "+
			"such as one that holds the loop's index", name)
	}
	if len(r.memory.steps) == maxSteps {
		return nil, fmt.Errorf("%w: %d steps in one task", ErrLimit, maxSteps)
	}
	put(&r.memory.steps, name, struct{}{})
	defer delete(r.memory.recorded, name)
	return r.memory.recorded[name], nil
}

// confirmLease keeps a process that was paused or cut off from starting a step
// of a task that has meanwhile gone to another.
func (r *run) confirmLease(ctx context.Context) error {
	r.mu.Lock()
	stale := r.detached() && time.Since(r.confirmed) >= r.m.lease
	r.mu.Unlock()
	if stale {
		if _, err := r.write(ctx, extend(r.m.lease)); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// saveStep records a step, or keeps it for the task that the call may become.
func (r *run) saveStep(entry []byte) error {
	r.turn <- struct{}{}
	detached := r.detached()
	if !detached {
		r.origin.steps = append(r.origin.steps, entry)
	}
	<-r.turn
	if !detached {
		return nil
	}
	_, err := r.write(r.ctx, recordStep(entry))
	return err
}
