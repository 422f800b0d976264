package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
)

// newServer returns an mcp-go server with one tool, whose calls run as tasks.
func newServer(dir string, opts ...mcptasks.Option) (*server.MCPServer, *mcptasks.Manager) {
	tasks := mcptasks.New(opts...)
	s := server.NewMCPServer("checksums", "1.0.0", mcptasks.WithTasks(tasks))

	tool := mcp.NewTool("checksum",
		mcp.WithDescription(fmt.Sprintf("Computes one SHA-256 checksum of all files under %q.", dir)),
		mcp.WithReadOnlyHintAnnotation(true))
	s.AddTools(tasks.Tool(tool, tree(dir).checksum))
	return s, tasks
}

// A tree is a directory and all that is under it.
type tree string

// checksum is an ordinary tool handler. It reports progress, waits for the
// user, and stops when its context ends.
func (t tree) checksum(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	names, unreadable := t.list(ctx)
	sum, read := sha256.New(), 0
	for i, name := range names {
		if ctx.Err() != nil {
			break
		}
		if digest, err := t.hash(ctx, name); err != nil {
			unreadable++
		} else {
			fmt.Fprintf(sum, "%x  %s\x00", digest, filepath.ToSlash(name))
			read++
		}
		mcptasks.Progress(ctx, float64(i+1), float64(len(names)), name)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	answer, err := mcptasks.Elicit(ctx, "approve", mcp.ElicitationParams{
		Message:         fmt.Sprintf("Share the checksum of %q?", t),
		RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}},
	})
	switch {
	case errors.Is(err, mcptasks.ErrUnsupported): // this host cannot ask, and a checksum is harmless
	case err != nil:
		return nil, err
	case answer.Action != mcp.ElicitationResponseActionAccept:
		return mcp.NewToolResultError("The checksum was not shared."), nil
	}
	return mcp.NewToolResultText(fmt.Sprintf("sha256:%x\nfiles: %d, unreadable: %d", sum.Sum(nil), read, unreadable)), nil
}

// list returns the names of the regular files, and how many directories it could not read.
func (t tree) list(ctx context.Context) (names []string, unreadable int) {
	_ = filepath.WalkDir(string(t), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			unreadable++
		} else if entry.Type().IsRegular() {
			name, _ := filepath.Rel(string(t), path) // path is under t
			names = append(names, name)
		}
		return ctx.Err()
	})
	return names, unreadable
}

func (t tree) hash(ctx context.Context, name string) ([]byte, error) {
	file, err := os.Open(filepath.Join(string(t), name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	stop := context.AfterFunc(ctx, func() { _ = file.Close() }) // cuts a large file short
	defer stop()
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return digest.Sum(nil), err
}
