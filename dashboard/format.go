package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxValueBytes is how much of one value a page shows.
const maxValueBytes = 16 << 10

func number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0 && n > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// counted writes a number of things, such as "1 task" or "2 tasks".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// sentence gives a capital and a full stop to words of the manager's, which begin in ASCII.
func sentence(words string) string {
	cut := min(len(words), 1)
	return strings.ToUpper(words[:cut]) + words[cut:] + "."
}

func quoted(names []string) (quoted []string) {
	for _, name := range names {
		quoted = append(quoted, strconv.Quote(name))
	}
	return quoted
}

var hashedOwner = regexp.MustCompile(`^((?:sha256|mcptasks:\w+):[0-9a-f]{12})[0-9a-f]{52}$`)

// shortOwner leaves out most of an owner that is a hash, which nobody reads to its end.
func shortOwner(name string) string { return hashedOwner.ReplaceAllString(name, "$1…") }

// clock writes a time in UTC, as a task's reason does.
func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func ago(t time.Time) string {
	if since := time.Since(t); since >= time.Second {
		return span(since.Truncate(time.Second)) + " ago"
	}
	return "just now"
}

// span writes a duration in at most two units.
func span(d time.Duration) string {
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d%s %d%s", d/large, largeName, d%large/small, smallName), " 0"+smallName)
	}
	switch {
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return two(time.Minute, "m", time.Second, "s")
	case d < day:
		return two(time.Hour, "h", time.Minute, "m")
	}
	return two(day, "d", time.Hour, "h")
}

// percent writes a fraction as an SVG length. The content security policy allows no
// style attribute, so whatever has a computed size is drawn in SVG.
func percent(fraction float64) string {
	return strconv.FormatFloat(100*min(max(fraction, 0), 1), 'f', 2, 64) + "%"
}

// pretty writes a value as JSON for reading, within maxValueBytes.
func pretty(value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the template does that
	if err := encoder.Encode(value); err != nil {
		return err.Error()
	}
	// Only a small value is indented, since deep nesting squares the size.
	var indented bytes.Buffer
	if text.Len() <= maxValueBytes/4 && json.Indent(&indented, text.Bytes(), "", "  ") == nil && indented.Len() <= maxValueBytes {
		text = indented
	}
	if text.Len() > maxValueBytes {
		return fmt.Sprintf("%s… (%s bytes in all)", bytes.ToValidUTF8(text.Bytes()[:maxValueBytes], nil), number(text.Len()-1))
	}
	return strings.TrimSpace(text.String())
}
