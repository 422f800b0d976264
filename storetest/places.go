package storetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

// wanting creates a record that wants a place.
func (s suite) wanting(owner string) driver.Record {
	s.Helper()
	return s.add(driver.Record{Owner: owner, Phase: driver.PhaseParked, Stage: driver.StageQueued, Place: driver.PlaceWanted})
}

// tryTake tries to give a record a place.
func (s suite) tryTake(store driver.Store, rec driver.Record, places driver.Quota) error {
	return s.tryUpdate(store, rec, func(e *driver.Edit) {
		e.Record.Place, e.Places, e.Append = driver.PlaceTaken, places, entriesOf("took a place")
	})
}

func (s suite) setPlace(rec driver.Record, place driver.Place) {
	s.Helper()
	s.update(rec, func(e *driver.Edit) { e.Record.Place = place })
}

// nextIs checks NextInLine. The zero record stands for none.
func (s suite) nextIs(want driver.Record, perOwner int, rule string) {
	s.Helper()
	id, err := s.b.NextInLine(s.Context(), namespace, tool, perOwner)
	require.NoError(s, err, "NextInLine")
	require.Equal(s, want.ID, id, rule)
}

func (s suite) places() {
	places := driver.Quota{Total: 4, PerOwner: 1}
	first, second := s.wanting("ann"), s.wanting("ann")
	s.create(newRecord("ann"))
	require.NoError(s, s.tryTake(s.a, first, places), "records that want a place, or are held without one, must not count")
	require.NoError(s, s.tryTake(s.b, first, places), "a record that has a place must not need another")
	for _, phase := range []driver.Phase{driver.PhaseQueued, driver.PhaseHeld, driver.PhaseParked, driver.PhaseOpen, driver.PhaseEnded} {
		s.move(first, phase, time.Hour)
		err := s.tryTake(s.b, second, places)
		require.ErrorIs(s, err, driver.ErrLimit, "the place of a record that is %s must count", phase)
		require.ErrorContains(s, err, "per owner", "the error must be that of Quota.Check")
	}
	s.same(second, s.get(second), "an edit that gets no place must write nothing")
	assert.Empty(s, s.journal(second), "an edit that gets no place must write nothing")

	for _, owner := range []string{"bo", "", ""} {
		require.NoError(s, s.tryTake(s.a, s.wanting(owner), places), "PerOwner must apply to each owner, and not to records without one")
	}
	late := s.create(newRecord("cy"))
	require.ErrorIs(s, s.tryTake(s.b, late, places), driver.ErrLimit, "Total must apply to all, even to a record that did not wait")
	s.update(late, func(e *driver.Edit) { e.Record.Place, e.Places = driver.PlaceWanted, places })
	otherTool := s.add(driver.Record{Owner: "ann", Tool: "import"})
	require.NoError(s, s.tryTake(s.b, otherTool, places), "each tool must have places of its own")

	s.setPlace(first, driver.PlaceNone)
	require.NoError(s, s.tryTake(s.b, second, places), "an ended record must be able to give its place back")
	require.NoError(s, s.tryTake(s.b, late, driver.Quota{}), "a zero Places must bound nothing")
	s.setPlace(second, driver.PlaceWanted)
	require.ErrorIs(s, s.tryTake(s.b, second, places), driver.ErrLimit, "a place that was taken without a bound must count")
}

func (s suite) placesRace() {
	race := func(owners int) int {
		var records []driver.Record
		for i := range 16 {
			records = append(records, s.wanting(fmt.Sprint("owner ", i%owners)))
		}
		return s.winners(len(records), driver.ErrLimit, func(i int, store driver.Store) error {
			return s.tryTake(store, records[i], driver.Quota{Total: 7, PerOwner: 3})
		})
	}
	assert.Equal(s, 3, race(1), "exactly as many places as there are must be taken, by one owner")
	assert.Equal(s, 7-3, race(16), "exactly as many places as there are must be taken, by all owners")
}

func (s suite) placesDeleted() {
	one := driver.Quota{Total: 1, PerOwner: 1}
	erased, purged, last := s.wanting("ann"), s.wanting("ann"), s.wanting("ann")
	require.NoError(s, s.tryTake(s.a, erased, one), "the first place must be free")
	s.eraseNow(s.end(erased))
	require.NoError(s, s.tryTake(s.b, purged, one), "Erase must free a record's place")
	s.expire(purged)
	s.purgeUpTo(10)
	s.nextIs(last, 1, "Purge must free a record's place")
	s.eraseNow(s.end(last))
	s.nextIs(driver.Record{}, 1, "a deleted record must not want a place")
	require.NoError(s, s.tryTake(s.b, s.wanting("ann"), one), "Purge must free a record's place")
	require.ErrorIs(s, s.tryTake(s.b, s.wanting("bo"), one), driver.ErrLimit, "a place must be freed only once")
}

// wantingSeveral returns records of an owner in the order in which they are to be served.
func (s suite) wantingSeveral(owner string, n int) (records []driver.Record) {
	s.Helper()
	for range n {
		records = append(records, s.wanting(owner))
	}
	slices.SortFunc(records, byAge)
	return records
}

func (s suite) turns() {
	const many = 100
	s.add(driver.Record{Owner: "ann", Tool: "import", Place: driver.PlaceWanted})
	s.create(newRecord("ann"))
	s.nextIs(driver.Record{}, many, "only records of the tool that want a place are in line")

	// The names are in neither order of the alphabet.
	mo, zed, al := s.wantingSeveral("mo", 3), s.wantingSeveral("zed", 2), s.wantingSeveral("al", 2)
	s.nextIs(mo[0], many, "the owner that came first must be served first, and its oldest record")
	last := mo[2]
	last.ID = "z, after the others even if it is made at the same moment"
	s.create(last)
	s.update(mo[0], func(e *driver.Edit) { e.Record.Message = "still waiting" })
	s.nextIs(mo[0], many, "neither asking, nor wanting one more, nor another edit may cost an owner its turn")

	s.setPlace(mo[0], driver.PlaceTaken)
	s.setPlace(mo[0], driver.PlaceNone)
	s.nextIs(zed[0], many, "taking a place must renew an owner's turn")
	s.setPlace(zed[0], driver.PlaceTaken)
	s.setPlace(al[0], driver.PlaceTaken)
	s.setPlace(mo[1], driver.PlaceTaken)
	s.nextIs(zed[1], many, "among owners with as many places, the oldest turn must win")
	s.setPlace(mo[1], driver.PlaceNone)
	s.nextIs(mo[2], many, "the owner that has the fewest places must win, however new its turn")
	s.setPlace(al[0], driver.PlaceNone)
	s.nextIs(al[1], many, "giving a place back must not renew an owner's turn")

	s.setPlace(al[1], driver.PlaceNone)
	s.nextIs(mo[2], many, "an owner that wants no place must leave the line")
	s.setPlace(al[1], driver.PlaceWanted)
	s.nextIs(mo[2], many, "coming to want a place again must renew an owner's turn")
	s.setPlace(mo[0], driver.PlaceWanted)
	s.nextIs(mo[0], many, "an owner's records must be served by CreatedAt, not by when they came to want a place")

	s.setPlace(s.create(newRecord("mo")), driver.PlaceTaken)
	s.setPlace(al[0], driver.PlaceTaken)
	s.setPlace(zed[1], driver.PlaceNone)
	s.setPlace(zed[1], driver.PlaceWanted)
	s.nextIs(mo[0], many, "coming to want a place must renew the turn even of an owner that has one")
}

func (s suite) ownerLimit() {
	ann, bo := s.wantingSeveral("ann", 2), s.wantingSeveral("bo", 3)
	for _, rec := range []driver.Record{bo[0], bo[1], ann[0]} {
		s.setPlace(rec, driver.PlaceTaken)
	}
	s.nextIs(ann[1], 2, "an owner below the limit must be served")
	s.nextIs(driver.Record{}, 1, "owners at the limit or above it must be passed over")

	nobody := s.wantingSeveral("", 4)
	for _, rec := range nobody[:3] {
		s.setPlace(rec, driver.PlaceTaken)
	}
	s.nextIs(nobody[3], 1, "the empty owner must have no limit")
	s.nextIs(ann[1], 2, "the empty owner must take its turn like any other")
	s.update(nobody[3], func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.Record.Place = driver.PlaceNone })
	s.nextIs(driver.Record{}, 1, "the empty owner must not be served when it wants nothing")
	s.end(ann[0])
	s.nextIs(driver.Record{}, 1, "the place of an ended record must count against its owner")
}
