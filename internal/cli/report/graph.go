package report

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/ingot-ci/ingot/engine"
)

// edges calls visit with the index of each need and of its job.
func (o Outlook) edges(visit func(need, job int)) {
	indexes := map[string]int{}
	for i, j := range o.Jobs {
		indexes[j.Name] = i
		for _, need := range j.Needs {
			visit(indexes[need.Job], i)
		}
	}
}

// WriteDOT draws the jobs for Graphviz.
func (o Outlook) WriteDOT(w io.Writer) error {
	out := bufio.NewWriter(w)
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace
	_, _ = fmt.Fprintln(out, "digraph pipeline {\n  rankdir=LR\n  node [shape=box, style=\"rounded,filled\"]")
	for i, forecast := range o.Forecasts {
		for _, f := range fates {
			if f.Decision == forecast.Decision {
				_, _ = fmt.Fprintf(out, "  job%d [label=\"%s\\n%s\", fillcolor=%q]\n", i, escape(forecast.Name),
					f.words, f.fill)
			}
		}
	}
	o.edges(func(need, job int) { _, _ = fmt.Fprintf(out, "  job%d -> job%d\n", need, job) })
	_, _ = fmt.Fprintln(out, "}")
	return out.Flush()
}

// mermaidSpecial is what Mermaid could take for HTML, Markdown or the end of a label.
var mermaidSpecial = regexp.MustCompile(`[^\pL\pN .,\[\]/=-]`)

// WriteMermaid draws the jobs as a flowchart.
func (o Outlook) WriteMermaid(w io.Writer) error {
	out := bufio.NewWriter(w)
	_, _ = fmt.Fprintln(out, "flowchart LR")
	for i, forecast := range o.Forecasts {
		label := mermaidSpecial.ReplaceAllStringFunc(forecast.Name,
			func(char string) string { return fmt.Sprintf("#%d;", []rune(char)[0]) })
		for _, f := range fates {
			if f.Decision == forecast.Decision {
				_, _ = fmt.Fprintf(out, "  job%d[\"%s<br>%s\"]:::%s\n", i, label, f.words, f.Decision)
			}
		}
	}
	o.edges(func(need, job int) { _, _ = fmt.Fprintf(out, "  job%d --> job%d\n", need, job) })
	for _, f := range fates {
		_, _ = fmt.Fprintf(out, "  classDef %s fill:%s,color:#000\n", f.Decision, f.fill)
	}
	return out.Flush()
}

// row is a job, or all instances of a matrix, in the terminal's graph.
type row struct {
	name       string
	forecasts  []engine.Forecast
	needs      []*row
	dependants int
	// above and cells are the lines that lead into the row, and those in it.
	above, cells string
}

func (o Outlook) rows() (rows []*row) {
	byJob := make([]*row, len(o.Jobs))
	for i, j := range o.Jobs {
		if i == 0 || o.Jobs[i-1].Group != j.Group {
			rows = append(rows, &row{name: j.Name})
		} else {
			rows[len(rows)-1].name = j.Group + "[…]"
		}
		byJob[i] = rows[len(rows)-1]
		byJob[i].forecasts = append(byJob[i].forecasts, o.Forecasts[i])
	}
	o.edges(func(need, job int) {
		if from, to := byJob[need], byJob[job]; from != to && !slices.Contains(to.needs, from) {
			to.needs = append(to.needs, from)
			from.dependants = from.dependants + 1
		}
	})
	return rows
}

// route gives a row a lane, joins it to the lanes of its needs, and returns the lanes below it.
func (r *row) route(lanes []*row, mark string) []*row {
	for _, lane := range lanes {
		if lane == nil {
			r.above += "  "
		} else {
			r.above += "│ "
		}
	}
	for _, need := range r.needs {
		need.dependants--
	}
	own := slices.IndexFunc(lanes, func(lane *row) bool { return lane != nil && lane.dependants == 0 })
	if own < 0 {
		own = slices.Index(lanes, nil)
		if own < 0 {
			own = len(lanes)
			lanes = append(lanes, nil)
		}
	}
	left := own
	right := own
	for i, lane := range lanes {
		if slices.Contains(r.needs, lane) {
			left = min(left, i)
			right = max(right, i)
		}
	}
	for i, lane := range lanes {
		cell := " "
		gap := " "
		if left <= i && i < right {
			cell = "─"
			gap = "─"
		}
		switch {
		case i == own:
			cell = mark
		case slices.Contains(r.needs, lane):
			joints := []string{"├", "┼", "┤"}
			if lane.dependants == 0 {
				joints = []string{"╰", "┴", "╯"}
				lanes[i] = nil
			}
			cell = joints[min(i-left, 1)+1-min(right-i, 1)]
		case lane != nil:
			cell = "│"
		}
		r.cells += cell + gap
	}
	lanes[own] = nil
	if r.dependants > 0 {
		lanes[own] = r
	}
	for len(lanes) > 0 && lanes[len(lanes)-1] == nil {
		lanes = lanes[:len(lanes)-1]
	}
	return lanes
}

// Graph draws the jobs from top to bottom, with a line from each need.
func (s Screen) Graph(outlook Outlook) {
	rows := outlook.rows()
	var lanes []*row
	var names []string
	width := 0
	for _, r := range rows {
		// The first fate of a tally is the one with the most work.
		mark := ""
		for _, f := range slices.Backward(fates) {
			if slices.ContainsFunc(r.forecasts,
				func(forecast engine.Forecast) bool { return forecast.Decision == f.Decision }) {
				mark = s.fateMark(f.Decision)
			}
		}
		lanes = r.route(lanes, mark)
		names = append(names, r.name)
		width = max(width, ansi.StringWidth(r.cells))
	}
	for _, r := range rows {
		words := tallyFates(r.forecasts)
		if first := r.forecasts[0]; len(r.forecasts) == 1 {
			words = fateWords(first)
			if first.Decision != engine.Depends && len(first.Why) > 0 {
				words += ": " + brief(first.Why)
			}
		}
		if r.above != "" {
			s.printf("%s\n", strings.TrimRight(r.above, " "))
		}
		line := fmt.Sprintf("%s %s  %s", pad(r.cells, width), s.paint(bold, pad(r.name, nameWidth(names))), words)
		// A wrapped line would break the lanes.
		if columns, _ := s.size(); s.IsTerminal() {
			line = ansi.Truncate(line, columns, "…")
		}
		s.printf("%s\n", line)
	}
}
