package queue

import (
	"slices"
	"sort"

	"github.com/mcptasks/mcptasks/internal/lazymap"
)

// A line is the order in which tasks are offered. Owners are served in rounds. A newcomer goes
// before those that have been served in this round, and nobody is served twice by leaving and coming back.
type line struct {
	// byOwner has a key for each owner in waiting or served.
	byOwner         map[string][]*entry
	waiting, served []string
}

func (l *line) add(e *entry) {
	tasks, known := l.byOwner[e.owner]
	if !known {
		l.waiting = append(l.waiting, e.owner)
	}
	behind := sort.Search(len(tasks), func(i int) bool { return tasks[i].since.After(e.since) })
	lazymap.Put(&l.byOwner, e.owner, slices.Insert(tasks, behind, e))
}

// next removes the task whose turn it is, or returns nil.
func (l *line) next() *entry {
	for len(l.waiting)+len(l.served) > 0 {
		if len(l.waiting) == 0 {
			l.waiting, l.served = l.served, nil
		}
		owner := l.waiting[0]
		l.waiting = l.waiting[1:]
		if tasks := l.byOwner[owner]; len(tasks) > 0 {
			l.byOwner[owner], l.served = tasks[1:], append(l.served, owner)
			return tasks[0]
		}
		delete(l.byOwner, owner)
	}
	return nil
}
