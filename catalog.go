package mcptasks

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// A Catalog is a [Store] that also keeps each record's [Marks], and finds and
// counts records without reading them all. The memory store and those of packages
// sqlite and postgres are catalogs, and package storetest checks one.
//
// On any other store [JoinRepeats], [JoinBy] and [Concurrency] are refused, and
// the rest works by scanning. Like Store, this interface will gain no method.
//
// A catalog adds to two methods of Store. If a record that has not expired has the
// Key of the one given to Create, then Create writes nothing and returns that
// record, whatever the quota and however many callers race. And Update honours
// the Places of an [Edit], and may be given an ended record, to change its Marks,
// State, DueAt and journal.
type Catalog interface {
	Store

	// Find returns the records that match s, each without its Outcome, ordered
	// as by List or in reverse. Its cost does not grow with the ended records
	// that it leaves out, nor, when it asks for StageQueued, with those asleep.
	Find(ctx context.Context, s Search) ([]Record, error)

	// Counts returns how many records a namespace has of each tool in each stage,
	// in any order and without zeros. It may include expired records until they
	// are purged. Its cost does not grow with the ended records.
	Counts(ctx context.Context, namespace string) ([]Count, error)

	// Endings returns how many records of each tool ended in each stage in each
	// minute of their UpdatedAt, from the minute of since and for at most the last
	// 24 hours, in any order. Records that have since been deleted still count.
	Endings(ctx context.Context, namespace string, since time.Time) ([]Count, error)

	// JournalPage is like Journal, but stops after the entry with which it
	// reaches maxBytes, and reports whether more follow.
	JournalPage(ctx context.Context, namespace, id string, skip, maxBytes int) (entries [][]byte, more bool, err error)

	// Usage returns about how many bytes an owner's records and journals take.
	// It may lag behind by seconds. Its cost does not grow with those records.
	Usage(ctx context.Context, namespace, owner string) (int64, error)

	// Erase deletes ended records now, with their journals, and leaves as little
	// trace of their bytes as it can. It skips an ID that is missing or unfinished.
	// Even without IDs, it finishes what an earlier call left undone.
	Erase(ctx context.Context, namespace string, ids []string) error
}

// Marks are what a [Catalog] knows of a record beside its fields.
//
// A release that has no marks may write to the same database. Such a write must
// leave Key, Call and Owed as they are, clear WakeAt, and make Stage what it would
// be if left empty.
type Marks struct {
	// Stage may be left empty for the store to derive; see [Record.Stage].
	Stage Stage
	// WakeAt, unless zero, is the time before which a queued record, or an ended
	// one that is Owed, needs no worker.
	WakeAt time.Time
	// Key, by which calls join, is unique in the namespace unless it is empty. Call is
	// a digest of the arguments that came with it, if the key is not made of them.
	// Each has at most 64 bytes. An Update may clear them, but never sets them.
	Key, Call string
	// Owed is set while the function of [OnEnd] has yet to succeed.
	Owed bool
}

// A Stage says where a task is, in more detail than its status. Later versions
// may add stages.
type Stage string

// The stages of an unfinished task, and then those of an ended one.
const (
	StageRunning  Stage = "running"  // a handler is at work
	StageQueued   Stage = "queued"   // waits for a worker, or for a place under its tool's limit
	StageStranded Stage = "stranded" // queued, but no process seems to have its tool
	StageAsleep   Stage = "asleep"   // sleeps, or waits to try a step again
	StageWaiting  Stage = "waiting"  // waits for an answer or a signal
	StageOpen     Stage = "open"     // waits to be settled by ID

	StageSucceeded Stage = "succeeded"
	StageToolError Stage = "tool_error" // completed, with a result that has isError
	StageFailed    Stage = "failed"
	StageCancelled Stage = "cancelled"
)

var unfinishedStages = []Stage{StageRunning, StageQueued, StageStranded, StageAsleep, StageWaiting, StageOpen}

func (s Stage) ended() bool { return !slices.Contains(unfinishedStages, s) }

// toolErrorState begins the State of each task that ended with a tool error, in
// every release and even if encrypted, so that a database can tell in SQL.
const toolErrorState = `{"toolError":true`

// Stage returns the stage under which a [Catalog] finds and counts r. That of an
// ended record follows from its Status and from whether its State begins with
// {"toolError":true. That of any other is its mark, or else follows from its Status
// and Phase.
func (r Record) Stage() Stage {
	switch {
	case r.Phase != PhaseEnded && r.Marks.Stage != "":
		return r.Marks.Stage
	case r.Phase != PhaseEnded && r.Status == mcp.TaskStatusInputRequired:
		return StageWaiting
	case r.Phase == PhaseHeld:
		return StageRunning
	case r.Phase == PhaseQueued:
		return StageQueued
	case r.Phase == PhaseOpen:
		return StageOpen
	case r.Status == mcp.TaskStatusCancelled:
		return StageCancelled
	case r.Status != mcp.TaskStatusCompleted:
		return StageFailed
	case bytes.HasPrefix(r.State, []byte(toolErrorState)):
		return StageToolError
	}
	return StageSucceeded
}

// A Search selects one page of records for [Catalog.Find]. An empty field selects all.
type Search struct {
	Namespace   string
	Owner, Tool string
	// Stages keeps only records in one of them.
	Stages []Stage
	// Owed keeps only ended records that are Owed, and whose WakeAt is zero or
	// has been reached by the store's clock.
	Owed bool
	// NewestFirst reverses the order.
	NewestFirst bool
	// AfterCreatedAt and AfterID are those of the last record of the page before.
	AfterCreatedAt time.Time
	AfterID        string
	// Limit is the most records to return, at least 1.
	Limit int
}

// A Count is a number of tasks of one tool in one stage.
type Count struct {
	Tool  string
	Stage Stage
	// Minute is when they ended, in a count of endings.
	Minute time.Time
	Tasks  int
}
