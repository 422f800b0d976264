package mcptasks

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/server"
)

// A Manager runs the tasks of one MCP server. Its methods may be called
// concurrently.
type Manager struct {
	config

	server     *server.MCPServer
	serverInfo json.RawMessage
	// serverValues answers [server.ServerFromContext] outside a request.
	serverValues context.Context
	started      sync.Once
	// builtinTasks is set once mcp-go has made a task of its own.
	builtinTasks atomic.Bool

	policies policies
	runs     runSet
	watchers watchers
	outbox   outbox
	streams  sseStreams
	events   eventQueue
	counters counters

	metas, pollForms memo[*requestMeta]

	// These wake a background loop early.
	renewNow, queued wakeup

	// accepting ends when Shutdown begins, and alive when it is nearly done.
	accepting, alive    context.Context
	stopAccepting, stop context.CancelFunc
	// Every goroutine belongs to one of these.
	handlers, chores, loops group

	firstRequest, noAdapter, wrongAdapter, tokenOwner, volatileResume sync.Once
}

// New returns a manager with a memory store and safe limits, unless opts say
// otherwise. It panics if an option makes no sense. The manager does nothing
// until it is given to [WithTasks] and an adapter is built.
func New(opts ...Option) *Manager {
	c, err := newConfig(opts)
	if err != nil {
		panic(fmt.Sprintf("mcptasks: %v", err))
	}
	m := &Manager{config: c, outbox: newOutbox(), renewNow: newWakeup(), queued: newWakeup()}
	m.alive, m.stop = context.WithCancel(context.Background())
	m.accepting, m.stopAccepting = context.WithCancel(m.alive)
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
		if m.server == s {
			return
		}
		if m.server != nil {
			panic("mcptasks: this manager already serves another server; make one for each with mcptasks.New, " +
				"and let them share a store through WithStore and WithNamespace")
		}
		m.server = s
		s.Use(m.markPlainCalls)
	}
}

// Start makes a process that serves no client take part in the work: it runs
// queued tasks and takes over from dead processes, until [Manager.Shutdown].
// Building an adapter does the same, so other processes need not call Start.
//
// Start adds to the server's hooks, so it must not run while the server is
// handling a request. It panics if no server was built with [WithTasks].
func (m *Manager) Start() {
	if m.server == nil {
		panic("mcptasks: this manager has no server; pass mcptasks.WithTasks(tasks) to server.NewMCPServer first")
	}
	m.started.Do(func() {
		m.attach()
		if m.fallback > 0 {
			m.addFallbackTools()
		}
		m.startLoops()
	})
}

// checkServer refuses an adapter for a server that is not m's.
func (m *Manager) checkServer(s *server.MCPServer) error {
	if s == nil || s != m.server {
		return errWrongServer
	}
	return nil
}
