package serve

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// hostLimits holds when each known host gives up on a call. A host is a program that shows tool results to a
// model, and goes by the first words of its name, in lower case and joined by hyphens.
var hostLimits = map[string]time.Duration{
	"claude-code":        5 * time.Minute,
	"codex":              5 * time.Minute,
	"gemini-cli":         10 * time.Minute,
	"goose":              5 * time.Minute,
	"visual-studio-code": 3 * time.Minute,
	"cursor":             time.Minute,
	"cline":              time.Minute,
	"opencode":           time.Minute,
	"zed":                time.Minute,
}

// silentLimit is when hosts give up on a call that shows no sign of life.
const silentLimit = time.Minute

// hostLimit looks a caller up by the name that it gave, and returns 0 unless it is a known host. Where
// this process has not seen its handshake, there is only the User-Agent header.
func hostLimit(name string, header http.Header) time.Duration {
	name = strings.ToLower(cmp.Or(name, header.Get("User-Agent")))
	name = strings.NewReplacer(" ", "-", "_", "-", "/", "-").Replace(name) + "-"
	for prefix, limit := range hostLimits {
		if strings.HasPrefix(name, prefix+"-") {
			return limit
		}
	}
	return 0
}

func isKnownHost(name string, header http.Header) bool { return hostLimit(name, header) > 0 }

// withMargin leaves a tenth of a limit for the reply to be made and to arrive.
func withMargin(limit time.Duration) time.Duration { return limit - limit/10 }
