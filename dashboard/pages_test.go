package dashboard_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
		assert.Contains(t, s.get("").text(), "The store has no tasks now")
		assert.Contains(t, s.get("list").text(), "The store has no tasks now")

		hung := s.start("ann", "hang", "")
		s.start("ann", "fail", "")
		time.Sleep(20 * time.Minute)
		waiting := s.start("ann", "await", "")
		for _, then := range []string{"", "", "", "tool_error"} {
			s.start("bob", then, "")
		}
		p := s.get("")
		assert.Contains(t, p.text(), "job 2 5 1 running 1 waiting")
		assert.Contains(t, p.text(), "Succeeded 3 Tool error 1 Failed 1 Cancelled 0")
		assert.Equal(t, []string{hung, waiting}, p.ids())
		assert.Equal(t, []string{`y="25.00%" height="75.00%"`}, p.all(`<rect class="succeeded" x="98.53%" width="[^"]+" ([^/]+)/>`))
		assert.Contains(t, s.get(p.link("15m")).text(), "Succeeded 3 Tool error 1 Failed 0 Cancelled 0")
		assert.Contains(t, s.get(p.link("24h")).text(), "Succeeded 3 Tool error 1 Failed 1 Cancelled 0")
	})
}

func TestToolsAreSortedByFailuresAndOneClickListsThem(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.addTool("slow")
		late := s.call("slow", "ann", "await", "")
		for range 5 {
			s.plant("", "ann", "was bad", mcptasks.StageFailed)
		}
		time.Sleep(30 * time.Minute)
		require.NoError(t, s.tasks.Signal(t.Context(), late, "go", 42)) // which fails it
		want := []string{s.call("slow", "ann", "tool_error", ""), late}
		s.start("ann", "fail", "")
		for i := range 20 {
			s.plant("", "ann", fmt.Sprint("fine ", i), mcptasks.StageSucceeded)
		}
		const tools = `<tr id="tool-([^"]+)"`
		assert.Equal(t, []string{"was bad", "slow", "job", "fine 0"}, s.get("").all(tools)[:4])

		p := s.get("?period=15m")
		assert.Equal(t, []string{"slow", "job", "fine 0"}, p.all(tools)[:3])
		assert.Len(t, s.get(strings.TrimSuffix(p.link("Show 3 more"), "#tools")).all(tools), 23)
		p = s.get(p.all(`class="badge failed" href="([^"]+)">2<`)[0])
		assert.Equal(t, want, p.ids(), "both kinds, and a task that was created before the period")
		assert.Contains(t, p.text(), "2 tasks ended this way in the last 15m.")
	})
}

func TestEachCountMatchesItsList(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.addTool("brief", mcptasks.ToolLimits(mcptasks.Limits{Retention: time.Minute}))
		s.addTool("owing", mcptasks.OnEnd(func(context.Context, mcptasks.Task, map[string]json.RawMessage) error { return errors.New("down") }))
		s.call("brief", "ann", "fail", "")
		require.NoError(t, s.tasks.Delete(t.Context(), s.call("owing", "ann", "fail", "")))
		time.Sleep(2 * time.Minute)

		p := s.get("")
		assert.Regexp(t, `whether or not still kept .* Failed 2 Cancelled 0 Ended at any time, and still kept .* Failed 0 `, p.text())
		assert.NotContains(t, p.text(), "has no tasks")
		p = s.get(p.link("Failed <b>2</b>"))
		assert.Contains(t, p.text(), "2 tasks ended this way in the last 1h. The list lacks the 2 that have since expired or been deleted.")
		assert.Empty(t, p.ids())
	})
}

func TestTheListPagesBothWaysThroughAFilter(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		var oldest []string
		for i := range 120 {
			oldest = append(oldest, s.plant("", "ann", "job", []mcptasks.Stage{"failed", "tool_error", "tool_error"}[i%3]))
			s.plant("", []string{"ann", "bob"}[i%2], "job", []mcptasks.Stage{"succeeded", "failed"}[i%2])
			time.Sleep(time.Millisecond)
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
			"fail":       `it failed at 2000-01-01 [0-9:]+ UTC failure x .* Kept at least until .* Arguments .* Error`,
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

func TestTheTimelineShowsWhatIsSoNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, mcptasks.NewMemoryStore(1<<30), mcptasks.WithWorkers(1))
		s.addTool("hog", mcptasks.Concurrency(5, 0))
		overdue, parked, asking := s.start("ann", "nap", ""), s.start("ann", "await", ""), s.start("ann", "ask twice", "")
		hung := s.call("hog", "ann", "hang", "")
		require.NoError(t, s.tasks.Signal(t.Context(), asking, "go ", true))
		time.Sleep(10 * time.Minute)
		assert.Regexp(t, `job Queued .* queued since 2000-01-01 00:02:00 UTC for a worker .* sleep nap .* sleep: its time was up from \S+ 00:00:00 UTC for 2m queued waiting to run`,
			s.get("task?id="+overdue).text())

		p := s.get("task?id=" + asking)
		assert.Equal(t, []string{"first", "second"}, p.all(`id="lane-question-([^"]+)"`))
		assert.Regexp(t, `"first" since .* until .* The signal "go " came at 2000-01-01 00:00:12 UTC, and no wait has taken it.* signal "go " .* not taken`, p.text())

		assert.Regexp(t, `step hang .* cut off when the task ended step: cut off from \S+ 00:00:09 UTC for 10m`, s.act("cancel?id="+hung, nil).text())
		assert.Regexp(t, `attempt on \S+ parked from \S+ 00:00:03 UTC for 1m .* signal: cut off from \S+ 00:00:03 UTC for 10m`, s.act("cancel?id="+parked, nil).text())
	})
}

func TestOutputIsShownFromItsEnd(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		p := s.get("task?id=" + s.start("ann", "print", "<b>"))
		assert.Regexp(t, `Output the end of [0-9,]+ bytes Open as text line 29\d\d \.+ .* line 3000 \.+ `, p.text())
		p = s.get(p.link("Open as text"))
		assert.Equal(t, "text/plain; charset=utf-8", p.Header().Get("Content-Type"))
		assert.True(t, strings.HasPrefix(p.Body.String(), "output <b>\n"))
		assert.Equal(t, 3001, strings.Count(p.Body.String(), "\n"), "more than one read holds")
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
			"list?stage=odd": 400, "list?period=odd": 400, "list?from=soon": 400, "output?id=x": 404, "list?after=1": 400, "list?before=2000-01-01T00:00:00Z_x": 400,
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
				assert.Contains(t, p.text(), "The task store cannot be read")
				assert.NotRegexp(t, "mcptasks:|hunter2", p.text())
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
		assert.Contains(t, s.post(p.link("Delete…"), nil).text(), "Deleted 1 task")
		assert.Empty(t, s.get("list").ids())
	})
}
