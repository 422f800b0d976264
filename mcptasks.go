package mcptasks

import (
	"context"
	"fmt"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/admin"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/serve"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A Manager runs the tasks of one MCP server. Its methods may be called concurrently.
//
// Those that take an ID work from any process on the store, and check no owner. Pass an ID that a
// caller gave you to [Manager.GetForCaller] first.
type Manager struct {
	// A Manager only builds, exposes and stops these parts. Each is a package under internal,
	// and calls only those below it; docs/architecture.md has the picture.
	server *serve.Server
	admin  admin.Admin
	runner *runner.Runner
	tools  *runner.Tools
	repo   *repo.Repo
	bridge *bridge.Bridge

	// setUp is the part of [Info] that the options fix.
	setUp   *Info
	started sync.Once
	ready   <-chan struct{}
}

// New returns a manager with a memory store and safe limits, unless opts say
// otherwise. It panics if an option makes no sense. The manager does nothing
// until it is given to [WithTasks] and an adapter is built.
func New(opts ...Option) *Manager {
	c, err := newConfig(opts)
	if err != nil {
		panic(fmt.Sprintf("mcptasks: %v", err))
	}
	limits := (*task.Limits)(&c.limits)
	m := &Manager{
		repo:   repo.New(c.store, c.namespace, c.keys, &monitor.Monitor{Logger: c.logger, Tracer: c.tracer, Propagator: c.propagator}),
		bridge: bridge.New(c.logger, limits.AnswerBytes),
		setUp:  &Info{Namespace: c.namespace, OwnerHeaders: c.ownerHeaders},
	}
	repo.CallHooks(m.repo, c.hooks)
	m.tools = &runner.Tools{
		Bridge: m.bridge, Promoted: c.promoted, PromoteAll: c.promoteAll,
		Default: runner.Policy{Retention: limits.Retention, RunTime: limits.RunTime, InputWait: limits.InputWait, KeptLonger: c.keptLonger},
	}
	m.runner = runner.New(runner.Config{
		Repo: m.repo, Bridge: m.bridge, Tools: m.tools, Limits: limits,
		Lease: c.lease, Workers: c.workers, Private: c.privateStore, Restore: c.restore, Sentinels: c.sentinels,
	})
	m.admin = admin.Admin{Repo: m.repo, Tools: m.tools, Limits: limits}
	m.server = serve.New(serve.Config{
		Runner: m.runner, Bridge: m.bridge, Tools: m.tools, Fallback: c.fallback, QueueAll: c.workers == 0,
		Owner: c.owner, Authorize: c.authorize, Save: c.save,
	})
	return m
}

// WithTasks is the server option that gives a server's tasks to m. It may stand
// anywhere among the other options.
//
// The transport needs an adapter too: [Manager.Handler], [Manager.ServeStdio],
// [Manager.ListenStdio] or [Manager.InProcess]. Without one the server advertises
// no tasks, and every call is a plain call.
func WithTasks(m *Manager) server.ServerOption {
	if m == nil {
		panic("mcptasks: WithTasks needs a manager; make one with mcptasks.New")
	}
	return func(s *server.MCPServer) {
		if m.bridge.Server == s {
			return
		}
		if m.bridge.Server != nil {
			panic("mcptasks: this manager already serves another server; make one for each with mcptasks.New, " +
				"and let them share a store through WithStore and WithNamespace")
		}
		m.bridge.Bind(s)
	}
}

// Start makes a process that serves no client take part in the work: it runs
// queued tasks and takes over from dead processes, until [Manager.Shutdown].
// Building an adapter does the same, so other processes need not call Start.
//
// Start adds to the server's hooks, so it must not run while the server is
// handling a request. It panics if no server was built with [WithTasks].
func (m *Manager) Start() {
	if m.bridge.Server == nil {
		panic("mcptasks: this manager has no server; pass mcptasks.WithTasks(tasks) to server.NewMCPServer first")
	}
	m.started.Do(func() {
		m.server.Attach()
		m.ready = m.runner.Start()
	})
	<-m.ready
}

// Tool returns a tool, for the server's AddTools, whose calls run as tasks. The
// handler is an ordinary one, and runs inside the server's checks and middleware.
//
// By default a client that supports tasks gets the task's ID at once; [After] and [OnDetach] delay
// that. Any other client waits for the result, and after 25 s is told to call wait_for_task, in a
// tool error unless it is a known host; see [WithFallback]. In any case a call becomes a task when
// its handler asks a question, or calls [Detach], [Await] or [LeaveOpen].
//
// A tool declared with [mcp.WithTaskSupport] is a task tool without this method.
// If that support is required, callers without tasks are refused.
func (m *Manager) Tool(tool mcp.Tool, handler server.ToolHandlerFunc, opts ...ToolOption) server.ServerTool {
	c := toolConfig{Policy: m.tools.Default, now: m.repo.Now}
	for _, opt := range opts {
		opt(&c)
	}
	if !c.Resumable && (c.Limit != task.PlaceLimit{} || c.ParkAfter > 0) {
		panic(fmt.Sprintf("mcptasks: tool %q has ParkAfter or Concurrency, and so must be Resumable", tool.Name))
	}
	if c.Resumable && !m.repo.Durable() {
		m.repo.Monitor.WarnOnce("a resumable tool cannot outlive the memory store; "+
			"pass mcptasks.WithStore a store from package sqlite or postgres", "tool", tool.Name)
	}
	m.tools.Set(tool.Name, c.Policy)
	m.server.ExpectTaskTool()
	return server.ServerTool{Tool: tool, Handler: handler}
}

// Shutdown refuses new tasks, hands resumable ones over at once, and lets the
// others finish until ctx ends, so give it a fresh context with a deadline. Those
// that have not finished then fail, their handlers' contexts end with
// [ErrShutdown], and within two seconds Shutdown returns an error that wraps that
// of ctx. No goroutine remains, unless a handler, a hook or a store that is down
// ignores its context. On a memory store that no other manager uses, resumable
// tasks are treated like the others.
//
// Requests that wait for a task are answered too, whether Shutdown or that of the
// HTTP server comes first. Tasks can still be read and settled afterwards.
func (m *Manager) Shutdown(ctx context.Context) error {
	life := m.repo.Life
	ctx, cancel := async.EndingWith(ctx, life.Patient)
	defer cancel()
	life.StopAccepting()
	defer life.Stop()
	return m.runner.Drain(ctx)
}

// Stats returns the counters, for a metrics system to collect.
func (m *Manager) Stats() Stats {
	c := m.repo.Monitor
	return Stats{
		Created: c.Created.Load(), Refused: c.Refused.Load(), Resumed: c.Resumed.Load(), Running: int64(len(m.runner.Holding())),
		Completed: c.Completed.Load(), Failed: c.Failed.Load(), Cancelled: c.Cancelled.Load(), ToolErrors: c.ToolErrors.Load(),
		Requests: c.Requests.Load(), StoreErrors: c.StoreErrors.Load(), Panics: c.Panics.Load(), DroppedEvents: c.DroppedEvents.Load(),
	}
}

// Measure adds a function that is given each [Measurement] from now on. It is called
// concurrently, and the work waits for it, so it must be quick. The module otel
// turns measurements into OpenTelemetry metrics.
func (m *Manager) Measure(meter func(Measurement)) {
	m.repo.Monitor.AddMeter(func(got monitor.Measurement) {
		meter(Measurement{
			Kind: MeasurementKind(got.Kind), Tool: got.Tool, Detail: got.Detail, Duration: got.Duration, Failed: got.Failed, Code: got.Code,
		})
	})
}
