package storetest

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func (s suite) roundTrip() {
	want := newRecord("user:Robert'); DROP TABLE tasks;--")
	want.Message, want.Progress, want.Total = "naïve \\ 'text'\r\n😀", 0.1, 1e300
	want.Retention, want.State, want.DueAt = mcptasks.Unlimited, []byte("\x00\xffnot JSON"), time.Time{}
	created := s.create(want)
	want.Version, want.CreatedAt, want.UpdatedAt = 1, created.CreatedAt, created.CreatedAt
	s.same(want, created, "Create must return the record at Version 1, and keep a zero DueAt zero")
	s.same(want, s.get(want.ID), "Get must return every field")

	before := want
	want.Phase, want.Epoch, want.Status = mcptasks.PhaseEnded, 1<<40, mcp.TaskStatusCompleted
	want.Message, want.Progress, want.Total, want.Retention, want.State = "", 7, 0, time.Minute+1, nil
	want.UpdatedAt, want.DueAt = want.CreatedAt.Add(time.Microsecond), want.CreatedAt.AddDate(150, 0, 0)
	want.Outcome = bytes.Repeat([]byte("\x00\xfe2"), 1<<20)
	var seen mcptasks.Record
	updated := s.update(want.ID, func(e *mcptasks.Edit) { seen, e.Record = e.Record, want })
	s.same(before, seen, "an edit must see the stored record")
	want.Version = 2
	s.same(want, updated, "Update must return the edited record, one Version higher")
	s.same(want, s.get(want.ID), "Update must write every field")

	page, err := s.b.List(s.Context(), mcptasks.Query{Namespace: namespace, Limit: 1})
	require.NoError(s, err)
	require.Len(s, page, 1)
	want.Outcome = nil
	s.same(want, page[0], "List must return every field but Outcome")
}

func (s suite) clock() {
	rec := newRecord("")
	rec.CreatedAt = rec.CreatedAt.AddDate(-1, 0, 0)
	rec.UpdatedAt, rec.DueAt = rec.CreatedAt, rec.CreatedAt.Add(time.Hour)
	rec = s.create(rec)
	assert.WithinDuration(s, time.Now(), rec.CreatedAt, time.Minute, "CreatedAt must be the store's time")
	assert.Equal(s, time.Hour, rec.DueAt.Sub(rec.CreatedAt), "DueAt must move with CreatedAt")

	var now time.Time
	s.update(rec.ID, func(e *mcptasks.Edit) { now = e.Now })
	assert.WithinRange(s, now, rec.CreatedAt, rec.CreatedAt.Add(time.Minute), "Edit.Now must be the store's time")
}

// absent checks that no method finds a record.
func (s suite) absent(namespace, id string) {
	s.Helper()
	_, err := s.b.Get(s.Context(), namespace, id)
	require.ErrorIs(s, err, mcptasks.ErrNotFound, "Get")
	_, err = s.b.Update(s.Context(), namespace, id, func(*mcptasks.Edit) error { return errors.New("edit was called") })
	require.ErrorIs(s, err, mcptasks.ErrNotFound, "Update")
	_, err = s.b.Journal(s.Context(), namespace, id, 0)
	require.ErrorIs(s, err, mcptasks.ErrNotFound, "Journal")
	renewed, err := s.b.Renew(s.Context(), namespace, []mcptasks.Stamp{{ID: id, Epoch: 1}}, time.Hour)
	require.NoError(s, err)
	assert.Empty(s, renewed, "Renew")
	page, err := s.b.List(s.Context(), mcptasks.Query{Namespace: namespace, Limit: 10})
	require.NoError(s, err)
	assert.Empty(s, page, "List")
}

func (s suite) missing() { s.absent(namespace, newRecord("").ID) }

func (s suite) namespaces() {
	s.absent("", s.create(newRecord("ann")).ID)
	other := newRecord("ann")
	other.Namespace = ""
	_, err := s.b.Create(s.Context(), other, nil, mcptasks.Quota{Total: 1, PerOwner: 1})
	require.NoError(s, err, "a quota must count its own namespace only")
}

func (s suite) failedEdit() {
	rec, refusal := s.create(newRecord(""), []byte("kept")), errors.New("refused")
	_, err := s.a.Update(s.Context(), namespace, rec.ID, func(e *mcptasks.Edit) error {
		e.Record.Message, e.ClearJournal, e.Append = "changed", true, [][]byte{[]byte("added")}
		return refusal
	})
	require.ErrorIs(s, err, refusal, "Update must return the edit's error")
	s.same(rec, s.get(rec.ID), "the record must be unchanged")
	assert.Equal(s, []string{"kept"}, s.entries(rec.ID, 0), "the journal must be unchanged")
}

// race calls f from n goroutines, half of them on each handle.
func (s suite) race(n int, f func(i int, store mcptasks.Store)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i, []mcptasks.Store{s.a, s.b}[i%2]) })
	}
	wg.Wait()
}

func (s suite) atomicUpdate() {
	const writers, rounds = 8, 10
	rec := s.create(newRecord(""))
	s.race(writers, func(_ int, store mcptasks.Store) {
		for range rounds {
			_, err := store.Update(s.Context(), namespace, rec.ID, func(e *mcptasks.Edit) error {
				e.Append = [][]byte{{byte(e.Record.Progress)}}
				e.Record.Progress++
				return nil
			})
			assert.NoError(s, err)
		}
	})
	assert.EqualValues(s, writers*rounds, s.get(rec.ID).Progress, "no update may be lost")
	assert.EqualValues(s, writers*rounds+1, s.get(rec.ID).Version, "each update must raise Version by one")
	entries := s.entries(rec.ID, 0)
	require.Len(s, entries, writers*rounds, "each update must append once")
	for i, entry := range entries {
		require.EqualValues(s, i, entry[0], "the journal must be written with its record")
	}
}

func (s suite) entries(id string, skip int) []string {
	s.Helper()
	journal, err := s.b.Journal(s.Context(), namespace, id, skip)
	require.NoError(s, err, "Journal")
	var entries []string
	for _, entry := range journal {
		entries = append(entries, string(entry))
	}
	return entries
}

func (s suite) journal() {
	assert.Empty(s, s.entries(s.create(newRecord("")).ID, 0), "a journal may be empty")
	id := s.create(newRecord(""), []byte("z"), []byte("\x00")).ID
	s.update(id, func(e *mcptasks.Edit) { e.Append = [][]byte{[]byte("b"), []byte("a")} })
	s.update(id, func(*mcptasks.Edit) {})
	assert.Equal(s, []string{"z", "\x00", "b", "a"}, s.entries(id, 0))
	assert.Equal(s, []string{"a"}, s.entries(id, 3), "skip counts entries")
	assert.Empty(s, s.entries(id, 9), "skipping past the end is no error")

	s.update(id, func(e *mcptasks.Edit) { e.ClearJournal, e.Append = true, [][]byte{[]byte("x"), []byte("y")} })
	assert.Equal(s, []string{"y"}, s.entries(id, 1), "a cleared journal counts from its new start")
}

func (s suite) quota() {
	create := func(owner string) (mcptasks.Record, error) {
		return s.b.Create(s.Context(), newRecord(owner), nil, mcptasks.Quota{Total: 4, PerOwner: 1})
	}
	first := s.create(newRecord("ann"))
	s.move(first.ID, mcptasks.PhaseOpen, -time.Hour)
	_, err := create("ann")
	require.ErrorIs(s, err, mcptasks.ErrLimit, "an overdue record still counts against its owner")
	for _, owner := range []string{"bo", "", ""} {
		_, err = create(owner)
		require.NoError(s, err, "PerOwner applies to each owner, and not to records without one")
	}
	_, err = create("cy")
	require.ErrorIs(s, err, mcptasks.ErrLimit, "Total applies to all")
	assert.Len(s, s.list(mcptasks.Query{}), 4, "a refused record must not be stored")

	s.move(first.ID, mcptasks.PhaseEnded, time.Hour)
	_, err = create("ann")
	require.NoError(s, err, "an ended record must not count")
}

func (s suite) quotaRace() {
	var total int64
	for _, round := range []struct {
		owner string
		want  int64
	}{{"ann", 5}, {"", 12}} {
		var accepted atomic.Int64
		s.race(32, func(_ int, store mcptasks.Store) {
			_, err := store.Create(s.Context(), newRecord(round.owner), nil, mcptasks.Quota{Total: 12, PerOwner: 5})
			if err == nil {
				accepted.Add(1)
			} else {
				assert.ErrorIs(s, err, mcptasks.ErrLimit)
			}
		})
		total += accepted.Load()
		assert.Equal(s, round.want, total, "exactly the quota must be accepted")
	}
}

func (s suite) expiry() {
	id := s.create(newRecord("ann"), []byte("entry")).ID
	s.move(id, mcptasks.PhaseEnded, 0)
	s.absent(namespace, id)
}

func (s suite) purge() {
	for range 5 {
		s.move(s.create(newRecord("ann"), []byte("entry")).ID, mcptasks.PhaseEnded, -time.Second)
	}
	kept := []string{
		s.move(s.create(newRecord("ann")).ID, mcptasks.PhaseEnded, time.Hour).ID,
		s.move(s.create(newRecord("ann")).ID, mcptasks.PhaseHeld, -time.Hour).ID,
		s.update(s.create(newRecord("ann")).ID, func(e *mcptasks.Edit) {
			e.Record.Phase, e.Record.DueAt = mcptasks.PhaseEnded, time.Time{}
		}).ID,
	}
	for _, want := range []int{3, 2, 0} {
		purged, err := s.b.Purge(s.Context(), 3)
		require.NoError(s, err)
		assert.Equal(s, want, purged, "Purge must delete up to its limit, and count what it deleted")
	}
	assert.ElementsMatch(s, kept, s.list(mcptasks.Query{}), "unfinished, retained and never-due records must stay")

	for range 7 {
		kept = append(kept, s.create(newRecord("ann")).ID)
	}
	for _, id := range kept {
		assert.Equal(s, id, s.get(id).ID, "new records may take the room of purged ones, but of no other")
	}
}
