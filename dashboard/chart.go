package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks"
)

// A period is how far back the chart looks, and how much of that one column holds.
type period struct {
	Name         string
	length, step time.Duration
}

var periods = []period{
	{"15m", 15 * time.Minute, time.Minute},
	{"1h", time.Hour, time.Minute},
	{"6h", 6 * time.Hour, 5 * time.Minute},
	{"24h", 24 * time.Hour, 30 * time.Minute},
}

// periodNamed returns that of an hour if there is none of that name.
func periodNamed(name string) (_ period, ok bool) {
	if i := slices.IndexFunc(periods, func(p period) bool { return p.Name == name }); i >= 0 {
		return periods[i], true
	}
	return periods[1], false
}

// start is where the first column begins, so that the last holds now.
func (p period) start() time.Time { return time.Now().UTC().Truncate(p.step).Add(p.step - p.length) }

// A chart shows how tasks ended over a period, in stacked columns.
type chart struct {
	Period  string
	Periods []period
	// Totals is the legend. Top is the number of tasks at the chart's upper edge.
	Totals  tally
	Top     int
	Step    string
	Columns []column
	// From and Middle label the time axis.
	From, Middle string
}

type column struct {
	X, Width, Title string
	Blocks          []block
}

type block struct{ Stage, Y, Height string }

func newChart(p period, from time.Time, endings []mcptasks.Count) chart {
	c := chart{
		Period: p.Name, Periods: periods, Totals: tally{}, Step: span(p.step),
		From: from.Format("15:04 UTC"), Middle: from.Add(p.length / 2).Format("15:04"),
	}
	tallies := make([]tally, p.length/p.step)
	for i := range tallies {
		tallies[i] = tally{}
	}
	for _, e := range endings {
		t := tallies[min(max(int(e.Minute.Sub(from)/p.step), 0), len(tallies)-1)] // the store's clock may differ
		t[e.Stage] += e.Tasks
		c.Totals[e.Stage] += e.Tasks
		c.Top = max(c.Top, roundUp(t.Sum("ended")))
	}
	width := 1 / float64(len(tallies))
	for i, t := range tallies {
		col := column{X: percent((float64(i) + 0.12) * width), Width: percent(0.76 * width), Title: from.Add(time.Duration(i) * p.step).Format("15:04 UTC")}
		y := 1.0
		for _, s := range t.In("ended") {
			if s.Tasks > 0 {
				height := float64(s.Tasks) / float64(c.Top)
				y -= height
				col.Blocks = append(col.Blocks, block{s.Name, percent(y), percent(height)})
				col.Title += fmt.Sprintf("\n%s: %s", s.Label, number(s.Tasks))
			}
		}
		c.Columns = append(c.Columns, col)
	}
	return c
}

// Half is the number of tasks at the chart's middle line.
func (c chart) Half() int { return c.Top / 2 }

// roundUp returns a round number that is even, and at least n.
func roundUp(n int) int {
	unit := 2
	for power := 10; 3*power < n; power *= 10 {
		unit = power
	}
	return (n + unit - 1) / unit * unit
}
