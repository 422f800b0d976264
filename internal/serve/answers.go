package serve

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// answers takes clients' answers to a task's questions, by whichever route they
// come, and checks them before a handler sees them.
type answers struct{ *Server }

// deliver gives a task the answers to its open questions: all of them, or none if
// one is bad. Answers to other keys are ignored.
func (a answers) deliver(ctx context.Context, t *task.Task, responses json.RawMessage) error {
	var given map[string]json.RawMessage
	switch {
	case len(responses) > a.limits.AnswerBytes:
		return wire.InvalidParams("inputResponses has %d bytes, and the limit is %d", len(responses), a.limits.AnswerBytes)
	case !utf8.Valid(responses):
		return wire.InvalidParams("inputResponses is not valid UTF-8")
	case json.Unmarshal(responses, &given) != nil || given == nil:
		return wire.InvalidParams("inputResponses is required, and must be an object")
	}
	// A key never changes its question, so checking needs no lock on the task.
	questions := t.Requests()
	var replies []task.Reply
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		if answer, ok := given[key]; ok {
			answer, err := wire.CheckAnswer(questions[key], answer)
			if err != nil {
				return wire.InvalidParams("the answer to %q is invalid: %v", key, err)
			}
			replies = append(replies, task.Reply{Key: key, Answer: answer})
		}
	}
	return a.close(ctx, t.ID, replies)
}

// close closes those of the questions that are still open.
func (a answers) close(ctx context.Context, id string, replies []task.Reply) error {
	if len(replies) == 0 {
		return nil
	}
	_, err := a.repo.Update(ctx, id, task.Answer(replies...))
	return task.Except(err, task.ErrUnchanged, task.ErrEnded)
}

// takeResponse handles a 2025-11-25 client's response to a question. A response is
// never sent again, so a store that is down is waited for, and a bad answer fails
// the asking call.
func (a answers) takeResponse(ctx context.Context, req *bridge.Request) (wire.Frame, error) {
	var update wire.UpdateParams
	_ = json.Unmarshal(req.InnerParams(), &update) // what is amiss is refused below
	asking, _ := wire.ParseAsking(update.RespondsTo)
	defer req.Conn.Answered(ctx, asking.QuestionID())
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), repo.Timeout)
	defer cancel()
	return repo.Retry(ctx, func() (wire.Frame, error) {
		t, err := a.access.target(ctx, req, OpUpdate)
		if err != nil {
			return wire.Frame{}, err
		}
		a.dialogs.answered(t.ID, update.RespondsTo)
		// An error in response to a request that has been sent again says only that it was dropped.
		superseded := asking.SentBefore+1 < t.Questions[asking.Key].Sent
		if update.PutAside || superseded && update.Refusals != nil && !update.Unsupported {
			return wire.Frame{}, nil
		}
		var invalid *wire.Error
		if err := a.deliver(ctx, t, req.Params.InputResponses); errors.As(err, &invalid) {
			for key := range update.InputResponses {
				lazymap.Put(&update.Refusals, key, invalid.Error())
			}
		} else if err != nil {
			return wire.Frame{}, err
		}
		var replies []task.Reply
		for key, why := range update.Refusals {
			replies = append(replies, task.Reply{Key: key, Refusal: wire.Clip(why, wire.MaxErrorBytes), Unsupported: update.Unsupported})
		}
		return wire.Frame{}, a.close(ctx, t.ID, replies)
	})
}

// deliverFromCall gives a task the answers that came with a tools/call, if any did.
func (a answers) deliverFromCall(ctx context.Context, t *task.Task, responses json.RawMessage) error {
	if !wire.Present(responses) {
		return nil
	}
	if err := a.access.authorized(ctx, OpUpdate, t); err != nil {
		return err
	}
	return a.deliver(ctx, t, responses)
}
