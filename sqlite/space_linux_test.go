package sqlite

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A limit on file size makes the kernel refuse writes midway, as a full disk does.
func TestRefusedWritesLoseNothing(t *testing.T) {
	path := tempPath(t)
	s := mustOpen(t, path)
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	restore := func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }
	defer restore()
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 5 << 20, Max: usual.Max}))

	ids, errs := make([]string, 200), make([]error, 200)
	spread(len(ids), 8, func(i int) {
		rec := newRecord()
		ids[i] = rec.ID
		_, errs[i] = s.Create(t.Context(), rec, [][]byte{make([]byte, 100<<10)}, roomy)
	})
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
		_, err := s.Journal(t.Context(), "", id, 0)
		assert.Equal(t, errs[i] == nil, err == nil, "exactly the acknowledged tasks must be stored")
	}
}
