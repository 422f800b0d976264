package storetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

// filled creates a record that has a journal and output.
func (s suite) filled() driver.Record {
	s.Helper()
	rec := s.create(newRecord("ann"), "entry")
	s.write(rec, 0, "output")
	return rec
}

// intact checks that a record from filled is all there.
func (s suite) intact(rec driver.Record, rule string) {
	s.Helper()
	got, err := s.b.Get(s.Context(), rec.Namespace, rec.ID)
	require.NoError(s, err, rule)
	s.same(rec, got, rule)
	assert.Equal(s, []string{"entry"}, s.journal(rec), rule)
	assert.Equal(s, []string{"output"}, textsOf(s.output(rec, 0, 100)), rule)
}

func (s suite) expiry() {
	s.absent(s.expire(s.filled()), "has expired")

	rec := s.update(s.filled(), func(e *driver.Edit) {
		enter(e, driver.PhaseEnded)
		e.Record.Owed, e.Record.DueAt, e.Record.ExpiresAt = true, e.Now, e.Now.Add(20*time.Millisecond)
	})
	s.eventually("the store's clock must advance", func() bool { return !s.now().Before(rec.ExpiresAt) })
	s.absent(rec, "has expired since it was written")
}

func (s suite) purge() {
	for _, namespace := range []string{namespace, namespace, "other", "", namespace} {
		rec := newRecord("ann")
		rec.Namespace = namespace
		s.expire(s.create(rec, "entry"))
	}
	kept := []driver.Record{
		s.end(s.filled()),
		s.move(s.filled(), driver.PhaseEnded, -time.Hour),
		s.move(s.filled(), driver.PhaseHeld, -time.Hour),
		s.update(s.filled(), func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.Record.ExpiresAt = time.Time{} }),
		s.update(s.filled(), func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.Record.Retention = 0 }),
	}
	for _, want := range []int{3, 2, 0} {
		assert.Equal(s, want, s.purgeUpTo(3), "Purge must delete up to its limit in any namespace, and count what it deleted")
	}
	for range 7 {
		kept = append(kept, s.filled())
	}
	for _, rec := range kept {
		s.intact(rec, "a record that has not expired must stay whole, however overdue it is")
	}

	for range 6 {
		s.expire(s.filled())
	}
	purged := make([]int, 2)
	s.race(len(purged), func(i int, store driver.Store) {
		var err error
		purged[i], err = store.Purge(s.Context(), 4)
		assert.NoError(s, err, "Purge must not fail because another is under way")
	})
	assert.Equal(s, 6, purged[0]+purged[1]+s.purgeUpTo(10), "each record must be counted by just one Purge")
}

func (s suite) erase() {
	require.NoError(s, s.a.Erase(s.Context(), namespace, nil), "Erase must take no IDs")
	ended, unnamed := s.end(s.filled()), s.end(s.filled())
	due := s.move(s.filled(), driver.PhaseEnded, 0)
	var unfinished []driver.Record
	for _, phase := range unfinishedPhases {
		unfinished = append(unfinished, s.move(s.filled(), phase, -time.Hour))
	}
	s.eraseNow(append([]driver.Record{newRecord(""), ended, ended, due}, unfinished...)...)
	s.absent(ended, "has been erased")
	s.absent(due, "has been erased while it was due")
	for _, rec := range unfinished {
		s.intact(rec, "Erase must skip an unfinished record")
	}
	s.eraseNow(ended)
	s.eraseNow()
	s.intact(unnamed, "Erase must delete only the records that it is given")
	assert.Zero(s, s.purgeUpTo(10), "Erase must leave nothing for Purge to count")
}

func (s suite) reuse() {
	for how, remove := range map[string]func(driver.Record){
		"expired": func(rec driver.Record) { s.expire(rec) },
		"purged":  func(rec driver.Record) { s.expire(rec); s.purgeUpTo(10) },
		"erased":  func(rec driver.Record) { s.eraseNow(s.end(rec)) },
	} {
		old := recordWith(driver.Record{Owner: "ann", JoinKey: how})
		s.write(s.create(old, "old entry", "another"), 7, "old output")
		remove(old)
		s.write(old, 100, "too late")

		rec, err := s.b.Create(s.Context(), old, entriesOf("entry"), roomy)
		require.NoError(s, err, "the ID and the JoinKey of a record that is %s must be free", how)
		s.write(rec, 0, "output")
		s.purgeUpTo(10)
		s.intact(rec, "a record must have nothing of the one that had its ID and is "+how)
	}
}
