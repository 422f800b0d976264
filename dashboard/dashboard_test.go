package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/dashboard"
)

// everyPage makes tasks of each kind, and returns the source of all pages about them.
func (s *site) everyPage(owner, text string) func() string {
	links := []string{"", "list", "list?owner=" + url.QueryEscape(owner), "delete-owner?owner=" + url.QueryEscape(owner)}
	for _, then := range []string{"", "fail", "tool_error", "ask", "await", "hang"} {
		id := s.start(owner, then, text)
		links = append(links, "task?steps=1&id="+id, "delete?id="+id)
		if then == "ask" {
			require.NoError(s.t, s.tasks.Signal(s.t.Context(), id, owner, text))
			links = append(links, "signal?after=9000000000000000&name="+url.QueryEscape(owner)+"&id="+id)
		}
	}
	s.addTool(owner)
	links = append(links, "rerun?id="+s.call(owner, owner, "fail", text), "list?tool="+url.QueryEscape(owner))
	return func() (source string) {
		for _, link := range links {
			p := s.get(link)
			require.Equal(s.t, http.StatusOK, p.Code, link)
			source += p.Body.String()
		}
		return source
	}
}

func TestValuesAreHiddenUnlessAllowed(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		source := s.everyPage("ann", "SECRET")
		all := source()
		for _, kind := range []string{"progress ", "output ", "try ", "value ", "failure ", "refusal ", "question ", "result ", "text&#34;: &#34;"} {
			assert.Contains(t, all, kind+"SECRET")
		}
		s.access.Values = false
		all = source()
		assert.NotContains(t, all, "SECRET")
		assert.Contains(t, all, "step: failed", "that a step failed is no secret")
		assert.Equal(t, http.StatusForbidden, s.get("output?id="+s.start("ann", "", "SECRET")).Code)
	})
}

func TestUsersTextStaysText(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		const markup = `"'><marquee>`
		all := s.everyPage(markup, markup)()
		assert.NotContains(t, all, "<marquee")
		assert.Contains(t, all, "&lt;marquee&gt;")
		assert.NotRegexp(t, `style=|<style|ZgotmplZ|(src|href|action)="(/|http)`, all, "nothing is inline, absolute or from elsewhere")
	})
}

func TestAccess(t *testing.T) {
	assert.Panics(t, func() { dashboard.New(&mcptasks.Manager{}, nil) })
	withSite(t, func(t *testing.T, s *site) {
		id := s.start("ann", "await", "")
		actions := []string{"cancel?id=" + id, "rerun?id=" + id, "signal?name=go&id=" + id, "delete?id=" + id, "delete-owner?owner=ann"}
		confirmed := url.Values{"confirm": {"ann"}}

		for _, s.access = range []dashboard.Access{{}, {Values: true, Act: true}, {View: true, Values: true}} {
			for _, link := range actions {
				assert.Equal(t, http.StatusForbidden, s.post(link, confirmed).Code, link)
				assert.Equal(t, http.StatusForbidden, s.get(link).Code, link)
			}
			for _, link := range []string{"", "list?owner=ann", "task?id=" + id, "style.css"} {
				p := s.get(link)
				assert.Equal(t, s.access.View, p.Code == http.StatusOK, link)
				assert.NotContains(t, p.Body.String(), "…</a>", "no action is offered")
				assert.Contains(t, p.Header().Get("Content-Security-Policy"), "default-src 'none'")
			}
		}

		s.access = everything
		for header, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "https://other.example"} {
			for _, link := range actions {
				r := form(link, confirmed)
				r.Header.Set(header, value)
				assert.Equal(t, http.StatusForbidden, s.do(r).Code, link)
			}
		}
		assert.Equal(t, mcptasks.StageWaiting, s.stage(id))
	})
}

func TestAnyPrefixServes(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		id, inner := s.start("ann", "", ""), s.handler
		for _, stripped := range []string{"", "/ops", "/ops/"} {
			s.handler = http.StripPrefix(stripped, inner)
			assert.Contains(t, s.get("").text(), "Unfinished now")
			assert.Equal(t, []string{id}, s.get("list").ids())
			assert.Equal(t, "text/javascript; charset=utf-8", s.get("live.js").Header().Get("Content-Type"))
			assert.Contains(t, s.get("live.js").Body.String(), "function morph")
		}
		s.handler = http.StripPrefix("/ops", inner)
		assert.Equal(t, "./ops/", s.do(httptest.NewRequest(http.MethodGet, "/ops", nil)).Header().Get("Location"))
	})
}
