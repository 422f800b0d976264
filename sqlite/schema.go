package sqlite

import (
	"context"
	"database/sql"
	_ "embed" // for the migrations
	"errors"
	"fmt"
)

// applicationID marks a file as ours. It spells "MCPT".
const applicationID = 0x4d435054

//go:embed v1.sql
var v1 string

// migrations[n] takes a file from version n to the next. Files in the wild were
// made by these scripts, so add to the list and never edit one.
var migrations = []string{v1}

var errForeign = errors.New("the file is not an mcptasks database")

type rowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// schemaVersion returns the version of a file that we can use, 0 if it is blank.
func schemaVersion(ctx context.Context, db rowQuerier) (int, error) {
	var id, version, objects int
	err := db.QueryRowContext(ctx, `
		SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &version, &objects)
	switch {
	case hasCode(err, codeNotADatabase):
		return 0, errForeign
	case err != nil:
		return 0, err
	case id == 0 && version == 0 && objects == 0:
		return 0, nil
	case id != applicationID || version < 1:
		return 0, errForeign
	}
	return version, checkVersion(version)
}

func checkVersion(version int) error {
	if version > len(migrations) {
		return fmt.Errorf("the file has schema version %d and this program knows only up to %d: upgrade the program",
			version, len(migrations))
	}
	return nil
}

// migrate brings the schema up to date. It looks at the version under the write
// lock, because another process may be doing the same.
func migrate(ctx context.Context, conn *sql.Conn) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails only if the transaction is over
	version, err := schemaVersion(ctx, tx)
	if err != nil {
		return err
	}
	for ; version < len(migrations); version++ {
		mark := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, version+1)
		if _, err := tx.ExecContext(ctx, migrations[version]+mark); err != nil {
			return fmt.Errorf("migrate to schema version %d: %w", version+1, err)
		}
	}
	return tx.Commit()
}
