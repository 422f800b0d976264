package output

import (
	"os"
	"sync"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/monitor"
)

const (
	// Chunks that wait for the store go to disk once they take up memoryBytes. If there is no disk for
	// them, they are dropped past mostMemoryBytes.
	memoryBytes, mostMemoryBytes = 2 << 20, 256 << 20
	// slotBytes is the room for one chunk in the file, with its bookmark and its seal.
	slotBytes = chunkBytes + 64<<10
)

// A spill is a temporary file for the chunks that the store has yet to take, so that a writer need
// neither wait nor fill the memory. They are in it as they will be stored, and so encrypted if
// tasks are. It exists only while it holds any.
type spill struct {
	monitor *monitor.Monitor

	mu       sync.Mutex
	inMemory int
	file     *os.File
	slots    int
	free     []int
}

// An extent is where a chunk's data is in the file.
type extent struct{ slot, length int }

// keep takes charge of a chunk's data, and reports false if there is no room for it anywhere.
func (s *spill) keep(c *chunk, maySpill bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if maySpill && s.inMemory >= memoryBytes && len(c.Data) <= slotBytes {
		err := s.write(c)
		if err == nil {
			return true
		}
		s.monitor.WarnOnce("output comes faster than the store takes it, and cannot wait in a temporary file", "error", err)
		if s.inMemory >= mostMemoryBytes {
			return false
		}
	}
	s.inMemory += len(c.Data)
	return true
}

func (s *spill) write(c *chunk) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "mcptasks-output-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing; Windows refuses until it is closed
	}
	if len(s.free) == 0 {
		s.free, s.slots = append(s.free, s.slots), s.slots+1
	}
	slot := s.free[len(s.free)-1]
	if _, err := s.file.WriteAt(c.Data, int64(slot)*slotBytes); err != nil {
		return err
	}
	s.free, c.spilled, c.Data = s.free[:len(s.free)-1], extent{slot, len(c.Data)}, nil
	return nil
}

// load returns a chunk with its data.
func (s *spill) load(c *chunk) (_ driver.Chunk, ok bool) {
	if c.Data != nil {
		return c.Chunk, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	loaded := driver.Chunk{Offset: c.Offset, Size: c.Size, Data: make([]byte, c.spilled.length)}
	_, err := s.file.ReadAt(loaded.Data, int64(c.spilled.slot)*slotBytes)
	if err != nil {
		s.monitor.WarnOnce("output was lost from a temporary file", "error", err)
	}
	return loaded, err == nil
}

func (s *spill) release(c *chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inMemory -= len(c.Data)
	if c.Data == nil {
		s.free = append(s.free, c.spilled.slot)
	}
	if s.file != nil && len(s.free) == s.slots {
		_, _ = s.file.Close(), os.Remove(s.file.Name()) // nothing in it is needed
		s.file, s.slots, s.free = nil, 0, nil
	}
}
