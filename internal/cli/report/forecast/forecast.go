// Package forecast shows what a run would do, for `ingot plan`: as a list, as a graph, or as JSON.
package forecast

import (
	"fmt"
	"strings"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/pipeline"
)

// Run is what a run would do.
type Run struct {
	// Jobs has each job after its needs.
	Jobs []*pipeline.Job
	// Forecasts has an item for each of Jobs, in the same order.
	Forecasts []engine.Forecast
}

// appearance is how a decision is shown.
type appearance struct {
	decision engine.Decision
	mark     string
	label    string
	style    screen.Style
	// fill is a colour for diagrams, on which black text can be read.
	fill string
}

// appearances lists the decisions from the most work to the least, which is also their order in a tally.
var appearances = []appearance{
	{decision: engine.Runs, mark: "●", label: "will run", style: screen.Yellow, fill: "#ffe9a8"},
	{decision: engine.Depends, mark: "○", label: "may run", style: screen.Cyan, fill: "#d4e8ff"},
	{decision: engine.Cached, mark: "✓", label: "cached", style: screen.Green, fill: "#cdeecd"},
	{decision: engine.Skipped, mark: "-", label: "skipped", style: screen.Dim, fill: "#e6e6e6"},
}

func appearanceOf(decision engine.Decision) (appearance, bool) {
	for _, look := range appearances {
		if look.decision == decision {
			return look, true
		}
	}
	return appearance{}, false
}

// markOf returns the painted symbol of a decision.
func markOf(out screen.Screen, decision engine.Decision) string {
	look, known := appearanceOf(decision)
	if !known {
		return " "
	}
	return out.Paint(look.style, look.mark)
}

// describe says in a few words what will become of a job, or on which jobs that depends.
func describe(forecast engine.Forecast) string {
	const maxNamed = 3
	// A single further name is no longer than "and 1 more".
	if more := len(forecast.On) - maxNamed; more > 1 {
		return fmt.Sprintf("depends on %s and %d more", strings.Join(forecast.On[:maxNamed], ", "), more)
	}
	if len(forecast.On) > 0 {
		return "depends on " + strings.Join(forecast.On, ", ")
	}
	look, _ := appearanceOf(forecast.Decision)
	return look.label
}

// tally counts jobs by their decision, as in "1 will run, 2 cached".
func tally(forecasts []engine.Forecast) string {
	counts := map[engine.Decision]int{}
	for _, forecast := range forecasts {
		counts[forecast.Decision]++
	}

	var parts []string
	for _, look := range appearances {
		if count := counts[look.decision]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, look.label))
		}
	}
	return strings.Join(parts, ", ")
}

// PrintList prints the decision for each job, with the first reasons for it.
func (r Run) PrintList(out screen.Screen) {
	var names []string
	for _, forecast := range r.Forecasts {
		names = append(names, forecast.Name)
	}
	nameWidth := screen.NameWidth(names)

	for _, forecast := range r.Forecasts {
		printJob(out, forecast, nameWidth)
	}
	out.Printf("\n%s: %s\n", human.Count(len(names), "job"), tally(r.Forecasts))
}

func printJob(out screen.Screen, forecast engine.Forecast, nameWidth int) {
	name := out.Paint(screen.Bold, screen.Pad(forecast.Name, nameWidth))
	head := markOf(out, forecast.Decision) + " " + name + "  "
	if len(forecast.Why) == 1 && forecast.Decision != engine.Depends {
		out.HangStyled(head, describe(forecast)+": "+screen.Printable(forecast.Why[0]))
		return
	}
	out.HangStyled(head, describe(forecast))

	const maxReasons = 5
	indent := "  " + screen.Spaces(nameWidth) + "    "
	for i, reason := range forecast.Why {
		// A single further reason takes no more room than the line that would replace it.
		if i == maxReasons && len(forecast.Why) > maxReasons+1 {
			out.Printf("%s%s\n", indent, out.Paint(screen.Dim, "and more, which --json lists"))
			return
		}
		out.HangStyled(indent, screen.Printable(reason))
	}
}

// edge leads from a need to the job that needs it. Both are indexes into Run.Jobs.
type edge struct{ from, to int }

func (r Run) edges() []edge {
	var edges []edge
	indexByName := map[string]int{}
	for i, j := range r.Jobs {
		indexByName[j.Name] = i
		for _, need := range j.Needs {
			edges = append(edges, edge{from: indexByName[need.Job], to: i})
		}
	}
	return edges
}
