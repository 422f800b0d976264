package dashboard_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// act posts a form, and returns the page that it leads to.
func (s *site) act(link string, values url.Values) page {
	p := s.post(link, values)
	require.Equal(s.t, http.StatusSeeOther, p.Code, p.text())
	time.Sleep(3 * time.Second)
	return s.get(p.Header().Get("Location"))
}

func TestActionsNeedAPost(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		id, failed := s.start("ann", "await", ""), s.start("ann", "fail", "")
		for action, id := range map[string]string{"cancel": id, "rerun": failed, "signal": id, "delete": id, "delete-owner": id} {
			p := s.follow(s.get(action + "?owner=ann&confirm=ann&name=go&id=" + id))
			assert.Contains(t, p.Body.String(), `method="post"`)
		}
		assert.Equal(t, mcptasks.StageWaiting, s.stage(id))
		assert.Len(t, s.get("list").ids(), 2)
		assert.Equal(t, http.StatusMethodNotAllowed, s.post("task", nil).Code)
	})
}

func TestCancelRerunSignalAndDelete(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		old := s.start("ann", "await", "")
		assert.Regexp(t, `job Cancelled .* it was cancelled at `, s.act("cancel?id="+old, nil).text())

		p := s.act("rerun?id="+old, nil)
		assert.Regexp(t, `job Waiting .* This is the rerun of `+old+` .* step fetch ×2 recorded earlier`, p.text())
		p = s.act(p.link("Signal…"), url.Values{"value": {`"hello"`}})
		assert.Regexp(t, `job Succeeded .*result hello`, p.text())

		assert.Contains(t, s.post("delete?id="+old, nil).text(), "Deleted 1 task ")
		assert.Len(t, s.get("list").ids(), 1)
		assert.NotContains(t, s.get("list").ids(), old)
	})
}

func TestRerunningAgainLeadsToTheSameTask(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		old := s.start("ann", "fail", "")
		rerun := s.post("rerun?id="+old, nil).Header().Get("Location")
		assert.Equal(t, rerun, s.post("rerun?id="+old, nil).Header().Get("Location"))
		assert.Equal(t, rerun, s.get("rerun?id="+old).link("Go to the rerun"))
		assert.Len(t, s.get("list").ids(), 2)

		p := s.get("task?id=" + old)
		assert.Equal(t, []string{rerun}, p.all(`run again as <a href="([^"]+)"`))
		assert.Empty(t, p.link("Rerun…"))
	})
}

func TestASignalsFormDeliversOnce(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		id := s.start("ann", "gates", "")
		first := s.get("signal?name=go&id=" + id).Header().Get("Location")
		s.store.Inflict(faulty.ArrivesLate(time.Second), "Update")
		var operators sync.WaitGroup
		for _, value := range []string{`"ann approves"`, `"bob approves"`} {
			operators.Go(func() { assert.Equal(t, http.StatusSeeOther, s.post(first, url.Values{"value": {value}}).Code) })
		}
		operators.Wait()
		s.store.Heal()
		time.Sleep(5 * time.Second)
		for _, p := range []page{s.get(first), s.post(first, url.Values{"value": {`"again"`}}), s.post("signal?name=go&id="+id, nil)} {
			assert.Regexp(t, `It got the signal "go" at .* UTC, after this form was opened`, p.text())
			assert.NotContains(t, p.Body.String(), `method="post"`)
		}
		require.Equal(t, mcptasks.StageWaiting, s.stage(id))

		second := s.get("task?id=" + id).link("Signal…")
		require.NoError(t, s.tasks.Signal(t.Context(), id, "another name", true))
		assert.Contains(t, s.act(second, url.Values{"value": {`"at last"`}}).text(), "result at last")
	})
}

func TestEachConfirmationSaysWhatWillHappen(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.addTool("undone", mcptasks.OnEnd(func(context.Context, mcptasks.Task, map[string]json.RawMessage) error { return nil }))
		waiting, hung, undone := s.start("ann", "await", ""), s.start("ann", "hang", ""), s.call("undone", "ann", "fail", "")
		require.NoError(t, s.tasks.Cancel(t.Context(), hung))
		for range 150 {
			s.plant("", "ann", "job", mcptasks.StageSucceeded)
		}
		for link, want := range map[string]string{
			"cancel?id=" + waiting:   "This one task ends now",
			"signal?id=" + waiting:   `The task waits for "go".`,
			"delete?id=" + waiting:   "it is cancelled first. This one task is removed",
			"rerun?id=" + hung:       `The step "hang" was cut off.* had finished \(1 step\),.* One new task is made`,
			"rerun?id=" + undone:     "Owner ann The new task starts from the top",
			"delete-owner?owner=ann": "This removes 153 tasks,.* first cancels 1 unfinished task.",
		} {
			assert.Regexp(t, want, s.follow(s.get(link)).text())
		}
	})
}

func TestNoLinkClaimsWhatDidNotHappen(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		id := s.start("ann", "await", "")
		for _, link := range []string{"?", "list?", "task?id=" + id + "&"} {
			assert.Equal(t, s.get(link).text(), s.get(link+"did=cancel&deleted=-5").text())
		}
		require.NoError(t, s.tasks.Delete(t.Context(), id))
		for _, action := range []string{"cancel", "rerun", "signal", "delete"} {
			for _, p := range []page{s.get(action + "?id=" + id), s.post(action+"?id="+id, nil)} {
				assert.Equal(t, http.StatusNotFound, p.Code)
				assert.Contains(t, p.text(), "No such task It may have expired or been deleted.")
			}
		}
		assert.Contains(t, s.get("delete-owner?owner=ann").text(), "This owner has no tasks")
	})
}

func TestARefusedActionSaysWhyAndChangesNothing(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		waiting, done := s.start("ann", "await", ""), s.start("ann", "", "")
		for _, c := range []struct {
			link   string
			values url.Values
			code   int
			want   string
		}{
			{"cancel?id=" + done, nil, 409, "already ended"},
			{"cancel?id=x", nil, 404, "No such task"},
			{"rerun?id=" + waiting, nil, 409, "cancel it first"},
			{"signal?id=" + waiting, url.Values{"name": {"go"}, "value": {"typed"}}, 400, "typed The value is not JSON"},
			{"signal?id=" + waiting, nil, 409, "Nothing was done. A signal's name"},
			{"signal?id=" + waiting, url.Values{"name": {"go"}, "value": {strings.Repeat("1", 1<<20)}}, 400, "larger than 256 KiB"},
			{"delete-owner?owner=ann", url.Values{"confirm": {"an"}}, 400, "Nothing was deleted"},
			{"delete-owner", nil, 400, "names no owner"},
		} {
			p := s.post(c.link, c.values)
			assert.Equal(t, c.code, p.Code, c.link)
			assert.Contains(t, p.text(), c.want)
			assert.NotContains(t, p.text(), "mcptasks:")
		}
		assert.Equal(t, mcptasks.StageWaiting, s.stage(waiting))
		assert.Len(t, s.get("list").ids(), 2)
	})
}

func TestASlowDeletionOutlivesItsRequest(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.start("ann", "hang", "")
		s.start("ann", "fail", "")
		other := s.start("bob", "", "")
		s.store.Inflict(faulty.ArrivesLate(20*time.Second), "Erase")
		ctx, leave := context.WithTimeout(t.Context(), time.Second)
		defer leave()
		p := s.do(form("delete-owner?owner=ann", url.Values{"confirm": {"ann"}}).WithContext(ctx))
		assert.Contains(t, p.text(), "Deleted 2 tasks")
		assert.Equal(t, []string{other}, s.get("list").ids())
	})
}

// On SQLite a deletion can fail when the tasks have gone, but not yet their bytes.
func TestADeletionThatFailedCanBeRepeated(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		confirmed := url.Values{"confirm": {"ann"}}
		for _, link := range []string{"delete?id=" + s.start("ann", "", ""), "delete-owner?owner=ann"} {
			s.start("ann", "", "")
			s.store.Inflict(faulty.LosesReply, "Erase")
			assert.Contains(t, s.post(link, confirmed).text(), "It is safe to try again")
			assert.Contains(t, s.post(link, confirmed).text(), "It is safe to try again", "nothing says that it is done")
			s.store.Heal()
			assert.NotContains(t, s.post(link, confirmed).text(), "try again")
		}
	})
}
