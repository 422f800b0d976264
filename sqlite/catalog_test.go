package sqlite

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/mcptasks/mcptasks"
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
	const tasks, most = 640, 200 // a scan would fetch a page or two for each task
	s, ctx := mustOpen(t, tempPath(t)), t.Context()
	spread(tasks, 64, func(i int) {
		rec := newRecord()
		rec.Owner, rec.Tool = fmt.Sprint("owner ", i%2), fmt.Sprint("tool ", i/2%2)
		rec.Phase, rec.Marks = mcptasks.PhaseQueued, mcptasks.Marks{Stage: mcptasks.StageAsleep, WakeAt: rec.DueAt, Owed: true}
		if i/4%2 == 0 {
			rec.Phase, rec.Status = mcptasks.PhaseEnded, mcp.TaskStatusCompleted
		}
		_, err := s.Create(ctx, rec, nil, roomy)
		assert.NoError(t, err)
	})
	both := []mcptasks.Stage{mcptasks.StageSucceeded, mcptasks.StageAsleep}
	for _, q := range []mcptasks.Search{
		{}, {Owner: "owner 1"}, {Tool: "tool 1"}, {Stages: both}, {Owner: "owner 0", Tool: "tool 1", Stages: both},
		{Owner: "nobody"}, {Tool: "none"}, {Stages: []mcptasks.Stage{mcptasks.StageQueued}}, {Owed: true},
	} {
		for _, q.NewestFirst = range []bool{false, true} {
			q.Limit = 5
			assert.Less(t, pagesRead(t, s, func() error { _, err := s.Find(ctx, q); return err }), most, "%+v", q)
		}
	}
	for name, f := range map[string]func() error{
		"due": func() error { _, err := s.List(ctx, mcptasks.Query{Due: true, Limit: 1000}); return err },
		"queued": func() error {
			_, err := s.Find(ctx, mcptasks.Search{Stages: []mcptasks.Stage{"queued"}, Limit: 1000})
			return err
		},
		"owed":    func() error { _, err := s.Find(ctx, mcptasks.Search{Owed: true, Limit: 1000}); return err },
		"purge":   func() error { _, err := s.Purge(ctx, 1000); return err },
		"count":   func() error { _, err := s.Counts(ctx, ""); return err },
		"endings": func() error { _, err := s.Endings(ctx, "", time.Time{}); return err },
		"usage":   func() error { _, err := s.Usage(ctx, "", "owner 1"); return err },
	} {
		assert.Less(t, pagesRead(t, s, f), 10, name)
	}
}

func TestReadsSkipLongValuesThatTheyDoNotReturn(t *testing.T) {
	s, ctx, rec := mustOpen(t, tempPath(t)), t.Context(), newRecord()
	rec.Phase, rec.Outcome = mcptasks.PhaseEnded, make([]byte, 1<<20)
	_, err := s.Create(ctx, rec, [][]byte{[]byte("first"), rec.Outcome}, roomy)
	require.NoError(t, err)
	for name, f := range map[string]func() error{
		"list":    func() error { _, err := s.List(ctx, mcptasks.Query{Limit: 1}); return err },
		"find":    func() error { _, err := s.Find(ctx, mcptasks.Search{Limit: 1}); return err },
		"journal": func() error { _, _, err := s.JournalPage(ctx, "", rec.ID, 0, 1); return err },
	} {
		assert.Less(t, pagesRead(t, s, f), 50, name)
	}
}

func TestOldEndingsAreDropped(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	for _, age := range []time.Duration{25 * time.Hour, 23 * time.Hour, 0} {
		rec := newRecord()
		rec.Phase, rec.UpdatedAt = mcptasks.PhaseEnded, rec.CreatedAt.Add(-age)
		_, err := s.Create(t.Context(), rec, nil, roomy)
		require.NoError(t, err)
	}
	assert.Equal(t, 2, number(t, s, "SELECT count(*) FROM endings"))
}
