package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
)

// migrations holds the schema's versions, none of which changes once released.
// Version 1 is a file, and each later one a directory.
//
// Programs of version 1 refuse a schema whose mcptasks_migrations says more than 1.
// So later versions, which only add to it, are counted in mcptasks_additions, each
// with the oldest version that may still open the data.
//
//go:embed migrations
var migrations embed.FS

const (
	schemaVersion = 3
	// oldestReader is the oldest version whose programs work on schemaVersion.
	oldestReader = 1

	// lockTimeout is how long a step may queue for a table, as everyone else then
	// queues behind it. It tries again after about lockPause.
	lockTimeout = "100ms"
	lockPause   = time.Second
)

// A migrator brings a schema to schemaVersion.
type migrator struct {
	schema
	pool   *pgxpool.Pool
	logger *slog.Logger
}

// migrate takes steps until none is left. Each has its own transaction, as
// River's need, and no lock outlives one, as a transaction pooler needs.
func (m migrator) migrate(ctx context.Context, driver riverdriver.Driver[pgx.Tx]) error {
	river, err := rivermigrate.New(driver, &rivermigrate.Config{Schema: m.name, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	for done, refusals := false, 0; !done; {
		err := pgx.BeginTxFunc(ctx, m.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
			done, err = m.step(ctx, tx, river)
			return err
		})
		switch {
		case err == nil:
			continue
		case !hasCode(err, lockNotAvailable):
			return err
		}
		if refusals++; refusals%30 == 2 {
			m.logger.WarnContext(ctx, "mcptasks/postgres: the schema's upgrade waits for a lock, such as pg_dump holds", "schema", m.name)
		}
		if !sleep(ctx, lockPause/2+rand.N(lockPause)) {
			return fmt.Errorf("waiting for a lock, such as pg_dump holds: %w", errors.Join(ctx.Err(), err))
		}
	}
	return nil
}

func (m migrator) step(ctx context.Context, tx pgx.Tx, river *rivermigrate.Migrator[pgx.Tx]) (done bool, err error) {
	// The first timeout frees the lock if this process freezes while it holds it.
	if _, err := tx.Exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
		set_config('statement_timeout', '0', true), pg_advisory_xact_lock(hashtextextended($1, 0)), set_config('lock_timeout', $2, true)`,
		"mcptasks migration of "+m.name, lockTimeout); err != nil {
		return false, err
	}
	version, err := m.version(ctx, tx)
	if err != nil {
		return false, err
	}
	needed := version
	if version == 1 {
		if version, needed, err = m.additions(ctx, tx); err != nil {
			return false, err
		}
	} else if version > 1 {
		needed = schemaVersion + 1
	}
	if needed > schemaVersion {
		return false, fmt.Errorf("it is at version %d, which this program is too old for: upgrade mcptasks/postgres", version)
	}

	//nolint:staticcheck // deprecated because steps cannot share a transaction, and here they do not
	applied, err := river.MigrateTx(ctx, tx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{MaxSteps: 1, TargetVersion: riverVersion})
	switch {
	case err != nil:
		return false, fmt.Errorf("migrating River: %w", err)
	case len(applied.Versions) > 0:
		return false, nil
	case version >= schemaVersion:
		return true, nil
	}
	return false, m.apply(ctx, tx, version+1)
}

// apply brings the schema to a version from the one before.
func (m migrator) apply(ctx context.Context, tx pgx.Tx, version int) error {
	files, record := []string{"migrations/001_tasks.sql"}, `INSERT INTO mcptasks.mcptasks_migrations (version) VALUES (1)`
	if version > 1 {
		files, _ = fs.Glob(migrations, fmt.Sprintf("migrations/%03d/*.sql", version)) // only a bad pattern fails
		files = append(files, "migrations/grants.sql")
		record = fmt.Sprintf(`INSERT INTO mcptasks.mcptasks_additions (version, oldest_reader) VALUES (%d, %d)`, version, oldestReader)
	}
	for _, file := range files {
		script, err := migrations.ReadFile(file)
		if err == nil {
			_, err = tx.Exec(ctx, m.sql(string(script)))
		}
		if hasCode(err, insufficientPrivilege) {
			return fmt.Errorf("upgrading it to version %d takes the role that owns it: %w", version, err)
		} else if err != nil {
			return fmt.Errorf("applying %s: %w", file, err)
		}
	}
	_, err := tx.Exec(ctx, m.sql(record))
	return err
}

// additions returns the version of a schema that has at least the first, and the
// version that a program needs to open it.
func (m migrator) additions(ctx context.Context, tx pgx.Tx) (version, needed int, err error) {
	var counted bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'mcptasks_additions')`,
		m.name).Scan(&counted)
	if err != nil || !counted {
		return 1, 1, err
	}
	err = tx.QueryRow(ctx, m.sql(`SELECT max(version), max(oldest_reader) FROM mcptasks.mcptasks_additions`)).Scan(&version, &needed)
	return version, needed, err
}

// version returns the version in mcptasks_migrations, and claims a schema that is missing or
// empty. It creates only what is absent, so a role that may not create anything
// can open a current schema.
func (m migrator) version(ctx context.Context, tx pgx.Tx) (int, error) {
	var server, relations, version int
	var standby, exists, ours bool
	if err := tx.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery(),
			count(*) > 0, count(c.oid), coalesce(bool_or(c.relname = 'mcptasks_migrations'), false)
		FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = $1`,
		m.name).Scan(&server, &standby, &exists, &relations, &ours); err != nil {
		return 0, err
	}
	switch {
	case server < 14:
		return 0, fmt.Errorf("the server is PostgreSQL %d, and 14 or later is needed", server)
	case standby:
		return 0, errors.New("the server is a standby, which cannot be written to: connect to the primary, " +
			"or list both hosts and add target_session_attrs=read-write")
	case ours:
		err := tx.QueryRow(ctx, m.sql(`SELECT coalesce(max(version), 0) FROM mcptasks.mcptasks_migrations`)).Scan(&version)
		return version, err
	case relations > 0:
		return 0, errors.New("it holds tables that are not this package's: name another with WithSchema")
	case !exists:
		if _, err := tx.Exec(ctx, "CREATE SCHEMA "+pgx.Identifier{m.name}.Sanitize()); err != nil {
			return 0, err
		}
	}
	_, err := tx.Exec(ctx, m.sql(`CREATE TABLE mcptasks.mcptasks_migrations (
		version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`))
	return 0, err
}
