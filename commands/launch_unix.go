//go:build unix

package commands

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/mcptasks/mcptasks/commands/internal/supervisor"
)

// launch starts a supervisor for cmd, and returns when that has claimed the start or has ended.
// Only the state says which, so there is always an error, to be used in the second case.
func launch(ctx context.Context, cmd *exec.Cmd, spec supervisor.Spec) error {
	cmd, err := ready(ctx, cmd)
	if err != nil {
		return err
	}
	spec.Path, spec.Args, spec.Env, spec.Dir, spec.Grace = cmd.Path, cmd.Args, cmd.Env, cmd.Dir, cmd.WaitDelay
	stdin, isFile := cmd.Stdin.(*os.File)
	if !isFile {
		if stdin, err = spool(spec.Files, cmd.Stdin); err != nil {
			return fmt.Errorf("keeping its Stdin: %w", err)
		}
		defer stdin.Close()
	}
	binary, err := ownBinary()
	if err != nil {
		return err
	}
	lifeline, err := tether()
	if err != nil {
		return err
	}
	said, err := (&exec.Cmd{
		Path: binary, Args: []string{supervisor.Name}, Env: append(os.Environ(), supervisor.Variable+"="+binary),
		Stdin: bytes.NewReader(spec.Encode()), ExtraFiles: []*os.File{stdin, lifeline}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}).CombinedOutput()
	var reasons []string
	for line := range strings.Lines(string(said)) {
		line = strings.TrimSpace(line)
		if pid, err := strconv.Atoi(line); err == nil {
			reapIfInit(pid)
		} else {
			reasons = append(reasons, line)
		}
	}
	if reasons != nil {
		err = fmt.Errorf("%.500s", strings.Join(reasons, "; "))
	}
	return fmt.Errorf("its supervisor could not be started: %w", cmp.Or(err, errors.New("it was killed")))
}

// reapIfInit is for a server that is a container's first process, and so inherits the supervisor.
func reapIfInit(pid int) {
	if os.Getpid() != 1 {
		return
	}
	if p, err := os.FindProcess(pid); err == nil {
		go func() { _, _ = p.Wait() }()
	}
}

// spool returns a file without a name that holds all of r, which may be nil.
func spool(dir string, r io.Reader) (*os.File, error) {
	if r == nil {
		return os.Open(os.DevNull)
	}
	file, err := os.CreateTemp(dir, "stdin")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(file, r)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
	}
	return file, err
}

// tetherEnds is a pipe to which nothing is written, and which stays open as long as this process lives.
var tetherEnds struct {
	sync.Mutex
	read, write *os.File
}

func tether() (_ *os.File, err error) {
	tetherEnds.Lock()
	defer tetherEnds.Unlock()
	if tetherEnds.read == nil {
		tetherEnds.read, tetherEnds.write, err = os.Pipe()
	}
	return tetherEnds.read, err
}

// binaryAtStart is nil if the binary cannot be found.
var binaryAtStart = func() os.FileInfo {
	path, _ := os.Executable()
	info, _ := os.Stat(path)
	return info
}()

// ownBinary returns a path to the very program that is running. Any other might go on to its main.
func ownBinary() (string, error) {
	if isLibrary() {
		return "", errors.New("it cannot outlive a server that is a library or a plugin; do not make its tool Resumable")
	}
	const running = "/proc/self/exe" // even once a deploy has replaced the file
	if _, err := os.Stat(running); err == nil && runtime.GOOS == "linux" {
		return running, nil
	}
	path, _ := os.Executable()
	if info, err := os.Stat(path); err != nil || !os.SameFile(info, binaryAtStart) || !info.ModTime().Equal(binaryAtStart.ModTime()) {
		return "", errors.New("the server's binary has been replaced or removed; restart the server")
	}
	return path, nil
}

var isLibrary = sync.OnceValue(func() bool {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-buildmode" {
				return setting.Value != "exe" && setting.Value != "pie"
			}
		}
	}
	return false
})
