package mcptasks_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
)

func ExampleManager_Rerun() {
	s, tasks, stop := newServer(mcptasks.WithLogger(slog.New(slog.DiscardHandler)),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "acme", nil }))
	defer stop()
	outage := errors.New("the printer is down")
	s.AddTools(tasks.Tool(exportTool, func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("report.pdf"), outage
	}, mcptasks.Resumable()))
	ctx := context.Background()
	c := dial(tasks.InProcess(s))
	defer c.Close()
	id := must(c.Submit(ctx, exportCall)).ID
	_, err := c.Wait(ctx, id)
	fmt.Println(err != nil)
	fmt.Println("rerunnable:", must(tasks.Inspect(ctx, id)).Rerunnable)
	outage = nil

	newID, err := tasks.Rerun(ctx, id) // id is that of the task that did not succeed
	if err != nil {
		log.Panic(err)
	}

	show(c.Wait(ctx, newID))

	deleted, err := tasks.DeleteOwner(ctx, "acme") // or tasks.Delete(ctx, id)

	fmt.Println(must(deleted, err), "deleted")
	// Output:
	// true
	// rerunnable: true
	// report.pdf
	// 2 deleted
}

func ExampleWithEncryption() {
	store := mcptasks.NewMemoryStore(1 << 20)
	newKey, oldKey := bytes.Repeat([]byte{2}, 32), bytes.Repeat([]byte{1}, 32) // real keys are random
	ctx := context.Background()
	s, before, stop := newServer(mcptasks.WithStore(store), mcptasks.WithEncryption(oldKey))
	s.AddTools(before.Tool(exportTool, export))
	c := dial(before.InProcess(s))
	defer c.Close()
	id := must(c.Submit(ctx, exportCall)).ID
	must(c.Wait(ctx, id))
	stop()

	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithEncryption(newKey, oldKey))

	defer tasks.Shutdown(ctx)
	show(must(tasks.Get(ctx, id)).Result, nil)
	// Output: report.pdf
}
