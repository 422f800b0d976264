package sqlite

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// counters reads what transactions have counted; see totals.
type counters struct{ *database }

// Counts implements [driver.Store].
func (c *counters) Counts(ctx context.Context, namespace string) ([]driver.Count, error) {
	var count driver.Count
	counts, err := collect(ctx, c.readers, &count, []any{&count.Tool, &count.Stage, &count.Tasks},
		"SELECT tool, stage, tasks FROM counts WHERE namespace = ?", namespace)
	return counts, wrap("count", err)
}

// Endings implements [driver.Store].
func (c *counters) Endings(ctx context.Context, namespace string, since time.Time) ([]driver.Count, error) {
	var count driver.Count
	counts, err := collect(ctx, c.readers, &count, []any{(*timeColumn)(&count.Minute), &count.Tool, &count.Stage, &count.Tasks},
		"SELECT minute * ?, tool, stage, tasks FROM endings WHERE minute >= ? AND namespace = ?",
		time.Minute.Microseconds(), max(minuteOf(since), firstMinuteKept()), namespace)
	return counts, wrap("count endings", err)
}

// Usage implements [driver.Store].
func (c *counters) Usage(ctx context.Context, namespace, owner string) (bytes int64, err error) {
	err = c.readers.one(ctx, []any{&bytes},
		"SELECT coalesce(sum(bytes), 0) FROM owners WHERE namespace = ? AND owner = ?", namespace, ownerDigest(owner))
	return bytes, wrap("read usage", err)
}
