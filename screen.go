package mcptasks

import (
	"bytes"
	"context"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// mayConcernTasks spares the server's other requests the cost of being decoded
// once more. It may say yes to any request, but never no to one that is ours.
func (m *Manager) mayConcernTasks(ctx context.Context, via *exchange, message []byte) bool {
	if via.modern() && onStreamableHTTP(ctx) { // mcp-go refuses a body that these headers belie
		method := mcp.MCPMethod(via.header.Get(mcp.HeaderMethod))
		if method != mcp.MethodToolsCall {
			return method == "" || method == mcp.MethodSubscriptionsListen || strings.HasPrefix(string(method), "tasks/")
		}
		name, _ := mcp.DecodeHeaderValue(via.header.Get(mcp.HeaderName))
		return m.isTaskTool(ctx, name)
	}
	if bytes.Contains(message, []byte("task")) || bytes.Contains(message, []byte(`\u`)) {
		return true
	}
	if !bytes.Contains(message, []byte(`/call"`)) {
		return false
	}
	// A call from a client without tasks is ours if any "name" in it is a task tool's.
	for range 4 {
		var found bool
		if _, message, found = bytes.Cut(message, []byte(`"name"`)); !found {
			return false
		}
		name, _, _ := bytes.Cut(bytes.TrimLeft(message, " \t\r\n:\""), []byte(`"`))
		if bytes.ContainsRune(name, '\\') || m.isTaskTool(ctx, string(name)) {
			return true
		}
	}
	return true
}

func (m *Manager) isTaskTool(ctx context.Context, name string) bool {
	tool, _ := m.findTool(ctx, name)
	if tool == nil {
		return false
	}
	_, ok := m.policyOf(&tool.Tool)
	return ok
}
