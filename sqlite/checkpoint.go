package sqlite

import (
	"errors"
	"time"
)

const (
	// logPages is how long the write-ahead log gets, about 12 MB.
	logPages = 3000
	// checkpointWait is how long writes wait for readers to leave the log.
	checkpointWait = 250 * time.Millisecond
)

var errLogInUse = errors.New("the log is in use")

// trimLog makes a checkpoint if the log is long. SQLite's automatic one does not
// wait for readers, and so lets the log grow without bound while reads overlap.
//
// A failure loses nothing, and the next write tries again. But so that a backup,
// which reads for long, does not hold up every write, a log that stayed in use is
// left until it has grown as much again.
func (w *writer) trimLog() {
	var busy bool
	var pages int
	if err := w.tx.scan([]any{&busy, &pages, new(int)}, "PRAGMA wal_checkpoint(NOOP)"); err != nil || busy {
		return
	}
	if pages < w.stuckPages {
		w.stuckPages = 0
	}
	if pages >= w.stuckPages+logPages && errors.Is(w.checkpoint("RESTART"), errLogInUse) {
		w.stuckPages = pages
	}
}

// checkpoint folds the log into the file, so that the next write starts it afresh.
// Its mode is RESTART, or TRUNCATE to empty the log's file as well.
func (w *writer) checkpoint(mode string) error {
	for waited := time.Duration(0); waited < checkpointWait && w.life.Err() == nil; waited += lockRetry {
		var busy bool
		err := w.guard.inTurn(func() error {
			return w.tx.scan([]any{&busy, new(int), new(int)}, "PRAGMA wal_checkpoint("+mode+")")
		})
		if !errors.Is(err, errBusy) && (err != nil || !busy) {
			return err
		}
		time.Sleep(lockRetry)
	}
	return errLogInUse
}
