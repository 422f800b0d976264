package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// push measures the time from a handler's return to the subscriber's receipt, on
// a server that is kept busy. No peer can push.
func (b *bench) push(ctx context.Context) error {
	t, err := b.start(ctx, b.ours(), usualCallers)
	if err != nil {
		return err
	}
	latencies := make([]time.Duration, b.scaled(5000, 20))
	err = t.each(ctx, len(latencies), func(c *caller, i int) (err error) {
		latencies[i], err = c.timePush(ctx)
		return err
	})
	if err != nil {
		return err
	}
	p50, p99 := millis(quantile(latencies, 0.5)), millis(quantile(latencies, 0.99))
	printTable(fmt.Sprintf("From a handler's return to the pushed result (%s tasks, %d callers)", grouped(float64(len(latencies))), usualCallers),
		[]string{"Server", "p50, ms", "p99, ms"},
		[][]string{{t.name, fmt.Sprintf("%.2f", p50), fmt.Sprintf("%.2f", p99)}})
	b.target("From the handler's return to the subscriber, p99", fmt.Sprintf("%.1f ms", p99), "10 ms", p99 <= 10)
	return nil
}

func (c *caller) timePush(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	id, err := c.create("stamp", nil)
	if err != nil {
		return 0, err
	}
	for task, err := range c.client.Listen(ctx, id) {
		switch {
		case err != nil:
			return 0, err
		case task.Ended():
			returned, err := time.Parse(time.RFC3339Nano, task.Result.Text())
			return time.Since(returned), err
		}
		for key := range task.InputRequests {
			answers := map[string]harness.Answer{key: harness.Accept(harness.Args{})}
			if err := c.do("tasks/update", harness.Params{TaskID: id, InputResponses: answers}, `"result"`); err != nil {
				return 0, err
			}
		}
	}
	return 0, errors.New("no result was pushed")
}
