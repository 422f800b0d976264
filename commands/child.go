package commands

import (
	"context"
	"io"
	"os/exec"
	"syscall"
	"time"

	"github.com/mcptasks/mcptasks"
)

// pipeTime is how long the output is still read after the exit, if another process holds it open.
const pipeTime = time.Second

// runChild runs a command that has no later attempt to wait for.
func runChild(ctx context.Context, cmd *exec.Cmd) (Status, error) {
	cmd, err := ready(ctx, cmd)
	if err != nil {
		return Status{}, err
	}
	var last tail
	grace, both := cmd.WaitDelay, io.MultiWriter(mcptasks.Output(ctx), &last)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = both, both, pipeTime
	tree, err := startTree(cmd)
	if err != nil {
		return Status{}, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		tree.EndLeftovers(grace, time.Sleep)
		if cmd.ProcessState == nil {
			return Status{}, err
		}
		wait, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		return statusOf(wait, last), nil
	case <-ctx.Done():
		tree.End(grace, time.Sleep)
		select {
		case <-exited:
		case <-time.After(2 * pipeTime): // not even force could end it
		}
		return Status{}, context.Cause(ctx)
	}
}
