package sqlite

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/mcptasks/mcptasks/driver"
)

// pagesRead returns how often f fetched a page, which measures its cost without a clock.
func pagesRead(t *testing.T, s *Store, f func() error) int {
	pool := s.readers.db.(*sql.DB)
	pool.SetMaxOpenConns(1)
	sinceLast := func() (pages int) {
		conn, err := pool.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		for _, op := range []sqlite.DBStatusOp{sqlite.DBStatusCacheHit, sqlite.DBStatusCacheMiss} {
			require.NoError(t, conn.Raw(func(driver any) error {
				n, _, err := driver.(sqlite.DBStatus).Status(op, true)
				pages += n
				return err
			}))
		}
		return pages
	}
	sinceLast()
	require.NoError(t, f())
	return sinceLast()
}

func TestReadsDoNotScan(t *testing.T) {
	const tasks, most = 2000, 200 // a scan would fetch a page or two for each task
	s, ctx := mustOpen(t, tempPath(t)), t.Context()
	spread(tasks, 64, func(i int) {
		rec := newRecord()
		rec.Owner, rec.Tool = fmt.Sprint("owner ", i%2), fmt.Sprint("tool ", i/2%2)
		_, err := s.Create(ctx, rec, nil, roomy)
		assert.NoError(t, err)
		mustUpdate(t, s, rec.ID, func(e *driver.Edit) {
			switch i / 4 % 3 {
			case 0:
				ending(nil, 2*time.Hour)(e)
				e.Record.DueAt = rec.DueAt
			case 1:
				e.Record.Phase, e.Record.Stage = driver.PhaseParked, driver.StageAsleep
			}
		})
	})
	both := []driver.Stage{driver.StageSucceeded, driver.StageAsleep}
	for _, q := range []driver.Query{
		{}, {Owner: "owner 1"}, {Tool: "tool 1"}, {Stages: both}, {Owner: "owner 0", Tool: "tool 1", Stages: both},
		{Owner: "nobody"}, {Tool: "none"}, {Stages: []driver.Stage{driver.StageQueued}}, {AfterCreatedAt: now()},
	} {
		for _, q.NewestFirst = range []bool{false, true} {
			q.Limit = 5
			assert.Less(t, pagesRead(t, s, func() error { _, err := s.Find(ctx, q); return err }), most, "%+v", q)
		}
	}
	find := func(q driver.Query) func() error {
		q.Limit = 1000
		return func() error { _, err := s.Find(ctx, q); return err }
	}
	for name, f := range map[string]func() error{
		"due":      find(driver.Query{Due: driver.DueUnfinished, Within: time.Minute}),
		"due end":  find(driver.Query{Due: driver.DueEnded, Within: time.Minute}),
		"queued":   find(driver.Query{Stages: []driver.Stage{driver.StageQueued}}),
		"short ID": find(driver.Query{ShortID: "8888888g"}),
		"purge":    func() error { _, err := s.Purge(ctx, 1000); return err },
		"count":    func() error { _, err := s.Counts(ctx, ""); return err },
		"endings":  func() error { _, err := s.Endings(ctx, "", time.Time{}); return err },
		"usage":    func() error { _, err := s.Usage(ctx, "", "owner 1"); return err },
	} {
		assert.Less(t, pagesRead(t, s, f), 20, name)
	}
}

// The contract's suite cannot make tasks at one moment, and the indexes do not order them.
func TestPagesEndInTheMiddleOfAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		var want []string
		for range 3 {
			var ids []string
			for i := range 7 {
				rec := newRecord()
				rec.Tool = fmt.Sprint(i % 2)
				require.NoError(t, creator(t, s, rec, roomy)())
				ids = append(ids, rec.ID)
			}
			want = append(want, slices.Sorted(slices.Values(ids))...)
			time.Sleep(time.Microsecond)
		}
		for _, q := range []driver.Query{{}, {NewestFirst: true}, {Owner: newRecord().Owner}} {
			var got []string
			for q.Limit = 3; len(got) < len(want); {
				page, err := s.Find(t.Context(), q)
				require.NoError(t, err)
				require.Len(t, page, q.Limit)
				for _, rec := range page {
					got, q.AfterCreatedAt, q.AfterID = append(got, rec.ID), rec.CreatedAt, rec.ID
				}
			}
			if q.NewestFirst {
				slices.Reverse(got)
			}
			assert.Equal(t, want, got)
		}
	})
}

func TestNextInLineDoesNotReadOwnersAtTheirLimit(t *testing.T) {
	t.Parallel()
	s, ctx := mustOpen(t, tempPath(t)), t.Context()
	want := func(owner string) driver.Record {
		rec := newRecord()
		rec.Owner, rec.Place = owner, driver.PlaceWanted
		_, err := s.Create(ctx, rec, nil, roomy)
		assert.NoError(t, err)
		return rec
	}
	spread(1000, 64, func(i int) {
		mustUpdate(t, s, want(fmt.Sprint(i)).ID, func(e *driver.Edit) { e.Record.Place = driver.PlaceTaken })
		want(fmt.Sprint(i))
	})
	nextIs := func(want string) {
		assert.Less(t, pagesRead(t, s, func() error {
			id, err := s.NextInLine(ctx, "", "export", 1)
			assert.Equal(t, want, id)
			return err
		}), 15)
	}
	nextIs("")
	nextIs(want("newcomer").ID)
}

func TestReadsSkipLongValuesThatTheyDoNotReturn(t *testing.T) {
	s, ctx, rec, long := mustOpen(t, tempPath(t)), t.Context(), newRecord(), make([]byte, 1<<20)
	_, err := s.Create(ctx, rec, [][]byte{long, []byte("short"), long}, roomy)
	require.NoError(t, err)
	offset := 0
	for _, data := range slices.Concat([][]byte{long}, slices.Repeat([][]byte{long[:3000]}, 200), [][]byte{long}) {
		mustAppend(t, s, chunk(rec, offset, data))
		offset += len(data)
	}
	mustUpdate(t, s, rec.ID, ending(long, time.Hour))
	for name, f := range map[string]func() error{
		"find":    func() error { _, err := s.Find(ctx, driver.Query{Limit: 1}); return err },
		"journal": func() error { _, _, err := s.Journal(ctx, "", rec.ID, 1, 1); return err },
		"output":  func() error { _, err := s.Output(ctx, "", rec.ID, int64(offset-len(long)-1), 1); return err },
		"bounds":  func() error { _, err := s.Output(ctx, "", rec.ID, 0, 0); return err },
	} {
		assert.Less(t, pagesRead(t, s, f), 50, name)
	}
}

func TestOldEndingsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		for range 3 {
			mustUpdate(t, s, mustCreate(t, s).ID, ending(nil, 0))
			time.Sleep(13 * time.Hour)
		}
		assert.Equal(t, 2, number(t, s, "SELECT count(*) FROM endings"))
	})
}

func TestDamagedContentIsAnErrorForItsTaskOnly(t *testing.T) {
	path := tempPath(t)
	s, ctx := mustOpen(t, path), t.Context()
	damaged := mustUpdate(t, s, mustCreate(t, s).ID, ending(nil, time.Hour))
	execute(t, path, "UPDATE tasks SET content = zeroblob(length(content))")
	sound := mustCreate(t, s)
	_, err := s.Get(ctx, "", damaged.ID)
	require.ErrorContains(t, err, "damaged")
	mustGet(t, s, sound.ID)
	require.NoError(t, s.Erase(ctx, "", []string{damaged.ID}), "it can still be deleted")
	assertIntact(t, s)
}
