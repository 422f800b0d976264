package linear

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// nonAtomic edits a copy that it read earlier, and so loses updates.
type nonAtomic struct{ mcptasks.Store }

func (s nonAtomic) Update(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) (mcptasks.Record, error) {
	rec, err := s.Get(ctx, namespace, id)
	if err != nil {
		return rec, err
	}
	time.Sleep(time.Millisecond)
	return s.Store.Update(ctx, namespace, id, func(e *mcptasks.Edit) error {
		rec.Version = e.Record.Version
		e.Record = rec
		return edit(e)
	})
}

// stale answers each Get with what the one before it read.
type stale struct {
	mcptasks.Store
	last *sync.Map
}

func (s stale) Get(ctx context.Context, namespace, id string) (mcptasks.Record, error) {
	rec, err := s.Store.Get(ctx, namespace, id)
	if err != nil {
		return rec, err
	}
	if last, ok := s.last.Swap(id, rec); ok {
		return last.(mcptasks.Record), nil
	}
	return rec, nil
}

// immortal never lets a record expire.
type immortal struct{ mcptasks.Store }

func (s immortal) Update(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) (mcptasks.Record, error) {
	return s.Store.Update(ctx, namespace, id, func(e *mcptasks.Edit) error {
		defer func() { e.Record.DueAt = time.Time{} }()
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
