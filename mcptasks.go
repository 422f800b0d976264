package mcptasks

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
)

// A Manager runs the tasks of one MCP server. Its methods may be called
// concurrently.
type Manager struct {
	// A Manager only builds, exposes and stops these parts, and none of them holds
	// it. Calls go down this list, and news comes back up through a bus.
	bridge    *bridge.Bridge
	methods   *methods
	scheduler *scheduler
	runner    *runner
	repo      *repository

	tools   *toolPolicies
	monitor *monitor
	limits  *Limits
	life    *lifetime
	started sync.Once
}

// New returns a manager with a memory store and safe limits, unless opts say
// otherwise. It panics if an option makes no sense. The manager does nothing
// until it is given to [WithTasks] and an adapter is built.
func New(opts ...Option) *Manager {
	c, err := newConfig(opts)
	if err != nil {
		panic(fmt.Sprintf("mcptasks: %v", err))
	}
	life, news, limits := newLifetime(), &bus{}, &c.limits
	monitor := &monitor{logger: c.logger, tracer: c.tracer, propagator: c.propagator}
	repo := newRepository(&c, news, monitor, life)
	b := bridge.New(c.logger, limits.AnswerBytes)
	tools, watchers := &toolPolicies{promotion: c.promotion}, &watchers{}
	reads := &reads{repo: repo}
	access := &access{owner: c.owner, authorize: c.authorize, repo: repo, reads: reads, monitor: monitor, started: time.Now()}
	env := &attemptEnv{
		budget: &budget{limit: limits.RequestMemory},
		bridge: b, repo: repo, watchers: watchers, monitor: monitor, life: life, limits: limits,
		term: newLeaseTerm(c.lease), lane: newSlowLane(), restore: c.restore, sentinels: c.sentinels,
	}
	runner := &runner{
		env: env, tools: tools, probation: &probation{attempts: limits.Attempts}, workers: make(chan struct{}, c.workers), private: c.privateStore,
	}
	scheduler := newScheduler(runner)
	waiters, dialogs := &waiters{limit: limits.WaitingPerOwner}, &dialogs{repo: repo, reads: reads, watchers: watchers, life: life}
	longPolls := &longPolls{repo: repo, reads: reads, waiters: waiters, dialogs: dialogs, watchers: watchers, runner: runner, life: life}
	answers := &answers{access: access, dialogs: dialogs, repo: repo, limits: limits}
	fallback := &fallback{fallbackConfig: c.fallback, access: access, answers: answers, longPolls: longPolls, repo: repo, monitor: monitor}
	if !c.fallback.off {
		b.Fallback = bridge.NewFallbackTools(b, fallback.tools()...)
		tools.fallback = b.Fallback
	}
	methods := &methods{
		calls: &calls{
			tools: tools, access: access, answers: answers, longPolls: longPolls, fallback: fallback, runner: runner,
			admission: &admission{access: access, repo: repo, monitor: monitor, life: life, limits: limits, term: env.term, save: c.save,
				usage: usage{repo: repo, limit: limits.OwnerBytes}},
			repo: repo, life: life, plain: plainCallers{tools, monitor}, queueAll: c.workers == 0,
		},
		subscriptions: &subscriptions{access: access, waiters: waiters, repo: repo, watchers: watchers, runner: runner, monitor: monitor, life: life, limits: limits},
		bridge:        b, tools: tools, access: access, answers: answers, longPolls: longPolls, repo: repo, monitor: monitor,
	}
	b.Handler = methods
	hooks := &hookQueue{hooks: c.hooks, monitor: monitor, life: life}
	news.subscribe(monitor.changed, hooks.changed, runner.changed, reads.changed, watchers.changed, scheduler.changed)
	return &Manager{
		bridge: b, methods: methods, scheduler: scheduler, runner: runner, repo: repo,
		tools: tools, monitor: monitor, limits: limits, life: life,
	}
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
		m.bridge.Attach()
		m.methods.calls.plain.attach(m.bridge)
		m.scheduler.start()
	})
}

// Tool returns a tool, for the server's AddTools, whose calls run as tasks. The
// handler is an ordinary one. By default a call becomes a task as soon as the
// server's checks and middleware have admitted it.
//
// A tool declared with [mcp.WithTaskSupport] is a task tool without this method.
// If that support is required, callers without tasks are refused.
func (m *Manager) Tool(tool mcp.Tool, handler server.ToolHandlerFunc, opts ...ToolOption) server.ServerTool {
	var p policy
	for _, opt := range opts {
		opt(&p)
	}
	if err := p.complete(*m.limits, m.repo.indexed()); err != nil {
		panic(fmt.Sprintf("mcptasks: tool %q %v", tool.Name, err))
	}
	if p.resumable && m.repo.inMemory() {
		m.monitor.warnOnce("mcptasks: a resumable tool cannot outlive the memory store; "+
			"pass mcptasks.WithStore a store from package sqlite or postgres", "tool", tool.Name)
	}
	m.tools.set(tool.Name, p)
	m.bridge.Fallback.Expect()
	return server.ServerTool{Tool: tool, Handler: handler}
}

// Stats returns the counters, for a metrics system to collect.
func (m *Manager) Stats() Stats {
	stats := m.monitor.stats()
	stats.Running = int64(len(m.runner.holding()))
	return stats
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
	ctx, cancel := async.EndingWith(ctx, m.life.patient)
	defer cancel()
	m.life.stopAccepting()
	err := m.runner.drain(ctx)
	m.life.stop()
	return err
}

// Measure adds a function that is given each [Measurement] from now on. It is called
// concurrently and in the way of the work, so it must be quick. The module otel
// turns measurements into OpenTelemetry metrics.
func (m *Manager) Measure(meter func(Measurement)) { m.monitor.addMeter(meter) }
