package scenarios

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// assertHidden checks that a task looks to a peer as one that does not exist.
func assertHidden(t *testing.T, w *world, p *peer, id string) {
	t.Helper()
	const unknown = "6f1e1c1e-0000-4000-8000-000000000000"
	methods := map[string][]string{modern: {"tasks/get", "tasks/cancel", "tasks/update"}, legacy: {"tasks/get", "tasks/cancel", "tasks/result"}}
	for _, method := range methods[p.version] {
		want := p.do(method, obj{"taskId": unknown, "inputResponses": obj{"age": age(1)}})
		got := p.do(method, obj{"taskId": id, "inputResponses": obj{"age": age(1)}})
		assert.Equal(t, mcp.INVALID_PARAMS, got.code(), method)
		assert.Equal(t, []any{want.status, want.at("error")}, []any{got.status, got.at("error")}, method)
	}
	if p.version == modern {
		p.wait(p.listen(t.Context(), id))
		assert.Equal(t, []any{}, p.next("notifications/subscriptions/acknowledged").at("params", "notifications", "taskIds"))
	} else {
		assert.Equal(t, []any{}, p.do("tasks/list", obj{}).at("result", "tasks"))
		_ = p.send(t.Context(), marshal(obj{"jsonrpc": "2.0", "id": "mcptasks:" + id + ":age", "result": age(1)}))
	}
	assert.Empty(t, strings.Join(p.methodsReceived(), ""))
	assert.Equal(t, mcp.TaskStatusInputRequired, w.task(id).Status)
}

func TestAnotherOwnerSeesNothing(t *testing.T) {
	stateless := server.WithStateLess(true)
	for name, c := range map[string]struct {
		options []any
		connect func(w *world, ann, bob *peer)
	}{
		"owner function": {[]any{ownerByToken}, func(w *world, ann, bob *peer) {
			ann.as("ann.x").over(w.http(stateless))
			bob.as("bob.x").over(w.http(stateless))
		}},
		"Authorization header": {nil, func(w *world, ann, bob *peer) {
			ann.as("ann").over(w.http(stateless))
			bob.as("bob").over(w.http(stateless))
		}},
		"no header": {nil, func(w *world, ann, bob *peer) {
			ann.as("ann").over(w.http(stateless))
			bob.over(w.http(stateless))
		}},
		"the same made-up session": {nil, func(w *world, ann, bob *peer) {
			ann.header.Set(mcp.HeaderSessionID, "1")
			bob.header.Set(mcp.HeaderSessionID, "1")
			ann.as("ann").over(w.http(stateless))
			bob.as("bob").over(w.http(stateless))
		}},
		"HTTP that claims to be stdio": {nil, func(w *world, ann, bob *peer) {
			ann.overStdio(w.stdio())
			bob.header.Set(mcp.HeaderSessionID, "stdio")
			bob.over(w.http(stateless))
		}},
		"SSE sessions": {nil, func(w *world, ann, bob *peer) {
			transports["SSE"](ann, w)
			transports["SSE"](bob, w)
		}},
		"in-process sessions": {nil, func(w *world, ann, bob *peer) {
			transports["in-process"](ann, w)
			transports["in-process"](bob, w)
		}},
	} {
		for _, version := range bothEras {
			bubble(t, name+"/"+version, func(t *testing.T) {
				w := newWorld(t, c.options...)
				ann, bob := newPeer(t, version), newPeer(t, version)
				c.connect(w, ann, bob)
				id := ann.start("ask", nil)
				pass(0)
				assertHidden(t, w, bob, id)
				assert.Equal(t, "input_required", ann.status(id))
			})
		}
	}
}

func TestSessionComesBeforeTheHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		web := w.http()
		first, second := newPeer(t, legacy).as("ann").over(web), newPeer(t, legacy).as("ann").over(web)
		id := first.start("ask", nil)
		pass(0)
		assertHidden(t, w, second, id)
		assert.Equal(t, "input_required", first.as("refreshed").status(id))
	})
}

func TestOwnerKindsDoNotCollide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		desktop, web := newWorld(t, store), newWorld(t, store, ownerByToken)
		id := newPeer(t, modern).overStdio(desktop.stdio()).start("ask", nil)
		pass(0)
		assertHidden(t, web, newPeer(t, modern).as("stdio").over(web.http()), id)
	})
}

func TestNamespacesSeparateServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		one, other := newWorld(t, store, mcptasks.WithNamespace("one")), newWorld(t, store, mcptasks.WithNamespace("other"))
		id := one.peer(modern).start("ask", nil)
		pass(0)
		assertHidden(t, one, other.peer(modern), id)
	})
}

func TestOwnerFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, mcptasks.WithOwner(func(ctx context.Context) (string, error) {
			name, scope := tokenOf(ctx)
			if scope == "expired" {
				return name, errors.New("secret")
			}
			return name, nil
		}))
		w.simple("whoami", func(ctx context.Context) (*mcp.CallToolResult, error) { return text("%s", mcptasks.Owner(ctx)) })
		p := w.peer(modern).as("ann.old")
		id := p.start("whoami", nil)
		assert.Equal(t, "ann", p.as("ann.refreshed").outcome(id).text())
		assert.Equal(t, "ann", newPeer(t, legacy).as("ann.other era").over(w.http()).outcome(id).text())

		for _, token := range []string{".nameless", "ann.expired", strings.Repeat("n", 600)} {
			for _, refused := range []message{p.as(token).get(id), p.call("whoami", nil)} {
				assert.Equal(t, mcp.INVALID_REQUEST, refused.code())
				assert.NotContains(t, refused.raw, "secret")
			}
		}
		assert.Len(t, w.stored(), 1)
	})
}

func TestHeaderOwnerIsHashed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mcptasks.NewMemoryStore(1 << 20)
		w := newWorld(t, mcptasks.WithStore(store))
		w.tool("resumable", ask, mcptasks.Resumable())
		p := w.peer(modern).as("s3cret")
		p.start("sleep", nil)
		id := p.start("resumable", nil)

		p.header.Set("Authorization", "bearer  s3cret")
		assert.Zero(t, p.get(id).code(), "the scheme's case and spacing make no difference")
		for _, id := range []string{id, w.peer(legacy).start("resumable", nil)} {
			rec, err := store.Get(t.Context(), "", id)
			require.NoError(t, err)
			journal, _, err := store.Journal(t.Context(), "", id, 0, math.MaxInt)
			require.NoError(t, err)
			assert.NotRegexp(t, "s3cret|mcp-session", fmt.Sprintf("%s %s %s", rec.Owner, rec.State, journal))
		}
	})
}

func TestWithoutAnOwnerTheIDIsTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		web := w.http(server.WithStateLess(true))
		p := newPeer(t, legacy).over(web)
		id := p.start("sleep", nil)
		assert.Equal(t, "slept", newPeer(t, modern).over(web).outcome(id).text())
		assert.Equal(t, []any{}, p.do("tasks/list", obj{}).at("result", "tasks"))
		assert.Nil(t, p.initialize().at("result", "capabilities", "tasks", "list"))
		assert.Nil(t, p.as("ann").initialize().at("result", "capabilities", "tasks", "list"))
		assert.NotNil(t, w.peer(legacy).initialize().at("result", "capabilities", "tasks", "list"))
	})
}

func TestOwnerIsKnownInAPlainCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, ownerByToken, mcptasks.WithPromotion(time.Second))
		w.s.AddTool(mcp.NewTool("whoami"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return text("%s", mcptasks.Owner(ctx))
		})
		p := newPeer(t, modern).without("extensions").as("ann").over(w.http())
		assert.Equal(t, "ann", p.call("whoami", nil).text())
	})
}
