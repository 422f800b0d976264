package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/mcptasks/mcptasks/internal/async"
)

var (
	//go:embed schema.sql
	schemaSQL string
	//go:embed upgrade.sql
	upgradeSQL string
)

const (
	// schemaVersion is what mcptasks_migrations says of schema.sql. It says 1 of all three
	// earlier schemas, whose programs refuse any higher number.
	schemaVersion = 4

	// lockTimeout is how long a step may queue for a table, as everyone else then
	// queues behind it. It tries again after about lockPause.
	lockTimeout = "100ms"
	lockPause   = time.Second
)

// A migrator brings a schema to schemaVersion, and River's tables to the version of the River in the build.
type migrator struct {
	db    *database
	queue *queue
}

// migrate takes steps until none is left. Each has its own transaction, as
// River's need, and no lock outlives one, as a transaction pooler needs.
func (m migrator) migrate(ctx context.Context) error {
	river, err := rivermigrate.New(riverpgxv5.New(nil), &rivermigrate.Config{Schema: m.db.schema, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	for done, refusals := false, 0; !done; {
		err := pgx.BeginTxFunc(ctx, m.db.pool, readCommitted, func(tx pgx.Tx) (err error) {
			done, err = m.step(ctx, tx, river)
			return err
		})
		if err == nil {
			continue
		} else if done = false; !hasCode(err, lockNotAvailable, deadlockDetected) {
			return err
		}
		if refusals++; refusals%30 == 2 {
			m.db.logger.WarnContext(ctx, "mcptasks/postgres: the schema's upgrade waits for a lock, such as pg_dump holds", "schema", m.db.schema)
		}
		if !async.Sleep(ctx, lockPause/2+rand.N(lockPause), nil) {
			return fmt.Errorf("waiting for a lock, such as pg_dump holds: %w", errors.Join(ctx.Err(), err))
		}
	}
	return nil
}

// The server's timeouts are meant for requests, and an upgrade takes longer, as does the wait for another
// replica's. SET comes first because it takes no time. The last frees the locks if this process freezes.
const withoutTimeouts = `SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
	SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) IS NOT NULL;
	SET LOCAL idle_in_transaction_session_timeout = '10s'`

func (m migrator) step(ctx context.Context, tx pgx.Tx, river *rivermigrate.Migrator[pgx.Tx]) (done bool, err error) {
	if _, err := tx.Exec(ctx, withoutTimeouts); err != nil {
		return false, err
	}
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, "mcptasks migration of "+m.db.schema); err != nil {
		return false, err
	}
	version, err := m.version(ctx, tx)
	if err != nil {
		return false, err
	} else if version > schemaVersion {
		return false, fmt.Errorf("it is at version %d, which this program is too old for: upgrade mcptasks/postgres", version)
	}
	validation, err := river.ValidateTx(ctx, tx, nil)
	if err != nil || validation.OK && version == schemaVersion {
		return true, err
	}

	what, change := fmt.Sprintf("upgrading it to version %d", schemaVersion), func() error { return m.apply(ctx, tx, version) }
	if !validation.OK {
		what, change = "migrating River's tables for the River in this build", func() error {
			//nolint:staticcheck // deprecated because steps cannot share a transaction, and here they do not
			_, err := river.MigrateTx(ctx, tx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{MaxSteps: 1})
			return err
		}
	}
	if version == 0 {
		err = change()
	} else {
		err = m.asOwner(ctx, tx, change)
	}
	if errors.Is(err, errNotOwner) || hasCode(err, insufficientPrivilege) {
		return false, fmt.Errorf("%s takes the role that owns it: %w", what, err)
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", what, err)
	}
	return false, nil
}

// version returns the version in mcptasks_migrations, and claims a schema that is missing or
// empty. It creates only what is absent, so a role that may not create anything
// can open a current schema.
func (m migrator) version(ctx context.Context, tx pgx.Tx) (int, error) {
	var server, relations, version int
	var standby, exists, ours bool
	if err := tx.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery(), current_setting('default_transaction_isolation') <> 'read committed',
			count(*) > 0, count(c.oid), coalesce(bool_or(c.relname = 'mcptasks_migrations'), false)
		FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = $1`,
		m.db.schema).Scan(&server, &standby, &m.db.strict, &exists, &relations, &ours); err != nil {
		return 0, err
	}
	switch {
	case server < 14:
		return 0, fmt.Errorf("the server is PostgreSQL %d, and 14 or later is needed", server)
	case standby:
		return 0, errors.New("the server is a standby, which cannot be written to: connect to the primary, " +
			"or list both hosts and add target_session_attrs=read-write")
	case ours:
		err := tx.QueryRow(ctx, m.db.sql(`SELECT coalesce(max(version), 0) FROM mcptasks.mcptasks_migrations`)).Scan(&version)
		return version, err
	case relations > 0:
		return 0, errors.New("it holds tables that are not this package's: name another with WithSchema")
	case !exists:
		if _, err := tx.Exec(ctx, `CREATE SCHEMA "`+m.db.schema+`"`); err != nil {
			return 0, err
		}
	}
	_, err := tx.Exec(ctx, m.db.sql(`CREATE TABLE mcptasks.mcptasks_migrations (
		version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`))
	return 0, err
}

// apply makes the tables of schema.sql, and moves the tasks of an earlier schema into them.
func (m migrator) apply(ctx context.Context, tx pgx.Tx, version int) error {
	script := schemaSQL
	if version > 0 {
		tables, indexes, _ := strings.Cut(schemaSQL, "-- An upgrade copies its rows here")
		_, indexes, _ = strings.Cut(indexes, "\n")
		script = strings.Replace(upgradeSQL, "-- The tables of schema.sql are made here.", tables, 1) + indexes + "ANALYZE mcptasks.tasks;"
	}
	if _, err := tx.Exec(ctx, m.db.sql(script+fmt.Sprintf("INSERT INTO mcptasks.mcptasks_migrations (version) VALUES (%d)", schemaVersion))); err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, m.db.sql(`SELECT `+jobColumns+` FROM mcptasks.queue ORDER BY turn`))
	queued, err := pgx.CollectRows(rows, scanJob)
	if err != nil {
		return err
	}
	last := &transaction{db: m.db}
	for jobs := range slices.Chunk(queued, 1000) {
		if err := m.queue.replace(ctx, tx, last, jobs); err != nil {
			return err
		}
	}
	return tx.SendBatch(ctx, &last.Batch).Close()
}

var errNotOwner = errors.New("this role does not")

// relations lists the tables and sequences of the schema $1, each with the rights that others have on it.
const relations = `
	SELECT format('%I.%I', nspname, relname), relname, relkind = 'S', ARRAY(
		SELECT format('GRANT %s ON {} TO %s%s', privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
			CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
		FROM aclexplode(relacl) WHERE grantee <> relowner)
	FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relkind IN ('r', 'S')`

type relation struct {
	Qualified, Name string
	Sequence        bool
	Grants          []string
}

// asOwner changes a schema that is in use. What the change makes belongs to the owner of the rest, and
// has the rights of the table that it replaces or else of tasks, so that restricted roles go on working.
func (m migrator) asOwner(ctx context.Context, tx pgx.Tx, change func() error) error {
	list := func() ([]relation, error) {
		rows, _ := tx.Query(ctx, relations, m.db.schema)
		return pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
	}
	var owner bool
	if err := tx.QueryRow(ctx, m.db.sql(`SELECT CASE WHEN pg_has_role(relowner, 'USAGE') THEN set_config('role', pg_get_userbyid(relowner), true) END IS NOT NULL
		FROM pg_class WHERE oid = 'mcptasks.tasks'::regclass`)).Scan(&owner); err != nil {
		return err
	} else if !owner {
		return errNotOwner
	}
	before, err := list()
	if err != nil {
		return err
	}
	var script strings.Builder
	grants := map[string][]string{}
	for _, r := range before {
		grants[r.Name] = r.Grants
		if !r.Sequence {
			// Autovacuum gives way only to a lock that waits for a second or so. This one may, since
			// no reader or writer queues behind it, and then it keeps autovacuum away.
			script.WriteString("LOCK TABLE " + r.Qualified + " IN SHARE UPDATE EXCLUSIVE MODE;")
		}
	}
	if _, err := tx.Exec(ctx, script.String()+"SET LOCAL lock_timeout = '"+lockTimeout+"'"); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}

	after, err := list()
	if err != nil {
		return err
	}
	script.Reset()
	for _, r := range after {
		rights, known := grants[r.Name]
		if !known && r.Sequence {
			rights = grants["river_job_id_seq"]
		} else if !known {
			rights = grants["tasks"]
		}
		for _, grant := range rights {
			script.WriteString(strings.Replace(grant, "{}", r.Qualified, 1) + ";")
		}
	}
	_, err = tx.Exec(ctx, script.String())
	return err
}
