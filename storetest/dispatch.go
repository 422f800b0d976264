package storetest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

// A worker hands each call of Run to the test, which decides when and how it returns.
type worker struct {
	suite
	offers chan offer
	tools  atomic.Pointer[[]string]
	stop   func()
}

// An offer is a call of Run, which returns what is sent to result.
type offer struct {
	id     string
	result chan<- bool
}

// needDispatch skips a rule for a store that has no job queue.
func (s suite) needDispatch() {
	ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
	defer cancel()
	err := s.b.Dispatch(ctx, driver.Worker{
		Namespace: "empty", Concurrency: 1, Lease: time.Minute,
		Tools: func() []string { return nil }, Run: func(string) bool { return false },
	})
	if errors.Is(err, errors.ErrUnsupported) {
		s.Skip("the store has no job queue")
	}
}

// startWorker skips the rule if the store has no job queue.
func (s suite) startWorker(store driver.Store, concurrency int, tools ...string) *worker {
	s.needDispatch()
	w := &worker{suite: s, offers: make(chan offer)}
	w.tools.Store(&tools)
	w.stop = s.background(func(ctx context.Context) error {
		var running atomic.Int64
		defer func() { assert.Zero(s, running.Load(), "Dispatch must wait for Run to return") }()
		return store.Dispatch(ctx, driver.Worker{
			Namespace: namespace, Concurrency: concurrency, Lease: time.Minute,
			Tools: func() []string { return *w.tools.Load() },
			Run: func(id string) bool {
				assert.LessOrEqual(s, running.Add(1), int64(concurrency), "Dispatch must keep to its Concurrency")
				defer running.Add(-1)
				return w.run(ctx, id)
			},
		})
	})
	return w
}

func (w *worker) run(ctx context.Context, id string) bool {
	result := make(chan bool, 1)
	select {
	case w.offers <- offer{id, result}:
	case <-ctx.Done():
	}
	select {
	case taken := <-result:
		return taken
	case <-ctx.Done():
		time.Sleep(20 * time.Millisecond) // long enough to catch a Dispatch that does not wait
		return false
	}
}

// offered waits for the offer of a record that is queued, since a late offer is allowed.
func (w *worker) offered(rule string) (rec driver.Record, result chan<- bool) {
	w.Helper()
	o := until(w.suite, w.offers, rule, func(o offer) bool {
		var err error
		rec, err = w.b.Get(w.Context(), namespace, o.id)
		require.NoError(w, err, "Dispatch must offer only records of its namespace")
		require.Contains(w, *w.tools.Load(), rec.Tool, "Dispatch must offer only records whose tool the worker has")
		if rec.Phase != driver.PhaseQueued {
			require.Greater(w, rec.Version, int64(1), "Dispatch must not offer a record that has never been queued")
			o.result <- true
		}
		return rec.Phase == driver.PhaseQueued
	})
	return rec, o.result
}

// finish runs the next record to its end.
func (w *worker) finish(rule string) driver.Record {
	w.Helper()
	rec, result := w.offered(rule)
	w.move(rec, driver.PhaseHeld, time.Hour)
	w.end(rec)
	result <- true
	return rec
}

func (s suite) queue(owner, tool string) driver.Record {
	s.Helper()
	return s.add(driver.Record{Owner: owner, Tool: tool, Phase: driver.PhaseQueued})
}

func (s suite) dispatchOffers() {
	s.add(driver.Record{Namespace: "other", Owner: "ann", Phase: driver.PhaseQueued})
	parked := s.add(driver.Record{Owner: "ann", Phase: driver.PhaseParked})
	s.create(newRecord("ann"))
	early := s.queue("ann", tool)
	w := s.startWorker(s.b, 1, tool)

	_, result := w.offered("a record that was queued before Dispatch began must be offered")
	result <- false
	_, result = w.offered("a record that was declined must be offered again")
	s.move(early, driver.PhaseHeld, time.Hour)
	s.move(early, driver.PhaseQueued, time.Hour)
	result <- true
	_, result = w.offered("a record that is queued again before Run returns must be offered again")
	s.update(early, func(e *driver.Edit) { e.Record.Stage = driver.StageStranded })
	result <- false
	w.finish("a record must be offered in whatever stage it is queued")

	s.move(parked, driver.PhaseQueued, time.Hour)
	assert.Equal(s, parked.ID, w.finish("a record that an Update queues must be offered").ID)
	late := s.queue("", tool)
	assert.Equal(s, late.ID, w.finish("a record that is created while Dispatch runs must be offered").ID)
}

func (s suite) dispatchTools() {
	odd := "z: it's \"odd\" é " + longName()[:500]
	rec := s.queue("ann", odd)
	w := s.startWorker(s.b, 1, tool)
	for range 2 {
		s.queue("ann", tool)
		w.finish("a record whose tool the worker lacks must not hold up others")
	}
	w.tools.Store(&[]string{tool, odd})
	assert.Equal(s, rec.ID, w.finish("a record must be offered once the worker has its tool").ID)

	other := s.startWorker(s.a, 1, "import")
	rec = s.queue("ann", "import")
	assert.Equal(s, rec.ID, other.finish("a record must be offered to the worker that has its tool").ID)
}

func (s suite) dispatchConcurrency() {
	for range 8 {
		s.queue("ann", tool)
	}
	w := s.startWorker(s.b, 3, tool)
	hold := func(rule string) (driver.Record, chan<- bool) {
		rec, result := w.offered(rule)
		return s.move(rec, driver.PhaseHeld, time.Hour), result
	}
	for range 2 {
		hold("a worker with room must be offered more, even of one owner's")
	}
	for range 3 {
		rec, result := hold("a call of Run that returns must make room for another")
		s.end(rec)
		result <- true
	}
	hold("a call of Run that returns must make room for another")
	w.stop()
}

func (s suite) dispatchHandover() {
	want := idsOf(s.queue("ann", tool), s.queue("ann", tool), s.queue("bo", tool))
	first := s.startWorker(s.a, 1, tool)
	first.offered("a queued record must be offered")
	first.stop()

	second := s.startWorker(s.b, 1, tool)
	var got []string
	for range want {
		got = append(got, second.finish("what a stopped worker left queued must be offered to another").ID)
	}
	assert.ElementsMatch(s, want, got)
}

func (s suite) dispatchOrder() {
	var want, got []driver.Record
	for range 12 {
		want = append(want, s.create(newRecord("ann")))
	}
	slices.Reverse(want)
	for _, rec := range want {
		s.move(rec, driver.PhaseQueued, time.Hour)
	}
	w := s.startWorker(s.b, 1, tool)
	for range want {
		got = append(got, w.finish("every queued record must be offered"))
	}
	assert.Equal(s, idsOf(want...), idsOf(got...), "an owner's records of a tool must be offered in the order in which they were queued")
}

func (s suite) dispatchFairness() {
	const backlog = 100
	for range backlog {
		s.queue("ann", tool)
	}
	s.queue("bo", tool)
	w := s.startWorker(s.b, 1, tool)
	reaches := func(owner string) {
		for passed := 0; w.finish("every queued record must be offered").Owner != owner; passed++ {
			require.Less(s, passed, backlog/3, "%s must not wait behind another owner's backlog", owner)
		}
	}
	reaches("bo")
	s.queue("cy", tool)
	reaches("cy")
}
