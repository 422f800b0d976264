package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/sqlite"
)

var newErrorSample = flag.String("write-error-sample", "", "write a journal of recorded errors to testdata/`NAME`.db, such as errors-v3")

var errDeclined = errors.New("declined")

// failInEveryWay meets each kind of error that mcptasks makes or marks, and then waits.
// A journal names such errors by their types, so moving one of those would change its past.
func failInEveryWay(ran func(step string)) server.ToolHandlerFunc {
	return func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		try := func(name string, failure error) error {
			_, err := mcptasks.Retry(ctx, name, mcptasks.Backoff{Tries: 2, First: time.Hour}, func(context.Context) (bool, error) {
				ran(name)
				return false, failure
			})
			return err
		}
		permanent := try("permanent", mcptasks.Permanent(fmt.Errorf("card: %w", errDeclined)))
		delayed := try("delayed", mcptasks.RetryAfter(&fs.PathError{Op: "open", Path: "a", Err: fs.ErrNotExist}, time.Millisecond))
		_, late := mcptasks.Await[bool](ctx, "never", 0)
		if _, err := mcptasks.Await[bool](ctx, "go", mcptasks.Unlimited); err != nil {
			return nil, err
		}
		var path *fs.PathError
		return mcp.NewToolResultText(fmt.Sprint(
			errors.Is(permanent, errDeclined), errors.As(delayed, &path) && path.Path == "a", errors.Is(delayed, fs.ErrNotExist),
			errors.Is(late, mcptasks.ErrNoSignal),
		)), nil
	}
}

// decideInEveryWay records what a journal cannot work out again: a panic, and which of two lookalikes an error is.
func decideInEveryWay(ran func(step string)) server.ToolHandlerFunc {
	lookalike := errors.New(errDeclined.Error())
	return func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		recovered := func() (value any) {
			defer func() { value = recover() }()
			_, _ = mcptasks.Step(ctx, "panics", func(context.Context) (bool, error) { ran("panics"); panic("boom") })
			return nil
		}()
		_, failure := mcptasks.Step(ctx, "fails", func(context.Context) (bool, error) { ran("fails"); return false, errDeclined })
		verdicts := fmt.Sprint(errors.Is(failure, errDeclined), errors.Is(failure, lookalike))
		_, err := mcptasks.Await[bool](ctx, "go", mcptasks.Unlimited)
		return mcp.NewToolResultText(fmt.Sprint(recovered, " ", verdicts)), err
	}
}

// sampleResults has the result of each tool. The first sample has only a task of fail.
var sampleResults = map[string]string{"fail": "true true true true", "decide": "boom true false"}

func serveErrorSample(t *testing.T, path string, ran func(string)) (*mcptasks.Manager, *mcptasks.Client) {
	store, err := sqlite.Open(t.Context(), path)
	require.NoError(t, err)
	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithLimits(mcptasks.Limits{RunTime: mcptasks.Unlimited}))
	s := server.NewMCPServer("sample", "1", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("fail"), failInEveryWay(ran), mcptasks.Resumable(), mcptasks.ParkAfter(time.Second)))
	s.AddTools(tasks.Tool(mcp.NewTool("decide"), decideInEveryWay(ran), mcptasks.Resumable(), mcptasks.ParkAfter(time.Second)))
	c := mcptasks.NewClient(tasks.InProcess(s))
	t.Cleanup(func() { assert.NoError(t, errors.Join(c.Close(), tasks.Shutdown(context.Background()), store.Close())) })
	return tasks, c
}

func TestWriteErrorSample(t *testing.T) {
	if *newErrorSample == "" {
		t.Skip("needs -write-error-sample")
	}
	path := filepath.Join("testdata", *newErrorSample+".db")
	require.NoFileExists(t, path)
	tasks, c := serveErrorSample(t, path, func(string) {})
	require.NoError(t, c.Start(t.Context()))
	_, err := c.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	for tool := range sampleResults {
		task, err := c.Submit(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool}})
		require.NoError(t, err)
		time.Sleep(3 * time.Second)
		detail, err := tasks.Inspect(t.Context(), task.ID)
		require.NoError(t, err)
		require.Contains(t, detail.Reason, "parked")
	}
}

func TestStoredErrorsKeepTheirMeaning(t *testing.T) {
	samples, _ := filepath.Glob("testdata/errors-*.db")
	require.NotEmpty(t, samples)
	for _, sample := range samples {
		t.Run(filepath.Base(sample), func(t *testing.T) {
			content, err := os.ReadFile(sample)
			require.NoError(t, err)
			path := filepath.Join(t.TempDir(), "tasks.db")
			require.NoError(t, os.WriteFile(path, content, 0o600))
			tasks, _ := serveErrorSample(t, path, func(step string) { t.Errorf("step %q ran again", step) })

			var tools []string
			for task, err := range tasks.List(t.Context(), mcptasks.Filter{}) {
				require.NoError(t, err)
				require.NoError(t, tasks.Signal(t.Context(), task.ID, "go", true))
				require.Eventually(t, func() bool {
					task, _ = tasks.Get(t.Context(), task.ID)
					return task.Status == mcp.TaskStatusCompleted
				}, time.Minute, 10*time.Millisecond)
				assert.Equal(t, sampleResults[task.Tool], mcp.GetTextFromContent(task.Result.Content[0]))
				tools = append(tools, task.Tool)
			}
			assert.Contains(t, tools, "fail")
		})
	}
}
