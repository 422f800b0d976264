package driver

import (
	"context"
	"errors"
	"time"
)

// The errors of the contract. A store wraps them or returns them as they are.
var (
	// ErrNotFound means that there is no such record.
	ErrNotFound = errors.New("task not found")
	// ErrLimit means that there is no room. It is wrapped by an error that names the limit.
	ErrLimit = errors.New("limit reached")
	// ErrExists means that another record has the ID or the JoinKey of a new one.
	ErrExists = errors.New("task exists")
	// ErrNotHeld means that a record is missing, or not in [PhaseHeld] at the given epoch.
	ErrNotHeld = errors.New("task is no longer held at this epoch")
)

// A Store keeps tasks. The package comment has the rules that all its methods follow.
type Store interface {
	// Durable reports whether records outlast the process.
	Durable() bool

	// Now returns the store's time.
	Now(ctx context.Context) (time.Time, error)

	// Create adds rec, which has not ended and whose Place is not [PlaceTaken], with the
	// first entries of its journal. It returns rec as stored: at Version 1, and with
	// CreatedAt, UpdatedAt and a non-zero DueAt moved together so that CreatedAt is the
	// store's time.
	//
	// If a record has rec's ID or its JoinKey, Create writes nothing and returns that record,
	// without its Outcome, and [ErrExists]. Otherwise it returns the error of [Quota.Check]
	// if the namespace's unfinished records leave no room. Both hold however many callers race.
	Create(ctx context.Context, rec Record, journal [][]byte, unfinished Quota) (Record, error)

	// Get returns a record with its Outcome, or [ErrNotFound].
	Get(ctx context.Context, namespace, id string) (Record, error)

	// Update applies edit to a record atomically, raises its Version by one and returns
	// it as edit left it. If edit fails, nothing is written and Update returns that error,
	// which must rest on a record that was current at some moment during the call. A missing
	// record is [ErrNotFound]. Edit is quick, and may be called more than once and on any
	// goroutine, but never after Update returns.
	Update(ctx context.Context, namespace, id string, edit func(*Edit) error) (Record, error)

	// Find returns one page of the records that match q, each without its Outcome. Its cost
	// does not grow with the records that q leaves out.
	Find(ctx context.Context, q Query) ([]Record, error)

	// Renew moves DueAt to lease from now on each of the given records that is in
	// [PhaseHeld] at the given epoch, even if DueAt has passed. It returns those, each with
	// its current Version. It changes no Version, and tells no watcher. An Update that is
	// under way must not undo it, and other writes should not keep it waiting.
	//
	// The manager also calls it with epochs that match nothing, to learn whether another
	// process could renew those records now. So it waits for whatever a real renewal would.
	Renew(ctx context.Context, namespace string, held []Lease, lease time.Duration) ([]Lease, error)

	// Watch reports each Create and Update in a namespace, by any process, until ctx ends.
	// Changes to one record may be merged into the last, and quiet ones left out; see [Edit].
	// It reports the zero Change once it is listening, and again whenever it may have missed
	// one. If it fails, the manager calls it again. Changed does not block, and may be called
	// concurrently, but never after Watch returns.
	Watch(ctx context.Context, namespace string, changed func(Change)) error

	// AppendJournal adds an entry to the journal of a record that is in [PhaseHeld] at an
	// epoch, or else returns [ErrNotHeld]. It is atomic with respect to Update, but changes
	// nothing in the record and tells no watcher. Each step of a handler calls it once.
	AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error

	// Journal returns a record's journal in the order written, without its first skip
	// entries. It stops after the entry with which it reaches maxBytes, and reports whether
	// more follow. No entry ever appears before one that a reader has seen. A missing record
	// is [ErrNotFound].
	Journal(ctx context.Context, namespace, id string, skip, maxBytes int) (entries [][]byte, more bool, err error)

	// AppendOutput adds chunks to the output of their records, at most one to each. It changes
	// no record and tells no watcher. It silently skips a chunk whose record is missing or has
	// an Epoch more than one above the chunk's, and one whose Offset that record already has.
	// A store that is short of room may drop a record's oldest chunks, or else the new one.
	AppendOutput(ctx context.Context, namespace string, chunks []NewChunk) error

	// Output returns a record's chunks in order, from the first that ends after an offset.
	// It stops after the chunk with which their Sizes reach maxBytes, and with a maxBytes of
	// 0 returns only the bounds. Its cost does not grow with the chunks that it leaves out.
	// A missing record is [ErrNotFound].
	Output(ctx context.Context, namespace, id string, offset int64, maxBytes int) (OutputPage, error)

	// NextInLine returns the ID of the record of a tool that should take a place next, or
	// "" if there is none; see [Place]. It passes over owners that have taken perOwner places
	// or more, except the empty owner. Of the other owners that want a place it chooses the one
	// that has taken the fewest, and of those the one whose turn is oldest. An owner's turn is
	// renewed when it takes a place, and when it comes to want one having wanted none. Of that
	// owner's records it chooses the first by CreatedAt and ID. Its cost does not grow with the
	// records or the owners that it passes over.
	NextInLine(ctx context.Context, namespace, tool string, perOwner int) (id string, err error)

	// Dispatch offers w the records of its namespace that are in [PhaseQueued] and whose
	// tools it has, until ctx ends, and then waits for w.Run to return. Every such record is
	// offered to some worker again and again until it leaves that phase, even if processes
	// die. No owner's records wait behind another's backlog, and one owner's records of a tool
	// are offered in the order in which they were queued. If Dispatch fails, the manager calls
	// it again.
	//
	// A store without a job queue returns [errors.ErrUnsupported], and the manager then
	// finds queued records through Find and Watch.
	Dispatch(ctx context.Context, w Worker) error

	// Announce keeps a note of a process for ttl, in place of any with the same name. A ttl
	// of 0 removes it.
	Announce(ctx context.Context, namespace string, p Process, ttl time.Duration) error

	// Processes returns the notes of Announce that are still kept, in any order.
	Processes(ctx context.Context, namespace string) ([]Process, error)

	// Counts returns how many records a namespace has of each tool in each stage, in any
	// order and without zeros. It may include expired records until they are purged. Every
	// process calls it every few seconds, so its cost does not grow with the records.
	Counts(ctx context.Context, namespace string) ([]Count, error)

	// Endings returns how many records of each tool entered [PhaseEnded] in each stage in each
	// minute of their UpdatedAt, from the minute of since and for at most the last 24 hours, in
	// any order. Records that have since been deleted still count.
	Endings(ctx context.Context, namespace string, since time.Time) ([]Count, error)

	// Usage returns about how many bytes an owner's records take, with their outcomes,
	// journals and output. It may lag behind by seconds, and by 64 KiB for each unfinished
	// record. Its cost does not grow with those records.
	Usage(ctx context.Context, namespace, owner string) (int64, error)

	// Purge deletes up to limit expired records of any namespace, with all that is theirs,
	// and returns how many it deleted.
	Purge(ctx context.Context, limit int) (int, error)

	// Erase deletes ended records now, with all that is theirs, and skips an ID that is missing
	// or unfinished. Once it has returned nil, the store has as little trace as it can manage
	// of what Erase and Purge have deleted so far. So it is also called without IDs.
	Erase(ctx context.Context, namespace string, ids []string) error
}

// A Lease is one process's hold on a record; see [Store.Renew].
type Lease struct {
	ID string
	// Version is set only by the store.
	Epoch, Version int64
}

// A Worker is a process's offer to run queued tasks; see [Store.Dispatch].
type Worker struct {
	Namespace string
	// Concurrency is the most calls of Run to have in flight, from 1 to 10,000.
	Concurrency int
	// Lease is how long a process may be silent before it is taken for dead.
	Lease time.Duration
	// Tools returns the tools that this process can run now, sorted. They may change at any
	// time. It is cheap, and its result must not be modified.
	Tools func() []string
	// Run claims a task and returns when this process no longer holds it. It returns false
	// if the task is still queued. Offering a task twice, or too late, is harmless.
	Run func(id string) bool
}

// A Process is one manager that uses a namespace, with the tools that it can run.
type Process struct {
	Name  string
	Tools []string
}
