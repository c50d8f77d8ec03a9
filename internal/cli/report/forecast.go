package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Outlook is what a run would do.
type Outlook struct {
	// Forecasts has an item for each of Jobs.
	Jobs      []*pipeline.Job
	Forecasts []engine.Forecast
}

// fates is in the order of a tally.
var fates = []struct {
	engine.Decision
	mark, words string
	tone        tone
	// fill is a colour for diagrams, on which black text can be read.
	fill string
}{
	{engine.Runs, "●", "will run", yellow, "#ffe9a8"},
	{engine.Depends, "○", "may run", cyan, "#d4e8ff"},
	{engine.Cached, "✓", "cached", green, "#cdeecd"},
	{engine.Skipped, "-", "skipped", dim, "#e6e6e6"},
}

func (s Screen) fateMark(fate engine.Decision) string {
	for _, f := range fates {
		if f.Decision == fate {
			return s.paint(f.tone, f.mark)
		}
	}
	return " "
}

func fateWords(forecast engine.Forecast) string {
	const named = 3
	if more := len(forecast.On) - named; more > 1 {
		return fmt.Sprintf("depends on %s and %d more", strings.Join(forecast.On[:named], ", "), more)
	} else if len(forecast.On) > 0 {
		return "depends on " + strings.Join(forecast.On, ", ")
	}
	return strings.TrimPrefix(tallyFates([]engine.Forecast{forecast}), "1 ")
}

func tallyFates(forecasts []engine.Forecast) string {
	counts := map[engine.Decision]int{}
	for _, forecast := range forecasts {
		counts[forecast.Decision]++
	}
	var parts []string
	for _, f := range fates {
		if counts[f.Decision] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[f.Decision], f.words))
		}
	}
	return strings.Join(parts, ", ")
}

// Outlook lists each job's fate, with the first reasons for it.
func (s Screen) Outlook(outlook Outlook) {
	const shownReasons = 5
	var names []string
	for _, forecast := range outlook.Forecasts {
		names = append(names, forecast.Name)
	}
	width := nameWidth(names)
	for _, forecast := range outlook.Forecasts {
		head := s.fateMark(forecast.Decision) + " " + s.paint(bold, pad(forecast.Name, width)) + "  "
		if len(forecast.Why) == 1 && forecast.Decision != engine.Depends {
			s.hang(head, fateWords(forecast)+": "+printable(forecast.Why[0]))
			continue
		}
		s.hang(head, fateWords(forecast))
		for i, reason := range forecast.Why {
			if i == shownReasons && len(forecast.Why) > i+1 {
				s.printf("  %s    %s\n", pad("", width), s.paint(dim, "and more, which --json lists"))
				break
			}
			s.hang(pad("", width+6), printable(reason))
		}
	}
	s.printf("\n%s: %s\n", Count(len(names), "job"), tallyFates(outlook.Forecasts))
}

// The types below are the document of `ingot plan --json`, to which fields may only be added.

type outlookJSON struct {
	Version int            `json:"version"`
	Jobs    []forecastJSON `json:"jobs"`
}

type forecastJSON struct {
	Name      string          `json:"name"`
	Status    engine.Decision `json:"status"`
	Cached    bool            `json:"cached"`
	Key       job.Key         `json:"key"`
	Needs     []string        `json:"needs"`
	DependsOn []string        `json:"depends_on"`
	Why       []string        `json:"why"`
	Since     string          `json:"since,omitempty"`
}

// WriteJSON prints the outlook for a program to read.
func (o Outlook) WriteJSON(w io.Writer) error {
	document := outlookJSON{Version: 1, Jobs: []forecastJSON{}}
	for i, f := range o.Forecasts {
		entry := forecastJSON{
			Name: f.Name, Status: f.Decision, Cached: f.Decision == engine.Cached, Key: f.Key, Since: f.Since,
			Needs: []string{}, DependsOn: append([]string{}, f.On...), Why: append([]string{}, f.Why...),
		}
		for _, need := range o.Jobs[i].Needs {
			entry.Needs = append(entry.Needs, need.Job)
		}
		document.Jobs = append(document.Jobs, entry)
	}
	return PrintJSON(w, document)
}
