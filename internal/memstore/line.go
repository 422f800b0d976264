package memstore

import (
	"cmp"
	"slices"

	"github.com/mcptasks/mcptasks/driver"
)

// A line knows who wants and who has the places of one tool. A nil line is empty.
type line struct {
	owners map[string]*lineOwner
	// waiting has the owners that want a place, in the order in which they are to be served.
	waiting []*lineOwner
	taken   int
	turns   int64
}

type lineOwner struct {
	wanting timeIndex
	taken   int
	turn    int64
}

func (a *lineOwner) compare(b *lineOwner) int {
	return cmp.Or(cmp.Compare(a.taken, b.taken), cmp.Compare(a.turn, b.turn))
}

func (l *line) move(r *record, from, to driver.Place) {
	o := cmp.Or(l.owners[r.owner.name], &lineOwner{})
	if i, found := slices.BinarySearchFunc(l.waiting, o, (*lineOwner).compare); found {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	if to == driver.PlaceTaken || to == driver.PlaceWanted && o.wanting.len == 0 {
		l.turns++
		o.turn = l.turns
	}
	l.count(o, r, from, -1, (*timeIndex).remove)
	l.count(o, r, to, 1, (*timeIndex).insert)
	if o.wanting.len > 0 {
		i, _ := slices.BinarySearchFunc(l.waiting, o, (*lineOwner).compare)
		l.waiting = slices.Insert(l.waiting, i, o)
	}
	l.owners[r.owner.name] = o
	if o.wanting.len+o.taken == 0 {
		delete(l.owners, r.owner.name)
	}
}

func (l *line) count(o *lineOwner, r *record, place driver.Place, sign int, change func(*timeIndex, timeEntry)) {
	switch place {
	case driver.PlaceWanted:
		change(&o.wanting, timeEntry{r.createdAt, r})
	case driver.PlaceTaken:
		o.taken += sign
		l.taken += sign
	}
}

func (l *line) check(places driver.Quota, owner string) error {
	if l == nil {
		return places.Check(owner, 0, 0)
	}
	return places.Check(owner, l.taken, cmp.Or(l.owners[owner], &lineOwner{}).taken)
}

func (l *line) next(perOwner int) string {
	if l == nil || len(l.waiting) == 0 {
		return ""
	}
	first := l.waiting[0]
	if first.taken >= perOwner { // so has every other, and only the empty owner is exempt
		first = l.owners[""]
	}
	if first == nil || first.wanting.len == 0 {
		return ""
	}
	return first.wanting.first().id
}
