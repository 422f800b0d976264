package storetest

import (
	"bytes"
	"math"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func chunkOf(rec driver.Record, offset int64, text string) driver.NewChunk {
	return driver.NewChunk{ID: rec.ID, Epoch: rec.Epoch, Chunk: driver.Chunk{Offset: offset, Size: int64(len(text)), Data: []byte(text)}}
}

func (s suite) write(rec driver.Record, offset int64, text string) {
	s.Helper()
	require.NoError(s, s.a.AppendOutput(s.Context(), rec.Namespace, []driver.NewChunk{chunkOf(rec, offset, text)}), "AppendOutput")
}

func (s suite) writeChunks(chunks ...driver.NewChunk) {
	s.Helper()
	require.NoError(s, s.a.AppendOutput(s.Context(), namespace, chunks), "AppendOutput")
}

func (s suite) output(rec driver.Record, offset int64, maxBytes int) driver.OutputPage {
	s.Helper()
	page, err := s.b.Output(s.Context(), rec.Namespace, rec.ID, offset, maxBytes)
	require.NoError(s, err, "Output")
	return page
}

func textsOf(page driver.OutputPage) (texts []string) {
	for _, chunk := range page.Chunks {
		texts = append(texts, string(chunk.Data))
	}
	return texts
}

func boundsOf(page driver.OutputPage) [2]int64 { return [2]int64{page.Start, page.End} }

func (s suite) outputPages() {
	rec, other := s.create(newRecord("")), s.create(newRecord(""))
	page := s.output(rec, 0, 100)
	assert.Empty(s, page.Chunks, "a new record must have no output")
	assert.Zero(s, boundsOf(page), "the bounds of no output must be 0")

	// Each Data is longer than its Size, as if encrypted, and there is a gap before the last.
	const far = 1 << 40
	all := []driver.Chunk{
		{Offset: 10, Size: 4, Data: []byte("the first\x00\xff")}, {Offset: 14, Size: 2, Data: []byte("the second")},
		{Offset: 16, Size: 6, Data: []byte("the third")}, {Offset: far, Size: 1, Data: []byte("the last")},
	}
	for _, i := range []int{0, 2, 3, 1} {
		s.writeChunks(driver.NewChunk{ID: rec.ID, Epoch: rec.Epoch, Chunk: all[i]}, chunkOf(other, int64(i), "o"))
	}
	s.same(rec, s.get(rec), "AppendOutput must change nothing in the record")
	assert.Empty(s, s.journal(rec), "output must be kept apart from the journal")
	assert.Equal(s, []string{"o", "o", "o", "o"}, textsOf(s.output(other, 0, 100)), "AppendOutput must write to each of its records")
	s.update(rec, func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.ClearJournal = true })

	for _, c := range []struct {
		offset             int64
		maxBytes, from, to int
	}{
		{0, math.MaxInt, 0, 4}, {0, 0, 0, 0}, {0, 1, 0, 1}, {0, 4, 0, 1}, {0, 5, 0, 2}, {0, 12, 0, 3}, {0, 13, 0, 4},
		{13, 4, 0, 1}, {14, 1, 1, 2}, {15, 3, 1, 3}, {22, 100, 3, 4}, {far, 100, 3, 4}, {far + 1, 100, 0, 0}, {math.MaxInt64, 100, 0, 0},
	} {
		page := s.output(rec, c.offset, c.maxBytes)
		assert.Equal(s, all[c.from:c.to], append([]driver.Chunk{}, page.Chunks...),
			"Output must begin with the first chunk that ends after %d, and stop once Sizes reach %d", c.offset, c.maxBytes)
		assert.Equal(s, [2]int64{10, far + 1}, boundsOf(page), "the bounds must be those of all the record's chunks")
	}

	large := driver.Chunk{Offset: 4, Size: 1 << 20, Data: bytes.Repeat([]byte("\x00\xff"), 1<<20)}
	s.writeChunks(driver.NewChunk{ID: other.ID, Epoch: other.Epoch, Chunk: large})
	page = s.output(other, 500_000, 1)
	assert.True(s, len(page.Chunks) == 1 && bytes.Equal(large.Data, page.Chunks[0].Data), "a chunk of 2 MiB must come back whole")
}

func (s suite) outputSkips() {
	rec, other := s.create(newRecord("")), s.create(newRecord(""))
	s.write(rec, 0, "one")
	s.writeChunks(chunkOf(rec, 0, "repeated"), chunkOf(newRecord(""), 0, "missing"), chunkOf(other, 0, "other"))
	assert.Equal(s, []string{"one"}, textsOf(s.output(rec, 0, 100)), "a chunk whose Offset is there already must be skipped")
	assert.Equal(s, [2]int64{0, 3}, boundsOf(s.output(rec, 0, 0)), "a skipped chunk must not move the bounds")
	assert.Equal(s, []string{"other"}, textsOf(s.output(other, 0, 100)), "a skipped chunk must not keep others from being written")

	s.move(rec, driver.PhaseQueued, 0)
	s.write(rec, 3, "two")
	assert.Equal(s, []string{"one", "two"}, textsOf(s.output(rec, 0, 100)), "a writer one epoch behind must be heard")
	next := s.move(rec, driver.PhaseHeld, 0)
	stale := chunkOf(rec, 6, "stale")
	stale.KeepFrom = 6
	s.writeChunks(stale)
	assert.Equal(s, []string{"one", "two"}, textsOf(s.output(rec, 0, 100)), "a writer two epochs behind must neither add nor delete")
	s.end(next)
	s.write(next, 6, "three")
	assert.Equal(s, []string{"one", "two", "three"}, textsOf(s.output(rec, 0, 100)), "the last holder must be heard after the end")
}

func (s suite) outputTrim() {
	rec, other := s.create(newRecord("")), s.create(newRecord(""))
	s.write(other, 0, "o")
	for i, c := range []struct {
		keepFrom, start int64
		want            []string
	}{
		{0, 0, []string{"aa"}}, {1, 0, []string{"aa", "bb"}}, {2, 2, []string{"bb", "cc"}},
		{0, 2, []string{"bb", "cc", "dd"}}, {7, 6, []string{"dd", "ee"}}, {10, 10, []string{"ff"}},
	} {
		chunk := chunkOf(rec, int64(2*i), c.want[len(c.want)-1])
		chunk.KeepFrom = c.keepFrom
		s.writeChunks(chunk)
		page := s.output(rec, 0, 100)
		require.Equal(s, c.want, textsOf(page), "a KeepFrom of %d must delete just the chunks that end at or before it", c.keepFrom)
		require.Equal(s, [2]int64{c.start, chunk.End()}, boundsOf(page), "Start must be the Offset of the first chunk that is left")
	}
	assert.Equal(s, []string{"o"}, textsOf(s.output(other, 0, 100)), "KeepFrom must leave other records alone")
}
