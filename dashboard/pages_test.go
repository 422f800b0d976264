package dashboard_test

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

func TestTheOverviewCountsAndCharts(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		assert.Contains(t, s.get("").text(), "No tasks yet Register a tool")
		assert.Contains(t, s.get("list").text(), "No tasks yet")

		hung := s.start("ann", "hang", "")
		s.start("ann", "fail", "")
		time.Sleep(20 * time.Minute)
		waiting := s.start("ann", "await", "")
		for _, then := range []string{"", "", "", "tool_error"} {
			s.start("bob", then, "")
		}
		p := s.get("")
		assert.Contains(t, p.text(), "job 1 0 0 1 0 0 3 1 1 0")
		assert.Contains(t, p.text(), "Succeeded 3 Tool error 1 Failed 1 Cancelled 0")
		assert.Equal(t, []string{hung, waiting}, p.ids())
		assert.Equal(t, []string{`y="25.00%" height="75.00%"`}, p.all(`<rect class="succeeded" x="98.53%" width="[^"]+" ([^/]+)/>`))
		assert.Contains(t, s.get(p.link("15m")).text(), "Succeeded 3 Tool error 1 Failed 0 Cancelled 0")
		assert.Contains(t, s.get(p.link("24h")).text(), "Succeeded 3 Tool error 1 Failed 1 Cancelled 0")
	})
}

func TestTheListPagesBothWaysThroughAFilter(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		var oldest []string
		for i := range 120 {
			oldest = append(oldest, s.start("ann", []string{"fail", "tool_error", "tool_error"}[i%3], ""))
			s.start([]string{"ann", "bob"}[i%2], []string{"", "fail"}[i%2], "")
		}
		newest := slices.Clone(oldest)
		slices.Reverse(newest)
		for order, want := range map[string][]string{"oldest": oldest, "": newest} {
			p := s.get("list?owner=ann&tool=job&stage=failures&order=" + order)
			for i, step := range []struct {
				from, to int
				link     string
			}{{0, 50, "Next"}, {50, 100, "Next"}, {100, 120, "Previous"}, {50, 100, "Previous"}, {0, 50, "First"}} {
				require.Equal(t, want[step.from:step.to], p.ids(), "page %d in the order %q", i, order)
				assert.Equal(t, step.to < 120, p.link("Next") != "")
				assert.Equal(t, step.from > 0, p.link("Previous") != "")
				p = s.get(p.link(step.link))
			}
		}
		assert.Contains(t, s.get("list?tool=other").text(), "No task matches")
	})
}

func TestATaskSaysWhyAndWhatItDid(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		for then, want := range map[string]string{
			"hang":       `running step "hang" since .* 1 of 4 done .* step fetch ×2 .* step: failed .* try x pause: done .* step: done .* step hang .* step: going on`,
			"await":      `waiting for the signal "go" .* signal go .* signal: going on .* at most until`,
			"ask":        `waiting for an answer to "sure" .* question sure .* Open questions .*question x`,
			"fail":       `it failed failure x .* Kept until .* Arguments .* Error`,
			"tool_error": `the tool returned an error .* Result .*refusal x`,
			"":           `it succeeded .* step fetch ×2 .* Result .*result x`,
		} {
			p := s.get("task?id=+" + strings.ToUpper(s.start("ann", then, "x")))
			assert.Regexp(t, want, p.text())
			assert.NotRegexp(t, `(hang|go|sure) ×`, p.text(), "what goes on is shown once")
		}

		id := s.start("ann", "await", "x")
		time.Sleep(2 * time.Minute)
		p := s.get("task?id=" + id)
		assert.Regexp(t, `parked, with no process .* attempt on \S+ parked`, p.text())
		assert.Contains(t, s.get(strings.TrimSuffix(p.link("Show steps’ values"), "#values")).text(), `Step fetch "value x"`)
	})
}

func TestLongHistoriesAndValuesAreBounded(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		p := s.get("task?id=" + s.start("ann", "loop", ""))
		assert.Contains(t, p.text(), "255 to 454 of 454")
		p = s.get(s.get(p.link("Earlier")).link("Earlier"))
		assert.Regexp(t, "1 to 54 of 454 .* item 49 ", p.text())
		assert.Contains(t, s.get(p.link("Later")).text(), "55 to 254 of 454")

		p = s.get("task?id=" + s.start("ann", "fail", strings.Repeat("é", 64<<10)))
		assert.Contains(t, p.text(), "bytes in all")
		assert.Less(t, p.Body.Len(), 64<<10)
	})
}

func TestBadLinksSayWhatIsWrong(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		for link, want := range map[string]int{
			"list?stage=odd": 400, "list?after=1": 400, "list?before=2000-01-01T00:00:00Z_x": 400,
			"task": 404, "task?id=%00": 404, "nothing": 404, "layout.html": 404,
			"?period=odd": 200, "list?owner=%00%ff&deleted=x&did=odd": 200, "task?upto=-5&id=" + s.start("ann", "", ""): 200,
		} {
			p := s.get(link)
			assert.Equal(t, want, p.Code, link)
			assert.Contains(t, p.Body.String(), "</html>", link)
		}
	})
}

func TestAStoreThatIsDownIsReported(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		id := s.start("ann", "await", "")
		for _, fault := range []faulty.Fault{faulty.Fails, faulty.Stalls} {
			s.store.Inflict(fault, "Counts", "Find", "Get")
			for _, link := range []string{"", "list", "task?id=" + id} {
				p := s.get(link)
				assert.Equal(t, http.StatusServiceUnavailable, p.Code)
				assert.Contains(t, p.text(), "the task store is unavailable")
				assert.NotContains(t, p.text(), faulty.ErrInjected.Error())
			}
		}
		s.store.Heal()
		assert.Equal(t, []string{id}, s.get("list").ids())
	})
}

func TestATaskWhoseKeyIsLostCanBeDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mcptasks.NewMemoryStore(1 << 20)
		id := newSite(t, store, mcptasks.WithEncryption(bytes.Repeat([]byte{1}, 32))).start("ann", "fail", "")
		s := newSite(t, store)
		require.Equal(t, []string{id}, s.get("list").ids())
		p := s.get("task?id=" + id)
		assert.Contains(t, p.text(), "a key that this server lacks")
		assert.Contains(t, s.get(p.link("Delete…")).text(), "Delete this task?")
		assert.Equal(t, http.StatusSeeOther, s.post(p.link("Delete…")[2:], nil).Code)
		assert.Empty(t, s.get("list").ids())
	})
}
