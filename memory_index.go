package mcptasks

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"sort"
	"time"
)

// An idIndex finds records by ID. Its map holds no pointer, so the garbage
// collector skips it and meets the records in about the order they were made. In
// a map's random order, a million records take it four times as long.
type idIndex struct {
	slots   map[idHash]int
	records []*memoryRecord
	free    []int
}

// An idHash is long enough that no two IDs share one.
type idHash [2]uint64

var idSeeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hashID(id string) idHash {
	return idHash{maphash.String(idSeeds[0], id), maphash.String(idSeeds[1], id)}
}

// get returns nil if there is no such record.
func (x *idIndex) get(id string) *memoryRecord {
	if slot, ok := x.slots[hashID(id)]; ok && x.records[slot].ID == id {
		return x.records[slot]
	}
	return nil
}

func (x *idIndex) insert(r *memoryRecord) {
	slot := len(x.records)
	if last := len(x.free) - 1; last >= 0 {
		slot, x.free = x.free[last], x.free[:last]
		x.records[slot] = r
	} else {
		x.records = append(x.records, r)
	}
	if x.slots == nil {
		x.slots = map[idHash]int{}
	}
	x.slots[hashID(r.ID)] = slot
}

func (x *idIndex) remove(r *memoryRecord) {
	hash := hashID(r.ID)
	slot := x.slots[hash]
	delete(x.slots, hash)
	x.records[slot], x.free = nil, append(x.free, slot)
}

// indexBlock bounds what an insertion or removal has to move.
const indexBlock = 256

// A recordIndex is a set of records in listing order, kept as sorted blocks.
type recordIndex struct {
	blocks [][]*memoryRecord // none is empty
	len    int
}

func (r *memoryRecord) compare(created time.Time, id string) int {
	if order := r.CreatedAt.Compare(created); order != 0 {
		return order
	}
	return cmp.Compare(r.ID, id)
}

// seek returns the place of a key in an index that is not empty.
func (x *recordIndex) seek(created time.Time, id string) (block, offset int, found bool) {
	block = sort.Search(len(x.blocks)-1, func(i int) bool { return x.blocks[i+1][0].compare(created, id) > 0 })
	offset, found = slices.BinarySearchFunc(x.blocks[block], id, func(r *memoryRecord, id string) int {
		return r.compare(created, id)
	})
	return block, offset, found
}

func (x *recordIndex) insert(r *memoryRecord) {
	if x.len++; x.len == 1 {
		x.blocks = [][]*memoryRecord{{r}}
		return
	}
	b, i, _ := x.seek(r.CreatedAt, r.ID)
	block := slices.Insert(x.blocks[b], i, r)
	x.blocks[b] = block
	if len(block) == 2*indexBlock {
		x.blocks[b] = slices.Clone(block[:indexBlock])
		x.blocks = slices.Insert(x.blocks, b+1, slices.Clone(block[indexBlock:]))
	}
}

// remove reports whether r was there.
func (x *recordIndex) remove(r *memoryRecord) bool {
	if x.len == 0 {
		return false
	}
	b, i, found := x.seek(r.CreatedAt, r.ID)
	if !found {
		return false
	}
	x.len--
	if x.blocks[b] = slices.Delete(x.blocks[b], i, i+1); len(x.blocks[b]) == 0 {
		x.blocks = slices.Delete(x.blocks, b, b+1)
	}
	return true
}

// after yields the records that sort after a key.
func (x *recordIndex) after(created time.Time, id string) iter.Seq[*memoryRecord] {
	return func(yield func(*memoryRecord) bool) {
		if x.len == 0 {
			return
		}
		b, i, found := x.seek(created, id)
		if found {
			i++
		}
		for _, block := range x.blocks[b:] {
			for _, r := range block[i:] {
				if !yield(r) {
					return
				}
			}
			i = 0
		}
	}
}

// An expiryHeap orders ended records by DueAt, for package heap.
type expiryHeap []*memoryRecord

func (h *expiryHeap) Len() int           { return len(*h) }
func (h *expiryHeap) Less(i, j int) bool { return (*h)[i].DueAt.Before((*h)[j].DueAt) }
func (h *expiryHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *expiryHeap) Push(r any)         { *h = append(*h, r.(*memoryRecord)) }

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	if *h = slices.Delete(*h, last, last+1); last == 0 {
		*h = nil
	}
	return r
}
