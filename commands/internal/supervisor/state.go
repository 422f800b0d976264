//go:build unix

package supervisor

import (
	"errors"
	"strconv"
	"syscall"
	"time"
)

// The names of a command's files. That of a piece of output is followed by its position.
const (
	StateFile  = "state"
	StopFile   = "stop"
	OutputFile = "out."
)

// A Stage is how far a command has come.
type Stage string

// The stages. All but the first two are final.
const (
	Unclaimed Stage = ""
	Running   Stage = "running"
	// Exited comes with a wait status, and Unstarted with an errno or 0.
	Exited    Stage = "exited"
	Unstarted Stage = "unstarted"
	// The command was ended: on request, at its Timeout, at its RunTime, or because nobody could
	// follow it any more.
	Stopped   Stage = "stopped"
	TimedOut  Stage = "timeout"
	Expired   Stage = "expired"
	Abandoned Stage = "abandoned"
	// Lost is never written. It means that the supervisor has gone without a word.
	Lost Stage = "lost"
)

// An Outcome is a line of the state.
type Outcome struct {
	Stage  Stage
	Number int
}

// ErrClaimed means that another was first to claim the start.
var ErrClaimed = errors.New("the start has been claimed")

// A State is the open state file.
type State int

// Claim takes the one right to start the command, for good. It holds the state's lock until that
// is closed, which is how others know that the claimant lives.
func Claim(files string) (State, error) {
	fd, err := open(files+"/"+StateFile, syscall.O_RDWR|syscall.O_APPEND)
	if err != nil {
		return 0, err
	}
	if err = State(fd).claim(); err != nil {
		_ = syscall.Close(fd)
	}
	return State(fd), err
}

func (s State) claim() error {
	for {
		locking := syscall.Flock(int(s), syscall.LOCK_EX|syscall.LOCK_NB)
		switch last, err := s.last(); {
		case err != nil:
			return err
		case last.Stage != Unclaimed:
			return ErrClaimed
		case locking == nil:
			return s.write(Outcome{Stage: Running})
		case !errors.Is(locking, syscall.EWOULDBLOCK):
			return locking
		}
		time.Sleep(time.Millisecond) // another is about to claim it
	}
}

// write syncs, since a claim that a power cut undid would let the command start again.
func (s State) write(o Outcome) error {
	if _, err := syscall.Write(int(s), []byte(string(o.Stage)+" "+strconv.Itoa(o.Number)+" \n")); err != nil {
		return err
	}
	return syscall.Fsync(int(s))
}

// End writes the outcome and gives up the lock.
func (s State) End(o Outcome) {
	_ = s.write(o) // without it the command counts as lost, which is the truth
	_ = syscall.Close(int(s))
}

// Look returns how far the command has come, for one who has not claimed it.
func (s State) Look() (Outcome, error) {
	if o, err := s.last(); err != nil || o.Stage != Running {
		return o, err
	}
	if err := syscall.Flock(int(s), syscall.LOCK_SH|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return Outcome{Stage: Running}, nil
	} else if err != nil {
		return Outcome{}, err
	}
	_ = syscall.Flock(int(s), syscall.LOCK_UN) // or else closing does
	o, err := s.last()                         // it may have ended in between
	if o.Stage == Running {
		o.Stage = Lost
	}
	return o, err
}

func (s State) last() (Outcome, error) {
	var data [128]byte
	n, err := syscall.Pread(int(s), data[:], 0)
	if n <= 0 {
		return Outcome{}, err
	}
	if lines := split(data[:n], '\n'); len(lines) > 1 {
		if words := split([]byte(lines[1]), ' '); len(words) > 1 {
			return Outcome{Stage(words[0]), int(number(words[1]))}, nil
		}
	}
	return Outcome{Stage: Running}, nil
}
