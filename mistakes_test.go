package mcptasks_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks"
)

func TestMistakeNoAdapter(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t, mcptasks.WithFallback(0))
			w.tasks.Start() // the hooks are there, and must hold back
			p := newPeer(t, version).over(serve(t, server.NewStreamableHTTPServer(w.s)))
			introduction := p.initialize()
			if version == modern {
				introduction = p.do("server/discover", obj{})
			}
			assert.NotContains(t, introduction.raw+p.do("tools/list", obj{}).raw, "task")
			assert.Equal(t, "slept", p.call("sleep", nil).text())
			assert.Equal(t, "slept", p.call("sleep", nil).text())
			assert.Equal(t, 1, strings.Count(w.log.String(), "level=ERROR"))
			assert.Contains(t, w.log.String(), "tasks.Handler(")
		})
	}
}

func panicOf(f func()) (message string) {
	defer func() { message = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestMistakeAdapterForAnotherServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const remedy = "mcptasks.WithTasks(tasks)"
		w, other := newWorld(t), server.NewMCPServer("other", "1")
		assert.ErrorContains(t, w.tasks.ListenStdio(t.Context(), other, strings.NewReader(""), io.Discard), remedy)
		assert.Contains(t, panicOf(func() { w.tasks.InProcess(other) }), remedy)
		assert.Contains(t, panicOf(func() { mcptasks.New().Handler(server.NewStreamableHTTPServer(other)) }), remedy)
		assert.Contains(t, panicOf(func() { server.NewMCPServer("second", "1", mcptasks.WithTasks(w.tasks)) }), "mcptasks.New")

		w.peer(modern).call("greet", nil)
		assert.NotContains(t, w.log.String(), remedy)
		newPeer(t, legacy).over(serve(t, w.tasks.Handler(server.NewStreamableHTTPServer(other))))
		assert.Contains(t, w.log.String(), remedy)
	})
}

func TestMistakeResumableInMemory(t *testing.T) {
	w := newWorld(t)
	assert.NotContains(t, w.log.String(), "mcptasks.WithStore")
	w.tool("resumable", ask, mcptasks.Resumable())
	assert.Contains(t, w.log.String(), "mcptasks.WithStore")
}

func TestMistakeDuplicateStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.simple("loop", func(ctx context.Context) (*mcp.CallToolResult, error) {
			var errs []error
			for _, outcome := range []error{errors.New("flaky"), nil, nil} {
				_, err := mcptasks.Step(ctx, "poll", func(context.Context) (int, error) { return 1, outcome })
				errs = append(errs, err)
			}
			return text("%v", errs)
		})
		p := w.peer(modern)
		assert.Contains(t, p.outcome(p.start("loop", nil)).text(),
			`[flaky <nil> mcptasks: step "poll" is used twice in one call; give each step a name of its own`)
	})
}

func TestMistakeLeaveOpenInAPlainTool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.s.AddTool(mcp.NewTool("plain"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcptasks.LeaveOpen(ctx)
		})
		assert.Contains(t, w.peer(modern).call("plain", nil).str("error", "message"), "Manager.Tool")
	})
}
