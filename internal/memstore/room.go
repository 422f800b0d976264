package memstore

import (
	"context"
	"fmt"

	"github.com/mcptasks/mcptasks/driver"
)

// How far past its limits each kind of write may take the store. Output stops short of the
// rest, so that it never costs a task its result.
const (
	newRecords = 1
	moreOutput = 1.5
	otherWrite = 2
)

// makeRoom returns nil if the store and an owner may grow by some bytes, when their limits
// are multiplied by slack. First it drops what it must of the records that have expired, and
// of those that are kept past their retention: the owner's own if that is over its share, and
// then anyone's.
func (s *Store) makeRoom(owner *owner, growth int64, slack float64) error {
	share := s.maxBytes / 4
	s.dropSpare(owner.space, &owner.shelves, func() bool { return owner.name != "" && owner.bytes+growth > share })
	for _, space := range s.spaces {
		s.dropSpare(space, &space.all, func() bool { return s.bytes+growth > s.maxBytes })
	}
	if owner.name != "" && float64(owner.bytes+growth) > slack*float64(share) {
		return fmt.Errorf("%w: %d bytes per owner in the memory store", driver.ErrLimit, share)
	}
	if float64(s.bytes+growth) > slack*float64(s.maxBytes) {
		return fmt.Errorf("%w: %d bytes in the memory store", driver.ErrLimit, s.maxBytes)
	}
	return nil
}

// makeRoomIn is makeRoom for a record that is there, and may itself be dropped.
func (s *Store) makeRoomIn(r *record, growth int64, slack float64) error {
	err := s.makeRoom(r.owner, growth, slack)
	if r.owner.space.byID.get(r.id) == nil {
		return driver.ErrNotFound
	}
	return err
}

func (s *Store) dropSpare(space *space, from *shelves, tooFull func() bool) {
	for _, index := range []*timeIndex{&space.expiries, &from.spare} {
		for tooFull() && index.reached(s.now()) {
			s.remove(index.first())
		}
	}
}

// Purge implements [driver.Store].
func (s *Store) Purge(_ context.Context, limit int) (purged int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, space := range s.spaces {
		for ; purged < limit && space.expiries.reached(s.now()); purged++ {
			s.remove(space.expiries.first())
		}
	}
	return purged, nil
}

// Erase implements [driver.Store].
func (s *Store) Erase(_ context.Context, namespace string, ids []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	space := s.space(namespace)
	for _, id := range ids {
		if r := space.byID.get(id); r != nil && r.phase == driver.PhaseEnded {
			s.remove(r)
		}
	}
	return nil
}

func (s *Store) remove(r *record) {
	s.bytes -= r.size()
	r.owner.space.remove(r)
}

// rewrite lets change alter a record, and keeps the indexes and the counts of bytes in step.
func (s *Store) rewrite(r *record, change func()) {
	space, phase, place, size := r.owner.space, r.phase, r.place(), r.size()
	space.unfile(r)
	change()
	space.file(r)
	space.movePlace(r, place, r.place())
	s.bytes += r.size() - size
	if phase != driver.PhaseEnded && r.phase == driver.PhaseEnded {
		space.countEnding(r)
	}
}
