package faulty

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcptasks/mcptasks/driver"
)

// A Store passes each call on to another, until a test gives it a fault. Any goroutine may do so at
// any time. It stands for a database, so it claims to be durable. It has no job queue.
type Store struct {
	inner     driver.Store
	rules     sync.Map // of rule, by method
	cut, deaf atomic.Bool
}

// Wrap returns a store without faults in front of inner.
func Wrap(inner driver.Store) *Store { return &Store{inner: inner} }

// allMethods can be given faults. AppendJournal has that of Update, and the methods about time,
// lines and processes have that of Find.
var allMethods = []string{"Create", "Get", "Update", "Journal", "Find", "Renew", "Purge", "Watch",
	"Counts", "Endings", "Usage", "Erase", "AppendOutput", "Output"}

// A rule is one method's fault. If when is nil, every call has it.
type rule struct {
	fault Fault
	when  func(driver.Record) bool
}

// Inflict gives the named methods a fault in place of any they had, or all methods if none is named.
func (s *Store) Inflict(fault Fault, methods ...string) { s.InflictWhen(nil, fault, methods...) }

// InflictWhen is like Inflict, for the calls about one record that satisfies when: as given to
// Create, as edited by Update, or else as stored.
func (s *Store) InflictWhen(when func(driver.Record) bool, fault Fault, methods ...string) {
	if len(methods) == 0 {
		methods = allMethods
	}
	for _, method := range methods {
		if !slices.Contains(allMethods, method) {
			panic("faulty: no fault can be given to " + method)
		}
		s.rules.Store(method, rule{fault, when})
	}
}

// Heal takes away all that was inflicted.
func (s *Store) Heal() { s.rules.Clear() }

// Cut makes every call fail and Watch fall silent, or ends that. To others on the same store, a
// process that is cut off is as good as dead.
func (s *Store) Cut(cut bool) { s.cut.Store(cut) }

// Deafen makes Watch drop its notifications, or ends that.
func (s *Store) Deafen(deaf bool) { s.deaf.Store(deaf) }

// A subject finds the record that a call is about, if there is one.
type subject func() (driver.Record, bool)

func noRecord() (driver.Record, bool) { return driver.Record{}, false }

func (s *Store) stored(ctx context.Context, namespace, id string) subject {
	return func() (driver.Record, bool) {
		rec, err := s.inner.Get(ctx, namespace, id)
		return rec, err == nil
	}
}

var errRehearsal = errors.New("only a rehearsal")

// edited tries an edit and writes nothing, since a store may call one more than once.
func (s *Store) edited(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) subject {
	return func() (rec driver.Record, ok bool) {
		_, _ = s.inner.Update(ctx, namespace, id, func(e *driver.Edit) error {
			ok = edit(e) == nil
			rec = e.Record
			return errRehearsal
		})
		return rec, ok
	}
}

// faultOf returns the fault that one call has, or nil.
func (s *Store) faultOf(method string, about subject) Fault {
	if s.cut.Load() {
		return Fails
	}
	found, _ := s.rules.Load(method)
	r, _ := found.(rule)
	if r.when == nil {
		return r.fault
	}
	if rec, ok := about(); ok && r.when(rec) {
		return r.fault
	}
	return nil
}

// under makes a call under its fault.
func under[T any](ctx context.Context, fault Fault, call func() (T, error)) (T, error) {
	if fault == nil {
		return call()
	}
	var value, none T
	err := fault(ctx, func() (err error) {
		value, err = call()
		return err
	})
	if err != nil {
		return none, err
	}
	return value, nil
}

// do is under for a call that returns only an error.
func do(ctx context.Context, fault Fault, call func() error) error {
	if fault == nil {
		return call()
	}
	return fault(ctx, call)
}
