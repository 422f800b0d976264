package repo

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/task"
)

// PageBytes is how much of a journal is read at a time.
const PageBytes = 256 << 10

// Append adds an entry to the journal of a task that is held at an epoch, or returns [driver.ErrNotHeld].
func (r *Repo) Append(ctx context.Context, id string, epoch int64, entry []byte) error {
	sealed := r.vault.seal(r.Namespace, id, "journal", entry)
	return r.do(ctx, "record a step", Timeout, func(ctx context.Context) error {
		return r.store.AppendJournal(ctx, r.Namespace, id, epoch, sealed)
	})
}

// A Page is some entries of a journal.
type Page struct {
	Entries []task.Entry
	Bytes   int
	More    bool
}

// Journal reads about maxBytes of a journal, without its first skip entries. An entry may
// repeat an earlier one; see [task.Entry.Key].
func (r *Repo) Journal(ctx context.Context, id string, skip, maxBytes int, timeout time.Duration) (page Page, err error) {
	raw, err := callStore(ctx, r, "read a journal", timeout, func(ctx context.Context) (raw [][]byte, err error) {
		raw, page.More, err = r.store.Journal(ctx, r.Namespace, id, skip, maxBytes)
		return raw, err
	})
	page.Entries = make([]task.Entry, len(raw))
	for i, data := range raw {
		if data, err = r.vault.open(r.Namespace, id, "journal", data); err != nil {
			return Page{}, r.LogAndMask(ctx, "read a journal", err)
		}
		if json.Unmarshal(data, &page.Entries[i]) != nil {
			return Page{}, exact.Permanent(fmt.Errorf("entry %d of its journal cannot be read", skip+i))
		}
		page.Bytes += len(data)
	}
	return page, err
}

// ReadJournal calls each for every entry of a journal, in order and without repeats.
func (r *Repo) ReadJournal(ctx context.Context, id string, each func(*task.Entry)) error {
	seen := map[string]bool{}
	for read := 0; ; {
		page, err := r.Journal(ctx, id, read, PageBytes, time.Minute)
		if err != nil {
			return err
		}
		for i := range page.Entries {
			if e := &page.Entries[i]; e.Key() == "" || !seen[e.Key()] {
				seen[e.Key()] = true
				each(e)
			}
		}
		read += len(page.Entries)
		if !page.More {
			return nil
		}
	}
}
