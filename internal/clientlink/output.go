package clientlink

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// copyOutput passes a task's output to its writer as it comes. Finish stops that, and copies what
// is left if the task has ended. A server without the resource is asked only once.
func (t remoteTask) copyOutput(ctx context.Context) (finish func(ended bool)) {
	if t.Output == nil {
		return func(bool) {}
	}
	var (
		next    int64
		copying sync.WaitGroup
		err     error
	)
	running, stop := context.WithCancel(ctx)
	copying.Go(func() {
		for quiet := 0; (err == nil || isPassing(err)) && async.Sleep(running, async.Pause(time.Second/4, 2*time.Second, quiet/4), nil); quiet++ {
			before := next
			if next, err = t.readOutput(running, next); next > before {
				quiet = 0
			}
		}
	})
	return func(ended bool) {
		stop()
		copying.Wait()
		if ended && (err == nil || isPassing(err) || errors.Is(err, context.Canceled)) {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			_, _ = persist(ctx, func(ctx context.Context) (_ int64, err error) { // the result matters more
				next, err = t.readOutput(ctx, next)
				return next, err
			})
		}
	}
}

// readOutput prints all that there is from a position, and returns how far it got.
func (t remoteTask) readOutput(ctx context.Context, from int64) (int64, error) {
	for {
		data, err := t.briefRequest(ctx, mcp.MethodResourcesRead, wire.TaskParams{URI: wire.OutputURI(t.id, from)})
		var result struct {
			Contents []struct {
				Text string                     `json:"text"`
				Meta map[string]json.RawMessage `json:"_meta"`
			} `json:"contents"`
		}
		var part wire.OutputMeta
		if err != nil {
			return from, err
		}
		if json.Unmarshal(data, &result) != nil || len(result.Contents) != 1 ||
			json.Unmarshal(result.Contents[0].Meta[wire.OutputMetaKey], &part) != nil {
			return from, ErrMalformed
		}
		t.printPart(result.Contents[0].Text, part)
		if part.Next <= from || part.Total-part.Next < utf8.UTFMax && !part.Ended || part.Next == part.Total {
			return max(from, part.Next), nil
		}
		from = part.Next
	}
}
