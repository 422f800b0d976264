package memstore

import (
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
)

// recordOverhead is about what a record costs beside its variable parts.
const recordOverhead = 430

// A record is a [driver.Record] with its journal and output. There may be millions, so its
// times are microseconds, of which 0 is never, and what few have is kept apart.
type record struct {
	id, tool string
	owner    *owner
	// sameShortID leads to the next record whose ID begins the same.
	sameShortID *record

	phase           driver.Phase
	stage           driver.Stage
	status          mcp.TaskStatus
	epoch, version  int64
	message         string
	progress, total float64

	createdAt, updatedAt, dueAt, expiresAt int64
	retention                              time.Duration

	state, outcome []byte
	rare           *rareFields
	journal        journal
	output         *output
}

type rareFields struct {
	joinKey, joinCall string
	owed              bool
	place             driver.Place
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// set takes all from rec that an edit may change.
func (r *record) set(rec *driver.Record) {
	r.phase, r.stage, r.status, r.epoch, r.version = rec.Phase, rec.Stage, rec.Status, rec.Epoch, rec.Version
	r.message, r.progress, r.total, r.retention, r.state = rec.Message, rec.Progress, rec.Total, rec.Retention, rec.State
	r.updatedAt, r.dueAt, r.expiresAt = micros(rec.UpdatedAt), micros(rec.DueAt), micros(rec.ExpiresAt)
	if len(rec.Outcome) > 0 {
		r.outcome = rec.Outcome
	}
	r.rare = nil
	if rare := (rareFields{rec.JoinKey, rec.JoinCall, rec.Owed, rec.Place}); rare != (rareFields{}) {
		r.rare = &rare
	}
}

// unpack leaves the outcome out.
func (r *record) unpack() driver.Record {
	rare := r.rareFields()
	return driver.Record{
		ID: r.id, Namespace: r.owner.space.name, Owner: r.owner.name, Tool: r.tool, CreatedAt: time.UnixMicro(r.createdAt),
		Phase: r.phase, Stage: r.stage, Place: rare.place, Epoch: r.epoch, Version: r.version, UpdatedAt: timeOf(r.updatedAt),
		DueAt: timeOf(r.dueAt), ExpiresAt: timeOf(r.expiresAt), Retention: r.retention,
		JoinKey: rare.joinKey, JoinCall: rare.joinCall, Owed: rare.owed,
		Status: r.status, Message: r.message, Progress: r.progress, Total: r.total, State: r.state,
	}
}

func (r *record) rareFields() rareFields {
	if r.rare == nil {
		return rareFields{}
	}
	return *r.rare
}

func (r *record) place() driver.Place { return r.rareFields().place }

func (r *record) label() label { return label{r.tool, r.stage} }

func (r *record) expired(now time.Time) bool {
	return r.expiresAt != 0 && r.expiresAt <= now.UnixMicro()
}

// heldAt is false for nil.
func (r *record) heldAt(epoch int64) bool {
	return r != nil && r.phase == driver.PhaseHeld && r.epoch == epoch
}

// spareFrom returns when r may be dropped for lack of room, if that is before it expires.
func (r *record) spareFrom() (from int64, ok bool) {
	from = r.updatedAt + r.retention.Microseconds() + time.Second.Microseconds() // a client is told a TTL that is rounded up
	return from, r.phase == driver.PhaseEnded && r.dueAt == 0 && from < r.expiresAt
}

func (r *record) size() int64 {
	size := int64(recordOverhead+len(r.message)+len(r.state)+len(r.outcome)) + r.journal.bytes
	if r.rare != nil {
		size += int64(64 + len(r.rare.joinKey) + len(r.rare.joinCall))
	}
	if r.output != nil {
		size += r.output.bytes
	}
	return size
}

// An idMap holds records by the beginning of their IDs, so that it can find them by that too.
type idMap map[string]*record

func shortID(id string) string { return id[:min(len(id), driver.ShortIDBytes)] }

func (m idMap) get(id string) *record {
	r := m[shortID(id)]
	for r != nil && r.id != id {
		r = r.sameShortID
	}
	return r
}

func (m idMap) add(r *record) { r.sameShortID, m[shortID(r.id)] = m[shortID(r.id)], r }

func (m idMap) remove(r *record) {
	short := shortID(r.id)
	first := m[short]
	link := &first
	for *link != r {
		link = &(*link).sameShortID
	}
	*link = r.sameShortID
	delete(m, short) // its key is part of an ID that may be going
	if first != nil {
		m[shortID(first.id)] = first
	}
}
