package memstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/mcptasks/mcptasks/driver"
)

// A journal is a record's entries and the sum of their lengths.
type journal struct {
	entries [][]byte
	bytes   int64
}

func (j *journal) add(entries ...[]byte) {
	j.entries = append(j.entries, entries...)
	for _, entry := range entries {
		j.bytes += int64(len(entry))
	}
}

// AppendJournal implements [driver.Store].
func (s *Store) AppendJournal(_ context.Context, namespace, id string, epoch int64, entry []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.space(namespace).byID.get(id)
	if !r.heldAt(epoch) {
		return driver.ErrNotHeld
	}
	if err := s.makeRoomIn(r, int64(len(entry)), otherWrite); err != nil {
		return err
	}
	s.rewrite(r, func() { r.journal.add(entry) })
	return nil
}

// Journal implements [driver.Store].
func (s *Store) Journal(_ context.Context, namespace, id string, skip, maxBytes int) ([][]byte, bool, error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	r, err := space.find(id, s.now())
	if err != nil {
		return nil, false, err
	}
	rest := r.journal.entries[min(skip, len(r.journal.entries)):]
	for i, entry := range rest {
		if maxBytes -= len(entry); maxBytes <= 0 {
			return slices.Clone(rest[:i+1]), i+1 < len(rest), nil
		}
	}
	return slices.Clone(rest), false, nil
}

// An output is a record's chunks in order, and about what they take up.
type output struct {
	chunks []driver.Chunk
	bytes  int64
}

func chunkBytes(c driver.Chunk) int64 { return int64(len(c.Data)) + 48 }

// AppendOutput implements [driver.Store].
func (s *Store) AppendOutput(_ context.Context, namespace string, chunks []driver.NewChunk) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range chunks {
		if r, err := s.space(namespace).find(c.ID, s.now()); err == nil && r.epoch <= c.Epoch+1 {
			s.appendChunk(r, c)
		}
	}
	return nil
}

// appendChunk makes room by dropping the record's oldest chunks. If even all of them are not
// enough it keeps them and leaves the new one out, so that the end of the output never goes back.
func (s *Store) appendChunk(r *record, c driver.NewChunk) {
	out := cmp.Or(r.output, &output{})
	at, repeated := slices.BinarySearchFunc(out.chunks, c.Offset, func(c driver.Chunk, offset int64) int {
		return cmp.Compare(c.Offset, offset)
	})
	if repeated {
		return
	}
	growth := chunkBytes(c.Chunk)
	drop := 0
	for ; drop < at && out.chunks[drop].End() <= c.KeepFrom; drop++ {
		growth -= chunkBytes(out.chunks[drop])
	}
	for ; growth > 0; drop++ {
		err := s.makeRoomIn(r, growth, moreOutput)
		if err == nil {
			break
		}
		if drop == at || errors.Is(err, driver.ErrNotFound) {
			return
		}
		growth -= chunkBytes(out.chunks[drop])
	}
	clear(out.chunks[:drop])
	out.chunks = slices.Insert(out.chunks[drop:], at-drop, c.Chunk)
	s.rewrite(r, func() { r.output, out.bytes = out, out.bytes+growth })
}

// Output implements [driver.Store].
func (s *Store) Output(_ context.Context, namespace, id string, offset int64, maxBytes int) (page driver.OutputPage, _ error) {
	space, unlock := s.reading(namespace)
	defer unlock()
	r, err := space.find(id, s.now())
	if err != nil || r.output == nil {
		return page, err
	}
	chunks := r.output.chunks
	page.Start, page.End = chunks[0].Offset, chunks[len(chunks)-1].End()
	for _, c := range chunks[sort.Search(len(chunks), func(i int) bool { return chunks[i].End() > offset }):] {
		if maxBytes <= 0 {
			break
		}
		page.Chunks, maxBytes = append(page.Chunks, c), maxBytes-int(c.Size)
	}
	return page, nil
}
