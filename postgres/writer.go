package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
)

// maxEdits bounds the updates between their read and their write. A renewal makes an
// update start again, and in a long line of them one would always come between the two.
const maxEdits = 2 * maxBatchRows

// A writer creates and updates records. It holds no lock while it decides what to write.
// The statements in write.go skip a record if what was decided no longer holds, and the
// writer then finds out why, and either refuses its caller or tries again.
type writer struct {
	db     *database
	reader *reader
	queue  *queue
	places *places
	edits  async.Semaphore
	recent recentRecords
	// Writes that add or remove a job take several round trips, so they have batchers of their own.
	creates, updates, createsWithJobs, updatesWithJobs batcher[*write]
	// Each connection fills pages of its own, so jobs that go over one lie in order. While a
	// snapshot is open River reads past every old job, and in that order it reads far fewer pages.
	jobsConn atomic.Pointer[pgxpool.Conn]
}

func newWriter(db *database, reader *reader, queue *queue, places *places) *writer {
	w := &writer{db: db, reader: reader, queue: queue, places: places, edits: make(async.Semaphore, maxEdits)}
	w.creates.send, w.updates.send = w.send, w.send
	w.createsWithJobs.send, w.updatesWithJobs.send = w.sendWithJobs, w.sendWithJobs
	return w
}

// Create implements [driver.Store].
func (w *writer) Create(ctx context.Context, rec driver.Record, journal [][]byte, unfinished driver.Quota) (driver.Record, error) {
	for conflicts := 0; mayTry(ctx, conflicts); conflicts++ {
		request := newWrite(driver.Record{}, driver.Edit{Record: rec, Append: journal})
		request.unfinished = unfinished
		if written, err := w.try(ctx, request); err != nil {
			return driver.Record{}, failure("creating a task", err)
		} else if written {
			return request.Record, nil
		}
		if other, err := w.refuseCreate(ctx, request); err != nil {
			return other, err
		}
	}
	return driver.Record{}, ctx.Err()
}

// refuseCreate returns the reason why a record cannot be added, if there still is one.
// It deletes an expired record that is in the way.
func (w *writer) refuseCreate(ctx context.Context, r *write) (other driver.Record, err error) {
	var total, owned int
	var hasRival bool
	t, names := w.db.begin(), []any{r.Namespace, r.ID, r.JoinKey}
	t.add(`DELETE FROM mcptasks.tasks WHERE ctid = ANY (ARRAY(SELECT ctid FROM `+rivals+` WHERE expires_at <= now()))`, names...)
	t.add(`SELECT EXISTS (SELECT FROM `+rivals+` WHERE `+unexpired+`), `+used("$4")+`, `+used("$5"),
		append(names, r.namespaceKey, r.ownerKey)...).each([]any{&hasRival, &total, &owned}, func() {})
	if err := t.commit(ctx); err != nil {
		return other, failure("creating a task", err)
	} else if !hasRival {
		return other, r.unfinished.Check(r.Owner, total, owned)
	}
	found, err := collect(ctx, w.db, toRecord, selectRecords+rivals+` WHERE `+unexpired, names...)
	if len(found) == 0 {
		return other, failure("creating a task", err)
	}
	return found[0], driver.ErrExists
}

// rivals are the records of the namespace $1 that have the ID $2 or the join key $3.
const rivals = `(SELECT ctid, * FROM mcptasks.tasks WHERE id = $2 AND namespace = $1
	UNION ALL SELECT ctid, * FROM mcptasks.tasks WHERE join_key = $3 AND namespace = $1) t`

// used is the count that a key has in the table quotas.
func used(key string) string {
	return `coalesce((SELECT used FROM mcptasks.quotas WHERE key = ` + key + `), 0)`
}

// Update implements [driver.Store].
func (w *writer) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	for conflicts := 0; mayTry(ctx, conflicts); conflicts++ {
		if rec, written, err := w.tryUpdate(ctx, namespace, id, edit); written || err != nil {
			return rec, err
		}
	}
	return driver.Record{}, ctx.Err()
}

func (w *writer) tryUpdate(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (_ driver.Record, written bool, err error) {
	if !w.edits.TakeUnless(ctx) {
		return driver.Record{}, false, fmt.Errorf("postgres: waiting behind %d other updates: %w", maxEdits, ctx.Err())
	}
	defer w.edits.Release()

	// A recent record may be out of date. The write would show that, but the edit's
	// error would not, so only an error for a record that has just been read counts.
	old, now, recent := w.recent.take(namespace, id)
	e := driver.Edit{Record: old, Now: now}
	if !recent || edit(&e) != nil {
		if old, now, err = w.reader.read(ctx, namespace, id, false); err != nil {
			return driver.Record{}, false, err
		}
		e = driver.Edit{Record: old, Now: now}
		if err := edit(&e); err != nil {
			return driver.Record{}, false, err
		}
	}

	request := newWrite(old, e)
	if request.step(driver.PlaceTaken) > 0 && e.Places != (driver.Quota{}) {
		if err := w.places.refuse(ctx, request); err != nil {
			return driver.Record{}, false, err
		}
	}
	if written, err = w.try(ctx, request); !written {
		return driver.Record{}, false, failure("updating a task", err)
	}
	return request.Record, true, nil
}

// try sends a write, and reports whether it was made.
func (w *writer) try(ctx context.Context, r *write) (written bool, err error) {
	to := &w.updates
	switch {
	case r.isNew() && r.movesJob():
		to = &w.createsWithJobs
	case r.isNew():
		to = &w.creates
	case r.movesJob():
		to = &w.updatesWithJobs
	}
	sent := time.Now()
	switch err := to.do(ctx, r.Namespace, r.ID, r.size(), r); {
	case lostRace(err):
		return false, nil
	case err != nil || !r.written:
		return false, err
	case r.isNew():
		r.Record = r.Created(r.now)
	}
	w.recent.put(r.Record, r.now, sent)
	return true, nil
}

// send makes a batch of creates, or one of updates, in one statement.
func (w *writer) send(ctx context.Context, _ string, batch []*write) error {
	t := w.db.begin()
	addWrites(t, batch, true)
	return t.write(ctx)
}

// sendWithJobs is like send, but also has River insert and delete jobs. Until the last round
// trip, which commits, it has locked only its own tasks. So if this process freezes in
// between, no other task waits for the server to end the transaction.
func (w *writer) sendWithJobs(ctx context.Context, namespace string, batch []*write) error {
	return w.db.write(ctx, &w.jobsConn, func(ctx context.Context, conn *pgx.Conn) error {
		first := w.db.beginLong()
		turns := readTurns(first, batch)
		addWrites(first, batch, false)
		return first.sendLong(ctx, conn, func(tx pgx.Tx, last *transaction) error {
			written := slices.DeleteFunc(slices.Clone(batch), func(r *write) bool { return !r.written })
			var entering []*job
			var leaving []string
			for _, r := range written {
				if r.Phase == driver.PhaseQueued {
					entering = append(entering, turns.next(r))
				} else {
					leaving = append(leaving, r.ID)
				}
			}
			if err := w.queue.remove(ctx, tx, namespace, leaving); err != nil {
				return err
			}
			err := w.queue.insertJobs(ctx, tx, last, insertRows, entering)
			addCounts(last, written)
			return err
		})
	})
}

const (
	// recentFor is short, so that the database's time can be reckoned from this
	// process's, and so that a task which writes seldom takes no memory here.
	recentFor      = time.Second
	maxRecentBytes = 4 << 10
)

// recentRecords are the held records that this process has just written. Their next Update is most
// likely its own too, and can skip the read. They are only a guess, which that Update's write checks.
type recentRecords struct{ byName sync.Map }

type recentRecord struct {
	driver.Record
	// now is the database's time for the write, which this process sent and then saw answered.
	now, sent, answered time.Time
}

func (rs *recentRecords) put(rec driver.Record, now, sent time.Time) {
	if rec.Phase == driver.PhaseHeld && len(rec.Message)+len(rec.State) <= maxRecentBytes {
		name, r := [2]string{rec.Namespace, rec.ID}, &recentRecord{Record: rec, now: now, sent: sent, answered: time.Now()}
		rs.byName.Store(name, r)
		time.AfterFunc(recentFor, func() { rs.byName.Delete(name) }) // at worst this costs a later one its read
	}
}

// take removes a record, and returns it with the database's time or a little before.
func (rs *recentRecords) take(namespace, id string) (_ driver.Record, now time.Time, ok bool) {
	found, _ := rs.byName.LoadAndDelete([2]string{namespace, id})
	r, ok := found.(*recentRecord)
	if !ok || time.Since(r.sent.Round(0)) > recentFor { // only the wall clock runs while a machine sleeps
		return driver.Record{}, now, false
	}
	return r.Record, r.now.Add(time.Since(r.answered)).Truncate(time.Microsecond), true
}
