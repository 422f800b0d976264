package memstore

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

const kib = 1 << 10

// A room is a store of 400 KiB, so 100 KiB for each owner, with a clock that the test moves.
type room struct {
	*testing.T
	store *Store
	now   time.Time
}

func newRoom(t *testing.T) *room {
	r := &room{T: t, now: time.Unix(1e9, 0)}
	r.store = New(400*kib, func() time.Time { return r.now })
	return r
}

func (r *room) create(id, owner string, size int) error {
	rec := driver.Record{ID: id, Owner: owner, Phase: driver.PhaseHeld, Epoch: 1, Retention: time.Minute}
	_, err := r.store.Create(r.Context(), rec, [][]byte{make([]byte, size)}, roomy)
	return err
}

// end keeps a record for a day, which is far past its retention.
func (r *room) end(id string, outcome int, also ...func(*driver.Edit)) error {
	_, err := r.store.Update(r.Context(), "", id, func(e *driver.Edit) error {
		e.Record.Phase, e.Record.Epoch, e.Record.Outcome = driver.PhaseEnded, 2, make([]byte, outcome)
		e.Record.UpdatedAt, e.Record.ExpiresAt = e.Now, e.Now.Add(24*time.Hour)
		for _, edit := range also {
			edit(e)
		}
		return nil
	})
	return err
}

// ended adds an ended record of 90 KiB.
func (r *room) ended(id, owner string, also ...func(*driver.Edit)) {
	require.NoError(r, r.create(id, owner, 90*kib))
	require.NoError(r, r.end(id, 0, also...))
	r.now = r.now.Add(time.Millisecond)
}

func (r *room) write(id string, offset, size int) {
	chunk := driver.Chunk{Offset: int64(offset), Size: int64(size), Data: make([]byte, size)}
	require.NoError(r, r.store.AppendOutput(r.Context(), "", []driver.NewChunk{{ID: id, Epoch: 1, Chunk: chunk}}))
}

// kept returns the IDs in the store, having checked that its count of bytes is theirs.
func (r *room) kept() (ids []string) {
	records, err := r.store.Find(r.Context(), driver.Query{Limit: 100})
	require.NoError(r, err)
	var bytes int64
	for _, rec := range records {
		ids, bytes = append(ids, rec.ID), bytes+r.store.spaces[""].byID.get(rec.ID).size()
	}
	require.Equal(r, bytes, r.store.bytes)
	return ids
}

func TestNewRecordsAreRefusedAtTheLimits(t *testing.T) {
	r := newRoom(t)
	require.NoError(t, r.create("a", "ann", 90*kib))
	err := r.create("b", "ann", 20*kib)
	require.ErrorIs(t, err, driver.ErrLimit)
	assert.ErrorContains(t, err, "102400 bytes per owner")

	require.NoError(t, r.create("c", "", 300*kib), "records without an owner have no share")
	err = r.create("d", "bo", 20*kib)
	require.ErrorIs(t, err, driver.ErrLimit)
	assert.ErrorContains(t, err, "409600 bytes in the memory store")
	assert.Equal(t, []string{"a", "c"}, r.kept())
}

func TestAnAcceptedRecordMayGrowToTwiceTheLimit(t *testing.T) {
	r := newRoom(t)
	require.NoError(t, r.create("a", "ann", 90*kib))
	require.NoError(t, r.store.AppendJournal(t.Context(), "", "a", 1, make([]byte, 109*kib)))
	require.ErrorIs(t, r.store.AppendJournal(t.Context(), "", "a", 1, make([]byte, kib)), driver.ErrLimit)
	require.ErrorIs(t, r.end("a", 9*kib), driver.ErrLimit)
	require.NoError(t, r.end("a", 4*kib), "a short outcome always fits, so that a task can say why it failed")
	assert.Equal(t, []string{"a"}, r.kept())
}

func TestOnlyRecordsPastTheirRetentionAreDroppedForRoom(t *testing.T) {
	r := newRoom(t)
	r.ended("due", "", func(e *driver.Edit) { e.Record.DueAt = e.Now.Add(time.Hour) })
	r.ended("forever", "", func(e *driver.Edit) { e.Record.ExpiresAt = time.Time{} })
	r.ended("older", "")
	r.ended("newer", "")
	r.now = r.now.Add(time.Minute)
	require.ErrorIs(t, r.create("next", "", 90*kib), driver.ErrLimit, "a client was told a time that is rounded up")

	r.now = r.now.Add(time.Second)
	require.NoError(t, r.create("next", "", 90*kib))
	assert.Equal(t, []string{"due", "forever", "newer", "next"}, r.kept(), "the oldest goes, and no more than are needed")
	require.ErrorIs(t, r.create("large", "", 200*kib), driver.ErrLimit)
	assert.Subset(t, r.kept(), []string{"due", "forever", "next"})
}

func TestAnOwnerOverItsShareLosesOnlyItsOwnRecords(t *testing.T) {
	r := newRoom(t)
	r.ended("bo's", "bo")
	r.ended("ann's", "ann")
	r.now = r.now.Add(time.Hour)
	require.NoError(t, r.create("next", "ann", 90*kib))
	assert.Equal(t, []string{"bo's", "next"}, r.kept())
	usage, err := r.store.Usage(t.Context(), "", "ann")
	require.NoError(t, err)
	assert.InDelta(t, 90*kib, usage, kib)
}

func TestExpiredRecordsMakeRoomBeforeTheyArePurged(t *testing.T) {
	r := newRoom(t)
	r.ended("expired", "ann", func(e *driver.Edit) { e.Record.ExpiresAt = e.Now.Add(time.Minute) })
	r.now = r.now.Add(time.Minute)
	require.NoError(t, r.create("next", "ann", 90*kib))
	assert.Equal(t, []string{"next"}, r.kept())
}

func TestOutputLosesItsOldestChunksAndLeavesRoomForTheResult(t *testing.T) {
	r := newRoom(t)
	require.NoError(t, r.create("a", "ann", 0))
	for i := range 30 {
		r.write("a", i*10*kib, 10*kib)
	}
	page, err := r.store.Output(t.Context(), "", "a", 0, 0)
	require.NoError(t, err)
	assert.Equal(t, driver.OutputPage{Start: 160 * kib, End: 300 * kib}, page)
	require.NoError(t, r.end("a", 49*kib))
	assert.Equal(t, []string{"a"}, r.kept())
}

func TestTheOutputOfManyTasksLeavesRoomForAResult(t *testing.T) {
	r := newRoom(t)
	for i := range 5 {
		require.NoError(t, r.create(fmt.Sprint(i), "ann", 0))
	}
	for i := range 5 {
		r.write(fmt.Sprint(i), 0, 60*kib)
	}
	require.NoError(t, r.end("0", 49*kib))
}

func TestARecordMayBeDroppedByItsOwnWrite(t *testing.T) {
	for name, write := range map[string]func(*room){
		"output": func(r *room) { r.write("a", kib, 200*kib) },
		"update": func(r *room) {
			require.ErrorIs(r, r.end("a", 0, func(e *driver.Edit) { e.Append = [][]byte{make([]byte, 50*kib)} }), driver.ErrNotFound)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoom(t)
			r.ended("a", "ann")
			r.write("a", 0, kib)
			r.now = r.now.Add(time.Hour)
			write(r)
			assert.Empty(t, r.kept())
		})
	}
}
