package faulty_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault               faulty.Fault
		err                 error
		takes               time.Duration
		seenEarly, seenLate bool
	}{
		"fails":        {faulty.Fails, faulty.ErrInjected, 0, false, false},
		"stalls":       {faulty.Stalls, context.DeadlineExceeded, time.Minute, false, false},
		"loses reply":  {faulty.LosesReply, faulty.ErrInjected, 0, true, true},
		"replies late": {faulty.RepliesLate(time.Second), nil, time.Second, true, true},
		"arrives late": {faulty.ArrivesLate(time.Second), nil, time.Second, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				store := faulty.Wrap(mcptasks.NewMemoryStore(1 << 20))
				say := func(message string) error {
					_, err := store.Update(ctx, "", "a", func(e *driver.Edit) error { e.Record.Message = message; return nil })
					return err
				}
				seen := func() bool {
					rec, err := store.Get(t.Context(), "", "a")
					require.NoError(t, err)
					return rec.Message == "hit"
				}
				store.InflictWhen(func(r driver.Record) bool { return r.Message == "hit" }, c.fault, "Update")
				_, err := store.Create(ctx, driver.Record{ID: "a", Phase: driver.PhaseOpen}, nil, driver.Quota{Total: 1})
				require.NoError(t, err)
				began := time.Now()
				require.NoError(t, say("spared"))

				done := make(chan error, 1)
				go func() { done <- say("hit") }()
				synctest.Wait()
				assert.Equal(t, c.seenEarly, seen())
				assert.Equal(t, c.err, <-done)
				assert.Equal(t, c.takes, time.Since(began))
				assert.Equal(t, c.seenLate, seen())
			})
		})
	}
}
