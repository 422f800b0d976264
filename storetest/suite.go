package storetest

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

const (
	namespace = "it's a \"name\"; space %_ é"
	tool      = "export"
	// patience is how long a store may take over what it need not do at once.
	patience = 30 * time.Second
)

var (
	roomy            = driver.Quota{Total: 1 << 20, PerOwner: 1 << 20}
	unfinishedPhases = []driver.Phase{driver.PhaseQueued, driver.PhaseHeld, driver.PhaseParked, driver.PhaseOpen}
)

// A suite checks one rule. It writes through a and reads through b, unless the rule needs more.
// Its methods whose names begin with try return the store's error, and the others fail the test on one.
type suite struct {
	testing.TB
	a, b driver.Store
}

// newRecord returns a record that is held at epoch 1 for an hour.
func newRecord(owner string) driver.Record { return recordWith(driver.Record{Owner: owner}) }

// recordWith returns a record like that of newRecord, but for the names, phase, stage and place that rec has.
func recordWith(rec driver.Record) driver.Record {
	now := time.Now().Truncate(time.Microsecond)
	rec.ID, rec.Namespace, rec.Tool = cmp.Or(rec.ID, uuid.NewString()), cmp.Or(rec.Namespace, namespace), cmp.Or(rec.Tool, tool)
	rec.Phase = cmp.Or(rec.Phase, driver.PhaseHeld)
	rec.Stage, rec.Epoch, rec.Status = cmp.Or(rec.Stage, usualStage[rec.Phase]), 1, mcp.TaskStatusWorking
	rec.CreatedAt, rec.UpdatedAt, rec.DueAt, rec.Retention = now, now, now.Add(time.Hour), time.Hour
	return rec
}

func (s suite) tryCreate(store driver.Store, rec driver.Record, quota driver.Quota) error {
	_, err := store.Create(s.Context(), rec, nil, quota)
	return err
}

func (s suite) tryUpdate(store driver.Store, rec driver.Record, edit func(*driver.Edit)) error {
	_, err := store.Update(s.Context(), rec.Namespace, rec.ID, func(e *driver.Edit) error { edit(e); return nil })
	return err
}

func (s suite) tryAppend(store driver.Store, rec driver.Record, entry string) error {
	return store.AppendJournal(s.Context(), rec.Namespace, rec.ID, rec.Epoch, []byte(entry))
}

func noChange(*driver.Edit) {}

func (s suite) create(rec driver.Record, journal ...string) driver.Record {
	s.Helper()
	rec, err := s.a.Create(s.Context(), rec, entriesOf(journal...), roomy)
	require.NoError(s, err, "Create")
	return rec
}

// add creates a record with some fields; see recordWith.
func (s suite) add(fields driver.Record, journal ...string) driver.Record {
	s.Helper()
	return s.create(recordWith(fields), journal...)
}

func (s suite) get(rec driver.Record) driver.Record {
	s.Helper()
	rec, err := s.b.Get(s.Context(), rec.Namespace, rec.ID)
	require.NoError(s, err, "Get must find what another handle wrote")
	return rec
}

func (s suite) update(rec driver.Record, edit func(*driver.Edit)) driver.Record {
	s.Helper()
	rec, err := s.a.Update(s.Context(), rec.Namespace, rec.ID, func(e *driver.Edit) error { edit(e); return nil })
	require.NoError(s, err, "Update")
	return rec
}

var usualStage = map[driver.Phase]driver.Stage{
	driver.PhaseQueued: driver.StageQueued, driver.PhaseHeld: driver.StageRunning, driver.PhaseParked: driver.StageAsleep,
	driver.PhaseOpen: driver.StageOpen, driver.PhaseEnded: driver.StageSucceeded,
}

// enter changes a record's phase as the manager would.
func enter(e *driver.Edit, phase driver.Phase) {
	e.Record.Phase, e.Record.Stage, e.Record.UpdatedAt = phase, usualStage[phase], e.Now
	e.Record.Epoch++
	if phase == driver.PhaseEnded {
		e.Record.Status, e.Record.Outcome = mcp.TaskStatusCompleted, []byte("outcome")
		e.Record.DueAt, e.Record.ExpiresAt = time.Time{}, e.Now.Add(time.Hour)
	}
}

// move puts a record in a phase, due after a duration that may be negative.
func (s suite) move(rec driver.Record, phase driver.Phase, due time.Duration) driver.Record {
	s.Helper()
	return s.update(rec, func(e *driver.Edit) { enter(e, phase); e.Record.DueAt = e.Now.Add(due) })
}

// end ends a record, which is then kept for an hour.
func (s suite) end(rec driver.Record) driver.Record {
	s.Helper()
	return s.update(rec, func(e *driver.Edit) { enter(e, driver.PhaseEnded) })
}

// expire ends a record and keeps it for no time.
func (s suite) expire(rec driver.Record) driver.Record {
	s.Helper()
	return s.update(rec, func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.Record.ExpiresAt = e.Now })
}

func (s suite) eraseNow(records ...driver.Record) {
	s.Helper()
	require.NoError(s, s.a.Erase(s.Context(), namespace, idsOf(records...)), "Erase")
}

func (s suite) purgeUpTo(limit int) int {
	s.Helper()
	purged, err := s.b.Purge(s.Context(), limit)
	require.NoError(s, err, "Purge")
	return purged
}

func (s suite) now() time.Time {
	s.Helper()
	now, err := s.b.Now(s.Context())
	require.NoError(s, err, "Now")
	return now
}

// find returns one page of the usual namespace, which by default is long enough for all.
func (s suite) find(q driver.Query) []driver.Record {
	s.Helper()
	q.Namespace = namespace
	if q.Limit == 0 {
		q.Limit = 1000
	}
	page, err := s.b.Find(s.Context(), q)
	require.NoError(s, err, "Find")
	return page
}

func (s suite) journal(rec driver.Record) []string {
	s.Helper()
	entries, more := s.journalPage(rec, 0, math.MaxInt)
	require.False(s, more, "Journal must not report more after the last entry")
	return entries
}

func (s suite) journalPage(rec driver.Record, skip, maxBytes int) (entries []string, more bool) {
	s.Helper()
	page, more, err := s.b.Journal(s.Context(), rec.Namespace, rec.ID, skip, maxBytes)
	require.NoError(s, err, "Journal")
	for _, entry := range page {
		entries = append(entries, string(entry))
	}
	return entries, more
}

func entriesOf(texts ...string) (entries [][]byte) {
	for _, text := range texts {
		entries = append(entries, []byte(text))
	}
	return entries
}

func idsOf(records ...driver.Record) (ids []string) {
	for _, rec := range records {
		ids = append(ids, rec.ID)
	}
	return ids
}

// same compares records, whatever their time zones and however they say "empty".
func (s suite) same(want, got driver.Record, rule string) {
	s.Helper()
	// An outcome is compared apart, since it may be too long to print.
	require.True(s, string(want.Outcome) == string(got.Outcome),
		"%s: want an Outcome of %d bytes, and got another of %d", rule, len(want.Outcome), len(got.Outcome))
	for _, r := range []*driver.Record{&want, &got} {
		r.CreatedAt, r.UpdatedAt, r.DueAt, r.ExpiresAt = r.CreatedAt.UTC(), r.UpdatedAt.UTC(), r.DueAt.UTC(), r.ExpiresAt.UTC()
		r.State, r.Outcome = append([]byte(nil), r.State...), nil
	}
	require.Equal(s, want, got, rule)
}

func withoutOutcome(rec driver.Record) driver.Record {
	rec.Outcome = nil
	return rec
}

// race calls f from n goroutines, half of them on each handle.
func (s suite) race(n int, f func(i int, store driver.Store)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i, []driver.Store{s.a, s.b}[i%2]) })
	}
	wg.Wait()
}

// winners is like race, and returns how many calls succeeded. The others must fail with lost.
func (s suite) winners(n int, lost error, f func(i int, store driver.Store) error) int {
	var won atomic.Int64
	s.race(n, func(i int, store driver.Store) {
		if err := f(i, store); err == nil {
			won.Add(1)
		} else {
			assert.ErrorIs(s, err, lost, "a caller that loses the race must be told why")
		}
	})
	return int(won.Load())
}

// background runs f until the returned function, or the end of the test, stops it.
func (s suite) background(f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := until(s, done, "a method must return when its context ends", func(error) bool { return true }); err != nil {
			assert.ErrorIs(s, err, context.Canceled, "Watch and Dispatch must go on until their context ends")
		}
	})
	s.Cleanup(stop)
	return stop
}

// until receives values until one is wanted, and returns that.
func until[T any](s suite, values <-chan T, rule string, wanted func(T) bool) T {
	s.Helper()
	for timeout := time.After(patience); ; {
		select {
		case v := <-values:
			if wanted(v) {
				return v
			}
		case <-timeout:
			require.FailNow(s, "waited in vain for "+patience.String(), rule)
		}
	}
}

// eventually waits until a condition holds.
func (s suite) eventually(rule string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), rule)
	}
}
