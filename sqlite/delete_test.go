package sqlite

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

var erasedTasks = flag.Int("erased", 150, "tasks in each round of TestErasedTasksCannotBeRead")

// allBytes returns all that a stranger would find in a database's directory.
func allBytes(t *testing.T, path string) (all string) {
	for _, data := range contents(t, filepath.Dir(path)) {
		all += data
	}
	return all
}

// occurring looks in a text for the keys of a map, which are of one length. It returns a key's value
// for each time that it finds the key.
func occurring(text string, wanted map[string]string) (found []string) {
	var length int
	for key := range wanted {
		length = len(key)
	}
	for i := 0; i+length <= len(text); i++ {
		if value, ok := wanted[text[i:i+length]]; ok {
			found = append(found, value)
		}
	}
	return found
}

// noteSecrets adds the secret of each task to a map that leads to its ID.
func noteSecrets(t *testing.T, s *Store, secrets map[string]string) {
	var id, secret string
	require.NoError(t, s.readers.while(t.Context(), []any{&id, &secret}, func() bool { secrets[secret] = id; return true },
		"SELECT id, secret FROM "+withSecrets))
}

// privateText returns text of a length that varies, since values that grow and shrink make SQLite move rows.
func privateText() []byte {
	return bytes.Repeat([]byte("private "), []int{1, 10, 40, 600}[rand.IntN(4)])
}

// live takes a task through a life in which all its content is private.
func live(t *testing.T, s *Store, keep time.Duration) string {
	rec := newRecord()
	rec.Owner, rec.JoinKey, rec.JoinCall, rec.State = fmt.Sprint("private ", rand.IntN(100)), rec.ID, "private ", privateText()
	rec.Place = driver.PlaceWanted
	_, err := s.Create(t.Context(), rec, [][]byte{privateText()}, roomy)
	assert.NoError(t, err)
	for step := range 2 {
		assert.NoError(t, s.AppendJournal(t.Context(), "", rec.ID, rec.Epoch, privateText()))
		mustAppend(t, s, chunk(rec, step<<20, privateText()))
		mustUpdate(t, s, rec.ID, func(e *driver.Edit) { e.Record.Message, e.Record.State = string(privateText()), privateText() })
	}
	return mustUpdate(t, s, rec.ID, ending(privateText(), keep)).ID
}

func TestErasedTasksCannotBeRead(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{"a new file": "", "with auto_vacuum": "PRAGMA auto_vacuum = FULL; VACUUM"} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			require.NoError(t, execute(t, path, setting).Close())
			s, secrets := mustOpen(t, path), map[string]string{}
			var kept []string
			for range 3 { // later rounds reuse the slots of earlier ones, and add more
				var mu sync.Mutex
				var erased []string
				spread(*erasedTasks, 64, func(i int) {
					id := live(t, s, []time.Duration{time.Hour, time.Hour, 0}[i%3])
					mu.Lock()
					defer mu.Unlock()
					switch i % 3 {
					case 0:
						kept = append(kept, id)
					case 1:
						erased = append(erased, id)
					}
				})
				noteSecrets(t, s, secrets)
				_, err := s.Purge(t.Context(), *erasedTasks)
				require.NoError(t, err)
				require.NoError(t, s.Erase(t.Context(), "", erased))

				file := allBytes(t, path)
				assert.False(t, strings.Contains(file, "private"), "no content may be in clear")
				assert.Equal(t, slices.Sorted(slices.Values(kept)), slices.Sorted(slices.Values(occurring(file, secrets))),
					"only the secrets of the tasks that are kept may be found, and none may have a second copy")
				t.Logf("unused parts of pages have %d copies of the %d erased IDs", len(occurring(file, asSet(erased))), len(erased))
			}
			assertIntact(t, s)
		})
	}
}

func asSet(ids []string) map[string]string {
	set := map[string]string{}
	for _, id := range ids {
		set[id] = id
	}
	return set
}

func TestUpgradeLeavesNothingInClear(t *testing.T) {
	t.Parallel()
	for _, catalog := range []bool{false, true} {
		path := tempPath(t)
		old := newOldFile(t, path)
		if catalog {
			old.addCatalog()
		}
		old.run("BEGIN")
		for i := range 600 {
			rec := newRecord()
			rec.Owner, rec.Message, rec.State = "private ann", "private", privateText()
			key := old.create(rec, privateText(), privateText())
			old.run("UPDATE tasks SET phase = 'ended', version = 1, state = ?, outcome = ? WHERE key = ?", privateText(), privateText(), key-int64(i%5))
		}
		// More pages are left free than the upgrade has use for.
		old.run("DELETE FROM journal WHERE task % 4 > 0; DELETE FROM tasks WHERE key % 4 > 0; COMMIT")
		require.NoError(t, old.db.Close())
		before := allBytes(t, path)
		require.Contains(t, before, "private")

		s := mustOpen(t, path)
		after := allBytes(t, path)
		assert.False(t, strings.Contains(after, "private"))
		assert.Less(t, len(after), len(before)*11/10, "the upgrade must reuse the file's free pages")
		assert.Equal(t, 150, number(t, s, "SELECT count(*) FROM tasks"))
		assertIntact(t, s)
	}
}

func TestNoConnectionUsesTheTemporaryDirectory(t *testing.T) {
	const inMemory = 2
	s := mustOpen(t, tempPath(t))
	for _, conn := range []*statements{s.readers, s.writer.conn.statements} {
		var setting int
		require.NoError(t, conn.one(t.Context(), []any{&setting}, "PRAGMA temp_store"))
		assert.Equal(t, inMemory, setting)
	}
}

func TestPurgedSpaceIsReused(t *testing.T) {
	const tasks = 2*deleteBatch + 10
	s := mustOpen(t, tempPath(t))
	var pages []int
	for range 4 {
		spread(tasks, 32, func(int) {
			rec, err := s.Create(t.Context(), newRecord(), [][]byte{make([]byte, 8000)}, roomy)
			assert.NoError(t, err)
			mustUpdate(t, s, rec.ID, ending(make([]byte, 8000), 0))
		})
		purged, err := s.Purge(t.Context(), 1000)
		require.NoError(t, err)
		require.Equal(t, tasks, purged)
		pages = append(pages, number(t, s, "PRAGMA page_count"))
	}
	assert.InEpsilon(t, pages[0], pages[3], 0.1, "the file must stop growing")
	assert.Equal(t, tasks, number(t, s, "SELECT count(*) FROM secrets"))
	assert.Zero(t, number(t, s, "SELECT count(*) FROM tasks"))
	assertIntact(t, s)
}

// largeTask ends a task that takes three writes to delete.
func largeTask(t *testing.T, s *Store) driver.Record {
	rec := mustCreate(t, s)
	for i := range 6 {
		mustAppend(t, s, chunk(rec, i*deleteBytes, make([]byte, deleteBytes/4)))
	}
	return mustUpdate(t, s, rec.ID, ending(make([]byte, deleteBytes*3/2), time.Hour))
}

func TestOtherWritesGoOnWhileALargeTaskIsErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, tempPath(t))
		large, other := largeTask(t, s), mustCreate(t, s)
		errs := together(t, s,
			func() error { return s.Erase(t.Context(), "", []string{large.ID}) },
			updater(t.Context(), s, other.ID, func(*driver.Edit) error {
				assert.Equal(t, 6, number(t, s, "SELECT count(*) FROM output"), "most of the task must still be there")
				_, err := s.Output(t.Context(), "", large.ID, 0, 1)
				assert.ErrorIs(t, err, driver.ErrNotFound, "nobody may see a part of it")
				return nil
			}))
		assert.Equal(t, []error{nil, nil}, errs)
		assert.Equal(t, 1, number(t, s, "SELECT count(*) FROM tasks"))
		assertIntact(t, s)
	})
}

func TestAnotherProcessWritesWhileALargeTaskIsErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s, other := mustOpen(t, path), mustOpen(t, path)
		large, rec := largeTask(t, s), mustCreate(t, s)
		var wg sync.WaitGroup
		defer wg.Wait()
		// The bubble's clock stands still while s works, so the other only tries again if s pauses.
		errs := together(t, s, func() error { return s.Erase(t.Context(), "", []string{large.ID}) }, func() error {
			wg.Go(func() {
				mustUpdate(t, other, rec.ID, func(*driver.Edit) { assert.NotZero(t, number(t, other, "SELECT count(*) FROM output")) })
			})
			return nil
		})
		assert.Equal(t, []error{nil, nil}, errs)
	})
}

func TestDeletionThatWasCutOffIsFinished(t *testing.T) {
	for name, finish := range map[string]func(*Store, driver.Record) error{
		"by Purge": func(s *Store, _ driver.Record) error { _, err := s.Purge(t.Context(), 1); return err },
		"by Erase": func(s *Store, rec driver.Record) error { return s.Erase(t.Context(), "", []string{rec.ID}) },
		"by a new task with its ID": func(s *Store, rec driver.Record) error {
			next := newRecord()
			next.ID = rec.ID
			return creator(t, s, next, roomy)()
		},
	} {
		path := tempPath(t)
		s, secrets := mustOpen(t, path), map[string]string{}
		rec := largeTask(t, s)
		noteSecrets(t, s, secrets)
		require.NoError(t, s.writer.do(t.Context(), "begin", func(tx *transaction) error {
			_, err := deleteSome(tx, deleteBytes, "SELECT key FROM tasks")
			return err
		}))
		require.NoError(t, s.Erase(t.Context(), "", nil))
		require.NotZero(t, number(t, s, "SELECT count(*) FROM output"))
		for secret := range secrets {
			assert.False(t, strings.Contains(allBytes(t, path), secret), "what is left must be unreadable already")
		}

		other := mustCreate(t, s) // it takes the slot
		require.NoError(t, finish(s, rec), name)
		assert.Zero(t, number(t, s, "SELECT count(*) FROM output"), name)
		mustGet(t, s, other.ID)
		assertIntact(t, s)
	}
}

func TestEraseWritesOnlyWhatBelongsToItsTask(t *testing.T) {
	path := tempPath(t)
	s := mustOpen(t, path)
	spread(300, 64, func(int) { live(t, s, time.Hour) })
	id := live(t, s, time.Hour)
	require.NoError(t, s.Erase(t.Context(), "", nil))
	before := contents(t, filepath.Dir(path))["tasks.db"]
	assert.Zero(t, pagesRead(t, s, func() error { return s.Erase(t.Context(), "", []string{id}) }), "a long read would hold up others' deletions")
	after, changed := contents(t, filepath.Dir(path))["tasks.db"], 0
	for i := 0; i < len(before); i += 4096 {
		if before[i:i+4096] != after[i:i+4096] {
			changed++
		}
	}
	assert.Less(t, changed, 60, "of %d pages", len(before)/4096)
	assert.Zero(t, number(t, s, "SELECT count(*) FROM changes WHERE instr(list, CAST('"+id+"' AS BLOB))"))
}

func TestEraseDuringABackupFailsUntilRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s, secrets := mustOpen(t, path), map[string]string{}
		id := live(t, s, time.Hour)
		noteSecrets(t, s, secrets)
		reader := execute(t, path, beginReading)

		var waited time.Duration
		ctx, stop := context.WithCancel(t.Context())
		var traffic sync.WaitGroup
		traffic.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				asked := time.Now()
				mustCreate(t, s)
				waited += time.Since(asked)
			}
		})
		start := time.Now()
		require.ErrorContains(t, s.Erase(t.Context(), "", []string{id}), "their bytes remain")
		stop()
		traffic.Wait()
		assert.Less(t, waited, time.Since(start)/4, "other writes must have most of the time")
		assert.NotEmpty(t, occurring(allBytes(t, path), secrets))

		require.NoError(t, reader.Close())
		require.NoError(t, s.Erase(t.Context(), "", nil))
		log, err := os.Stat(path + "-wal")
		require.NoError(t, err)
		assert.Zero(t, log.Size())
		assert.Empty(t, occurring(allBytes(t, path), secrets))
	})
}
