package harness

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	readyPrefix = "listening on "
	raceMarker  = "WARNING: DATA RACE"
	// patience bounds a start or a stop, generously, for a loaded machine.
	patience = time.Minute
	// logLimit is how much of a process's standard error is kept.
	logLimit = 1 << 20
)

// A Process is a server that runs as a child of this program.
type Process struct {
	Base string // http://127.0.0.1:PORT
	Addr string // 127.0.0.1:PORT, to start a successor on
	URL  string // the Streamable HTTP endpoint, Base + "/mcp"

	cmd    *exec.Cmd
	exited chan struct{}
	err    error // how it ended; set before exited is closed

	mu    sync.Mutex
	log   strings.Builder
	raced bool
}

// Launch starts a server and waits until it prints "listening on URL" on its
// standard error. The caller must Kill or Terminate it.
func Launch(program string, args ...string) (*Process, error) {
	p := &Process{cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.SysProcAttr = dieWithParent()
	stderr, err := p.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	ready := make(chan string, 1)
	go func() {
		defer close(p.exited)
		p.record(stderr, ready)
		p.err = p.cmd.Wait()
	}()
	select {
	case p.Base = <-ready:
		p.Addr, p.URL = strings.TrimPrefix(p.Base, "http://"), p.Base+"/mcp"
		return p, nil
	case <-p.exited:
		return nil, fmt.Errorf("%s ended before it listened (%s):\n%s", p.cmd, p.cmd.ProcessState, p.Stderr())
	case <-time.After(patience):
		p.Kill()
		return nil, fmt.Errorf("%s did not listen within %s:\n%s", p.cmd, patience, p.Stderr())
	}
}

func (p *Process) record(stderr io.Reader, ready chan<- string) {
	lines := bufio.NewReader(stderr)
	for {
		line, err := lines.ReadString('\n')
		p.mu.Lock()
		p.raced = p.raced || strings.Contains(line, raceMarker)
		if p.log.Len() < logLimit {
			p.log.WriteString(line)
		}
		p.mu.Unlock()
		if url, ok := strings.CutPrefix(line, readyPrefix); ok && ready != nil {
			ready <- strings.TrimSpace(url)
			ready = nil
		}
		if err != nil {
			return
		}
	}
}

// Stderr returns the first MiB that the process wrote to its standard error.
func (p *Process) Stderr() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// Raced reports whether the process printed a report of the race detector.
func (p *Process) Raced() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.raced
}

// PID returns the operating system's ID of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Pause freezes the process with SIGSTOP.
func (p *Process) Pause() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume thaws a paused process with SIGCONT.
func (p *Process) Resume() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL and waits for the end. It does nothing to an ended process.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if the process has ended
	<-p.exited
}

// Terminate sends SIGTERM and waits. It returns nil for an exit status of 0.
func (p *Process) Terminate() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return p.err
	case <-time.After(patience):
		p.Kill()
		return fmt.Errorf("%s outlived SIGTERM by %s", p.cmd, patience)
	}
}

// Stats is what a server holds after a garbage collection.
type Stats struct {
	Heap       int64 `json:"heap"`  // bytes in live objects
	Stack      int64 `json:"stack"` // bytes
	Goroutines int64 `json:"goroutines"`
}

// Stats reads the server's /stats.
func (p *Process) Stats(ctx context.Context) (Stats, error) {
	var stats Stats
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.Base+"/stats", nil)
	if err != nil {
		return stats, err
	}
	req.Close = true // an idle connection would count in the next reading
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return stats, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return stats, fmt.Errorf("GET /stats: %s", resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&stats)
	return stats, err
}
