package e2e

import (
	"testing"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

func TestConformance(t *testing.T) {
	for name, flags := range map[string][]string{"default": nil, "direct": {"-direct"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Conformance(t, harness.Fixture(t, flags...).URL)
		})
	}
}
