//go:build unix

package supervisor

import (
	"errors"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// Name is what a list of processes shows.
	Name = "mcptasks-supervisor"
	// Variable makes the binary a supervisor, if it is in the environment. Its value is the binary's path.
	Variable = "MCPTASKS_SUPERVISOR"
	// detached is its value in the second of the two processes that it takes to leave the server.
	detached = "detached"

	// A supervisor is started with a Spec to read, and two more files: the command's input, and a
	// pipe that ends with the server. It prints its PID or what went wrong, and closes its output
	// once the start is claimed.
	inputFD, tetherFD = 3, 4

	// lookInterval is the longest that it takes to notice that the command is to end.
	lookInterval = 100 * time.Millisecond
)

func init() {
	var err error
	switch value, _ := syscall.Getenv(Variable); {
	case value == "":
		return
	case syscall.Getuid() != syscall.Geteuid() || syscall.Getgid() != syscall.Getegid():
		err = errors.New("a set-ID program cannot be one") // or any user could have it run anything
	case value != detached:
		err = detach(value)
	default:
		err = supervise()
	}
	if err != nil {
		say(err.Error())
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func say(line string) { _, _ = syscall.Write(1, []byte(line+"\n")) } // the server may be dead

// detach starts the real supervisor, which is then nobody's child. So the server need not wait
// for it, and a host that kills the server's descendants does not find it.
func detach(binary string) error {
	if err := syscall.Setenv(Variable, detached); err != nil {
		return err
	}
	pid, err := syscall.ForkExec(binary, []string{Name}, &syscall.ProcAttr{
		Env: syscall.Environ(), Files: []uintptr{0, 1, 2, inputFD, tetherFD}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		say(strconv.Itoa(pid))
	}
	return err
}

// A supervisor has one goroutine, apart from that which waits on the tether.
type supervisor struct {
	Spec
	began    time.Time
	orphaned atomic.Bool
	log      log
	pid      int
	// exit is set once the command has been reaped.
	exit *Outcome
}

func supervise() error {
	spec, whole := decode(readAll(0))
	if !whole {
		return errors.New("its orders were cut short")
	}
	state, err := Claim(spec.Files)
	if errors.Is(err, ErrClaimed) {
		return nil
	} else if err != nil {
		return err
	}
	for fd := range 3 { // each is the lowest that is free when it is opened again
		_ = syscall.Close(fd)
		_, _ = open("/dev/null", syscall.O_RDWR)
	}
	syscall.CloseOnExec(inputFD)
	syscall.CloseOnExec(tetherFD)
	s := &supervisor{Spec: spec, began: time.Now()}
	if s.Tethered {
		go func() {
			readAll(tetherFD)
			s.orphaned.Store(true)
		}()
	}
	outcome := s.run()
	if outcome.Stage == Abandoned {
		removeAll(s.Files)
	}
	state.End(outcome)
	return nil
}

// run returns once nothing is left of the command, and all its output is in the log.
func (s *supervisor) run() Outcome {
	if why := s.reasonToEnd(); why != Running {
		return Outcome{Stage: why}
	}
	if err := s.start(); err != nil {
		var errno syscall.Errno
		errors.As(err, &errno)
		return Outcome{Unstarted, int(errno)}
	}
	tree := NewTree(s.pid, syscall.Getpid())
	defer s.log.drain()
	for pause := time.Millisecond; ; pause = min(2*pause, lookInterval) {
		wasOpen := !s.log.drained
		s.pass(pause)
		if s.exit != nil {
			tree.EndLeftovers(s.Grace, s.pass)
			return *s.exit
		}
		if why := s.reasonToEnd(); why != Running {
			tree.End(s.Grace, s.pass)
			return Outcome{Stage: why}
		}
		if wasOpen && s.log.drained {
			pause = 100 * time.Microsecond
		}
	}
}

func (s *supervisor) start() error {
	r, w, err := pipe()
	if err != nil {
		return err
	}
	if err := syscall.SetNonblock(r, true); err != nil {
		return err
	}
	prepare(r)
	s.log = log{files: s.Files, keep: s.Keep, pipe: r, buffer: make([]byte, 256<<10)}
	s.pid, err = syscall.ForkExec(s.Path, s.Args, &syscall.ProcAttr{
		Dir: s.Dir, Env: s.Env, Files: []uintptr{inputFD, uintptr(w), uintptr(w)}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	_, _ = syscall.Close(w), syscall.Close(inputFD) // the command has its own
	return err
}

// pass lets up to d pass, in which it takes the output and reaps those that have ended.
func (s *supervisor) pass(d time.Duration) {
	s.log.pump(d)
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if pid == s.pid && s.exit == nil {
			s.exit = &Outcome{Exited, int(status)}
		}
	}
}

// reasonToEnd returns Running if there is none.
func (s *supervisor) reasonToEnd() Stage {
	switch age := time.Since(s.began); {
	case s.orphaned.Load(), missing(s.Files + "/" + StateFile):
		return Abandoned
	case !missing(s.Files + "/" + StopFile):
		return Stopped
	case age >= s.RunTime:
		return Expired
	case age >= s.Timeout:
		return TimedOut
	}
	return Running
}
