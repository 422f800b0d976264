//go:build unix

package commands

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/mcptasks/mcptasks/commands/internal/supervisor"
)

// filesPrefix begins the name of each command's directory. The rest is random, so nobody can make it first.
const filesPrefix = "mcptasks-command-"

// files is the absolute path of one command's directory. Package supervisor says what is in it.
type files string

// home returns the directory that holds those of all commands.
func home() string {
	if dir := chosenDir.Load(); dir != nil && *dir != "" {
		return *dir
	}
	const writable = 2
	cache, err := os.UserCacheDir()
	if dir := filepath.Join(cache, "mcptasks"); err == nil && os.MkdirAll(dir, 0o700) == nil && syscall.Access(dir, writable) == nil {
		return dir
	}
	return os.TempDir()
}

func newFiles() (files, error) {
	parent, err := filepath.Abs(home())
	if err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, filesPrefix)
	if err != nil {
		return "", err
	}
	f := files(dir)
	if err = os.WriteFile(f.path(supervisor.StateFile), nil, 0o600); err != nil {
		f.remove()
	}
	return f, err
}

func (f files) name() string { return filepath.Base(string(f)) }

func (f files) path(name string) string { return filepath.Join(string(f), name) }

// stat fails unless the directory is a command's, and this user's. Once one has been removed from a
// shared place, another user could make it again.
func (f files) stat() (fs.FileInfo, error) {
	info, err := os.Lstat(string(f))
	if err != nil {
		return nil, err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || int(stat.Uid) != os.Geteuid() || !info.IsDir() || !strings.HasPrefix(info.Name(), filesPrefix) {
		return nil, fs.ErrPermission
	}
	return info, nil
}

// isGone reports whether an error means that files are out of reach for good.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR)
}

func (f files) openState() (*os.File, error) {
	if _, err := f.stat(); err != nil {
		return nil, err
	}
	return os.Open(f.path(supervisor.StateFile))
}

func look(state *os.File) (supervisor.Outcome, error) { return supervisor.State(state.Fd()).Look() }

// stop asks the supervisor to end the command.
func (f files) stop() {
	if _, err := f.stat(); err == nil && os.WriteFile(f.path(supervisor.StopFile), nil, 0o600) != nil {
		f.remove() // a full disk allows that
	}
}

// remove also ends the command, and reports whether there was anything to remove. If the supervisor
// adds a file meanwhile, it removes the rest itself.
func (f files) remove() bool {
	_, err := f.stat()
	if err == nil {
		_ = os.RemoveAll(string(f))
	}
	return err == nil
}

// removeAndWait is remove, and then calls pause until the command has ended.
func (f files) removeAndWait(pause func()) {
	state, err := f.openState()
	f.remove()
	if err != nil {
		return
	}
	defer state.Close()
	for outcome, _ := look(state); outcome.Stage == supervisor.Running; outcome, _ = look(state) {
		pause()
	}
}

// A piece is a file of output.
type piece struct {
	name       string
	start, end int64
}

// pieces returns those that hold anything, in order. The last may since have grown, but no other.
func (f files) pieces() (all []piece, _ error) {
	entries, err := os.ReadDir(string(f))
	if isGone(err) {
		return nil, nil
	}
	for _, entry := range entries {
		position, isOutput := strings.CutPrefix(entry.Name(), supervisor.OutputFile)
		if start, err := strconv.ParseInt(position, 10, 64); isOutput && err == nil {
			if info, err := entry.Info(); err == nil && info.Size() > 0 { // or else it has just been dropped
				all = append(all, piece{entry.Name(), start, start + info.Size()})
			}
		}
	}
	slices.SortFunc(all, func(a, b piece) int { return cmp.Compare(a.start, b.start) })
	return all, err
}

// read returns the first output that is kept from a position on and is among the last most bytes,
// and where it starts. It uses a buffer, which grows as it must.
func (f files) read(from, most int64, buffer *[]byte) (start int64, data []byte, _ error) {
	all, err := f.pieces()
	if err != nil || len(all) == 0 {
		return 0, nil, err
	}
	from = max(from, all[len(all)-1].end-most)
	for _, p := range all {
		if start = max(from, p.start); start >= p.end {
			continue
		}
		file, err := os.Open(f.path(p.name))
		if isGone(err) {
			continue
		} else if err != nil {
			return 0, nil, err
		}
		size := int(min(p.end-start, readBytes))
		*buffer = slices.Grow((*buffer)[:0], size)[:size]
		n, err := file.ReadAt(*buffer, start-p.start)
		_ = file.Close()
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return start, (*buffer)[:n], err
	}
	return 0, nil, nil
}

// tail returns the last of the output, as far as it can be read.
func (f files) tail() (last tail) {
	var buffer []byte
	for from := int64(0); ; {
		start, data, _ := f.read(from, tailBytes+1, &buffer)
		if len(data) == 0 {
			return last
		}
		last, from = append(last, data...), start+int64(len(data))
	}
}
