package dashboard_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

func TestSearchesForgivePasting(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		id, spaced := s.start("ann@example.com", "", ""), s.start(" odd ", "", "")
		for _, pasted := range []string{
			`"` + id + `",`, "“" + id + "”", id[:8], " job " + strings.ToUpper(id[:8]) + "\n", id[:15] + "…",
			`{"taskId": "` + id + `"}`, "https://ops.example/task?id=" + id,
		} {
			assert.Equal(t, []string{id}, s.get("task?id="+url.QueryEscape(pasted)).all(`class="id">([^<]+)`), pasted)
		}
		for _, pasted := range []string{"ann@example.com ", `"ann@example.com"`, "<Ann@Example.com>", "\u00a0ann@example.com\u200b"} {
			p := s.get("list?tool=+`Job`&owner=" + url.QueryEscape(pasted))
			assert.Equal(t, []string{id}, p.ids(), pasted)
			assert.Equal(t, "./delete-owner?owner=ann%40example.com", p.link("Delete this owner’s tasks…"))
		}
		assert.Equal(t, []string{spaced}, s.get("list?owner=+odd+").ids(), "a name is first taken as it is")

		twin := s.plant(id[:8]+"-0000-4000-8000-000000000000", "bob", "retired", mcptasks.StageFailed)
		assert.Equal(t, []string{id, twin}, s.get("task?id="+id[:8]).ids())
		s.addTool("unused")
		assert.Equal(t, []string{"job", "retired", "unused"}, s.get("list").all(`<option value="([^"]+)"></option>`))
	})
}

func TestAHeadersValueFindsItsOwnerAndIsInNoURL(t *testing.T) {
	for name, c := range map[string]struct {
		headers []string
		lines   string
		forms   []url.Values
	}{
		"a key":   {[]string{"x-api-key"}, "X-Api-Key:SECRET\n", []url.Values{{"owner": {" SECRET "}}, {"owner": {"x-api-key: SECRET"}}}},
		"a token": {[]string{"Authorization"}, "Authorization:bearer SECRET\n", []url.Values{{"owner": {"SECRET"}}, {"owner": {"Authorization: Bearer SECRET"}}}},
		"two headers": {[]string{"X-User", "X-Tenant"}, "X-Tenant:acme\nX-User:SECRET\n", []url.Values{
			{"X-Tenant": {"acme"}, "X-User": {"SECRET"}}, {"owner": {"sha256:earlier"}, "X-Tenant": {"acme"}, "X-User": {"SECRET"}},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, mcptasks.NewMemoryStore(1<<20), mcptasks.WithOwnerHeaders(c.headers...))
				owner := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(c.lines)))
				id := s.plant("", owner, "job", mcptasks.StageFailed)
				s.plant("", "sha256:other", "job", mcptasks.StageFailed)
				assert.Contains(t, s.get("list").Body.String(), `action="./list" method="post"`)
				s.access.Act = false
				search := func(values url.Values) []string {
					p := s.post("list", values)
					require.Equal(t, http.StatusSeeOther, p.Code)
					assert.NotContains(t, p.Header().Get("Location")+s.follow(p).Body.String(), "SECRET")
					return s.follow(p).ids()
				}
				for _, values := range append(c.forms, url.Values{"owner": {owner}}) {
					assert.Equal(t, []string{id}, search(values), values)
				}
				assert.Empty(t, search(url.Values{"owner": {"SECRET, mistyped"}}))
				assert.Len(t, search(nil), 2)
			})
		})
	}
}

// A countingStore counts the records that lists read.
type countingStore struct {
	mcptasks.Store
	read atomic.Int64
}

func (c *countingStore) Find(ctx context.Context, q driver.Query) ([]driver.Record, error) {
	page, err := c.Store.Find(ctx, q)
	c.read.Add(int64(len(page)))
	return page, err
}

// withManyTasks gives a test 1,500 failed tasks of one owner, one every two seconds from midnight.
func withManyTasks(t *testing.T, test func(*testing.T, *site, *countingStore, []string)) {
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: mcptasks.NewMemoryStore(1 << 30)}
		s := newSite(t, store, mcptasks.WithLease(time.Hour)) // which makes fake time pass quicker
		var ids []string
		for range 1500 {
			ids = append(ids, s.plant("", "ann", "job", mcptasks.StageFailed))
			time.Sleep(2 * time.Second)
		}
		test(t, s, store, ids)
	})
}

func TestTheListIsFilteredByTime(t *testing.T) {
	withManyTasks(t, func(t *testing.T, s *site, store *countingStore, ids []string) {
		for query, want := range map[string][2]int{
			"until=20m":                                    {900, 851},
			"until=20+minutes+ago":                         {900, 851},
			"from=20m+4s+ago&until=20m":                    {900, 898},
			"from=00:30&order=oldest":                      {900, 949},
			"from=00:30&until=00:30":                       {929, 900},
			"until=2000-01-01+00:30:00+UTC":                {900, 851},
			"until=2000-01-01T01:30:00%2B01:00&from=23:59": {900, 851},
			"from=00:49:58&until=01:00":                    {1499, 1499},
			"until=2000-01-01&from=00:49:58":               {1499, 1499},
		} {
			store.read.Store(0)
			listed := s.follow(s.get("list?owner=ann&" + query)).ids()
			require.NotEmpty(t, listed, query)
			assert.Equal(t, []string{ids[want[0]], ids[want[1]]}, []string{listed[0], listed[len(listed)-1]}, query)
			assert.LessOrEqual(t, store.read.Load(), int64(100), query)
		}

		fixed := s.get("list?from=22m&until=20m").Header().Get("Location")
		time.Sleep(time.Minute)
		p := s.get(s.get(fixed).link("Next"))
		assert.Len(t, p.ids(), 11)
		assert.Empty(t, p.link("Next"))
		p = s.get(p.link("Previous"))
		assert.Equal(t, ids[900], p.ids()[0], "the link does not move with the clock")
		assert.Empty(t, p.link("Previous"))
		assert.Contains(t, s.get("list?until=yesterday").text(), "Write a time as")
	})
}

func TestNoPageReadsAllTasks(t *testing.T) {
	withManyTasks(t, func(t *testing.T, s *site, store *countingStore, ids []string) {
		time.Sleep(time.Hour)
		recent, deleted := s.plant("", "ann", "job", mcptasks.StageFailed), s.plant("", "ann", "job", mcptasks.StageToolError)
		require.NoError(t, s.tasks.Delete(t.Context(), deleted))
		for link, most := range map[string]int64{
			"": 0, "task?id=" + ids[700][:8]: 1, "list?stage=failed&period=15m": 100, "list?stage=failures&period=15m": 1100,
		} {
			store.read.Store(0)
			assert.Equal(t, http.StatusOK, s.get(link).Code)
			assert.LessOrEqual(t, store.read.Load(), most, link)
		}

		p := s.get("list?stage=failures&period=15m")
		assert.Equal(t, []string{recent}, p.ids())
		assert.Contains(t, p.text(), "This page has looked at the tasks created back to 2000-01-01 00:16:40 UTC")
		assert.Empty(t, s.get(p.link("Next")).link("Next"))
	})
}
