package memstore

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// endingsKept is how long a store remembers that a task ended.
const endingsKept = 24 * time.Hour

// A space holds one namespace, and keeps every way of finding a record in step with it.
type space struct {
	name   string
	byID   idMap
	byKey  map[string]*record
	owners map[string]*owner
	all    shelves
	// These three have the records that have such a time.
	dueUnfinished, dueEnded, expiries timeIndex
	// lines holds who wants and has each tool's places.
	lines map[string]*line
	// endings counts by the minute, in Unix seconds.
	endings   map[int64]map[label]int
	processes map[string]announcement
	watchers  []*func(driver.Change)
}

type announcement struct {
	driver.Process
	until time.Time
}

// An owner is one owner's part of a namespace. It lasts while it has records.
type owner struct {
	name  string
	space *space
	shelves
}

func newSpace(name string) *space {
	s := &space{name: name, lines: map[string]*line{}, endings: map[int64]map[label]int{}, processes: map[string]announcement{}}
	s.makeMaps()
	return s
}

func (s *space) makeMaps() {
	s.byID, s.byKey, s.owners = idMap{}, map[string]*record{}, map[string]*owner{}
}

func (s *space) find(id string, now time.Time) (*record, error) {
	if r := s.byID.get(id); r != nil && !r.expired(now) {
		return r, nil
	}
	return nil, driver.ErrNotFound
}

// owner returns an empty one for a stranger, which add makes known.
func (s *space) owner(name string) *owner {
	if known := s.owners[name]; known != nil {
		return known
	}
	return &owner{name: name, space: s}
}

func (s *space) add(r *record) {
	s.byID.add(r)
	s.owners[r.owner.name] = r.owner
	s.file(r)
	s.movePlace(r, driver.PlaceNone, r.place())
}

func (s *space) remove(r *record) {
	s.movePlace(r, r.place(), driver.PlaceNone)
	s.unfile(r)
	s.byID.remove(r)
	if len(r.owner.all) == 0 {
		delete(s.owners, r.owner.name)
	}
	if len(s.byID) == 0 { // a map never gives its buckets back
		s.makeMaps()
	}
}

// file enters a record under all that a write can change, and unfile undoes that.
func (s *space) file(r *record) {
	s.all.put(r)
	r.owner.put(r)
	s.indexTimes(r, (*timeIndex).insert)
	if key := r.rareFields().joinKey; key != "" {
		s.byKey[key] = r
	}
}

func (s *space) unfile(r *record) {
	s.all.take(r)
	r.owner.take(r)
	s.indexTimes(r, (*timeIndex).remove)
	if key := r.rareFields().joinKey; s.byKey[key] == r { // the key of an expired record may have passed on
		delete(s.byKey, key)
	}
}

// indexTimes applies a change to each index of times in which r belongs.
func (s *space) indexTimes(r *record, change func(*timeIndex, timeEntry)) {
	if r.dueAt != 0 && r.phase == driver.PhaseEnded {
		change(&s.dueEnded, timeEntry{r.dueAt, r})
	} else if r.dueAt != 0 {
		change(&s.dueUnfinished, timeEntry{r.dueAt, r})
	}
	if r.expiresAt != 0 {
		change(&s.expiries, timeEntry{r.expiresAt, r})
	}
}

func (s *space) movePlace(r *record, from, to driver.Place) {
	if from == to {
		return
	}
	if s.lines[r.tool] == nil {
		s.lines[r.tool] = &line{owners: map[string]*lineOwner{}}
	}
	l := s.lines[r.tool]
	l.move(r, from, to)
	if len(l.owners) == 0 {
		delete(s.lines, r.tool)
	}
}

func (s *space) countEnding(r *record) {
	ended := time.UnixMicro(r.updatedAt)
	minute := ended.Truncate(time.Minute).Unix()
	if s.endings[minute] == nil {
		oldest := ended.Add(-endingsKept).Unix()
		maps.DeleteFunc(s.endings, func(minute int64, _ map[label]int) bool { return minute < oldest })
		s.endings[minute] = map[label]int{}
	}
	s.endings[minute][r.label()]++
}

func (s *space) tell(change driver.Change) {
	for _, changed := range s.watchers {
		(*changed)(change)
	}
}

// shelves holds the records of a namespace or of an owner, on one shelf for each tool and
// stage. A search reads only the shelves that it asks for, and a count only their lengths.
type shelves struct {
	all []shelf // in the order of their labels; none is empty
	// spare has the ended records that are kept past their retention, by when that ends.
	spare      timeIndex
	unfinished int
	bytes      int64
}

// A shelf has the records with one label, by CreatedAt.
type shelf struct {
	label
	timeIndex
}

type label struct {
	tool  string
	stage driver.Stage
}

func (c *shelves) seek(l label) (i int, found bool) {
	return slices.BinarySearchFunc(c.all, l, func(s shelf, l label) int {
		return cmp.Or(cmp.Compare(s.tool, l.tool), cmp.Compare(s.stage, l.stage))
	})
}

func (c *shelves) put(r *record) {
	i, found := c.seek(r.label())
	if !found {
		c.all = slices.Insert(c.all, i, shelf{label: r.label()})
	}
	c.all[i].insert(timeEntry{r.createdAt, r})
	c.count(r, 1, (*timeIndex).insert)
}

func (c *shelves) take(r *record) {
	i, _ := c.seek(r.label())
	c.all[i].remove(timeEntry{r.createdAt, r})
	if c.all[i].len == 0 {
		c.all = slices.Delete(c.all, i, i+1)
	}
	c.count(r, -1, (*timeIndex).remove)
}

func (c *shelves) count(r *record, sign int, change func(*timeIndex, timeEntry)) {
	c.bytes += int64(sign) * r.size()
	if r.phase != driver.PhaseEnded {
		c.unfinished += sign
	}
	if from, ok := r.spareFrom(); ok {
		change(&c.spare, timeEntry{from, r})
	}
}
