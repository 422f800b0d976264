package sqlite

import (
	"database/sql"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// A firstRelease writes to a file with the statements of the release that had only
// v1.sql, which must go on working. It keeps no quotas.
type firstRelease struct {
	t  testing.TB
	db *sql.DB
}

// openFirstRelease makes the file if it is missing, and refuses what that release would.
func openFirstRelease(t *testing.T, path string) firstRelease {
	script := "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
	if _, err := os.Stat(path); err != nil {
		script += v1 + "PRAGMA application_id = 0x4d435054; PRAGMA user_version = 1"
	}
	old := firstRelease{t, execute(t, path, script)}
	var version int
	require.NoError(t, old.db.QueryRow("PRAGMA user_version").Scan(&version))
	require.Equal(t, 1, version)
	return old
}

func (old firstRelease) run(query string, args ...any) (key int64) {
	result, err := old.db.Exec(query, args...)
	require.NoError(old.t, err)
	key, err = result.LastInsertId()
	require.NoError(old.t, err)
	return key
}

func (old firstRelease) create(rec mcptasks.Record, journal ...[]byte) mcptasks.Record {
	rec.Version = 1
	key := old.run(`INSERT INTO tasks (namespace, id, owner, tool, created_at,
		phase, epoch, version, status, progress, total, updated_at, due_at, retention, message, state, outcome)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		append([]any{rec.Namespace, rec.ID, rec.Owner, rec.Tool, rec.CreatedAt.UnixMicro()}, edited(rec)...)...)
	old.finish(key, rec, journal)
	return rec
}

// update writes rec, and replaces its journal.
func (old firstRelease) update(rec mcptasks.Record, journal ...[]byte) {
	var key int64
	require.NoError(old.t, old.db.QueryRow("SELECT key, version + 1 FROM tasks WHERE id = ? AND namespace = ?",
		rec.ID, rec.Namespace).Scan(&key, &rec.Version))
	old.run(`UPDATE tasks SET (phase, epoch, version, status, progress, total, updated_at, due_at, retention, message, state, outcome)
		= (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE key = ?`, append(edited(rec), key)...)
	old.run("DELETE FROM journal WHERE task = ?", key)
	old.finish(key, rec, journal)
}

func (old firstRelease) finish(key int64, rec mcptasks.Record, journal [][]byte) {
	for i, entry := range journal {
		old.run("INSERT INTO journal (task, position, entry) VALUES (?, ?, ?)", key, i, entry)
	}
	old.run("INSERT INTO changes (namespace, id, phase, epoch, version) VALUES (?, ?, ?, ?, ?)",
		rec.Namespace, rec.ID, string(rec.Phase), rec.Epoch, rec.Version)
}

func (old firstRelease) purge() {
	const expired = "FROM tasks INDEXED BY tasks_by_expiry WHERE phase = 'ended' AND due_at <= ? ORDER BY due_at LIMIT max(?, 0)"
	at := now().UnixMicro()
	old.run("DELETE FROM journal WHERE task IN (SELECT key "+expired+")", at, 1000)
	old.run("DELETE FROM tasks WHERE key IN (SELECT key "+expired+")", at, 1000)
}

func mustGet(t testing.TB, s *Store, id string) mcptasks.Record {
	t.Helper()
	rec, err := s.Get(t.Context(), "", id)
	require.NoError(t, err)
	return rec
}

// mustWrite is as firstRelease.update.
func mustWrite(t testing.TB, s *Store, rec mcptasks.Record, journal ...[]byte) {
	t.Helper()
	_, err := s.Update(t.Context(), "", rec.ID, func(e *mcptasks.Edit) error {
		e.Record, e.ClearJournal, e.Append = rec, true, journal
		return nil
	})
	require.NoError(t, err)
}

func TestWriteOfTheFirstReleaseResetsOnlyStageAndWakeAt(t *testing.T) {
	path := tempPath(t)
	s, rec := mustOpen(t, path), newRecord()
	rec.Marks = mcptasks.Marks{Stage: mcptasks.StageAsleep, WakeAt: rec.DueAt, Key: "key", Call: "call", Owed: true}
	rec, err := s.Create(t.Context(), rec, nil, roomy)
	require.NoError(t, err)

	old := openFirstRelease(t, path)
	old.run("UPDATE tasks SET due_at = due_at + 1") // as it renews
	assert.Equal(t, mcptasks.StageAsleep, mustGet(t, s, rec.ID).Stage())

	rec.Phase, rec.Status = mcptasks.PhaseEnded, mcp.TaskStatusCancelled
	old.update(rec)
	owed, err := s.Find(t.Context(), mcptasks.Search{Owed: true, Stages: []mcptasks.Stage{mcptasks.StageCancelled}, Limit: 9})
	require.NoError(t, err)
	require.Len(t, owed, 1)
	assert.Equal(t, mcptasks.Marks{Key: "key", Call: "call", Owed: true}, owed[0].Marks)
}

// The first release begins alone, and from the upgrade on both write at random.
func TestFiguresStayRightBesideTheFirstRelease(t *testing.T) {
	path, ctx, random := tempPath(t), t.Context(), rand.New(rand.NewPCG(1, 2))
	old := openFirstRelease(t, path)
	var s *Store
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	records, journals, endings := []mcptasks.Record{}, map[string]int{}, map[mcptasks.Count]int{}
	for step := range 160 {
		if step == 50 {
			s = mustOpen(t, path)
		}
		i, byOld := random.IntN(len(records)+1), s == nil || random.IntN(2) == 0
		fresh := i == len(records) || records[i].Phase == mcptasks.PhaseEnded
		if fresh {
			i, records = len(records), append(records, newRecord())
			records[i].Owner, records[i].Tool = pick("", "ann", "bo"), pick("export", "import")
		}
		rec, entry := &records[i], make([]byte, random.IntN(6000))
		rec.Phase, rec.Status = mcptasks.Phase(pick("queued", "held", "open")), mcp.TaskStatus(pick("working", "input_required"))
		rec.Message, rec.State, rec.Marks = pick("", "naïve"), []byte(pick("", "{}", `{"toolError":true}`)), mcptasks.Marks{}
		if !byOld {
			rec.Marks.Stage = mcptasks.Stage(pick("", "asleep"))
		}
		if random.IntN(4) == 0 {
			rec.Phase, rec.Status, rec.Outcome = mcptasks.PhaseEnded, mcp.TaskStatus(pick("completed", "failed", "cancelled")), entry
			endings[mcptasks.Count{Tool: rec.Tool, Stage: rec.Stage()}]++
		}
		if rec.Phase == mcptasks.PhaseEnded && s != nil && random.IntN(2) == 0 {
			rec.DueAt = rec.CreatedAt
		}
		journals[rec.ID] = 2 * len(entry)
		switch {
		case fresh && byOld:
			old.create(*rec, entry, entry)
		case fresh:
			_, err := s.Create(ctx, *rec, [][]byte{entry, entry}, roomy)
			require.NoError(t, err)
		case byOld:
			old.update(*rec, entry, entry)
		default:
			mustWrite(t, s, *rec, entry, entry)
		}
		if random.IntN(2) == 0 || s == nil {
			old.purge()
		} else {
			_, err := s.Purge(ctx, 10)
			require.NoError(t, err)
		}
	}

	counts, usage := map[mcptasks.Count]int{}, map[string]int{}
	for _, rec := range records {
		if !rec.DueAt.Equal(rec.CreatedAt) {
			counts[mcptasks.Count{Tool: rec.Tool, Stage: rec.Stage()}]++
			usage[rec.Owner] += size(rec) + journals[rec.ID]
			assert.Equal(t, rec.Stage(), mustGet(t, s, rec.ID).Stage())
		}
	}
	sum := func(list []mcptasks.Count, err error) map[mcptasks.Count]int {
		require.NoError(t, err)
		sums := map[mcptasks.Count]int{}
		for _, c := range list {
			sums[mcptasks.Count{Tool: c.Tool, Stage: c.Stage}] += c.Tasks
		}
		return sums
	}
	assert.Equal(t, counts, sum(s.Counts(ctx, "")))
	assert.Equal(t, endings, sum(s.Endings(ctx, "", time.Time{})))
	for owner, want := range usage {
		got, err := s.Usage(ctx, "", owner)
		require.NoError(t, err)
		assert.EqualValues(t, want, got, owner)
	}
	assert.Equal(t, number(t, s, "SELECT count(*) FROM tasks WHERE phase = 'held'"), number(t, s, "SELECT count(holder) FROM marks"))
	assertIntact(t, s)
}

func TestLaterAddition(t *testing.T) {
	path := tempPath(t)
	s := mustOpen(t, path)
	execute(t, path, "INSERT INTO additions VALUES (98, 1)")
	mustCreate(t, s)
	mustCreate(t, mustOpen(t, path))

	execute(t, path, "INSERT INTO additions VALUES (99, 98)")
	_, err := s.Create(t.Context(), newRecord(), nil, roomy)
	require.ErrorContains(t, err, "upgrade the program")
	_, err = Open(t.Context(), path)
	require.ErrorContains(t, err, "needs schema addition 98")
}
