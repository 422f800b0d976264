package guard

// ProcessesShare reports whether several processes may have a database open.
const ProcessesShare = true

// A Guard has nothing to do on Windows. Here a lock belongs to the handle that took it, and
// SQLite opens its files so that nobody can remove or replace them.
type Guard struct{ path string }

// PinDatabase does nothing.
func (*Guard) PinDatabase() error { return nil }

// PinIndex does nothing.
func (*Guard) PinIndex() error { return nil }

// InTurn runs work.
func (*Guard) InTurn(work func() error) error { return work() }

// Begin starts a transaction on the connection behind run.
func (*Guard) Begin(run func(statement string) error) error { return run("BEGIN IMMEDIATE") }

// End returns the transaction's error.
func (*Guard) End(err error) error { return err }

// Close calls closeConnections.
func (*Guard) Close(closeConnections func() error) error { return closeConnections() }
