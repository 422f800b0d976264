package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mcptasks/mcptasks"
)

// Counts implements [mcptasks.Catalog].
func (s *Store) Counts(ctx context.Context, namespace string) ([]mcptasks.Count, error) {
	counts, err := collect(ctx, s, func(row pgx.CollectableRow) (c mcptasks.Count, err error) {
		err = row.Scan(&c.Tool, (*string)(&c.Stage), &c.Tasks)
		return c, err
	}, `SELECT * FROM mcptasks.count_stages($1)`, namespaceKey(namespace))
	if err != nil {
		return nil, fmt.Errorf("postgres: counting tasks: %w", err)
	}
	return counts, nil
}

// Endings implements [mcptasks.Catalog].
func (s *Store) Endings(ctx context.Context, namespace string, since time.Time) ([]mcptasks.Count, error) {
	counts, err := collect(ctx, s, func(row pgx.CollectableRow) (c mcptasks.Count, err error) {
		err = row.Scan(&c.Tool, (*string)(&c.Stage), &c.Minute, &c.Tasks)
		return c, err
	}, `SELECT tool, stage, minute, sum(tasks)::bigint FROM (
			SELECT namespace_key, tool, stage, minute, tasks FROM mcptasks.ending_sums
			UNION ALL
			SELECT namespace_key, tool, stage, minute, tasks FROM mcptasks.changes WHERE tasks <> 0) e
		WHERE namespace_key = $1 AND minute >= date_bin('1 minute', greatest($2, now() - interval '24 hours'), 'epoch')
		GROUP BY 1, 2, 3 HAVING sum(tasks) > 0`, namespaceKey(namespace), since)
	if err != nil {
		return nil, fmt.Errorf("postgres: counting endings: %w", err)
	}
	return counts, nil
}

// Usage implements [mcptasks.Catalog]. It counts bytes before the database compresses them.
func (s *Store) Usage(ctx context.Context, namespace, owner string) (int64, error) {
	scope := key(namespace, owner)
	if owner == "" {
		scope = key(namespace)
	}
	sums, err := collect(ctx, s, pgx.RowTo[int64], `SELECT coalesce(sum(bytes), 0)::bigint FROM (
			SELECT owner_key, bytes FROM mcptasks.byte_sums UNION ALL SELECT owner_key, bytes FROM mcptasks.changes) b
		WHERE owner_key = $1`, scope.String())
	if err != nil {
		return 0, fmt.Errorf("postgres: measuring an owner's tasks: %w", err)
	}
	return sums[0], nil
}
