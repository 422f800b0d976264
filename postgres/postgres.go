// Package postgres keeps tasks in PostgreSQL 14 or later, so that any replica
// of a server can serve any task and work outlives the replica that began it.
//
// [Open] takes the application's pool and returns a store for [mcptasks.WithStore].
// Leases and expiry follow the database's clock, limits hold across replicas, and
// changes cross them by LISTEN/NOTIFY. Resumable tasks that need a worker wait in
// River (https://riverqueue.com), a job queue. Its tables are the store's own, so an
// application's River client in the same database is not affected.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/async"
)

// A Store is a [mcptasks.Store] on PostgreSQL. It has nothing to close: shut the
// manager down, then close the pool.
type Store struct {
	// Each part has one job and one file, and schema.sql has their tables.
	*reader
	*writer
	*journals
	*outputs
	*leases
	*places
	*listener
	*queue
	*totals
}

// Importing mcptasks here is also what makes one go get of this package enough for a program.
var _ mcptasks.Store = (*Store)(nil)

// Durable implements [mcptasks.Store].
func (*Store) Durable() bool { return true }

// An Option configures [Open].
type Option func(*Store)

// WithSchema names the schema that holds the store's tables, "mcptasks" by
// default. It must be missing, empty or made by this package, and its name at
// most 46 lower-case letters, digits and underscores.
func WithSchema(name string) Option { return func(s *Store) { s.reader.db.schema = name } }

// WithLogger sets where the store reports the faults that it rides out, such as
// a lost connection. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *Store) { s.reader.db.logger = logger } }

// WithoutListen is for a pool that goes through a transaction pooler such as
// PgBouncer, where LISTEN would stick to a connection that others share. Changes
// made on other replicas are then noticed within a second instead of at once, and
// an idle worker asks for tasks 20 times a second.
func WithoutListen() Option { return func(s *Store) { s.disabled = true } }

// schemaName matches the names that River accepts and SQL does not fold.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,45}$`)

// Open creates or upgrades the store's schema and returns the store. Replicas
// may call it at the same time. It refuses a standby, and leaves untouched a schema
// that holds someone else's tables or that a later release has changed.
// An upgrade waits until ctx ends for whatever has the tables locked, such as
// pg_dump, without holding up other replicas meanwhile.
//
// A pool of any size works. Allow for up to seven connections beyond its limit: one to
// listen on, two to renew leases, and four for River if the process runs resumable tools.
func Open(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	db := &database{pool: pool, schema: defaultSchema, logger: slog.Default(), writes: make(async.Semaphore, maxWrites)}
	s := &Store{reader: newReader(db), outputs: &outputs{db}, leases: &leases{db: db}, places: &places{db: db}, totals: &totals{db}}
	s.listener = &listener{db: db, leases: s.leases}
	s.queue = &queue{db: db, listener: s.listener}
	s.writer, s.journals = newWriter(db, s.reader, s.queue, s.places), newJournals(db, s.reader)
	for _, opt := range opts {
		opt(s)
	}
	switch {
	case pool == nil:
		return nil, errors.New("postgres: Open needs a pool, not nil")
	case db.logger == nil:
		return nil, errors.New("postgres: WithLogger needs a logger, not nil")
	case !schemaName.MatchString(db.schema):
		return nil, fmt.Errorf("postgres: schema name %q must be 1 to 46 of a-z, 0-9 and _, and not start with a digit", db.schema)
	}
	if err := (migrator{db, s.queue}).migrate(ctx); err != nil {
		return nil, fmt.Errorf("postgres: opening schema %q: %w", db.schema, err)
	}
	return s, nil
}
