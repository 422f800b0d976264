//go:build !linux

package pgtest

import "os/exec"

// confine makes cmd run in dir.
func confine(cmd *exec.Cmd, dir string) error {
	cmd.Dir = dir
	return nil
}
