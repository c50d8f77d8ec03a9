package forecast

import (
	"io"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/job"
)

// The types below are the document of `ingot plan --json`. Programs rely on it, so fields may only be added.

type runJSON struct {
	Version int       `json:"version"`
	Jobs    []jobJSON `json:"jobs"`
}

type jobJSON struct {
	Name      string          `json:"name"`
	Status    engine.Decision `json:"status"`
	Cached    bool            `json:"cached"`
	Key       job.Key         `json:"key"`
	Needs     []string        `json:"needs"`
	DependsOn []string        `json:"depends_on"`
	Why       []string        `json:"why"`
	Since     string          `json:"since,omitempty"`
}

// WriteJSON writes the forecasts for a program to read. An empty list is written as [], and never as null.
func (r Run) WriteJSON(w io.Writer) error {
	document := runJSON{Version: 1, Jobs: []jobJSON{}}
	for i, forecast := range r.Forecasts {
		needs := []string{}
		for _, need := range r.Jobs[i].Needs {
			needs = append(needs, need.Job)
		}
		document.Jobs = append(document.Jobs, jobJSON{
			Name:      forecast.Name,
			Status:    forecast.Decision,
			Cached:    forecast.Decision == engine.Cached,
			Key:       forecast.Key,
			Needs:     needs,
			DependsOn: append([]string{}, forecast.On...),
			Why:       append([]string{}, forecast.Why...),
			Since:     forecast.Since,
		})
	}
	return report.PrintJSON(w, document)
}
