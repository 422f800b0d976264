//go:build unix

package supervisor

import (
	"syscall"
	"time"
)

const (
	// lingerTime is how long what a command left behind has to finish, or to become a daemon.
	lingerTime = time.Second
	// killTime is how long SIGKILL is tried. Another user's process, or one stuck in the kernel, outlasts it.
	killTime = 5 * time.Second
)

// A Tree is a command that leads a session, and all that it has started. Only the command's parent
// has one, so no PID is ever taken from a file, where it might have become another process's.
type Tree struct {
	leader int
	// adopter is the process to which the command's orphans go, or 0.
	adopter int
	// known holds when each member that has been seen was started, by PID.
	known map[int]string
	// lifeline has the files that keep the command's group from being killed.
	lifeline []int
}

// End ends all of the tree, gently and after grace by force. It waits by calling pass.
func (t *Tree) End(grace time.Duration, pass func(time.Duration)) { t.end(true, grace, pass) }

// EndLeftovers is End for a command that has exited. It spares any daemon, which is a process
// with a session of its own, since that is meant to stay and others may have come to use it.
func (t *Tree) EndLeftovers(grace time.Duration, pass func(time.Duration)) {
	if t.await(false, lingerTime, pass, 0) {
		t.release()
	} else {
		t.end(false, grace, pass)
	}
}

func (t *Tree) end(daemons bool, grace time.Duration, pass func(time.Duration)) {
	defer t.release()
	for _, pid := range t.members(daemons) {
		_ = syscall.Kill(pid, syscall.SIGTERM) // it may just have ended
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	if !t.await(daemons, grace, pass, 0) {
		t.await(daemons, killTime, pass, syscall.SIGKILL)
	}
}

// await reports whether the members have gone within d. At each look it sends them a signal, which may be 0.
func (t *Tree) await(daemons bool, d time.Duration, pass func(time.Duration), signal syscall.Signal) bool {
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, lookInterval) {
		members := t.members(daemons)
		if len(members) == 0 || time.Since(began) >= d {
			return len(members) == 0
		}
		for _, pid := range members {
			_ = syscall.Kill(pid, signal)
		}
		pass(pause)
	}
}

// group returns the command's process group as a target for kill, if any of it is left. Its number
// is not given to another until then.
func (t *Tree) group() []int {
	if syscall.Kill(-t.leader, 0) != nil {
		return nil
	}
	return []int{-t.leader}
}

func (t *Tree) release() {
	for _, fd := range t.lifeline {
		_ = syscall.Close(fd) // nothing was written to it
	}
	t.lifeline = nil
}
