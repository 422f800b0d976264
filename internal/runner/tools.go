package runner

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A Policy says when a call of a tool becomes a task, and how that is run. The options of
// mcptasks.Manager.Tool explain the fields.
type Policy struct {
	// After is 0 for at once, and Unlimited if only the handler decides.
	After     time.Duration
	Resumable bool
	// Promoted marks a tool that was not written with tasks in mind.
	Promoted bool
	// Joins is set if repeated calls do. JoinKey is nil if their arguments are the key.
	Joins     bool
	JoinKeyOf func(context.Context, mcp.CallToolRequest) string
	// ParkAfter is zero for never.
	ParkAfter   time.Duration
	Limit       task.PlaceLimit
	OnEnd       EndFunc
	FormerNames []string

	Retention, RunTime, InputWait time.Duration
	// KeptLonger is set if a task is kept past its retention while there is room.
	KeptLonger bool
}

// Tools knows which tools are task tools, and their policies. Its exported fields are set before
// the first request, and its methods may be called concurrently.
type Tools struct {
	Bridge *bridge.Bridge
	// Default is the policy of a tool that was given no option.
	Default Policy
	// Promoted and PromoteAll are what mcptasks.WithPromotion was told.
	Promoted   map[string]time.Duration
	PromoteAll *time.Duration

	mu     sync.RWMutex
	byName map[string]Policy
	// renamed holds today's name of each former one.
	renamed map[string]string
	// listed is what onServer last found, at listedAt.
	listed   []string
	listedAt time.Time
}

// Set gives a tool its policy.
func (t *Tools) Set(name string, p Policy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	lazymap.Put(&t.byName, name, p)
	for _, former := range p.FormerNames {
		lazymap.Put(&t.renamed, former, name)
	}
	t.listedAt = time.Time{}
}

// Of returns the most specific policy that covers calls of a tool, if any does.
func (t *Tools) Of(tool *mcp.Tool) (_ Policy, isTaskTool bool) {
	t.mu.RLock()
	p, ok := t.byName[tool.Name]
	t.mu.RUnlock()
	if ok {
		return p, true
	}
	p = t.Default
	if p.After, p.Promoted = t.Promoted[tool.Name]; p.Promoted {
		return p, true
	}
	if support := bridge.TaskSupport(tool); support != "" {
		return p, support != mcp.TaskSupportForbidden
	}
	if t.PromoteAll != nil && !t.Bridge.Fallback.MayBeNamed(tool.Name) {
		p.After, p.Promoted = *t.PromoteAll, true
	}
	return p, p.Promoted
}

// Find is the one rule for which tool has the tasks that were stored under a name: to resume them,
// to limit them and to run their end function. It is the resumable tool of that name, or else the
// one that has it as a former name, or else any of that name. The tool is nil if the server lacks it.
func (t *Tools) Find(name string) (*server.ServerTool, Policy) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	onServer := func(name string) *server.ServerTool {
		if t.Bridge.Server == nil {
			return nil
		}
		return t.Bridge.Server.GetTool(name)
	}
	if now, renamed := t.renamed[name]; renamed && (!t.byName[name].Resumable || onServer(name) == nil) {
		name = now
	}
	if p, ok := t.byName[name]; ok {
		return onServer(name), p
	}
	return onServer(name), t.Default
}

// onServer returns the names for which Find has a tool, sorted. The server tells nobody of a new
// tool, so it is asked again once its last answer has a certain age.
func (t *Tools) onServer(age time.Duration) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.listedAt) >= age {
		var names []string
		for name := range t.Bridge.Server.ListTools() {
			names = append(append(names, name), t.byName[name].FormerNames...)
		}
		slices.Sort(names)
		t.listed, t.listedAt = slices.Compact(names), time.Now()
	}
	return t.listed
}

// Any reports whether the server has a task tool, or has been promised one.
func (t *Tools) Any() bool {
	return t.PromoteAll != nil || len(t.Bridge.TaskTools(context.Background())) > 0 || len(t.Missing()) > 0
}

// Missing returns the tools that were named to the manager and that the server lacks, sorted.
func (t *Tools) Missing() []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(t.byName)), maps.Keys(t.Promoted))
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return t.Bridge.Server.GetTool(name) != nil })
}

// named returns the names, former ones too, of the tools whose policies match.
func (t *Tools) named(match func(*Policy) bool) (names []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for name, p := range t.byName {
		if match(&p) {
			names = append(append(names, name), p.FormerNames...)
		}
	}
	return names
}
