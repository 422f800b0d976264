package e2e

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/e2e/internal/buildservice"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/sqlite"
)

// A buildSite is the example of docs/jobs.md with one task, and a build service whose
// requests can go wrong.
type buildSite struct {
	t       *testing.T
	mock    *buildservice.Mock
	command []string
	server  *harness.Process
	// operator is another process's manager on the same file, which has no tool.
	operator *mcptasks.Manager
	id       string

	mu       sync.Mutex
	mishaps  map[string]buildMishap // for the next request with a method
	requests map[string]int
}

type buildMishap int

const (
	buildRefused   buildMishap = iota + 1 // with a 503
	buildUnheard                          // it hangs, and has no effect
	buildUnreplied                        // it has its effect, and then hangs
)

func (b *buildSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	mishap := b.mishaps[r.Method]
	delete(b.mishaps, r.Method)
	if mishap == buildUnreplied {
		b.mock.ServeHTTP(httptest.NewRecorder(), r)
	}
	b.requests[r.Method]++
	b.mu.Unlock()
	switch mishap {
	case buildRefused:
		http.Error(w, "busy", http.StatusServiceUnavailable)
	case buildUnheard, buildUnreplied:
		<-r.Context().Done()
	default:
		b.mock.ServeHTTP(w, r)
	}
}

func (b *buildSite) count(method string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests[method]
}

func (b *buildSite) eventually(what string, holds func() bool) {
	b.t.Helper()
	require.Eventually(b.t, holds, time.Minute, 10*time.Millisecond, what)
}

func (b *buildSite) awaitRequest(method string) {
	b.t.Helper()
	b.eventually(method, func() bool { return b.count(method) > 0 })
}

// awaitReason waits until the task's reason for being where it is has a phrase.
func (b *buildSite) awaitReason(phrase string) {
	b.t.Helper()
	b.eventually(phrase, func() bool {
		detail, err := b.operator.Inspect(b.t.Context(), b.id)
		return err == nil && strings.Contains(detail.Reason, phrase)
	})
}

func (b *buildSite) start(addr string) {
	b.server = harness.Start(b.t, b.command[0], append(b.command[1:], "-addr", addr)...)
}

// crash kills the server, calls meanwhile, and starts another.
func (b *buildSite) crash(meanwhile ...func()) {
	b.server.Kill()
	for _, f := range meanwhile {
		f()
	}
	b.start(b.server.Addr)
}

func (b *buildSite) cancel() { require.NoError(b.t, b.operator.Cancel(b.t.Context(), b.id)) }
func (b *buildSite) finish() { require.True(b.t, b.mock.Finish(b.id), "the webhook") }

func TestBuildExampleAcrossKills(t *testing.T) {
	harness.Slow(t)
	program, err := harness.Build("cmd/builds")
	require.NoError(t, err)
	const submit, check, abort = http.MethodPut, http.MethodGet, http.MethodDelete
	for name, c := range map[string]struct {
		mishaps map[string]buildMishap
		polls   bool
		story   func(*buildSite)
		submits int
		state   string
	}{
		"during the submit": {map[string]buildMishap{submit: buildUnreplied}, false, func(b *buildSite) {
			b.crash()
			b.finish()
		}, 2, buildservice.Passed},
		"between two tries": {map[string]buildMishap{submit: buildRefused}, false, func(b *buildSite) {
			b.eventually("the pause", func() bool {
				detail, err := b.operator.Inspect(b.t.Context(), b.id)
				return err == nil && len(detail.History) > 2
			})
			b.crash()
			b.awaitReason("the signal")
			b.finish()
		}, 2, buildservice.Passed},
		"while it waits": {nil, false, func(b *buildSite) {
			b.awaitReason("the signal")
			b.crash()
			b.finish()
		}, 1, buildservice.Passed},
		"while it is parked": {nil, false, func(b *buildSite) {
			b.awaitReason("parked")
			b.crash()
			b.finish()
		}, 1, buildservice.Passed},
		"as the webhook is sent": {nil, true, func(b *buildSite) {
			b.awaitReason("the signal")
			b.crash(func() { require.False(b.t, b.mock.Finish(b.id)) })
		}, 1, buildservice.Passed},
		"after the webhook": {map[string]buildMishap{check: buildUnheard}, false, func(b *buildSite) {
			b.awaitReason("the signal")
			b.finish()
			b.awaitRequest(check)
			b.crash()
		}, 1, buildservice.Passed},
		"during the submit, and cancelled while down": {map[string]buildMishap{submit: buildUnreplied}, false, func(b *buildSite) {
			b.crash(b.cancel)
		}, 1, buildservice.Aborted},
		"during the abort": {map[string]buildMishap{abort: buildUnheard}, false, func(b *buildSite) {
			b.awaitReason("the signal")
			b.cancel()
			b.awaitRequest(abort)
			b.crash()
		}, 1, buildservice.Aborted},
		"after an abort that was refused": {map[string]buildMishap{abort: buildRefused}, false, func(b *buildSite) {
			b.awaitReason("parked")
			b.cancel()
			b.awaitRequest(abort)
			b.crash()
		}, 1, buildservice.Aborted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := &buildSite{t: t, mock: buildservice.NewMock(time.Hour), mishaps: c.mishaps, requests: map[string]int{}}
			service := httptest.NewServer(b)
			t.Cleanup(service.Close)
			file, poll := filepath.Join(t.TempDir(), "builds.db"), map[bool]string{true: "2s", false: "1h"}[c.polls]
			store, err := sqlite.Open(t.Context(), file)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, store.Close()) })
			b.operator = mcptasks.New(mcptasks.WithStore(store))
			b.command = []string{program, "-db", file, "-service", service.URL, "-poll", poll, "-lease", "2s"}
			b.start("127.0.0.1:0")
			handle, err := harness.NewClient(b.server.URL).Call(t.Context(), "build", harness.Args{"commit": "abc123"})
			require.NoError(t, err)
			b.id = handle.ID
			b.awaitRequest(submit)

			c.story(b)

			b.eventually("the end function", func() bool {
				rec, err := store.Get(t.Context(), "", b.id)
				return err == nil && rec.Phase == driver.PhaseEnded && !rec.Owed
			})
			job, started := b.mock.Job(b.id)
			assert.Equal(t, c.state, job.State)
			assert.Equal(t, 1, started)
			assert.Equal(t, c.submits, b.count(submit))
			harness.CloseIdleConnections()
			task, err := harness.NewClient(b.server.URL).Get(t.Context(), b.id)
			require.NoError(t, err)
			if c.state == buildservice.Passed {
				assert.Equal(t, "build 1 of abc123 passed", task.Result.Text())
			} else {
				assert.EqualValues(t, "cancelled", task.Status)
			}
		})
	}
}
