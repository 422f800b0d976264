package scenarios

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func keysOf(names ...byte) mcptasks.Option {
	var keys [][]byte
	for _, n := range names {
		keys = append(keys, bytes.Repeat([]byte{n}, 32))
	}
	return mcptasks.WithEncryption(keys...)
}

func TestAReplicaWithoutTheKeyLeavesTasksInLineAlone(t *testing.T) {
	bubble(t, "while another has it, as in a deploy that turns encryption on", func(t *testing.T) {
		f := newFleet(t, mcptasks.Concurrency(1, 0))
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return unless(linger(ctx, time.Hour), "done") }
		old, next := f.add(), f.add(keysOf(1))
		for range 6 {
			next.p.start("work", nil)
		}
		var writes atomic.Int64
		old.cable.Inflict(counting(&writes), "Update")
		next.cable.Inflict(counting(&writes), "Update")
		pass(time.Minute)
		assert.Less(t, writes.Load(), int64(100), "for five tasks that only wait")
	})
}

func TestATaskWhoseKeyIsLostBlocksNoRepeat(t *testing.T) {
	bubble(t, "once its result has been given", func(t *testing.T) {
		s := newShop(t, mcptasks.JoinRepeats())
		old := s.add(keysOf(1))
		p := old.peer(modern).as("ann")
		p.outcome(p.start("order", nil))
		require.NoError(t, old.shutdown(time.Second))
		reply := s.add(keysOf(2)).peer(modern).as("ann").call("order", nil)
		assert.NotEmpty(t, idIn(reply), reply.raw)
	})
}
