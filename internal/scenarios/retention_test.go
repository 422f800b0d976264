package scenarios

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks"
)

const day = 24 * time.Hour

// slowTicks lets days pass quickly.
var slowTicks = mcptasks.WithLease(day)

func TestLongRetention(t *testing.T) {
	for retention, ttl := range map[time.Duration]any{30 * day: 2592e6, mcptasks.Unlimited: nil, mcptasks.Unlimited - 1: nil} {
		bubble(t, retention.String(), func(t *testing.T) {
			p := newWorld(t, slowTicks, mcptasks.WithLimits(mcptasks.Limits{Retention: retention, RunTime: mcptasks.Unlimited})).peer(modern)
			handle := p.call("sleep", nil)
			assert.Contains(t, handle.at("result"), "ttlMs")
			assert.Equal(t, ttl, handle.at("result", "ttlMs"))
			pass(30 * day)
			assert.Equal(t, "completed", p.status(idIn(handle)))
			pass(time.Second)
			assert.Equal(t, ttl == nil, p.get(idIn(handle)).code() == 0)
		})
	}
}

func TestClientTTLIsClampedAndReported(t *testing.T) {
	for asked, want := range map[string]time.Duration{
		"0": time.Second, "-5": time.Second, "1e13": day, "9007199254740991": day, "1e300": day, "60000.5": time.Minute, "null": time.Hour,
	} {
		bubble(t, asked, func(t *testing.T) {
			p := newWorld(t, slowTicks).peer(legacy)
			handle := p.do("tools/call", obj{"name": "sleep", "task": obj{"ttl": json.RawMessage(asked)}})
			assert.EqualValues(t, want.Milliseconds(), handle.at("result", "task", "ttl"))
			pass(want)
			assert.Equal(t, "completed", p.status(idIn(handle)))
			pass(time.Second)
			if asked == "null" { // the memory store has room to keep it
				pass(23 * time.Hour)
			}
			assert.Equal(t, mcp.INVALID_PARAMS, p.get(idIn(handle)).code())
		})
	}
	bubble(t, "not a number", func(t *testing.T) {
		refused := newWorld(t).peer(legacy).do("tools/call", obj{"name": "sleep", "task": obj{"ttl": "1m"}})
		assert.Equal(t, mcp.INVALID_PARAMS, refused.code())
		assert.Contains(t, refused.raw, "ttl")
	})
}

func TestJobThatOutlastsTheRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const retention, job = time.Minute, 10*time.Minute + 300*time.Millisecond
		p := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{Retention: retention})).peer(modern)
		created := time.Now()
		id := p.start("sleep", obj{"seconds": job.Seconds()})

		var promised time.Duration
		var intervals []int
		for reply := p.get(id); reply.code() == 0; reply = p.get(id) {
			ttl := time.Duration(reply.num("result", "ttlMs")) * time.Millisecond
			assert.GreaterOrEqual(t, ttl, promised, "the TTL never shrinks")
			assert.Greater(t, ttl, time.Since(created))
			if promised = ttl; reply.str("result", "status") == "working" {
				intervals = append(intervals, reply.num("result", "pollIntervalMs"))
			}
			pass(2100 * time.Millisecond)
		}
		assert.GreaterOrEqual(t, promised, job+retention)
		assert.GreaterOrEqual(t, time.Since(created), promised, "the task is readable for as long as promised")
		assert.IsNonDecreasing(t, intervals)
		assert.Equal(t, []int{250, 30000}, []int{intervals[0], intervals[len(intervals)-1]})
	})
}
