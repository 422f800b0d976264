package serve

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// subscribe serves a subscriptions/listen that names tasks, and leaves any other to mcp-go.
func subscribe(ctx context.Context, ss *Server, req *bridge.Request) (wire.Frame, bool) {
	var filter struct {
		TaskIDs json.RawMessage `json:"taskIds"`
	}
	inner := bridge.NewListen(ctx)
	if inner == nil || req.Meta.Capabilities == nil || json.Unmarshal(req.Params.Notifications, &filter) != nil || !wire.Present(filter.TaskIDs) {
		return wire.Frame{}, false
	}
	var ids []string
	switch {
	case !req.Meta.Declares:
		return refuseIfAdmitted(ctx, req, wire.ErrExtensionRequired), true
	case json.Unmarshal(filter.TaskIDs, &ids) != nil:
		return refuseIfAdmitted(ctx, req, wire.InvalidParams("taskIds must be a list of strings")), true
	case len(ids) > ss.limits.SubscribedTasks:
		return refuseIfAdmitted(ctx, req, wire.InvalidParams("taskIds has %d IDs, and the limit is %d", len(ids), ss.limits.SubscribedTasks)), true
	}
	owner, _ := ss.access.identify(ctx, req.Conn) // a caller that cannot be is refused its tasks
	leave, err := ss.waiting.enter(owner, false)
	if err != nil {
		return refuseIfAdmitted(ctx, req, err), true
	}
	defer leave()
	defer req.Conn.Waiting()()

	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer ss.monitor.Recover("a subscription")
		inner.Run(ctx, req)
	}()
	defer func() { cancel(); <-inner.Done }()
	allowed, acknowledged := inner.Acknowledgement()
	if !acknowledged {
		return wire.Relabel(req.ID, inner.Response), true
	}
	s := subscription{Server: ss, conn: req.Conn, meta: wire.ResultMeta{SubscriptionID: wire.Encode(mcp.NewRequestId(req.ID))}}
	if err := s.run(ctx, ids, allowed); err != nil && ctx.Err() == nil {
		return task.ForClient(err).Frame(req.ID), true
	}
	select { // mcp-go's filters keep the stream open
	case <-inner.Done:
	case <-ss.life.Alive.Done():
	case <-req.Conn.Closing.Done():
	}
	s.meta.ServerInfo = req.Conn.Bridge.Info
	return wire.Result(req.ID, wire.EmptyResult(s.meta)), true
}

// A subscription pushes the states of some tasks until they have ended.
type subscription struct {
	*Server
	conn *bridge.Conn
	meta wire.ResultMeta
	// pushed holds the unfinished tasks, each with what was last sent of it.
	pushed map[string]*pushedState
}

type pushedState struct {
	*repo.Reader
	version int64
	// stale is when the TTL that was sent needs replacing, though nothing changed.
	stale time.Time
}

func (s *subscription) run(ctx context.Context, ids []string, allowed mcp.SubscriptionFilter) error {
	accepted := []string{}
	s.pushed = map[string]*pushedState{}
	defer func() {
		for id := range s.pushed {
			s.forget(id)
		}
	}()
	for _, id := range ids {
		if _, repeated := s.pushed[id]; repeated {
			continue
		}
		t, err := s.access.owned(ctx, s.conn, id, nil)
		if err != nil && !errors.Is(err, driver.ErrNotFound) {
			return err
		}
		if err == nil && s.access.authorized(ctx, OpListen, t) == nil && s.access.authorized(ctx, OpGet, t) == nil {
			accepted, s.pushed[id] = append(accepted, id), &pushedState{Reader: s.repo.Reader(id)}
		}
	}
	w := s.repo.Watch(accepted...)
	defer w.Close()
	ack := wire.SubscriptionParams{Notifications: wire.SubscriptionFilter{SubscriptionFilter: allowed, TaskIDs: accepted}, Meta: s.meta}
	if err := s.conn.Stream(ctx, wire.Call(nil, mcp.MethodNotificationSubscriptionsAcknowledged, wire.Encode(ack))); err != nil {
		return err
	}

	recheck := time.NewTicker(repo.RecheckInterval)
	defer recheck.Stop()
	closing := s.conn.Closing
	defer context.AfterFunc(closing, w.Woken.Raise)()
	for due, last := accepted, false; ; {
		// An HTTP server that is shutting down waits for this request, so it stays only for
		// a task whose subscriber could hear of its end in no other way.
		if closing.Err() != nil && (!s.repo.TasksDieHere() || !slices.ContainsFunc(slices.Collect(maps.Keys(s.pushed)), s.runner.Keeps)) {
			due, last = slices.Collect(maps.Keys(s.pushed)), true
		}
		for _, id := range due {
			if err := s.push(ctx, id); err != nil {
				return err
			}
		}
		if last || len(s.pushed) == 0 {
			return nil
		}
		select {
		case <-w.Woken:
			due = w.Changed()
			continue
		case <-recheck.C:
		case <-s.life.Alive.Done():
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
		due = slices.Collect(maps.Keys(s.pushed))
	}
}

// push sends a task's state if the subscriber has not got it.
func (s *subscription) push(ctx context.Context, id string) error {
	last, subscribed := s.pushed[id]
	if !subscribed {
		return nil
	}
	now := s.repo.Now()
	t, err := last.Read(ctx)
	switch {
	case errors.Is(err, driver.ErrNotFound):
		s.forget(id)
		return nil
	case err != nil: // the next recheck tries again
		return ctx.Err()
	case t.Ended():
		s.forget(id)
		s.noteOutcomeGiven(ctx, t)
	case t.Version <= last.version && !task.Reached(last.stale, now):
		return nil
	default:
		last.version, last.stale = t.Version, task.After(now, t.Retention/2)
	}
	return s.conn.Stream(ctx, wire.Call(nil, wire.MethodTaskNotification, extensionEra{s.meta}.detailed(t, now, "")...))
}

func (s *subscription) forget(id string) {
	s.pushed[id].Close()
	delete(s.pushed, id)
}
