package mcptasks

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is what the manager reads from a [Record].

func (r *Record) state() (state, error) {
	s, err := decodeState(r.State)
	if err != nil {
		return s, fmt.Errorf("decode the state of task %s: %w", r.ID, err)
	}
	return s, nil
}

func (r *Record) due(now time.Time) bool { return reached(r.DueAt, now) }

func (r *Record) expired(now time.Time) bool { return r.Phase == PhaseEnded && r.due(now) }

// abandoned reports whether the store has proof that the record's holder is dead.
func (r *Record) abandoned() bool { return r.Phase == PhaseHeld && !r.DueAt.After(r.CreatedAt) }

func (r *Record) debt() debt {
	if r.Phase != PhaseEnded || !r.Marks.Owed {
		return debt{}
	}
	s, _ := r.state()
	return s.Debt
}

func (r *Record) interest() interest {
	if r.Marks.Key == "" {
		return interest{}
	}
	s, _ := r.state() // a task that cannot be read is reported where it is run
	return s.interest
}

// joinsByArguments reports whether r has the key of [JoinRepeats].
func (r *Record) joinsByArguments() bool { return r.Marks.Key != "" && r.Marks.Call == "" }

func (r *Record) progress() progress { return progress{r.Progress, r.Total, r.Message} }

// task returns r as a Task, with its questions or its outcome.
func (r *Record) task(now time.Time) (task Task, err error) {
	switch task = r.summary(now); r.Status {
	case mcp.TaskStatusCompleted:
		err = json.Unmarshal(r.Outcome, &task.Result)
	case mcp.TaskStatusFailed:
		err = json.Unmarshal(r.Outcome, &task.Error)
	default:
		task.InputRequests, err = r.inputRequests()
	}
	return task, err
}

// summary returns r as a Task, without its questions and outcome.
func (r *Record) summary(now time.Time) Task {
	return Task{
		ID: r.ID, Status: r.Status, Message: r.Message, Progress: r.Progress, Total: r.Total,
		CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, TTL: r.ttl(now), PollInterval: r.pollInterval(now),
		Tool: r.Tool, Owner: ownerName(r.Owner), stage: r.Stage(),
	}
}

// ageStep is the unit in which a task's age counts towards its TTL. A reply
// rounds the age down and the ending rounds it up, so a reply promises no more
// than is kept even if it races with the ending, or its replica's clock is fast.
func (r *Record) ageStep() time.Duration {
	return max(min(time.Second, r.Retention/8).Truncate(time.Millisecond), time.Millisecond)
}

func (r *Record) age(now time.Time) time.Duration {
	return max(now.Sub(r.CreatedAt), 0).Truncate(r.ageStep())
}

// expiry returns when a task that ends now expires.
func (r *Record) expiry(now time.Time) time.Time {
	return after(r.CreatedAt.Add(r.age(now)+r.ageStep()), r.Retention)
}

func (r *Record) ttl(now time.Time) time.Duration {
	switch {
	case r.Retention > maxDuration:
		return Unlimited
	case r.Phase == PhaseEnded:
		promised := r.expiry(r.UpdatedAt)
		if promised.Before(now) { // it is still here only because there is room
			promised = r.expiry(now).Add(-r.Retention)
		}
		return earliest(promised, earliest(r.DueAt, r.debt().Expiry)).Sub(r.CreatedAt)
	}
	return r.age(now) + r.Retention
}

// pollInterval is a tenth of the task's age, within bounds, and never so long
// that the result could expire between two polls. An ended task has none.
func (r *Record) pollInterval(now time.Time) time.Duration {
	if r.Phase == PhaseEnded {
		return 0
	}
	interval := min(max(r.age(now)/10, 250*time.Millisecond), 30*time.Second, r.Retention/2)
	return max(interval.Truncate(time.Millisecond), time.Millisecond)
}

// questions returns the open questions of a task, by key.
func (r *Record) questions() (map[string]json.RawMessage, error) {
	if r.Status != mcp.TaskStatusInputRequired {
		return nil, nil
	}
	s, err := r.state()
	requests := make(map[string]json.RawMessage, len(s.Questions))
	for key, q := range s.Questions {
		requests[key] = q.Request
	}
	return requests, err
}

// inputRequests is like questions, in mcp-go's types.
func (r *Record) inputRequests() (mcp.InputRequests, error) {
	questions, err := r.questions()
	if err != nil || questions == nil {
		return nil, err
	}
	var requests mcp.InputRequests
	err = json.Unmarshal(wire.Encode(questions), &requests)
	return requests, err
}
