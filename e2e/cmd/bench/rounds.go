package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// An operation prepares a caller and returns the step that is measured.
type operation func(*caller) (step func() error, err error)

// An entry is one row of a comparison: a target, what it does, and what that cost.
type entry struct {
	*target
	operation operation

	steps     map[*caller]func() error
	cpuBefore time.Duration
	cpuPerOp  []float64 // µs, one for each round
	latencies []time.Duration
	elapsed   time.Duration
}

// enter starts each contender, to do the same operation.
func (b *bench) enter(ctx context.Context, op operation, callers int, contenders ...contender) ([]*entry, error) {
	var entries []*entry
	for _, c := range contenders {
		t, err := b.start(ctx, c, callers)
		if err != nil {
			return nil, err
		}
		entries = append(entries, &entry{target: t, operation: op})
	}
	return entries, nil
}

// compare gives every entry, each a process of its own, a turn of ops operations
// in each round, and prints their table. A fifth as many rounds come first and
// are not counted, to fill caches and let Node compile.
func (b *bench) compare(ctx context.Context, title string, rounds, ops int, entries []*entry) error {
	rounds = b.scaled(rounds, 2)
	if b.scale < 0.1 { // rounds can hardly get fewer, so they get shorter
		ops = b.scaled(10*ops, 1)
	}
	for _, e := range entries {
		if err := e.prepare(); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
	}
	order, random := slices.Clone(entries), rand.New(rand.NewPCG(1, 1))
	for round := -max(rounds/5, 1); round < rounds; round++ {
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		for _, e := range order {
			if err := e.turn(ctx, ops, round >= 0); err != nil {
				return err
			}
		}
		// Clocks are read once a round, not around each turn, so that work put
		// off until after the reply, such as garbage collection, is counted.
		for _, e := range entries {
			now, err := e.cpu()
			if err != nil {
				return err
			}
			if round >= 0 {
				e.cpuPerOp = append(e.cpuPerOp, micros(now-e.cpuBefore)/float64(ops))
			}
			e.cpuBefore = now
		}
	}
	return printComparison(title, rounds, ops, entries)
}

func (e *entry) prepare() (err error) {
	e.steps = map[*caller]func() error{}
	for _, c := range e.callers {
		if e.steps[c], err = e.operation(c); err != nil {
			return err
		}
	}
	return nil
}

func (e *entry) turn(ctx context.Context, ops int, counted bool) error {
	latencies := make([]time.Duration, ops)
	began := time.Now()
	err := e.each(ctx, ops, func(c *caller, i int) error {
		sent := time.Now()
		err := e.steps[c]()
		latencies[i] = time.Since(sent)
		return err
	})
	if counted {
		e.elapsed += time.Since(began)
		e.latencies = append(e.latencies, latencies...)
	}
	return err
}

// meanCPU returns the server's CPU time for one operation, in µs.
func (e *entry) meanCPU() float64 {
	var sum float64
	for _, cpu := range e.cpuPerOp {
		sum += cpu
	}
	return sum / float64(len(e.cpuPerOp))
}

// pairedRatio returns the median over the rounds of a's CPU divided by b's, and
// the half-width of its 95% confidence interval, taken from the order statistics.
// It suits servers whose heaps are small and steady. With a large heap most rounds
// see no garbage collection, and only a ratio of means counts it.
func pairedRatio(a, b *entry) (median, margin float64) {
	ratios := make([]float64, len(a.cpuPerOp))
	for i := range ratios {
		ratios[i] = a.cpuPerOp[i] / b.cpuPerOp[i]
	}
	spread := 0.98 / math.Sqrt(float64(len(ratios)))
	return quantile(ratios, 0.5), (quantile(ratios, 0.5+spread) - quantile(ratios, 0.5-spread)) / 2
}

// quantile sorts values and returns the one at q, by nearest rank.
func quantile[T float64 | time.Duration](values []T, q float64) T {
	slices.Sort(values)
	rank := int(math.Ceil(q * float64(len(values))))
	return values[min(max(rank, 1), len(values))-1]
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
