//go:build unix

package supervisor

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASpecThatIsCutShortStartsNothing(t *testing.T) {
	spec := Spec{
		Files: "/a b", Path: "/bin/rm", Args: []string{"rm", "", "/tmp/x"}, Env: []string{"A=\n\xff"},
		Keep: 1, Timeout: -time.Second, RunTime: time.Hour, Grace: time.Second, Tethered: true,
	}
	data := spec.Encode()
	decoded, whole := decode(data)
	assert.True(t, whole)
	assert.Equal(t, spec, decoded)
	for n := range data {
		_, whole := decode(data[:n])
		assert.False(t, whole, "%q", data[:n])
	}
}

func TestOneOfManyClaimsTheStart(t *testing.T) {
	files := t.TempDir()
	_, err := Claim(files)
	require.ErrorIs(t, err, syscall.ENOENT, "only the server makes the state")
	file, err := os.Create(filepath.Join(files, StateFile))
	require.NoError(t, err)
	defer file.Close()
	stage := func() Stage {
		outcome, err := State(file.Fd()).Look()
		require.NoError(t, err)
		return outcome.Stage
	}
	assert.Equal(t, Unclaimed, stage())

	var claimants sync.WaitGroup
	var won atomic.Int64
	for range 20 {
		claimants.Go(func() {
			if state, err := Claim(files); err == nil {
				assert.Zero(t, won.Swap(int64(state)))
			} else {
				assert.ErrorIs(t, err, ErrClaimed)
			}
		})
	}
	claimants.Wait()
	assert.Equal(t, Running, stage())

	require.NoError(t, syscall.Close(int(won.Load()))) // as a death or a reboot does
	assert.Equal(t, Lost, stage())
	_, err = Claim(files)
	assert.ErrorIs(t, err, ErrClaimed)
}

func TestOutputThatTheDiskRefusesLeavesAGap(t *testing.T) {
	r, w, err := pipe()
	require.NoError(t, err)
	require.NoError(t, syscall.SetNonblock(r, true))
	l := log{files: filepath.Join(t.TempDir(), "not yet"), keep: 400, pipe: r, buffer: make([]byte, 100)}
	defer func() { l.closePiece(); _, _ = syscall.Close(r), syscall.Close(w) }()
	write := func(text string) {
		_, err := syscall.Write(w, []byte(text))
		require.NoError(t, err)
		l.drain()
	}
	write("lost")
	require.NoError(t, os.Mkdir(l.files, 0o700))
	write("kept")
	require.Equal(t, []string{"out.4"}, list(l.files))
	data, err := os.ReadFile(l.path(4))
	require.NoError(t, err)
	assert.Equal(t, "kept", string(data))
}
