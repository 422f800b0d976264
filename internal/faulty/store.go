package faulty

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcptasks/mcptasks"
)

// A Store passes each call on to another, until a test gives it a fault. Any
// goroutine may do so at any time. It is a [mcptasks.Catalog] if the store inside
// is one, and never a [mcptasks.Dispatcher].
type Store interface {
	mcptasks.Store

	// Inflict gives the named methods a fault in place of any they had, or all
	// methods if none is named. JournalPage has the fault of Journal, and Find
	// that of List.
	Inflict(fault Fault, methods ...string)
	// InflictWhen is like Inflict, for the calls about one record that satisfies
	// when: as given to Create, as edited by Update, or else as stored.
	InflictWhen(when func(mcptasks.Record) bool, fault Fault, methods ...string)
	// Heal takes away all that was inflicted.
	Heal()
	// Cut makes every call fail and Watch fall silent, or ends that. To others on
	// the same store, a process that is cut off is as good as dead.
	Cut(cut bool)
	// Deafen makes Watch drop its notifications, or ends that.
	Deafen(deaf bool)
	// Plain returns the same store, with the same faults, as no catalog.
	Plain() Store
}

// Wrap returns a store without faults in front of inner.
func Wrap(inner mcptasks.Store) Store {
	s := &store{inner: inner}
	if c, ok := inner.(mcptasks.Catalog); ok {
		return catalog{store: s, inner: c}
	}
	return s
}

var allMethods = []string{"Create", "Get", "Update", "Journal", "List", "Renew", "Purge", "Watch", "Counts", "Endings", "Usage", "Erase"}

// A store is the [Store] that is no catalog.
type store struct {
	inner     mcptasks.Store
	rules     sync.Map // of rule, by method
	cut, deaf atomic.Bool
}

// A rule is one method's fault. If when is nil, every call has it.
type rule struct {
	fault Fault
	when  func(mcptasks.Record) bool
}

func (s *store) Inflict(fault Fault, methods ...string) { s.InflictWhen(nil, fault, methods...) }

func (s *store) InflictWhen(when func(mcptasks.Record) bool, fault Fault, methods ...string) {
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

func (s *store) Heal()            { s.rules.Clear() }
func (s *store) Cut(cut bool)     { s.cut.Store(cut) }
func (s *store) Deafen(deaf bool) { s.deaf.Store(deaf) }
func (s *store) Plain() Store     { return s }

// A subject finds the record that a call is about, if there is one.
type subject func() (mcptasks.Record, bool)

func noRecord() (mcptasks.Record, bool) { return mcptasks.Record{}, false }

func (s *store) stored(ctx context.Context, namespace, id string) subject {
	return func() (mcptasks.Record, bool) {
		rec, err := s.inner.Get(ctx, namespace, id)
		return rec, err == nil
	}
}

var errRehearsal = errors.New("only a rehearsal")

// edited tries an edit and writes nothing, since a store may call one more than once.
func (s *store) edited(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) subject {
	return func() (rec mcptasks.Record, ok bool) {
		_, _ = s.inner.Update(ctx, namespace, id, func(e *mcptasks.Edit) error {
			ok = edit(e) == nil
			rec = e.Record
			return errRehearsal
		})
		return rec, ok
	}
}

// faultOf returns the fault that one call has, or nil.
func (s *store) faultOf(method string, about subject) Fault {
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

func (s *store) Create(ctx context.Context, rec mcptasks.Record, journal [][]byte, quota mcptasks.Quota) (mcptasks.Record, error) {
	fault := s.faultOf("Create", func() (mcptasks.Record, bool) { return rec, true })
	return under(ctx, fault, func() (mcptasks.Record, error) { return s.inner.Create(ctx, rec, journal, quota) })
}

func (s *store) Get(ctx context.Context, namespace, id string) (mcptasks.Record, error) {
	fault := s.faultOf("Get", s.stored(ctx, namespace, id))
	return under(ctx, fault, func() (mcptasks.Record, error) { return s.inner.Get(ctx, namespace, id) })
}

func (s *store) Update(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) (mcptasks.Record, error) {
	fault := s.faultOf("Update", s.edited(ctx, namespace, id, edit))
	return under(ctx, fault, func() (mcptasks.Record, error) { return s.inner.Update(ctx, namespace, id, edit) })
}

func (s *store) Journal(ctx context.Context, namespace, id string, skip int) ([][]byte, error) {
	fault := s.faultOf("Journal", s.stored(ctx, namespace, id))
	return under(ctx, fault, func() ([][]byte, error) { return s.inner.Journal(ctx, namespace, id, skip) })
}

func (s *store) List(ctx context.Context, q mcptasks.Query) ([]mcptasks.Record, error) {
	return under(ctx, s.faultOf("List", noRecord), func() ([]mcptasks.Record, error) { return s.inner.List(ctx, q) })
}

func (s *store) Renew(ctx context.Context, namespace string, held []mcptasks.Stamp, lease time.Duration) ([]mcptasks.Stamp, error) {
	return under(ctx, s.faultOf("Renew", noRecord), func() ([]mcptasks.Stamp, error) { return s.inner.Renew(ctx, namespace, held, lease) })
}

func (s *store) Purge(ctx context.Context, limit int) (int, error) {
	return under(ctx, s.faultOf("Purge", noRecord), func() (int, error) { return s.inner.Purge(ctx, limit) })
}

// Watch meets its fault when it is called. One that is under way goes on.
func (s *store) Watch(ctx context.Context, namespace string, changed func(mcptasks.Stamp)) error {
	_, err := under(ctx, s.faultOf("Watch", noRecord), func() (struct{}, error) {
		return struct{}{}, s.inner.Watch(ctx, namespace, func(stamp mcptasks.Stamp) {
			if !s.cut.Load() && !s.deaf.Load() {
				changed(stamp)
			}
		})
	})
	return err
}
