package replay

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoOwnerWaitsBehindAnothersChatter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		throttle, write := NewThrottle(), func() { time.Sleep(time.Millisecond) }
		var chatter sync.WaitGroup
		for range 100 {
			chatter.Go(func() {
				for ctx.Err() == nil {
					throttle.pass(ctx, "ann", write)
				}
			})
		}
		defer chatter.Wait()
		defer stop()
		for owner := range 1000 {
			began := time.Now()
			throttle.pass(ctx, strconv.Itoa(owner), write)
			require.Less(t, time.Since(began), 20*time.Millisecond, "owner %d", owner)
		}
		stop()
		chatter.Wait()
		assert.Empty(t, throttle.owners, "an owner is forgotten with its last write")
	})
}
