package mcptasks

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/mcptasks/mcptasks/internal/async"
)

// A line is the order in which queued tasks get their turn: owners take turns, and one
// owner's tasks go oldest first. A tool with a limit has turns of its own for its places,
// which the line counts. The queue's lock guards it.
type line struct {
	tasks map[string]*queued
	// places holds the tools that this process has, each with its limit.
	places map[string]Quota
	// tools has a part of the line for each tool with a limit or that this process lacks,
	// and one, named anyTool, for all the rest.
	tools    turns[toolLine]
	sleepers taskHeap
}

// A queued is all that is kept in memory of a parked task, so it is small.
type queued struct {
	id, tool, owner  string
	created, version int64
	// at orders it in its heap: when it wakes or when it was created, in microseconds.
	at       int64
	index    int
	state    queuedState
	refusals uint8
}

type queuedState uint8

const (
	asleep queuedState = iota
	ready
	offered
	holding // a place; only tasks of a tool with a limit are kept so
)

type toolLine struct {
	owners turns[ownerLine]
	taken  int // places, by tasks that are offered or holding
	// claiming is set while a task is offered, if the tool has a limit, so that
	// places are taken in order. resume is when to offer one after a refusal.
	claiming bool
	resume   time.Time
}

type ownerLine struct {
	ready taskHeap
	taken int
}

const anyTool = ""

func (l *line) partFor(task *queued) *toolLine {
	if places, known := l.places[task.tool]; known && places == (Quota{}) {
		return l.tools.get(anyTool)
	}
	return l.tools.get(task.tool)
}

// setPlaces says which tools this process has, and moves their tasks to the right parts.
func (l *line) setPlaces(places map[string]Quota) {
	if maps.Equal(l.places, places) {
		return
	}
	awake := slices.DeleteFunc(slices.Collect(maps.Values(l.tasks)), func(task *queued) bool { return task.state == asleep })
	for _, task := range awake {
		l.exit(task)
	}
	l.places = places
	for _, task := range awake {
		l.enter(task, task.state)
	}
}

func (l *line) limited(tool string) bool { return l.places[tool] != Quota{} }

// add puts a task in line as the store has it, in place of what was known.
func (l *line) add(rec *Record) {
	if known := l.tasks[rec.ID]; known != nil {
		l.remove(known)
	}
	task := &queued{
		id: strings.Clone(rec.ID), tool: unique.Make(rec.Tool).Value(), owner: unique.Make(rec.Owner).Value(),
		created: rec.CreatedAt.UnixMicro(), version: rec.Version,
	}
	switch {
	case rec.Phase == PhaseHeld && l.limited(rec.Tool):
		l.enter(task, holding)
	case rec.Phase != PhaseQueued:
		return
	case rec.Marks.WakeAt.IsZero():
		l.enter(task, ready)
	default:
		task.at = rec.Marks.WakeAt.UnixMicro()
		l.enter(task, asleep)
	}
	l.tasks[task.id] = task
}

// leave notes that a task is not queued, and reports whether that may let another start.
func (l *line) leave(task *queued, stamp Stamp) bool {
	was := task.state
	if stamp.Phase != PhaseHeld || !l.limited(task.tool) {
		l.remove(task)
		return l.limited(task.tool)
	}
	l.exit(task)
	l.enter(task, holding)
	task.version = stamp.Version
	return was != holding
}

func (l *line) remove(task *queued) {
	l.exit(task)
	delete(l.tasks, task.id)
}

// putOff takes back a task that could not be claimed. Under a limit it keeps its place in line.
func (l *line) putOff(task *queued) {
	l.exit(task)
	again := time.Now().Add(async.Backoff(int(task.refusals)))
	task.refusals = min(task.refusals+1, 10)
	if l.limited(task.tool) {
		l.partFor(task).resume = again
		l.enter(task, ready)
	} else {
		task.at = again.UnixMicro()
		l.enter(task, asleep)
	}
}

func (l *line) enter(task *queued, state queuedState) {
	task.state = state
	switch state {
	case asleep:
		heap.Push(&l.sleepers, task)
	case ready:
		task.at = task.created
		heap.Push(&l.partFor(task).owners.get(task.owner).ready, task)
	default:
		l.count(task, 1)
	}
}

func (l *line) exit(task *queued) {
	switch task.state {
	case asleep:
		heap.Remove(&l.sleepers, task.index)
	case ready:
		heap.Remove(&l.partFor(task).owners.get(task.owner).ready, task.index)
	default:
		l.count(task, -1)
	}
}

func (l *line) count(task *queued, n int) {
	tool := l.partFor(task)
	tool.taken += n
	tool.owners.get(task.owner).taken += n
	if task.state == offered {
		tool.claiming = n > 0
	}
}

// wake readies the tasks whose time has come, and returns how long the line may rest.
func (l *line) wake(now time.Time, longest time.Duration) time.Duration {
	for len(l.sleepers) > 0 && l.sleepers[0].at <= now.UnixMicro() {
		l.enter(heap.Pop(&l.sleepers).(*queued), ready)
	}
	until := now.Add(longest)
	if len(l.sleepers) > 0 {
		until = earliest(until, time.UnixMicro(l.sleepers[0].at))
	}
	for _, tool := range l.tools.byName {
		if tool.resume.After(now) {
			until = earliest(until, tool.resume)
		}
	}
	return until.Sub(now)
}

// next returns the task whose turn it is, now offered, or nil.
func (l *line) next(now time.Time) (task *queued) {
	l.wake(now, 0)
	l.tools.next(func(name string, tool *toolLine) (served, idle bool) {
		places, known := l.places[name]
		limited := places != Quota{}
		if (known || name == anyTool) && !tool.resume.After(now) && (!limited || !tool.claiming && tool.taken < places.Total) {
			tool.owners.next(func(owner string, mine *ownerLine) (served, idle bool) {
				if len(mine.ready) > 0 && (!limited || owner == "" || mine.taken < places.PerOwner) {
					task = mine.ready[0]
				}
				return task != nil, len(mine.ready) == 0 && mine.taken == 0
			})
		}
		return task != nil, len(tool.owners.byName) == 0
	})
	if task != nil {
		l.exit(task)
		l.enter(task, offered)
	}
	return task
}

// turns lets some named parties take turns. A newcomer goes before those that have had
// theirs in this round, and nobody gets a second by leaving and coming back.
type turns[T any] struct {
	byName          map[string]*T
	waiting, served []string
}

func (t *turns[T]) get(name string) *T {
	if t.byName[name] == nil {
		put(&t.byName, name, new(T))
		t.waiting = append(t.waiting, name)
	}
	return t.byName[name]
}

// next offers the turn to each party in order, until one takes it. One that is idle is forgotten.
func (t *turns[T]) next(offer func(name string, party *T) (served, idle bool)) {
	for i, rounds := 0, 1; i < len(t.waiting) || rounds > 0; {
		if i == len(t.waiting) {
			t.waiting, t.served, rounds = append(t.waiting, t.served...), nil, 0
			continue
		}
		name := t.waiting[i]
		served, idle := offer(name, t.byName[name])
		if !served && !idle {
			i++
			continue
		}
		copy(t.waiting[1:], t.waiting[:i]) // those passed over are few, and the rest may be many
		t.waiting = t.waiting[1:]
		if served {
			t.served = append(t.served, name)
			return
		}
		delete(t.byName, name)
	}
}

// A taskHeap orders tasks by at, for package heap.
type taskHeap []*queued

func (h *taskHeap) Len() int { return len(*h) }

func (h *taskHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.id, b.id)) < 0
}

func (h *taskHeap) Swap(i, j int) {
	(*h)[i], (*h)[j] = (*h)[j], (*h)[i]
	(*h)[i].index, (*h)[j].index = i, j
}

func (h *taskHeap) Push(task any) {
	task.(*queued).index = len(*h)
	*h = append(*h, task.(*queued))
}

func (h *taskHeap) Pop() any {
	last := len(*h) - 1
	task := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return task
}
