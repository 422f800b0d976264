package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
)

// A console shows tasks to the user, and asks their questions.
type console struct {
	in     io.Reader // nil if there is nobody to ask
	out    io.Writer
	redraw bool // the bar keeps to one line
	last   mcptasks.Task
}

func newConsole() *console {
	c := &console{out: os.Stdout, redraw: isTerminal(os.Stdout)}
	if c.redraw && isTerminal(os.Stdin) {
		c.in = os.Stdin
	}
	return c
}

// show announces a new task, and draws its progress.
func (c *console) show(task mcptasks.Task) {
	last := c.last
	c.last = task
	if task.ID != last.ID {
		fmt.Fprintln(c.out, "\nTask", task.ID, "started")
	}
	if task.Progress <= last.Progress || !c.redraw && bar(task) == bar(last) {
		return
	}
	if c.redraw && last.Progress > 0 {
		fmt.Fprint(c.out, "\x1b[A\x1b[K") // go up a line, and clear it
	}
	name := strconv.QuoteToASCII(task.Message) // a file's name may hold escape codes
	fmt.Fprintf(c.out, "%s %.0f/%.0f %.40s\n", bar(task), task.Progress, task.Total, name)
}

func bar(task mcptasks.Task) string {
	const width = 20
	full := int(width * task.Progress / max(task.Total, 1))
	return strings.Repeat("█", full) + strings.Repeat("░", width-full)
}

// Elicit makes a console an mcp-go elicitation handler.
func (c *console) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	fmt.Fprint(c.out, req.Params.Message, " [Y/n] ")
	var answer mcp.ElicitationResult
	answer.Action = mcp.ElicitationResponseActionDecline
	if c.agrees() {
		answer.Action, answer.Content = mcp.ElicitationResponseActionAccept, struct{}{}
	}
	return &answer, nil
}

func (c *console) agrees() bool {
	if c.in == nil {
		fmt.Fprintln(c.out, "y (no terminal, so answered for you)")
		return true
	}
	line := bufio.NewScanner(c.in)
	return line.Scan() && slices.Contains([]string{"", "y", "yes"}, strings.ToLower(strings.TrimSpace(line.Text())))
}

// isTerminal takes any character device but the null device for a terminal.
func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	null, _ := os.Stat(os.DevNull)
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && !os.SameFile(info, null)
}
