package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// A contender is a server, and the way to talk to it.
type contender struct {
	name    string
	command []string
	era     harness.Era
	// asksForTask is set where a task is requested with params.task: in
	// 2025-11-25, and of mcp-go's built-in tasks in both eras.
	asksForTask bool
}

const oursName = "mcptasks"

// ours is the same program as the other Go servers. The fixture links two
// databases too, and with so small a heap that alone makes collecting garbage dearer.
func (b *bench) ours() contender { return b.peer(oursName, peerWithModule) }

func (b *bench) direct() contender { return b.peer(oursName, peerDirect).with("direct") }

// fixtureWith is for the measures that need the fixture's tools or stores.
func (b *bench) fixtureWith(flags ...string) contender {
	limit := strconv.Itoa(noTaskLimit)
	command := []string{b.fixture, "-addr=127.0.0.1:0", "-max-live=" + limit, "-max-per-owner=" + limit}
	return contender{name: oursName, command: append(command, flags...), era: harness.Modern}
}

func (b *bench) peer(name, kind string) contender {
	return contender{name: name, command: []string{b.self, "-serve", kind}, era: harness.Modern}
}

func (b *bench) builtIn() contender {
	c := b.peer("mcp-go built-in", peerBuiltIn)
	c.asksForTask = true
	return c
}

func (b *bench) bare(replyBytes int) contender {
	return b.peer("bare net/http", peerBare+strconv.Itoa(replyBytes))
}

func (b *bench) typeScript() contender {
	command := []string{"node", "--expose-gc", filepath.Join(b.nodeDir, "server.js"), "http"}
	return contender{name: "TypeScript SDK", command: command, era: harness.Modern}
}

// with adds a detail to the contender's name.
func (c contender) with(detail string) contender {
	c.name += ", " + detail
	return c
}

func (c contender) legacy() contender {
	c.era, c.asksForTask = harness.Legacy, true
	return c.with(string(harness.Legacy))
}

// A target is a running contender, with a connection for each concurrent caller.
type target struct {
	contender
	process *harness.Process
	callers []*caller
}

// start launches a contender, which runs until the measure ends.
func (b *bench) start(ctx context.Context, c contender, callers int) (*target, error) {
	process, err := harness.Launch(c.command[0], c.command[1:]...)
	if err != nil {
		return nil, err
	}
	b.running = append(b.running, process)
	t := &target{contender: c, process: process}
	for i := range callers {
		caller, err := dial(ctx, t, i)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		t.callers = append(t.callers, caller)
	}
	return t, nil
}

func (b *bench) stopServers() {
	for _, process := range b.running {
		process.Kill()
	}
	b.running = nil
}

// each shares n calls of f among the target's callers.
func (t *target) each(ctx context.Context, n int, f func(c *caller, i int) error) error {
	err := harness.Each(ctx, len(t.callers), n, func(_ context.Context, worker, i int) error {
		return f(t.callers[worker], i)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}
	return nil
}

// cpu returns the user and system time of all the server's threads. It reads the
// clock of clock_getcpuclockid(3), because /proc counts only in ticks of 10 ms.
func (t *target) cpu() (time.Duration, error) {
	const schedulerClock = 2
	var now unix.Timespec
	if err := unix.ClockGettime(int32(^t.process.PID()<<3|schedulerClock), &now); err != nil {
		return 0, fmt.Errorf("read the CPU clock of %s, which needs Linux: %w", t.name, err)
	}
	return time.Duration(now.Nano()), nil
}

var residentLine = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)

// resident returns the server's resident memory in bytes.
func (t *target) resident() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.process.PID()))
	if err != nil {
		return 0, err
	}
	match := residentLine.FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("%s has ended:\n%s", t.name, t.process.Stderr())
	}
	kib, err := strconv.Atoi(string(match[1]))
	return kib << 10, err
}
