package supervisor

import (
	"strconv"
	"syscall"
	"time"
)

// This file is what Linux can do better. All of it is best effort, since a sandbox may refuse any.

const prSetChildSubreaper = 36

// prepare readies a supervisor for a command that will write to a pipe.
func prepare(pipe int) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0) // so that no orphan leaves the tree
	fcntl(pipe, syscall.F_SETPIPE_SZ, pipeBytes/4)
	if fd, err := open("/proc/self/comm", syscall.O_WRONLY); err == nil { // or it would be "exe"
		_, _ = syscall.Write(fd, []byte(Name))
		_ = syscall.Close(fd)
	}
}

func fcntl(fd, command, argument int) {
	_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), uintptr(command), uintptr(argument))
}

// awaitReadable may return early.
func awaitReadable(fd int, d time.Duration) {
	var set syscall.FdSet
	if bits := 1024 / len(set.Bits); fd < 1024 {
		set.Bits[fd/bits] = 1 << (fd % bits)
	}
	timeout := syscall.NsecToTimeval(int64(d))
	_, _ = syscall.Select(min(fd+1, 1024), &set, nil, nil, &timeout)
}

// NewTree returns that of a child which has not been reaped. If this process dies before it has
// ended the tree, the child's group is killed.
func NewTree(leader, adopter int) *Tree {
	t := &Tree{leader: leader, adopter: adopter, known: map[int]string{}}
	if p, ok := inspect(leader); ok {
		t.known[leader] = p.started
	}
	// When one end of a pipe is closed, the kernel signals the owner of the other. Unlike Pdeathsig
	// that reaches a whole group, and does not depend on the thread that forked.
	if r, w, err := pipe(); err == nil {
		t.lifeline = []int{r, w}
	}
	for _, fd := range t.lifeline {
		fcntl(fd, syscall.F_SETOWN, -leader)
		fcntl(fd, syscall.F_SETSIG, int(syscall.SIGKILL))
		fcntl(fd, syscall.F_SETFL, syscall.O_ASYNC)
	}
	return t
}

type process struct {
	pid, parent, session int
	// started tells it from a later one with the same PID.
	started string
	dead    bool
}

func inspect(pid int) (_ process, ok bool) {
	fd, err := open("/proc/"+strconv.Itoa(pid)+"/stat", syscall.O_RDONLY)
	if err != nil {
		return process{}, false
	}
	stat := readAll(fd)
	_ = syscall.Close(fd)
	afterName := len(stat) // the name may hold anything
	for afterName > 0 && stat[afterName-1] != ')' {
		afterName--
	}
	fields := split(stat[afterName:], ' ') // field n of proc(5) is at n-2
	if len(fields) <= 20 {
		return process{}, false
	}
	dead := fields[1] == "Z" && fields[18] == "1" // other threads may outlive the first
	return process{pid: pid, parent: int(number(fields[2])), session: int(number(fields[4])), started: fields[20], dead: dead}, true
}

// members returns the living processes of the command's session, and perhaps their descendants outside it.
func (t *Tree) members(daemons bool) []int {
	if len(t.known) == 0 { // there is no /proc
		return t.group()
	}
	if pids := t.search(daemons); pids != nil {
		return pids
	}
	return t.search(daemons) // one may have forked and gone during the first
}

func (t *Tree) search(daemons bool) (pids []int) {
	leader, taken := inspect(t.leader)
	reused := taken && leader.started != t.known[t.leader]
	var found []process
	children := map[int][]process{}
	for _, name := range list("/proc") {
		switch p, ok := inspect(int(number(name))); {
		case !ok:
		case p.session == t.leader && !reused, daemons && (t.known[p.pid] == p.started || p.parent == t.adopter && p.parent != 0):
			found = append(found, p)
		case daemons:
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		p := found[i]
		found, t.known[p.pid] = append(found, children[p.pid]...), p.started
		if !p.dead {
			pids = append(pids, p.pid)
		}
	}
	return pids
}
