package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// migrations holds one file for each version, in the order of their names. A
// released file never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate takes steps until none is left. Each has its own transaction, as
// River's need, and no lock outlives one, as a transaction pooler needs.
func (s *Store) migrate(ctx context.Context) error {
	river, err := rivermigrate.New(riverpgxv5.New(s.pool),
		&rivermigrate.Config{Schema: s.schema, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	for done := false; !done && err == nil; {
		err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
			done, err = s.migrateStep(ctx, tx, river)
			return err
		})
	}
	return err
}

func (s *Store) migrateStep(ctx context.Context, tx pgx.Tx, river *rivermigrate.Migrator[pgx.Tx]) (done bool, err error) {
	// The timeout frees the lock if this process freezes while it holds it.
	if _, err := tx.Exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
		pg_advisory_xact_lock(hashtextextended($1, 0))`, "mcptasks migration of "+s.schema); err != nil {
		return false, err
	}
	version, err := s.version(ctx, tx)
	if err != nil {
		return false, err
	}
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return false, err
	}
	if version > len(files) {
		return false, fmt.Errorf("it is at version %d, and this program knows only up to %d: upgrade mcptasks/postgres", version, len(files))
	}

	//nolint:staticcheck // deprecated because steps cannot share a transaction, and here they do not
	applied, err := river.MigrateTx(ctx, tx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{MaxSteps: 1})
	if err != nil {
		return false, fmt.Errorf("migrating River: %w", err)
	}
	if len(applied.Versions) > 0 || version == len(files) {
		return len(applied.Versions) == 0, nil
	}

	script, err := migrations.ReadFile("migrations/" + files[version].Name())
	if err != nil {
		return false, err
	}
	if _, err := tx.Exec(ctx, s.sql(string(script))); err != nil {
		return false, fmt.Errorf("applying %s: %w", files[version].Name(), err)
	}
	_, err = tx.Exec(ctx, s.sql(`INSERT INTO mcptasks.mcptasks_migrations (version) VALUES ($1)`), version+1)
	return false, err
}

// version returns the schema's version, and claims a schema that is missing or
// empty. It creates only what is absent, so a role that may not create anything
// can open a current schema.
func (s *Store) version(ctx context.Context, tx pgx.Tx) (int, error) {
	var server, relations, version int
	var exists, ours bool
	if err := tx.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000,
			count(*) > 0, count(c.oid), coalesce(bool_or(c.relname = 'mcptasks_migrations'), false)
		FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = $1`,
		s.schema).Scan(&server, &exists, &relations, &ours); err != nil {
		return 0, err
	}
	switch {
	case server < 14:
		return 0, fmt.Errorf("the server is PostgreSQL %d, and 14 or later is needed", server)
	case ours:
		err := tx.QueryRow(ctx, s.sql(`SELECT coalesce(max(version), 0) FROM mcptasks.mcptasks_migrations`)).Scan(&version)
		return version, err
	case relations > 0:
		return 0, errors.New("it holds tables that are not this package's: name another with WithSchema")
	case !exists:
		if _, err := tx.Exec(ctx, "CREATE SCHEMA "+pgx.Identifier{s.schema}.Sanitize()); err != nil {
			return 0, err
		}
	}
	_, err := tx.Exec(ctx, s.sql(`CREATE TABLE mcptasks.mcptasks_migrations (
		version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`))
	return 0, err
}
