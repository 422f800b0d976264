package mcptasks

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"unicode/utf8"
)

// decodeAnswers reads the inputResponses of a request.
func (l *Limits) decodeAnswers(responses json.RawMessage) (map[string]json.RawMessage, error) {
	var answers map[string]json.RawMessage
	switch {
	case len(responses) > l.AnswerBytes:
		return nil, invalidParams("inputResponses has %d bytes, and the limit is %d", len(responses), l.AnswerBytes)
	case !utf8.Valid(responses):
		return nil, invalidParams("inputResponses is not valid UTF-8")
	case json.Unmarshal(responses, &answers) != nil || answers == nil:
		return nil, invalidParams("inputResponses is required, and must be an object")
	}
	return answers, nil
}

// answer gives a task the answers to its open questions: all of them, or none if
// one is bad. Answers to other keys are ignored.
func (m *Manager) answer(ctx context.Context, rec *Record, responses json.RawMessage) error {
	answers, err := m.limits.decodeAnswers(responses)
	if err != nil {
		return err
	}
	// A key never changes its question, so checking needs no lock on the task.
	questions, err := rec.questions()
	if err != nil {
		return m.storeError(ctx, "read a task", err)
	}
	var replies []savedReply
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		if answer, ok := answers[key]; ok {
			if answer, err = checkAnswer(questions[key], answer); err != nil {
				return invalidParams("the answer to %q is invalid: %v", key, err)
			}
			replies = append(replies, savedReply{Key: key, Answer: answer})
		}
	}
	return m.reply(ctx, rec.ID, replies)
}

// reply closes those of the questions that are still open.
func (m *Manager) reply(ctx context.Context, id string, replies []savedReply) error {
	if len(replies) == 0 {
		return nil
	}
	entries := make(map[string][]byte, len(replies))
	for _, reply := range replies {
		entries[reply.Key] = reply.entry()
	}
	_, err := m.change(ctx, id, resolve(entries))
	if errors.Is(err, errUnchanged) || errors.Is(err, ErrEnded) {
		return nil
	}
	return err
}

// takeAnswer handles a 2025-11-25 client's response to a question. A response is
// never sent again, so a store that is down is waited for, and a bad answer fails
// the asking call.
func (m *Manager) takeAnswer(ctx context.Context, req *request) (frame, error) {
	var update updateParams
	_ = json.Unmarshal(req.innerParams(), &update) // what is amiss is refused below
	for key := range update.InputResponses {
		defer req.via.asked.Delete(questionID(update.TaskID, key))
	}
	for key := range update.Refusals {
		defer req.via.asked.Delete(questionID(update.TaskID, key))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	return retry(ctx, func() (frame, error) {
		rec, err := m.accessTarget(ctx, req, OpUpdate)
		if err != nil || update.PutAside {
			return frame{}, err
		}
		var invalid *rpcError
		if err := m.answer(ctx, &rec, req.Params.InputResponses); errors.As(err, &invalid) {
			for key := range update.InputResponses {
				put(&update.Refusals, key, invalid.Error())
			}
		} else if err != nil {
			return frame{}, err
		}
		var replies []savedReply
		for key, why := range update.Refusals {
			replies = append(replies, savedReply{Key: key, Refusal: clip(why, maxErrorBytes), Unsupported: update.Unsupported})
		}
		return frame{}, m.reply(ctx, rec.ID, replies)
	})
}
