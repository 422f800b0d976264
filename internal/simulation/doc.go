// Package simulation tests replay with generated handlers, on several managers, under
// faults at random points, in fake time.
//
// A seed makes a plan: some programs, the options of their tool, and the faults. The plan
// is run once with its faults, and once without them but with the same answers. A
// ledger checks each run as it goes, and then the two are compared. A plan may also have
// releases that differ, a store whose clock is wrong, and end functions that fail, hang or crash.
//
// A seed does not fix the order of goroutines or the managers' jitter, so a failure
// may take several runs to come back.
package simulation
