package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// push bounds the time from a handler's return to the subscriber's receipt from
// above. The clock starts earlier, when the client sends the answer that lets
// the handler return. No peer can push.
func (b *bench) push(ctx context.Context) error {
	t, err := b.start(ctx, b.ours(), usualCallers)
	if err != nil {
		return err
	}
	latencies := make([]time.Duration, b.scaled(5000, 20))
	err = t.each(ctx, len(latencies), func(c *caller, i int) (err error) {
		latencies[i], err = c.answerToPush(ctx)
		return err
	})
	if err != nil {
		return err
	}
	p50, p99 := millis(quantile(latencies, 0.5)), millis(quantile(latencies, 0.99))
	printTable(fmt.Sprintf("From the last answer to the pushed result (%s tasks, %d callers)", grouped(float64(len(latencies))), usualCallers),
		[]string{"Server", "p50, ms", "p99, ms"},
		[][]string{{t.name, fmt.Sprintf("%.2f", p50), fmt.Sprintf("%.2f", p99)}})
	b.target("From the handler's return to the subscriber, p99, an upper bound", fmt.Sprintf("%.1f ms", p99), "10 ms", p99 <= 10)
	return nil
}

func (c *caller) answerToPush(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	id, err := c.create("ask_age", nil)
	if err != nil {
		return 0, err
	}
	var answered time.Time
	for task, err := range c.client.Listen(ctx, id) {
		switch {
		case err != nil:
			return 0, err
		case task.Result.Text() == "age 36":
			return time.Since(answered), nil
		case task.Ended():
			return 0, fmt.Errorf("task %s ended %s with %q", id, task.Status, task.Result.Text())
		}
		for key := range task.InputRequests {
			answered = time.Now()
			answers := map[string]harness.Answer{key: harness.Accept(harness.Args{"age": 36})}
			if err := c.do("tasks/update", harness.Params{TaskID: id, InputResponses: answers}, `"result"`); err != nil {
				return 0, err
			}
		}
	}
	return 0, errors.New("no result was pushed")
}
