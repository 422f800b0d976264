package mcptasks

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/bridge"
)

// promotion is what [WithPromotion] was told.
type promotion struct {
	byName map[string]time.Duration
	all    *time.Duration
}

// toolPolicies knows which tools are task tools, and how. [Manager.Tool] may add
// one at any time.
type toolPolicies struct {
	promotion promotion
	// fallback holds the tools that are never promoted.
	fallback *bridge.FallbackTools

	mu     sync.RWMutex
	byName map[string]policy
	// renamed holds today's name of each former one.
	renamed map[string]string
	ending  atomic.Bool // some tool has an end function
	// runnable is what places last found, and when.
	runnable map[string]Quota
	listed   time.Time
}

func (t *toolPolicies) set(name string, p policy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	put(&t.byName, name, p)
	for _, former := range p.formerNames {
		put(&t.renamed, former, name)
	}
	t.ending.CompareAndSwap(false, p.onEnd != nil)
	t.runnable = nil
}

// toResume returns the tool that runs the tasks made under a name, or nil.
func (t *toolPolicies) toResume(s *server.MCPServer, name string) (*server.ServerTool, policy) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	tool := s.GetTool(name)
	if now, renamed := t.renamed[name]; renamed && (tool == nil || !t.byName[name].resumable) {
		tool = s.GetTool(now)
	}
	if tool == nil {
		return nil, policy{}
	}
	p := t.byName[tool.Tool.Name]
	p.resumable, p.renamed = true, tool.Tool.Name != name
	return tool, p
}

// places is [Worker.Tools]. The server tells nobody of a new tool, so it is asked
// again once its last answer has a certain age.
func (t *toolPolicies) places(s *server.MCPServer, age time.Duration) map[string]Quota {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.runnable == nil || time.Since(t.listed) >= age {
		t.runnable, t.listed = map[string]Quota{}, time.Now()
		for name := range s.ListTools() {
			p := t.byName[name]
			t.runnable[name] = p.places
			for _, former := range p.formerNames {
				t.runnable[former] = p.places
			}
		}
	}
	return t.runnable
}

func (t *toolPolicies) hasEndFunctions() bool { return t.ending.Load() }

// registered returns what [Manager.Tool] was told of the tool that has, or had, a name.
func (t *toolPolicies) registered(name string) policy {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if p, ok := t.byName[name]; ok {
		return p
	}
	return t.byName[t.renamed[name]]
}

// names returns those of the tools that were named to the manager, in order.
func (t *toolPolicies) names() []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(t.byName)), maps.Keys(t.promotion.byName))
	slices.Sort(names)
	return names
}

// joining returns the names of the tools whose calls join.
func (t *toolPolicies) joining() (names []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for name, p := range t.byName {
		if p.join != nil {
			names = append(append(names, name), p.formerNames...)
		}
	}
	return names
}

// of returns the most specific policy that covers a tool, if any does.
func (t *toolPolicies) of(tool *mcp.Tool) (policy, bool) {
	t.mu.RLock()
	p, ok := t.byName[tool.Name]
	t.mu.RUnlock()
	if ok {
		return p, true
	}
	if d, ok := t.promotion.byName[tool.Name]; ok {
		return policy{after: d, promoted: true}, true
	}
	if support := bridge.TaskSupport(tool); support != "" {
		return policy{}, support != mcp.TaskSupportForbidden
	}
	if t.promotion.all != nil && !t.fallback.MayBeNamed(tool.Name) {
		return policy{after: *t.promotion.all, promoted: true}, true
	}
	return policy{}, false
}
