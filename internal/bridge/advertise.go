package bridge

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// An advertiser is the hooks that edit what mcp-go says of the server and its
// tools, so that each client hears of tasks in the terms of its own era.
type advertiser struct{ b *Bridge }

func (a advertiser) extension(ctx context.Context, _ any, _ *mcp.DiscoverRequest, result *mcp.DiscoverResult) {
	if a.b.connOf(ctx) == nil {
		return
	}
	extensions := map[string]any{}
	maps.Copy(extensions, result.Capabilities.Extensions)
	extensions[wire.ExtensionID] = struct{}{}
	result.Capabilities.Tasks, result.Capabilities.Extensions = nil, extensions
}

func (a advertiser) legacy(ctx context.Context, _ any, _ *mcp.InitializeRequest, result *mcp.InitializeResult) {
	conn := a.b.connOf(ctx)
	if conn == nil || result.ProtocolVersion != mcp.ProtocolVersion20251125 {
		return
	}
	result.Capabilities.Tasks = mcp.NewTasksCapability()
	if !a.b.Handler.Lists(ctx, conn) {
		result.Capabilities.Tasks.List = nil
	}
}

func (a advertiser) tools(ctx context.Context, id any, _ *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
	if server.ServerFromContext(ctx) != a.b.Server {
		return
	}
	adapted, info := a.b.connOf(ctx) != nil, server.RequestProtocolInfoFromContext(ctx)
	result.Tools = a.b.Fallback.withoutNeedless(ctx, result.Tools, adapted && !wire.DeclaresExtension(info.ClientCapabilities))
	if a.b.Fallback != nil && result.CacheScope == mcp.CacheScopePublic { // by another hook
		result.CacheScope = mcp.CacheScopePrivate
	}
	text, _ := id.(string)
	plain := lacksTasks(ClientOf(ctx)) && !strings.HasPrefix(text, wire.IDPrefix)
	for i := 0; adapted && i < len(result.Tools); i++ {
		tool := &result.Tools[i]
		if plain {
			a.b.Handler.MetWithoutTasks(tool)
		}
		if info.Modern {
			tool.Execution = nil
		} else if a.b.Handler.IsTaskTool(tool) && TaskSupport(tool) != mcp.TaskSupportRequired {
			tool.Execution = &mcp.ToolExecution{TaskSupport: mcp.TaskSupportOptional}
		}
	}
}

// lacksTasks is a guess, since a 2025-11-25 client need not declare that it will ask for tasks.
func lacksTasks(client wire.Client) bool {
	if client.Modern() {
		return !wire.DeclaresExtension(client.Capabilities)
	}
	return client.Capabilities != nil && client.Capabilities.Tasks == nil
}

// varyToolList says that tools/list differs by what a client declares, so that no
// shared cache may keep it. mcp-go sets the scope only together with the time to
// live, which it tells in no other way than by listing.
func (b *Bridge) varyToolList() {
	var hints struct {
		TTL int64 `json:"ttlMs"`
	}
	b.probe(mcp.MethodToolsList, &hints)
	server.WithMethodCacheHints(mcp.MethodToolsList, hints.TTL, mcp.CacheScopePrivate)(b.Server)
}

// keepOutputFromCaches overrules the hints that a server gives for its own resources.
func keepOutputFromCaches(ctx context.Context, _ any, req *mcp.ReadResourceRequest, result *mcp.ReadResourceResult) {
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern && strings.HasPrefix(req.Params.URI, wire.OutputScheme) {
		result.SetCacheHints(0, mcp.CacheScopePrivate)
	}
}

// TaskSupport returns what a tool declares, which may be nothing.
func TaskSupport(tool *mcp.Tool) mcp.TaskSupport {
	if tool.Execution == nil {
		return ""
	}
	return tool.Execution.TaskSupport
}

// MissingArguments returns those that a tool requires and a call lacks.
func MissingArguments[V any](tool *mcp.Tool, arguments map[string]V) []string {
	schema := struct {
		Required []string `json:"required"`
	}{slices.Clone(tool.InputSchema.Required)}
	_ = json.Unmarshal(tool.RawInputSchema, &schema) // most tools have none
	return slices.DeleteFunc(schema.Required, func(name string) bool {
		_, given := arguments[name]
		return given
	})
}
