//go:build unix

package supervisor

import (
	"slices"
	"strconv"
	"time"
)

// A Spec is what a supervisor is to do. It comes on its standard input, and so is never on disk.
type Spec struct {
	// Files is the directory that it shares with the server.
	Files string
	// Path, Args, Env and Dir are those of an exec.Cmd. None has a NUL.
	Path, Dir string
	Args, Env []string
	// Keep is how much of the output must be kept.
	Keep int64
	// Timeout and RunTime are how long the command may run, by its context and by its task.
	// Grace is the time between SIGTERM and SIGKILL.
	Timeout, RunTime, Grace time.Duration
	// Tethered is set if the task will not outlive the server, so that the command must not either.
	Tethered bool
}

// Encode returns the fields with a NUL after each.
func (s Spec) Encode() (data []byte) {
	for _, n := range []int64{s.Keep, int64(s.Timeout), int64(s.RunTime), int64(s.Grace), int64(len(s.Args)), int64(len(s.Env))} {
		data = append(strconv.AppendInt(data, n, 10), 0)
	}
	for _, field := range slices.Concat([]string{strconv.FormatBool(s.Tethered), s.Files, s.Path, s.Dir}, s.Args, s.Env) {
		data = append(append(data, field...), 0)
	}
	return data
}

// decode reports false for a spec that is cut short, as when the server died while it wrote.
func decode(data []byte) (_ Spec, whole bool) {
	const fixed = 10
	fields := split(data, 0)
	if len(fields) < fixed {
		return Spec{}, false
	}
	args, env, rest := number(fields[4]), number(fields[5]), fields[fixed:]
	if args < 0 || env < 0 || int64(len(rest)) != args+env {
		return Spec{}, false
	}
	duration := func(i int) time.Duration { return time.Duration(number(fields[i])) }
	return Spec{
		Keep: number(fields[0]), Timeout: duration(1), RunTime: duration(2), Grace: duration(3),
		Tethered: fields[6] == "true", Files: fields[7], Path: fields[8], Dir: fields[9], Args: rest[:args], Env: rest[args:],
	}, true
}

// split returns the fields that a separator ends, without what follows the last.
func split(data []byte, separator byte) (fields []string) {
	for {
		i := slices.Index(data, separator)
		if i < 0 {
			return fields
		}
		fields, data = append(fields, string(data[:i])), data[i+1:]
	}
}

// number returns -1 for text that is none.
func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return -1
	}
	return n
}
