package sqlite

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

func TestFileThatCannotBeWrittenIsRefused(t *testing.T) {
	if os.Geteuid() == 0 { // modes do not bind root
		const nobody = 65534
		require.NoError(t, syscall.Seteuid(nobody))
		t.Cleanup(func() { require.NoError(t, syscall.Seteuid(0)) })
	}
	for _, c := range []struct {
		name, file string
		mode       os.FileMode
		crashed    bool
	}{
		{name: "read-only file", file: "tasks.db", mode: 0o400},
		{name: "unreadable file", file: "tasks.db"},
		{name: "read-only directory", file: ".", mode: 0o500},
		{name: "read-only log", file: "tasks.db-wal", mode: 0o400, crashed: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			source, dir := tempPath(t), t.TempDir()
			s := mustOpen(t, source)
			rec := mustCreate(t, s)
			if !c.crashed {
				require.NoError(t, s.Close())
			}
			files := contents(t, filepath.Dir(source))
			for name, data := range files {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
			}
			path := filepath.Join(dir, "tasks.db")

			require.NoError(t, os.Chmod(filepath.Join(dir, c.file), c.mode))
			_, err := Open(t.Context(), path)
			assert.ErrorIs(t, err, guard.ErrAccess)

			require.NoError(t, os.Chmod(filepath.Join(dir, c.file), 0o700))
			assert.Equal(t, files, contents(t, dir))
			s = mustOpen(t, path)
			mustCreate(t, s)
			_, err = s.Get(t.Context(), "", rec.ID)
			assert.NoError(t, err)
		})
	}
}
