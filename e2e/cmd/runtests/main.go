// Command runtests serves the manual's tool run_tests on a SQLite file. It leads a process group,
// and can kill that just before or after a chosen write to the store.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/sqlite"
)

var (
	db    = flag.String("db", "tasks.db", "the SQLite `file`")
	files = flag.String("files", "", "keep the commands' files in this `directory`")
	path  = flag.String("path", "", "look for programs in this `directory` first")
	die   = flag.String("die", "", `"before" or "after", and then "note", "output" or "step"`)
)

func main() {
	flag.Parse()
	log.Fatal(run())
}

func run() error {
	if err := syscall.Setpgid(0, 0); err != nil {
		return err
	}
	if *path != "" {
		if err := os.Setenv("PATH", *path+":"+os.Getenv("PATH")); err != nil {
			return err
		}
	}
	store, err := sqlite.Open(context.Background(), *db)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "listening on http://%s\n", listener.Addr())

	commands.SetDir(*files)
	tasks := mcptasks.New(mcptasks.WithStore(mined{store}), mcptasks.WithLease(time.Second))
	s := server.NewMCPServer("runtests", "1.0.0", mcptasks.WithTasks(tasks))
	addRunTests(s, tasks)
	return http.Serve(listener, tasks.Handler(server.NewStreamableHTTPServer(s)))
}

// A mined store kills the process group at the write that -die names.
type mined struct{ driver.Store }

func reach(point string) {
	if point == *die {
		_ = syscall.Kill(0, syscall.SIGKILL)
		select {}
	}
}

// kindOf names a write to the journal.
func kindOf(entries ...[]byte) string {
	for _, kind := range []string{"note", "step"} {
		if slices.ContainsFunc(entries, func(entry []byte) bool { return bytes.HasPrefix(entry, []byte(`{"`+kind+`"`)) }) {
			return kind
		}
	}
	return ""
}

func (m mined) AppendJournal(ctx context.Context, namespace, id string, epoch int64, entry []byte) error {
	reach("before " + kindOf(entry))
	defer reach("after " + kindOf(entry))
	return m.Store.AppendJournal(ctx, namespace, id, epoch, entry)
}

func (m mined) Update(ctx context.Context, namespace, id string, edit func(*driver.Edit) error) (driver.Record, error) {
	var kind string
	defer func() { reach("after " + kind) }()
	return m.Store.Update(ctx, namespace, id, func(e *driver.Edit) error {
		err := edit(e)
		kind = kindOf(e.Append...)
		reach("before " + kind)
		return err
	})
}

func (m mined) AppendOutput(ctx context.Context, namespace string, chunks []driver.NewChunk) error {
	reach("before output")
	defer reach("after output")
	return m.Store.AppendOutput(ctx, namespace, chunks)
}
