// Package serve answers a client's requests about tasks, in both protocol eras, and follows a task
// for a model whose host has none.
//
// Package bridge brings each request to [Server.Serve]. One about an existing task passes access.go,
// which decides whose it is, and is answered from the store on whichever replica it has reached. A
// tools/call goes through these:
//
//	calls.go      finds the tool, and has decide.go say what the call is to become
//	pending.go    is the request while a runner.Attempt runs the handler
//	creator.go    stores the task when it is time, or joins an earlier one
//	longpoll.go   keeps the request open, if its caller cannot take a handle
//	eras.go       puts the task or its outcome in the words of the caller's protocol
//	fallback.go   or else tells a model how to go on, in the words of advice.go
//
// The model then calls wait_for_task. That is an ordinary tool of the server, which mcp-go runs, and
// its handler in fallback_tools.go is a long poll too.
package serve

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/monitor"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/runner"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A Config is what a [Server] is made of. The options of package mcptasks explain the functions,
// which may be nil.
type Config struct {
	Runner   *runner.Runner
	Bridge   *bridge.Bridge
	Tools    *runner.Tools
	Fallback FallbackConfig
	// QueueAll is set if this process runs no resumable tool.
	QueueAll bool

	Owner     OwnerFunc
	Authorize func(ctx context.Context, op Operation, t *task.Task, now time.Time) error
	Save      func(context.Context) ([]byte, error)
}

// A Server is the [bridge.Handler] of one manager, and so is called concurrently. The other types
// of this package that embed it are its parts.
type Server struct {
	repo    *repo.Repo
	life    *async.Lifetime
	monitor *monitor.Monitor
	config  Config
	limits  *task.Limits
	runner  *runner.Runner

	access   access
	creator  *creator
	answers  answers
	dialogs  *dialogs
	fallback fallback
	waiting  *waitingRequests

	attached atomic.Bool
	offered  sync.Once
}

// New returns a server, and makes it the handler of its bridge.
func New(c Config) *Server {
	s := &Server{repo: c.Runner.Repo, life: c.Runner.Life, monitor: c.Runner.Monitor, config: c, limits: c.Runner.Limits, runner: c.Runner}
	s.access, s.answers, s.fallback = access{s}, answers{s}, fallback{s, c.Fallback}
	s.creator, s.dialogs = &creator{Server: s, usage: usage{Server: s}}, &dialogs{Server: s}
	s.waiting = &waitingRequests{limit: s.limits.WaitingPerOwner}
	c.Bridge.Handler = s
	if !c.Fallback.Off {
		c.Bridge.Fallback = bridge.NewFallbackTools(c.Bridge, s.fallback.tools()...)
	}
	return s
}

// Attach must be called once the server has all its options, and before the first request.
func (s *Server) Attach() {
	s.config.Bridge.Attach()
	server.WithResourceHandlerMiddleware(outputResource{s}.intercept)(s.config.Bridge.Server)
	s.attached.Store(true)
	if s.config.Tools.Any() {
		s.offered.Do(outputResource{s}.offer)
	}
}

// ExpectTaskTool says that the server is about to get one, which may be its first.
func (s *Server) ExpectTaskTool() {
	if s.attached.Load() {
		s.config.Bridge.Fallback.Expect()
		s.offered.Do(outputResource{s}.offer)
	}
}

// Serve implements [bridge.Handler].
func (s *Server) Serve(ctx context.Context, req *bridge.Request) (reply wire.Frame, ours bool) {
	defer s.monitor.RecoverAs(func() { reply, ours = wire.ErrInternal.Frame(req.ID), true }, "a request")
	switch req.Method {
	case mcp.MethodToolsCall:
		return calls{s}.serve(ctx, req)
	case mcp.MethodSubscriptionsListen:
		return subscribe(ctx, s, req)
	}
	m := methods{s}
	method := m.find(req)
	if method == nil || m.isBuiltinTask(ctx, req) {
		return wire.Frame{}, false
	}
	ctx, done := m.observe(ctx, req, time.Now())
	reply.Code = mcp.INTERNAL_ERROR // stands if there is a panic
	defer func() { done(reply.Code) }()
	return answerIfAdmitted(ctx, req, method), true
}

// ServePoll implements [bridge.Handler]. A poll that fails is observed on the normal path, and a
// panic is met there again, unless it came of a value that only that path puts in the context.
func (s *Server) ServePoll(ctx context.Context, req *bridge.Request) (reply wire.Frame, ok bool) {
	defer func() { _ = recover() }()
	m, began := methods{s}, time.Now()
	if reply = answerIfAdmitted(ctx, req, m.get); reply.Code == 0 {
		_, done := m.observe(ctx, req, began)
		done(0)
	}
	return reply, reply.Code == 0
}

// IsTaskTool implements [bridge.Handler].
func (s *Server) IsTaskTool(tool *mcp.Tool) bool {
	_, ok := s.config.Tools.Of(tool)
	return ok
}

// NamesTask implements [bridge.Handler].
func (s *Server) NamesTask(ctx context.Context, conn *bridge.Conn, req *mcp.CallToolRequest) bool {
	_, _, err := fallbackCall{s.fallback, conn, *req}.task(ctx, OpGet)
	return err == nil
}

// Lists implements [bridge.Handler].
func (s *Server) Lists(ctx context.Context, conn *bridge.Conn) bool {
	return s.config.Owner != nil || isOnePerson(defaultOwner(ctx, conn))
}

// Outdated implements [bridge.Handler].
func (s *Server) Outdated(taskID, status string) bool {
	t, err := s.repo.Load(s.life.Alive, taskID)
	return err == nil && status != string(legacyView(t, t.UpdatedAt).Status)
}

// MetWithoutTasks implements [bridge.Handler]. It is also told of the tools that such a client calls.
func (s *Server) MetWithoutTasks(tool *mcp.Tool) {
	if bridge.TaskSupport(tool) == mcp.TaskSupportRequired {
		s.monitor.WarnOnce("a host without tasks cannot call "+tool.Name+", whose task support is required; "+
			"make it mcp.TaskSupportOptional", "tool", tool.Name)
	}
}

// FirstRequest catches a misspelt name, or a tool that was never added. It only warns, since a
// tool may yet be added, or belong to a session.
func (s *Server) FirstRequest() {
	if missing := s.config.Tools.Missing(); len(missing) > 0 {
		s.monitor.Logger.Warn("mcptasks: the server lacks some task tools; check the names in WithPromotion, "+
			"and give what tasks.Tool returns to the server's AddTools", "tools", missing)
	}
}

// GetForCaller is tasks/get for the caller behind a handler's context.
func (s *Server) GetForCaller(ctx context.Context, id string) (*task.Task, error) {
	t, err := s.forCaller(ctx, id)
	if err == nil {
		s.noteOutcomeGiven(ctx, t)
	}
	return t, err
}

func (s *Server) forCaller(ctx context.Context, id string) (*task.Task, error) {
	owner, conn, err := CallerOf(ctx)
	if err != nil {
		return nil, err
	}
	t, err := s.access.ownedBy(ctx, owner, conn, strings.TrimSpace(id), nil)
	if err == nil {
		err = s.access.authorized(ctx, OpGet, t)
	}
	return t, err
}

// tasksEndWith reports whether the tasks are about to go with the server behind conn, so that an ID
// would lead nowhere.
func (s *Server) tasksEndWith(conn *bridge.Conn) bool {
	return (s.life.Stopping() || conn.Closing.Err() != nil) && s.repo.TasksDieHere()
}

// firstCall returns the call that made a task, if its attempt runs here.
func (s *Server) firstCall(id string) *pendingCall {
	if a := s.runner.Attempt(id); a != nil && a.Caller != nil {
		return a.Caller.(*pendingCall)
	}
	return nil
}

// announceEnd is called before a client is shown a task. A request can find that ended before its
// attempt here has heard so, and the reply must follow the last notification.
func (s *Server) announceEnd(t *task.Task) {
	if call := s.firstCall(t.ID); call != nil && t.Ended() {
		call.Changed(t)
	}
}
