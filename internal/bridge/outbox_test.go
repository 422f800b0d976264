package bridge

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// Replies to clients of the old SSE transport that have gone are never written.
func TestOutboxUnderPressure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, large := newOutbox(), wire.Result(1, make([]byte, 1<<20))
		depositFor := func(n int, d time.Duration) {
			for range n {
				o.deposit(&parcel{Frame: large})
			}
			time.Sleep(d)
			o.expire()
		}
		depositFor(100, time.Minute)
		assert.Len(t, o.parcels, 100, "there is room")
		depositFor(200, time.Second)
		assert.Len(t, o.parcels, 200, "the old make way for those that may be about to leave")
	})
}
