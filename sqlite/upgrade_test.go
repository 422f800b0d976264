package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

// An oldFile is a file of version 1, made by the scripts of the releases that had it.
type oldFile struct {
	t  testing.TB
	db *sql.DB
}

func readSample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(data)
}

// newOldFile makes a file as the first release did, which did not zero what it freed.
func newOldFile(t testing.TB, path string) oldFile {
	return oldFile{t, execute(t, path, "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA secure_delete = 0;"+
		readSample(t, "v1.sql")+"PRAGMA application_id = 0x4d435054; PRAGMA user_version = 1")}
}

// addCatalog does what the second release did on opening a file.
func (old oldFile) addCatalog() { old.run(readSample(old.t, "v1-catalog.sql")) }

func (old oldFile) run(query string, args ...any) (key int64) {
	result, err := old.db.Exec(query, args...)
	require.NoError(old.t, err)
	key, err = result.LastInsertId()
	require.NoError(old.t, err)
	return key
}

// create writes as the first release did. It takes DueAt in its old meaning.
func (old oldFile) create(r driver.Record, journal ...[]byte) (key int64) {
	key = old.run(`INSERT INTO tasks (namespace, id, owner, tool, created_at,
		phase, epoch, version, status, progress, total, updated_at, due_at, retention, message, state, outcome)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		r.Namespace, r.ID, r.Owner, r.Tool, r.CreatedAt.UnixMicro(), string(r.Phase), r.Epoch, r.Version, string(r.Status),
		r.Progress, r.Total, r.UpdatedAt.UnixMicro(), micros(r.DueAt), int64(r.Retention), r.Message, r.State, r.Outcome)
	for i, entry := range journal {
		old.run("INSERT INTO journal (task, position, entry) VALUES (?, ?, ?)", key, i, entry)
	}
	return key
}

func schemaOf(t *testing.T, s *Store) []string {
	var object string
	objects, err := collect(t.Context(), s.readers, &object, []any{&object}, `
		SELECT concat_ws(' ', type, name, tbl_name, sql) FROM sqlite_schema
		UNION ALL SELECT concat_ws(' ', application_id, user_version) FROM pragma_application_id, pragma_user_version ORDER BY 1`)
	require.NoError(t, err)
	return objects
}

func TestUpgradedSchemaEqualsANewOne(t *testing.T) {
	want := schemaOf(t, mustOpen(t, tempPath(t)))
	require.Contains(t, want, fmt.Sprint(applicationID, formatVersion))
	for name, write := range map[string]func(path string){
		"first release":  func(path string) { newOldFile(t, path) },
		"second release": func(path string) { newOldFile(t, path).addCatalog() },
		"sample":         func(path string) { require.NoError(t, os.WriteFile(path, []byte(readSample(t, "v1.db")), 0o600)) },
	} {
		path := tempPath(t)
		write(path)
		s := mustOpen(t, path)
		assert.Equal(t, want, schemaOf(t, s), name)
		mustCreate(t, s)
		assertIntact(t, s)
	}
}

func TestUpgradeMapsEachKindOfTask(t *testing.T) {
	type R = driver.Record
	const (
		held, queued, parked = driver.PhaseHeld, driver.PhaseQueued, driver.PhaseParked
		open, ended, taken   = driver.PhaseOpen, driver.PhaseEnded, driver.PlaceTaken
	)
	created := now().Add(-time.Minute)
	updated, soon, later := created.Add(time.Second), created.Add(time.Hour), created.Add(2*time.Hour)
	wake := fmt.Sprint("wake_at = ", soon.UnixMicro())
	cases := map[string]struct {
		old R
		// marks sets what only the second release stored.
		marks string
		want  R
	}{
		"held":   {old: R{Phase: held, DueAt: soon}, want: R{Phase: held, Stage: "running", Place: taken, DueAt: soon}},
		"asking": {old: R{Phase: held, Status: mcp.TaskStatusInputRequired, DueAt: soon}, want: R{Phase: held, Stage: "waiting", Place: taken, DueAt: soon}},
		"open":   {old: R{Phase: open, Epoch: 2}, want: R{Phase: open, Stage: "open"}},
		"new":    {old: R{Phase: queued, Epoch: 1, DueAt: soon}, want: R{Phase: queued, Stage: "queued", DueAt: soon}},
		"interrupted while asking": {
			old: R{Phase: queued, Epoch: 2, Status: mcp.TaskStatusInputRequired}, want: R{Phase: queued, Stage: "queued", Place: taken},
		},
		"woken":      {old: R{Phase: queued, Epoch: 2, State: []byte(`{"attempts":1,"left":"parked"}`)}, want: R{Phase: queued, Stage: "queued"}},
		"succeeded":  {old: R{Phase: ended, Status: mcp.TaskStatusCompleted, DueAt: soon}, want: R{Phase: ended, Stage: "succeeded", ExpiresAt: soon}},
		"tool error": {old: R{Phase: ended, Status: mcp.TaskStatusCompleted, State: []byte(`{"toolError":true}`)}, want: R{Phase: ended, Stage: "tool_error"}},
		"failed":     {old: R{Phase: ended, Status: mcp.TaskStatusFailed}, want: R{Phase: ended, Stage: "failed"}},
		"cancelled":  {old: R{Phase: ended, Status: mcp.TaskStatusCancelled}, want: R{Phase: ended, Stage: "cancelled"}},

		"stranded": {R{Phase: queued, Epoch: 1}, "stage = 'stranded'", R{Phase: queued, Stage: "queued"}},
		"asleep":   {R{Phase: queued, Epoch: 2, DueAt: later}, "stage = 'asleep', " + wake, R{Phase: parked, Stage: "asleep", DueAt: soon}},
		"stranded as it woke": {
			R{Phase: queued, Epoch: 2, DueAt: later}, "stage = 'stranded', " + wake, R{Phase: parked, Stage: "asleep", DueAt: soon},
		},
		"waiting without a run time": {
			R{Phase: queued, Epoch: 2}, "stage = 'waiting', " + wake, R{Phase: parked, Stage: "waiting", DueAt: soon},
		},
		"asleep past its run time": {
			R{Phase: queued, Epoch: 2, DueAt: updated}, "stage = 'asleep', " + wake, R{Phase: parked, Stage: "asleep", DueAt: updated},
		},
		"held while asleep": {
			R{Phase: held, DueAt: later}, "stage = 'asleep', join_key = 'key', join_call = 'call', owed = 1, " + wake,
			R{Phase: held, Stage: "asleep", Place: taken, DueAt: later, JoinKey: "key", JoinCall: "call", Owed: true},
		},
		"owed": {
			R{Phase: ended, Status: mcp.TaskStatusFailed, DueAt: later}, "owed = 1",
			R{Phase: ended, Stage: "failed", Owed: true, DueAt: updated, ExpiresAt: later},
		},
		"owed after a try": {
			R{Phase: ended, Status: mcp.TaskStatusFailed, DueAt: later}, "owed = 1, " + wake,
			R{Phase: ended, Stage: "failed", Owed: true, DueAt: soon, ExpiresAt: later},
		},
	}
	for _, release := range []string{"first", "second", "first after second"} {
		t.Run(release, func(t *testing.T) {
			path := tempPath(t)
			old, want, endings := newOldFile(t, path), map[string]R{}, 0
			if release != "first" {
				old.addCatalog()
			}
			for _, id := range slices.Sorted(maps.Keys(cases)) {
				c := cases[id]
				if c.marks != "" && release == "first" {
					continue
				}
				for _, r := range []*R{&c.old, &c.want} {
					r.ID, r.Namespace, r.Owner, r.Tool, r.CreatedAt, r.UpdatedAt = id, "space", "é "+id, "export", created, updated
					r.Epoch, r.Status, r.State = c.old.Epoch, c.old.Status, c.old.State
					r.Version, r.Message, r.Progress, r.Total, r.Retention = 7, "naïve", 0.5, 3, math.MaxInt64
					if r.Phase == ended {
						r.Outcome = bytes.Repeat([]byte(id), 1000)
					}
				}
				key := old.create(c.old, []byte(id), nil, []byte("last"))
				if c.marks != "" {
					old.run("UPDATE marks SET "+c.marks+" WHERE task = ?", key)
				}
				if release == "first after second" && id == "asleep" { // it knows no sleep, so it claims the task
					old.run("UPDATE tasks SET phase = 'held', version = 8 WHERE key = ?", key)
					c.want.Phase, c.want.Stage, c.want.Place, c.want.DueAt, c.want.Version = held, "running", taken, later, 8
				}
				if want[id] = c.want; c.want.Phase == ended {
					endings++
				}
			}

			s := mustOpen(t, path)
			for id, rec := range want {
				got, err := s.Get(t.Context(), "space", id)
				require.NoError(t, err)
				assert.Equal(t, rec, got)
				journal, _, err := s.Journal(t.Context(), "space", id, 0, math.MaxInt)
				require.NoError(t, err)
				assert.Equal(t, [][]byte{[]byte(id), {}, []byte("last")}, journal)
			}
			assert.Equal(t, endings, number(t, s, "SELECT sum(tasks) FROM endings"))
			assertIntact(t, s)
		})
	}
}

func TestUpgradeKeepsTheEndingsOfDeletedTasksAndTheHolders(t *testing.T) {
	path := tempPath(t)
	old, gone, held := newOldFile(t, path), newRecord(), newRecord()
	old.addCatalog()
	gone.Phase, gone.Status = driver.PhaseEnded, mcp.TaskStatusCancelled
	old.run("DELETE FROM tasks WHERE key = ?", old.create(gone))
	old.run("UPDATE marks SET holder = ? WHERE task = ?", held.ID, old.create(held))
	require.NoError(t, os.WriteFile(path+lockInfix+held.ID, nil, 0o600)) // as a process that was killed leaves it

	s := mustOpen(t, path)
	endings, err := s.Endings(t.Context(), "", time.Time{})
	require.NoError(t, err)
	assert.Equal(t, []driver.Count{{Tool: gone.Tool, Stage: driver.StageCancelled, Minute: gone.UpdatedAt.Truncate(time.Minute), Tasks: 1}}, endings)
	due, err := s.Find(t.Context(), driver.Query{Due: driver.DueUnfinished, Limit: 2})
	require.NoError(t, err)
	assert.Len(t, due, 1, "the task of a holder that died before the upgrade is due at once")
}

// fillOldFile writes more tasks than one batch of the upgrade takes.
func fillOldFile(t *testing.T, path string) (old oldFile, tasks int) {
	old, tasks = newOldFile(t, path), upgradeBatch+200
	old.run("BEGIN")
	for i := range tasks {
		rec := newRecord()
		rec.ID = fmt.Sprint(i)
		old.create(rec, []byte(rec.ID), make([]byte, 6000))
	}
	old.run("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)")
	return old, tasks
}

func TestSeveralStoresUpgradeOneFileAtOnce(t *testing.T) {
	t.Parallel()
	path := tempPath(t)
	_, tasks := fillOldFile(t, path)
	spread(3, 3, func(int) {
		if s, err := Open(t.Context(), path); assert.NoError(t, err) {
			assert.NoError(t, s.Close())
		}
	})
	s := mustOpen(t, path)
	assert.Equal(t, tasks, number(t, s, "SELECT count(*) FROM tasks"))
	for _, id := range []string{"0", fmt.Sprint(upgradeBatch - 1), fmt.Sprint(upgradeBatch), fmt.Sprint(tasks - 1)} {
		journal, more, err := s.Journal(t.Context(), "", id, 0, 1)
		require.NoError(t, err)
		assert.Equal(t, [][]byte{[]byte(id)}, journal)
		assert.True(t, more)
	}
	assertIntact(t, s)
}

func TestOpenOutwaitsAnUpgradeByAnotherProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		old := newOldFile(t, path)
		old.run("BEGIN IMMEDIATE")
		time.AfterFunc(2*lockTimeout, func() { old.run("COMMIT") })
		mustCreate(t, mustOpen(t, path))
	})
}

// A cancelledLater context ends once it has been asked a number of times.
type cancelledLater struct {
	context.Context
	cancel context.CancelFunc
	asks   atomic.Int64
}

func (c *cancelledLater) Err() error {
	if c.asks.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestInterruptedUpgradeLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	path := tempPath(t)
	old, tasks := fillOldFile(t, path)
	for asks := 0; ; asks++ {
		ctx, cancel := context.WithCancel(t.Context())
		later := &cancelledLater{Context: ctx, cancel: cancel}
		later.asks.Store(int64(asks))
		s, err := Open(later, path)
		cancel()
		if err == nil {
			require.Greater(t, asks, 3, "the upgrade must heed its context")
			assert.Equal(t, tasks, number(t, s, "SELECT count(*) FROM tasks"))
			require.NoError(t, s.Close())
			return
		}
		require.ErrorIs(t, err, context.Canceled)
		var version, entries int
		require.NoError(t, old.db.QueryRow("SELECT user_version, (SELECT count(entry) FROM journal) FROM pragma_user_version").Scan(&version, &entries))
		require.Equal(t, []int{1, 2 * tasks}, []int{version, entries})
	}
}
