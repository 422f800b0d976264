// Command soak drives the fixture with a seeded mix of tasks from many owners,
// with cancels and dropped connections. It fails unless every accepted task
// ends as it should and then expires, and the server's goroutines and heap
// return to where they began.
//
//	go run ./e2e/cmd/soak
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

type config struct {
	tasks, owners, workers int
	seed                   uint64
	retention, timeout     time.Duration
}

// heapSlack allows for what Go never gives back: the descriptors of goroutines
// that have ended, and the tables of maps that have been emptied.
const heapSlack = 1 << 20

func main() {
	var cfg config
	flag.IntVar(&cfg.tasks, "tasks", 200_000, "tasks to start")
	flag.IntVar(&cfg.owners, "owners", 200, "owners to spread them over")
	flag.IntVar(&cfg.workers, "workers", 128, "concurrent callers")
	flag.Uint64Var(&cfg.seed, "seed", 1, "seed of the mix")
	flag.DurationVar(&cfg.retention, "retention", 10*time.Second, "the server's retention and input timeout")
	flag.DurationVar(&cfg.timeout, "timeout", 30*time.Minute, "bound on the whole run")
	flag.Parse()
	if err := run(cfg); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(cfg config) error {
	if min(cfg.tasks, cfg.workers) < 1 || cfg.owners < 2 || cfg.retention <= 0 {
		return errors.New("-tasks, -workers and -retention must be positive, and -owners at least 2")
	}
	fixture, err := harness.Build("cmd/fixture")
	if err != nil {
		return err
	}
	server, err := harness.Launch(fixture, "-addr", "127.0.0.1:0", "-auth",
		"-retention", cfg.retention.String(), "-input-timeout", cfg.retention.String())
	if err != nil {
		return err
	}
	defer server.Kill()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, cfg.timeout)
	defer cancel()
	err = errors.Join(soak(ctx, cfg, server), server.Terminate())
	if server.Raced() {
		err = errors.Join(err, fmt.Errorf("data race in the server:\n%s", server.Stderr()))
	}
	return err
}

func soak(ctx context.Context, cfg config, server *harness.Process) error {
	load, err := newLoad(ctx, cfg, server.URL)
	if err != nil {
		return err
	}
	if err := load.warmUp(ctx); err != nil {
		return err
	}
	before, err := idle(ctx, server)
	if err != nil {
		return err
	}

	began := time.Now()
	accepted, err := load.run(ctx)
	if err != nil {
		return err
	}
	took := time.Since(began)
	loaded, err := server.Stats(ctx)
	if err != nil {
		return err
	}
	if err := load.awaitExpiry(ctx, accepted); err != nil {
		return err
	}
	after, err := settle(ctx, server, before)

	printKinds(accepted)
	fmt.Printf("\n%d tasks of %d owners accepted, ended as expected and expired; the load took %s.\n\n",
		len(accepted), cfg.owners, took.Round(time.Second))
	fmt.Println("| Server | Before | At the end of the load | After |\n|---|--:|--:|--:|")
	fmt.Printf("| Goroutines | %d | %d | %d |\n", before.Goroutines, loaded.Goroutines, after.Goroutines)
	fmt.Printf("| Heap, KiB | %d | %d | %d |\n", before.Heap>>10, loaded.Heap>>10, after.Heap>>10)
	return err
}

func printKinds(accepted []receipt) {
	counts := map[*kind]int{}
	for _, task := range accepted {
		counts[task.kind]++
	}
	fmt.Println("| Kind | Tasks |\n|---|--:|")
	for _, kind := range kinds {
		fmt.Printf("| %s | %d |\n", kind.name, counts[kind])
	}
}

// idle reads the server's statistics with no connection open.
func idle(ctx context.Context, server *harness.Process) (harness.Stats, error) {
	harness.CloseIdleConnections()
	time.Sleep(500 * time.Millisecond)
	return server.Stats(ctx)
}

// settle waits for the server to sweep what has expired.
func settle(ctx context.Context, server *harness.Process, before harness.Stats) (harness.Stats, error) {
	for deadline := time.Now().Add(90 * time.Second); ; {
		after, err := idle(ctx, server)
		if err != nil || after.Goroutines <= before.Goroutines && after.Heap <= before.Heap+heapSlack {
			return after, err
		}
		if time.Now().After(deadline) {
			return after, fmt.Errorf("the server still holds %+d goroutines and %+d bytes",
				after.Goroutines-before.Goroutines, after.Heap-before.Heap)
		}
	}
}
