package sqlite

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

// execute runs SQL as another program would, on a connection that it returns open.
func execute(t testing.TB, path, script string) *sql.DB {
	t.Helper()
	db, err := connect(path, "_busy_timeout=30000")
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.Exec(script)
	require.NoError(t, err)
	return db
}

// contents returns the files of a directory. SQLite rebuilds a -shm file at
// will, so only its presence counts.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		if filepath.Ext(entry.Name()) == ".db-shm" {
			data = nil
		}
		files[entry.Name()] = string(data)
	}
	return files
}

// unfinishedWrite leaves a transaction open, with some of its pages in the file.
const unfinishedWrite = "PRAGMA cache_size = 1; BEGIN; CREATE TABLE big AS SELECT zeroblob(100000)"

func TestRefusedFileIsUntouched(t *testing.T) {
	const foreign, logged = "not an mcptasks database", "PRAGMA journal_mode = WAL;"
	newer := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = 99", applicationID)
	for _, c := range []struct {
		name, text, script, want string
		crashed                  bool
	}{
		{name: "text", text: "Dear diary, today I passed the wrong path.", want: foreign},
		{name: "one byte", text: "\n", want: foreign},
		{name: "database", script: "CREATE TABLE tasks (x)", want: foreign},
		{name: "database with a log", script: logged + "CREATE TABLE t (x)", want: foreign},
		{name: "database after a crash", script: logged + "CREATE TABLE t (x)", crashed: true, want: foreign},
		{name: "database in mid-write", script: "CREATE TABLE t (x);" + unfinishedWrite, crashed: true, want: foreign},
		{name: "empty database of another program", script: "PRAGMA application_id = 7", want: foreign},
		{name: "newer", script: logged + newer, want: "schema version 99"},
		{name: "newer after a crash", script: logged + newer, crashed: true, want: "schema version 99"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := map[string]string{"tasks.db": c.text}
			if c.script != "" {
				source := tempPath(t)
				if db := execute(t, source, c.script); !c.crashed {
					require.NoError(t, db.Close())
				}
				files = contents(t, filepath.Dir(source))
			}
			path := tempPath(t)
			for name, data := range files {
				require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(data), 0o644))
			}
			before, err := os.Stat(path)
			require.NoError(t, err)

			_, err = Open(t.Context(), path)
			require.ErrorContains(t, err, c.want)
			assert.ErrorContains(t, err, "tasks.db")
			assert.Equal(t, files, contents(t, filepath.Dir(path)))
			after, err := os.Stat(path)
			require.NoError(t, err)
			assert.Equal(t, before.Mode(), after.Mode())
		})
	}
}

// A new file has a rollback journal until it has switched to a log.
func TestOpenAfterACrashDuringCreation(t *testing.T) {
	source, path := tempPath(t), tempPath(t)
	execute(t, source, "VACUUM;"+unfinishedWrite)
	files := contents(t, filepath.Dir(source))
	require.Contains(t, files, "tasks.db-journal")
	for name, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(data), 0o600))
	}
	s := mustOpen(t, path)
	mustCreate(t, s)
	assertIntact(t, s)
}

func TestBackupOfAFileInUse(t *testing.T) {
	path, backup := tempPath(t), tempPath(t)
	rec := mustCreate(t, mustOpen(t, path))
	_, err := execute(t, path, "").Exec("VACUUM INTO ?", backup)
	require.NoError(t, err)

	s := mustOpen(t, backup)
	got, err := s.Get(t.Context(), "", rec.ID)
	require.NoError(t, err)
	assert.Equal(t, rec.Change(), got.Change())
	_, err = s.Create(t.Context(), newRecord(), nil, driver.Quota{Total: 1, PerOwner: 1})
	assert.ErrorIs(t, err, driver.ErrLimit)
	mustCreate(t, s)
}

func TestBadPath(t *testing.T) {
	for path, want := range map[string]string{
		"":          "a file path is needed",
		":memory:":  "NewMemoryStore",
		t.TempDir(): "not a regular file",
	} {
		_, err := Open(t.Context(), path)
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(t.Context(), filepath.Join(t.TempDir(), "missing", "tasks.db"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestPathIsTakenLiterally(t *testing.T) {
	const name = "file:my tasks?mode=memory#1 100%41 é.db"
	t.Chdir(t.TempDir())
	s := mustOpen(t, name)
	rec := mustCreate(t, s)
	require.NoError(t, s.Close())
	require.Len(t, contents(t, "."), 1, "closing must leave one file")

	_, err := mustOpen(t, name).Get(t.Context(), "", rec.ID)
	require.NoError(t, err)
	assert.Contains(t, contents(t, "."), name+"-wal")
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no mode on Windows")
	}
	blank := tempPath(t)
	require.NoError(t, os.WriteFile(blank, nil, 0o644))
	for _, path := range []string{tempPath(t), blank} {
		mustCreate(t, mustOpen(t, path))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			info, err := os.Stat(path + suffix)
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o600), info.Mode(), path+suffix)
		}
	}
}

func TestCommitsAreSynced(t *testing.T) {
	conn := mustOpen(t, tempPath(t)).writer.conn
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "fullfsync": "1"} {
		var got string
		require.NoError(t, conn.one(t.Context(), []any{&got}, "PRAGMA "+pragma))
		assert.Equal(t, want, got, pragma)
	}
}

func TestOpenAtOnce(t *testing.T) {
	for range 20 {
		path := tempPath(t)
		spread(4, 4, func(int) {
			if s, err := Open(t.Context(), path); assert.NoError(t, err) {
				_, err = s.Create(t.Context(), newRecord(), nil, roomy)
				assert.NoError(t, err)
				assert.NoError(t, s.Close())
			}
		})
		assert.Equal(t, 4, number(t, mustOpen(t, path), "SELECT count(*) FROM tasks"))
	}
}

func TestStopsWritingAfterAnotherProgramUpgrades(t *testing.T) {
	path := tempPath(t)
	s := mustOpen(t, path)
	mustCreate(t, s)
	execute(t, path, "PRAGMA user_version = 99")
	_, err := s.Create(t.Context(), newRecord(), nil, roomy)
	assert.ErrorContains(t, err, "upgrade the program")
}
