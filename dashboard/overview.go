package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcptasks/mcptasks"
)

// The overview lists so many of the oldest unfinished tasks, and so many tools unless it is asked for all.
const oldestShown, toolsShown = 5, 20

type overviewPage struct {
	// Kept counts the tasks of every tool that are in the store.
	Kept  tally
	Chart chart
	// Tools has those with the most failures first, and MoreTools counts the rest.
	Tools     []*toolRow
	MoreTools int
	Oldest    []row
}

// A toolRow counts a tool's tasks that are in the store, and those that ended in the chart's period.
type toolRow struct {
	Name          string
	Kept, Endings tally
}

// A tally counts tasks by stage.
type tally map[mcptasks.Stage]int

type stageCount struct {
	stage
	Tasks int
}

// In returns the count of each stage of a group.
func (t tally) In(group string) (counts []stageCount) {
	for _, s := range groups[group] {
		counts = append(counts, stageCount{s, t[mcptasks.Stage(s.Name)]})
	}
	return counts
}

// Sum returns the count of a whole group.
func (t tally) Sum(group string) (n int) {
	for _, s := range groups[group] {
		n += t[mcptasks.Stage(s.Name)]
	}
	return n
}

func showOverview(v *visit) error {
	p, _ := periodNamed(v.query.Get("period"))
	from := p.start()
	counts, err := v.tasks.Counts(v.r.Context())
	if err != nil {
		return err
	}
	endings, err := v.tasks.Endings(v.r.Context(), from)
	if err != nil {
		return err
	}
	page := overviewPage{Kept: tally{}, Chart: newChart(p, from, endings), Tools: toolRows(counts, endings)}
	if len(page.Tools) > toolsShown && v.query.Get("tools") != "all" {
		page.Tools, page.MoreTools = page.Tools[:toolsShown], len(page.Tools)-toolsShown
	}
	for _, c := range counts {
		page.Kept[c.Stage] += c.Tasks
	}
	occupied := slices.DeleteFunc(slices.Clone(unfinished), func(s stage) bool { return page.Kept[mcptasks.Stage(s.Name)] == 0 })
	oldest, err := first(oldestShown, merged(v, mcptasks.Filter{}, occupied))
	if err != nil {
		return err
	}
	page.Oldest = rows(v, oldest)
	v.showLive("overview", "Overview", page)
	return nil
}

func toolRows(counts, endings []mcptasks.Count) []*toolRow {
	byName := map[string]*toolRow{}
	of := func(name string) *toolRow {
		if byName[name] == nil {
			byName[name] = &toolRow{name, tally{}, tally{}}
		}
		return byName[name]
	}
	for _, c := range counts {
		of(c.Tool).Kept[c.Stage] += c.Tasks
	}
	for _, e := range endings {
		of(e.Tool).Endings[e.Stage] += e.Tasks
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *toolRow) int {
		return cmp.Or(b.Endings.Sum("failures")-a.Endings.Sum("failures"), cmp.Compare(a.Name, b.Name))
	})
}
