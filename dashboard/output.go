package dashboard

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// An output is the end of what a task has printed.
type output struct {
	Text string
	// Cut is set if there was more before it.
	Cut, Unreadable bool
	Total           int
}

// escapes matches what tells a terminal to change colour or to move its cursor.
var escapes = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")

// lastOutput returns nil if the task has printed nothing.
func lastOutput(v *visit, id string) *output {
	part, err := v.tasks.ReadOutput(v.r.Context(), id, -maxValueBytes)
	if err == nil && part.Total == 0 {
		return nil
	}
	if _, lines, _ := strings.Cut(part.Text, "\n"); part.Start > 0 && len(lines) > len(part.Text)/2 {
		part.Text = lines
	}
	return &output{Text: escapes.ReplaceAllString(part.Text, ""), Cut: part.Start > 0, Unreadable: err != nil, Total: int(part.Total)}
}

// showOutput sends as plain text all that is kept of what a task has printed so far.
func showOutput(v *visit) error {
	if !v.access.Values {
		return &notice{status: http.StatusForbidden, Title: "The output is hidden", Advice: "Your access does not include values."}
	}
	ctx, id := v.r.Context(), v.query.Get("id")
	part, err := v.tasks.ReadOutput(ctx, id, 0)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	for end := part.Total; err == nil; part, err = v.tasks.ReadOutput(ctx, id, part.Next) {
		if part.Dropped > 0 {
			fmt.Fprintf(v.w, "[%s bytes are no longer kept]\n", number(int(part.Dropped)))
		}
		if _, err := io.WriteString(v.w, part.Text); err != nil || part.Next >= end || part.Text == "" {
			return nil
		}
	}
	fmt.Fprint(v.w, "\n[the rest cannot be read]\n")
	return nil
}
