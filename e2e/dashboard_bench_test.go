package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/dashboard"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/sqlite"
)

var dashboardRetained = flag.Int("dashboard.retained", 1_000_000, "ended tasks in the larger store of BenchmarkDashboard")

// BenchmarkDashboard reports the time of each page beside many ended tasks as a multiple
// of that beside 10,000, taking turns between the two so that noise cancels.
func BenchmarkDashboard(b *testing.B) {
	var databases []string
	for name, open := range map[string]func(*testing.B) mcptasks.Store{
		"memory": func(*testing.B) mcptasks.Store { return mcptasks.NewMemoryStore(1 << 40) },
		"postgres": func(b *testing.B) mcptasks.Store {
			databases = append(databases, newPostgresDatabase(b))
			return openPostgres(b, databases[len(databases)-1])
		},
		"sqlite": func(b *testing.B) mcptasks.Store {
			store, err := sqlite.Open(b.Context(), filepath.Join(b.TempDir(), "tasks.db"))
			require.NoError(b, err)
			b.Cleanup(func() { assert.NoError(b, store.Close()) })
			return store
		},
	} {
		b.Run(name, func(b *testing.B) {
			sides := [2]http.Handler{dashboardOver(b, open(b), 10_000)}
			early := time.Now().UTC().Add(2 * time.Second).Format(time.DateTime)
			sides[1] = dashboardOver(b, open(b), *dashboardRetained)
			for ; len(databases) > 0; databases = databases[1:] { // as autovacuum would have, had the tasks come over a day
				_, err := connectPostgres(b, databases[0]).Exec(b.Context(), "VACUUM")
				require.NoError(b, err)
			}
			for _, page := range []struct {
				name, link string
				rows       int
			}{
				{"list", "list", 50},
				{"oldest", "list?order=oldest&tool=tool0", 50},
				{"failures", "list?stage=failures&owner=ann", 50},
				{"none", "list?stage=unfinished&owner=bo&tool=tool1", 0},
				{"until", "list?owner=ann&until=" + url.QueryEscape(early), 50},
				{"short ID", "task?id=00000007", 0},
				{"overview", "", 0},
			} {
				b.Run(page.name, func(b *testing.B) {
					var spent [2]time.Duration
					for b.Loop() {
						for i, side := range sides {
							w, began := httptest.NewRecorder(), time.Now()
							side.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+page.link, nil))
							spent[i] += time.Since(began)
							require.Equal(b, http.StatusOK, w.Code)
							require.Equal(b, page.rows, strings.Count(w.Body.String(), `<tr id="task-`))
						}
					}
					b.ReportMetric(float64(spent[0].Nanoseconds())/float64(b.N), "ns/op")
					b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "ratio")
				})
			}
		})
	}
}

// dashboardOver fills a store with n ended tasks. Whatever n is, only the first 500 have
// failed, so that a page that scanned for them would show it.
func dashboardOver(b *testing.B, store mcptasks.Store, n int) http.Handler {
	const writers = 500
	began := time.Now()
	var writing sync.WaitGroup
	for first := range writers {
		writing.Go(func() {
			for i := first; i < n && !b.Failed(); i += writers {
				rec := driver.Record{
					ID: fmt.Sprintf("%08x", i) + uuid.NewString()[8:], Owner: []string{"user:ann", "user:bo"}[i%2], Tool: fmt.Sprint("tool", i%3),
					Phase: driver.PhaseOpen, Stage: driver.StageOpen, Status: mcp.TaskStatusWorking, Retention: 24 * time.Hour,
					CreatedAt: began, UpdatedAt: began,
				}
				_, err := store.Create(b.Context(), rec, nil, driver.Quota{Total: n, PerOwner: n})
				assert.NoError(b, err)
				_, err = store.Update(b.Context(), "", rec.ID, func(e *driver.Edit) error {
					r := &e.Record
					r.Phase, r.Stage, r.Status, r.Outcome = driver.PhaseEnded, driver.StageSucceeded, mcp.TaskStatusCompleted, []byte("{}")
					if r.UpdatedAt, r.ExpiresAt = e.Now, e.Now.Add(r.Retention); i < writers {
						r.Stage, r.Status = driver.StageFailed, mcp.TaskStatusFailed
					}
					return nil
				})
				assert.NoError(b, err)
			}
		})
	}
	writing.Wait()
	_, err := store.Purge(b.Context(), 1) // as a server does every few seconds; PostgreSQL sums its counts then
	require.NoError(b, err)
	tasks := mcptasks.New(mcptasks.WithStore(store))
	b.Cleanup(func() { tasks.Shutdown(b.Context()) })
	return dashboard.New(tasks, func(*http.Request) dashboard.Access { return dashboard.Access{View: true, Values: true} })
}
