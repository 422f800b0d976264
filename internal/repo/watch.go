package repo

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
)

// RecheckInterval is how often a request that watches a task reads it anyway, in case the
// store's notification was lost.
const RecheckInterval = 5 * time.Second

// A Watcher is one goroutine's interest in some tasks. However slow that goroutine is, no
// writer is held up, because changes merge.
type Watcher struct {
	// Woken is raised when one of the tasks may have changed.
	Woken async.Wakeup

	all   *watchers
	ids   []string
	dirty map[string]bool
}

// Watch returns a watcher, which must be closed.
func (ws *watchers) Watch(ids ...string) *Watcher {
	w := &Watcher{Woken: async.NewWakeup(), all: ws, ids: ids, dirty: map[string]bool{}}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, id := range ids {
		if ws.byID[id] == nil {
			lazymap.Put(&ws.byID, id, map[*Watcher]int64{})
		}
		ws.byID[id][w] = 0
	}
	return w
}

// Close ends the interest.
func (w *Watcher) Close() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	for _, id := range w.ids {
		delete(w.all.byID[id], w)
		if len(w.all.byID[id]) == 0 {
			delete(w.all.byID, id)
		}
	}
}

// Changed returns the IDs that w was woken for since it last asked.
func (w *Watcher) Changed() []string {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	defer clear(w.dirty)
	return slices.Collect(maps.Keys(w.dirty))
}

type watchers struct {
	mu   sync.Mutex
	byID map[string]map[*Watcher]int64 // the last version that each was woken for
}

func (ws *watchers) wake(n News) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	wake := func(id string, w *Watcher) {
		w.dirty[id] = true
		w.Woken.Raise()
	}
	for w, version := range ws.byID[n.ID] {
		if n.Version > version {
			ws.byID[n.ID][w] = n.Version
			wake(n.ID, w)
		}
	}
	if n.ID != "" {
		return
	}
	for id, interested := range ws.byID {
		for w := range interested {
			wake(id, w)
		}
	}
}
