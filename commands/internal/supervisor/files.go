//go:build unix

package supervisor

import (
	"errors"
	"syscall"
)

// This file stands in for package os.

func open(path string, flags int) (int, error) {
	for {
		if fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0o600); !errors.Is(err, syscall.EINTR) {
			return fd, err
		}
	}
}

func missing(path string) bool {
	var info syscall.Stat_t
	return errors.Is(syscall.Lstat(path, &info), syscall.ENOENT)
}

// readAll reads to the end, or to the first error.
func readAll(fd int) (data []byte) {
	var buffer [4096]byte
	for {
		n, err := syscall.Read(fd, buffer[:])
		if n <= 0 && !errors.Is(err, syscall.EINTR) {
			return data
		}
		data = append(data, buffer[:max(n, 0)]...)
	}
}

// list returns the names in a directory, as far as they can be read.
func list(dir string) (names []string) {
	fd, err := open(dir, syscall.O_RDONLY)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	var buffer [8192]byte
	for {
		n, _ := syscall.ReadDirent(fd, buffer[:])
		if n <= 0 {
			return names
		}
		_, _, names = syscall.ParseDirent(buffer[:n], -1, names)
	}
}

// removeAll removes a directory of files. A server's janitor gets what it leaves.
func removeAll(dir string) {
	for _, name := range list(dir) {
		_ = syscall.Unlink(dir + "/" + name)
	}
	_ = syscall.Rmdir(dir)
}

// pipe returns one that no child inherits.
func pipe() (r, w int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		return 0, 0, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return ends[0], ends[1], nil
}
