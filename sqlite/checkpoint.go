package sqlite

import (
	"context"
	"errors"
	"time"
)

const (
	// logPages is how long the write-ahead log gets, about 12 MB.
	logPages = 3000
	// checkpointWait is the longest that writes wait for readers to leave the log.
	checkpointWait = 250 * time.Millisecond
)

var errLogInUse = errors.New("the log is in use")

// A writeAheadLog keeps the -wal file short. It is used between transactions, on the writer's goroutine.
type writeAheadLog struct {
	conn *writeConn
	// stuckPages is the log's length when readers last kept it from being trimmed, or 0.
	stuckPages int
}

// trim makes a checkpoint if the log is long. SQLite's automatic one does not
// wait for readers, and so lets the log grow without bound while reads overlap.
//
// A failure loses nothing, and the next write tries again. But so that a backup,
// which reads for long, does not hold up every write, a log that stayed in use is
// left until it has grown as much again.
func (l *writeAheadLog) trim() {
	busy, pages, err := l.try("NOOP")
	if err != nil || busy {
		return
	}
	if pages < l.stuckPages {
		l.stuckPages = 0
	}
	if pages >= l.stuckPages+logPages && errors.Is(l.checkpoint("RESTART", checkpointWait), errLogInUse) {
		l.stuckPages = pages
	}
}

// checkpoint folds the log into the file, so that the next write starts it afresh. Its mode is
// RESTART, or TRUNCATE to empty the log's file as well.
//
// It keeps the turn while it waits for readers. If other processes went on writing, there would
// always be a new reader in the log.
func (l *writeAheadLog) checkpoint(mode string, patience time.Duration) error {
	err := whileLocked(context.Background(), checkpointWait, func() error {
		return l.conn.guard.InTurn(func() error {
			for waited := time.Duration(0); waited < patience; waited += lockRetry {
				if busy, _, err := l.try(mode); err != nil || !busy {
					return err
				}
				time.Sleep(lockRetry)
			}
			return errLogInUse
		})
	})
	if isBusy(err) {
		return errLogInUse
	}
	return err
}

func (l *writeAheadLog) try(mode string) (busy bool, pages int, err error) {
	err = l.conn.one(context.Background(), []any{&busy, &pages, new(int)}, "PRAGMA wal_checkpoint("+mode+")")
	return busy, pages, err
}
