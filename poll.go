package mcptasks

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// Polls are most of a server's traffic, and decoding is most of a poll's cost.
// One client's polls differ only in their two IDs, so the HTTP adapter puts blanks
// in the place of those and decodes the form that is left just once.

const (
	maxPollBytes = 8 << 10
	blankID      = `"mcptasks:id"`
	blankTaskID  = `"mcptasks:task"`
)

// isPoll judges a request by its headers.
func isPoll(r *http.Request) bool {
	is := func(name, value string) bool { values := r.Header[name]; return len(values) == 1 && values[0] == value }
	return r.Method == http.MethodPost && r.ContentLength > 0 && r.ContentLength <= maxPollBytes &&
		is(mcp.HeaderMethod, string(mcp.MethodTasksGet)) && is(mcp.HeaderProtocolVersion, mcp.ProtocolVersion20260728) &&
		r.Header["Last-Event-Id"] == nil && (r.URL.RawQuery == "" || !r.URL.Query().Has("sessionId")) // old SSE replies elsewhere
}

// readPoll reads the body of a request that passed isPoll. It returns the bytes
// that it took, and the request if they are a plain poll.
func (m *Manager) readPoll(r *http.Request, via *exchange) ([]byte, *request) {
	body := make([]byte, r.ContentLength+1) // middleware may have made it longer
	n, err := io.ReadFull(r.Body, body)
	taskID := via.headerValue(mcp.HeaderName)
	if body = body[:n]; !errors.Is(err, io.ErrUnexpectedEOF) || int64(n) != r.ContentLength || !isTaskID(taskID) {
		return body, nil
	}
	id, idSpan := findID(body)
	taskSpan := findString(body, taskID)
	if id == nil || taskSpan == (span{}) {
		return body, nil
	}
	var buffer [512]byte
	meta := m.pollForms.get(pollForm(buffer[:0], body, idSpan, taskSpan), decodePollForm)
	if meta == nil {
		return body, nil
	}
	req := &request{Method: mcp.MethodTasksGet, id: id, message: body, meta: meta, via: via}
	req.Params.TaskID = taskSpan.of(body)
	return body, req
}

type span struct{ start, end int }

func (s span) of(text []byte) []byte { return text[s.start:s.end] }

// findString returns the first place where s stands in quotes.
func findString(body []byte, s string) span {
	i := bytes.Index(body, []byte(s))
	if end := i + len(s); i > 0 && end < len(body) && body[i-1] == '"' && body[end] == '"' {
		return span{i - 1, end + 1}
	}
	return span{}
}

// findID returns the value of the first member named id, as mcp-go would give it
// to hooks. It is nil unless that is a small whole number or a plain ASCII string.
func findID(body []byte) (id any, at span) {
	_, rest, _ := bytes.Cut(body, []byte(`id":`))
	rest = bytes.TrimPrefix(rest, []byte(" "))
	start := len(body) - len(rest)
	if quoted, ok := bytes.CutPrefix(rest, []byte(`"`)); ok {
		n := bytes.IndexFunc(quoted, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' })
		if n < 0 || quoted[n] != '"' {
			return nil, span{}
		}
		return string(quoted[:n]), span{start, start + n + 2}
	}
	digits := rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789"))]
	n, err := strconv.ParseUint(string(digits), 10, 53)
	if err != nil || len(digits) > 1 && digits[0] == '0' {
		return nil, span{}
	}
	return float64(n), span{start, start + len(digits)}
}

// pollForm appends body to form with a blank for each ID, or nothing if they overlap.
func pollForm(form, body []byte, id, taskID span) []byte {
	first, second, firstBlank, secondBlank := id, taskID, blankID, blankTaskID
	if second.start < first.start {
		first, second, firstBlank, secondBlank = second, first, secondBlank, firstBlank
	}
	if first.end > second.start {
		return form
	}
	form = append(append(form, body[:first.start]...), firstBlank...)
	form = append(append(form, body[first.end:second.start]...), secondBlank...)
	return append(form, body[second.end:]...)
}

// decodePollForm returns the _meta of a form, or nil unless it is a plain poll:
// one whose IDs are the blanks, with each of its members once, in the right case,
// and no other. Package json lets the rest pass, and mcp-go does not.
func decodePollForm(form string) *requestMeta {
	var req request
	if json.Unmarshal([]byte(form), &req) != nil || req.JSONRPC != mcp.JSONRPC_VERSION || req.Method != mcp.MethodTasksGet ||
		string(req.RawID) != blankID || string(req.Params.TaskID) != blankTaskID {
		return nil
	}
	rawMeta := string(req.Params.Meta)
	outside := func(s string) int { return strings.Count(form, s) - strings.Count(rawMeta, s) }
	members := []string{`"jsonrpc":`, `"id":`, `"method":`, `"params":`, `"taskId":`, `"_meta":`}
	const stringValues = 4 // of jsonrpc, id, method and taskId
	if strings.Count(form, blankID) != 1 || strings.Count(form, blankTaskID) != 1 ||
		slices.ContainsFunc(members, func(member string) bool { return outside(member) != 1 }) ||
		outside(`\`) != 0 || outside(`"`) != 2*(len(members)+stringValues) {
		return nil
	}
	if meta := decodeMeta(rawMeta); meta.version == mcp.ProtocolVersion20260728 {
		return meta
	}
	return nil
}

// standInPoll is what mcp-go gets in the place of a plain poll that the adapter has
// decoded. It would decode the real one twice, only to check what is here and call
// our hook. It still makes its checks of the headers and of Content-Length.
const standInPoll = `{"jsonrpc":"2.0","id":"poll","method":"tasks/get","params":{"_meta":{"` +
	mcp.MetaKeyProtocolVersion + `":"` + mcp.ProtocolVersion20260728 + `"}}}`
