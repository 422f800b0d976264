package mcptasks

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// This file serves a subscriptions/listen that names tasks. mcp-go gets the
// request too, for its checks and its own filters, through a session that hands
// its acknowledgement to us.

// subscriptionFilter is mcp-go's filter with the extension's member.
type subscriptionFilter struct {
	mcp.SubscriptionFilter
	TaskIDs []string `json:"taskIds"`
}

type subscriptionParams struct {
	Notifications subscriptionFilter `json:"notifications"`
	Meta          resultMeta         `json:"_meta"`
}

// listen returns the reply to a subscription, unless it is mcp-go's alone.
func (m *Manager) listen(ctx context.Context, req *request) (frame, bool) {
	var filter struct {
		TaskIDs json.RawMessage `json:"taskIds"`
	}
	session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo)
	if !ok || req.meta.capabilities == nil || json.Unmarshal(req.Params.Notifications, &filter) != nil || !present(filter.TaskIDs) {
		return frame{}, false
	}
	var ids []string
	switch {
	case !req.meta.declares:
		return errorFrame(req.id, errExtensionRequired), true
	case json.Unmarshal(filter.TaskIDs, &ids) != nil:
		return errorFrame(req.id, invalidParams("taskIds must be a list of strings")), true
	case len(ids) > m.limits.SubscribedTasks:
		return errorFrame(req.id, invalidParams("taskIds has %d IDs, and the limit is %d", len(ids), m.limits.SubscribedTasks)), true
	}

	ctx, cancel := context.WithCancel(ctx)
	inner := m.listenInside(ctx, req, session)
	defer func() { cancel(); <-inner.done }()
	s := subscription{m: m, session: session, meta: resultMeta{SubscriptionID: encode(mcp.NewRequestId(req.id))}}
	allowed, acknowledged := inner.acknowledgement()
	if !acknowledged {
		return relabelled(req.id, inner.response), true
	}
	if err := s.serve(ctx, req.via, ids, allowed); err != nil && ctx.Err() == nil {
		return errorFrame(req.id, err), true
	}
	select { // mcp-go's filters keep the stream open
	case <-inner.done:
	case <-m.alive.Done():
	}
	s.meta.ServerInfo = m.serverInfo
	return resultFrame(req.id, emptyResult(s.meta)), true
}

// An innerListen is mcp-go's part of a subscription.
type innerListen struct {
	server.SessionWithClientInfo
	ack      chan mcp.JSONRPCNotification
	filtered bool

	done     chan struct{}
	response mcp.JSONRPCMessage
}

func (m *Manager) listenInside(ctx context.Context, req *request, session server.SessionWithClientInfo) *innerListen {
	inner := &innerListen{SessionWithClientInfo: session, ack: make(chan mcp.JSONRPCNotification, inboxSize), done: make(chan struct{})}
	ctx = m.server.WithContext(context.WithValue(ctx, callKey{}, &plainCall{}), inner)
	go func() {
		defer close(inner.done)
		defer m.recovered("a subscription")
		inner.response = m.server.HandleMessage(ctx, requestMessage(rand.Text(), req.Method, req.innerParams()))
	}()
	return inner
}

func (l *innerListen) NotificationChannel() chan<- mcp.JSONRPCNotification { return l.ack }

// SetSubscriptionFilter leaves the filter of another subscription on the same
// session alone, if this one has none.
func (l *innerListen) SetSubscriptionFilter(filter mcp.SubscriptionFilter) {
	l.filtered = l.filtered || !filter.IsEmpty()
	if session, ok := l.SessionWithClientInfo.(server.SessionWithSubscriptionFilter); ok && l.filtered {
		session.SetSubscriptionFilter(filter)
	}
}

func (l *innerListen) SubscriptionFilter() (mcp.SubscriptionFilter, bool) {
	return mcp.SubscriptionFilter{}, false
}

// acknowledgement returns the filter that mcp-go allowed, unless it refused.
func (l *innerListen) acknowledgement() (mcp.SubscriptionFilter, bool) {
	for done := l.done; done != nil || len(l.ack) > 0; {
		select {
		case n := <-l.ack:
			if allowed, ok := n.Params.AdditionalFields["notifications"].(mcp.SubscriptionFilter); ok {
				return allowed, true
			}
		case <-done:
			done = nil
		}
	}
	return mcp.SubscriptionFilter{}, false
}

// A subscription pushes the states of some tasks until they have ended.
type subscription struct {
	m       *Manager
	session server.ClientSession
	meta    resultMeta
	// pushed holds the unfinished tasks, each with what was last sent of it.
	pushed map[string]pushedState
}

type pushedState struct {
	version int64
	// stale is when the TTL that was sent needs replacing, though nothing changed.
	stale time.Time
}

func (s *subscription) serve(ctx context.Context, via *exchange, ids []string, allowed mcp.SubscriptionFilter) error {
	accepted := []string{}
	s.pushed = map[string]pushedState{}
	for _, id := range ids {
		if _, repeated := s.pushed[id]; repeated {
			continue
		}
		rec, err := s.m.owned(ctx, via, id)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if err == nil && s.m.authorized(ctx, OpListen, &rec) == nil {
			accepted, s.pushed[id] = append(accepted, id), pushedState{}
		}
	}
	w := s.m.watchers.add(accepted...)
	defer s.m.watchers.remove(w)
	ack := subscriptionParams{Notifications: subscriptionFilter{allowed, accepted}, Meta: s.meta}
	if err := s.m.stream(ctx, s.session, notificationFrame(mcp.MethodNotificationSubscriptionsAcknowledged, encode(ack))); err != nil {
		return err
	}

	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()
	for due, last := accepted, false; ; {
		for _, id := range due {
			if err := s.push(ctx, id); err != nil {
				return err
			}
		}
		if last || len(s.pushed) == 0 {
			return nil
		}
		select {
		case <-w.woken:
			due = s.m.watchers.changed(w)
			continue
		case <-recheck.C:
		case <-s.m.alive.Done():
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
	now := time.Now()
	rec, err := s.m.load(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		delete(s.pushed, id)
		return nil
	case err != nil: // the next recheck tries again
		return ctx.Err()
	case rec.Phase == PhaseEnded:
		delete(s.pushed, id)
	case rec.Version == last.version && !reached(last.stale, now):
		return nil
	default:
		s.pushed[id] = pushedState{rec.Version, after(now, rec.Retention/2)}
	}
	view, err := extensionView(&rec, now, "", s.meta).detailed(&rec)
	if err != nil {
		return s.m.storeError(ctx, "read a task", err)
	}
	return s.m.stream(ctx, s.session, notificationFrame(methodTaskNotification, view...))
}
