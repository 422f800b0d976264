//go:build unix

package commands

import (
	"errors"
	"os/exec"
	"syscall"

	"github.com/mcptasks/mcptasks/commands/internal/supervisor"
)

func checkForSystem(cmd *exec.Cmd) error {
	if cmd.SysProcAttr != nil {
		return errors.New("leave SysProcAttr nil: Run gives it a session and a process group; " +
			"for another user or a sandbox, start it through a program such as setpriv")
	}
	return nil
}

func startTree(cmd *exec.Cmd) (*supervisor.Tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return supervisor.NewTree(cmd.Process.Pid, 0), nil
}
