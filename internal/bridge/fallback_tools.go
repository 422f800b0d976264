package bridge

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// FallbackTools keeps our tools on a server whose own tools may come, go and take our
// names at any time, of which mcp-go tells nobody. So it looks before each list, each call
// and each advice. A tool whose name is taken gets that name with _2, _3 and so on. It may
// be used concurrently, and a nil FallbackTools has no tools.
type FallbackTools struct {
	b     *Bridge
	tools []server.ServerTool

	adding sync.Mutex
	// needed is set once the server has had a task tool.
	needed atomic.Bool
}

// NewFallbackTools takes tools under the names that they would like.
func NewFallbackTools(b *Bridge, tools ...server.ServerTool) *FallbackTools {
	return &FallbackTools{b: b, tools: tools}
}

// Expect adds the tools if the server is about to get its first task tool.
func (f *FallbackTools) Expect() {
	if f != nil && !f.needed.Load() {
		f.Names(context.Background())
	}
}

// Names returns what the caller of the current request knows the tools by, in their order.
func (f *FallbackTools) Names(ctx context.Context) []string {
	f.adding.Lock()
	defer f.adding.Unlock()
	f.needed.Store(true)
	names := make([]string, len(f.tools))
	for i, tool := range f.tools {
		wanted := tool.Tool.Name
		for n := 2; !f.claim(ctx, tool); n++ {
			tool.Tool.Name = wanted + "_" + strconv.Itoa(n)
		}
		names[i] = tool.Tool.Name
	}
	return names
}

// claim reports whether the tool's name leads to it, having added it if the name was free.
func (f *FallbackTools) claim(ctx context.Context, tool server.ServerTool) (ours bool) {
	if found, _ := f.b.FindTool(ctx, tool.Tool.Name); found != nil {
		return sameTool(&found.Tool, &tool.Tool)
	}
	defer func() { _ = recover() }() // mcp-go's only way to say that a tool of AddTaskTool has the name
	f.b.Server.AddTools(tool)
	return true
}

// sameTool goes by a pointer that mcp.NewTool makes anew for each tool, and that copies share.
func sameTool(a, b *mcp.Tool) bool { return a.Annotations.ReadOnlyHint == b.Annotations.ReadOnlyHint }

// provide is Names, except that it leaves a server alone that has never had a task tool.
func (f *FallbackTools) provide(ctx context.Context) []string {
	if !f.needed.Load() && len(f.b.TaskTools(ctx)) == 0 {
		return nil
	}
	return f.Names(ctx)
}

// index returns which of the tools may have a name, or -1.
func (f *FallbackTools) index(name string) int {
	if f == nil {
		return -1
	}
	return slices.IndexFunc(f.tools, func(tool server.ServerTool) bool {
		number, numbered := strings.CutPrefix(name, tool.Tool.Name+"_")
		return name == tool.Tool.Name || numbered && strings.Trim(number, "0123456789") == ""
	})
}

// MayBeNamed reports whether one of the tools has or could have a name.
func (f *FallbackTools) MayBeNamed(name string) bool { return f.index(name) >= 0 }

func (f *FallbackTools) beforeList(ctx context.Context, _ any, _ *mcp.ListToolsRequest) {
	if f.b.connOf(ctx) != nil {
		f.provide(ctx)
	}
}

// beforeCall brings a call that follows our advice to our tool, though that may have lost
// its name since, or have another on the replica that gave the advice.
func (f *FallbackTools) beforeCall(ctx context.Context, _ any, req *mcp.CallToolRequest) {
	i, conn := f.index(req.Params.Name), f.b.connOf(ctx)
	if i < 0 || conn == nil {
		return
	}
	if names := f.provide(ctx); names != nil && names[i] != req.Params.Name && f.b.Handler.NamesTask(ctx, conn, req) {
		req.Params.Name = names[i]
	}
}

// withoutNeedless takes our tools out of a list, except for one of each if the caller has use for them.
func (f *FallbackTools) withoutNeedless(ctx context.Context, listed []mcp.Tool, useful bool) []mcp.Tool {
	return slices.DeleteFunc(listed, func(tool mcp.Tool) bool {
		i := f.index(tool.Name)
		if i < 0 {
			return false
		}
		found, _ := f.b.FindTool(ctx, tool.Name) // a filter may have made the listed one anew
		return found != nil && sameTool(&found.Tool, &f.tools[i].Tool) && (!useful || f.Names(ctx)[i] != tool.Name)
	})
}
