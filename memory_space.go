package mcptasks

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// endingsKept is how long a [Catalog] remembers that a task ended.
const endingsKept = 24 * time.Hour

// A memorySpace holds one namespace of the memory store, under the store's lock,
// and keeps every way of finding a record in step with it.
type memorySpace struct {
	name   string
	byID   map[string]*memoryRecord
	byKey  map[string]*memoryRecord
	owners map[string]*memoryOwner
	all    bookcase
	// deadlines has the unfinished records by DueAt, and expiries the ended ones.
	// Those that are never due are in neither.
	deadlines, expiries timeIndex
	// owed has the ended records that are Owed, by WakeAt.
	owed timeIndex
	// endings counts by the minute, in Unix seconds.
	endings  map[int64]map[shelfLabel]int
	watchers []*func(Stamp)
}

// A memoryOwner is one owner's part of a namespace. It lasts while it has records.
type memoryOwner struct {
	name  string
	space *memorySpace
	bookcase
}

func newMemorySpace(name string) *memorySpace {
	s := &memorySpace{name: name, endings: map[int64]map[shelfLabel]int{}}
	s.makeMaps()
	return s
}

func (s *memorySpace) makeMaps() {
	s.byID, s.byKey, s.owners = map[string]*memoryRecord{}, map[string]*memoryRecord{}, map[string]*memoryOwner{}
}

// owner returns an empty one for a stranger, which add makes known.
func (s *memorySpace) owner(name string) *memoryOwner {
	if owner := s.owners[name]; owner != nil {
		return owner
	}
	return &memoryOwner{name: name, space: s}
}

func (s *memorySpace) add(r *memoryRecord) {
	s.byID[r.id], s.owners[r.owner.name] = r, r.owner
	s.file(r)
	if r.phase == PhaseEnded {
		s.countEnding(r)
	}
}

func (s *memorySpace) replace(r *memoryRecord, next memoryRecord) {
	ends := r.phase != PhaseEnded && next.phase == PhaseEnded
	s.unfile(r)
	*r = next
	s.file(r)
	if ends {
		s.countEnding(r)
	}
}

func (s *memorySpace) remove(r *memoryRecord) {
	s.unfile(r)
	delete(s.byID, r.id)
	if len(r.owner.shelves) == 0 {
		delete(s.owners, r.owner.name)
	}
	if len(s.byID) == 0 { // a map never gives its buckets back
		s.makeMaps()
	}
}

// file enters a record under all that an Update can change, and unfile undoes that.
func (s *memorySpace) file(r *memoryRecord) {
	label, marks := r.label(), r.marked()
	s.all.put(label, r)
	r.owner.put(label, r)
	s.indexTimes(r, (*timeIndex).insert)
	if marks.Key != "" {
		s.byKey[marks.Key] = r
	}
}

func (s *memorySpace) unfile(r *memoryRecord) {
	label, marks := r.label(), r.marked()
	s.all.take(label, r)
	r.owner.take(label, r)
	s.indexTimes(r, (*timeIndex).remove)
	if s.byKey[marks.Key] == r { // the key of an expired record may have passed on
		delete(s.byKey, marks.Key)
	}
}

// indexTimes applies a change to each index of times in which r belongs.
func (s *memorySpace) indexTimes(r *memoryRecord, change func(*timeIndex, timeEntry)) {
	switch {
	case r.dueAt.IsZero():
	case r.phase == PhaseEnded:
		change(&s.expiries, entryAt(r.dueAt, r))
	default:
		change(&s.deadlines, entryAt(r.dueAt, r))
	}
	if marks := r.marked(); marks.Owed && r.phase == PhaseEnded {
		change(&s.owed, entryAt(marks.WakeAt, r))
	}
}

func (s *memorySpace) setDue(r *memoryRecord, due time.Time) {
	s.indexTimes(r, (*timeIndex).remove)
	r.dueAt = due
	s.indexTimes(r, (*timeIndex).insert)
}

func (s *memorySpace) countEnding(r *memoryRecord) {
	minute := r.updatedAt.Truncate(time.Minute).Unix()
	if s.endings[minute] == nil {
		oldest := time.Now().Add(-endingsKept).Unix()
		maps.DeleteFunc(s.endings, func(minute int64, _ map[shelfLabel]int) bool { return minute < oldest })
		s.endings[minute] = map[shelfLabel]int{}
	}
	s.endings[minute][r.label()]++
}

func (s *memorySpace) announce(stamp Stamp) {
	for _, changed := range s.watchers {
		(*changed)(stamp)
	}
}

// A bookcase holds the records of a namespace or of an owner, on one shelf for each
// tool, phase and stage. A search reads only the shelves that it asks for, and a
// count only their lengths.
type bookcase struct {
	shelves []shelf // in the order of their labels; none is empty
	// spare has the ended records that are kept past their retention, by when that ends.
	spare      timeIndex
	unfinished int
	bytes      int64
}

// A shelf has the records with one label, by CreatedAt.
type shelf struct {
	shelfLabel
	timeIndex
}

type shelfLabel struct {
	tool  string
	phase Phase
	stage Stage
}

func (c *bookcase) seek(label shelfLabel) (i int, found bool) {
	return slices.BinarySearchFunc(c.shelves, label, func(s shelf, l shelfLabel) int {
		return cmp.Or(cmp.Compare(s.tool, l.tool), cmp.Compare(s.phase, l.phase), cmp.Compare(s.stage, l.stage))
	})
}

func (c *bookcase) put(label shelfLabel, r *memoryRecord) {
	i, found := c.seek(label)
	if !found {
		c.shelves = slices.Insert(c.shelves, i, shelf{shelfLabel: label})
	}
	c.shelves[i].insert(entryAt(r.createdAt, r))
	if from, ok := r.spareFrom(); ok {
		c.spare.insert(entryAt(from, r))
	}
	c.bytes += r.size()
	if r.phase != PhaseEnded {
		c.unfinished++
	}
}

func (c *bookcase) take(label shelfLabel, r *memoryRecord) {
	i, _ := c.seek(label)
	c.shelves[i].remove(entryAt(r.createdAt, r))
	if c.shelves[i].len == 0 {
		c.shelves = slices.Delete(c.shelves, i, i+1)
	}
	if from, ok := r.spareFrom(); ok {
		c.spare.remove(entryAt(from, r))
	}
	c.bytes -= r.size()
	if r.phase != PhaseEnded {
		c.unfinished--
	}
}

// held counts the records that take a place of a tool.
func (c *bookcase) held(tool string) (n int) {
	first, _ := c.seek(shelfLabel{tool: tool, phase: PhaseHeld})
	for _, s := range c.shelves[first:] {
		if s.tool != tool || s.phase != PhaseHeld {
			break
		}
		n += s.len
	}
	return n
}
