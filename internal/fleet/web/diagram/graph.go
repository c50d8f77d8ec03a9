// Package diagram lays out the two drawings on the page of a run: the graph of its jobs, and their timeline.
package diagram

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// The grid of the graph, in pixels. The stylesheet has the same sizes.
const (
	boxWidth   = 184
	columnGap  = 48
	columnStep = boxWidth + columnGap
	boxHeight  = 52
	rowGap     = 12
	rowStep    = boxHeight + rowGap
)

// maxRows is how many boxes a column has room for.
const maxRows = 8

// Box is a node of the graph: one job, or the overflow box that stands for the jobs that its column has no room for.
type Box struct {
	api.JobState
	// Critical is true for a job on the critical path.
	Critical bool
	// Hidden counts the jobs behind an overflow box. It is 0 for the box of one job.
	Hidden      int
	column, row int
}

// Edge is a line from a job to a job that needs it.
type Edge struct {
	// Path is the line in the syntax of an SVG path.
	Path     string
	Critical bool
}

// Graph is the drawing of a run's jobs. Each job is one column to the right of the last of its needs.
type Graph struct {
	// Columns lists the boxes of each column from the top. A short column is centred, with nil for each row above it.
	Columns       [][]*Box
	Edges         []Edge
	Width, Height int
}

// displayRank orders jobs for when not all of them can be shown. Jobs of a lower rank are shown first.
func displayRank(state api.JobState, isCritical bool) int {
	switch {
	case state.Status == job.Failed || state.Status == job.Lost || state.AwaitsApproval():
		return 0
	case isCritical:
		return 1
	case state.Status == api.Running:
		return 2
	case state.Status == api.Waiting:
		return 3
	default:
		return 4
	}
}

// jobsToShow selects up to limit jobs by their displayRank, and returns them in their original order.
func jobsToShow(jobs []api.JobState, critical map[string]bool, limit int) []api.JobState {
	if len(jobs) <= limit {
		return jobs
	}
	ranked := slices.SortedStableFunc(slices.Values(jobs), func(a, b api.JobState) int {
		return displayRank(a, critical[a.Name]) - displayRank(b, critical[b.Name])
	})
	shown := namesOf(ranked[:limit])
	return slices.DeleteFunc(slices.Clone(jobs), func(state api.JobState) bool { return !shown[state.Name] })
}

// NewGraph lays out a run's jobs. Each job must come after its needs in the list.
func NewGraph(jobs, criticalPath []api.JobState) Graph {
	columns := groupIntoColumns(jobs)
	rows := 0
	for _, columnJobs := range columns {
		rows = max(rows, min(len(columnJobs), maxRows))
	}
	drawing := Graph{Width: len(columns)*columnStep - columnGap, Height: rows * rowStep}

	critical := namesOf(criticalPath)
	boxOf := map[string]*Box{}
	for column, columnJobs := range columns {
		boxes := newColumn(columnJobs, column, critical, boxOf)
		emptyRows := (rows - len(boxes)) / 2
		for i, placed := range boxes {
			placed.column = column
			placed.row = emptyRows + i
		}
		drawing.Columns = append(drawing.Columns, append(make([]*Box, emptyRows), boxes...))
	}
	drawing.Edges = connectBoxes(jobs, criticalPath, boxOf)
	return drawing
}

// groupIntoColumns puts each job into the column after the last of its needs.
func groupIntoColumns(jobs []api.JobState) [][]api.JobState {
	var columns [][]api.JobState
	columnAfter := map[string]int{}
	for _, state := range jobs {
		column := 0
		for _, need := range state.Needs {
			column = max(column, columnAfter[need])
		}
		columnAfter[state.Name] = column + 1
		if column == len(columns) {
			columns = append(columns, nil)
		}
		columns[column] = append(columns[column], state)
	}
	return columns
}

// newColumn returns the boxes of one column from the top, and records the box of each of its jobs in boxOf.
func newColumn(jobs []api.JobState, column int, critical map[string]bool, boxOf map[string]*Box) []*Box {
	shown := jobs
	if len(jobs) > maxRows {
		shown = jobsToShow(jobs, critical, maxRows-1)
	}
	var boxes []*Box
	preferredRow := map[string]float64{}
	for _, state := range shown {
		boxes = append(boxes, &Box{JobState: state, Critical: critical[state.Name]})
		preferredRow[state.Name] = meanRow(state.Needs, column-1, boxOf)
	}
	// A job goes near its needs, so that few edges cross.
	slices.SortStableFunc(boxes, func(a, b *Box) int { return cmp.Compare(preferredRow[a.Name], preferredRow[b.Name]) })

	if len(shown) < len(jobs) {
		overflow := &Box{Hidden: len(jobs) - len(shown)}
		boxes = append(boxes, overflow)
		// The loop below then corrects the entries of the jobs that are shown.
		for _, state := range jobs {
			boxOf[state.Name] = overflow
		}
	}
	for _, own := range boxes[:len(shown)] {
		boxOf[own.Name] = own
	}
	return boxes
}

// meanRow returns the mean row of those named jobs that are in a column, or 0 if none is.
func meanRow(names []string, column int, boxOf map[string]*Box) float64 {
	inColumn := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return boxOf[name] == nil || boxOf[name].column != column
	})
	mean := 0.0
	for _, name := range inColumn {
		mean += float64(boxOf[name].row) / float64(len(inColumn))
	}
	return mean
}

func namesOf(jobs []api.JobState) map[string]bool {
	names := map[string]bool{}
	for _, state := range jobs {
		names[state.Name] = true
	}
	return names
}

// connectBoxes returns the edges of the graph. The critical edges come last, so that they are drawn on top.
func connectBoxes(jobs, criticalPath []api.JobState, boxOf map[string]*Box) []Edge {
	needs := map[*Box]map[*Box]bool{}
	for _, state := range jobs {
		to := boxOf[state.Name]
		if needs[to] == nil {
			needs[to] = map[*Box]bool{}
		}
		for _, need := range state.Needs {
			if from := boxOf[need]; from != nil {
				needs[to][from] = true
			}
		}
	}

	// isCritical has an entry for the path of each edge.
	isCritical := map[string]bool{}
	for to := range needs {
		for from := range directNeeds(to, needs) {
			isCritical[edgePath(from, to)] = false
		}
	}
	for i := 1; i < len(criticalPath); i++ {
		from := boxOf[criticalPath[i-1].Name]
		to := boxOf[criticalPath[i].Name]
		isCritical[edgePath(from, to)] = true
	}

	var ordinary, critical []Edge
	for _, path := range slices.Sorted(maps.Keys(isCritical)) {
		if isCritical[path] {
			critical = append(critical, Edge{Path: path, Critical: true})
		} else {
			ordinary = append(ordinary, Edge{Path: path})
		}
	}
	return append(ordinary, critical...)
}

// directNeeds returns the needs of a box, without those that another of its needs has too. An overflow box implies
// no needs, as the jobs behind it may have different ones.
func directNeeds(to *Box, needs map[*Box]map[*Box]bool) map[*Box]bool {
	direct := maps.Clone(needs[to])
	for from := range needs[to] {
		if from.Hidden > 0 || to.Hidden > 0 {
			continue
		}
		for implied := range needs[from] {
			delete(direct, implied)
		}
	}
	return direct
}

// edgePath returns the SVG path of an edge. An edge that skips columns runs between two rows, where no box hides it.
func edgePath(from, to *Box) string {
	x := from.column*columnStep + boxWidth
	y := from.row*rowStep + boxHeight/2
	path := fmt.Sprintf("M%d %d", x, y)
	if to.column > from.column+1 {
		betweenRows := max(from.row, to.row, 1)*rowStep - rowGap/2
		path += curveAcrossGap(x, y, betweenRows)
		x = to.column*columnStep - columnGap
		y = betweenRows
		path += fmt.Sprintf("H%d", x)
	}
	return path + curveAcrossGap(x, y, to.row*rowStep+boxHeight/2)
}

// curveAcrossGap returns the part of an SVG path that crosses the gap between two columns, starting at x.
func curveAcrossGap(x, fromY, toY int) string {
	middle := x + columnGap/2
	return fmt.Sprintf("C%d %d %d %d %d %d", middle, fromY, middle, toY, x+columnGap, toY)
}
