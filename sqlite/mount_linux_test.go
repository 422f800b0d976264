package sqlite

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/sqlite/internal/guard"
)

const namespaceEnv = "MCPTASKS_TEST_NAMESPACE"

// inMountNamespace reports whether the test may mount. If not, it has run the test
// again in a process with a mount namespace of its own.
func inMountNamespace(t *testing.T) bool {
	if os.Getenv(namespaceEnv) != "" {
		return true
	}
	command := func(test string) *exec.Cmd {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+test+"$")
		cmd.Env = append(os.Environ(), namespaceEnv+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:   syscall.CLONE_NEWUSER,
			Unshareflags: syscall.CLONE_NEWNS, // Go then makes every mount private.
			UidMappings:  []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		return cmd
	}
	if err := command("").Run(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("cannot make a mount namespace: %v", err)
		}
		t.Skipf("MOUNTS ARE NOT TESTED, since this user cannot make a mount namespace: %v", err)
	}
	out, err := command(t.Name()).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

func mount(t *testing.T, source, target, kind string, flags uintptr) (unmount func()) {
	require.NoError(t, syscall.Mount(source, target, kind, flags, ""))
	unmount = func() { _ = syscall.Unmount(target, syscall.MNT_DETACH) }
	t.Cleanup(unmount)
	return unmount
}

// assertInMountTable checks what Open would find on an older kernel.
func assertInMountTable(t *testing.T, path string, want bool) {
	t.Helper()
	got, err := guard.IsInMountTable(path)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestFileMountedWithoutItsDirectoryIsRefused(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	for _, c := range []struct {
		name                        string
		blank, otherDevice, symlink bool
	}{
		{name: "same device"},
		{name: "other device", otherDevice: true},
		{name: "blank file", blank: true},
		{name: "behind a symbolic link", symlink: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			host, data := tempPath(t), t.TempDir()
			require.NoError(t, os.WriteFile(host, nil, 0o644))
			if !c.blank {
				require.NoError(t, mustOpen(t, host).Close())
			}
			if c.otherDevice {
				mount(t, "tmpfs", data, "tmpfs", 0)
			}
			path := filepath.Join(data, `my\tasks .db`)
			require.NoError(t, os.WriteFile(path, nil, 0o644))
			assertInMountTable(t, path, false)
			mount(t, host, path, "", syscall.MS_BIND)
			assertInMountTable(t, path, true)
			if c.symlink {
				link := tempPath(t)
				require.NoError(t, os.Symlink(path, link))
				path = link
			}
			files := contents(t, data)
			before, err := os.Stat(host)
			require.NoError(t, err)

			s, err := Open(t.Context(), path)
			if err == nil { // Show what a crash would cost: the host has only the file.
				defer s.Close()
				id, err := complete(t, s)
				require.NoError(t, err)
				survivor := tempPath(t)
				require.NoError(t, os.WriteFile(survivor, []byte(contents(t, filepath.Dir(host))["tasks.db"]), 0o600))
				assertCompleted(t, survivor, []string{id})
			}
			require.ErrorContains(t, err, "mount the directory")
			assert.Equal(t, files, contents(t, data))
			after, err := os.Stat(host)
			require.NoError(t, err)
			assert.Equal(t, before.Mode(), after.Mode())
			assert.Equal(t, before.ModTime(), after.ModTime())
		})
	}
}

func TestMountedDirectorySurvivesAKill(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	host, path := tempPath(t), tempPath(t)
	unmount := mount(t, filepath.Dir(host), filepath.Dir(path), "", syscall.MS_BIND)
	server := startServer(t, path)
	ids := server.complete(20)
	server.kill()
	unmount()
	assertCompleted(t, host, ids)
}
