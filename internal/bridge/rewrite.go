package bridge

import (
	"bytes"
	"io"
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
	for line := range bytes.Lines(p) {
		if !bytes.HasSuffix(line, newline) {
			r.partial = append(r.partial, line...)
			break
		}
		if r.partial != nil {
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
			defer p.sent()
			if p.IsZero() {
				return nil
			}
			return p.WriteLine(r.w, line[:start])
		}
	}
	_, err := r.w.Write(line)
	return err
}
