package mcptasks

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// A HandlerOption configures the HTTP adapter; see [Manager.Handler].
type HandlerOption func(*httpAdapter)

type httpAdapter struct {
	m      *Manager
	next   http.Handler
	direct bool
	// wrapped is set if middleware may stand between the adapter and mcp-go.
	wrapped bool
	// takesStandIn is set if next is sure to bring standInPoll to our hook.
	takesStandIn bool
}

// Handler is the adapter for HTTP. Next is mcp-go's Streamable HTTP server or its
// SSE server, with or without middleware around it. Both endpoints of an SSE
// server need the adapter. Compression belongs outside it: middleware inside is
// not shown Accept-Encoding.
//
// Handler calls [Manager.Start].
func (m *Manager) Handler(next http.Handler, opts ...HandlerOption) http.Handler {
	m.Start()
	a := &httpAdapter{m: m, next: next}
	switch next := next.(type) {
	case *server.StreamableHTTPServer:
		a.takesStandIn = next.SupportsProtocolVersion(mcp.ProtocolVersion20260728)
	case *server.SSEServer:
	default:
		a.wrapped = true
	}
	for _, opt := range opts {
		opt(a)
	}
	return a
}

func (a *httpAdapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	via := &exchange{m: a.m, transport: viaHTTP, header: r.Header}
	body := r.Body
	if (a.direct || a.takesStandIn) && isPoll(r) {
		taken, poll := a.m.readPoll(r, via)
		switch {
		case poll != nil && a.direct && mayGoDirectly(r.Header) && a.m.answerDirectly(r.Context(), w, poll):
			return
		case poll != nil && a.takesStandIn:
			via.poll, body = poll, readCloser{strings.NewReader(standInPoll), body}
		default:
			body = readCloser{io.MultiReader(bytes.NewReader(taken), body), body}
		}
	}

	rw := &responseWriter{ResponseWriter: w, via: via, posted: r.Method == http.MethodPost}
	r = r.WithContext(via.in(r.Context()))
	if r.Body = body; rw.posted && body != nil && !via.modern() {
		rw.request = answerBody{ReadCloser: body, size: r.ContentLength, limit: a.m.limits.AnswerBytes}
		r.Body = &rw.request
	}
	if a.wrapped && r.Header.Get("Accept-Encoding") != "" {
		r.Header = r.Header.Clone()
		r.Header.Del("Accept-Encoding")
	}
	defer rw.finish()
	if _, ok := w.(http.Flusher); ok { // mcp-go streams only if it finds one
		a.next.ServeHTTP(flushingWriter{rw}, r)
	} else {
		a.next.ServeHTTP(rw, r)
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}

// A responseWriter replaces placeholders in a response.
type responseWriter struct {
	http.ResponseWriter
	via     *exchange
	posted  bool
	request answerBody

	// body is where mcp-go's writes go, once the header has been written.
	body   io.Writer
	events *rewriter
}

type flushingWriter struct{ *responseWriter }

func (w flushingWriter) Flush() {
	if w.body == nil {
		w.WriteHeader(http.StatusOK)
	}
	w.ResponseWriter.(http.Flusher).Flush()
}

// Unwrap serves [http.ResponseController].
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *responseWriter) WriteHeader(status int) {
	if w.body != nil || status < http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	streaming := strings.HasPrefix(w.Header().Get("Content-Type"), "text/event-stream")
	var reply *parcel
	if placeholder := w.via.reply.Load(); placeholder != nil && (!streaming || w.request.isAnswer) &&
		(status == http.StatusOK || status == http.StatusBadRequest) {
		reply = w.via.m.outbox.take(*placeholder, false)
	}

	w.body = io.Discard
	switch {
	case w.request.isAnswer && status == http.StatusOK:
		acknowledge(w.ResponseWriter, reply)
		w.body = &w.request.swept
	case reply != nil:
		writeReply(w.ResponseWriter, reply.frame, w.via.modern())
	case streaming:
		w.events = &rewriter{outbox: &w.via.m.outbox, w: w.ResponseWriter}
		w.body = w.events
		w.Header().Del("Content-Length")
		w.ResponseWriter.WriteHeader(status)
	default:
		w.body = w.ResponseWriter
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	if w.body == nil {
		w.WriteHeader(http.StatusOK)
	}
	if m := w.via.m; w.posted && !w.via.arrived.Load() && bytes.HasPrefix(p, []byte(`{"jsonrpc"`)) &&
		bytes.Contains(p, []byte(`"result":`)) {
		m.wrongAdapter.Do(func() { m.logger.Error(errWrongServer.Error()) })
	}
	return w.body.Write(p)
}

// finish forgets a reply that was never written, unless the client can resume the stream.
func (w *responseWriter) finish() {
	if w.events != nil {
		_ = w.events.close() // fails only if the client has gone
	}
	if session := w.via.answering.Load(); session != nil {
		w.via.m.putBack(*session, w.request.swept.Bytes())
	}
	if placeholder := w.via.reply.Load(); placeholder != nil {
		w.via.m.outbox.take(*placeholder, w.events != nil && w.events.recorded)
	}
}

func writeReply(w http.ResponseWriter, reply frame, modern bool) {
	header := w.Header()
	header["Content-Type"] = []string{"application/json"}
	delete(header, "Content-Length") // mcp-go sets none, and middleware that compresses may count on that
	if modern {
		w.WriteHeader(httpStatus(reply.code))
	} else {
		w.WriteHeader(http.StatusOK)
	}
	_ = reply.writeTo(w, nil, newline) // fails only if the client has gone
}

// httpStatus is the status that 2026-07-28 gives a JSON-RPC error code.
func httpStatus(code int) int {
	switch code {
	case mcp.METHOD_NOT_FOUND:
		return http.StatusNotFound
	case mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.INVALID_PARAMS, mcp.HEADER_MISMATCH,
		mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, mcp.UNSUPPORTED_PROTOCOL_VERSION:
		return http.StatusBadRequest
	}
	return http.StatusOK
}
