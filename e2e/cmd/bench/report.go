package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// noLimit marks a figure that is reported without a target.
const noLimit = 0

// A report gathers what is shown after the last measure.
type report struct {
	targets [][]string
	panels  []panel
}

func (r *report) target(measure, measured, limit string, met bool) {
	verdict := "**no**"
	if met {
		verdict = "yes"
	}
	r.targets = append(r.targets, []string{measure, measured, limit, verdict})
}

func (r *report) ratioTarget(measure, measured string, ratio, limit float64) {
	if limit == noLimit {
		r.targets = append(r.targets, []string{measure, measured, "", ""})
		return
	}
	r.target(measure, measured, fmt.Sprintf("%.3g", limit), ratio <= limit)
}

func (r *report) pairedTarget(measure string, a, b *entry, limit float64) {
	median, margin := pairedRatio(a, b)
	r.ratioTarget(measure, fmt.Sprintf("%.3f ± %.3f", median, margin), median, limit)
}

func (r *report) meanTarget(measure string, a, b *entry, limit float64) {
	ratio := a.meanCPU() / b.meanCPU()
	r.ratioTarget(measure, fmt.Sprintf("%.2f", ratio), ratio, limit)
}

func (r *report) cpuPanel(title string, entries []*entry) {
	p := panel{title: title, unit: "µs"}
	for _, e := range entries {
		p.bars = append(p.bars, bar{e.name, e.meanCPU()})
	}
	r.panels = append(r.panels, p)
}

func (r *report) printTargets() {
	if len(r.targets) > 0 {
		printTable("Targets", []string{"Measure", "Measured", "At most", "Met"}, r.targets)
	}
}

func printMachine(procs int, scale float64) {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // without it the architecture will do
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	fmt.Printf("%s, %d cores, %s; servers at GOMAXPROCS=%d; scale %g.\n", model, runtime.NumCPU(), runtime.Version(), procs, scale)
	fmt.Println("Requests are 2026-07-28 unless a row says otherwise. CPU is the server's, user and system, for one operation.")
	fmt.Println("A ratio with ± is the median over paired rounds, with its 95% interval; one without is a ratio of means.")
}

func printComparison(title string, rounds, ops int, entries []*entry) error {
	var rows [][]string
	for _, e := range entries {
		resident, err := e.resident()
		if err != nil {
			return err
		}
		median, margin := pairedRatio(e, entries[0])
		rows = append(rows, []string{
			e.name,
			grouped(e.meanCPU()),
			fmt.Sprintf("%.3f ± %.3f", median, margin),
			grouped(float64(len(e.latencies)) / e.elapsed.Seconds()),
			fmt.Sprintf("%.2f", millis(quantile(e.latencies, 0.5))),
			fmt.Sprintf("%.2f", millis(quantile(e.latencies, 0.99))),
			grouped(float64(resident) / (1 << 20)),
		})
	}
	rows[0][2] = "1"
	printTable(fmt.Sprintf("%s (%d rounds of %s, %d at a time)", title, rounds, grouped(float64(ops)), len(entries[0].callers)),
		[]string{"Server", "Mean CPU, µs", "CPU against first row", "Per second", "p50, ms", "p99, ms", "Resident, MiB"}, rows)
	return nil
}

func printTable(title string, header []string, rows [][]string) {
	fmt.Printf("\n### %s\n\n| %s |\n|---|%s\n", title, strings.Join(header, " | "), strings.Repeat("--:|", len(header)-1))
	for _, row := range rows {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
}

// grouped rounds a number that is not negative, and separates its thousands.
func grouped(n float64) string {
	digits := strconv.FormatFloat(n, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
