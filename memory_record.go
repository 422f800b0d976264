package mcptasks

import (
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

const (
	// recordOverhead is about what a record costs beside its variable parts, and
	// marksOverhead what its marks add.
	recordOverhead, marksOverhead = 450, 80
)

// A memoryRecord is a [Record] and its journal as the memory store keeps them,
// under its lock. There may be millions, so it shares what it can with its owner,
// and has room for marks only if there are any.
type memoryRecord struct {
	id, tool string
	owner    *memoryOwner

	phase           Phase
	epoch, version  int64
	status          mcp.TaskStatus
	message         string
	progress, total float64

	createdAt, updatedAt, dueAt time.Time
	retention                   time.Duration

	state, outcome []byte
	marks          *Marks
	journal        memoryJournal
}

// A memoryJournal is a record's entries and the sum of their lengths.
type memoryJournal struct {
	entries [][]byte
	bytes   int64
}

func (j memoryJournal) with(entries [][]byte) memoryJournal {
	j.entries = append(j.entries, entries...)
	for _, entry := range entries {
		j.bytes += int64(len(entry))
	}
	return j
}

func packRecord(rec *Record, owner *memoryOwner, journal memoryJournal) memoryRecord {
	r := memoryRecord{
		id: rec.ID, tool: rec.Tool, owner: owner,
		phase: rec.Phase, epoch: rec.Epoch, version: rec.Version,
		status: rec.Status, message: rec.Message, progress: rec.Progress, total: rec.Total,
		createdAt: rec.CreatedAt, updatedAt: rec.UpdatedAt, dueAt: rec.DueAt, retention: rec.Retention,
		state: rec.State, outcome: rec.Outcome, journal: journal,
	}
	if rec.Marks != (Marks{}) {
		marks := rec.Marks
		r.marks = &marks
	}
	return r
}

func (r *memoryRecord) unpack() Record {
	return Record{
		ID: r.id, Namespace: r.owner.space.name, Owner: r.owner.name, Tool: r.tool,
		Phase: r.phase, Epoch: r.epoch, Version: r.version,
		Status: r.status, Message: r.message, Progress: r.progress, Total: r.total,
		CreatedAt: r.createdAt, UpdatedAt: r.updatedAt, DueAt: r.dueAt, Retention: r.retention,
		State: r.state, Outcome: r.outcome, Marks: r.marked(),
	}
}

func (r *memoryRecord) marked() Marks {
	if r.marks == nil {
		return Marks{}
	}
	return *r.marks
}

func (r *memoryRecord) label() shelfLabel {
	return shelfLabel{r.tool, r.phase, r.unpack().Stage()}
}

func (r *memoryRecord) expired(now time.Time) bool {
	return r.phase == PhaseEnded && reached(r.dueAt, now)
}

// spareFrom returns when the store may drop r for lack of room, if that is before it expires.
func (r *memoryRecord) spareFrom() (from time.Time, ok bool) {
	if r.phase != PhaseEnded || r.marked().Owed || r.retention > maxDuration {
		return from, false
	}
	from = r.updatedAt.Add(r.retention + time.Second) // the TTL that a client is told is rounded up
	return from, from.Before(r.dueAt)
}

func (r *memoryRecord) size() int64 {
	size := recordOverhead + len(r.message) + len(r.state) + len(r.outcome)
	if r.marks != nil {
		size += marksOverhead + len(r.marks.Key) + len(r.marks.Call)
	}
	return int64(size) + r.journal.bytes
}
