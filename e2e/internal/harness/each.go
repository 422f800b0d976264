package harness

import (
	"context"
	"sync"
	"sync/atomic"
)

// Each calls f for every i below n, from the given number of workers, which are
// numbered from 0. It stops at the first error and returns it.
func Each(ctx context.Context, workers, n int, f func(ctx context.Context, worker, i int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var taken atomic.Int64
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := int(taken.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(taken.Add(1)) - 1 {
				if err := f(ctx, worker, i); err != nil {
					fail(err)
				}
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}
