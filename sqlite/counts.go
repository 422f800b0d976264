package sqlite

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// Counts implements [driver.Store].
func (s *Store) Counts(ctx context.Context, namespace string) (counts []driver.Count, err error) {
	var c driver.Count
	err = s.readers.each(ctx, []any{&c.Tool, (*string)(&c.Stage), &c.Tasks}, func() { counts = append(counts, c) },
		"SELECT tool, stage, tasks FROM counts WHERE namespace = ?", namespace)
	if err != nil {
		return nil, wrap("count", err)
	}
	return counts, nil
}

// Endings implements [driver.Store].
func (s *Store) Endings(ctx context.Context, namespace string, since time.Time) (counts []driver.Count, err error) {
	var c driver.Count
	var minute int64
	err = s.readers.each(ctx, []any{&minute, &c.Tool, (*string)(&c.Stage), &c.Tasks}, func() {
		c.Minute = time.Unix(minute*60, 0)
		counts = append(counts, c)
	}, "SELECT minute, tool, stage, tasks FROM endings WHERE minute >= ? AND namespace = ?", max(minuteOf(since), firstMinuteKept()), namespace)
	if err != nil {
		return nil, wrap("count endings", err)
	}
	return counts, nil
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
