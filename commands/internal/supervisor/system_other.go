//go:build unix && !linux

package supervisor

import "time"

func prepare(int) {}

// awaitReadable only pauses, since package syscall has no select that is the same on these systems.
func awaitReadable(_ int, d time.Duration) { time.Sleep(min(d, 5*time.Millisecond)) }

// NewTree returns that of a child which has not been reaped.
func NewTree(leader, _ int) *Tree { return &Tree{leader: leader} }

// members knows only the command's process group.
func (t *Tree) members(bool) []int { return t.group() }
