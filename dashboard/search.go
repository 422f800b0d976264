package dashboard

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/serve"
	"github.com/mcptasks/mcptasks/internal/task"
)

// This file makes sense of what people type or paste: an ID, a tool, an owner or a time.

// unwrap removes what comes along with a word that is copied from a log or a chat.
func unwrap(pasted string) string {
	return strings.TrimFunc(pasted, func(r rune) bool {
		return unicode.In(r, unicode.White_Space, unicode.Quotation_Mark, unicode.Cf) || strings.ContainsRune("`<>,;", r)
	})
}

var (
	wholeID   = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	partialID = regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f-]*|\b)`)
)

// idIn returns the ID in some text, or else the first 8 or more characters of one, or else nothing.
func idIn(pasted string) (id string, whole bool) {
	pasted = strings.ToLower(pasted)
	if id = wholeID.FindString(pasted); id != "" {
		return id, true
	}
	return partialID.FindString(pasted), false
}

// toolNamed returns the one of some tools that was meant.
func toolNamed(pasted string, tools []string) string {
	for _, name := range []string{pasted, unwrap(pasted)} {
		if slices.Contains(tools, name) {
			return name
		}
	}
	if i := slices.IndexFunc(tools, func(tool string) bool { return strings.EqualFold(tool, unwrap(pasted)) }); i >= 0 {
		return tools[i]
	}
	return unwrap(pasted)
}

// ownerNamed returns the owner that a form means. Where headers name owners it takes their values
// too, and then returns only a name that is safe to put in a URL.
func ownerNamed(v *visit, headers []string) (string, error) {
	pasted := v.r.FormValue("owner")
	meant := unwrap(pasted)
	guesses := []string{pasted, meant, strings.ToLower(meant)}
	isName := meant == "" || strings.HasPrefix(meant, "sha256:") || strings.HasPrefix(meant, "mcptasks:")
	hasField := func(name string) bool { return v.r.PostFormValue(name) != "" }
	switch hashes := hashedOwners(v.r, headers, meant); {
	case slices.ContainsFunc(headers, hasField):
		meant, guesses = hashes[0], hashes
	case len(headers) > 0 && !isName:
		meant, guesses = hashes[0], append(guesses, hashes...)
	}
	if guesses = slices.Compact(guesses); len(guesses) == 1 || meant == "" {
		return meant, nil
	}
	for _, guess := range guesses {
		for _, err := range v.tasks.List(v.r.Context(), mcptasks.Filter{Owner: guess}) {
			return guess, err
		}
	}
	return meant, nil
}

// hashedOwners returns the owner of the values that a form has for some headers, and the owner if
// an Authorization is a bearer token without its scheme. A header without a field has the value given.
func hashedOwners(r *http.Request, names []string, value string) (owners []string) {
	for _, scheme := range []string{"", "Bearer "} {
		header := http.Header{}
		for _, name := range names {
			value := cmp.Or(unwrap(r.PostFormValue(name)), value)
			if before, after, ok := strings.Cut(value, ":"); ok && strings.EqualFold(before, name) {
				value = unwrap(after)
			}
			value = cmp.Or(value, "\n")
			if name == "Authorization" { // no request has had a line break
				value = scheme + value
			}
			header.Set(name, value)
		}
		owner, _ := serve.OwnerOfHeaders(names, header) // each has a value
		owners = append(owners, task.OwnerName(owner))
	}
	return owners
}

const day = 24 * time.Hour

var (
	amount = regexp.MustCompile(`(\d{1,4}) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?) ?`)
	age    = regexp.MustCompile(`^(?:` + amount.String() + `){1,3}(?:ago)?$`)
	units  = map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': day}
	// layouts has how much time each stands for.
	layouts = map[string]time.Duration{
		time.RFC3339: time.Second, time.DateTime: time.Second, time.TimeOnly: time.Second,
		"2006-01-02 15:04": time.Minute, "15:04": time.Minute, time.DateOnly: day,
	}
)

// parseTime returns the first and the last second of a time such as "20m ago", "14:05" or
// "2026-01-31 14:05:09 UTC".
func parseTime(typed string) (first, last time.Time, ok bool) {
	now := time.Now().UTC().Truncate(time.Second)
	if typed = unwrap(typed); age.MatchString(strings.ToLower(typed)) {
		for _, part := range amount.FindAllStringSubmatch(strings.ToLower(typed), -1) {
			n, _ := strconv.Atoi(part[1])
			now = now.Add(-time.Duration(n) * units[part[2][0]])
		}
		return now, now, true
	}
	for layout, length := range layouts {
		t, err := time.Parse(layout, strings.TrimSuffix(strings.ToUpper(typed), " UTC"))
		if err != nil {
			continue
		}
		if t.Year() == 0 { // the last time that the clock read so
			if t = now.Truncate(day).Add(t.Sub(t.Truncate(day))); t.After(now) {
				t = t.Add(-day)
			}
		}
		t = t.UTC().Truncate(time.Second)
		return t, t.Add(length - time.Second), true
	}
	return first, last, false
}
