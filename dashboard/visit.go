package dashboard

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"time"

	"github.com/mcptasks/mcptasks"
)

//go:embed web
var web embed.FS

// assets gives each static file its type, which package mime would take from the system.
var assets = map[string]string{
	"style.css": "text/css; charset=utf-8", "live.js": "text/javascript; charset=utf-8", "icon.svg": "image/svg+xml",
}

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"link": link, "number": number, "counted": counted, "clock": clock, "ago": ago, "span": span,
	"stage": stageOf, "shortOwner": shortOwner,
}).ParseFS(web, "web/*.html"))

// A visit is one request, with what it may do. It belongs to that request's goroutine.
type visit struct {
	w      http.ResponseWriter
	r      *http.Request
	query  url.Values
	tasks  *mcptasks.Manager
	access Access
}

// A frame is what the layout shows around every page.
type frame struct {
	Access
	Name, Title string
	// Live is whether the page refreshes itself.
	Live bool
	Now  time.Time
	Page any
}

// show sends the template of a page.
func (v *visit) show(status int, f frame) {
	f.Access, f.Now = v.access, time.Now()
	var html bytes.Buffer
	if err := templates.ExecuteTemplate(&html, f.Name+".html", f); err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // the reader has left
}

func (v *visit) showLive(name, title string, page any) {
	v.show(http.StatusOK, frame{Name: name, Title: title, Live: true, Page: page})
}

// redirect keeps its target relative. [http.Redirect] would resolve it against a path
// that may have lost its prefix.
func (v *visit) redirect(target string) {
	v.w.Header().Set("Location", target)
	v.w.WriteHeader(http.StatusSeeOther)
}

// A notice is a page of a few words, and perhaps a link to go on by. As an error it says why there is
// nothing else to show.
type notice struct {
	status                        int
	Title, Advice, Link, LinkText string
}

func (n *notice) Error() string { return n.Title }

func (v *visit) showNotice(n *notice) {
	retries := n.status == http.StatusServiceUnavailable && v.r.Method != http.MethodPost
	v.show(n.status, frame{Name: "notice", Title: n.Title, Live: retries, Page: n})
}

// explain puts the error of a page into words.
func (v *visit) explain(err error) {
	var n *notice
	switch {
	case errors.As(err, &n):
	case errors.Is(err, mcptasks.ErrNotFound):
		n = &notice{status: http.StatusNotFound, Title: "No such task",
			Advice: "It may have expired or been deleted. A search needs at least the first 8 characters of the ID."}
	default:
		n = &notice{status: http.StatusServiceUnavailable, Title: "The task store cannot be read", Advice: "The server’s log has the details."}
	}
	v.showNotice(n)
}
