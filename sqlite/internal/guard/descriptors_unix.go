//go:build unix

package guard

import (
	"os"
	"slices"
	"sync"
)

// spares are descriptors that guards have finished with. Closing one would drop the
// locks of this process's other connections to its file, so it waits here for the
// next guard, or until the file is in nobody's use.
var spares struct {
	sync.Mutex
	list []spare
}

type spare struct {
	*heldFile
	database string
}

// borrow opens a file, or returns a spare descriptor of it.
func borrow(path string, flag int) (*heldFile, error) {
	spares.Lock()
	defer spares.Unlock()
	for i, s := range spares.list {
		if s.Name() == path && s.inPlace() {
			spares.list = slices.Delete(spares.list, i, i+1)
			return s.heldFile, nil
		}
	}
	return hold(path, flag)
}

// giveBack takes the unlocked descriptors of a database's files, which may be nil.
func giveBack(database string, files ...*heldFile) {
	spares.Lock()
	defer spares.Unlock()
	for _, f := range files {
		if f != nil {
			spares.list = append(spares.list, spare{f, database})
		}
	}
	spares.list = slices.DeleteFunc(spares.list, func(s spare) bool {
		// The last connection to a database removes its index.
		if _, err := os.Stat(s.database + "-shm"); err == nil && s.inPlace() {
			return false
		}
		s.Close()
		return true
	})
}
