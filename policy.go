package mcptasks

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// A policy says when a call of a tool becomes a task.
type policy struct {
	// after is 0 for at once, and Unlimited if only the handler decides.
	after     time.Duration
	resumable bool
	// promoted marks a tool that was not written with tasks in mind.
	promoted bool
}

// policies holds what [Manager.Tool] was told, by tool name.
type policies struct {
	mu     sync.RWMutex
	byName map[string]policy
}

// A ToolOption sets the policy of a task tool; see [Manager.Tool].
type ToolOption func(*policy)

// After makes a call a task only if it is still running after d. A quicker call
// gets a plain result and stores nothing.
func After(d time.Duration) ToolOption {
	if d < 0 {
		panic(fmt.Sprintf("mcptasks: After needs a duration that is not negative, not %v", d))
	}
	return func(p *policy) { p.after = d }
}

// OnDetach makes a call a task only when its handler calls [Detach] or asks a
// question through the task. Until then, an input-required result goes back on
// the original request.
func OnDetach() ToolOption { return After(Unlimited) }

// Resumable lets a task outlive its process. After a crash or a shutdown its
// handler runs again from the top, here or elsewhere, and finished steps and given
// answers are replayed. Put every effect inside a [Step].
func Resumable() ToolOption {
	return func(p *policy) { p.resumable = true }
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
	if p.resumable && m.inMemory() {
		m.volatileResume.Do(func() {
			m.logger.Warn("mcptasks: a resumable tool cannot outlive the memory store; "+
				"pass mcptasks.WithStore a store from package sqlite or postgres", "tool", tool.Name)
		})
	}
	m.policies.mu.Lock()
	defer m.policies.mu.Unlock()
	if m.policies.byName == nil {
		m.policies.byName = map[string]policy{}
	}
	m.policies.byName[tool.Name] = p
	return server.ServerTool{Tool: tool, Handler: handler}
}

// warnOfMissingTools catches a misspelt name, or a tool that was never added. It
// only warns, since a tool may yet be added, or belong to a session.
func (m *Manager) warnOfMissingTools() {
	m.policies.mu.RLock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(m.policies.byName)), maps.Keys(m.promoted))
	m.policies.mu.RUnlock()
	if names = slices.DeleteFunc(names, func(name string) bool { return m.server.GetTool(name) != nil }); len(names) > 0 {
		m.logger.Warn("mcptasks: the server lacks some task tools; check the names in WithPromotion, "+
			"and give what tasks.Tool returns to the server's AddTools", "tools", slices.Sorted(slices.Values(names)))
	}
}

// policyOf returns the most specific policy that covers a tool, if any does.
func (m *Manager) policyOf(tool *mcp.Tool) (policy, bool) {
	m.policies.mu.RLock()
	p, ok := m.policies.byName[tool.Name]
	m.policies.mu.RUnlock()
	if ok {
		return p, true
	}
	if d, ok := m.promoted[tool.Name]; ok {
		return policy{after: d, promoted: true}, true
	}
	if support := taskSupport(tool); support != "" {
		return policy{}, support != mcp.TaskSupportForbidden
	}
	if m.promotedAll != nil && !m.isFallbackTool(tool.Name) {
		return policy{after: *m.promotedAll, promoted: true}, true
	}
	return policy{}, false
}

func taskSupport(tool *mcp.Tool) mcp.TaskSupport {
	if tool.Execution == nil {
		return ""
	}
	return tool.Execution.TaskSupport
}
