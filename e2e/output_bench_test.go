package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// Each benchmark here takes turns between the two things that it compares, and reports the ratio
// of their medians. Run them with -benchtime 5x. The figures for memory need Linux.

func benchEachStore(b *testing.B, bench func(*testing.B, deployment)) {
	b.Run("memory", func(b *testing.B) { bench(b, deployment{site: newSite(b), store: "memory"}) })
	benchEachDatabase(b, bench)
}

func medianOf(all []time.Duration) float64 {
	return slices.Sorted(slices.Values(all))[len(all)/2].Seconds()
}

// A printShop is a server in this process, whose one tool runs a given function.
type printShop struct {
	deployment
	tasks  *mcptasks.Manager
	client *mcptasks.Client
	next   chan func(context.Context) error
}

func newPrintShop(d deployment) printShop {
	store := mcptasks.NewMemoryStore(1 << 30)
	if d.store != "memory" {
		store = d.open()
	}
	p := printShop{deployment: d, tasks: mcptasks.New(mcptasks.WithStore(store)), next: make(chan func(context.Context) error, 1)}
	s := server.NewMCPServer("bench", "1", mcptasks.WithTasks(p.tasks))
	s.AddTools(p.tasks.Tool(mcp.NewTool("print"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("done"), (<-p.next)(ctx)
	}, mcptasks.Resumable()))
	p.client = mcptasks.NewClient(p.tasks.InProcess(s), client.WithProtocolVersion("2026-07-28"))
	d.Cleanup(func() { _ = p.client.Close(); p.tasks.Shutdown(context.Background()) })
	require.NoError(d, p.client.Start(d.Context()))
	_, err := p.client.Initialize(d.Context(), mcp.InitializeRequest{})
	require.NoError(d, err)
	return p
}

// run returns the ID of a task that has done f.
func (p printShop) run(f func(context.Context) error) string {
	p.next <- f
	task, err := p.client.Submit(p.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "print"}})
	require.NoError(p, err)
	_, err = p.client.Wait(p.Context(), task.ID)
	require.NoError(p, err)
	return task.ID
}

// extraMemory returns the most by which f raises this process's own memory.
func extraMemory(f func()) (mib float64) {
	resident := func() (kib float64) {
		status, _ := os.ReadFile("/proc/self/status")
		_, rest, _ := strings.Cut(string(status), "RssAnon:")
		_, _ = fmt.Sscan(rest, &kib)
		return kib
	}
	debug.FreeOSMemory()
	var done atomic.Bool
	var sampler sync.WaitGroup
	before := resident()
	sampler.Go(func() {
		for ; !done.Load(); time.Sleep(5 * time.Millisecond) {
			mib = max(mib, (resident()-before)/1024)
		}
	})
	f()
	done.Store(true)
	sampler.Wait()
	return mib
}

// BenchmarkLoudCommand compares 100 MB of output with the same written to a file: how long the
// command itself takes, and how long its task, which ends once the last 64 MiB are stored.
func BenchmarkLoudCommand(b *testing.B) {
	commands.SetDir(b.TempDir())
	defer commands.SetDir("")
	ways := map[string]func(context.Context, *exec.Cmd) error{
		"Output": func(ctx context.Context, cmd *exec.Cmd) error {
			cmd.Stdout = mcptasks.Output(ctx)
			return cmd.Run()
		},
		"Run": func(ctx context.Context, cmd *exec.Cmd) error {
			_, err := commands.Run(ctx, "print", cmd)
			return err
		},
	}
	programs := map[string]string{
		"seq": `seq 12345678`, // about as fast as text can be made
		"awk": `awk 'BEGIN { for (i = 0; i < 2000000; i++) printf "ok  example.com/project/package%07d     %.3fs\n", i, i % 977 / 1000 }'`,
	}
	benchEachStore(b, func(b *testing.B, d deployment) {
		p := newPrintShop(d)
		for _, name := range []string{"seq/Output", "seq/Run", "awk/Output", "awk/Run"} {
			b.Run(name, func(b *testing.B) {
				program, way, _ := strings.Cut(name, "/")
				clock, path := filepath.Join(b.TempDir(), "clock"), filepath.Join(b.TempDir(), "output")
				command := func() *exec.Cmd {
					return exec.Command("sh", "-c", `date +%s%N > "$0"; `+programs[program]+`; date +%s%N >> "$0"`, clock)
				}
				took := func() time.Duration {
					var began, ended time.Duration
					_, err := fmt.Sscan(string(d.read(clock)), &began, &ended)
					require.NoError(b, err)
					return ended - began
				}
				var toFile, toTask, whole []time.Duration
				var memory float64
				for b.Loop() {
					file, err := os.Create(path)
					require.NoError(b, err)
					cmd := command()
					cmd.Stdout = file
					require.NoError(b, cmd.Run())
					toFile = append(toFile, took())
					require.NoError(b, file.Close())
					require.NoError(b, os.Remove(path))

					var id string
					memory = max(memory, extraMemory(func() {
						began := time.Now()
						id = p.run(func(ctx context.Context) error { return ways[way](ctx, command()) })
						toTask, whole = append(toTask, took()), append(whole, time.Since(began))
					}))
					part, err := p.tasks.ReadOutput(b.Context(), id, -1)
					require.NoError(b, err)
					require.Greater(b, part.Total, int64(99_999_000))
					require.NoError(b, p.tasks.Delete(b.Context(), id))
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(medianOf(toFile)*1000, "file-ms")
				b.ReportMetric(medianOf(toTask)/medianOf(toFile), "command/file")
				b.ReportMetric(medianOf(whole)/medianOf(toFile), "task/file")
				b.ReportMetric(memory, "extra-MiB")
			})
		}
	})
}

// BenchmarkPollBesideOutput compares one owner's poll while 1,000 tasks of another each write ten
// lines a second with the same while they write nothing.
func BenchmarkPollBesideOutput(b *testing.B) {
	benchEachStore(b, func(b *testing.B, d deployment) {
		ann := d.today("-lease", "10s")
		bob := harness.NewClient(ann.URL, harness.WithBearer("bob.x"))
		polled := d.call(bob, "slow_compute", harness.Args{"seconds": 1e6})
		pollBeside := func(seconds float64) (polls []time.Duration) {
			ids := make([]string, 1000)
			require.NoError(b, harness.Each(b.Context(), 16, len(ids), func(ctx context.Context, _, i int) error {
				task, err := ann.Call(ctx, "chatter", harness.Args{"lines": 1e6, "seconds": seconds})
				ids[i] = task.ID
				return err
			}))
			time.Sleep(time.Second)
			for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(time.Millisecond) {
				asked := time.Now()
				_, err := bob.Get(b.Context(), polled)
				polls = append(polls, time.Since(asked))
				require.NoError(b, err)
			}
			require.NoError(b, harness.Each(b.Context(), 16, len(ids), func(ctx context.Context, _, i int) error { return ann.Cancel(ctx, ids[i]) }))
			return polls
		}
		var quiet, loud []time.Duration
		for b.Loop() {
			quiet, loud = append(quiet, pollBeside(1e6)...), append(loud, pollBeside(0.1)...)
		}
		slices.Sort(quiet)
		slices.Sort(loud)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(medianOf(quiet)*1e6, "quiet-µs")
		b.ReportMetric(medianOf(loud)/medianOf(quiet), "loud/quiet")
		b.ReportMetric(loud[len(loud)*99/100].Seconds()/quiet[len(quiet)*99/100].Seconds(), "p99-loud/quiet")
	})
}

// BenchmarkReadNewOutput compares a read of a line that is new after 64 MiB with one after 64 KiB.
func BenchmarkReadNewOutput(b *testing.B) {
	benchEachStore(b, func(b *testing.B, d deployment) {
		const line = "what is new\n"
		p, sizes := newPrintShop(d), []int64{64 << 10, 64 << 20}
		ids, reads := make([]string, 2), make([][]time.Duration, 2)
		for i, size := range sizes {
			ids[i] = p.run(func(ctx context.Context) error {
				for range size >> 16 {
					_, _ = mcptasks.Output(ctx).Write(bytes.Repeat([]byte("0123456789abcde\n"), 1<<12))
				}
				_, err := mcptasks.Step(ctx, "store it", func(context.Context) (bool, error) { return true, nil })
				fmt.Fprint(mcptasks.Output(ctx), line)
				return err
			})
		}
		for b.Loop() {
			for turn := range 1000 {
				i, began := turn%2, time.Now()
				part, err := p.tasks.ReadOutput(b.Context(), ids[i], sizes[i])
				reads[i] = append(reads[i], time.Since(began))
				require.NoError(b, err)
				require.Equal(b, line, part.Text)
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(medianOf(reads[0])*1e6, "small-µs")
		b.ReportMetric(medianOf(reads[1])/medianOf(reads[0]), "large/small")
	})
}
