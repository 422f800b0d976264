package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Deleted bytes outlive a DELETE in four places. The writer's secure_delete zeroes
// the first, which is the space that they took, and Erase sees to the rest: the
// gaps of pages that they were moved out of, whatever was freed by a release
// without secure_delete, and the log.

const (
	// scrubBatch is how many pages are rewritten before other writes get a turn.
	scrubBatch = 256

	erasable = `FROM tasks INDEXED BY tasks_by_id
		WHERE id IN (SELECT value FROM json_each(?)) AND namespace = ? AND phase = 'ended'`
)

// Erase implements [mcptasks.Catalog]. Once it returns nil, no version of the
// tasks or of their journals is left in the file or its log. After an error, call
// it again, even if the tasks have gone.
//
// Each call reads the whole file, so give it many IDs at once. If a release that is
// no Catalog has written since the last call, it also rebuilds the file, and other
// writes wait for that. It fails while a long read, such as a backup, is going on.
func (s *Store) Erase(ctx context.Context, namespace string, ids []string) error {
	for batch := range slices.Chunk(ids, purgeBatch) {
		list := jsonList(batch)
		for more := true; more; {
			n, err := submit(ctx, s.writer, "erase", func(tx transaction) (int, error) { return tx.erase(namespace, list) })
			if err != nil {
				return err
			}
			more = n > 0 && n < len(batch)
		}
	}
	return s.scrubs.share(ctx, func() error {
		if err := s.scrub(ctx); err != nil {
			return err
		}
		return s.emptyLog(ctx)
	})
}

// scrubs lets one scrub serve all the calls that were waiting when it began.
type scrubs struct {
	turn chan struct{}
	// asked counts the calls, and served, which turn guards, those that need no more.
	asked  atomic.Int64
	served int64
}

func (s *scrubs) share(ctx context.Context, scrub func() error) error {
	mine := s.asked.Add(1)
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return wrap("erase", ctx.Err())
	}
	if s.served >= mine {
		return nil
	}
	waiting := s.asked.Load()
	if err := scrub(); err != nil {
		return err
	}
	s.served = waiting
	return nil
}

func (tx transaction) erase(namespace, ids string) (int, error) {
	n, err := tx.remove(erasable, ids, namespace)
	if err != nil {
		return 0, err
	}
	// A watcher that has yet to read such a change gets the zero stamp.
	return n, tx.run(`UPDATE changes SET id = '', phase = '', epoch = 0, version = 0
		WHERE namespace = ? AND id IN (SELECT value FROM json_each(?))
			AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = changes.id AND namespace = changes.namespace)`, namespace, ids)
}

// scrub removes from the file what belongs to no row.
func (s *Store) scrub(ctx context.Context) error {
	var litter int
	var unusual bool // then gap could mistake another page for one of a b-tree
	err := s.readers.one(ctx, []any{&litter, &unusual},
		"SELECT litter, auto_vacuum OR page_count >= 1 << 24 FROM housekeeping, pragma_auto_vacuum, pragma_page_count")
	if err != nil {
		return wrap("erase", err)
	}
	if litter > 0 || unusual {
		return s.writer.between(ctx, "erase", func() error { return s.writer.rebuild(litter) })
	}

	var number int64
	var page []byte
	var stale []int64
	err = s.readers.each(ctx, []any{&number, &page}, func() {
		if slices.ContainsFunc(gap(page), func(b byte) bool { return b != 0 }) {
			stale = append(stale, number)
		}
	}, "SELECT pgno, data FROM sqlite_dbpage")
	if err != nil {
		return wrap("erase", err)
	}
	for batch := range slices.Chunk(stale, scrubBatch) {
		if _, err := submit(ctx, s.writer, "erase", func(tx transaction) (struct{}, error) { return struct{}{}, tx.clearGaps(batch) }); err != nil {
			return err
		}
	}
	return nil
}

// clearGaps reads the pages again, since any of them may have changed.
func (tx transaction) clearGaps(numbers []int64) error {
	for _, number := range numbers {
		var page []byte
		if err := tx.scan([]any{&page}, "SELECT (SELECT data FROM sqlite_dbpage WHERE pgno = ?)", number); err != nil {
			return err
		}
		if len(gap(page)) == 0 {
			continue
		}
		clear(gap(page))
		if err := tx.run("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", page, number); err != nil {
			return err
		}
	}
	return nil
}

// gap returns the unallocated space of a b-tree page, between its cell pointers and
// its cells; see https://sqlite.org/fileformat2.html#b_tree_pages. Page 1 holds only
// the schema, and any other page begins with the zero byte of a page number.
func gap(page []byte) []byte {
	const interiorIndex, interiorTable, leafIndex, leafTable = 2, 5, 10, 13
	if len(page) == 0 {
		return nil
	}
	var header int
	switch page[0] {
	case interiorIndex, interiorTable:
		header = 12
	case leafIndex, leafTable:
		header = 8
	default:
		return nil
	}
	start := header + 2*int(binary.BigEndian.Uint16(page[3:]))
	end := int(binary.BigEndian.Uint16(page[5:]))
	if end == 0 { // stands for 65,536
		end = len(page)
	}
	if start > end || end > len(page) {
		return nil
	}
	return page[start:end]
}

// rebuild writes the file anew, which clears the litter counted so far.
func (w *writer) rebuild(litter int) error {
	if err := w.tx.run("PRAGMA temp_store = FILE"); err != nil { // the copy may not fit in memory
		return err
	}
	err := w.awaitTurn(func() error { _, err := w.tx.exec(w.life, "VACUUM"); return err })
	if err = errors.Join(err, w.tx.run("PRAGMA temp_store = MEMORY")); err != nil {
		return err
	}
	return w.awaitTurn(func() error { return w.tx.run("UPDATE housekeeping SET litter = 0 WHERE litter = ?", litter) })
}

// emptyLog waits for readers to leave the log, and lets other writes go on between tries.
func (s *Store) emptyLog(ctx context.Context) error {
	for start := time.Now(); ; {
		err := s.writer.between(ctx, "erase", func() error { return s.writer.checkpoint("TRUNCATE") })
		if !errors.Is(err, errLogInUse) {
			return err
		}
		if time.Since(start) > lockTimeout/2 {
			return fmt.Errorf("%w by a long read, such as a backup: the tasks are deleted, but their bytes remain", err)
		}
	}
}
