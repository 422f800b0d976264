package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// Ask puts questions to the client through the task, and returns all their answers. Detach makes
// the call a task, which is needed only for a question that is new.
func (r *Replay) Ask(ctx context.Context, requests mcp.InputRequests, client wire.Client, detach func() error) (_ mcp.InputResponses, err error) {
	if len(requests) == 0 {
		return nil, nil
	}
	encoded, err := encodeQuestions(requests, client)
	if err != nil {
		return nil, err
	}
	defer r.enter(ctx)(&err)
	for {
		q := round{wait: wait{Replay: r}}
		if err := q.run(ctx, encoded, detach); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(q.asked, func(a *asked) bool { return a.reply.Superseded }) {
			return q.answers(requests)
		}
	}
}

// encodeQuestions checks questions before a client sees them.
func encodeQuestions(requests mcp.InputRequests, client wire.Client) (map[string]json.RawMessage, error) {
	encoded := make(map[string]json.RawMessage, len(requests))
	for key, request := range requests {
		data, err := wire.EncodeQuestion(request)
		err = cmp.Or(task.CheckName("its key", key), err)
		if missing := wire.MissingCapability(request, client.Capabilities); err == nil && missing != "" {
			err = fmt.Errorf("%w %s", task.ErrUnsupported, missing)
		}
		if err == nil {
			encoded[key] = data
			continue
		}
		err = fmt.Errorf("question %q: %w", wire.Clip(key, wire.MaxNameBytes), err)
		// 2026-07-28 has a code for this, which the client should get if the handler returns the error.
		if refusal := wire.CapabilitiesRequired(requests, client); refusal != nil && errors.Is(err, task.ErrUnsupported) {
			refusal.Details.Message, refusal.Cause = err.Error(), err
			err = server.NewHandlerError(refusal)
		}
		return nil, err
	}
	return encoded, nil
}

// A round is questions that are asked together, from finding them in the journal or posing them to
// taking their replies. It belongs to the asking goroutine.
type round struct {
	wait
	asked []*asked

	// fresh holds the questions that no attempt has posed, entries their waits, and outdated the
	// replies to those that they replace.
	fresh    map[string]task.Question
	entries  []*task.Entry
	outdated []task.Reply
}

type asked struct {
	name, key string
	reply     *task.Reply
}

// run returns nil once each question has a reply, and the handler is to see them.
func (q *round) run(ctx context.Context, encoded map[string]json.RawMessage, detach func() error) error {
	names := slices.Sorted(maps.Keys(encoded))
	ids := make([]string, len(names))
	for i, name := range names {
		ids[i] = q.visit(task.Digest(q.site(ctx, task.KindQuestion, name), string(encoded[name])), 1)
	}
	// A round that could not be posed is recorded under its first question.
	unposed := task.Ending{ID: ids[0], Kind: task.KindQuestion, Name: names[0], Began: q.env.Repo.Now()}
	for i, name := range names {
		switch e, err := q.journal.take(task.EndKey(ids[i]), task.WaitKey(ids[i])); {
		case err != nil:
			return err
		case e != nil && e.End != nil:
			return e.End.Error
		case e != nil:
			q.include(name, e.Wait)
		default:
			if err := q.prepare(ctx, ids[i], name, encoded[name]); err != nil {
				return q.fail(unposed, err)
			}
		}
	}
	var refused error
	err := q.block(ctx, q.look, func() error {
		refused = q.pose(ctx, detach)
		return refused
	})
	switch {
	case refused != nil:
		return q.fail(unposed, refused)
	case err != nil && q.ctx.Err() != nil: // the questions stay open for the next attempt, if any
		return context.Cause(q.ctx)
	}
	return q.withdraw(err)
}

// include adds a question to the round, whose time is up when that of any is.
func (q *round) include(name string, w *task.Wait) {
	q.journal.withQuestions(func(keys *questionKeys) { delete(keys.open, w.Key) })
	if q.asked = append(q.asked, &asked{name: name, key: w.Key}); len(q.asked) == 1 {
		q.Wait = *w
	}
	q.Until, q.GiveUp = task.Earliest(q.Until, w.Until), task.Earliest(q.GiveUp, w.GiveUp)
}

// prepare gives a key to a question that has no entry.
func (q *round) prepare(ctx context.Context, id, name string, request json.RawMessage) (err error) {
	w := q.newWait(ctx, id, task.KindQuestion, name, q.InputWait)
	key, deadline := q.journal.findFirstFormat(name, request)
	w.Key, w.Until = key, task.Earliest(w.Until, deadline)
	if key == "" {
		var outdated []task.Reply
		site := q.site(ctx, task.KindQuestion, name)
		q.journal.withQuestions(func(keys *questionKeys) { w.Key, outdated, err = keys.next(name, site) })
		if err != nil {
			return err
		}
		lazymap.Put(&q.fresh, w.Key, task.Question{Request: request, Deadline: w.Until, Site: site})
		q.outdated = append(q.outdated, outdated...)
	}
	q.entries = append(q.entries, &task.Entry{Wait: &w})
	q.include(name, &w)
	return nil
}

// pose stores what prepare made.
func (q *round) pose(ctx context.Context, detach func() error) error {
	switch {
	case len(q.entries) == 0:
		return nil
	case q.ctx.Err() != nil:
		return context.Cause(q.ctx)
	case ctx.Err() != nil && len(q.fresh) > 0:
		return context.Cause(ctx)
	}
	if err := detach(); err != nil {
		return err
	}
	q.beforeRecording()
	var entries [][]byte
	for _, e := range q.entries {
		entries = append(entries, wire.Encode(e))
	}
	_, err := q.Lease.Write(q.ctx, func(d *task.Draft) error {
		_ = task.Answer(q.outdated...)(d) // they may have been answered
		return task.Ask(q.fresh, entries, q.env.Limits)(d)
	})
	for i := 0; err == nil && i < len(entries); i++ {
		q.journal.wrote(q.entries[i], len(entries[i]))
	}
	return err
}

// look is the round's check. It is done when all have a reply, or one has no answer.
func (q *round) look() (stillWaits, error) {
	if err := q.journal.refresh(); err != nil {
		return nil, err
	}
	var open []string
	refused := false
	for _, a := range q.asked {
		if a.reply == nil {
			e, err := q.journal.take(task.ReplyKey(a.key))
			if err != nil {
				return nil, err
			}
			if e == nil {
				open = append(open, a.key)
				continue
			}
			a.reply = e.Reply
		}
		refused = refused || a.reply.Answer == nil
	}
	if refused || len(open) == 0 {
		return nil, nil
	}
	return func(d *task.Draft) bool {
		return !slices.ContainsFunc(open, func(key string) bool { return d.Questions[key].Request == nil })
	}, nil
}

// stoppedWaiting is all that the first format has of a context that ended.
const stoppedWaiting = "the tool stopped waiting"

// withdraw closes the questions that are still open, for a reason. An answer that came just before stands.
func (q *round) withdraw(reason error) error {
	why := task.Reply{Refusal: "another question had no answer"}
	if errors.Is(reason, errTimeUp) {
		why = task.Reply{TimedOut: true}
	} else if reason != nil {
		why = task.Reply{Refusal: stoppedWaiting, Error: exact.Record(reason, q.env.Sentinels...)}
	}
	var replies []task.Reply
	for _, a := range q.asked {
		why.Key = a.key
		if a.reply == nil {
			replies = append(replies, why)
		}
	}
	if replies == nil {
		return nil
	}
	if _, err := q.Lease.Write(q.ctx, task.Answer(replies...)); err != nil {
		return err
	}
	if _, err := q.look(); err != nil {
		return err
	}
	for _, a := range q.asked {
		if a.reply == nil { // the task has ended, and its journal is gone
			return cmp.Or(context.Cause(q.ctx), task.ErrEnded)
		}
		if a.reply.Error != nil && why.Error != nil && !q.Resumable {
			return reason
		}
	}
	return nil
}

func (q *round) answers(requests mcp.InputRequests) (mcp.InputResponses, error) {
	responses := make(mcp.InputResponses, len(q.asked))
	var failures []error
	for _, a := range q.asked {
		var err error
		switch reply := a.reply; {
		case reply.Error != nil:
			return nil, reply.Error
		case reply.Refusal == stoppedWaiting:
			err = fmt.Errorf("%s: %w or %w", stoppedWaiting, context.DeadlineExceeded, context.Canceled)
		case reply.TimedOut:
			err = task.ErrNoAnswer
		case reply.Unsupported:
			err = fmt.Errorf("%w: %s", task.ErrUnsupported, reply.Refusal)
		case reply.Answer == nil:
			err = errors.New(reply.Refusal)
		default:
			responses[a.name], err = wire.DecodeAnswer(requests[a.name].Method, reply.Answer)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("question %q: %w", a.name, err))
		}
	}
	return responses, errors.Join(failures...)
}
