//go:build !unix

package commands

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func checkForSystem(cmd *exec.Cmd) error {
	path := cmd.Path
	if !filepath.IsAbs(path) && cmd.Dir != "" {
		path = filepath.Join(cmd.Dir, path)
	}
	if found, err := exec.LookPath(path); err == nil { // starting it would add the extension
		path = found
	}
	switch strings.ToLower(filepath.Ext(strings.TrimRight(path, ". "))) {
	case ".bat", ".cmd":
		return errors.New("a batch file would pass its arguments through a shell; if they are safe there, run cmd.exe yourself")
	}
	return nil
}

// run has no supervisor here, so the command cannot be taken up. It still starts only once.
func (t *try) run(ctx context.Context, cmd *exec.Cmd) (Status, error) {
	if t.place != "" {
		return Status{}, t.lose("the server stopped while it ran")
	}
	if err := t.Detach(ctx); err != nil {
		return Status{}, err
	}
	if err := t.notePlace("child"); err != nil {
		return Status{}, err
	}
	return runChild(ctx, cmd)
}

func (*try) removeFiles() {}

// A tree is a process and its descendants, as far as taskkill can find them.
type tree struct{ process *os.Process }

func startTree(cmd *exec.Cmd) (tree, error) {
	err := cmd.Start()
	return tree{cmd.Process}, err
}

// End uses force at once, since Windows has no gentle end for a program without a window.
func (t tree) End(time.Duration, func(time.Duration)) {
	taskkill := filepath.Join(os.Getenv("SystemRoot"), "System32", "taskkill.exe")
	_ = exec.Command(taskkill, "/T", "/F", "/PID", strconv.Itoa(t.process.Pid)).Run() // it may just have ended
	_ = t.process.Kill()
}

// EndLeftovers does nothing, since they cannot be found once their parent has gone.
func (tree) EndLeftovers(time.Duration, func(time.Duration)) {}
