//go:build unix

package guard

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// Every version of SQLite agrees on what this file knows, so that they can share a
// database; see https://sqlite.org/walformat.html.

const (
	// A connection keeps these bytes of the database locked for reading.
	sharedFirst, sharedSize = 1<<30 + 2, 510

	logHeaderSize, logSaltAt     = 32, 16
	frameHeaderSize, frameSaltAt = 24, 8
)

// An indexHeader is the start of the -shm file, which changes with every commit. It
// has the same fields twice, so that a change in progress can be seen.
type indexHeader [2][48]byte

// A salt is on the log and its frames, and changes when the log starts afresh.
type salt [8]byte

// readIndexHeader returns zeros while the index is being rebuilt.
func readIndexHeader(index *os.File) (indexHeader, error) {
	var data [96]byte
	err := readPadded(index, data[:], 0)
	return indexHeader{[48]byte(data[:48]), [48]byte(data[48:])}, err
}

func (h indexHeader) settled() bool { return h[0] == h[1] }

// frames returns how many pages have been committed to the log.
func (h indexHeader) frames() int64 { return int64(binary.NativeEndian.Uint32(h[0][16:])) }

func (h indexHeader) pageSize() int64 {
	if size := binary.NativeEndian.Uint16(h[0][14:]); size != 1 {
		return int64(size)
	}
	return 1 << 16
}

// describes reports whether a log has the first and the last of what the index lists.
func (h indexHeader) describes(log *os.File) (bool, error) {
	if h.frames() == 0 {
		return true, nil
	}
	lastFrame := logHeaderSize + (h.frames()-1)*(frameHeaderSize+h.pageSize())
	for _, offset := range []int64{logSaltAt, lastFrame + frameSaltAt} {
		var found salt
		if err := readPadded(log, found[:], offset); err != nil || found != salt(h[0][32:]) {
			return false, err
		}
	}
	return true, nil
}

// readPadded leaves as it is the part of data that lies past the end of the file.
func readPadded(f *os.File, data []byte, offset int64) error {
	if _, err := f.ReadAt(data, offset); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
