//go:build unix

package supervisor

import (
	"errors"
	"strconv"
	"syscall"
	"time"
)

const (
	// pipeBytes is the most that a pipe holds.
	pipeBytes = 1 << 20
	// What is kept is in this many pieces, and one more is being written.
	pieces = 4
)

// A log moves a command's output from its pipe into files, and removes the oldest. No file is ever
// rewritten, so a reader needs no lock. What the disk refuses is left out, and shows as a gap.
type log struct {
	files string
	keep  int64
	// pipe does not block, and is drained for good once all its writers have closed it.
	pipe    int
	drained bool
	buffer  []byte

	// starts has the position of each piece. The last is open as file, unless that is 0.
	starts []int64
	file   int
	end    int64
}

// pump moves what comes within d. It returns early when the pipe is closed, since the command
// has then most likely ended.
func (l *log) pump(d time.Duration) {
	if l.drained {
		time.Sleep(d)
	}
	for until := time.Now().Add(d); !l.drained && d > 0; d = time.Until(until) {
		if l.move() == 0 && !l.drained {
			awaitReadable(l.pipe, d)
		}
	}
}

// drain moves all that is in the pipe now, and does not wait for a daemon that has it open.
func (l *log) drain() {
	for until := l.end + pipeBytes; l.end < until; {
		if l.move() == 0 {
			return
		}
	}
}

// move returns how much one read brought.
func (l *log) move() int {
	size := (l.keep + pieces - 1) / pieces
	n, err := syscall.Read(l.pipe, l.buffer[:min(int64(len(l.buffer)), size-l.end%size)])
	if n <= 0 {
		l.drained = !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
		return 0
	}
	if l.file == 0 || l.end%size == 0 {
		l.beginPiece()
	}
	if l.file != 0 {
		if written, _ := syscall.Write(l.file, l.buffer[:n]); written < n {
			l.closePiece()
		}
	}
	l.end += int64(n)
	return n
}

func (l *log) beginPiece() {
	l.closePiece()
	for len(l.starts) > 1 && (l.starts[1] <= l.end-l.keep || len(l.starts) > 2*pieces) {
		_ = syscall.Unlink(l.path(l.starts[0])) // it fails only if the piece has gone
		l.starts = l.starts[1:]
	}
	if fd, err := open(l.path(l.end), syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL); err == nil {
		l.file, l.starts = fd, append(l.starts, l.end)
	}
}

func (l *log) closePiece() {
	if l.file != 0 {
		_, l.file = syscall.Close(l.file), 0
	}
}

func (l *log) path(start int64) string {
	return l.files + "/" + OutputFile + strconv.FormatInt(start, 10)
}
