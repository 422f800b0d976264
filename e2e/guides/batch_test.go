package guides

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"golang.org/x/sync/errgroup"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/mcptaskstest"
)

func (m *mailer) sendAll(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	customers, err := mcptasks.Step(ctx, "list", m.listCustomers)
	if err != nil {
		return nil, err
	}
	failures := make([]error, len(customers))
	var done atomic.Int64
	var group errgroup.Group
	group.SetLimit(8)
	for i, customer := range customers {
		group.Go(func() error {
			_, err := mcptasks.Retry(ctx, "send "+customer, mcptasks.Backoff{Tries: 3}, func(ctx context.Context) (bool, error) {
				return true, m.send(ctx, customer, req.GetString("text", ""))
			})
			if ctx.Err() != nil {
				return context.Cause(ctx) // only a cancel or a shutdown fails the whole
			} else if err != nil {
				failures[i] = fmt.Errorf("%s: %w", customer, err)
			}
			mcptasks.Progress(ctx, float64(done.Add(1)), float64(len(customers)), "")
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := errors.Join(failures...); err != nil {
		return mcp.NewToolResultText("Sent to all but these:\n" + err.Error()), nil
	}
	return mcp.NewToolResultText("Sent to all."), nil
}

// A mailer has some customers. Every 200th has no mailbox, and every 100th is busy at first.
type mailer struct {
	customers int

	mu        sync.Mutex
	sent      map[string]int
	now, most int
}

func (m *mailer) listCustomers(context.Context) (names []string, _ error) {
	for i := range m.customers {
		names = append(names, strconv.Itoa(i))
	}
	return names, nil
}

func (m *mailer) send(ctx context.Context, customer, _ string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now++
	m.most = max(m.most, m.now)
	m.mu.Unlock()
	time.Sleep(time.Second)
	m.mu.Lock()
	m.now--
	switch n, _ := strconv.Atoi(customer); {
	case n%200 == 7:
		return mcptasks.Permanent(errors.New("no such mailbox"))
	case n%100 == 0 && mcptasks.TryNumber(ctx) == 1:
		return errors.New("busy")
	}
	m.sent[customer]++
	return nil
}

func TestABatch(t *testing.T) {
	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
		m := &mailer{customers: 500, sent: map[string]int{}}
		assert.Equal(t, "Sent to all but these:\n7: no such mailbox\n207: no such mailbox\n407: no such mailbox", s.Call(m.sendAll, nil).Text())
		assert.Equal(t, slices.Repeat([]int{1}, 497), slices.Collect(maps.Values(m.sent)))
		assert.Equal(t, 8, m.most)
	})
}

func TestABatchSurvivesCrashes(t *testing.T) {
	mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
		m := &mailer{customers: 12, sent: map[string]int{}}
		assert.Equal(t, "Sent to all but these:\n7: no such mailbox", s.Call(m.sendAll, nil).Text())
		assert.Len(t, m.sent, 11)
	})
}
