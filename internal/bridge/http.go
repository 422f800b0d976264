package bridge

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// An httpAdapter stands around mcp-go's HTTP transport. It keeps the state of each
// request in a Conn, a placeholderWriter and a liveResponse.
type httpAdapter struct {
	b      *Bridge
	next   http.Handler
	direct bool
	// wrapped is set if middleware may stand between the adapter and mcp-go.
	wrapped  bool
	probe    streamingProbe
	standing standingStreams
}

// HTTP returns the adapter for mcp-go's Streamable HTTP or SSE server, with or
// without middleware around it. With direct, it answers plain polls by itself.
// The context ends when the manager has shut down.
func HTTP(managed context.Context, b *Bridge, next http.Handler, direct bool) http.Handler {
	a := &httpAdapter{b: b, next: next, direct: direct}
	a.probe.next, a.standing.managed = next, managed
	switch next.(type) {
	case *server.StreamableHTTPServer, *server.SSEServer:
	default:
		a.wrapped = true
	}
	return a
}

func (a *httpAdapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn := &Conn{Bridge: a.b, Transport: ViaHTTP, Header: r.Header, standing: &a.standing, Closing: a.standing.closingOf(webServerOf(r))}
	body := r.Body
	if a.direct && mayBeDirectPoll(r) {
		taken, err := io.ReadAll(io.LimitReader(body, r.ContentLength+1)) // middleware may have made it longer
		if err == nil && int64(len(taken)) == r.ContentLength && answerDirectly(r.Context(), w, conn, taken) {
			return
		}
		body = readCloser{io.MultiReader(bytes.NewReader(taken), body), body}
	}
	out := newLiveResponse(w, r, &a.probe, a.wrapped)
	conn.response.Store(out)
	defer conn.response.Store(nil)
	defer out.close()
	rw := &placeholderWriter{ResponseWriter: out, out: out, conn: conn, posted: r.Method == http.MethodPost}
	ctx := conn.In(r.Context())
	listens := r.Header.Get(mcp.HeaderMethod) == string(mcp.MethodSubscriptionsListen)
	if listens {
		defer conn.KeepAlive(ctx, nil)()
	}
	if listens || r.Method == http.MethodGet {
		var end context.CancelFunc
		ctx, end = context.WithCancel(ctx)
		defer end()
		original := r.WithContext(ctx)
		rw.streams = func() { a.standing.open(original, conn, end) }
	}
	r = r.WithContext(ctx)
	r.Body = body
	if rw.posted && body != nil && !conn.modern() {
		rw.request = answerBody{ReadCloser: body, limit: a.b.answerBytes + int(server.DefaultMaxRequestBodyBytes)}
		r.Body = &rw.request
	}
	if a.wrapped && r.Header.Get("Accept-Encoding") != "" {
		r.Header = r.Header.Clone()
		r.Header.Del("Accept-Encoding")
	}
	defer rw.finish()
	if out.flushes { // mcp-go streams only if it finds one
		a.next.ServeHTTP(flushingWriter{rw}, r)
	} else {
		a.next.ServeHTTP(rw, r)
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}

// A placeholderWriter replaces placeholders in a response.
type placeholderWriter struct {
	http.ResponseWriter
	out     *liveResponse // the same
	conn    *Conn
	posted  bool
	request answerBody
	// streams, which may be nil, is called if the response is an event stream.
	streams func()

	// body is where mcp-go's writes go, once the header has been written.
	body   io.Writer
	events *rewriter
}

type flushingWriter struct{ *placeholderWriter }

func (w flushingWriter) Flush() {
	if w.body == nil {
		w.WriteHeader(http.StatusOK)
	}
	w.out.flush()
}

// Unwrap serves [http.ResponseController].
func (w *placeholderWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *placeholderWriter) WriteHeader(status int) {
	if w.body != nil || status < http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	streaming := isEventStream(w.Header())
	var reply *parcel
	if placeholder := w.conn.reply.Load(); placeholder != nil && (!streaming || w.request.isAnswer) &&
		(status == http.StatusOK || status == http.StatusBadRequest) {
		reply = w.conn.Bridge.outbox.take(*placeholder, false)
	}

	w.body = io.Discard
	switch {
	case w.request.isAnswer && status == http.StatusOK:
		acknowledge(w.ResponseWriter, reply)
		w.body = &w.request.swept
	case reply != nil:
		writeReply(w.ResponseWriter, reply.Frame, w.conn.modern())
		if reply.then != nil { // what follows may go by another stream
			w.out.flush()
			reply.sent()
		}
	case streaming:
		w.events = &rewriter{outbox: &w.conn.Bridge.outbox, w: w.ResponseWriter}
		w.body = w.events
		w.Header().Del("Content-Length")
		w.ResponseWriter.WriteHeader(status)
		if w.streams != nil {
			w.streams()
		}
	default:
		w.body = w.ResponseWriter
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *placeholderWriter) Write(p []byte) (int, error) {
	if w.body == nil {
		w.WriteHeader(http.StatusOK)
	}
	if b := w.conn.Bridge; w.posted && !w.conn.arrived.Load() && bytes.HasPrefix(p, []byte(`{"jsonrpc"`)) &&
		bytes.Contains(p, []byte(`"result":`)) {
		b.wrongAdapter.Do(func() { b.logger.Error(ErrWrongServer.Error()) })
	}
	return w.body.Write(p)
}

// finish forgets a reply that was never written, unless the client can resume the stream.
func (w *placeholderWriter) finish() {
	if w.events != nil {
		_ = w.events.close() // fails only if the client has gone
	}
	if session := w.conn.answering.Load(); session != nil {
		putBack(w.conn.Bridge.Handler, *session, w.request.swept.Bytes())
	}
	if placeholder := w.conn.reply.Load(); placeholder != nil {
		w.conn.Bridge.outbox.take(*placeholder, w.events != nil && w.events.recorded)
	}
}

func writeReply(w http.ResponseWriter, reply wire.Frame, modern bool) {
	header := w.Header()
	header["Content-Type"] = []string{"application/json"}
	delete(header, "Content-Length") // mcp-go sets none, and middleware that compresses may count on that
	if modern {
		w.WriteHeader(wire.HTTPStatus(reply.Code))
	} else {
		w.WriteHeader(http.StatusOK)
	}
	_ = reply.WriteLine(w, nil) // fails only if the client has gone
}
