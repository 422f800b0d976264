package serve

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// A host is what is known of a program that shows tool results to a model.
type host struct {
	// limit is when it gives up on a call, or zero for a caller that we do not know.
	limit time.Duration
}

// knownHosts goes by the first words of a client's name, in lower case and joined by hyphens.
var knownHosts = map[string]host{
	"claude-code":        {5 * time.Minute},
	"codex":              {5 * time.Minute},
	"gemini-cli":         {10 * time.Minute},
	"goose":              {5 * time.Minute},
	"visual-studio-code": {3 * time.Minute},
	"cursor":             {time.Minute},
	"cline":              {time.Minute},
	"opencode":           {time.Minute},
	"zed":                {time.Minute},
}

// silentLimit is when hosts give up on a call that shows no sign of life.
const silentLimit = time.Minute

// hostOf looks a caller up by the name that it gave. Where this process has not seen its
// handshake, there is only the User-Agent header.
func hostOf(name string, header http.Header) host {
	name = strings.ToLower(cmp.Or(name, header.Get("User-Agent")))
	name = strings.NewReplacer(" ", "-", "_", "-", "/", "-").Replace(name) + "-"
	for prefix, known := range knownHosts {
		if strings.HasPrefix(name, prefix+"-") {
			return known
		}
	}
	return host{}
}

func (h host) known() bool { return h.limit > 0 }

// withMargin leaves a tenth of a limit for the reply to be made and to arrive.
func withMargin(limit time.Duration) time.Duration { return limit - limit/10 }
