// Package storetest checks that a [driver.Store] keeps its contract. One test is enough:
//
//	func TestContract(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) (a, b driver.Store) {
//			url := newDatabase(t)
//			return open(t, url), open(t, url)
//		})
//	}
//
// It cannot check what a crash leaves, what a call costs, or what traces Erase leaves. Those
// need tests of the store's own.
package storetest

import (
	"testing"

	"github.com/mcptasks/mcptasks/driver"
)

// Run checks each rule of the contract in a subtest that is named for it. It skips those of
// Dispatch if that returns [errors.ErrUnsupported].
//
// The open function is called once for each subtest, and returns two handles on the same empty
// storage, as two processes would hold them. A store that cannot be shared between processes
// returns itself twice. It must have room for 64 MiB of one owner's data.
func Run(t *testing.T, open func(t *testing.T) (a, b driver.Store)) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			a, b := open(t)
			rule.check(suite{TB: t, a: a, b: b})
		})
	}
}

var rules = []struct {
	name  string
	check func(suite)
}{
	{"a record comes back as it was written", suite.roundTrip},
	{"names may have 1 KiB each", suite.longNames},
	{"times come from the store's clock", suite.clock},
	{"a missing record is not found", suite.missing},
	{"namespaces share nothing", suite.namespaces},
	{"a bad value fails only its caller", suite.badValues},

	{"an ID or a JoinKey is taken only once", suite.unique},
	{"an ID or a JoinKey is taken only once when callers race", suite.uniqueRace},
	{"quotas count unfinished records", suite.quota},
	{"quotas hold when callers race", suite.quotaRace},

	{"a failed edit writes nothing", suite.failedEdit},
	{"Update is atomic", suite.atomicUpdate},
	{"an edit decides on the current record", suite.currentEdit},
	{"an edit is not called after Update returns", suite.abandonedEdit},
	{"an ended record may be updated, and keeps its outcome", suite.updateEnded},

	{"Find filters and pages both ways", suite.findFilters},
	{"Find orders IDs by their bytes", suite.findCursor},
	{"Find reports unfinished records that are due", suite.findDueUnfinished},
	{"Find reports ended records that are due", suite.findDueEnded},
	{"Find knows a record by its short ID", suite.findShortID},

	{"Renew extends only leases that are still held", suite.renew},
	{"Update does not undo Renew", suite.renewRace},

	{"Watch reports changes", suite.watch},
	{"Watch loses no change to a later write", suite.watchOvertaken},
	{"Watch reports only Create and Update", suite.watchSilence},

	{"the journal keeps its order", suite.journalOrder},
	{"Journal stops at its size", suite.journalPages},
	{"only the holder appends to the journal", suite.journalFence},
	{"AppendJournal is atomic beside Update", suite.journalRace},
	{"no entry follows the Update that ends a hold", suite.journalFenceRace},

	{"Output pages by offset", suite.outputPages},
	{"AppendOutput skips what is stale or repeated", suite.outputSkips},
	{"AppendOutput deletes up to KeepFrom", suite.outputTrim},

	{"places are counted in every phase", suite.places},
	{"places hold when callers race", suite.placesRace},
	{"deleting a record frees its place", suite.placesDeleted},
	{"owners take turns for places", suite.turns},
	{"NextInLine passes over owners at their limit", suite.ownerLimit},

	{"an expired record is missing", suite.expiry},
	{"Purge deletes only expired records", suite.purge},
	{"Erase deletes only ended records", suite.erase},
	{"a new record inherits nothing from an old one", suite.reuse},

	{"Find and Counts follow each change of stage", suite.counts},
	{"Endings counts each record once", suite.endings},
	{"Usage follows an owner's bytes", suite.usage},
	{"an announcement is kept for its time", suite.announcements},

	{"Dispatch offers a queued record until it is taken", suite.dispatchOffers},
	{"Dispatch offers only the worker's tools", suite.dispatchTools},
	{"Dispatch keeps to its concurrency, and waits for Run", suite.dispatchConcurrency},
	{"Dispatch passes on the record of a worker that stops", suite.dispatchHandover},
	{"Dispatch offers an owner's records in the order queued", suite.dispatchOrder},
	{"Dispatch lets no owner wait behind a backlog", suite.dispatchFairness},
}
