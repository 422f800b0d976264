package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// With this variable set, the test binary is the example.
const asExample = "MCPTASKS_TEST_AS_EXAMPLE=1"

func TestMain(m *testing.M) {
	if name, _, _ := strings.Cut(asExample, "="); os.Getenv(name) != "" {
		main()
		return
	}
	m.Run()
}

func example(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asExample)
	return cmd
}

// oneFile returns a tree of one file, and the line that gives its checksum.
func oneFile(t *testing.T, name string) (dir, checksum string) {
	dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("content"), 0o600))
	listing := fmt.Appendf(nil, "%x  %s\x00", sha256.Sum256([]byte("content")), name)
	return dir, fmt.Sprintf("sha256:%x\n", sha256.Sum256(listing))
}

func TestDemo(t *testing.T) {
	escapes, escapesSum := oneFile(t, "\x1b[2J\n\u202e")

	// Permissions do not stop root, but a path that is too long does.
	partial, partialSum := oneFile(t, "a")
	require.NoError(t, os.Symlink(".", filepath.Join(partial, "loop")))
	root, err := os.OpenRoot(partial)
	require.NoError(t, err)
	defer root.Close()
	require.NoError(t, root.MkdirAll(strings.Repeat(strings.Repeat("d", 200)+"/", 25), 0o700))

	for name, test := range map[string]struct{ dir, bar, result string }{
		"empty":        {t.TempDir(), "", fmt.Sprintf("sha256:%x\nfiles: 0, unreadable: 0", sha256.Sum256(nil))},
		"escape codes": {escapes, `█ 1/1 "\x1b[2J\n\u202e"`, escapesSum + "files: 1, unreadable: 0"},
		"unreadable":   {partial, `█ 1/1 "a"`, partialSum + "files: 1, unreadable: 1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, err := example(t, test.dir).CombinedOutput() // standard input is the null device
			out := string(output)
			require.NoError(t, err, out)
			assert.Contains(t, out, test.bar+"\nShare the checksum")
			assert.Contains(t, out, "answered for you)\n"+test.result)
			assert.Regexp(t, `Task \S+ cancelled\n$`, out)
			assert.NotContains(t, out, "\x1b")
		})
	}
}

func TestTheUserDecides(t *testing.T) {
	dir, checksum := oneFile(t, "a")
	s, tasks := newServer(dir)
	web := httptest.NewServer(tasks.Handler(server.NewStreamableHTTPServer(s)))
	defer web.Close()
	defer func() { assert.NoError(t, tasks.Shutdown(t.Context())) }()

	for typed, want := range map[string]string{"\n": checksum, "Yes\n": checksum, "n\n": "not shared", "": "not shared"} {
		var out strings.Builder
		require.NoError(t, demo(t.Context(), web.URL, &console{in: strings.NewReader(typed), out: &out}))
		assert.Contains(t, out.String(), want, "typed %q", typed)
	}
}

func TestServeOnly(t *testing.T) {
	dir, checksum := oneFile(t, "a")
	// The host is mcp-go's own client, which has neither tasks nor elicitation.
	host := func(t *testing.T, conn transport.Interface) {
		c := client.NewClient(conn)
		require.NoError(t, c.Start(t.Context()))
		defer c.Close()
		_, err := c.Initialize(t.Context(), mcp.InitializeRequest{})
		require.NoError(t, err)

		list, err := c.ListTools(t.Context(), mcp.ListToolsRequest{})
		require.NoError(t, err)
		var tools []string
		for _, tool := range list.Tools {
			tools = append(tools, tool.Name)
		}
		assert.ElementsMatch(t, []string{"checksum", "wait_for_task", "cancel_task"}, tools)

		result, err := c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "checksum"}})
		require.NoError(t, err)
		assert.Contains(t, mcp.GetTextFromContent(result.Content[0]), checksum)
	}

	t.Run("stdio", func(t *testing.T) {
		host(t, transport.NewStdio(os.Args[0], []string{asExample}, "-serve", "stdio", dir))
	})
	t.Run("http", func(t *testing.T) {
		cmd := example(t, "-serve", "http", "-addr", "127.0.0.1:0", dir)
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		line, err := bufio.NewReader(stdout).ReadString('\n')
		require.NoError(t, err)
		conn, err := transport.NewStreamableHTTP(strings.TrimSpace(strings.TrimPrefix(line, "Serving")))
		require.NoError(t, err)
		host(t, conn)
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		assert.NoError(t, cmd.Wait())
	})
}

func TestBadArguments(t *testing.T) {
	for want, args := range map[string][]string{
		"must be stdio or http": {"-serve", "smoke"},
		"no such file":          {filepath.Join(t.TempDir(), "missing")},
		"usage":                 {"a", "b"},
	} {
		out, err := example(t, args...).CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(out), want)
	}
}
