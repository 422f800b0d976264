// Package storetest checks that an implementation of [mcptasks.Store] keeps
// the contract.
package storetest

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// Run checks each rule of the contract in a subtest named for it, and those of
// [mcptasks.Catalog] and [mcptasks.Dispatcher] if the store is one.
//
// Open is called once for each subtest, and returns two handles on the same
// empty storage, as two processes would hold them. A store that cannot be shared
// between processes returns itself twice. The store's clock must be within a
// minute of this process's.
func Run(t *testing.T, open func(t *testing.T) (a, b mcptasks.Store)) {
	for _, rule := range []struct {
		name  string
		check func(suite)
	}{
		{"a record comes back as it was written", suite.roundTrip},
		{"Create uses the store's clock", suite.clock},
		{"a missing record is ErrNotFound", suite.missing},
		{"namespaces are apart", suite.namespaces},
		{"a failed edit writes nothing", suite.failedEdit},
		{"Update is atomic", suite.atomicUpdate},
		{"the journal keeps its order", suite.journal},
		{"quotas count unfinished records", suite.quota},
		{"quotas hold when callers race", suite.quotaRace},
		{"an expired record is missing", suite.expiry},
		{"Purge deletes only expired records", suite.purge},
		{"List pages in order", suite.paging},
		{"List filters", suite.filters},
		{"Renew extends only leases still held", suite.renew},
		{"Update does not undo Renew", suite.renewRace},
		{"Watch reports changes", suite.watch},
		{"Dispatch offers queued records until they are taken", suite.dispatch},

		{"marks come back as they were written", asCatalog(catalogSuite.marks)},
		{"a key joins a record until it is cleared or expires", asCatalog(catalogSuite.keys)},
		{"a key is unique when callers race", asCatalog(catalogSuite.keyRace)},
		{"places count held records", asCatalog(catalogSuite.places)},
		{"places hold when callers race", asCatalog(catalogSuite.placesRace)},
		{"an ended record may be updated", asCatalog(catalogSuite.updateEnded)},
		{"JournalPage stops at its size", asCatalog(catalogSuite.journalPages)},
		{"Erase deletes only ended records", asCatalog(catalogSuite.erase)},
		{"Find and Counts follow each change of stage", asCatalog(catalogSuite.stages)},
		{"Find filters and pages both ways", asCatalog(catalogSuite.searches)},
		{"Find reports what is owed once it wakes", asCatalog(catalogSuite.owed)},
		{"Endings counts each record once", asCatalog(catalogSuite.endings)},
		{"Usage follows an owner's bytes", asCatalog(catalogSuite.usage)},

		{"Dispatch waits for WakeAt", asQueue(queueSuite.wakeAt)},
		{"Dispatch waits for a worker with the tool", asQueue(queueSuite.tools)},
		{"Dispatch waits for a place", asQueue(queueSuite.vacancies)},
		{"Dispatch lets owners take turns, each in order", asQueue(queueSuite.turns)},
	} {
		t.Run(rule.name, func(t *testing.T) {
			a, b := open(t)
			rule.check(suite{T: t, a: a, b: b})
		})
	}
}

const (
	namespace = "it's a \"name\"; space %_ é"
	patience  = 30 * time.Second
)

var roomy = mcptasks.Quota{Total: 1 << 20, PerOwner: 1 << 20}

// A suite writes through a and reads through b.
type suite struct {
	*testing.T
	a, b mcptasks.Store
}

func newRecord(owner string) mcptasks.Record {
	now := time.Now().Truncate(time.Microsecond)
	return mcptasks.Record{
		ID: uuid.NewString(), Namespace: namespace, Owner: owner, Tool: "export",
		Phase: mcptasks.PhaseHeld, Epoch: 1, Status: mcp.TaskStatusWorking,
		CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour), Retention: time.Hour,
	}
}

func (s suite) create(rec mcptasks.Record, journal ...[]byte) mcptasks.Record {
	s.Helper()
	rec, err := s.a.Create(s.Context(), rec, journal, roomy)
	require.NoError(s, err, "Create")
	return rec
}

func (s suite) get(id string) mcptasks.Record {
	s.Helper()
	rec, err := s.b.Get(s.Context(), namespace, id)
	require.NoError(s, err, "Get must find what another handle wrote")
	return rec
}

func (s suite) update(id string, edit func(*mcptasks.Edit)) mcptasks.Record {
	s.Helper()
	rec, err := s.a.Update(s.Context(), namespace, id, func(e *mcptasks.Edit) error { edit(e); return nil })
	require.NoError(s, err, "Update")
	return rec
}

// move puts a record in a phase, due after a duration that may be negative.
func (s suite) move(id string, phase mcptasks.Phase, due time.Duration) mcptasks.Record {
	s.Helper()
	return s.update(id, func(e *mcptasks.Edit) {
		e.Record.Phase, e.Record.DueAt = phase, e.Now.Add(due)
		e.Record.Epoch++
	})
}

func (s suite) list(q mcptasks.Query) []string {
	s.Helper()
	q.Namespace = namespace
	if q.Limit == 0 {
		q.Limit = 1000
	}
	page, err := s.b.List(s.Context(), q)
	require.NoError(s, err, "List")
	var ids []string
	for _, rec := range page {
		ids = append(ids, rec.ID)
	}
	return ids
}

// same compares records, whatever their time zones and however they say "empty".
func (s suite) same(want, got mcptasks.Record, rule string) {
	s.Helper()
	for _, r := range []*mcptasks.Record{&want, &got} {
		r.CreatedAt, r.UpdatedAt, r.DueAt = r.CreatedAt.UTC(), r.UpdatedAt.UTC(), r.DueAt.UTC()
		r.Marks.WakeAt = r.Marks.WakeAt.UTC()
		r.State, r.Outcome = append([]byte(nil), r.State...), append([]byte(nil), r.Outcome...)
	}
	require.Equal(s, want, got, rule)
}

// next waits for a value.
func next[T any](s suite, values <-chan T, rule string) T {
	s.Helper()
	select {
	case v := <-values:
		return v
	case <-time.After(patience):
		require.FailNow(s, "nothing happened for "+patience.String(), rule)
		panic("unreachable")
	}
}
