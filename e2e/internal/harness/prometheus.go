package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Prometheus is a real one, which sends its alerts to the test in place of an Alertmanager.
type Prometheus struct {
	t     testing.TB
	mu    sync.Mutex
	fired []string
}

// NewPrometheus starts one that scrapes an address every second, and has an alert for each
// of some expressions, by name. Without one on PATH the test is skipped, or failed when CI=true. See Slow.
func NewPrometheus(t testing.TB, target string, alerts map[string]string) *Prometheus {
	t.Helper()
	Slow(t)
	program, err := exec.LookPath("prometheus")
	if err != nil {
		missing(t, "needs prometheus on PATH")
	}
	p := &Prometheus{t: t}
	receiver := httptest.NewServer(http.HandlerFunc(p.receive))
	t.Cleanup(receiver.Close)

	dir, rules := t.TempDir(), "groups:\n- name: test\n  rules:\n"
	for name, expression := range alerts {
		rules += fmt.Sprintf("  - {alert: %q, expr: %q}\n", name, expression)
	}
	config := fmt.Sprintf(`global: {scrape_interval: 1s, evaluation_interval: 250ms}
rule_files: [rules.yml]
scrape_configs: [{job_name: test, static_configs: [{targets: [%q]}]}]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
`, target, receiver.Listener.Addr().String())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(rules), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))

	var log bytes.Buffer
	cmd := exec.Command(program, "--web.listen-address=127.0.0.1:0", "--rules.alert.resend-delay=1s")
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, &log, dieWithParent()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if t.Failed() {
			t.Logf("the log of Prometheus:\n%s", &log)
		}
	})
	return p
}

func (p *Prometheus) receive(w http.ResponseWriter, r *http.Request) {
	var alerts []struct{ Labels struct{ Alertname string } }
	if err := json.NewDecoder(r.Body).Decode(&alerts); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, alert := range alerts {
		if !slices.Contains(p.fired, alert.Labels.Alertname) {
			p.fired = append(p.fired, alert.Labels.Alertname)
		}
	}
}

// Await waits for an alert, and returns all that have fired so far, in order.
func (p *Prometheus) Await(name string) (fired []string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !slices.Contains(fired, name); time.Sleep(50 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "the alert %q never fired, only %q", name, fired)
		p.mu.Lock()
		fired = slices.Clone(p.fired)
		p.mu.Unlock()
	}
	return fired
}
