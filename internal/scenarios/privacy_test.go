package scenarios

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// sending returns a peer that sends some headers, on an endpoint and a session of its own.
func (w *world) sending(version string, header http.Header) *peer {
	p := newPeer(w.t, version)
	p.header = header
	return p.over(w.http())
}

func TestOwnerHeadersSeparateCallers(t *testing.T) {
	const gateway = "Bearer shared"
	for name, c := range map[string]struct {
		names    []string
		ann, bob http.Header
	}{
		"API keys": {[]string{"x-api-key"}, http.Header{"X-Api-Key": {"ann"}}, http.Header{"X-Api-Key": {"bob"}}},
		"a gateway's users": {
			[]string{"Authorization", "X-User"},
			http.Header{"Authorization": {gateway}, "X-User": {"ann"}}, http.Header{"Authorization": {gateway}, "X-User": {"bob"}},
		},
		"a value before the gateway's": {[]string{"X-User"}, http.Header{"X-User": {"ann"}}, http.Header{"X-User": {"ann", "bob"}}},
		"a value after it":             {[]string{"X-User"}, http.Header{"X-User": {"ann"}}, http.Header{"X-User": {"bob", "ann"}}},
		"values that join alike":       {[]string{"A", "B"}, http.Header{"A": {"xB:y"}, "B": {"z"}}, http.Header{"A": {"x"}, "B": {"yB:z"}}},
	} {
		for _, version := range bothEras {
			bubble(t, name+"/"+version, func(t *testing.T) {
				w := newWorld(t, mcptasks.WithOwnerHeaders(c.names...))
				id := w.sending(version, c.ann).start("ask", nil)
				pass(0)
				assertHidden(t, w, w.sending(version, c.bob), id)
				assert.Equal(t, "input_required", w.sending(modern, c.ann).status(id))
				assert.Equal(t, id, w.sending(legacy, c.ann).do("tasks/list", obj{}).str("result", "tasks", 0, "taskId"), "in a later session")
				assert.NotContains(t, w.log.String(), "level=WARN")
			})
		}
	}
}

func TestOwnerHeadersAreRequired(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t, mcptasks.WithOwnerHeaders("Authorization", "X-User"))
			id := w.sending(version, http.Header{"X-User": {"ann"}}).as("shared").start("ask", nil)
			for _, header := range []http.Header{{}, {"X-User": {""}}} {
				p := w.sending(version, header).as("shared")
				requireRefusal(t, p.call("ask", nil), mcp.INVALID_REQUEST, "no X-User header")
				requireRefusal(t, p.get(id), mcp.INVALID_REQUEST, "no X-User header")
			}
			assert.Len(t, w.stored(), 1)
		})
	}
	for _, name := range []string{"stdio", "in-process"} {
		bubble(t, "but not on "+name, func(t *testing.T) {
			p := transports[name](newPeer(t, modern), newWorld(t, mcptasks.WithOwnerHeaders("X-User")))
			assert.Equal(t, "slept", p.outcome(p.start("sleep", nil)).text())
		})
	}
}

func TestOwnerHeadersAreStoredAsAHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mcptasks.NewMemoryStore(1 << 20)
		w := newWorld(t, mcptasks.WithStore(store), mcptasks.WithOwnerHeaders("X-Api-Key", "Authorization"))
		w.simple("who", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Elicit(ctx, mcptasks.Owner(ctx), ageForm)
			return nil, err
		}, mcptasks.Resumable())
		id := w.sending(modern, http.Header{"X-Api-Key": {"s3cret"}}).as("s3cret").start("who", nil)
		pass(0)
		rec, err := store.Get(t.Context(), "", id)
		require.NoError(t, err)
		journal, _, err := store.Journal(t.Context(), "", id, 0, math.MaxInt)
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprintf("%s %s %s %s", rec.Owner, rec.State, journal, w.log), "s3cret")
		assert.Regexp(t, "^sha256:[0-9a-f]{64}$", w.task(id).Owner)

		replica := newWorld(t, mcptasks.WithStore(store), mcptasks.WithOwnerHeaders("authorization", "X-API-KEY"))
		p := newPeer(t, modern)
		p.header = http.Header{"X-Api-Key": {"s3cret"}, "Authorization": {"bearer  s3cret"}}
		p.over(serve(t, replica.tasks.Handler(server.NewStreamableHTTPServer(replica.s), mcptasks.WithDirectPolls())))
		assert.Contains(t, p.get(id).at("result", "inputRequests"), w.task(id).Owner, "Owner gave the handler the same name")
	})
}

func TestMistakenOwnerHeadersAreRefused(t *testing.T) {
	for want, options := range map[string][]mcptasks.Option{
		"WithOwnerHeaders needs the name of a header":             {mcptasks.WithOwnerHeaders()},
		`WithOwnerHeaders needs names of headers, not "X-A, X-B"`: {mcptasks.WithOwnerHeaders("X-A, X-B")},
		"WithOwnerHeaders was given twice, or with WithOwner":     {ownerByToken, mcptasks.WithOwnerHeaders("X-A")},
		"WithOwner was given twice":                               {mcptasks.WithOwnerHeaders("X-A"), ownerByToken},
	} {
		assert.PanicsWithValue(t, "mcptasks: "+want, func() { mcptasks.New(options...) })
	}
}
