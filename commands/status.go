package commands

import (
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"
)

// tailBytes is how much of the output a status has.
const tailBytes = 4 << 10

// A Status is how a command ended. It is the value of the command's step.
type Status struct {
	// Code is the exit status, or -1 if a signal ended the command.
	Code int `json:"code"`
	// Signal describes that signal, as in "killed".
	Signal string `json:"signal,omitempty"`
	// Tail is the last 4 KiB of the output, with U+FFFD in place of what is not UTF-8. It is for the
	// tool's result, which is all that a host with tasks of its own shows its model.
	Tail string `json:"tail,omitempty"`
}

// String returns "exit status 3" or "signal: killed".
func (s Status) String() string {
	if s.Signal != "" {
		return "signal: " + s.Signal
	}
	return "exit status " + strconv.Itoa(s.Code)
}

func statusOf(wait syscall.WaitStatus, output tail) Status {
	s := Status{Code: wait.ExitStatus(), Tail: output.text()}
	if wait.Signaled() {
		s.Signal = wait.Signal().String()
	}
	return s
}

// A tail is a writer that keeps a little more than the last tailBytes.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = tailBytes + 1 // so that text knows whether it begins at a cut
	*t = append(*t, p[max(len(p)-kept, 0):]...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(p), nil
}

func (t tail) text() string {
	cut := max(len(t)-tailBytes, 0)
	for most := cut + utf8.UTFMax - 1; cut > 0 && cut < most && !utf8.RuneStart(t[cut]); {
		cut++
	}
	return strings.ToValidUTF8(string(t[cut:]), "\uFFFD")
}
