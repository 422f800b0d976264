package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcptasks/mcptasks/internal/async"
)

const (
	defaultSchema = "mcptasks"
	// maxWrites bounds the writes under way, with those that nobody waits for any more.
	maxWrites = 16
	// abandonedGrace is how long such a write may keep its place in the pool.
	abandonedGrace = time.Second
	// keepFor is how long a connection waits for the next write of a run.
	keepFor = 100 * time.Millisecond
)

// The codes of the server's errors that the store acts on.
const (
	checkViolation        = "23514"
	readOnlyTransaction   = "25006"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	lockNotAvailable      = "55P03"
)

// A database sends statements to one schema, over the application's pool.
type database struct {
	pool   *pgxpool.Pool
	schema string
	logger *slog.Logger
	// strict is set if transactions are not READ COMMITTED unless they ask for it.
	strict bool
	writes async.Semaphore
	// reconnected is when the primary was last found to have moved, in Unix seconds.
	reconnected atomic.Int64
	warned      atomic.Int64
}

// sql points a statement that is written for the default schema at this one.
func (db *database) sql(statement string) string {
	if db.schema == defaultSchema {
		return statement
	}
	return strings.ReplaceAll(statement, defaultSchema+".", `"`+db.schema+`".`)
}

// channel names the notification channel of a namespace. Channels span the
// database, so it depends on the schema too.
func (db *database) channel(namespace string) string {
	return "mcptasks:" + key(db.schema, namespace).String()
}

// settings begins each transaction, since the sessions are the application's. A plan is made
// once, often while the tables are empty, and must still go by index when they are large.
// For that reason too, statements say ORDER BY and LIMIT where min or max would read better.
// Nobody cancels a write, so it gives up on a lock at about the time when its caller has.
const settings = `SELECT set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('lock_timeout', '10s', true)`

// endIdleTransaction frees the locks of a process that freezes between two statements.
const endIdleTransaction = "idle_in_transaction_session_timeout = '5s'"

// A transaction is some statements that go to the server in one round trip. The server
// commits them by itself, so a process that freezes meanwhile holds no lock.
type transaction struct {
	pgx.Batch
	db *database
}

var readCommitted = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}

func (db *database) begin() *transaction {
	t := &transaction{db: db}
	if db.strict {
		t.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	}
	t.Queue(settings)
	return t
}

// beginLong begins a transaction of several round trips, which River's statements need. If this
// process freezes between them, the server ends it. It is for sendLong.
func (db *database) beginLong() *transaction {
	t := &transaction{db: db}
	t.BeginTx(readCommitted)
	t.Queue(settings)
	t.Queue("SET LOCAL " + endIdleTransaction)
	return t
}

// sendLong sends the first round trip, and leaves the next ones to f. What that adds to last goes with the commit.
func (t *transaction) sendLong(ctx context.Context, conn *pgx.Conn, f func(tx pgx.Tx, last *transaction) error) error {
	first, last := conn.SendBatch(ctx, &t.Batch), &transaction{db: t.db}
	if err := first.Close(); err != nil {
		return err
	}
	if err := f(first.Tx(), last); err != nil {
		return err
	}
	last.Queue("COMMIT")
	return conn.SendBatch(ctx, &last.Batch).Close()
}

// A query is one statement of a transaction.
type query struct{ *pgx.QueuedQuery }

func (t *transaction) add(statement string, args ...any) query {
	return query{t.Queue(t.db.sql(statement), args...)}
}

// each has every row of the result scanned into dest, and then calls f.
func (q query) each(dest []any, f func()) {
	q.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, dest, func() error { f(); return nil })
		return err
	})
}

// ended returns the statements to send, with a COMMIT if begin has added a BEGIN.
func (t *transaction) ended() *pgx.Batch {
	if t.db.strict {
		t.Queue("COMMIT")
	}
	return &t.Batch
}

// send is for reads, and for writes that nobody relies on: it interrupts them when ctx ends.
func (t *transaction) send(ctx context.Context) error {
	return t.db.followPrimary(t.db.pool.SendBatch(ctx, t.ended()).Close())
}

// commit is for other writes. It returns when ctx ends, but leaves them to finish; see write.
func (t *transaction) commit(ctx context.Context) error {
	done := make(chan error, 1)
	go func() { done <- t.write(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// write is like commit, but waits for the server's answer. It is for the goroutine of a batcher.
func (t *transaction) write(ctx context.Context) error {
	return t.db.write(ctx, nil, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.SendBatch(ctx, t.ended()).Close()
	})
}

// exec sends one statement; see send.
func (db *database) exec(ctx context.Context, statement string, args ...any) error {
	t := db.begin()
	t.add(statement, args...)
	return t.send(ctx)
}

// collect returns the rows of one statement.
func collect[T any](ctx context.Context, db *database, to pgx.RowToFunc[T], statement string, args ...any) (all []T, err error) {
	t := db.begin()
	t.add(statement, args...).Query(func(rows pgx.Rows) (err error) {
		all, err = pgx.AppendRows(all, rows, to)
		return err
	})
	if err := t.send(ctx); err != nil {
		return nil, err
	}
	return all, nil
}

// write gives f a connection, and a context that does not end. If last is not nil, writes that follow
// each other closely pass their connection on through it, while the pool has another to spare.
//
// To interrupt f, pgx would send a cancel request, which ends a commit's wait for a
// synchronous standby and shows every reader what a fail-over would lose. Instead, soon
// after ctx has ended the connection leaves the pool, and it is closed once the server
// has answered or TCP has given up on it.
func (db *database) write(ctx context.Context, last *atomic.Pointer[pgxpool.Conn], f func(context.Context, *pgx.Conn) error) (err error) {
	if !db.writes.TakeUnless(ctx) {
		return fmt.Errorf("waiting behind %d writes that the database has not finished: %w", maxWrites, ctx.Err())
	}
	defer db.writes.Release()
	var pooled *pgxpool.Conn
	if last != nil {
		pooled = last.Swap(nil)
	}
	if pooled == nil {
		if pooled, err = db.pool.Acquire(ctx); err != nil {
			return err
		}
	}

	conn, unending, answered := pooled.Conn(), context.WithoutCancel(ctx), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-answered:
			pooled.Release()
		case <-time.After(abandonedGrace):
			pooled.Hijack()
			<-answered
			_ = conn.Close(unending) // it has nothing left to say
		}
	})
	err = f(unending, conn)
	if err != nil && conn.PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(unending, "ROLLBACK") // or else the pool discards the connection
	}
	close(answered)
	if stop() && (err != nil || last == nil || !db.keep(pooled, last)) {
		pooled.Release()
	}
	return db.followPrimary(err)
}

// keep leaves a connection in last, and soon gives it back to the pool unless it is then in use.
func (db *database) keep(pooled *pgxpool.Conn, last *atomic.Pointer[pgxpool.Conn]) bool {
	if stat := db.pool.Stat(); stat.AcquiredConns() == stat.MaxConns() || !last.CompareAndSwap(nil, pooled) {
		return false
	}
	time.AfterFunc(keepFor, func() {
		if last.CompareAndSwap(pooled, nil) {
			pooled.Release()
		}
	})
	return true
}

// followPrimary returns err. If that comes from a server which no longer takes writes, it
// first closes the pool's connections. After a switch-over they all lead to the old primary,
// and work well enough that nothing else would ever replace them.
func (db *database) followPrimary(err error) error {
	if hasCode(err, readOnlyTransaction) && atMostEvery(1, &db.reconnected) {
		db.pool.Reset()
		db.warn("the server has become read-only, so reconnecting; a URL with several hosts needs target_session_attrs=read-write", err)
	}
	return err
}

// warn logs a fault, but not often, because in an outage every try fails.
func (db *database) warn(message string, err error) {
	if atMostEvery(10, &db.warned) {
		db.logger.Warn("mcptasks/postgres: "+message, "error", err)
	}
}

func atMostEvery(seconds int64, last *atomic.Int64) bool {
	then, now := last.Load(), time.Now().Unix()
	return (now-then >= seconds || now < then) && last.CompareAndSwap(then, now)
}

// hasCode reports whether the server refused something with one of some codes, or with a code of
// one of some classes, which are their first two characters.
func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(refusal.Code, code) })
}

// failure says what was being done, unless err is nil.
func failure(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("postgres: %s: %w", doing, err)
}

// key digests names. Keys are stored, and upgrade.sql makes them too, so this must never change.
func key(names ...string) pgtype.UUID {
	sum := sha256.Sum256([]byte(strings.Join(names, "\x00")))
	return pgtype.UUID{Bytes: [16]byte(sum[:16]), Valid: true}
}

func ownerKey(namespace, owner string) pgtype.UUID { return key(namespace, "owner", owner) }
func toolKey(namespace, tool string) pgtype.UUID   { return key(namespace, "tool", tool) }

// keys are the digests by which a task is found and counted.
type keys struct{ namespaceKey, ownerKey, toolKey, ownerToolKey pgtype.UUID }

func keysOf(namespace, owner, tool string) keys {
	return keys{key(namespace), ownerKey(namespace, owner), toolKey(namespace, tool), key(namespace, "owner", owner, "tool", tool)}
}

// nullable makes the zero time NULL.
func nullable(t time.Time) pgtype.Timestamptz { return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()} }

// notNull keeps pgx from taking no bytes for NULL.
func notNull(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

// mayTry reports whether a write may be tried, which it may until ctx ends. It first pauses
// one that has met others, for longer the more often it has.
func mayTry(ctx context.Context, conflicts int) bool {
	return conflicts == 0 || async.Sleep(ctx, rand.N(time.Millisecond<<min(conflicts-1, 6)), nil)
}
