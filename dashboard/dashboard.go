// Package dashboard is a web page for whoever operates a [mcptasks.Manager]: counts
// by state and tool, a list with filters, and for each task the reason for its state,
// a timeline, its output, and the means to cancel, rerun, signal or delete it.
//
// It is one handler that needs no build step and loads nothing from elsewhere. It
// reads the store, so any replica shows the tasks of all.
package dashboard

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/mcptasks/mcptasks"
)

// Access is what one request may do, with the tasks of every owner. The zero value
// allows nothing.
type Access struct {
	// View shows the pages: IDs, tools, owners, states, reasons, times, and the names of steps,
	// waits and questions. Without View, Values and Act allow nothing.
	View bool
	// Values shows what may hold users' data: arguments, results, steps' values,
	// questions, output, status messages and the text of errors.
	Values bool
	// Act allows cancelling, rerunning, signalling and deleting.
	Act bool
}

// New returns the dashboard. Mount it at any path that ends in a slash, with or without
// [http.StripPrefix].
//
// authorize is asked about every request, and must not be nil. Each action is a POST
// to a URL that names it and its task or owner, so authorize can also log or refuse
// single actions. The only other POST is to "list", a search by the value of an owner's
// header. Browsers' POSTs from other origins are refused before it is asked.
func New(tasks *mcptasks.Manager, authorize func(*http.Request) Access) http.Handler {
	if tasks == nil || authorize == nil {
		panic("dashboard: New needs a manager and an authorization function, not nil")
	}
	return hardened(http.NewCrossOriginProtection().Handler(router{tasks, authorize}))
}

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	// maxFormBytes holds the largest signal, of 64 KiB, however it is escaped.
	maxFormBytes = 256 << 10
)

func hardened(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin") // URLs hold IDs and owners
		w.Header().Set("Cache-Control", "no-store")
		http.MaxBytesHandler(next, maxFormBytes).ServeHTTP(w, r)
	})
}

// A router picks the page for a request. All pages stand side by side and link to each
// other by relative URLs, so it reads only the path's last element, and never needs to
// know the prefix. It keeps no state.
type router struct {
	tasks     *mcptasks.Manager
	authorize func(*http.Request) Access
}

// pages each answer a request, or return why they have not.
var pages = map[string]func(*visit) error{"": showOverview, "list": showList, "task": showTask, "output": showOutput}

func (rt router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := &visit{w: w, r: r, query: r.URL.Query(), tasks: rt.tasks, access: rt.authorize(r)}
	_, name := path.Split(r.URL.Path)
	action, isAction := actions[name]
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	takesPost := isAction || name == "list" // whose form may hold a credential
	var err error
	switch {
	case !v.access.View:
		http.Error(w, "You may not see the tasks of this server.", http.StatusForbidden)
	case isAction && !v.access.Act:
		err = &notice{status: http.StatusForbidden, Title: "You may only look", Advice: "Cancelling, rerunning, signalling and deleting need more access."}
	case !reads && (r.Method != http.MethodPost || !takesPost):
		w.Header().Set("Allow", "GET, HEAD")
		if takesPost {
			w.Header().Add("Allow", "POST")
		}
		http.Error(w, "This page does not take that method.", http.StatusMethodNotAllowed)
	case isAction && reads:
		err = action.confirm(v)
	case isAction:
		err = action.perform(v)
	case r.URL.Path == "" && lastElement(r.RequestURI) != "": // relative links need the slash
		v.redirect("./" + lastElement(r.RequestURI) + "/")
	case pages[name] != nil:
		err = pages[name](v)
	case assets[name] != "":
		w.Header().Set("Content-Type", assets[name])
		http.ServeFileFS(w, r, web, "web/"+name)
	default:
		err = &notice{status: http.StatusNotFound, Title: "No such page", Link: link(""), LinkText: "Go to the overview"}
	}
	if err != nil {
		v.explain(err)
	}
}

func lastElement(uri string) string {
	uri, _, _ = strings.Cut(uri, "?")
	_, last := path.Split(uri)
	return last
}

// link returns the relative URL of a page, with those of the named values that are not empty.
func link(page string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: "./" + page, RawQuery: query.Encode()}).String()
}
