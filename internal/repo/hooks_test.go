package repo

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/memstore"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/task"
)

func TestEventsPastTheLimitAreDropped(t *testing.T) {
	stuck, delivered := make(chan struct{}), 0
	r := New(memstore.New(1<<20, time.Now), "", nil, &monitor.Monitor{Logger: slog.New(slog.DiscardHandler)})
	CallHooks(r, []Hook{func(context.Context, Event, *task.Task, time.Time) {
		<-stuck
		delivered++
	}})
	for range 100_002 {
		r.publish(News{driver.Change{ID: "t"}, &task.Task{}, InputRequired})
	}
	close(stuck)
	require.NoError(t, r.Life.Idle(t.Context()))
	assert.Equal(t, 100_000, delivered)
	assert.EqualValues(t, 2, r.Monitor.DroppedEvents.Load())
}
