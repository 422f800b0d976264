package sqlite

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// Counts implements [driver.Store].
func (s *Store) Counts(ctx context.Context, namespace string) ([]driver.Count, error) {
	var c driver.Count
	counts, err := collect(ctx, s.readers, &c, []any{&c.Tool, (*string)(&c.Stage), &c.Tasks},
		"SELECT tool, stage, tasks FROM counts WHERE namespace = ?", namespace)
	return counts, wrap("count", err)
}

// Endings implements [driver.Store].
func (s *Store) Endings(ctx context.Context, namespace string, since time.Time) ([]driver.Count, error) {
	var c driver.Count
	counts, err := collect(ctx, s.readers, &c, []any{(*timeColumn)(&c.Minute), &c.Tool, (*string)(&c.Stage), &c.Tasks},
		"SELECT minute * ?, tool, stage, tasks FROM endings WHERE minute >= ? AND namespace = ?",
		time.Minute.Microseconds(), max(minuteOf(since), firstMinuteKept()), namespace)
	return counts, wrap("count endings", err)
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// firstMinuteKept is the first that lies wholly in the last 24 hours.
func firstMinuteKept() int64 { return minuteOf(now().Add(-24*time.Hour)) + 1 }

// Usage implements [driver.Store].
func (s *Store) Usage(ctx context.Context, namespace, owner string) (bytes int64, err error) {
	err = s.readers.one(ctx, []any{&bytes},
		"SELECT coalesce(sum(bytes), 0) FROM owners WHERE namespace = ? AND owner = ?", namespace, ownerDigest(owner))
	return bytes, wrap("read usage", err)
}
