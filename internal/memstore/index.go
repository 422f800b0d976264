package memstore

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"
	"time"
)

// indexBlock bounds what an insertion or removal has to move.
const indexBlock = 256

// A timeIndex is a set of records in the order of one of their
// times, and then of ID. It is kept as sorted blocks, under the store's lock.
type timeIndex struct {
	blocks [][]timeEntry // none is empty
	len    int
}

// A timeEntry is a record and the time under which it is filed, in microseconds.
type timeEntry struct {
	at     int64
	record *record
}

func (e timeEntry) compare(other timeEntry) int {
	if e.at != other.at {
		return cmp.Compare(e.at, other.at)
	}
	return cmp.Compare(e.record.id, other.record.id)
}

// seek returns the place of an entry in an index that is not empty.
func (x *timeIndex) seek(e timeEntry) (block, offset int, found bool) {
	block = sort.Search(len(x.blocks)-1, func(i int) bool { return x.blocks[i+1][0].compare(e) > 0 })
	offset, found = slices.BinarySearchFunc(x.blocks[block], e, timeEntry.compare)
	return block, offset, found
}

func (x *timeIndex) insert(e timeEntry) {
	x.len++
	if x.len == 1 {
		x.blocks = [][]timeEntry{{e}}
		return
	}
	b, i, _ := x.seek(e)
	block := slices.Insert(x.blocks[b], i, e)
	x.blocks[b] = block
	if len(block) == 2*indexBlock {
		x.blocks[b] = slices.Clone(block[:indexBlock])
		x.blocks = slices.Insert(x.blocks, b+1, slices.Clone(block[indexBlock:]))
	}
}

// remove takes out an entry that is there.
func (x *timeIndex) remove(e timeEntry) {
	b, i, _ := x.seek(e)
	x.len--
	x.blocks[b] = slices.Delete(x.blocks[b], i, i+1)
	if len(x.blocks[b]) == 0 {
		x.blocks = slices.Delete(x.blocks, b, b+1)
	}
}

// first returns the earliest record of an index that is not empty.
func (x *timeIndex) first() *record { return x.blocks[0][0].record }

// reached reports whether the time of any record has come.
func (x *timeIndex) reached(now time.Time) bool {
	return x.len > 0 && x.blocks[0][0].at <= now.UnixMicro()
}

// after yields the entries that follow one, which need not be there.
func (x *timeIndex) after(e timeEntry) iter.Seq[timeEntry] {
	return func(yield func(timeEntry) bool) {
		if x.len == 0 {
			return
		}
		b, i, found := x.seek(e)
		if found {
			i++
		}
		for _, block := range x.blocks[b:] {
			for _, next := range block[i:] {
				if !yield(next) {
					return
				}
			}
			i = 0
		}
	}
}

// before yields the entries that precede one, nearest first.
func (x *timeIndex) before(e timeEntry) iter.Seq[timeEntry] {
	return func(yield func(timeEntry) bool) {
		if x.len == 0 {
			return
		}
		last, i, _ := x.seek(e)
		for b, block := range slices.Backward(x.blocks[:last+1]) {
			if b == last {
				block = block[:i]
			}
			for _, next := range slices.Backward(block) {
				if !yield(next) {
					return
				}
			}
		}
	}
}

// until yields the records whose time has been reached, earliest first.
func (x *timeIndex) until(now time.Time) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for e := range x.after(timeEntry{at: math.MinInt64}) {
			if e.at > now.UnixMicro() || !yield(e.record) {
				return
			}
		}
	}
}
