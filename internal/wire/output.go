package wire

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"strconv"
)

// A task's output is a resource, since no protocol has a method for it.
const (
	OutputScheme   = "mcptasks:"
	OutputTemplate = OutputScheme + "//tasks/{taskId}/output{?from}"
	// OutputMetaKey is where its contents have an [OutputMeta].
	OutputMetaKey = "io.github.mcptasks.mcptasks/output"
)

// OutputMeta has the fields of mcptasks.OutputPart but the text.
type OutputMeta struct {
	Start   int64 `json:"start"`
	Next    int64 `json:"next"`
	Total   int64 `json:"total"`
	Dropped int64 `json:"dropped"`
	Ended   bool  `json:"ended"`
}

// OutputURI names a task's output from a position.
func OutputURI(id string, from int64) string {
	return fmt.Sprintf("%s//tasks/%s/output?from=%d", OutputScheme, url.PathEscape(id), from)
}

// ParseOutputURI reads one that matches [OutputTemplate].
func ParseOutputURI(uri string) (id string, from int64, err error) {
	parsed, err := url.Parse(uri)
	if err == nil {
		id = path.Base(path.Dir(parsed.Path))
		from, err = strconv.ParseInt(cmp.Or(parsed.Query().Get("from"), "0"), 10, 64)
	}
	if err != nil || from < 0 {
		return "", 0, InvalidParams("from must be a whole number that is not negative")
	}
	return id, from, nil
}
