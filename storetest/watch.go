package storetest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

// A watcher collects what one call of Watch reports.
type watcher struct {
	suite
	changes chan driver.Change
	stop    func()
}

// startWatch returns once the store says that it is listening.
func (s suite) startWatch(store driver.Store, namespace string) watcher {
	s.Helper()
	w := watcher{suite: s, changes: make(chan driver.Change, 1000)}
	w.stop = s.background(func(ctx context.Context) error {
		var returned atomic.Bool
		defer returned.Store(true)
		return store.Watch(ctx, namespace, func(change driver.Change) {
			assert.False(s, returned.Load(), "Watch must report nothing after it has returned")
			select {
			case w.changes <- change:
			default: // it must not block, and no rule needs so many
			}
		})
	})
	until(s, w.changes, "Watch must report the zero Change once it is listening", func(c driver.Change) bool { return c == driver.Change{} })
	return w
}

// expect waits for the news of a record, and returns all the changes up to that.
func (w watcher) expect(rec driver.Record, rule string) (reported []driver.Change) {
	w.Helper()
	want := rec.Change()
	got := until(w.suite, w.changes, rule, func(c driver.Change) bool {
		reported = append(reported, c)
		return c.ID == want.ID && c.Version == want.Version
	})
	want.DueAt, got.DueAt = want.DueAt.UTC(), got.DueAt.UTC()
	require.Equal(w, want, got, "a Change must have every field of its record")
	return reported
}

func (s suite) watch() {
	watchers := []watcher{s.startWatch(s.a, namespace), s.startWatch(s.b, namespace), s.startWatch(s.b, namespace)}
	foreign := s.add(driver.Record{Namespace: "other"})
	expect := func(rec driver.Record, rule string) {
		s.Helper()
		for _, w := range watchers {
			for _, change := range w.expect(rec, rule+", to every watcher on every handle") {
				require.NotEqual(s, foreign.ID, change.ID, "Watch must keep to its namespace")
			}
		}
	}
	rec := s.create(newRecord(""))
	expect(rec, "Watch must report a Create")
	expect(s.update(rec, func(e *driver.Edit) { e.Record.Message = "half way" }), "Watch must report an Update within a phase")
	s.move(rec, driver.PhaseOpen, time.Hour)
	expect(s.update(rec, func(e *driver.Edit) {
		enter(e, driver.PhaseParked)
		e.Record.Place, e.Record.DueAt = driver.PlaceWanted, time.Time{}
	}), "Watch must report the last of several Updates")
	expect(s.update(rec, func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.Record.Place = driver.PlaceTaken }), "Watch must report an end")

	watchers[2].stop()
	watchers = watchers[:2]
	expect(s.update(rec, func(e *driver.Edit) { e.Record.DueAt = e.Now }), "Watch must report an Update of an ended record")
}

// watchOvertaken is for stores that learn of changes by reading records now and then.
func (s suite) watchOvertaken() {
	w := s.startWatch(s.b, namespace)
	for rule, overtake := range map[string]func(driver.Record){
		"a quiet one follows":  func(rec driver.Record) { s.update(rec, func(e *driver.Edit) { e.Quiet = true }) },
		"its record expires":   func(rec driver.Record) { s.update(rec, func(e *driver.Edit) { e.Record.ExpiresAt = e.Now }) },
		"its record is erased": func(rec driver.Record) { s.eraseNow(rec) },
		"its record is purged": func(rec driver.Record) {
			s.update(rec, func(e *driver.Edit) { e.Record.ExpiresAt = e.Now })
			s.purgeUpTo(10)
		},
	} {
		rec := s.create(newRecord(""))
		w.expect(rec, "Watch must report a Create")
		rec = s.end(rec)
		overtake(rec)
		until(s, w.changes, "Watch must report a change, or that it may have missed one, even if "+rule, func(c driver.Change) bool {
			return c == driver.Change{} || c.ID == rec.ID && c.Version >= rec.Version
		})
	}
}

func (s suite) watchSilence() {
	w := s.startWatch(s.b, namespace)
	rec := s.create(newRecord(""))
	w.expect(rec, "Watch must report a Create")

	_, err := s.a.Renew(s.Context(), namespace, leasesOf(rec), 2*time.Hour)
	require.NoError(s, err, "Renew")
	require.NoError(s, s.tryAppend(s.a, rec, "entry"), "AppendJournal")
	s.write(rec, 0, "output")
	_, err = s.a.Update(s.Context(), namespace, rec.ID, func(e *driver.Edit) error { enter(e, driver.PhaseEnded); return errRefused })
	require.ErrorIs(s, err, errRefused, "Update must return the edit's error")

	for _, change := range w.expect(s.create(newRecord("")), "Watch must report a Create") {
		assert.NotEqual(s, rec.ID, change.ID, "Renew, AppendJournal, AppendOutput and a failed edit must tell no watcher")
	}
}
