package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// The grid of the graph, in pixels. The stylesheet's .graph has the same.
const (
	boxWidth, columnGap = 184, 48
	boxHeight, rowGap   = 52, 12
	maxRows             = 8
)

// box is a job, or stands for the More jobs that its column has no room for.
type box struct {
	api.JobState
	Critical    bool
	More        int
	column, row int
}

type edge struct {
	Path     string
	Critical bool
}

// graph has each job one column after the last of its needs.
type graph struct {
	// Columns has nil for the empty rows above a short one.
	Columns       [][]*box
	Edges         []edge
	Width, Height int
}

// urgency is least for the jobs that are to stay in sight where not all can.
func urgency(j api.JobState, critical bool) int {
	switch {
	case j.Status == job.Failed || j.Status == job.Lost || awaitsApproval(j):
		return 0
	case critical:
		return 1
	case j.Status == api.Running:
		return 2
	case j.Status == api.Waiting:
		return 3
	}
	return 4
}

// mostUrgent keeps up to limit jobs, in their order.
func mostUrgent(jobs []api.JobState, critical map[string]bool, limit int) []api.JobState {
	if len(jobs) <= limit {
		return jobs
	}
	kept := map[string]bool{}
	for _, j := range slices.SortedStableFunc(slices.Values(jobs), func(a, b api.JobState) int {
		return urgency(a, critical[a.Name]) - urgency(b, critical[b.Name])
	})[:limit] {
		kept[j.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(jobs), func(j api.JobState) bool { return !kept[j.Name] })
}

// layOut takes each job after its needs. path is the critical one.
func layOut(jobs, path []api.JobState) (g graph) {
	var columns [][]api.JobState
	depth := map[string]int{}
	critical := namesOf(path)
	for _, j := range jobs {
		column := 0
		for _, need := range j.Needs {
			column = max(column, depth[need])
		}
		depth[j.Name] = column + 1
		if column == len(columns) {
			columns = append(columns, nil)
		}
		columns[column] = append(columns[column], j)
	}
	boxOf := map[string]*box{}
	rows := 0
	for _, all := range columns {
		rows = max(rows, min(len(all), maxRows))
	}
	for column, all := range columns {
		shown := all
		boxes := []*box{}
		if len(all) > maxRows {
			shown = mostUrgent(all, critical, maxRows-1)
		}
		// A job goes near its needs, so that few edges cross.
		heights := map[string]float64{}
		for _, j := range shown {
			boxes = append(boxes, &box{JobState: j, Critical: critical[j.Name]})
			nearest := slices.DeleteFunc(slices.Clone(j.Needs),
				func(need string) bool { return boxOf[need] == nil || boxOf[need].column != column-1 })
			for _, need := range nearest {
				heights[j.Name] += float64(boxOf[need].row) / float64(len(nearest))
			}
		}
		slices.SortStableFunc(boxes, func(a, b *box) int { return cmp.Compare(heights[a.Name], heights[b.Name]) })
		if more := len(all) - len(shown); more > 0 {
			boxes = append(boxes, &box{More: more})
			for _, j := range all {
				boxOf[j.Name] = boxes[maxRows-1]
			}
		}
		above := (rows - len(boxes)) / 2
		for i, b := range boxes {
			b.column = column
			b.row = above + i
			if b.More == 0 {
				boxOf[b.Name] = b
			}
		}
		g.Columns = append(g.Columns, append(make([]*box, above), boxes...))
	}
	g.Width = len(columns)*(boxWidth+columnGap) - columnGap
	g.Height = rows * (boxHeight + rowGap)
	g.Edges = connectBoxes(jobs, path, boxOf)
	return g
}

func namesOf(jobs []api.JobState) map[string]bool {
	names := map[string]bool{}
	for _, j := range jobs {
		names[j.Name] = true
	}
	return names
}

// connectBoxes leaves out the edge to a need that another need has too. It puts the critical edges last, and so on top.
func connectBoxes(jobs, path []api.JobState, boxOf map[string]*box) (edges []edge) {
	needs := map[*box]map[*box]bool{}
	for _, j := range jobs {
		to := boxOf[j.Name]
		if needs[to] == nil {
			needs[to] = map[*box]bool{}
		}
		for _, need := range j.Needs {
			if from := boxOf[need]; from != nil {
				needs[to][from] = true
			}
		}
	}
	critical := map[string]bool{}
	for to, all := range needs {
		direct := maps.Clone(all)
		for from := range all {
			// The jobs behind a box of several need not all have the same needs.
			if from.More == 0 && to.More == 0 {
				for implied := range needs[from] {
					delete(direct, implied)
				}
			}
		}
		for from := range direct {
			critical[route(from, to)] = false
		}
	}
	for i := 1; i < len(path); i++ {
		critical[route(boxOf[path[i-1].Name], boxOf[path[i].Name])] = true
	}
	for _, onTop := range []bool{false, true} {
		for _, line := range slices.Sorted(maps.Keys(critical)) {
			if critical[line] == onTop {
				edges = append(edges, edge{line, onTop})
			}
		}
	}
	return edges
}

// route draws an edge. One that skips columns runs between two rows, where no box can hide it.
func route(from, to *box) string {
	x := from.column*(boxWidth+columnGap) + boxWidth
	y := from.row*(boxHeight+rowGap) + boxHeight/2
	line := fmt.Sprintf("M%d %d", x, y)
	bend := func(next int) {
		line += fmt.Sprintf("C%d %d %d %d %d %d", x+columnGap/2, y, x+columnGap/2, next, x+columnGap, next)
		y = next
	}
	if to.column > from.column+1 {
		bend((max(from.row, to.row, 1))*(boxHeight+rowGap) - rowGap/2)
		x = to.column*(boxWidth+columnGap) - columnGap
		line += fmt.Sprintf("H%d", x)
	}
	bend(to.row*(boxHeight+rowGap) + boxHeight/2)
	return line
}
