package replay

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// Handlers that all begin at once keep even a goroutine that a timer wakes from its turn.
func TestALeaseGrowsWhileItsMeasurementIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term := LeaseTerm{Base: 10 * time.Second}
		term.Measure(time.Second)
		time.Sleep(time.Second)
		assert.Equal(t, 10*time.Second, term.Length(), "on time")
		time.Sleep(2 * time.Second)
		assert.Equal(t, 42*time.Second, term.Length(), "2 s overdue")
		time.Sleep(time.Hour)
		assert.Equal(t, 170*time.Second, term.Length(), "frozen for an hour")
		term.Measure(time.Second)
		assert.Equal(t, 10*time.Second, term.Length(), "thawed, and not busy")
	})
}
