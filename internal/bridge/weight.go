package bridge

import (
	"github.com/mark3labs/mcp-go/mcp"
)

// weigh estimates the heap that a call takes up as mcp-go decodes it: its arguments
// once, and its _meta twice.
func weigh(req *mcp.CallToolRequest) int {
	weight := weighValue(req.Params.Arguments)
	if meta := req.Params.Meta; meta != nil {
		weight += 2 * weighValue(meta.AdditionalFields)
	}
	return weight
}

// weighValue is roughly what package json's decoding of a value into an any takes up.
func weighValue(value any) int {
	weight := 32
	switch value := value.(type) {
	case string:
		weight += len(value)
	case []any:
		for _, item := range value {
			weight += weighValue(item)
		}
	case map[string]any:
		weight += 256
		for key, member := range value {
			weight += 32 + len(key) + weighValue(member)
		}
	}
	return weight
}
