// Package mcptaskstest tests the handler of a task tool, in fake time and with no
// set-up. [Run] runs a test once:
//
//	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
//		task := s.Call(deploy, map[string]any{"env": "staging"})
//		task.Answer("confirm", map[string]any{"sure": true})
//		task.Signal("built", "v7")
//		if got := task.Text(); got != "deployed v7" {
//			t.Errorf("got %q", got)
//		}
//	})
//
// [RunWithCrashes] takes the same function, and also checks that the handler comes
// to the same end wherever its process dies.
//
// A test runs in a bubble of [testing/synctest], where time passes only while every
// goroutine is blocked. So make its mocks inside it, and use no real network. A program
// that package commands runs is real, and while it runs fake time keeps step with real time.
package mcptaskstest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/pacer"
)

// A Server runs the calls of one run of a test. Use it on the test's goroutine.
type Server struct {
	t    *testing.T
	opts []mcptasks.Option
	pace *pacer.Pacer
	// crashAt is the place after which a process dies, if any.
	crashAt place
	tasks   []*Task
}

// Call calls a handler with some arguments, as a resumable task of a tool with opts.
// It returns once the handler has finished or is blocked. The call is a task at once,
// on a store of its own and with no request behind it, so After, OnDetach, JoinRepeats,
// JoinBy and Concurrency have no effect.
func (s *Server) Call(handler server.ToolHandlerFunc, args map[string]any, opts ...mcptasks.ToolOption) *Task {
	s.t.Helper()
	p := plan{t: s.t, handler: handler, opts: s.opts, toolOpts: opts, pace: s.pace}
	if s.crashAt.call == len(s.tasks) {
		p.crashAt = s.crashAt
	}
	if len(s.tasks) > 0 {
		p.label = fmt.Sprintf(" in call %d", len(s.tasks)+1)
	}
	task := submit(p, args)
	s.tasks = append(s.tasks, task)
	return task
}

// Run runs test in fake time, on managers with opts. WithStore and WithWorkers have no effect
// there. Time limits are checked every 30 s, so a task may outlast its run time by that much.
func Run(t *testing.T, test func(*testing.T, *Server), opts ...mcptasks.Option) {
	t.Helper()
	pace := pacer.New()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(pace.Finish)
		test(t, &Server{t: t, opts: opts, pace: pace})
	})
}

// RunWithCrashes is [Run], and then runs test again for each step, each failure of
// one, and each beginning and end of a wait, with a crash just after it. It fails,
// naming that place, if the outcome or the steps are not those of the first run.
// Another process takes over at once, so the test sees no delay. Of more than 50 such
// places it takes 50, evenly spread.
//
// It also replays a finished handler many times, ever later and with its goroutines
// in other orders, to catch one that depends on the clock or on a race.
//
// A value that differs even without a crash, such as a random ID, is not compared.
func RunWithCrashes(t *testing.T, test func(*testing.T, *Server), opts ...mcptasks.Option) {
	t.Helper()
	runWithCrashes(t, test, opts, func(t *testing.T, fault string) { t.Helper(); t.Error(fault) })
}

func runWithCrashes(t *testing.T, test func(*testing.T, *Server), opts []mcptasks.Option, report func(*testing.T, string)) {
	t.Helper()
	run := func(name string, crashAt place, then func(*testing.T, *Server)) {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, s *Server) {
				s.crashAt = crashAt
				test(t, s)
				then(t, s)
			}, opts...)
		})
	}

	var want, again findings
	var places []place
	Run(t, func(t *testing.T, s *Server) {
		test(t, s)
		want, places = s.findings(), s.places()
	}, opts...)
	run("replayed", place{}, func(t *testing.T, s *Server) {
		again = s.findings()
		for _, task := range s.tasks {
			task.site.stop() // time costs nothing to skip while no manager runs
		}
		for _, task := range s.tasks {
			if fault := task.replayLater(); fault != "" {
				report(t, fault)
			}
		}
	})
	for what, value := range again {
		if first, ok := want[what]; ok && value != first {
			t.Logf("mcptaskstest: %s differs from run to run, and so is not compared", what)
			want[what] = anything
		}
	}
	for _, place := range spread(places, maxCrashes) {
		run("crash after "+place.name, place, func(t *testing.T, s *Server) {
			if differences := want.against(s.findings()); differences != "" {
				report(t, fmt.Sprintf("mcptaskstest: with a crash after %s:%s", place.name, differences))
			}
		})
	}
}

func (s *Server) places() (all []place) {
	for call, task := range s.tasks {
		for index, name := range task.site.passed() {
			all = append(all, place{name: name, call: call, index: index})
		}
	}
	return all
}

func (s *Server) findings() findings {
	all := findings{}
	for _, task := range s.tasks {
		maps.Copy(all, task.findings())
	}
	return all
}

// findings are what runs are compared by: outcomes and steps' values, by what they are of.
type findings map[string]string

// anything stands for a value that is not compared.
const anything = "(any value)"

// against returns a line for each difference from what was wanted.
func (want findings) against(got findings) string {
	all := maps.Clone(want)
	maps.Copy(all, got)
	var lines strings.Builder
	for _, what := range slices.Sorted(maps.Keys(all)) {
		switch was, is := want[what], got[what]; {
		case was == "":
			fmt.Fprintf(&lines, "\n%s ran, which it did not before", what)
		case is == "":
			fmt.Fprintf(&lines, "\n%s is missing", what)
		case was != is && was != anything:
			fmt.Fprintf(&lines, "\n%s is %.500s, and was %.500s", what, is, was)
		}
	}
	return lines.String()
}
