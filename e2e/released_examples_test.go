package e2e

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// The code of each release's manual is in its examples, so a program that follows that manual compiles if they do.
func TestTheExamplesOfEachReleaseCompile(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	repo, user := newRelease(t).repo, t.TempDir()
	write := func(name, content string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(user, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(user, name), []byte(content), 0o644))
	}
	isExample := regexp.MustCompile(`(^|/)example\w*_test\.go$|^(example|e2e/cmd/builds)/\w+\.go$`)
	for commit := range strings.FieldsSeq(readAll(t, "api/released")["api/released"]) {
		found := 0
		for name := range strings.SplitSeq(repo.must(t, "git", "ls-tree", "-r", "--name-only", commit), "\n") {
			if isExample.MatchString(name) {
				write(path.Join(commit[:7], name), repo.must(t, "git", "show", commit+":"+name))
				found++
			}
		}
		require.NotZero(t, found, commit)
	}
	// Under this name the module may import the mock of a build service, as an example does.
	write("go.mod", "module "+rootModule+"/e2e/released\n")
	workspace := workdir{path: user, env: []string{"GOWORK=" + filepath.Join(user, "go.work")}}
	workspace.must(t, "go", "mod", "edit", "-go="+oldestGo)
	workspace.must(t, "go", "work", "init", ".")
	for _, dir := range []string{".", "sqlite", "postgres", "otel", "e2e"} {
		workspace.must(t, "go", "work", "use", filepath.Join(checkout, dir))
	}
	// One check is enough, since all that matters is that they compile. With this test's -race they share its build cache.
	workspace.must(t, "go", "vet", "-printf", fmt.Sprint("-race=", harness.RaceEnabled()), "./...")
}
