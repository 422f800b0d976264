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
		method := mcp.MCPMethod(via.headerValue(mcp.HeaderMethod))
		if method != mcp.MethodToolsCall {
			return method == "" || method == mcp.MethodSubscriptionsListen || strings.HasPrefix(string(method), "tasks/")
		}
		name, _ := mcp.DecodeHeaderValue(via.headerValue(mcp.HeaderName))
		return m.isTaskTool(ctx, name)
	}
	if bytes.Contains(message, []byte("task")) || bytes.Contains(message, []byte(`\u`)) {
		return true
	}
	if !bytes.Contains(message, []byte(`/call"`)) {
		return false
	}
	// A call from a client without tasks is ours if any "name" in it is a task tool's.
	for i := range 4 {
		before, after, found := bytes.Cut(message, []byte(`"name"`))
		if !found {
			return false
		}
		name, _, _ := bytes.Cut(bytes.TrimLeft(after, " \t\r\n:\""), []byte(`"`))
		if bytes.ContainsRune(name, '\\') || m.isTaskTool(ctx, string(name)) {
			return true
		}
		if i == 0 && bytes.HasSuffix(before, []byte(`,"params":{`)) && bytes.Count(before, []byte("{")) == 2 {
			return false // that was the tool's name, where most clients put it
		}
		message = after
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
