package storetest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/memstore"
)

// A report takes the place of a test, and keeps its failures instead of failing.
type report struct {
	testing.TB
	mu       sync.Mutex
	failures strings.Builder
	cleanups []func()
}

func (r *report) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(&r.failures, format, args...)
}

func (r *report) FailNow()         { runtime.Goexit() }
func (r *report) Skip(...any)      { runtime.Goexit() }
func (r *report) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// failuresOf runs every rule on a wrapped memory store, with a clock that skips the waits.
func failuresOf(t *testing.T, wrap func(driver.Store) driver.Store) (failures string) {
	synctest.Test(t, func(t *testing.T) {
		apart := func(f func()) {
			var wg sync.WaitGroup
			wg.Go(f)
			wg.Wait()
		}
		for _, rule := range rules {
			r, store := &report{TB: t}, wrap(memstore.New(1<<30, time.Now))
			apart(func() { rule.check(suite{TB: r, a: store, b: store}) })
			for _, cleanup := range r.cleanups {
				apart(cleanup)
			}
			failures += r.failures.String()
		}
	})
	return failures
}

func TestAStoreWithAQueuePasses(t *testing.T) {
	assert.Empty(t, failuresOf(t, func(s driver.Store) driver.Store { return &queue{Store: s} }))
}

func TestEachFaultIsCaughtAndNamed(t *testing.T) {
	for fault, rule := range map[fault]string{
		hidesDueEnded:     "DueEnded must select the ended records whose DueAt has come",
		ignoresWithin:     "Within must add those that are due soon",
		ignoresShortID:    "ShortID must select the IDs that begin with exactly its bytes",
		freesPlaceAtEnd:   "the place of a record that is ended must count",
		ignoresPlaces:     "exactly as many places as there are must be taken",
		ignoresOwnerLimit: "owners at the limit or above it must be passed over",
		appendsByUpdate:   "AppendJournal must change nothing in the record",
		trimsNoOutput:     "must delete just the chunks that end at or before it",
		watchesNoDueAt:    "a Change must have every field of its record",
		keepsNotes:        "a note must be kept for its latest ttl",
		erasesNothing:     "Get of a record that has been erased",
	} {
		t.Run(string(fault), func(t *testing.T) {
			assert.Contains(t, failuresOf(t, func(s driver.Store) driver.Store { return broken{s, fault} }), rule)
		})
	}
	for fault, rule := range map[fault]string{
		offersOldestFirst: "must not wait behind another owner's backlog",
		offersOnce:        "a record that was declined must be offered again",
		offersAnyTool:     "Dispatch must offer only records whose tool the worker has",
	} {
		t.Run(string(fault), func(t *testing.T) {
			require.Contains(t, failuresOf(t, func(s driver.Store) driver.Store { return &queue{Store: s, fault: fault} }), rule)
		})
	}
}

type fault string

const (
	hidesDueEnded     fault = "never finds an end function that is due"
	ignoresWithin     fault = "ignores Within"
	ignoresShortID    fault = "ignores ShortID"
	freesPlaceAtEnd   fault = "frees a place when its record ends"
	ignoresPlaces     fault = "ignores Places"
	ignoresOwnerLimit fault = "serves owners at their limit"
	appendsByUpdate   fault = "appends to the journal by an Update"
	trimsNoOutput     fault = "ignores KeepFrom"
	watchesNoDueAt    fault = "reports changes without DueAt"
	keepsNotes        fault = "keeps announcements too long"
	erasesNothing     fault = "erases nothing"
	offersOldestFirst fault = "offers the oldest record of any owner"
	offersOnce        fault = "offers a record only once"
	offersAnyTool     fault = "offers records of any tool"
)

// A broken store has one fault.
type broken struct {
	driver.Store
	fault fault
}

func (b broken) Find(ctx context.Context, q driver.Query) ([]driver.Record, error) {
	switch {
	case b.fault == hidesDueEnded && q.Due == driver.DueEnded:
		return nil, nil
	case b.fault == ignoresWithin:
		q.Within = 0
	case b.fault == ignoresShortID:
		q.ShortID = ""
	}
	return b.Store.Find(ctx, q)
}

func (b broken) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	return b.Store.Update(ctx, namespace, id, func(e *driver.Edit) error {
		err := edit(e)
		if b.fault == freesPlaceAtEnd && e.Record.Phase == driver.PhaseEnded {
			e.Record.Place = driver.PlaceNone
		}
		if b.fault == ignoresPlaces {
			e.Places = driver.Quota{}
		}
		return err
	})
}

func (b broken) NextInLine(ctx context.Context, namespace, tool string, perOwner int) (string, error) {
	if b.fault == ignoresOwnerLimit {
		perOwner++
	}
	return b.Store.NextInLine(ctx, namespace, tool, perOwner)
}

func (b broken) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	err := b.Store.AppendJournal(ctx, namespace, id, epoch, entry)
	if err == nil && b.fault == appendsByUpdate {
		_, err = b.Update(ctx, namespace, id, func(*driver.Edit) error { return nil })
	}
	return err
}

func (b broken) AppendOutput(ctx context.Context, namespace string, chunks []driver.NewChunk) error {
	if b.fault == trimsNoOutput {
		chunks[0].KeepFrom = 0
	}
	return b.Store.AppendOutput(ctx, namespace, chunks)
}

func (b broken) Watch(ctx context.Context, namespace string, changed func(driver.Change)) error {
	return b.Store.Watch(ctx, namespace, func(c driver.Change) {
		if b.fault == watchesNoDueAt {
			c.DueAt = time.Time{}
		}
		changed(c)
	})
}

func (b broken) Announce(ctx context.Context, namespace string, p driver.Process, ttl time.Duration) error {
	if b.fault == keepsNotes {
		ttl *= 100
	}
	return b.Store.Announce(ctx, namespace, p, ttl)
}

func (b broken) Erase(ctx context.Context, namespace string, ids []string) error {
	if b.fault == erasesNothing {
		return nil
	}
	return b.Store.Erase(ctx, namespace, ids)
}

// A queue adds the simplest Dispatch that keeps the contract, unless it has a fault.
type queue struct {
	driver.Store
	fault fault

	mu sync.Mutex
	// ready has the queued records that no worker is running, in the order queued.
	ready     []driver.Record
	lastOwner string
}

func (q *queue) note(rec driver.Record, err error) (driver.Record, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil && rec.Phase == driver.PhaseQueued && !slices.Contains(idsOf(q.ready...), rec.ID) {
		q.ready = append(q.ready, rec)
	}
	return rec, err
}

func (q *queue) Create(ctx context.Context, rec driver.Record, journal [][]byte, quota driver.Quota) (driver.Record, error) {
	return q.note(q.Store.Create(ctx, rec, journal, quota))
}

func (q *queue) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	return q.note(q.Store.Update(ctx, namespace, id, edit))
}

func (q *queue) pop(w driver.Worker) (driver.Record, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, fair := range []bool{q.fault != offersOldestFirst, false} {
		for i, rec := range q.ready {
			runnable := rec.Namespace == w.Namespace && (slices.Contains(w.Tools(), rec.Tool) || q.fault == offersAnyTool)
			if runnable && (!fair || rec.Owner != q.lastOwner) {
				q.ready, q.lastOwner = slices.Delete(q.ready, i, i+1), rec.Owner
				return rec, nil
			}
		}
	}
	return driver.Record{}, errors.New("nothing is ready")
}

func (q *queue) Dispatch(ctx context.Context, w driver.Worker) error {
	var wg sync.WaitGroup
	for range w.Concurrency {
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if rec, err := q.pop(w); err == nil && !w.Run(rec.ID) && q.fault != offersOnce {
					_, _ = q.note(rec, nil)
				}
			}
		})
	}
	wg.Wait()
	return ctx.Err()
}
