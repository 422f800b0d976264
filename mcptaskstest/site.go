package mcptaskstest

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/pacer"
)

const toolName = "tool"

// A plan is what a site runs, and where it crashes.
type plan struct {
	t        *testing.T
	handler  server.ToolHandlerFunc
	opts     []mcptasks.Option
	toolOpts []mcptasks.ToolOption
	pace     *pacer.Pacer
	// label tells a later call's places and steps from those of the first.
	label   string
	crashAt place
	// shaken gives the handler a shaky context.
	shaken bool
}

// A site is one task's store and processes: a front, which serves the client and never
// crashes, and the workers that run the handler one after another. The test and the
// managers use it concurrently.
type site struct {
	plan
	store driver.Store
	front *process
	// changed is raised at each write, and returned is set if the handler ended the task.
	changed  chan struct{}
	returned atomic.Bool
	stopping sync.WaitGroup
	// turn is held from a write to the crash after it, so that no worker gets further between.
	turn chan struct{}

	mu     sync.Mutex
	worker *process
	places []string
	// unread counts the writes to the journal since places was brought up to date.
	unread int
	// unfinished is the task as it last was before its end.
	unfinished driver.Record
}

// A process is a manager and its server.
type process struct {
	tasks  *mcptasks.Manager
	server *server.MCPServer
	dead   atomic.Bool
	// running is the context of its latest attempt.
	running atomic.Pointer[context.Context]
}

func newSite(p plan) *site {
	s := &site{plan: p, store: mcptasks.NewMemoryStore(1 << 30), changed: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	s.front = s.newProcess(0)
	p.t.Cleanup(s.stop)
	return s
}

func (s *site) newProcess(workers int) *process {
	p := &process{}
	defaults := []mcptasks.Option{
		mcptasks.WithLease(5 * time.Minute), // an idle manager's work, and so the cost of skipping time, goes by the lease
		mcptasks.WithLogger(slog.New(slog.NewTextHandler(logOf{s.t, p}, &slog.HandlerOptions{Level: slog.LevelWarn}))),
	}
	p.tasks = mcptasks.New(slices.Concat(defaults, s.opts, []mcptasks.Option{mcptasks.WithStore(cable{s.store, s, p}), mcptasks.WithWorkers(workers)})...)
	p.server = server.NewMCPServer("mcptaskstest", "1", mcptasks.WithTasks(p.tasks))
	handler := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		p.running.Store(&ctx)
		given := s.pace.In(ctx)
		if s.shaken {
			given = shaky{given}
		}
		result, err := s.handler(given, req)
		if ctx.Err() == nil && (err != nil || !result.NeedsInput()) {
			s.returned.Store(true)
		}
		return result, err
	}
	p.server.AddTools(p.tasks.Tool(mcp.NewTool(toolName), handler, append(slices.Clone(s.toolOpts), mcptasks.Resumable(), mcptasks.After(0))...))
	return p
}

// replaceWorker starts a worker, which at once takes over from one that has died.
func (s *site) replaceWorker() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.worker = s.newProcess(2) // the attempt that parked may not have left yet
	s.worker.tasks.Start()
}

func (s *site) takeTurn() (pass func()) {
	s.turn <- struct{}{}
	return func() { <-s.turn }
}

func (s *site) current() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.worker
}

// kill returns once a process can write no more, and its handler can begin no step.
func (s *site) kill(p *process) {
	if p == nil || p.dead.Swap(true) {
		return
	}
	s.stopping.Go(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = p.tasks.Shutdown(now) // it says that it had no time
	})
	if running := p.running.Load(); running != nil {
		<-(*running).Done()
	}
}

func (s *site) stop() {
	s.kill(s.front)
	s.kill(s.current())
	s.stopping.Wait()
}

func (s *site) stir() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// wrote is told of each write. If that took the task past the place to crash at, it
// returns once another process has been started.
func (s *site) wrote(rec driver.Record, journalGrew bool) {
	s.stir()
	if rec.Phase == driver.PhaseEnded || !s.note(rec, journalGrew) {
		return
	}
	s.kill(s.current())
	_, _ = s.store.Update(context.Background(), rec.Namespace, rec.ID, func(e *driver.Edit) error { // it has just been written
		if e.Record.Phase == driver.PhaseHeld {
			e.Record.DueAt = e.Record.CreatedAt // a store's way to say that the holder is dead
		}
		return nil
	})
	s.replaceWorker()
}

// note reports whether a write took the task past the place to crash at.
func (s *site) note(rec driver.Record, journalGrew bool) (crash bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unfinished = rec
	if !journalGrew {
		return false
	}
	s.unread++
	return s.unread > s.mayStayUnread() && s.readPlaces()
}

// mayStayUnread returns how many writes need not be looked at. Each look reads the whole
// journal, so those at a long one are rare, except near the place to crash at.
func (s *site) mayStayUnread() int {
	ahead := len(s.places) - maxCrashes
	if s.crashAt.name != "" && !slices.Contains(s.places, s.crashAt.name) {
		ahead = min(ahead, s.crashAt.index-len(s.places))
	}
	return ahead / 4 // a write passes two places at most, and this run's order may differ a little
}

// readPlaces adds those that the task has newly passed, and reports whether it is to crash after one of them.
func (s *site) readPlaces() (crash bool) {
	id := s.unfinished.ID
	detail, _ := s.front.tasks.Inspect(context.Background(), id) // the store never fails a read
	known, visits := map[string]bool{}, map[string]int{}
	for _, name := range s.places {
		known[name] = true
	}
	for _, a := range detail.History {
		for _, name := range placesOf(a) {
			name = strings.ReplaceAll(name, id, "ID") + s.label
			visits[name]++
			if visits[name] > 1 {
				name += fmt.Sprintf(" (%d)", visits[name])
			}
			if !known[name] {
				s.places, crash = append(s.places, name), crash || name == s.crashAt.name
			}
		}
	}
	s.unread = 0
	return crash
}

func (s *site) passed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unread > 0 {
		s.readPlaces()
	}
	return slices.Clone(s.places)
}

// beforeTheEnd returns a running site that has the task as if its process had died
// just before it could store the outcome. This one must have stopped.
func (s *site) beforeTheEnd() *site {
	s.t.Helper()
	ctx, rec, again := context.Background(), s.unfinished, newSite(s.plan)
	rec.DueAt, rec.Place, again.shaken = rec.CreatedAt, driver.PlaceNone, true
	journal, _, err := s.store.Journal(ctx, rec.Namespace, rec.ID, 0, math.MaxInt)
	if err == nil {
		_, err = again.store.Create(ctx, rec, journal, driver.Quota{Total: 1, PerOwner: 1})
	}
	if err != nil {
		s.t.Fatalf("mcptaskstest: copy the task: %v", err)
	}
	again.replaceWorker()
	return again
}

// logOf passes on to the test what a process logs while it lives.
type logOf struct {
	t       *testing.T
	process *process
}

func (l logOf) Write(line []byte) (int, error) {
	if l.process.dead.Load() {
		return len(line), nil
	}
	return l.t.Output().Write(line)
}

// A shaky context lets other goroutines go first, at random, whenever a step or a wait
// consults it. Otherwise steps that are replayed together would nearly always return
// in one order.
type shaky struct{ context.Context }

func (c shaky) Value(key any) any {
	for range rand.N(16) {
		runtime.Gosched()
	}
	return c.Context.Value(key)
}
