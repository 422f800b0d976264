package sqlite

const processesShare = true

// A guard has nothing to do on Windows; guard_unix.go says what it does elsewhere.
// Here a lock belongs to the handle that took it, and SQLite opens its files so that
// nobody can remove or replace them.
type guard struct{ path string }

func (*guard) pinDatabase() error { return nil }

func (*guard) pinIndex() error { return nil }

func (*guard) inTurn(work func() error) error { return work() }

func (*guard) begin(tx *transaction) error { return tx.run("BEGIN IMMEDIATE") }

func (*guard) end(err error) error { return err }

func (*guard) close(closeConnections func() error) error { return closeConnections() }
