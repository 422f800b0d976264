package mcptasks

import (
	"context"
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// A Store keeps tasks. It knows nothing of their rules: the [Manager] decides
// what changes, and the store makes each change atomic, durable and known to
// other processes. Package storetest checks an implementation.
//
// All methods may be called concurrently, and return soon after their context
// ends. A write is as durable as the store can make it before it is reported.
// Strings are valid UTF-8 without NUL, and times are kept to the microsecond.
// Neither side modifies a byte slice that it has passed or received, so a store
// need not copy one.
//
// A record in [PhaseEnded] has expired once the store's clock reaches its
// DueAt. Every method treats an expired record as missing, purged or not. A store
// that is short of room may drop an ended record sooner, once its Retention has
// passed, unless it is Owed.
//
// This interface will gain no method, and [Record] no field that a store must
// keep: new state goes into the opaque bytes, and new abilities into optional
// interfaces, which are [Catalog] and [Dispatcher].
type Store interface {
	// Create adds rec, whose ID is new, with the first entries of its journal,
	// and returns it as stored: at Version 1, and with CreatedAt, UpdatedAt and
	// a non-zero DueAt moved together so that CreatedAt is the store's own time.
	// It returns the error of [Quota.Check] if there is no room, however many
	// callers race.
	Create(ctx context.Context, rec Record, journal [][]byte, quota Quota) (Record, error)

	// Get returns a record, or [ErrNotFound].
	Get(ctx context.Context, namespace, id string) (Record, error)

	// Update applies edit to a record atomically, raises its Version by one and
	// returns it. If edit fails, nothing is written and Update returns that
	// error. A missing record is [ErrNotFound]. Edit is quick, may be called more
	// than once and on any goroutine, but never after Update returns, and leaves
	// ID, Namespace, Owner, Tool and CreatedAt alone.
	Update(ctx context.Context, namespace, id string, edit func(*Edit) error) (Record, error)

	// Journal returns a record's journal in the order written, without its first
	// skip entries. A missing record is [ErrNotFound].
	Journal(ctx context.Context, namespace, id string, skip int) ([][]byte, error)

	// List returns the records that match q, ordered by CreatedAt and then by
	// the bytes of ID, each without its Outcome.
	List(ctx context.Context, q Query) ([]Record, error)

	// Renew moves DueAt to lease from now on each of the given records that is
	// in [PhaseHeld] at the given Epoch, even if DueAt has passed, and returns
	// their current stamps. It leaves Version alone and notifies no watcher.
	Renew(ctx context.Context, namespace string, held []Stamp, lease time.Duration) ([]Stamp, error)

	// Purge deletes up to limit expired records of any namespace, with their
	// journals, and returns how many it deleted.
	Purge(ctx context.Context, limit int) (int, error)

	// Watch reports each Create and Update in a namespace, by any process, until
	// ctx ends. Changes to one record may be merged into the last, and quiet ones
	// left out; see [Edit]. It reports the zero Stamp once it is listening, and again
	// whenever it may have missed a change. If it fails, the manager calls it again.
	// Changed does not block, and may be called concurrently, but never after Watch
	// returns.
	Watch(ctx context.Context, namespace string, changed func(Stamp)) error
}

// A Dispatcher is a [Store] with a job queue of its own. With any other store,
// managers find queued tasks through List and Watch.
type Dispatcher interface {
	// Dispatch offers w the records of its namespace that are in [PhaseQueued],
	// until ctx ends, and then waits for w.Run to return. Every such record is
	// offered to some worker until it leaves that phase, even if processes die.
	// If Dispatch fails, the manager calls it again.
	//
	// A Dispatcher that is also a [Catalog] holds a record back until its WakeAt,
	// while w lacks its tool, and while that tool has no place for it. It lets
	// owners take turns, and offers one owner's records oldest first.
	Dispatch(ctx context.Context, w Worker) error
}

// A Worker is a process's offer to run queued tasks.
type Worker struct {
	Namespace string
	// Concurrency is the most calls of Run to have in flight, at least 1.
	Concurrency int
	// Lease is how long a process may be silent before it is taken for dead.
	Lease time.Duration
	// Run claims a task and returns when this process no longer holds it. It
	// returns false if the task is still queued, say because this process lacks
	// its tool. Offering a task twice, or too late, is harmless.
	Run func(id string) bool
	// Tools returns the tools that this process can run now, each with the
	// places that it has; see [Edit]. If Tools is nil, any task may be offered.
	Tools func() map[string]Quota
}

// Phase says who is responsible for a task.
type Phase string

// The phases of a [Record], each with the meaning it gives to DueAt.
const (
	PhaseQueued Phase = "queued" // waits for a worker; due when its run time is over
	PhaseHeld   Phase = "held"   // a worker runs it; due when the lease lapses
	PhaseOpen   Phase = "open"   // waits to be settled by ID; due when its run time is over
	PhaseEnded  Phase = "ended"  // never changes again; due when it expires
)

// A Record is a task as a [Store] keeps it. Beside it the store keeps a
// journal: a list of opaque entries, which may be long and is seldom read.
type Record struct {
	ID        string
	Namespace string
	// Owner is empty if the task belongs to whoever holds its ID.
	Owner string
	Tool  string

	Phase Phase
	// Epoch rises with each change of Phase, and fences a worker's writes.
	Epoch int64
	// Version rises with each Update. The store sets it.
	Version int64

	Status          mcp.TaskStatus
	Message         string
	Progress, Total float64

	CreatedAt, UpdatedAt time.Time
	// DueAt is when the record next needs attention; see [Phase]. Zero is never.
	// A store that has proof of a holder's death may move it back to CreatedAt,
	// and the task is then taken over without the usual second look.
	DueAt time.Time
	// Retention is how long the record is kept after it ends, or [Unlimited].
	Retention time.Duration

	// State is opaque, and usually short.
	State []byte
	// Outcome is opaque, may be many megabytes, and is empty until the task ends.
	Outcome []byte

	// Marks are kept by a [Catalog]. Any other store may drop them.
	Marks Marks
}

// Stamp returns the stamp that stands for r.
func (r Record) Stamp() Stamp {
	return Stamp{ID: r.ID, Phase: r.Phase, Epoch: r.Epoch, Version: r.Version}
}

// A Stamp identifies one state of a [Record].
type Stamp struct {
	ID             string
	Phase          Phase
	Epoch, Version int64
}

// An Edit is one change in the making; see [Store.Update].
type Edit struct {
	// Record is filled in by the store, changed in place, and written back.
	Record Record
	// Now is the store's time.
	Now time.Time
	// ClearJournal asks for the journal to be emptied, before Append is applied.
	ClearJournal bool
	// Append holds entries to add to the journal.
	Append [][]byte
	// Places, unless zero, bounds the held records of this one's namespace and
	// tool. If the edit moves the record into [PhaseHeld], a [Catalog] counts the
	// others and, however many callers race, returns the error of [Quota.Check]
	// and writes nothing if there is no room.
	Places Quota
	// Quiet says that nobody waits for this change, so Watch may leave it out.
	Quiet bool
}

// A Query selects one page of records for [Store.List].
type Query struct {
	Namespace string
	// Owner, unless empty, keeps only that owner's records.
	Owner string
	// Phases, unless empty, keeps only records in one of them.
	Phases []Phase
	// Due keeps only records whose DueAt the store's clock has reached.
	Due bool
	// AfterCreatedAt and AfterID, unless zero, are those of the last record of
	// the page before, which may since have gone.
	AfterCreatedAt time.Time
	AfterID        string
	// Limit is the most records to return, at least 1.
	Limit int
}

// A Quota bounds the records of one namespace that have not ended.
type Quota struct {
	Total int
	// PerOwner does not apply to records without an owner.
	PerOwner int
}

// Check returns an error that wraps [ErrLimit] and names the limit, if there is
// no room for another record of owner beside total unfinished ones, of which
// owned are that owner's.
func (q Quota) Check(owner string, total, owned int) error {
	if owner != "" && owned >= q.PerOwner {
		return fmt.Errorf("%w: %d unfinished tasks per owner", ErrLimit, q.PerOwner)
	}
	if total >= q.Total {
		return fmt.Errorf("%w: %d unfinished tasks", ErrLimit, q.Total)
	}
	return nil
}
