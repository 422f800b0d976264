package storetest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

var errRefused = errors.New("the edit refused")

func (s suite) failedEdit() {
	rec := s.create(newRecord(""), "kept")
	_, err := s.a.Update(s.Context(), namespace, rec.ID, func(e *driver.Edit) error {
		enter(e, driver.PhaseEnded)
		e.Record.Message, e.ClearJournal, e.Append = "changed", true, entriesOf("added")
		return errRefused
	})
	require.ErrorIs(s, err, errRefused, "Update must return the edit's error")
	s.same(rec, s.get(rec), "the record must be unchanged")
	assert.Equal(s, []string{"kept"}, s.journal(rec), "the journal must be unchanged")
	rec.Version++
	s.same(rec, s.update(rec, noChange), "the next edit must not see the failed one")
}

func (s suite) atomicUpdate() {
	const writers, rounds = 8, 10
	rec := s.create(newRecord(""))
	s.race(writers, func(_ int, store driver.Store) {
		for range rounds {
			got, err := store.Update(s.Context(), namespace, rec.ID, func(e *driver.Edit) error {
				e.Append = append(e.Append, []byte{byte(e.Record.Progress)})
				e.Record.Progress++
				return nil
			})
			assert.NoError(s, err, "Update must not fail because another is under way")
			assert.EqualValues(s, got.Progress+1, got.Version, "Update must return the record that it wrote")
		}
	})
	assert.EqualValues(s, writers*rounds, s.get(rec).Progress, "no update may be lost")
	assert.EqualValues(s, writers*rounds+1, s.get(rec).Version, "each update must raise Version by one")
	entries := s.journal(rec)
	require.Len(s, entries, writers*rounds, "each update must append once")
	for i, entry := range entries {
		require.EqualValues(s, i, entry[0], "the journal must be written with its record")
	}
}

// currentEdit is for stores that first try an edit on the record as they remember it.
func (s suite) currentEdit() {
	rec := s.create(newRecord(""))
	require.NoError(s, s.tryUpdate(s.b, rec, func(e *driver.Edit) { e.Record.Message = "new" }), "Update")
	rec, err := s.a.Update(s.Context(), namespace, rec.ID, func(e *driver.Edit) error {
		if e.Record.Message != "new" {
			return errRefused
		}
		e.Record.DueAt = e.Now.Add(-time.Minute)
		return nil
	})
	require.NoError(s, err, "an edit's error must not rest on a record that had already changed")

	_, err = s.b.Renew(s.Context(), namespace, leasesOf(rec), time.Hour)
	require.NoError(s, err, "Renew")
	_, err = s.a.Update(s.Context(), namespace, rec.ID, func(e *driver.Edit) error {
		if e.Record.DueAt.After(e.Now) {
			return errRefused
		}
		enter(e, driver.PhaseQueued)
		e.Record.DueAt = time.Time{}
		return nil
	})
	require.ErrorIs(s, err, errRefused, "an edit must not take over a lease that has been renewed, though its Version is the same")
}

func (s suite) abandonedEdit() {
	rec := s.create(newRecord(""))
	var late atomic.Bool
	s.race(16, func(i int, store driver.Store) {
		var returned atomic.Bool
		ctx, cancel := context.WithTimeout(s.Context(), time.Duration(i)*200*time.Microsecond)
		defer cancel()
		_, _ = store.Update(ctx, namespace, rec.ID, func(*driver.Edit) error { // it may succeed or fail
			if returned.Load() {
				late.Store(true)
			}
			return nil
		})
		returned.Store(true)
	})
	s.race(2, func(_ int, store driver.Store) {
		assert.NoError(s, s.tryUpdate(store, rec, noChange), "callers that gave up must not fail later ones")
	})
	assert.False(s, late.Load(), "an edit must not be called after its Update has returned")
}

func (s suite) updateEnded() {
	rec := s.end(s.create(newRecord("ann"), "entry"))
	var seen driver.Record
	updated := s.update(rec, func(e *driver.Edit) {
		seen = e.Record
		e.Record.Owed, e.Record.State, e.Record.DueAt = true, []byte("tried once"), e.Now.Add(time.Minute)
		e.Record.ExpiresAt, e.Append = time.Time{}, entriesOf("after the end")
	})
	s.same(withoutOutcome(rec), seen, "an edit must get the record without its Outcome")
	assert.Empty(s, updated.Outcome, "Update must return the record as the edit left it, without an Outcome")
	updated.Outcome = rec.Outcome
	s.same(updated, s.get(rec), "Update must change an ended record, and leave its stored outcome alone")
	assert.Equal(s, []string{"entry", "after the end"}, s.journal(rec), "an ended record must keep its journal, and take entries")

	s.update(rec, func(e *driver.Edit) { e.ClearJournal = true })
	assert.Empty(s, s.journal(rec), "the journal of an ended record may be cleared")
	assert.Equal(s, rec.Outcome, s.get(rec).Outcome, "clearing the journal must leave the outcome alone")
	s.absent(s.update(rec, func(e *driver.Edit) { e.Record.ExpiresAt = e.Now }), "an Update has made expire")
}

func leasesOf(records ...driver.Record) (leases []driver.Lease) {
	for _, rec := range records {
		leases = append(leases, driver.Lease{ID: rec.ID, Epoch: rec.Epoch})
	}
	return leases
}

func (s suite) renew() {
	lapsed := s.move(s.create(newRecord("")), driver.PhaseHeld, -time.Hour)
	longer := s.move(s.create(newRecord("")), driver.PhaseHeld, 48*time.Hour)
	taken, unnamed := s.create(newRecord("")), s.create(newRecord(""))
	held := leasesOf(lapsed, longer, taken, newRecord(""))
	longer = s.update(longer, func(e *driver.Edit) { e.Record.Message = "answered" })
	others := []driver.Record{s.move(taken, driver.PhaseHeld, time.Hour), unnamed}
	for _, phase := range []driver.Phase{driver.PhaseQueued, driver.PhaseParked, driver.PhaseOpen, driver.PhaseEnded} {
		rec := s.move(s.create(newRecord("")), phase, time.Hour)
		held, others = append(held, leasesOf(rec)...), append(others, rec)
	}

	before := s.now()
	renewed, err := s.a.Renew(s.Context(), namespace, held, 24*time.Hour)
	require.NoError(s, err, "Renew")
	assert.ElementsMatch(s, []driver.Lease{{ID: lapsed.ID, Epoch: 2, Version: 2}, {ID: longer.ID, Epoch: 2, Version: 3}}, renewed,
		"Renew must return each record that is held at the given epoch, with its current Version")
	for _, rec := range []driver.Record{lapsed, longer} {
		got := s.get(rec)
		assert.WithinRange(s, got.DueAt.Add(-24*time.Hour), before, s.now(), "Renew must move DueAt to the lease from now")
		rec.DueAt = got.DueAt
		s.same(rec, got, "Renew must change nothing but DueAt")
	}
	for _, rec := range others {
		s.same(rec, s.get(rec), "Renew must leave other records, epochs and phases alone")
	}
	assert.Empty(s, s.find(driver.Query{Due: driver.DueUnfinished}), "a lease that has been renewed must no longer be due")

	renewed, err = s.a.Renew(s.Context(), namespace, []driver.Lease{{ID: unnamed.ID}, {ID: lapsed.ID, Epoch: -1}}, time.Hour)
	require.NoError(s, err, "Renew must take epochs that match nothing")
	assert.Empty(s, renewed, "an epoch that matches nothing must renew nothing")
}

func (s suite) renewRace() {
	rec := s.create(newRecord(""))
	var done atomic.Bool
	s.race(2, func(i int, store driver.Store) {
		defer done.Store(true)
		for lease := 2 * time.Hour; i == 0 && lease < 40*time.Hour; lease += time.Hour {
			_, err := store.Renew(s.Context(), namespace, leasesOf(rec), lease)
			assert.NoError(s, err, "Renew")
			got, err := store.Get(s.Context(), namespace, rec.ID)
			assert.NoError(s, err, "Get")
			assert.WithinDuration(s, rec.CreatedAt.Add(lease), got.DueAt, 10*time.Minute,
				"an Update must not write back the DueAt that it read before a Renew")
		}
		for n := 0; i == 1 && n < 1000 && !done.Load(); n++ {
			assert.NoError(s, s.tryUpdate(store, rec, noChange), "Update")
		}
	})
}
