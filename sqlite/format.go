package sqlite

import (
	"context"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"time"
)

// The schema sets these two in the file's header.
const applicationID, formatVersion = 0x4d435054, 2

// upgradeWait is how long Open waits for another process, which may be upgrading the same file.
const upgradeWait = 10 * time.Minute

//go:embed schema.sql
var schema string

var errForeign = errors.New("the file is not an mcptasks database")

// readFormat returns the version of a file that this program can use. That of a blank one is 0.
func readFormat(ctx context.Context, db *statements) (version int, err error) {
	var id, objects int
	err = db.one(ctx, []any{&id, &version, &objects},
		"SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version")
	switch {
	case hasCode(err, codeNotADatabase):
		return 0, errForeign
	case err != nil, id == 0 && version == 0 && objects == 0:
		return 0, err
	case id != applicationID || version < 1:
		return 0, errForeign
	}
	return version, checkNotNewer(version)
}

func checkNotNewer(version int) error {
	if version > formatVersion {
		return fmt.Errorf("the file has schema version %d and this program knows only up to %d: upgrade the program", version, formatVersion)
	}
	return nil
}

// checkNotUpgraded refuses a file that a newer program has upgraded since it was opened.
func checkNotUpgraded(tx *transaction) error {
	var version int
	if err := tx.scan([]any{&version}, "PRAGMA user_version"); err != nil {
		return err
	}
	return checkNotNewer(version)
}

// ensureFormat gives today's format to a file that had some version when it was inspected.
func ensureFormat(ctx context.Context, conn *writeConn, inspected int) error {
	if inspected == formatVersion {
		return nil
	}
	patience := lockTimeout
	if inspected > 0 {
		patience = upgradeWait
	}
	err := transact(ctx, conn, patience, func(tx *transaction) error {
		// Another process may have come first.
		switch version, err := readFormat(context.Background(), conn.statements); {
		case err != nil, version == formatVersion:
			return err
		case version == 0:
			return tx.run(schema)
		}
		if err := upgrade(ctx, tx); err != nil {
			return fmt.Errorf("upgrade to schema version %d: %w", formatVersion, err)
		}
		return nil
	})
	if err == nil && inspected > 0 {
		// The log is now as long as the file. If readers keep it so, a later write or Erase sees to it.
		_ = (&writeAheadLog{conn: conn}).checkpoint("TRUNCATE", checkpointWait)
	}
	return err
}
