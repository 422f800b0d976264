package scenarios

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

// jwt makes a token with some claims. Nothing here checks its signature.
func jwt(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims)) + "." + encode([]byte(rand.Text()))
}

// withHeaders returns a 2026-07-28 peer with some headers, given as names and values.
func (w *world) withHeaders(headers ...string) *peer {
	p := w.peer(modern)
	for i := 0; i < len(headers); i += 2 {
		p.header[headers[i]] = append(p.header[headers[i]], headers[i+1])
	}
	return p
}

func TestCredentialsTellOwnersApart(t *testing.T) {
	const auth = "Authorization"
	ann := func(more string) string { return jwt(`{"iss":"https://id.example","sub":"ann"` + more + `}`) }
	for name, c := range map[string]struct {
		maker      []string
		same, none [][]string
	}{
		"a refreshed JWT": {
			[]string{auth, "Bearer " + ann(`,"exp":1`)},
			[][]string{{auth, "bearer  " + ann(`,"exp":2`)}, {auth, "Bearer " + jwt(`{ "sub": "\u0061nn", "iss": "https:\/\/id.example" }`)}},
			[][]string{
				{auth, "Bearer " + jwt(`{"iss":"https://id.example","sub":"bob"}`)}, {auth, "Bearer " + jwt(`{"iss":"other","sub":"ann"}`)},
				{auth, "Bearer " + jwt(`{"iss":"https://id.example","sub":"bob","SUB":"ann"}`)}, {},
			},
		},
		"a JWT without a subject": {[]string{auth, "Bearer " + jwt(`{"iss":"a"}`)}, nil, [][]string{{auth, "Bearer " + jwt(`{"iss":"a"}`)}}},
		"a numbered subject": {
			[]string{auth, "Bearer " + jwt(`{"sub":9007199254740993}`)},
			[][]string{{auth, "Bearer " + jwt(`{"sub":9007199254740993}`)}}, [][]string{{auth, "Bearer " + jwt(`{"sub":9007199254740992}`)}},
		},
		"a key": {[]string{"X-Api-Key", "a"}, [][]string{{"x-api-key", "a"}}, [][]string{{"X-Api-Key", "b"}, {"Apikey", "a"}, {}}},
		"a key behind a gateway's token": {
			[]string{auth, "Bearer gate", "X-Goog-ApiKey", "a"},
			[][]string{{"X-Goog-Apikey", "a", auth, "Bearer gate"}},
			[][]string{{auth, "Bearer gate"}, {"X-Goog-Apikey", "a"}, {auth, "Bearer gate", "X-Goog-Apikey", "b"}},
		},
		"the gateway's token alone": {[]string{auth, "Bearer gate"}, nil, [][]string{{auth, "Bearer gate", "X-Api-Key", "b"}}},
		"a second value":            {[]string{auth, "Bearer gate", auth, "Bearer a"}, nil, [][]string{{auth, "Bearer gate"}}},
		"an argument in a header":   {[]string{auth, "Bearer a", "Mcp-Param-Api-Key", "x"}, [][]string{{auth, "Bearer a"}}, nil},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t)
			id := w.withHeaders(c.maker...).start("sleep", obj{"seconds": 60})
			for _, headers := range append(c.same, c.maker) {
				assert.Equal(t, "working", w.withHeaders(headers...).status(id), headers)
			}
			for _, headers := range c.none {
				assert.Equal(t, "task not found", w.withHeaders(headers...).get(id).str("error", "message"), headers)
			}
		})
	}
}

func TestSharedCredentialNeitherListsNorJoins(t *testing.T) {
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t)
			w.tool("order", w.sleep, mcptasks.JoinRepeats())
			w.tool("keyed", w.sleep, byNumber)
			web := w.http(server.WithStateLess(true))
			ann, bob := newPeer(t, version).as("gate").over(web), newPeer(t, version).as("gate").over(web)
			for _, tool := range []string{"order", "keyed"} {
				args := obj{"seconds": 60, "number": "7"}
				id := ann.start(tool, args)
				assert.NotContains(t, callPlainly(bob, "wait_for_task", obj{}).raw, id)
				assert.NotContains(t, bob.do("tasks/list", obj{}).raw, id)
				assert.NotEqual(t, id, bob.start(tool, args))
				assert.Equal(t, 1, warnings(w, "repeated calls of "+tool+" cannot join"))
			}
			assert.Equal(t, 2, warnings(w, ""))
		})
	}
}

func TestEveryOwnerHasANameThatIsSafeToShow(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t)
		w.s.AddTool(mcp.NewTool("whoami"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return text("%s", mcptasks.Owner(ctx))
		})
		peers := []*peer{
			w.peer(legacy), w.peer(legacy), w.peer(modern).as("secret-a"), w.peer(modern).as("secret-b"), w.withHeaders("X-Api-Key", "secret-a"),
			w.peer(modern).as(jwt(`{"sub":"secret"}`)), transports["in-process"](newPeer(t, legacy), w),
		}
		if !stdioIsGlobal {
			peers = append(peers, newPeer(t, modern).overStdio(w.stdio()))
		}
		ids := map[string]string{}
		for _, p := range peers {
			name, id := callPlainly(p, "whoami", nil).text(), p.start("sleep", obj{"seconds": 60})
			require.NotEmpty(t, name)
			assert.NotContains(t, name, "secret")
			assert.NotContains(t, ids, name)
			assert.Equal(t, name, w.task(id).Owner)
			ids[name] = id
		}
		for name, id := range ids {
			for task, err := range w.tasks.List(t.Context(), mcptasks.Filter{Owner: name}) {
				require.NoError(t, err)
				assert.Equal(t, id, task.ID)
			}
			deleted, err := w.tasks.DeleteOwner(t.Context(), name)
			require.NoError(t, err)
			assert.Equal(t, 1, deleted)
		}
		assert.Empty(t, w.stored())
	})
	bubble(t, "and which does not give the advice's key away", func(t *testing.T) {
		w := newWorld(t)
		id := outlast(w.peer(modern).without("extensions").as(jwt(`{"sub":"ann"}`)), "sleep", obj{"seconds": 60})
		name := w.task(id).Owner
		for _, secret := range []string{name, strings.TrimPrefix(name, "mcptasks:")} {
			mac := hmac.New(sha256.New, []byte(secret))
			mac.Write([]byte(id))
			guess := obj{"taskId": id, "key": hex.EncodeToString(mac.Sum(nil)[:16])}
			assert.Contains(t, callPlainly(w.peer(modern).as("bob"), "wait_for_task", guess).text(), "task not found")
		}
	})
}

func TestSubscriptionNeedsWhatAPollNeeds(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		p := newWorld(t, mcptasks.WithAuthorize(func(_ context.Context, op mcptasks.Operation, _ mcptasks.Task) error {
			if op == mcptasks.OpGet {
				return errors.New("no reading")
			}
			return nil
		})).peer(modern)
		p.listen(t.Context(), p.start("sleep", obj{"seconds": 1}))
		assert.Empty(t, p.next("notifications/subscriptions/acknowledged").at("params", "notifications", "taskIds"))
	})
}

func TestOwnToolFetchesATaskAsItsCaller(t *testing.T) {
	scoped := mcptasks.WithAuthorize(func(ctx context.Context, op mcptasks.Operation, _ mcptasks.Task) error {
		if _, scope := tokenOf(ctx); scope == "blind" && op == mcptasks.OpGet {
			return errors.New("no reading")
		}
		return nil
	})
	for name, options := range map[string][]any{"default owners": nil, "named owners": {ownerByToken, scoped}} {
		for _, tool := range []string{"plain", "task", "queued"} {
			bubble(t, name+"/"+tool, func(t *testing.T) {
				w := newWorld(t, options...)
				fetch := func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					task, err := w.tasks.GetForCaller(ctx, req.GetString("id", ""))
					if err != nil {
						return mcp.NewToolResultError(err.Error()), nil
					}
					return task.Result, nil
				}
				w.s.AddTool(mcp.NewTool("plain"), fetch)
				w.tool("task", fetch)
				w.tool("queued", fetch, mcptasks.Resumable(), mcptasks.Concurrency(1, 0))
				as := func(token string) *peer { return w.peer(modern).without("extensions").as(token) }
				args := obj{"id": w.peer(modern).as("ann").start("sleep", nil)}
				pass(0)
				assert.Equal(t, "slept", callPlainly(as("ann"), tool, args).text())
				assert.Contains(t, callPlainly(as("bob"), tool, args).text(), "task not found")
				if options != nil && tool != "queued" {
					assert.Contains(t, callPlainly(as("ann.blind"), tool, args).text(), "no reading")
					assert.Contains(t, callPlainly(w.peer(modern).without("extensions"), tool, args).text(), "could not be identified")
				}
				_, err := w.tasks.GetForCaller(t.Context(), args["id"].(string))
				assert.Error(t, err, "there is no caller")
			})
		}
	}
}

// Earlier releases stored the hash of the Authorization header alone, and no key.
func TestStoredTokenOwnerIsStillReached(t *testing.T) {
	for name, token := range map[string]string{"opaque": "s3cret", "a JWT": jwt(`{"sub":"ann"}`)} {
		bubble(t, name, func(t *testing.T) {
			store, now := mcptasks.NewMemoryStore(1<<20), time.Now()
			rec := driver.Record{
				ID: uuid.NewString(), Owner: fmt.Sprintf("token:%x", sha256.Sum256([]byte("bearer "+token))), Tool: "sleep",
				Phase: driver.PhaseOpen, Status: mcp.TaskStatusWorking, CreatedAt: now, UpdatedAt: now, Retention: time.Hour,
			}
			_, err := store.Create(t.Context(), rec, nil, driver.Quota{Total: 1, PerOwner: 1})
			require.NoError(t, err)
			w := newWorld(t, mcptasks.WithStore(store))
			assert.Equal(t, "working", w.peer(modern).as(token).status(rec.ID))
			assert.Equal(t, "working", w.withHeaders("Authorization", "Bearer "+token, "X-Api-Key", "a").status(rec.ID))
			assert.NotZero(t, w.peer(modern).as("other").get(rec.ID).code())

			mac := hmac.New(sha256.New, []byte(rec.Owner))
			mac.Write([]byte(rec.ID))
			advised := obj{"taskId": rec.ID, "key": hex.EncodeToString(mac.Sum(nil)[:16]), "seconds": 0}
			assert.Contains(t, callPlainly(w.peer(legacy), "wait_for_task", advised).text(), "still running")
		})
	}
}
