package mcptasks

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/mark3labs/mcp-go/mcp"
)

// A rewriter replaces placeholders in a stream of lines, however the stream is
// cut into writes: JSON lines on stdio, and server-sent events on HTTP.
type rewriter struct {
	outbox *outbox
	w      io.Writer
	// partial is a line whose end has not come yet.
	partial []byte
	// recorded is set once an event has an ID, which means that it can be replayed.
	recorded bool
}

var newline = []byte("\n")

func (r *rewriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		end := bytes.IndexByte(rest, '\n') + 1
		if end == 0 {
			r.partial = append(r.partial, rest...)
			break
		}
		line := rest[:end]
		if rest = rest[end:]; r.partial != nil {
			line, r.partial = append(r.partial, line...), nil
		}
		if err := r.writeLine(line); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// close passes on a last line that has no end.
func (r *rewriter) close() error {
	if r.partial == nil {
		return nil
	}
	return r.writeLine(r.partial)
}

func (r *rewriter) writeLine(line []byte) error {
	r.recorded = r.recorded || bytes.HasPrefix(line, []byte("id:"))
	if start := bytes.IndexByte(line, '{'); start >= 0 && bytes.Contains(line, []byte(r.outbox.marker)) {
		if p := r.outbox.redeem(line[start:], r.recorded); p != nil {
			defer p.written.raise()
			if p.parts == nil {
				return nil
			}
			return p.writeTo(r.w, line[:start], newline)
		}
	}
	_, err := r.w.Write(line)
	return err
}

// redeem returns what to send instead of a message, or nil if that is not a
// placeholder. A parcel without parts means that nothing is sent.
func (o *outbox) redeem(message []byte, replay bool) *parcel {
	var carrier struct {
		ID     mcp.RequestId `json:"id"`
		Method string        `json:"method"`
		Error  struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.Unmarshal(message, &carrier) != nil {
		return nil
	}
	switch {
	case o.owns(carrier.Method):
		return o.redeemNotification(carrier.Method, replay)
	case carrier.Error.Code == mcp.INVALID_REQUEST && o.owns(carrier.Error.Message):
		return o.redeemReply(carrier.ID, carrier.Error.Message, replay)
	}
	return nil
}

func (o *outbox) redeemNotification(placeholder string, replay bool) *parcel {
	if p := o.take(placeholder, replay); p != nil {
		return p
	}
	return &parcel{}
}

func (o *outbox) redeemReply(id mcp.RequestId, placeholder string, replay bool) *parcel {
	if p := o.take(placeholder, replay); p != nil {
		return p
	}
	return &parcel{frame: errorFrame(id.Value(), newRPCError(mcp.INTERNAL_ERROR, expiredReply))}
}
