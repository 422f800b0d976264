package bridge

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"runtime/debug"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// A detour takes a call that may wait for long round mcp-go's stdio workers, of which
// there are five. mcp-go is given a ping, which gets a goroutine of its own, and our hook
// passes the real call to the server on that.
type detour struct {
	id            mcp.RequestId
	call, standIn []byte
	// filed is raised once mcp-go knows the call by its id, and so can cancel it.
	filed async.Wakeup
}

// detourKey finds, in a context, the detour that a call came by.
type detourKey struct{}

// newDetour returns nil for a line that needs none.
func newDetour(conn *Conn, line []byte) *detour {
	var message struct {
		ID     mcp.RequestId `json:"id"`
		Method mcp.MCPMethod `json:"method"`
		Params struct {
			Name string `json:"name"`
		} `json:"params"`
	}
	if json.Unmarshal(line, &message) != nil || message.ID.IsNil() || message.Method != mcp.MethodToolsCall {
		return nil
	}
	b, name := conn.Bridge, message.Params.Name
	if tool := b.Server.GetTool(name); !b.Fallback.MayBeNamed(name) && (tool == nil || !b.Handler.IsTaskTool(&tool.Tool)) {
		return nil
	}
	id := rand.Text()
	d := &detour{id: message.ID, call: bytes.TrimSpace(line), standIn: wire.Call(id, mcp.MethodPing, []byte("{}")).Bytes(), filed: async.NewWakeup()}
	conn.detours.Store(id, d)
	return d
}

// takeDetour returns the reply to the call that a request stands for, if it does.
func takeDetour(ctx context.Context, conn *Conn, id any) (reply *parcel, taken bool) {
	if d, ok := ctx.Value(detourKey{}).(*detour); ok {
		d.filed.Raise()
		return nil, false
	}
	found, ok := conn.detours.LoadAndDelete(id)
	if !ok {
		return nil, false
	}
	d := found.(*detour)
	defer d.filed.Raise()
	defer func() {
		if p := recover(); p != nil { // mcp-go would answer the stand-in
			conn.Bridge.logger.Error("mcptasks: panic in a call", "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
			reply, taken = &parcel{Frame: wire.ErrInternal.Frame(d.id)}, true
		}
	}()
	response := conn.Bridge.Server.HandleMessage(context.WithValue(ctx, detourKey{}, d), d.call)
	if failed, ok := response.(mcp.JSONRPCError); ok && conn.Bridge.outbox.owns(failed.Error.Message) {
		return conn.Bridge.outbox.redeemReply(d.id, failed.Error.Message, false), true
	}
	return &parcel{Frame: wire.Relabel(d.id, response)}, true
}
