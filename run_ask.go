package mcptasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// ask puts questions to the client through the task, and waits for all answers.
func (r *run) ask(ctx context.Context, requests mcp.InputRequests) (mcp.InputResponses, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	encoded := make(map[string]json.RawMessage, len(requests))
	for name, request := range requests {
		var err error
		if encoded[name], err = encodeQuestion(name, request, r.client.Capabilities); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(context.Cause(ctx), r.detach(ctx)); err != nil {
		return nil, err
	}
	keys, fresh, wait, err := r.assignKeys(encoded)
	if err != nil {
		return nil, err
	}

	w := r.m.watchers.add(r.id)
	defer r.m.watchers.remove(w)
	if len(fresh) > 0 {
		if _, err := r.write(ctx, r.withProgress(pose(fresh, r.m.limits.InputWait, r.m.limits.ResultBytes))); err != nil {
			return nil, err
		}
	}
	if err := r.awaitReplies(ctx, w, slices.Collect(maps.Values(keys)), wait); err != nil {
		return nil, err
	}
	return r.takeReplies(keys, requests)
}

// assignKeys gives each question a key that the task has not used for another,
// and the same one in every attempt. It also returns, by key, the questions that
// no attempt has asked yet, and how long there is to answer.
func (r *run) assignKeys(questions map[string]json.RawMessage) (
	keys map[string]string, fresh map[string]json.RawMessage, wait time.Duration, err error,
) {
	r.mu.Lock()
	defer r.mu.Unlock()
	mem := &r.memory
	if len(mem.keys)+len(questions) > maxQuestions {
		return nil, nil, 0, fmt.Errorf("%w: %d questions in one task", ErrLimit, maxQuestions)
	}
	keys, fresh, wait = map[string]string{}, map[string]json.RawMessage{}, r.m.limits.InputWait
	for _, name := range slices.Sorted(maps.Keys(questions)) {
		key := name
		for mem.keys[key] > 0 {
			mem.keys[name]++
			key = fmt.Sprintf("%s#%d", name, mem.keys[name])
		}
		put(&mem.keys, key, 1)
		keys[name] = key

		if q, open := mem.inherited[key]; open && !q.Deadline.IsZero() {
			wait = min(wait, time.Until(q.Deadline))
		} else if !open && mem.replies[key] == nil {
			fresh[key] = questions[name]
		}
	}
	return keys, fresh, wait, nil
}

// awaitReplies returns nil once each key has a reply, or one has a refusal.
func (r *run) awaitReplies(ctx context.Context, w *watcher, keys []string, wait time.Duration) error {
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	for {
		if _, err := r.readJournal(ctx); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		open, refused := r.unanswered(keys)
		if len(open) == 0 {
			return nil
		}
		why := savedReply{Refusal: "the tool stopped waiting"}
		if !refused {
			select {
			case <-w.woken:
				continue
			case <-timeout.C:
				why = savedReply{TimedOut: true}
			case <-ctx.Done():
			case <-r.ctx.Done():
			}
		}
		if r.ctx.Err() != nil { // the questions stay open for the next attempt, if any
			return context.Cause(r.ctx)
		}
		if err := cmp.Or(r.withdraw(open, why), context.Cause(ctx)); err != nil {
			return err
		}
	}
}

// withdraw closes questions without an answer. One that came just before stands.
func (r *run) withdraw(keys []string, why savedReply) error {
	replies := make(map[string][]byte, len(keys))
	for _, why.Key = range keys {
		replies[why.Key] = why.entry()
	}
	_, err := r.write(r.ctx, resolve(replies))
	return err
}

func (r *run) unanswered(keys []string) (open []string, refused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range keys {
		reply := r.memory.replies[key]
		if reply == nil {
			open = append(open, key)
		}
		refused = refused || reply != nil && reply.Answer == nil
	}
	return open, refused
}

func (r *run) takeReplies(keys map[string]string, requests mcp.InputRequests) (mcp.InputResponses, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	responses := make(mcp.InputResponses, len(keys))
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		reply := r.memory.replies[keys[name]]
		delete(r.memory.replies, keys[name])
		var err error
		switch {
		case reply.TimedOut:
			err = ErrNoAnswer
		case reply.Unsupported:
			err = fmt.Errorf("%w: %s", ErrUnsupported, reply.Refusal)
		case reply.Answer == nil:
			err = errors.New(reply.Refusal)
		default:
			responses[name], err = decodeAnswer(requests[name].Method, reply.Answer)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("question %q: %w", name, err))
		}
	}
	return responses, errors.Join(failures...)
}
