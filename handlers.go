package mcptasks

import (
	"context"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file holds the tasks/* methods of both eras.

type handlerFunc func(context.Context, *request) (frame, error)

// handlerFor returns nil for a method that the request's era lacks, which mcp-go
// then refuses.
func (m *Manager) handlerFor(req *request) handlerFunc {
	switch modern := req.meta.modern; {
	case req.Method == mcp.MethodTasksGet:
		return m.getTask
	case req.Method == mcp.MethodTasksCancel:
		return m.cancelTask
	case req.Method == methodTasksUpdate && modern:
		return m.updateTask
	case req.Method == mcp.MethodTasksResult && !modern:
		return m.taskResult
	case req.Method == mcp.MethodTasksList && !modern:
		return m.listTasks
	case isAnswer(req):
		return m.takeAnswer
	}
	return nil
}

// serve answers a request that mcp-go will not see any more of.
func (m *Manager) serve(ctx context.Context, req *request, handler handlerFunc) frame {
	err := m.runUserHooks(ctx, req)
	if err == nil {
		err = req.checkEnvelope(ctx)
	}
	var reply frame
	if err == nil {
		reply, err = handler(ctx, req)
	}
	if err != nil {
		return errorFrame(req.id, err)
	}
	return reply
}

func (m *Manager) accessTarget(ctx context.Context, req *request, op Operation) (Record, error) {
	id, err := req.target()
	if err != nil {
		return Record{}, err
	}
	return m.access(ctx, req.via, op, id)
}

func (m *Manager) getTask(ctx context.Context, req *request) (frame, error) {
	now := time.Now() // before the read, so that the TTL promises no more than is kept
	rec, err := m.accessTarget(ctx, req, OpGet)
	if err != nil {
		return frame{}, err
	}
	if !req.meta.modern {
		return resultFrame(req.id, encode(legacyView(&rec, now))), nil
	}
	view, err := extensionView(&rec, now, mcp.ResultTypeComplete, m.resultMeta()).detailed(&rec)
	return resultFrame(req.id, view...), m.storeError(ctx, "read a task", err)
}

func (m *Manager) updateTask(ctx context.Context, req *request) (frame, error) {
	rec, err := m.accessTarget(ctx, req, OpUpdate)
	if err == nil {
		err = m.answer(ctx, &rec, req.Params.InputResponses)
	}
	return resultFrame(req.id, emptyResult(m.resultMeta())), err
}

func (m *Manager) cancelTask(ctx context.Context, req *request) (frame, error) {
	rec, err := m.accessTarget(ctx, req, OpCancel)
	if err == nil {
		rec, err = m.change(ctx, rec.ID, end(cancellation("client")))
	}
	switch ended := errors.Is(err, ErrEnded); {
	case err != nil && !ended:
		return frame{}, err
	case req.meta.modern:
		return resultFrame(req.id, emptyResult(m.resultMeta())), nil
	case ended:
		return frame{}, invalidParams("cannot cancel the task: it is already %s", legacyView(&rec, time.Now()).Status)
	}
	return resultFrame(req.id, encode(legacyView(&rec, time.Now()))), nil
}

func (m *Manager) taskResult(ctx context.Context, req *request) (frame, error) {
	rec, err := m.accessTarget(ctx, req, OpGet)
	if err != nil {
		return frame{}, err
	}
	s, _ := rec.state()
	f := follower{m: m, via: req.via, client: legacyClient(ctx), token: s.ProgressToken, legacyTask: true}
	if rec, err = f.follow(ctx, rec, Unlimited); err != nil {
		return frame{}, err
	}
	if rec.Phase != PhaseEnded {
		return frame{}, errShuttingDown
	}
	return outcomeFrame(req.id, &rec, "", encode(legacyMeta{relatedTask{rec.ID}})), nil
}

func (m *Manager) listTasks(ctx context.Context, req *request) (frame, error) {
	owner, err := m.identify(ctx, req.via)
	if err != nil {
		return frame{}, err
	}
	q := Query{Namespace: m.namespace, Owner: owner, Limit: listPageSize + 1}
	if cursor := req.Params.Cursor; present(cursor) && string(cursor) != `""` {
		if q.AfterCreatedAt, q.AfterID, err = decodeCursor(text(cursor)); err != nil {
			return frame{}, err
		}
	}
	now := time.Now()
	var page []Record
	if owner != "" { // the tasks of whoever holds their ID are never listed
		if page, err = m.page(ctx, q); err != nil {
			return frame{}, err
		}
	}

	list := legacyList{Tasks: make([]legacyTask, 0, len(page))}
	if len(page) > listPageSize {
		page = page[:listPageSize]
		list.NextCursor = encodeCursor(&page[listPageSize-1])
	}
	for i := range page {
		if m.authorized(ctx, OpList, &page[i]) == nil {
			list.Tasks = append(list.Tasks, legacyView(&page[i], now))
		}
	}
	return resultFrame(req.id, encode(list)), nil
}
