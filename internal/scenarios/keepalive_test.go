package scenarios

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// servePipes is serve for a server with settings of its own, and a network that may
// stand between it and the client.
func servePipes(t *testing.T, web *http.Server, network func(net.Conn) net.Conn) *http.Client {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	go func() { _ = web.Serve(listener) }()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		select {
		case listener.conns <- far:
			return network(near), nil
		case <-listener.closed:
			return nil, net.ErrClosed
		}
	}}
	t.Cleanup(func() {
		_ = web.Close()
		transport.CloseIdleConnections()
	})
	return &http.Client{Transport: transport}
}

func directly(conn net.Conn) net.Conn { return conn }

// A relay cuts a connection on which nothing arrives for a minute.
type relay struct{ net.Conn }

func (r relay) Read(p []byte) (int, error) {
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	return r.Conn.Read(p)
}

func (w *world) handler(options ...server.StreamableHTTPOption) http.Handler {
	return authenticate(w.tasks.Handler(server.NewStreamableHTTPServer(w.s, options...)))
}

// A tap notes how the last POST was answered.
type tap struct {
	http.RoundTripper
	header http.Header
	// toHeader is how long the header took, and longest the longest silence after it.
	toHeader, longest time.Duration
	body              strings.Builder
}

func tapped(web *http.Client) (*http.Client, *tap) {
	t := &tap{RoundTripper: web.Transport}
	return &http.Client{Transport: t}, t
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	began := time.Now()
	resp, err := t.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	*t = tap{RoundTripper: t.RoundTripper, header: resp.Header, toHeader: time.Since(began)}
	for lines, last := bufio.NewReader(resp.Body), time.Now(); err == nil; last = time.Now() {
		var line string
		line, err = lines.ReadString('\n')
		t.body.WriteString(line)
		t.longest = max(t.longest, time.Since(last))
	}
	replay := *resp
	replay.Body = io.NopCloser(strings.NewReader(t.body.String()))
	return &replay, nil
}

func (t *tap) assertAlive(tb testing.TB) {
	tb.Helper()
	assert.Equal(tb, "text/event-stream", t.header.Get("Content-Type"))
	assert.Equal(tb, "no", t.header.Get("X-Accel-Buffering"))
	assert.Less(tb, t.toHeader, 5*time.Second)
	assert.Less(tb, t.longest, 10*time.Second)
}

func TestSilentCallOutlivesAnIdleRelay(t *testing.T) {
	for _, version := range bothEras {
		for _, tool := range []string{"sleep", "promoted"} {
			bubble(t, version+"/"+tool, func(t *testing.T) {
				w := newWorld(t, blocking, mcptasks.WithPromotion(time.Second, "promoted"))
				w.s.AddTool(mcp.NewTool("promoted"), w.sleep)
				web := servePipes(t, &http.Server{Handler: w.handler()}, func(c net.Conn) net.Conn { return relay{c} })
				p := newPeer(t, version).without("extensions").over(web)
				assert.Equal(t, "slept", p.do("tools/call", plainCall(tool, obj{"seconds": 65})).text())
				assert.Empty(t, p.inbox, "without a token there are only comments")
			})
		}
	}
	bubble(t, "SSE", func(t *testing.T) {
		w := newWorld(t, blocking)
		web := &http.Server{Handler: w.tasks.Handler(server.NewSSEServer(w.s)), WriteTimeout: time.Second}
		p := newPeer(t, legacy).overSSE(servePipes(t, web, func(c net.Conn) net.Conn { return relay{c} }))
		assert.Equal(t, "slept", p.do("tools/call", plainCall("sleep", obj{"seconds": 65})).text())
	})
}

func TestEveryWaitingRequestShowsLife(t *testing.T) {
	slow := obj{"seconds": 45}
	for name, c := range map[string]struct {
		version  string
		fallback bool
		wait     func(*peer) message
	}{
		"a blocking call": {legacy, false, func(p *peer) message { return p.do("tools/call", plainCall("sleep", slow)) }},
		"wait_for_task":   {modern, true, func(p *peer) message { return onTask(p, "wait_for_task", p.start("sleep", slow)) }},
		"tasks/result":    {legacy, false, func(p *peer) message { return p.outcome(p.start("sleep", slow)) }},
		"a subscription":  {modern, false, func(p *peer) message { return p.wait(p.listen(p.t.Context(), p.start("sleep", slow))) }},
	} {
		bubble(t, name, func(t *testing.T) {
			options := []any{blocking}
			if c.fallback {
				options = fallbackOf(time.Minute)
			}
			web, seen := tapped(servePipes(t, &http.Server{Handler: newWorld(t, options...).handler(), WriteTimeout: time.Second}, directly))
			p := newPeer(t, c.version).over(web)
			assert.Zero(t, c.wait(p).code())
			seen.assertAlive(t)
			assert.Contains(t, seen.body.String(), "slept")

			assert.Equal(t, "slept", p.without("extensions").do("tools/call", plainCall("sleep", obj{"seconds": 3})).text())
			assert.Equal(t, "application/json", seen.header.Get("Content-Type"), "a quick call, even on the same session")
		})
	}
}

func TestProgressOnlyRises(t *testing.T) {
	erratic := func(ctx context.Context) (*mcp.CallToolResult, error) {
		for _, done := range []float64{0, 1, 1, 0.5, 2, 3} {
			time.Sleep(20 * time.Second)
			mcptasks.Progress(ctx, done, 3, "busy")
		}
		time.Sleep(20 * time.Second)
		return text("done")
	}
	assertRising := func(t *testing.T, p *peer) {
		var numbers []float64
		for i, m := range heard(p, "notifications/progress") {
			numbers = append(numbers, m.at("params", "progress").(float64))
			assert.Equal(t, "mine", m.at("params", "progressToken"))
			assert.True(t, i == 0 || numbers[i] > numbers[i-1], "%v", numbers)
			if total, ok := m.at("params", "total").(float64); ok {
				assert.LessOrEqual(t, numbers[i], total)
			}
		}
		assert.GreaterOrEqual(t, len(numbers), 14, "one in each 10 s")
		assert.Subset(t, numbers, []float64{1, 2, 3}, "the tool's own numbers stand wherever they rise")
	}
	withoutTasks(t, []any{blocking}, func(t *testing.T, w *world, p *peer) {
		w.simple("erratic", erratic)
		assert.Equal(t, "done", p.do("tools/call", obj{"name": "erratic", "_meta": obj{"progressToken": "mine"}}).text())
		assertRising(t, p)
	})
	everywhere(t, []string{legacy}, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t, blocking)
		w.simple("erratic", erratic)
		connect(w)
		id := idIn(p.do("tools/call", obj{"name": "erratic", "task": obj{}, "_meta": obj{"progressToken": "mine"}}))
		assert.Equal(t, "done", p.outcome(id).text())
		assertRising(t, p)
	})
}

func TestFallbackOutlivesWriteTimeout(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			web := &http.Server{Handler: newWorld(t, fallbackOf(2*time.Second)...).handler(), WriteTimeout: time.Second}
			p := newPeer(t, version).without("extensions").over(servePipes(t, web, directly))
			assert.Equal(t, "slept", onTask(p, "wait_for_task", outlast(p, "sleep", obj{"seconds": 3.5})).text())
		})
	}
}

// The adapter opens the stream, and mcp-go then writes as if it had not.
func TestAnyReplyFollowsSignsOfLife(t *testing.T) {
	large := strings.Repeat("x\n", 100_000)
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2"} {
		for _, version := range bothEras {
			bubble(t, protocol+"/"+version, func(t *testing.T) {
				w := newWorld(t, blocking, mcptasks.WithPromotion(time.Second, "promoted"))
				slow := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					time.Sleep(15 * time.Second)
					mcptasks.Progress(ctx, 1, 2, "")
					time.Sleep(15 * time.Second)
					if req.GetBool("fail", false) {
						return nil, errors.New("disk on fire")
					}
					return text("%s", large)
				}
				w.tool("slow", slow)
				w.s.AddTool(mcp.NewTool("promoted"), slow)
				protocols := new(http.Protocols)
				protocols.SetHTTP1(protocol == "HTTP/1.1")
				protocols.SetUnencryptedHTTP2(protocol == "HTTP/2")
				handler := w.handler(server.WithEventStore(server.NewInMemoryEventStore()))
				web := servePipes(t, &http.Server{Handler: handler, WriteTimeout: time.Second, Protocols: protocols}, directly)
				web.Transport.(*http.Transport).Protocols = protocols
				web, seen := tapped(web)
				p := newPeer(t, version).without("extensions").over(web)
				for _, meta := range []obj{{}, {"progressToken": 1}} {
					for _, tool := range []string{"slow", "promoted"} {
						assert.True(t, large == p.do("tools/call", obj{"name": tool, "_meta": meta}).text())
						seen.assertAlive(t)
						failed := p.do("tools/call", obj{"name": tool, "_meta": meta, "arguments": obj{"fail": true}})
						assert.Contains(t, failed.str("error", "message"), "disk on fire")
					}
				}
			})
		}
	}
}

func TestServerWithoutStreamingRepliesPlainly(t *testing.T) {
	type noFlusher struct{ http.ResponseWriter }
	for name, handler := range map[string]func(*world) http.Handler{
		"by its option": func(w *world) http.Handler { return w.handler(server.WithDisableStreaming(true)) },
		"behind middleware": func(w *world) http.Handler {
			return w.tasks.Handler(authenticate(server.NewStreamableHTTPServer(w.s, server.WithDisableStreaming(true))))
		},
		"for want of a Flusher": func(w *world) http.Handler {
			next := w.handler()
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(noFlusher{w}, r) })
		},
	} {
		for _, version := range bothEras {
			bubble(t, name+"/"+version, func(t *testing.T) {
				web, seen := tapped(serve(t, handler(newWorld(t, blocking))))
				p := newPeer(t, version).without("extensions").over(web)
				call := obj{"name": "sleep", "arguments": obj{"seconds": 30}, "_meta": obj{"progressToken": 1}}
				assert.Equal(t, "slept", p.do("tools/call", call).text())
				assert.Equal(t, "application/json", seen.header.Get("Content-Type"))
			})
		}
	}
}

func TestReaderThatStopsReadingIsDropped(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"by WriteTimeout": time.Second, "without one": 0} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, blocking)
			web := servePipes(t, &http.Server{Handler: w.handler(), WriteTimeout: timeout}, directly)
			p := newPeer(t, modern).without("extensions")
			resp, err := web.Do(p.newRequest(t.Context(), site+"/mcp", p.body(json.RawMessage("1"), "tools/call", plainCall("sleep", obj{"seconds": 5000}))))
			require.NoError(t, err)
			defer resp.Body.Close()
			pass(30 * time.Second)
			assert.Equal(t, timeout > 0, len(w.causes) > 0)
			assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
		})
	}
}

func TestDocumentedShutdownOrderExitsAtOnce(t *testing.T) {
	for name, open := range map[string]func(*peer, *http.Client){
		"a GET stream": func(p *peer, web *http.Client) {
			req, _ := http.NewRequestWithContext(p.t.Context(), http.MethodGet, site+"/mcp", nil)
			resp, err := web.Do(req) //nolint:bodyclose // the reader closes it
			require.NoError(p.t, err)
			go func() { _, _ = io.Copy(io.Discard, resp.Body); _ = resp.Body.Close() }()
		},
		"the SSE transport": func(p *peer, web *http.Client) { p.overSSE(web) },
		"a subscription of mcp-go's": func(p *peer, web *http.Client) {
			p.over(web).begin(p.t.Context(), "subscriptions/listen", obj{"notifications": obj{"toolsListChanged": true}})
		},
	} {
		bubble(t, name, func(t *testing.T) {
			w, mux := newWorld(t, server.WithToolCapabilities(true)), http.NewServeMux()
			mux.Handle("/mcp", w.handler())
			mux.Handle("/", w.tasks.Handler(server.NewSSEServer(w.s)))
			web := &http.Server{Handler: mux}
			open(newPeer(t, modern), servePipes(t, web, directly))
			pass(time.Minute)
			require.NoError(t, w.shutdown(time.Minute))
			assert.NoError(t, web.Shutdown(endingAfter(t, 500*time.Millisecond)))
		})
	}
}
