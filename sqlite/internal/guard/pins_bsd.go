//go:build unix && !linux && !darwin

package guard

import (
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
)

// ProcessesShare reports whether several processes may have a database open.
//
// On the BSDs only a lock of flock survives the closing of other descriptors, and
// SQLite sees it as a lock on every byte. On the index it would stop every write, and
// without one a newcomer may empty the index in the middle of a write.
//
// So one process claims the whole database. Its own connections still work, since
// SQLite asks the system for the first one's lock only, and orders them in memory.
const ProcessesShare = false

// A claim is the one lock that this process's guards of a database have between them.
type claim struct {
	file *heldFile
	// guards says of each whether its connection is open yet.
	guards map[*Guard]bool
}

var (
	claimsMu sync.Mutex
	claims   = map[identity]*claim{}
)

// lockDatabase takes a shared lock at first, so that SQLite can take its own.
func (g *Guard) lockDatabase() error {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	c := claims[g.database.identity]
	if c == nil {
		f, err := borrow(g.path, os.O_RDONLY)
		if err != nil {
			return err
		}
		if err := LockShared(f.File); err != nil {
			giveBack(g.path, f)
			return err
		}
		c = &claim{file: f, guards: map[*Guard]bool{}}
		claims[g.database.identity] = c
	}
	if _, known := c.guards[g]; !known {
		c.guards[g] = false
	}
	return nil
}

// lockIndex protects the index by swapping SQLite's lock on the database for one
// that keeps every other process out.
func (g *Guard) lockIndex() error {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	c := claims[g.database.identity]
	c.guards[g] = true
	f := c.file.File
	if err := lockRange(f, syscall.F_SETLK, syscall.F_UNLCK, sharedFirst, sharedSize); err != nil {
		return err
	}
	err := LockAlone(f)
	if err != nil {
		_ = LockShared(f) // A failed upgrade may give up the shared lock.
	}
	return err
}

func (g *Guard) unpin() {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	if g.database == nil {
		return
	}
	c := claims[g.database.identity]
	if c == nil {
		return
	}
	connected := c.guards[g]
	delete(c.guards, g)
	if connected && !slices.Contains(slices.Collect(maps.Values(c.guards)), true) {
		// Connections that stay open get back the lock that SQLite believes they have,
		// and a Store that is just opening can take its own.
		_ = LockShared(c.file.File)
		_ = lockRange(c.file.File, syscall.F_SETLK, syscall.F_RDLCK, sharedFirst, sharedSize)
	}
	if len(c.guards) == 0 {
		unlock(c.file.File)
		delete(claims, g.database.identity)
		giveBack(g.path, c.file)
	}
}

// takeOverWriteLock has no other process to keep out.
func (*Guard) takeOverWriteLock() error { return nil }

func (*Guard) releaseWriteLock() {}
