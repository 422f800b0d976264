package sqlite

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// limitFiles makes the kernel refuse writes midway, as a full disk does.
func limitFiles(t *testing.T, size uint64) (restore func()) {
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: usual.Max}))
	return func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }
}

func TestLogThatCannotGrowStartsAfresh(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	defer limitFiles(t, 256<<10)()
	for range 50 { // each adds about 40 KB to the log, and little to the file
		mustCreate(t, s)
	}
}

// A log that grew on would take the room that its checkpoint needs.
func TestFailedCheckpointIsRepeatedAtOnce(t *testing.T) {
	path := tempPath(t)
	s := mustOpen(t, path)
	restore := limitFiles(t, logBytes*3/2)
	defer restore()
	for range 8 { // the second checkpoint does not fit
		fillLog(t, s, path)
	}
	mustCreate(t, s)
	restore()
	mustCreate(t, s)
	mustCreate(t, s)
	var pages int
	require.NoError(t, execute(t, path, "").QueryRow("PRAGMA wal_checkpoint(NOOP)").Scan(new(int), &pages, new(int)))
	assert.Less(t, pages, logPages)
}

func TestRefusedWritesLoseNothing(t *testing.T) {
	path := tempPath(t)
	s := mustOpen(t, path)
	restore := limitFiles(t, 5<<20)
	defer restore()

	ids, errs := make([]string, 200), make([]error, 200)
	create := func(i int) {
		rec := newRecord()
		ids[i] = rec.ID
		_, errs[i] = s.Create(t.Context(), rec, [][]byte{make([]byte, 100<<10)}, roomy)
	}
	create(0) // among the others it could be held up until the disk is full
	spread(len(ids)-1, 8, func(i int) { create(i + 1) })
	require.NoError(t, errs[0])
	require.ErrorContains(t, errs[len(errs)-1], "disk")
	_, err := s.Get(t.Context(), "", ids[0])
	require.NoError(t, err, "reading must go on")

	restore()
	mustCreate(t, s)
	require.NoError(t, s.Close())
	s = mustOpen(t, path)
	assertIntact(t, s)
	for i, id := range ids {
		_, _, err := s.Journal(t.Context(), "", id, 0, 1)
		assert.Equal(t, errs[i] == nil, err == nil, "exactly the acknowledged tasks must be stored")
	}
}
