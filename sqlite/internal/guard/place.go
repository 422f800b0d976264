package guard

import (
	"errors"
	"fmt"
)

var errMounted = errors.New("the file is mounted without its directory, so a crash would lose the latest tasks, " +
	"which are in a -wal file beside it: mount the directory instead")

// CheckPlace refuses a file that the next process may reach without finding its log,
// which SQLite looks for beside the name that it was given. The path must have no
// symbolic links.
func CheckPlace(path string) error {
	mounted, err := isMountPoint(path)
	if err != nil {
		return err
	}
	if mounted {
		return errMounted
	}
	links, err := countLinks(path)
	if err != nil {
		return err
	}
	if links > 1 {
		return fmt.Errorf("the file has %d hard links, and tasks stored under one name could be lost under another, "+
			"since each has its own -wal file: remove the other links, or make them copies or symbolic links", links)
	}
	return nil
}
