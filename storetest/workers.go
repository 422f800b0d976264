package storetest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func (s suite) renew() {
	lapsed := s.move(s.create(newRecord("")).ID, mcptasks.PhaseHeld, -time.Hour)
	touched := s.create(newRecord(""))
	taken := s.create(newRecord(""))
	open := s.move(s.create(newRecord("")).ID, mcptasks.PhaseOpen, time.Minute)
	held := []mcptasks.Stamp{lapsed.Stamp(), touched.Stamp(), taken.Stamp(), open.Stamp()}
	touched = s.update(touched.ID, func(e *mcptasks.Edit) { e.Record.Message = "answered" })
	taken = s.move(taken.ID, mcptasks.PhaseHeld, time.Minute)

	renewed, err := s.a.Renew(s.Context(), namespace, held, 24*time.Hour)
	require.NoError(s, err)
	assert.ElementsMatch(s, []mcptasks.Stamp{lapsed.Stamp(), touched.Stamp()}, renewed,
		"Renew must return the current stamp of each record held at the given epoch")
	got := s.get(lapsed.ID)
	assert.WithinDuration(s, time.Now().Add(24*time.Hour), got.DueAt, time.Minute)
	lapsed.DueAt = got.DueAt
	s.same(lapsed, got, "Renew must change nothing but DueAt")
	s.same(taken, s.get(taken.ID), "Renew must leave a later epoch alone")
	s.same(open, s.get(open.ID), "Renew must leave other phases alone")
}

func (s suite) renewRace() {
	rec := s.create(newRecord(""))
	var done atomic.Bool
	s.race(2, func(i int, store mcptasks.Store) {
		defer done.Store(true)
		for hours := time.Duration(2); i == 0 && hours < 50; hours++ {
			_, err := store.Renew(s.Context(), namespace, []mcptasks.Stamp{rec.Stamp()}, hours*time.Hour)
			assert.NoError(s, err)
			got, err := store.Get(s.Context(), namespace, rec.ID)
			assert.NoError(s, err)
			assert.WithinDuration(s, time.Now().Add(hours*time.Hour), got.DueAt, 2*time.Minute,
				"an Update must not write back the DueAt that it read before a Renew")
		}
		for n := 0; i == 1 && n < 1000 && !done.Load(); n++ {
			_, err := store.Update(s.Context(), namespace, rec.ID, func(*mcptasks.Edit) error { return nil })
			assert.NoError(s, err)
		}
	})
}

// background runs f until the returned function, or the end of the test, stops it.
func (s suite) background(f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := next(s, done, "a method must return when its context ends"); err != nil {
			assert.ErrorIs(s, err, context.Canceled)
		}
	})
	s.Cleanup(stop)
	return stop
}

func (s suite) watch() {
	stamps := make(chan mcptasks.Stamp, 1000)
	stop := s.background(func(ctx context.Context) error {
		return s.b.Watch(ctx, namespace, func(stamp mcptasks.Stamp) { stamps <- stamp })
	})
	require.Zero(s, next(s, stamps, "Watch must say that it is listening"), "the first stamp must be zero")

	foreign := newRecord("")
	foreign.Namespace = "other"
	s.create(foreign)
	expect := func(rec mcptasks.Record, rule string) {
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
			stamp := next(s, stamps, rule)
			require.NotEqual(s, foreign.ID, stamp.ID, "Watch must keep to its namespace")
			if stamp == rec.Stamp() {
				return
			}
		}
		require.FailNow(s, rule)
	}
	rec := s.create(newRecord(""))
	expect(rec, "Watch must report a Create by another handle")
	s.move(rec.ID, mcptasks.PhaseOpen, time.Hour)
	expect(s.move(rec.ID, mcptasks.PhaseEnded, time.Hour), "Watch must report the last Update of a record")
	own, err := s.b.Create(s.Context(), newRecord(""), nil, roomy)
	require.NoError(s, err)
	expect(own, "Watch must report changes by its own handle")

	stop()
	before := len(stamps)
	s.move(own.ID, mcptasks.PhaseEnded, time.Hour)
	assert.Len(s, stamps, before, "Watch must report nothing after it has returned")
}

func (s suite) dispatch() {
	dispatcher, ok := s.b.(mcptasks.Dispatcher)
	if !ok {
		s.Skip("the store is not a Dispatcher, which is optional")
	}
	queued := func(namespace string) string {
		rec := newRecord("")
		rec.Namespace, rec.Phase = namespace, mcptasks.PhaseQueued
		return s.create(rec).ID
	}
	early, foreign, held := queued(namespace), queued("other"), s.create(newRecord("")).ID

	var declined, running atomic.Bool
	taken := make(chan string, 100)
	run := func(id string) bool {
		assert.NotEqual(s, foreign, id, "Dispatch must keep to its namespace")
		assert.False(s, running.Swap(true), "Dispatch must keep to its concurrency")
		defer running.Store(false)
		if !declined.Swap(true) {
			return false
		}
		_, err := s.b.Update(context.Background(), namespace, id, func(e *mcptasks.Edit) error {
			if e.Record.Phase != mcptasks.PhaseQueued {
				return errors.New("offered too late")
			}
			e.Record.Phase = mcptasks.PhaseHeld
			e.Record.Epoch++
			return nil
		})
		if err == nil {
			taken <- id
		}
		return true
	}
	s.background(func(ctx context.Context) error {
		return dispatcher.Dispatch(ctx, mcptasks.Worker{Namespace: namespace, Concurrency: 1, Lease: time.Minute, Run: run})
	})

	require.Equal(s, early, next(s, taken, "a record that was declined must be offered again"))
	s.move(early, mcptasks.PhaseQueued, time.Hour)
	s.move(held, mcptasks.PhaseQueued, time.Hour)
	rule := "a record must be offered each time it is queued"
	assert.ElementsMatch(s, []string{early, held}, []string{next(s, taken, rule), next(s, taken, rule)}, rule)
}
