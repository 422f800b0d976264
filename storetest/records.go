package storetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func (s suite) roundTrip() {
	assert.Equal(s, s.a.Durable(), s.b.Durable(), "handles on one store must agree on Durable")

	want := newRecord("user:Robert'); DROP TABLE tasks;--")
	want.Phase, want.Stage, want.Place, want.DueAt = driver.PhaseParked, driver.StageQueued, driver.PlaceWanted, time.Time{}
	want.Message, want.Progress, want.Total = "naïve \\ 'text'\r\n😀", 0.1, 1e300
	want.Retention, want.State = math.MaxInt64, []byte("\x00\xffnot JSON")
	want.JoinKey, want.JoinCall, want.Owed = strings.Repeat("k", 64), "call", true
	created := s.create(want)
	want.Version, want.CreatedAt, want.UpdatedAt = 1, created.CreatedAt, created.CreatedAt
	s.same(want, created, "Create must return the record at Version 1, and keep a zero DueAt zero")
	s.same(want, s.get(want), "Get must return every field")

	before := want
	want.Phase, want.Stage, want.Place = driver.PhaseEnded, driver.StageToolError, driver.PlaceTaken
	want.Epoch, want.Status, want.Retention, want.State = 1<<40, mcp.TaskStatusCompleted, time.Minute+time.Microsecond, nil
	want.Message, want.Progress, want.Total = "", 7, 0
	want.JoinKey, want.JoinCall, want.Owed = "", "", false
	want.UpdatedAt = want.CreatedAt.Add(time.Microsecond)
	want.DueAt, want.ExpiresAt = want.CreatedAt.AddDate(100, 0, 0), want.CreatedAt.AddDate(290, 0, 0)
	want.Outcome = bytes.Repeat([]byte("\x00\xfe2"), 1<<20)
	var seen driver.Record
	updated := s.update(want, func(e *driver.Edit) { seen, e.Record = e.Record, want })
	s.same(before, seen, "an edit must see the stored record")
	want.Version = 2
	s.same(want, updated, "Update must return the record as the edit left it, one Version higher")
	s.same(want, s.get(want), "Update must write every field")

	page := s.find(driver.Query{})
	require.Len(s, page, 1, "Find must return the one record")
	s.same(withoutOutcome(want), page[0], "Find must return every field but Outcome")
}

// longName returns 1 KiB that does not compress much, as a database might to fit it in an index.
func longName() string {
	var name string
	for len(name) < 1<<10 {
		name += rand.Text()
	}
	return name[:1<<10]
}

func (s suite) longNames() {
	rec := newRecord(longName())
	rec.Namespace, rec.ID, rec.Tool, rec.JoinKey = longName(), longName(), longName(), longName()[:64]
	rec.Phase, rec.Stage, rec.Place = driver.PhaseParked, driver.StageQueued, driver.PlaceWanted
	w := s.startWatch(s.b, rec.Namespace)
	rec = s.create(rec, "entry")
	w.expect(rec, "Watch must report long names whole")
	id, err := s.b.NextInLine(s.Context(), rec.Namespace, rec.Tool, 1)
	require.NoError(s, err, "NextInLine")
	assert.Equal(s, rec.ID, id, "NextInLine must take long names")

	s.update(rec, func(e *driver.Edit) { enter(e, driver.PhaseQueued); e.Record.Place = driver.PlaceTaken })
	rec = s.move(rec, driver.PhaseHeld, time.Hour)
	require.NoError(s, s.tryAppend(s.a, rec, "step"), "AppendJournal")
	s.write(rec, 0, "output")
	rec = s.end(rec)
	s.same(rec, s.get(rec), "Get must return long names whole")
	page, err := s.b.Find(s.Context(), driver.Query{Namespace: rec.Namespace, Owner: rec.Owner, Tool: rec.Tool, Limit: 2})
	require.NoError(s, err, "Find")
	assert.Equal(s, idsOf(rec), idsOf(page...), "Find must take long names")
}

func (s suite) clock() {
	before := s.now()
	rec := newRecord("")
	rec.CreatedAt = rec.CreatedAt.AddDate(-1, 0, 0)
	rec.UpdatedAt, rec.DueAt = rec.CreatedAt.Add(time.Second), rec.CreatedAt.Add(time.Hour)
	rec = s.create(rec)
	assert.WithinRange(s, rec.CreatedAt, before, s.now(), "CreatedAt must be the store's time")
	assert.Equal(s, time.Second, rec.UpdatedAt.Sub(rec.CreatedAt), "UpdatedAt must move with CreatedAt")
	assert.Equal(s, time.Hour, rec.DueAt.Sub(rec.CreatedAt), "DueAt must move with CreatedAt")
	s.same(rec, s.get(rec), "Create must store the times that it returns")

	var now time.Time
	s.update(rec, func(e *driver.Edit) { now = e.Now })
	assert.WithinRange(s, now, before.Add(-time.Second), s.now(), "Edit.Now must be the store's time, or a moment before it")
	assert.Zero(s, now.Nanosecond()%1000, "Edit.Now must be whole microseconds, so that it can be stored")
	s.eventually("the store's clock must advance", func() bool { return s.now().After(before) })
}

// absent checks that no method finds a record, or writes to it.
func (s suite) absent(rec driver.Record, why string) {
	s.Helper()
	ctx := s.Context()
	_, err := s.b.Get(ctx, rec.Namespace, rec.ID)
	require.ErrorIs(s, err, driver.ErrNotFound, "Get of a record that %s", why)
	for _, store := range []driver.Store{s.a, s.b} { // a may remember having written it
		_, err = store.Update(ctx, rec.Namespace, rec.ID, func(*driver.Edit) error { return errors.New("the edit's error") })
		require.ErrorIs(s, err, driver.ErrNotFound, "a failing Update of a record that %s", why)
		require.ErrorIs(s, s.tryUpdate(store, rec, noChange), driver.ErrNotFound, "Update of a record that %s", why)
	}
	require.ErrorIs(s, s.tryAppend(s.b, rec, "late"), driver.ErrNotHeld, "AppendJournal to a record that %s", why)
	_, _, err = s.b.Journal(ctx, rec.Namespace, rec.ID, 0, 100)
	require.ErrorIs(s, err, driver.ErrNotFound, "Journal of a record that %s", why)
	s.write(rec, 1000, "late")
	for _, maxBytes := range []int{0, 100} {
		_, err = s.b.Output(ctx, rec.Namespace, rec.ID, 0, maxBytes)
		require.ErrorIs(s, err, driver.ErrNotFound, "Output of a record that %s", why)
	}
	renewed, err := s.b.Renew(ctx, rec.Namespace, leasesOf(rec), time.Hour)
	require.NoError(s, err, "Renew")
	assert.Empty(s, renewed, "Renew of a record that %s", why)
	for _, q := range []driver.Query{
		{}, {Owner: rec.Owner}, {Tool: rec.Tool}, {Stages: []driver.Stage{rec.Stage}}, {ShortID: rec.ID[:driver.ShortIDBytes]},
		{Due: driver.DueUnfinished, Within: 24 * time.Hour}, {Due: driver.DueEnded, Within: 24 * time.Hour},
	} {
		q.Namespace, q.Limit = rec.Namespace, 100
		page, err := s.b.Find(ctx, q)
		require.NoError(s, err, "Find")
		assert.NotContains(s, idsOf(page...), rec.ID, "Find of a record that %s, with %+v", why, q)
	}
}

func (s suite) missing() {
	s.absent(newRecord("ann"), "was never created")
	rec := s.add(driver.Record{Owner: "ann", ID: "lower-case-id"})
	rec.ID = "LOWER-CASE-ID"
	s.absent(rec, "has another's ID in capitals")
}

func (s suite) namespaces() {
	ctx, ours := s.Context(), recordWith(driver.Record{Owner: "ann", JoinKey: "key"})
	theirs := ours
	theirs.Namespace, theirs.Message = "", "theirs"
	s.create(ours, "our entry")
	s.write(ours, 0, "our output")
	s.setPlace(ours, driver.PlaceTaken)
	s.end(s.create(newRecord("ann")))
	s.wanting("bo")
	s.announce(driver.Process{Name: "ours"}, time.Hour)

	s.absent(theirs, "is in another namespace")
	counts, err := s.b.Counts(ctx, "")
	require.NoError(s, err, "Counts")
	endings, err := s.b.Endings(ctx, "", time.Time{})
	require.NoError(s, err, "Endings")
	usage, err := s.b.Usage(ctx, "", "ann")
	require.NoError(s, err, "Usage")
	processes, err := s.b.Processes(ctx, "")
	require.NoError(s, err, "Processes")
	id, err := s.b.NextInLine(ctx, "", tool, 10)
	require.NoError(s, err, "NextInLine")
	for method, answer := range map[string]any{"Counts": counts, "Endings": endings, "Usage": usage, "Processes": processes, "NextInLine": id} {
		assert.Empty(s, answer, "%s must keep to its namespace", method)
	}

	ours = s.get(ours)
	one := driver.Quota{Total: 1, PerOwner: 1}
	theirs, err = s.b.Create(ctx, theirs, nil, one)
	require.NoError(s, err, "IDs, keys and quotas must be those of one namespace")
	assert.Empty(s, s.journal(theirs), "a journal must be that of one namespace")
	require.NoError(s, s.tryTake(s.b, theirs, one), "places must be those of one namespace")
	assert.Empty(s, s.output(theirs, 0, 100).Chunks, "output must be that of one namespace")
	s.update(theirs, func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.ClearJournal = true })
	s.eraseNow(ours)
	s.get(theirs)
	require.NoError(s, s.a.Erase(ctx, "", idsOf(theirs)), "Erase")
	s.same(ours, s.get(ours), "a write must keep to its namespace")
	assert.Equal(s, []string{"our entry"}, s.journal(ours), "a write must keep to its namespace")
	assert.Equal(s, []string{"our output"}, textsOf(s.output(ours, 0, 100)), "a write must keep to its namespace")
}

// badValues is for stores that put the writes of several callers into one transaction. They
// may take a bad value or refuse it.
func (s suite) badValues() {
	s.race(32, func(i int, store driver.Store) {
		rec, message, progress, bad := newRecord("ann"), "fine", 0.0, i%8 >= 6
		if bad {
			message, progress = "NUL \x00 and invalid \xff", math.NaN()
		}
		assert.NoError(s, s.tryCreate(store, rec, roomy), "a good Create must not fail for another caller's value")
		updateErr := s.tryUpdate(store, rec, func(e *driver.Edit) { e.Record.Message, e.Record.Progress = message, progress })
		createErr := s.tryCreate(store, newRecord(message), roomy)
		if !bad {
			assert.NoError(s, errors.Join(updateErr, createErr), "a good write must not fail for another caller's value")
		}
	})
	assert.Len(s, s.find(driver.Query{Owner: "fine"}), 24, "each good write must be kept")
	assert.Len(s, s.find(driver.Query{Owner: "ann"}), 32, "a bad value must not hide other records")
}

func (s suite) unique() {
	first := s.add(driver.Record{Owner: "ann", JoinKey: "key", JoinCall: "first call"}, "first")
	withKey := func() driver.Record { return recordWith(driver.Record{Owner: "bo", JoinKey: "key"}) }
	sameID, sameKey := recordWith(driver.Record{Owner: "bo", ID: first.ID}), withKey()
	refused := func(rec driver.Record, rule string) {
		s.Helper()
		for _, quota := range []driver.Quota{roomy, {}} {
			got, err := s.b.Create(s.Context(), rec, entriesOf("second"), quota)
			require.ErrorIs(s, err, driver.ErrExists, "%s, whatever the quota", rule)
			s.same(withoutOutcome(first), got, "Create must return the record that exists, without its Outcome")
		}
		assert.Equal(s, idsOf(first), idsOf(s.find(driver.Query{})...), "a refused Create must write nothing")
		assert.Equal(s, []string{"first"}, s.journal(first), "a refused Create must write nothing")
	}
	refused(sameID, "an ID must be unique")
	refused(sameKey, "a JoinKey must be unique")
	first = s.end(first)
	refused(sameID, "an ended record must keep its ID")
	refused(sameKey, "an ended record must keep its JoinKey")

	s.update(first, func(e *driver.Edit) { e.Record.JoinKey = "" })
	require.NoError(s, s.tryCreate(s.b, sameKey, roomy), "a JoinKey must be free once it is cleared")
	s.expire(sameKey)
	require.NoError(s, s.tryCreate(s.b, withKey(), roomy), "the JoinKey of an expired record must be free")
	s.purgeUpTo(10)
	require.ErrorIs(s, s.tryCreate(s.b, withKey(), roomy), driver.ErrExists, "purging a key's former record must not free it")
}

func (s suite) uniqueRace() {
	for round := range 6 {
		ids := make([]string, 12)
		created := s.winners(len(ids), driver.ErrExists, func(i int, store driver.Store) error {
			rec := newRecord(fmt.Sprint("owner ", i%3))
			if round%2 == 0 {
				rec.ID = fmt.Sprint("id ", round)
			} else {
				rec.JoinKey = fmt.Sprint("key ", round)
			}
			// There is room for just one, so a store that looks at the quota first is caught too.
			got, err := store.Create(s.Context(), rec, nil, driver.Quota{Total: round + 1, PerOwner: round + 1})
			ids[i] = got.ID
			return err
		})
		require.Equal(s, 1, created, "exactly one caller must create the record")
		for _, id := range ids {
			require.Equal(s, ids[0], id, "every caller must get the same record")
		}
	}
}

func (s suite) quota() {
	create := func(owner string) error {
		return s.tryCreate(s.b, newRecord(owner), driver.Quota{Total: 4, PerOwner: 1})
	}
	first := s.create(newRecord("ann"))
	for _, phase := range unfinishedPhases {
		s.move(first, phase, -time.Hour)
		err := create("ann")
		require.ErrorIs(s, err, driver.ErrLimit, "an overdue record that is %s must count against its owner", phase)
		require.ErrorContains(s, err, "1 unfinished tasks per owner", "the error must be that of Quota.Check")
	}
	for _, owner := range []string{"bo", "", ""} {
		require.NoError(s, create(owner), "PerOwner must apply to each owner, and not to records without one")
	}
	require.ErrorIs(s, create("cy"), driver.ErrLimit, "Total must apply to all")
	require.ErrorIs(s, create(""), driver.ErrLimit, "Total must apply to records without an owner")
	assert.Len(s, s.find(driver.Query{}), 4, "a refused record must not be stored")

	s.move(first, driver.PhaseEnded, 0)
	require.NoError(s, create("ann"), "an ended record must not count, even if it is due")
	s.update(first, func(e *driver.Edit) { e.Record.DueAt = time.Time{} })
	s.eraseNow(first)
	require.ErrorIs(s, create("cy"), driver.ErrLimit, "a record must give its room back only once")
}

func (s suite) quotaRace() {
	race := func(owners int) int {
		return s.winners(32, driver.ErrLimit, func(i int, store driver.Store) error {
			return s.tryCreate(store, newRecord(fmt.Sprint("owner ", i%owners)), driver.Quota{Total: 12, PerOwner: 5})
		})
	}
	assert.Equal(s, 5, race(1), "exactly the quota must be accepted, of one owner")
	assert.Equal(s, 12-5, race(32), "exactly the quota must be accepted, of all owners")
}
