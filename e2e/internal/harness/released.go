package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var buildReleased = sync.OnceValues(func() (string, error) {
	dir, err := moduleDir()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(dir)
	list, err := os.ReadFile(filepath.Join(root, "api", "released"))
	if err != nil {
		return "", err
	}
	commits := strings.Fields(string(list))
	tree, err := os.MkdirTemp("", "released")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(tree)
	archive, binary := filepath.Join(tree, "tree.tar"), filepath.Join(root, ".tools", "fixture-released")
	return binary, exclusively("fixture-released", func() error {
		// With -trimpath, and outside the workspace, it shares compiled packages with the API check.
		build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "./cmd/fixture")
		build.Dir, build.Env = filepath.Join(tree, "e2e"), append(os.Environ(), "GOWORK=off", "GOFLAGS=")
		for _, cmd := range []*exec.Cmd{
			exec.Command("git", "-C", root, "archive", "-o", archive, commits[len(commits)-1]),
			exec.Command("tar", "-x", "-f", archive, "-C", tree),
			build,
		} {
			if _, err := output(cmd); err != nil {
				return err
			}
		}
		return nil
	})
})

// ReleasedBinary returns the path of the fixture of the last commit in api/released.
// It needs a clone with that commit.
func ReleasedBinary(t testing.TB) string {
	t.Helper()
	Slow(t)
	binary, err := buildReleased()
	if err != nil {
		missing(t, "cannot build the released fixture: "+err.Error())
	}
	return binary
}

// ReleasedFixture is like Fixture for the [ReleasedBinary].
func ReleasedFixture(t testing.TB, flags ...string) *Process {
	t.Helper()
	return Start(t, ReleasedBinary(t), flags...)
}
