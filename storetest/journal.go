package storetest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func (s suite) journalOrder() {
	other := s.create(newRecord(""))
	assert.Empty(s, s.journal(other), "a journal may be empty")
	rec := s.create(newRecord(""), "z", "\x00\xff")
	step := func(rec driver.Record, entry []byte) {
		require.NoError(s, s.b.AppendJournal(s.Context(), namespace, rec.ID, rec.Epoch, entry), "AppendJournal")
	}
	step(rec, []byte("y"))
	step(other, []byte("other"))
	s.update(rec, func(e *driver.Edit) { e.Append = entriesOf("b", "b", "") })
	step(rec, nil)
	s.update(rec, noChange)
	step(rec, []byte("a"))
	assert.Equal(s, []string{"z", "\x00\xff", "y", "b", "b", "", "", "a"}, s.journal(rec),
		"Create, Update and AppendJournal must add to one journal, in order")

	s.update(rec, func(e *driver.Edit) { e.ClearJournal, e.Append = true, entriesOf("x", "w") })
	step(rec, []byte("v"))
	assert.Equal(s, []string{"x", "w", "v"}, s.journal(rec), "ClearJournal must come before Append")
	entries, _ := s.journalPage(rec, 1, math.MaxInt)
	assert.Equal(s, []string{"w", "v"}, entries, "a cleared journal must count from its new start")
	assert.Equal(s, []string{"other"}, s.journal(other), "each record must have a journal of its own")

	large := strings.Repeat("\x00large", 1<<19)
	step(other, []byte(large))
	assert.True(s, slices.Equal([]string{"other", large}, s.journal(other)), "an entry may have megabytes")
}

func (s suite) journalPages() {
	all := []string{"aaaa", "bb", "cccccc", "d"}
	rec := s.create(newRecord(""), all...)
	for _, c := range []struct{ skip, maxBytes, entries int }{
		{0, 1, 1}, {0, 4, 1}, {0, 5, 2}, {0, 6, 2}, {0, 12, 3}, {0, 13, 4}, {0, 14, 4},
		{1, 2, 1}, {1, 3, 2}, {3, 1, 1}, {4, 1, 0}, {9, 100, 0},
	} {
		entries, more := s.journalPage(rec, c.skip, c.maxBytes)
		want := append([]string(nil), all[min(c.skip, len(all)):][:c.entries]...)
		assert.Equal(s, want, entries, "Journal must skip %d entries, and stop after the one that reaches %d bytes", c.skip, c.maxBytes)
		assert.Equal(s, c.skip+c.entries < len(all), more, "Journal must report whether more follow: %+v", c)
	}
}

func (s suite) journalFence() {
	rec := s.move(s.create(newRecord("")), driver.PhaseHeld, -time.Hour)
	step := func(epoch int64) error {
		return s.b.AppendJournal(s.Context(), namespace, rec.ID, epoch, []byte("step"))
	}
	require.NoError(s, step(rec.Epoch), "a holder may append though its lease has lapsed")
	s.same(rec, s.get(rec), "AppendJournal must change nothing in the record")
	require.ErrorIs(s, step(rec.Epoch-1), driver.ErrNotHeld, "an earlier epoch must be refused")
	require.ErrorIs(s, step(rec.Epoch+1), driver.ErrNotHeld, "a later epoch must be refused")
	for _, phase := range []driver.Phase{driver.PhaseQueued, driver.PhaseParked, driver.PhaseOpen, driver.PhaseEnded} {
		require.ErrorIs(s, step(s.move(rec, phase, time.Hour).Epoch), driver.ErrNotHeld, "a record that is %s must be refused", phase)
	}
	assert.Equal(s, []string{"step"}, s.journal(rec), "a refused entry must not be written")
}

func (s suite) journalRace() {
	const writers, rounds = 6, 12
	rec := s.create(newRecord(""))
	var seen [writers * rounds][][]byte
	s.race(writers, func(i int, store driver.Store) {
		for round := range rounds {
			entry := fmt.Append(nil, i, round)
			var err error
			if i < 4 {
				err = s.tryAppend(store, rec, string(entry))
			} else {
				err = s.tryUpdate(store, rec, func(e *driver.Edit) { e.Append = [][]byte{entry} })
			}
			assert.NoError(s, err, "a write to a journal must not fail because another is under way")
			entries, _, err := store.Journal(s.Context(), namespace, rec.ID, 0, math.MaxInt)
			assert.NoError(s, err, "Journal")
			assert.Contains(s, entries, entry, "an entry must be readable once its write has returned")
			seen[i*rounds+round] = entries
		}
	})
	final := entriesOf(s.journal(rec)...)
	require.Len(s, final, writers*rounds, "each entry must be written exactly once")
	for _, entries := range seen {
		require.Equal(s, final[:min(len(entries), len(final))], entries, "no entry may appear before one that a reader has seen")
	}
	assert.EqualValues(s, 1+2*rounds, s.get(rec).Version, "only Update may raise Version")
}

// journalFenceRace checks what a takeover relies on: the next attempt reads every step that was
// acknowledged, and none is added behind its back.
func (s suite) journalFenceRace() {
	for round := range 8 {
		rec, clears := s.create(newRecord("")), round%2 == 1
		var acknowledged atomic.Int64
		started := make(chan struct{})
		start := sync.OnceFunc(func() { close(started) })
		s.race(5, func(i int, store driver.Store) {
			if i == 0 {
				<-started
				err := s.tryUpdate(store, rec, func(e *driver.Edit) {
					enter(e, driver.PhaseParked)
					e.ClearJournal, e.Append = clears, entriesOf("last")
				})
				assert.NoError(s, err, "Update")
				return
			}
			for range 200 {
				err := s.tryAppend(store, rec, "step")
				start()
				if errors.Is(err, driver.ErrNotHeld) || !assert.NoError(s, err, "AppendJournal") {
					return
				}
				acknowledged.Add(1)
			}
		})
		if clears {
			acknowledged.Store(0)
		}
		require.Equal(s, append(slices.Repeat([]string{"step"}, int(acknowledged.Load())), "last"), s.journal(rec),
			"each AppendJournal must either come wholly before the Update, or be refused")
	}
}
