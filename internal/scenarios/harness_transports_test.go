package scenarios

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/require"
)

func (p *peer) readLines(r io.Reader, prefix string, each func([]byte)) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		if line, ok := bytes.CutPrefix(lines.Bytes(), []byte(prefix)); ok {
			each(bytes.Clone(line))
		}
	}
}

func (p *peer) newRequest(ctx context.Context, url string, body []byte) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set(mcp.HeaderProtocolVersion, p.version)
	if p.version == modern {
		var m message
		_ = json.Unmarshal(body, &m.value)
		req.Header.Set(mcp.HeaderMethod, m.str("method"))
		if name := m.str("params", "name") + m.str("params", "taskId") + m.str("params", "uri"); len(name) < 1000 {
			encoded, _ := mcp.EncodeHeaderValue(name)
			req.Header.Set(mcp.HeaderName, encoded)
		}
	}
	maps.Copy(req.Header, p.header)
	return req
}

// over connects the peer by Streamable HTTP. It holds no GET stream.
func (p *peer) over(web *http.Client) *peer {
	var session atomic.Value
	p.send = func(ctx context.Context, body []byte) error {
		req := p.newRequest(ctx, site+"/mcp", body)
		if id, ok := session.Load().(string); ok {
			req.Header.Set(mcp.HeaderSessionID, id)
		}
		resp, err := web.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if id := resp.Header.Get(mcp.HeaderSessionID); id != "" {
			session.Store(id)
		}
		switch resp.Header.Get("Content-Type") {
		case "text/event-stream":
			p.readLines(resp.Body, "data: ", func(line []byte) { p.receive(line, 0) })
		case "application/json":
			data, _ := io.ReadAll(resp.Body)
			p.receive(data, resp.StatusCode)
		default:
			if resp.StatusCode != http.StatusAccepted {
				return fmt.Errorf("HTTP status %d", resp.StatusCode)
			}
		}
		return nil
	}
	return p.shakeHands()
}

func (p *peer) overSSE(web *http.Client) *peer {
	req, _ := http.NewRequestWithContext(p.t.Context(), http.MethodGet, site+"/sse", nil)
	stream, err := web.Do(req) //nolint:bodyclose // the reader below closes it
	require.NoError(p.t, err)
	endpoints := make(chan string, 1)
	go func() {
		defer stream.Body.Close()
		p.readLines(stream.Body, "data: ", func(line []byte) {
			if line[0] == '/' {
				endpoints <- string(line)
			} else {
				p.receive(line, 0)
			}
		})
	}()
	endpoint := <-endpoints
	p.send = func(ctx context.Context, body []byte) error {
		resp, err := web.Do(p.newRequest(ctx, site+endpoint, body))
		if err == nil {
			err = resp.Body.Close()
		}
		return err
	}
	return p.shakeHands()
}

func (p *peer) overStdio(in io.Reader, out io.Writer) *peer {
	go p.readLines(in, "", func(line []byte) { p.receive(line, 0) })
	p.send = func(_ context.Context, body []byte) error {
		_, err := out.Write(append(body, "\r\n"...))
		return err
	}
	return p.shakeHands()
}

func (p *peer) overTransport(t transport.Interface) *peer {
	require.NoError(p.t, t.Start(p.t.Context()))
	p.t.Cleanup(func() { _ = t.Close() })
	t.SetNotificationHandler(func(n mcp.JSONRPCNotification) { p.receive(marshal(n), 0) })
	t.(transport.BidirectionalInterface).SetRequestHandler(func(ctx context.Context, req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
		answers := make(chan message, 1)
		p.pending.Store(string(marshal(req.ID)), answers)
		p.receive(marshal(req), 0)
		select {
		case answer := <-answers:
			var response transport.JSONRPCResponse
			return &response, json.Unmarshal([]byte(answer.raw), &response)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	p.send = func(ctx context.Context, body []byte) error {
		var m struct {
			ID     mcp.RequestId
			Method string
			Params json.RawMessage
		}
		var n mcp.JSONRPCNotification
		switch err := json.Unmarshal(body, &m); {
		case err != nil:
			return err
		case m.Method == "":
			p.receive(body, 0)
			return nil
		case m.ID.IsNil() && json.Unmarshal(body, &n) == nil:
			return t.SendNotification(ctx, n)
		}
		response, err := t.SendRequest(ctx, transport.JSONRPCRequest{JSONRPC: "2.0", ID: m.ID, Method: m.Method, Params: m.Params})
		if err == nil {
			p.receive(marshal(response), 0)
		}
		return err
	}
	return p.shakeHands()
}

// transports are the ways to connect a peer to a world.
var transports = map[string]func(*peer, *world) *peer{
	"HTTP":           func(p *peer, w *world) *peer { return p.over(w.http()) },
	"stateless HTTP": func(p *peer, w *world) *peer { return p.as("ann").over(w.http(server.WithStateLess(true))) },
	"SSE":            func(p *peer, w *world) *peer { return p.overSSE(serve(w.t, w.tasks.Handler(server.NewSSEServer(w.s)))) },
	"stdio":          func(p *peer, w *world) *peer { return p.overStdio(w.stdio()) },
	"in-process":     func(p *peer, w *world) *peer { return p.overTransport(w.tasks.InProcess(w.s)) },
}

// everywhere runs a test in each era on each transport. It connects when it likes.
func everywhere(t *testing.T, versions []string, test func(*testing.T, *peer, func(*world))) {
	for _, version := range versions {
		for name, connect := range transports {
			bubble(t, version+"/"+name, func(t *testing.T) {
				p := newPeer(t, version)
				test(t, p, func(w *world) { connect(p, w) })
			})
		}
	}
}

var bothEras = []string{modern, legacy}
