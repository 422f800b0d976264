//go:build unix

package guard

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// stopIfDisplaced ends the Store's writing for good if the next process would not
// find its files. SQLite would go on writing to them. The caller has the turn.
func (g *Guard) stopIfDisplaced() error {
	if err := g.checkFiles(); err != nil {
		g.displaced = errors.Join(fmt.Errorf("%w; this store writes no more, so restart the program", err), g.restoreLog())
	}
	return g.displaced
}

func (g *Guard) checkFiles() error {
	for _, f := range []*heldFile{g.database, g.log, g.index} {
		if !f.inPlace() {
			return displacedError(f)
		}
	}
	return g.checkLog()
}

// checkLog notices a log that was cut short, or that is new while another process
// still uses the one that the index describes.
func (g *Guard) checkLog() error {
	header, err := readIndexHeader(g.index.File)
	if err != nil || !header.settled() {
		return err
	}
	if whole, err := header.describes(g.log.File); err != nil || whole {
		return err
	}
	// Another process may have started the log afresh meanwhile.
	if again, err := readIndexHeader(g.index.File); err != nil || again != header {
		return err
	}
	return displacedError(g.log)
}

func displacedError(f *heldFile) error {
	return fmt.Errorf("%s was removed, replaced or overwritten while in use", filepath.Base(f.Name()))
}

// restoreLog puts back a log that was removed, since it holds acknowledged writes. It
// does nothing if another process may have written to the database without that log.
func (g *Guard) restoreLog() error {
	if !g.database.inPlace() || g.checkLog() != nil {
		return nil
	}
	name := g.log.Name()
	if info, err := os.Stat(name); err == nil {
		// A reader that came since has left an empty log, which our index does not describe.
		if header, _ := readIndexHeader(g.index.File); info.Size() > 0 || header.frames() == 0 || !g.index.inPlace() {
			return nil
		}
		_ = os.Remove(name) // If it stays, the copy is not made.
	}
	if err := copyToNewFile(g.log.File, name); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("the latest tasks are lost, since the log could not be put back: %w", err)
	}
	return nil
}

// copyToNewFile makes the copy appear whole or not at all, and never replaces a file.
func copyToNewFile(source *os.File, name string) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	temp, err := os.CreateTemp(dir.Name(), filepath.Base(name)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = io.Copy(temp, io.NewSectionReader(source, 0, math.MaxInt64))
	if err := errors.Join(err, temp.Chmod(info.Mode().Perm()), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Link(temp.Name(), name); err != nil {
		return err
	}
	return dir.Sync()
}
