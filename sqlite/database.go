package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

// maxReaders bounds the connections that read, each with a page cache of 2 MB.
const maxReaders = 8

var errClosed = errors.New("the store is closed; close it only after Manager.Shutdown")

// A database is the open file, which the parts of a Store share.
type database struct {
	readers *statements
	writer  *writer
	holders *holders
	close   func() error
}

func openDatabase(ctx context.Context, path string) (*database, error) {
	path, err := ensureFile(path)
	if err != nil {
		return nil, err
	}
	if err := guard.CheckPlace(path); err != nil {
		return nil, err
	}
	if err := checkWritable(ctx, path); err != nil {
		return nil, err
	}
	version, err := inspect(ctx, path)
	if err != nil {
		return nil, err
	}
	if version == 0 { // somebody else may have made the blank file
		if err := os.Chmod(path, private); err != nil {
			return nil, err
		}
	}
	if err := ensureLog(ctx, path, version); err != nil {
		return nil, err
	}

	conn, err := openWriteConn(ctx, path, version)
	if err != nil {
		return nil, err
	}
	reads, err := connect(path, readOptions)
	if err != nil {
		return nil, errors.Join(err, conn.close())
	}
	reads.SetMaxOpenConns(maxReaders)
	reads.SetMaxIdleConns(maxReaders)

	db := &database{readers: &statements{db: reads}, writer: startWriter(conn)}
	db.holders = joinHolders(ctx, path, db.readers)
	db.close = sync.OnceValue(func() error {
		db.writer.stop()
		db.holders.leave()
		return errors.Join(reads.Close(), conn.close())
	})
	return db, nil
}

// wrap says where an error of the database came from.
func wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlite: %s: %w", operation, err)
}
