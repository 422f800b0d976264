package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// pollRetained polls the caller's finished tasks at random, so that a large
// store gets no help from the processor's cache.
func pollRetained(c *caller) (func() error, error) {
	random := rand.New(rand.NewPCG(1, 1))
	return func() error { return c.await(c.tasks[random.IntN(len(c.tasks))]) }, nil
}

// retained speaks 2025-11-25, the only era with a list.
func (b *bench) retained(ctx context.Context) error {
	var targets []*target
	for _, n := range []int{b.scaled(10_000, 1000), b.scaled(1_000_000, 2000)} {
		t, err := b.start(ctx, b.fixtureWith("-auth").legacy().with(grouped(float64(n))+" tasks"), usualCallers)
		if err != nil {
			return err
		}
		if err := t.fill(ctx, n, instant); err != nil {
			return err
		}
		targets = append(targets, t)
	}
	for _, c := range []struct {
		what      string
		operation operation
		ops       int
	}{
		{"`tasks/get`", pollRetained, 2500},
		{"A page of `tasks/list`", repeat("tasks/list", harness.Params{}, handle), 400},
		{"Create", creating, 500}, // last and brief, because it adds to both stores
	} {
		entries := []*entry{{target: targets[0], operation: c.operation}, {target: targets[1], operation: c.operation}}
		if err := b.compare(ctx, c.what+" by tasks retained", 30, c.ops, entries); err != nil {
			return err
		}
		b.meanTarget(c.what+" with many tasks retained, against few", entries[1], entries[0], 1.2)
	}
	return nil
}

func pollResult(args harness.Args) operation {
	return func(c *caller) (func() error, error) {
		id, err := c.create("big", args)
		if err != nil {
			return nil, err
		}
		if err := c.await(id); err != nil {
			return nil, err
		}
		return repeat("tasks/get", harness.Params{TaskID: id}, content)(c)
	}
}

// size shows a result that is encoded once as a poll that costs about what the
// bare handler pays to write as many bytes.
func (b *bench) size(ctx context.Context) error {
	var collects, polls []*entry
	for _, megabytes := range []int{1, 10} {
		args := harness.Args{"bytes": megabytes * 1_000_000}
		t, err := b.start(ctx, b.fixtureWith().with(fmt.Sprint(megabytes, " MB")), 1)
		if err != nil {
			return err
		}
		collects = append(collects, &entry{target: t, operation: collecting("big", args)})
		polls = append(polls, &entry{target: t, operation: pollResult(args)})
	}
	bare, err := b.enterBare(ctx, polls[1])
	if err != nil {
		return err
	}
	bare[0].contender = bare[0].with("10 MB")
	if err := b.compare(ctx, "Poll a large result again", 20, 5, append(polls, bare...)); err != nil {
		return err
	}
	// At any -scale the results must fit one owner's share of the memory store.
	if err := b.compare(ctx, "Create and collect a large result", int(15/max(b.scale, 1)), 1, collects); err != nil {
		return err
	}
	const inProportion = 10 * 1.2
	b.meanTarget("Create and collect 10 MB, against 1 MB", collects[1], collects[0], inProportion)
	b.meanTarget("Poll 10 MB, against 1 MB", polls[1], polls[0], inProportion)
	b.meanTarget("Poll 10 MB, against the bare handler", polls[1], bare[0], noLimit)
	return nil
}
