package forecast

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
)

// This file draws the jobs as a graph of text, much as `git log --graph` draws commits. Each job has a row. From the
// job's mark, a vertical line runs down a column until it has reached the last job that needs it.

// row is a job, or all instances of a matrix, in the graph.
type row struct {
	name      string
	forecasts []engine.Forecast
	needs     []*row
	// pendingDependants counts the rows that need this row, and are not yet laid out.
	pendingDependants int
	// linesAbove holds the vertical lines between the previous row and this one.
	linesAbove string
	// cells holds the row's mark, and the lines that cross the row or join the mark.
	cells string
}

// columns holds, for each column of the graph, the row whose vertical line runs down it. A free column holds nil.
type columns []*row

// PrintGraph prints the jobs from top to bottom, with a line from each need.
func (r Run) PrintGraph(out screen.Screen) {
	rows := r.rows()
	var inUse columns
	var names []string
	graphWidth := 0
	for _, current := range rows {
		inUse = current.layOut(inUse, current.mark(out))
		names = append(names, current.name)
		graphWidth = max(graphWidth, ansi.StringWidth(current.cells))
	}

	nameWidth := screen.NameWidth(names)
	for _, current := range rows {
		if current.linesAbove != "" {
			out.Printf("%s\n", strings.TrimRight(current.linesAbove, " "))
		}
		name := out.Paint(screen.Bold, screen.Pad(current.name, nameWidth))
		line := fmt.Sprintf("%s %s  %s", screen.Pad(current.cells, graphWidth), name, current.describe())
		// A wrapped line would interrupt the vertical lines.
		if out.IsTerminal() {
			line = ansi.Truncate(line, out.WrapWidth(), "…")
		}
		out.Printf("%s\n", line)
	}
}

// rows returns a row for each job or matrix, linked to the rows that it needs.
func (r Run) rows() []*row {
	var rows []*row
	rowOfJob := make([]*row, len(r.Jobs))
	for i, j := range r.Jobs {
		// The instances of a matrix follow one another.
		if i > 0 && r.Jobs[i-1].Group == j.Group {
			rowOfJob[i] = rowOfJob[i-1]
			rowOfJob[i].name = j.Group + "[…]"
		} else {
			rowOfJob[i] = &row{name: j.Name}
			rows = append(rows, rowOfJob[i])
		}
		rowOfJob[i].forecasts = append(rowOfJob[i].forecasts, r.Forecasts[i])
	}

	for _, e := range r.edges() {
		need := rowOfJob[e.from]
		dependant := rowOfJob[e.to]
		if need != dependant && !slices.Contains(dependant.needs, need) {
			dependant.needs = append(dependant.needs, need)
			need.pendingDependants++
		}
	}
	return rows
}

// mark returns the symbol of the decision that means the most work among the row's jobs.
func (r *row) mark(out screen.Screen) string {
	for _, look := range appearances {
		for _, forecast := range r.forecasts {
			if forecast.Decision == look.decision {
				return markOf(out, look.decision)
			}
		}
	}
	return ""
}

// describe returns the text behind the row's name: a tally for a matrix, and the decision with its reason for a job.
func (r *row) describe() string {
	if len(r.forecasts) > 1 {
		return tally(r.forecasts)
	}
	forecast := r.forecasts[0]
	if forecast.Decision == engine.Depends || len(forecast.Why) == 0 {
		return describe(forecast)
	}
	return describe(forecast) + ": " + screen.FirstAndMore(forecast.Why)
}

// layOut gives the row a column, and joins it to the columns of its needs. It takes the columns as they are above the
// row, and returns them as they are below it.
func (r *row) layOut(inUse columns, mark string) columns {
	r.linesAbove = inUse.verticalLines()
	for _, need := range r.needs {
		need.pendingDependants--
	}

	own := inUse.choose()
	if own == len(inUse) {
		inUse = append(inUse, nil)
	}
	r.cells = r.drawCells(inUse, own, mark)

	inUse[own] = r
	return inUse.withoutEndedLines()
}

// drawCells returns the row's mark in the column own, with a horizontal line that joins it to the row's needs.
func (r *row) drawCells(inUse columns, own int, mark string) string {
	left := own
	right := own
	for i, source := range inUse {
		if slices.Contains(r.needs, source) {
			left = min(left, i)
			right = max(right, i)
		}
	}

	var cells strings.Builder
	for i, source := range inUse {
		background := " "
		if left <= i && i < right {
			background = "─"
		}
		switch {
		case i == own:
			cells.WriteString(mark)
		case slices.Contains(r.needs, source):
			cells.WriteString(junction(i == left, i == right, source.pendingDependants > 0))
		case source != nil:
			cells.WriteString("│")
		default:
			cells.WriteString(background)
		}
		cells.WriteString(background)
	}
	return cells.String()
}

// junction returns the character in which a need's vertical line meets a row's horizontal line.
func junction(atLeftEnd, atRightEnd, continuesDown bool) string {
	switch {
	case atLeftEnd && continuesDown:
		return "├"
	case atLeftEnd:
		return "╰"
	case atRightEnd && continuesDown:
		return "┤"
	case atRightEnd:
		return "╯"
	case continuesDown:
		return "┼"
	default:
		return "┴"
	}
}

func (c columns) verticalLines() string {
	var lines strings.Builder
	for _, source := range c {
		if source == nil {
			lines.WriteString("  ")
		} else {
			lines.WriteString("│ ")
		}
	}
	return lines.String()
}

// choose returns the column for the next row: the first whose line ends at that row, or else the first free column,
// or else the index of a new column at the right.
func (c columns) choose() int {
	for i, source := range c {
		if source != nil && source.pendingDependants == 0 {
			return i
		}
	}
	if free := slices.Index(c, nil); free >= 0 {
		return free
	}
	return len(c)
}

// withoutEndedLines frees each column whose row has no more dependants, and drops the free columns at the right.
func (c columns) withoutEndedLines() columns {
	used := 0
	for i, source := range c {
		if source == nil || source.pendingDependants == 0 {
			c[i] = nil
		} else {
			used = i + 1
		}
	}
	return c[:used]
}
