package serve

import (
	"context"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/bridge"
)

// plainCallers notices when a server lets down its callers without tasks, and tells
// the operator what to mend.
type plainCallers struct{ *Server }

// attach must be called before the first request.
func (c plainCallers) attach() {
	b, tools := c.config.Bridge, c.config.Tools
	b.OnPlainList(func(tools []mcp.Tool) {
		for i := range tools {
			c.warnIfRequired(&tools[i])
		}
	})
	if b.Fallback == nil && (tools.PromoteAll != nil || tools.Promoted != nil) {
		b.Server.Use(c.attendPromoted)
	}
}

// attendPromoted is middleware for the blocking calls that mcp-go runs by itself. It
// sends them no progress, since it does not see the numbers that their handlers send.
func (c plainCallers) attendPromoted(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		call := bridge.PlainCallOf(ctx)
		if call == nil || call.Conn == nil {
			return next(ctx, req)
		}
		if p, _ := c.config.Tools.Of(&mcp.Tool{Name: req.Params.Name}); p.Promoted {
			defer call.Conn.KeepAlive(ctx, nil)()
		}
		return next(ctx, req)
	}
}

func (c plainCallers) warnIfRequired(tool *mcp.Tool) {
	if bridge.TaskSupport(tool) == mcp.TaskSupportRequired {
		c.monitor.WarnOnce("a host without tasks cannot call "+tool.Name+", whose task support is required; "+
			"make it mcp.TaskSupportOptional", "tool", tool.Name)
	}
}
