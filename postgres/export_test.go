package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver"
)

// Migrate does what Open does to the schema, with another driver for River.
func (s *Store) Migrate(ctx context.Context, driver riverdriver.Driver[pgx.Tx]) error {
	return migrator{schema: s.schema, pool: s.pool, logger: s.logger}.migrate(ctx, driver)
}
