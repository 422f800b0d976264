package driver

import (
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// A Record is a task as a [Store] keeps it.
type Record struct {
	// These never change. Owner is empty if the task belongs to whoever has its ID. It is opaque,
	// and differs from the name that the manager shows.
	ID, Namespace, Owner, Tool string
	CreatedAt                  time.Time

	Phase Phase
	Stage Stage
	Place Place
	// Epoch rises with each change of Phase, and fences the writes of a former holder.
	Epoch int64
	// Version rises with each Update. The store sets it.
	Version   int64
	UpdatedAt time.Time

	// DueAt is when the record next needs a manager's attention, or zero for never. For a held
	// record it is the end of the lease. A store that has proof of the holder's death may report
	// it as CreatedAt, and the manager then takes the task over without first giving the holder
	// time to renew.
	DueAt time.Time
	// ExpiresAt is when an ended record is to be deleted, or zero for never.
	ExpiresAt time.Time
	// Retention is how long the record is promised to stay after it ends. A store that is
	// short of room may then drop it before ExpiresAt, unless it has a DueAt.
	Retention time.Duration

	// JoinKey, unless empty, is unique in the namespace. An Update may clear it, but never
	// sets it. It has at most 64 bytes.
	JoinKey string

	// The rest means nothing to the store, which only keeps it.
	JoinCall        string
	Owed            bool
	Status          mcp.TaskStatus
	Message         string
	Progress, Total float64
	// State is usually short.
	State []byte
	// Outcome may be hundreds of megabytes. It is set once, by the edit that ends the record.
	Outcome []byte
}

// A Phase says who is responsible for a task.
type Phase string

// The phases of a [Record]. An ended one stays ended, in the same stage.
const (
	PhaseQueued Phase = "queued" // any worker that has its tool
	PhaseHeld   Phase = "held"   // the process that has its lease
	PhaseParked Phase = "parked" // nobody, until it is due or something wakes it
	PhaseOpen   Phase = "open"   // whoever settles it by ID
	PhaseEnded  Phase = "ended"
)

// A Stage says where a task is, for people. A store finds and counts records by it, and
// takes any word as one.
type Stage string

// The stages of an unfinished task, and then those of an ended one.
const (
	StageRunning  Stage = "running"
	StageQueued   Stage = "queued"
	StageStranded Stage = "stranded"
	StageSuspect  Stage = "suspect"
	StageAsleep   Stage = "asleep"
	StageWaiting  Stage = "waiting"
	StageOpen     Stage = "open"

	StageSucceeded Stage = "succeeded"
	StageToolError Stage = "tool_error"
	StageFailed    Stage = "failed"
	StageCancelled Stage = "cancelled"
)

// A Place says whether a record waits for or holds one of the slots of its tool's limit on tasks
// that run at once. For each tool and owner a store knows how many records want a place and how
// many have taken one, in whatever phase they are. Deleting a record frees its place, and so may
// its expiry.
type Place string

// The places of a [Record].
const (
	PlaceNone   Place = ""
	PlaceWanted Place = "wanted"
	PlaceTaken  Place = "taken"
)

// An Edit is one change in the making; see [Store.Update].
type Edit struct {
	// Record is filled in by the store, changed in place, and written back. It comes without
	// its Outcome, and a stored outcome is left alone.
	Record Record
	// Now is the store's time, or a moment before it.
	Now time.Time
	// ClearJournal asks for the journal to be emptied, before Append is applied.
	ClearJournal bool
	// Append holds entries to add to the journal.
	Append [][]byte
	// Places, unless zero, bounds the places of the record's tool. If the edit takes one, the
	// store returns the error of [Quota.Check] and writes nothing unless there is room beside
	// those taken, however many callers race.
	Places Quota
	// Quiet says that nobody waits for this change, so Watch may leave it out.
	Quiet bool
}

// A Quota bounds some records, in all and for one owner. A bound of zero leaves no room.
type Quota struct {
	Total int
	// PerOwner does not apply to records without an owner.
	PerOwner int
}

// Check returns an error that wraps [ErrLimit] and names the limit, if there is no room for
// another record of owner beside total others, of which owned are that owner's.
func (q Quota) Check(owner string, total, owned int) error {
	if owner != "" && owned >= q.PerOwner {
		return fmt.Errorf("%w: %d unfinished tasks per owner", ErrLimit, q.PerOwner)
	}
	if total >= q.Total {
		return fmt.Errorf("%w: %d unfinished tasks", ErrLimit, q.Total)
	}
	return nil
}

// A Change is what [Store.Watch] says of a record that has been written.
type Change struct {
	ID, Tool       string
	Phase          Phase
	Stage          Stage
	Place          Place
	Epoch, Version int64
	DueAt          time.Time
}

// Change returns what [Store.Watch] reports for r.
func (r *Record) Change() Change {
	return Change{ID: r.ID, Tool: r.Tool, Phase: r.Phase, Stage: r.Stage, Place: r.Place, Epoch: r.Epoch, Version: r.Version, DueAt: r.DueAt}
}

// Expired reports whether r counts as missing at a time.
func (r *Record) Expired(now time.Time) bool { return !r.ExpiresAt.IsZero() && !r.ExpiresAt.After(now) }

// Created returns r as [Store.Create] stores it at a time.
func (r *Record) Created(now time.Time) Record {
	stored := *r
	moved := func(t time.Time) time.Time { return now.Add(t.Sub(r.CreatedAt)).Truncate(time.Microsecond) }
	stored.Version, stored.CreatedAt, stored.UpdatedAt = 1, moved(r.CreatedAt), moved(r.UpdatedAt)
	if !r.DueAt.IsZero() {
		stored.DueAt = moved(r.DueAt)
	}
	return stored
}
