package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// A kind is one way for a task to live and end.
type kind struct {
	name   string
	weight int // in 1,000
	era    harness.Era
	tool   string
	args   harness.Args
	meddle func(context.Context, receipt) error // what the caller does after the handle
	status string                               // how the task must end
	text   string                               // what its result must contain; OWNER stands for the owner's name
}

const modern, legacy = harness.Modern, harness.Legacy

var (
	instant = harness.Args{"seconds": 0}
	brief   = harness.Args{"seconds": 0.05}
	endless = harness.Args{"seconds": 3600}
)

var kinds = []*kind{
	{"instant", 294, modern, "slow_compute", instant, nil, "completed", ""},
	{"instant, 2025-11-25", 150, legacy, "slow_compute", instant, nil, "completed", ""},
	{"16 KiB result", 30, modern, "big", harness.Args{"bytes": 16 << 10}, nil, "completed", ""},
	{"progress", 40, modern, "count", harness.Args{"steps": 3, "seconds": 0.001}, nil, "completed", ""},
	{"resumable", 40, modern, "steps", harness.Args{"n": 2, "seconds": 0}, nil, "completed", "2 steps"},
	{"another owner tries to cancel", 30, modern, "whoami", nil, trespass, "completed", "OWNER"},
	{"answered", 80, modern, "ask_age", nil, answer, "completed", "age 36"},
	{"never answered", 1, modern, "ask_age", nil, nil, "", ""},
	{"cancelled", 80, modern, "slow_compute", endless, cancel, "cancelled", ""},
	{"cancelled, 2025-11-25", 40, legacy, "slow_compute", endless, cancel, "cancelled", ""},
	{"cancelled while asking", 30, modern, "ask_age", nil, cancelAsking, "cancelled", ""},
	{"cancelled as it ends", 40, modern, "slow_compute", instant, cancel, "", ""},
	{"pushed", 40, modern, "slow_compute", brief, listen, "completed", ""},
	{"subscriber disconnects", 30, modern, "slow_compute", endless, dropListen, "cancelled", ""},
	{"tasks/result disconnects", 30, legacy, "slow_compute", brief, dropResult, "completed", ""},
	{"a second call disconnects", 30, modern, "slow_compute", brief, dropCall, "completed", ""},
	{"tool error", 5, modern, "failing_job", nil, nil, "completed", ""},
	{"panic", 10, modern, "protocol_error_job", nil, nil, "failed", ""},
}

// checkEnd waits for the task to end as its kind says. Where a kind names no
// status, any end will do.
func checkEnd(ctx context.Context, r receipt) error {
	task, err := r.client().Await(ctx, r.id)
	for err == nil && !task.Ended() {
		time.Sleep(100 * time.Millisecond)
		task, err = r.client().Await(ctx, r.id)
	}
	switch {
	case err != nil:
		return err
	case r.kind.status != "" && task.Status != r.kind.status:
		return fmt.Errorf("ended %s (%s), want %s", task.Status, task.StatusMessage, r.kind.status)
	case task.Status != "completed":
		return nil
	}
	if r.kind.era == legacy {
		if task.Result, err = r.client().Result(ctx, r.id); err != nil {
			return err
		}
	}
	want := strings.ReplaceAll(r.kind.text, "OWNER", r.owner.name)
	if got := task.Result.Text(); got == "" || !strings.Contains(got, want) {
		return fmt.Errorf("result %.100q, want text with %q", got, want)
	}
	return nil
}

func cancel(ctx context.Context, r receipt) error { return r.client().Cancel(ctx, r.id) }

func trespass(ctx context.Context, r receipt) error {
	err := r.owner.neighbour.clients[modern].Cancel(ctx, r.id)
	switch {
	case err == nil:
		return errors.New("another owner's cancel was accepted")
	case isUnknown(err):
		return nil
	}
	return err
}

func answer(ctx context.Context, r receipt) error {
	task, err := r.client().Await(ctx, r.id)
	if err != nil {
		return err
	}
	answers := map[string]harness.Answer{}
	for key := range task.InputRequests {
		answers[key] = harness.Accept(harness.Args{"age": 36})
	}
	return r.client().Update(ctx, r.id, answers)
}

func cancelAsking(ctx context.Context, r receipt) error {
	if _, err := r.client().Await(ctx, r.id); err != nil {
		return err
	}
	return cancel(ctx, r)
}

func listen(ctx context.Context, r receipt) error {
	for task, err := range r.client().Listen(ctx, r.id) {
		if err != nil || task.Ended() {
			return err
		}
	}
	return errors.New("the final state was not pushed")
}

// dropListen hangs up on a subscription while its task still runs.
func dropListen(ctx context.Context, r receipt) error {
	for _, err := range r.client().Listen(ctx, r.id) {
		if err != nil {
			return err
		}
		break
	}
	return cancel(ctx, r)
}

func dropResult(ctx context.Context, r receipt) error {
	return hangUp(ctx, 5*time.Millisecond, func(ctx context.Context) error {
		_, err := r.client().Result(ctx, r.id)
		return err
	})
}

// dropCall starts a task whose handle nobody reads. It is in no count, but the
// server must let go of it like any other.
func dropCall(ctx context.Context, r receipt) error {
	return hangUp(ctx, 0, func(ctx context.Context) error {
		_, err := r.client().Call(ctx, r.kind.tool, r.kind.args)
		return err
	})
}

// hangUp closes the connection of a request shortly after it was sent.
func hangUp(ctx context.Context, after time.Duration, request func(context.Context) error) error {
	ctx, drop := context.WithCancel(ctx)
	defer drop()
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { time.AfterFunc(after, drop) },
	}))
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
