package faulty

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// This file is the methods of [driver.Store].

//revive:disable:exported The interface explains them.

func (s *Store) Create(ctx context.Context, rec driver.Record, journal [][]byte, quota driver.Quota) (driver.Record, error) {
	fault := s.faultOf("Create", func() (driver.Record, bool) { return rec, true })
	var exists error // which is an answer, and can be lost like any
	stored, err := under(ctx, fault, func() (driver.Record, error) {
		stored, err := s.inner.Create(ctx, rec, journal, quota)
		if errors.Is(err, driver.ErrExists) {
			exists, err = err, nil
		}
		return stored, err
	})
	return stored, cmp.Or(err, exists)
}

func (s *Store) Get(ctx context.Context, namespace, id string) (driver.Record, error) {
	fault := s.faultOf("Get", s.stored(ctx, namespace, id))
	return under(ctx, fault, func() (driver.Record, error) { return s.inner.Get(ctx, namespace, id) })
}

func (s *Store) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	fault := s.faultOf("Update", s.edited(ctx, namespace, id, edit))
	return under(ctx, fault, func() (driver.Record, error) { return s.inner.Update(ctx, namespace, id, edit) })
}

func (s *Store) Renew(ctx context.Context, namespace string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	return under(ctx, s.faultOf("Renew", noRecord), func() ([]driver.Lease, error) { return s.inner.Renew(ctx, namespace, held, lease) })
}

func (s *Store) Purge(ctx context.Context, limit int) (int, error) {
	return under(ctx, s.faultOf("Purge", noRecord), func() (int, error) { return s.inner.Purge(ctx, limit) })
}

// Watch meets its fault when it is called. One that is under way goes on.
func (s *Store) Watch(ctx context.Context, namespace string, changed func(driver.Change)) error {
	_, err := under(ctx, s.faultOf("Watch", noRecord), func() (struct{}, error) {
		return struct{}{}, s.inner.Watch(ctx, namespace, func(c driver.Change) {
			if !s.cut.Load() && !s.deaf.Load() {
				changed(c)
			}
		})
	})
	return err
}

func (s *Store) Durable() bool { return true }

func (s *Store) Dispatch(context.Context, driver.Worker) error { return errors.ErrUnsupported }

func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return under(ctx, s.faultOf("Find", noRecord), func() (time.Time, error) { return s.inner.Now(ctx) })
}

func (s *Store) Find(ctx context.Context, q driver.Query) ([]driver.Record, error) {
	return under(ctx, s.faultOf("Find", noRecord), func() ([]driver.Record, error) { return s.inner.Find(ctx, q) })
}

func (s *Store) NextInLine(ctx context.Context, namespace, tool string, perOwner int) (string, error) {
	return under(ctx, s.faultOf("Find", noRecord), func() (string, error) { return s.inner.NextInLine(ctx, namespace, tool, perOwner) })
}

func (s *Store) Announce(ctx context.Context, namespace string, p driver.Process, ttl time.Duration) error {
	return do(ctx, s.faultOf("Find", noRecord), func() error { return s.inner.Announce(ctx, namespace, p, ttl) })
}

func (s *Store) Processes(ctx context.Context, namespace string) ([]driver.Process, error) {
	return under(ctx, s.faultOf("Find", noRecord), func() ([]driver.Process, error) { return s.inner.Processes(ctx, namespace) })
}

func (s *Store) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	return do(ctx, s.faultOf("Update", s.stored(ctx, namespace, id)), func() error {
		return s.inner.AppendJournal(ctx, namespace, id, epoch, entry)
	})
}

func (s *Store) Journal(ctx context.Context, namespace, id string, skip, maxBytes int) (entries [][]byte, more bool, err error) {
	entries, err = under(ctx, s.faultOf("Journal", s.stored(ctx, namespace, id)), func() (entries [][]byte, err error) {
		entries, more, err = s.inner.Journal(ctx, namespace, id, skip, maxBytes)
		return entries, err
	})
	return entries, more && err == nil, err
}

func (s *Store) AppendOutput(ctx context.Context, namespace string, chunks []driver.NewChunk) error {
	return do(ctx, s.faultOf("AppendOutput", noRecord), func() error { return s.inner.AppendOutput(ctx, namespace, chunks) })
}

func (s *Store) Output(ctx context.Context, namespace, id string, offset int64, maxBytes int) (driver.OutputPage, error) {
	return under(ctx, s.faultOf("Output", noRecord), func() (driver.OutputPage, error) {
		return s.inner.Output(ctx, namespace, id, offset, maxBytes)
	})
}

func (s *Store) Counts(ctx context.Context, namespace string) ([]driver.Count, error) {
	return under(ctx, s.faultOf("Counts", noRecord), func() ([]driver.Count, error) { return s.inner.Counts(ctx, namespace) })
}

func (s *Store) Endings(ctx context.Context, namespace string, since time.Time) ([]driver.Count, error) {
	return under(ctx, s.faultOf("Endings", noRecord), func() ([]driver.Count, error) { return s.inner.Endings(ctx, namespace, since) })
}

func (s *Store) Usage(ctx context.Context, namespace, owner string) (int64, error) {
	return under(ctx, s.faultOf("Usage", noRecord), func() (int64, error) { return s.inner.Usage(ctx, namespace, owner) })
}

func (s *Store) Erase(ctx context.Context, namespace string, ids []string) error {
	return do(ctx, s.faultOf("Erase", noRecord), func() error { return s.inner.Erase(ctx, namespace, ids) })
}
