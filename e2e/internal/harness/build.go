// Package harness runs the fixture and outside programs as real processes on
// loopback, and talks to them over raw JSON-RPC. Functions that take a
// testing.TB fail the test and clean up after it; the others serve commands
// too. It needs a Unix system and a checkout of the repository.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const module = "github.com/mcptasks/mcptasks/e2e"

var moduleDir = sync.OnceValues(func() (string, error) {
	dir, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module))
	return strings.TrimSpace(dir), err
})

// Build compiles a command of the e2e module, such as "cmd/fixture", into the
// repository's .tools directory and returns its path. The command has the race
// detector if this program has.
func Build(command string) (string, error) {
	dir, err := moduleDir()
	if err != nil {
		return "", err
	}
	args, name := []string{"build", "-buildvcs=false", "-ldflags=-w"}, path.Base(command)
	if RaceEnabled() {
		args, name = append(args, "-race"), name+"-race"
	}
	binary := filepath.Join(dir, "..", ".tools", name)
	return binary, exclusively(name, func() error {
		cmd := exec.Command("go", append(args, "-o", binary, "./"+command)...)
		cmd.Dir = dir
		_, err := output(cmd)
		return err
	})
}

// RaceEnabled reports whether this program has the race detector.
func RaceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// exclusively runs f under a named lock that holds across processes, because
// go test runs the binaries of several packages at once.
func exclusively(name string, f func() error) error {
	dir, err := moduleDir()
	if err != nil {
		return err
	}
	tools := filepath.Join(dir, "..", ".tools")
	if err := os.MkdirAll(tools, 0o755); err != nil {
		return err
	}
	lock, err := os.Create(filepath.Join(tools, name+".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	return f()
}

// output runs cmd and returns its standard output. An error holds all it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout), err
}
