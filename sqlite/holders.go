package sqlite

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

// lockInfix stands between the name of the database and that of a holder.
const lockInfix = "-lock-"

// holders tells a Store which of the others on its file have died. Each keeps an
// empty file locked, and writes its name on the leases that it takes. The system
// drops the lock when the process ends, but not while it is frozen.
//
// Only a file that is there and unlocked proves a death. Whatever else may have
// happened (a Store that was closed while its handlers run on, a backup restored
// without the file, a system that cannot lock) leaves the lease to decide.
//
// Nothing in it changes after joinHolders.
type holders struct {
	// file is the path of the database.
	file    string
	readers *statements
	// self is this Store's name. It is empty, and lock nil, if it could get no lock.
	self string
	lock *os.File
}

func joinHolders(ctx context.Context, file string, readers *statements) *holders {
	h := &holders{file: file, readers: readers}
	h.tidy(ctx)
	name := uuid.NewString()
	if lock, err := h.createLock(name); err == nil {
		h.self, h.lock = name, lock
	}
	return h
}

func (h *holders) path(name string) string { return h.file + lockInfix + name }

// openLock goes through an [os.Root], since on Windows only a file opened that way
// can be removed while it is open.
func openLock(path string, flag int) (*os.File, error) {
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.OpenFile(filepath.Base(path), flag, private)
}

func (h *holders) createLock(name string) (*os.File, error) {
	info, err := os.Stat(h.file)
	if err != nil {
		return nil, err
	}
	f, err := openLock(h.path(name), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err := guard.LockAlone(f); err != nil {
		return nil, errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	_ = f.Chmod(info.Mode().Perm()) // so that whoever may use the database may ask
	return f, nil
}

// leave gives up the lock. Its file goes first, lest it be taken for a death.
func (h *holders) leave() {
	if h.lock != nil {
		_ = errors.Join(os.Remove(h.lock.Name()), h.lock.Close()) // at worst, a later tidy removes it
	}
	h.tidy(context.Background())
}

// dead reports whether there is proof that a holder has died. A name is on a lease
// only after its lock was taken.
func (h *holders) dead(name string) bool {
	if name == h.self || uuid.Validate(name) != nil {
		return false
	}
	f, err := openLock(h.path(name), os.O_RDONLY)
	if err != nil {
		return false
	}
	defer f.Close()
	if guard.LockShared(f) != nil {
		return false
	}
	_, err = os.Stat(f.Name()) // or else it has just been closed
	return err == nil
}

// selectHolders names each holder of a lease, and ” for none. It takes one step in the index for each.
const selectHolders = `
	WITH RECURSIVE holders (name) AS (
		SELECT '' UNION ALL
		SELECT (SELECT min(holder) FROM ` + leased + ` AND holder > name) FROM holders WHERE name IS NOT NULL)
	SELECT name FROM holders WHERE name IS NOT NULL`

const leased = "tasks INDEXED BY tasks_due_unfinished WHERE due_at IS NOT NULL AND phase <> 'ended'"

// allDead returns the dead who still hold tasks.
func (h *holders) allDead(ctx context.Context) ([]string, error) {
	var name string
	names, err := collect(ctx, h.readers, &name, []any{&name}, selectHolders)
	return slices.DeleteFunc(names, func(name string) bool { return !h.dead(name) }), err
}

// tidy removes the files of the dead who hold nothing any more. If it takes one
// that is just about to be locked, that Store is merely left to its leases.
func (h *holders) tidy(ctx context.Context) {
	entries, _ := os.ReadDir(filepath.Dir(h.file)) // an empty file that stays does no harm
	for _, entry := range entries {
		name, ours := strings.CutPrefix(entry.Name(), filepath.Base(h.file)+lockInfix)
		if !ours || !entry.Type().IsRegular() || !h.dead(name) {
			continue
		}
		var holds bool
		err := h.readers.one(ctx, []any{&holds}, "SELECT EXISTS (SELECT 1 FROM "+leased+" AND holder = ?)", name)
		if err == nil && !holds {
			_ = os.Remove(h.path(name))
		}
	}
}
