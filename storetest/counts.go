package storetest

import (
	"crypto/rand"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func (s suite) countsAre(rule string, want ...driver.Count) {
	s.Helper()
	got, err := s.b.Counts(s.Context(), namespace)
	require.NoError(s, err, "Counts")
	require.ElementsMatch(s, want, got, rule)
}

func (s suite) counts() {
	s.countsAre("an empty namespace must have no counts")
	other := s.add(driver.Record{Owner: "bo", Tool: "import"})
	others := driver.Count{Tool: "import", Stage: driver.StageRunning, Tasks: 1}

	rec, previous := s.create(newRecord("ann")), driver.StageRunning
	for _, stage := range []driver.Stage{driver.StageWaiting, driver.StageSuspect, "any word", driver.StageSucceeded} {
		// Only the stage changes, since a store must not derive it from anything else.
		rec = s.update(rec, func(e *driver.Edit) { e.Record.Stage = stage })
		s.countsAre("Counts must follow a change of Stage, and leave out zeros", others, driver.Count{Tool: tool, Stage: stage, Tasks: 1})
		s.finds(driver.Query{Stages: []driver.Stage{stage}}, "Find must follow a change of Stage", rec)
		s.finds(driver.Query{Owner: "ann", Stages: []driver.Stage{previous}}, "Find must forget a former Stage")
		previous = stage
	}
	rec = s.end(rec)
	s.race(8, func(_ int, store driver.Store) {
		rec := newRecord("")
		assert.NoError(s, s.tryCreate(store, rec, roomy), "Create")
		assert.NoError(s, s.tryUpdate(store, rec, func(e *driver.Edit) { enter(e, driver.PhaseEnded) }), "Update")
	})
	s.countsAre("Counts must add up all owners and handles", others, driver.Count{Tool: tool, Stage: driver.StageSucceeded, Tasks: 9})

	s.eraseNow(rec)
	s.expire(other)
	s.purgeUpTo(10)
	s.countsAre("Counts must leave out what is erased or purged", driver.Count{Tool: tool, Stage: driver.StageSucceeded, Tasks: 8})
}

func (s suite) endings() {
	minute := s.now().Truncate(time.Minute).UTC()
	hourAgo, longAgo := minute.Add(-time.Hour), minute.Add(-23*time.Hour)
	end := func(tool string, stage driver.Stage, at time.Time) driver.Record {
		rec := s.add(driver.Record{Owner: "ann", Tool: tool})
		return s.update(rec, func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.Record.Stage, e.Record.UpdatedAt = stage, at })
	}
	end(tool, driver.StageSucceeded, minute.Add(-25*time.Hour))
	end(tool, driver.StageSucceeded, longAgo)
	end(tool, driver.StageSucceeded, hourAgo.Add(-time.Microsecond))
	erased := end(tool, driver.StageSucceeded, hourAgo)
	purged := end(tool, driver.StageSucceeded, hourAgo.Add(time.Minute-time.Microsecond))
	updated := end(tool, driver.StageFailed, hourAgo)
	end("import", driver.StageFailed, minute)
	s.move(s.create(newRecord("ann")), driver.PhaseParked, 0)

	want := []driver.Count{
		{Tool: tool, Stage: driver.StageSucceeded, Minute: longAgo, Tasks: 1},
		{Tool: tool, Stage: driver.StageSucceeded, Minute: hourAgo.Add(-time.Minute), Tasks: 1},
		{Tool: tool, Stage: driver.StageSucceeded, Minute: hourAgo, Tasks: 2},
		{Tool: tool, Stage: driver.StageFailed, Minute: hourAgo, Tasks: 1},
		{Tool: "import", Stage: driver.StageFailed, Minute: minute, Tasks: 1},
	}
	check := func(since time.Time, want []driver.Count, rule string) {
		s.Helper()
		got, err := s.b.Endings(s.Context(), namespace, since)
		require.NoError(s, err, "Endings")
		for i := range got {
			got[i].Minute = got[i].Minute.UTC()
		}
		assert.ElementsMatch(s, want, got, rule)
	}
	check(time.Time{}, want, "Endings must count by tool, stage and the minute of UpdatedAt, for the last 24 hours")
	check(hourAgo.Add(30*time.Second), want[2:], "Endings must begin with the whole minute of since")

	s.update(updated, func(e *driver.Edit) { e.Record.UpdatedAt, e.Record.DueAt = e.Now, e.Now })
	s.update(purged, func(e *driver.Edit) { e.Record.ExpiresAt = e.Now })
	s.purgeUpTo(10)
	s.eraseNow(erased)
	check(minute.Add(-48*time.Hour), want, "Endings must not change when an ended record is updated or deleted")
}

func (s suite) usage() {
	const part = 512 << 10
	noise := func() []byte { // it does not compress
		b := make([]byte, part)
		_, _ = rand.Read(b)
		return b
	}
	about := func(owner string, parts int64, rule string) {
		s.Helper()
		s.eventually(rule, func() bool {
			usage, err := s.b.Usage(s.Context(), namespace, owner)
			require.NoError(s, err, "Usage")
			return usage > parts*part-part/2 && usage < parts*part+part/2
		})
	}
	rec := s.create(newRecord("ann"), string(noise()))
	about("ann", 1, "Usage must count the journal of a new record")
	require.NoError(s, s.tryAppend(s.a, rec, string(noise())), "AppendJournal")
	about("ann", 2, "Usage must count what AppendJournal adds")
	s.update(rec, func(e *driver.Edit) { e.Append, e.Record.State = [][]byte{noise()}, noise() })
	about("ann", 4, "Usage must count State, and the entries that Update adds")
	for _, offset := range []int64{0, part, part} {
		s.write(rec, offset, string(noise()))
	}
	about("ann", 6, "Usage must count output, but not a chunk that was skipped")
	chunk := chunkOf(rec, 2*part, "short")
	chunk.KeepFrom = part
	s.writeChunks(chunk)
	about("ann", 5, "Usage must leave out the chunks that KeepFrom has deleted")
	s.update(rec, func(e *driver.Edit) {
		enter(e, driver.PhaseEnded)
		e.Record.State, e.Record.Outcome, e.ClearJournal = nil, noise(), true
	})
	about("ann", 2, "Usage must count the outcome, and leave out a journal that was cleared")
	s.update(rec, noChange)
	other := s.create(newRecord("bo"), string(noise()))
	about("bo", 1, "Usage must be that of one owner")
	about("ann", 2, "Usage must go on counting the outcome after a later Update")

	s.eraseNow(rec)
	s.expire(other)
	s.purgeUpTo(10)
	about("ann", 0, "Usage must leave out what is erased")
	about("bo", 0, "Usage must leave out what is purged")
}

func (s suite) announce(p driver.Process, ttl time.Duration) {
	s.Helper()
	require.NoError(s, s.a.Announce(s.Context(), namespace, p, ttl), "Announce")
}

func (s suite) announcements() {
	processes := func() []driver.Process {
		got, err := s.b.Processes(s.Context(), namespace)
		require.NoError(s, err, "Processes")
		for i := range got {
			got[i].Tools = append([]string(nil), got[i].Tools...)
		}
		return got
	}
	idle, busy := driver.Process{Name: "idle"}, driver.Process{Name: "host's 1", Tools: []string{"a, \"b\"", "c\n{d}", "é"}}
	s.announce(driver.Process{Name: "never announced"}, 0)
	s.announce(idle, time.Hour)
	s.announce(busy, time.Hour)
	assert.ElementsMatch(s, []driver.Process{idle, busy}, processes(), "Processes must return each note as it was announced")

	busy.Tools = []string{tool}
	s.announce(busy, time.Hour)
	assert.ElementsMatch(s, []driver.Process{idle, busy}, processes(), "a note must replace one with the same name")
	s.announce(idle, 0)
	require.NoError(s, s.a.Announce(s.Context(), "other", busy, 0), "Announce")
	assert.Equal(s, []driver.Process{busy}, processes(), "a ttl of 0 must remove one note of one namespace")

	s.announce(idle, 20*time.Millisecond)
	s.announce(idle, time.Hour)
	s.announce(busy, 20*time.Millisecond)
	over := s.now().Add(20 * time.Millisecond)
	s.eventually("the store's clock must advance", func() bool { return s.now().After(over) })
	assert.Equal(s, []driver.Process{idle}, processes(), "a note must be kept for its latest ttl, and no longer")
}
