package linear

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

// nonAtomic edits a copy that it read earlier, and so loses updates.
type nonAtomic struct{ mcptasks.Store }

func (s nonAtomic) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	rec, err := s.Get(ctx, namespace, id)
	if err != nil {
		return rec, err
	}
	time.Sleep(time.Millisecond)
	return s.Store.Update(ctx, namespace, id, func(e *driver.Edit) error {
		rec.Version, rec.Outcome = e.Record.Version, nil
		e.Record = rec
		return edit(e)
	})
}

// stale answers each Get with what the one before it read.
type stale struct {
	mcptasks.Store
	last *sync.Map
}

func (s stale) Get(ctx context.Context, namespace, id string) (driver.Record, error) {
	rec, err := s.Store.Get(ctx, namespace, id)
	if err != nil {
		return rec, err
	}
	if last, ok := s.last.Swap(id, rec); ok {
		return last.(driver.Record), nil
	}
	return rec, nil
}

// immortal never lets a record expire.
type immortal struct{ mcptasks.Store }

func (s immortal) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	return s.Store.Update(ctx, namespace, id, func(e *driver.Edit) error {
		defer func() { e.Record.ExpiresAt = time.Time{} }()
		return edit(e)
	})
}

func TestCatchesBrokenStores(t *testing.T) {
	memory := func() mcptasks.Store { return mcptasks.NewMemoryStore(1 << 30) }
	for name, store := range map[string]mcptasks.Store{
		"non-atomic": nonAtomic{memory()},
		"stale":      stale{memory(), new(sync.Map)},
		"immortal":   immortal{memory()},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(*seed, 0))
			only := startReplica(t, store, brief)
			for level, check := range map[string]func() error{
				"stores":   func() error { return raceStores(t.Context(), random, store, store) },
				"managers": func() error { return raceManagers(t.Context(), random, [2]replica{only, only}, brief) },
			} {
				var err error
				for round := 0; round < 4**rounds && err == nil; round++ {
					err = check()
				}
				require.ErrorIs(t, err, errNotLinearizable, level)
			}
		})
	}
}

// unfenced checks the holder, and appends a moment later.
type unfenced struct{ mcptasks.Store }

func (s unfenced) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	if rec, err := s.Get(ctx, namespace, id); err != nil || rec.Epoch != epoch {
		return driver.ErrNotHeld
	}
	time.Sleep(time.Millisecond)
	if err := s.Store.AppendJournal(ctx, namespace, id, epoch, entry); !errors.Is(err, driver.ErrNotHeld) {
		return err
	}
	return nil
}

// generous counts no places.
type generous struct{ mcptasks.Store }

func (s generous) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	return s.Store.Update(ctx, namespace, id, func(e *driver.Edit) error {
		defer func() { e.Places = driver.Quota{} }()
		return edit(e)
	})
}

// keyless joins nothing.
type keyless struct{ mcptasks.Store }

func (s keyless) Create(ctx context.Context, rec driver.Record, journal [][]byte, quota driver.Quota) (driver.Record, error) {
	rec.JoinKey = ""
	return s.Store.Create(ctx, rec, journal, quota)
}

func TestCatchesFaultsThatOnlyAStoreShows(t *testing.T) {
	memory := mcptasks.NewMemoryStore(1 << 30)
	for store, check := range map[driver.Store]func(context.Context, *rand.Rand, driver.Store, driver.Store) error{
		unfenced{memory}: raceStores, generous{memory}: raceForRoom, keyless{memory}: raceForRoom,
	} {
		random := rand.New(rand.NewPCG(*seed, 0))
		var err error
		for round := 0; round < 4**rounds && err == nil; round++ {
			err = check(t.Context(), random, store, store)
		}
		require.ErrorIs(t, err, errNotLinearizable, "%T", store)
	}
}
