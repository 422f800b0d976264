//go:build unix

package guard

import (
	"errors"
	"os"
	"syscall"
)

// An identity tells a file from any other that has had its name.
type identity struct{ device, inode uint64 }

func identityOf(stat *syscall.Stat_t) identity {
	return identity{uint64(stat.Dev), uint64(stat.Ino)} //nolint:unconvert // The types differ among systems.
}

func identifyByStat(path string) (identity, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return identityOf(&stat), err
}

// A heldFile is an open file that can tell whether it still has its name.
type heldFile struct {
	*os.File
	identity identity
}

func hold(path string, flag int) (*heldFile, error) {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &heldFile{f, identityOf(info.Sys().(*syscall.Stat_t))}, nil
}

// inPlace reports whether the name by which f was opened still leads to it.
func (f *heldFile) inPlace() bool {
	named, err := identify(f.Name())
	for errors.Is(err, syscall.EINTR) {
		named, err = identify(f.Name())
	}
	return err == nil && named == f.identity
}
