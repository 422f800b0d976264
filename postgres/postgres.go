// Package postgres keeps tasks in PostgreSQL 14 or later, so that any replica
// of a server can serve any task and work outlives the replica that began it.
//
// [Open] takes the application's pool and returns a store for
// [mcptasks.WithStore]. Leases and expiry follow the database's clock, limits
// hold across replicas, and changes cross them by LISTEN/NOTIFY. Resumable
// tasks that need a worker wait in River, whose tables are the store's own: an
// application's River client in the same database is not affected.
package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/mcptasks/mcptasks"
)

// A Store is an [mcptasks.Catalog] and an [mcptasks.Dispatcher] on PostgreSQL.
// It has nothing to close: shut the manager down, then close the pool.
type Store struct {
	schema
	pool     *pgxpool.Pool
	logger   *slog.Logger
	noListen bool
	// replan runs a query without a cached plan: one made while a table was small
	// would go on scanning it after it has grown. unprepared runs one in a single round trip.
	replan, unprepared pgx.QueryExecMode

	// turns lets no more requests at the pool than it has connections. The rest
	// queue here, where a burst of them cannot make the background work late.
	turns, commits, edits gate

	reads     *lane[*reading]
	journals  *lane[*journalReading]
	creations *lane[*creation]
	swaps     *lane[*swap]
	advances  *lane[*swap]
	erasures  *lane[erasure]
	kept      *keptRecords
	reserve   *reserve
	feeds     *feeds
}

var (
	_ mcptasks.Catalog    = (*Store)(nil)
	_ mcptasks.Dispatcher = (*Store)(nil)
)

// An Option configures [Open].
type Option func(*Store)

// WithSchema names the schema that holds the store's tables, "mcptasks" by
// default. It must be missing, empty or made by this package, and its name at
// most 46 lower-case letters, digits and underscores.
func WithSchema(name string) Option { return func(s *Store) { s.schema = schema{name} } }

// WithLogger sets where the store reports the faults that it rides out, such as
// a lost connection. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *Store) { s.logger = logger } }

// WithoutListen is for a pool that goes through a transaction pooler such as
// PgBouncer, where LISTEN would stick to a connection that others share. Changes
// made on other replicas are then noticed within a second instead of at once, and
// an idle worker asks for tasks 20 times a second.
func WithoutListen() Option { return func(s *Store) { s.noListen = true } }

// Open creates or upgrades the store's schema and returns the store. Replicas
// may call it at the same time. It refuses a standby, and leaves untouched a schema
// that holds someone else's tables or that a later release has changed too much.
// An upgrade waits until ctx ends for whatever has the tasks locked, such as
// pg_dump, without holding up other replicas.
//
// A pool of any size works. Beyond its limit, a store with a manager keeps one
// connection for each namespace to listen on, and one or two to renew leases.
func Open(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	s := &Store{pool: pool, schema: schema{defaultSchema}, logger: slog.Default()}
	for _, opt := range opts {
		opt(s)
	}
	switch {
	case pool == nil:
		return nil, errors.New("postgres: Open needs a pool, not nil")
	case s.logger == nil:
		return nil, errors.New("postgres: WithLogger needs a logger, not nil")
	case !schemaName.MatchString(s.name):
		return nil, fmt.Errorf("postgres: schema name %q must be 1 to 46 of a-z, 0-9 and _, and not start with a digit", s.name)
	}
	s.turns, s.commits, s.edits = make(gate, pool.Config().MaxConns), make(gate, maxCommits), make(gate, maxEdits)
	s.reads = &lane[*reading]{width: 2, send: s.sendReadings}
	s.journals = &lane[*journalReading]{width: 1, send: s.sendJournalReadings}
	s.creations = &lane[*creation]{width: 1, send: s.sendCreations}
	s.swaps = &lane[*swap]{width: 1, send: s.sendSwaps}
	s.advances = &lane[*swap]{width: 1, send: s.sendAdvances}
	s.erasures = &lane[erasure]{width: 1, send: s.sendErasures}
	s.kept, s.reserve = &keptRecords{}, &reserve{}
	s.feeds = &feeds{source: listener{schema: s.schema, pool: pool, logger: s.logger, noListen: s.noListen}.follow}
	config := pool.Config().ConnConfig
	s.replan, s.unprepared = config.DefaultQueryExecMode, config.DefaultQueryExecMode
	if s.replan == pgx.QueryExecModeCacheStatement && config.DescriptionCacheCapacity > 0 {
		s.replan = pgx.QueryExecModeCacheDescribe
	}
	if s.unprepared != pgx.QueryExecModeSimpleProtocol {
		s.unprepared = pgx.QueryExecModeExec
	}
	m := migrator{schema: s.schema, pool: pool, logger: s.logger}
	if err := m.migrate(ctx, riverpgxv5.New(pool)); err != nil {
		return nil, fmt.Errorf("postgres: opening schema %q: %w", s.name, err)
	}
	return s, nil
}

// inTurn calls f once it is this request's turn at the pool.
func (s *Store) inTurn(ctx context.Context, f func() error) error {
	if err := s.turns.enter(ctx); err != nil {
		return s.crowded(err)
	}
	defer s.turns.leave()
	return f()
}

func (s *Store) crowded(err error) error {
	return fmt.Errorf("waiting behind other requests for one of %d database connections: %w", cap(s.turns), err)
}

// collect returns the rows of a query that is planned afresh.
func collect[T any](ctx context.Context, s *Store, to pgx.RowToFunc[T], statement string, args ...any) (all []T, err error) {
	err = s.inTurn(ctx, func() (err error) {
		rows, _ := s.pool.Query(ctx, s.sql(statement), append([]any{s.replan}, args...)...)
		all, err = pgx.CollectRows(rows, to)
		return err
	})
	return all, err
}

// key digests names into a UUID. Keys are stored, so this must never change.
func key(names ...string) uuid.UUID {
	sum := sha256.Sum256([]byte(strings.Join(names, "\x00")))
	return uuid.UUID(sum[:16])
}

// namespaceKey is also the name of the namespace's River queue.
func namespaceKey(namespace string) string { return key(namespace).String() }

// ownerKey is NULL if there is no owner.
func ownerKey(namespace, owner string) pgtype.UUID {
	return pgtype.UUID{Bytes: key(namespace, owner), Valid: owner != ""}
}

// The codes of the server's errors that the store acts on.
const (
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	lockNotAvailable      = "55P03"
)

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
