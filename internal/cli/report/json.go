package report

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/evidence/junit"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// The types below are the document of `ingot run --json`. Programs rely on it, so fields may only be added.

type runJSON struct {
	Version      int        `json:"version"`
	Run          string     `json:"run"`
	Status       job.Status `json:"status"`
	DurationMS   int64      `json:"duration_ms"`
	SavedMS      int64      `json:"saved_ms"`
	CriticalPath []string   `json:"critical_path"`
	Error        string     `json:"error,omitempty"`
	Jobs         []jobJSON  `json:"jobs"`
}

type jobJSON struct {
	Name       string            `json:"name"`
	Status     job.Status        `json:"status"`
	Cached     bool              `json:"cached"`
	Key        job.Key           `json:"key"`
	Host       string            `json:"host"`
	DurationMS int64             `json:"duration_ms"`
	Why        []string          `json:"why"`
	Since      string            `json:"since,omitempty"`
	Outputs    map[string]string `json:"outputs"`
	Artifacts  []fileJSON        `json:"artifacts"`
	Reports    []fileJSON        `json:"reports"`
	Steps      []stepJSON        `json:"steps"`
	Allowed    bool              `json:"allowed_failure,omitempty"`
	Attempts   int               `json:"attempts,omitempty"`
	Pushed     []string          `json:"pushed,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`
	Outside    *job.Outside      `json:"outside,omitempty"`
	Failure    *failureJSON      `json:"failure,omitempty"`
}

type fileJSON struct {
	Path   string        `json:"path"`
	Digest digest.Digest `json:"digest"`
	Size   int64         `json:"size"`
	Link   string        `json:"link,omitempty"`
	Kinds  []string      `json:"kinds,omitempty"`
}

type stepJSON struct {
	Name    string     `json:"name"`
	Status  job.Status `json:"status"`
	Cached  bool       `json:"cached"`
	Allowed bool       `json:"allowed_failure,omitempty"`
	// ExitCode is null for a step whose process did not end by itself.
	ExitCode   *int       `json:"exit_code"`
	DurationMS int64      `json:"duration_ms"`
	Reached    []job.Host `json:"reached,omitempty"`
}

type failureJSON struct {
	Message string          `json:"message"`
	File    string          `json:"file"`
	Line    int             `json:"line"`
	Column  int             `json:"column"`
	Tests   []junit.Failure `json:"tests,omitempty"`
}

// WriteJSON writes a run for a program to read.
func WriteJSON(w io.Writer, summary Summary) error {
	record := summary.Record
	document := runJSON{
		Version:      1,
		Run:          record.ID,
		Status:       record.Status,
		DurationMS:   record.Duration.Milliseconds(),
		SavedMS:      savedTime(record.Jobs).Milliseconds(),
		CriticalPath: []string{},
		Error:        record.Error,
		Jobs:         []jobJSON{},
	}
	for _, outcome := range criticalPath(summary) {
		document.CriticalPath = append(document.CriticalPath, outcome.Name)
	}

	for _, outcome := range record.Jobs {
		entry, err := toJobJSON(summary, outcome)
		if err != nil {
			return err
		}
		document.Jobs = append(document.Jobs, entry)
	}
	return PrintJSON(w, document)
}

// PrintJSON prints one document in the style that all commands share.
func PrintJSON[T any](w io.Writer, document T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func toJobJSON(summary Summary, outcome job.Outcome) (jobJSON, error) {
	artifacts, err := toFilesJSON(summary.Blobs, outcome.Result.Artifacts)
	if err != nil {
		return jobJSON{}, err
	}
	reports, err := toFilesJSON(summary.Blobs, outcome.Result.Reports)
	if err != nil {
		return jobJSON{}, err
	}

	entry := jobJSON{
		Name:       outcome.Name,
		Status:     outcome.Status,
		Cached:     outcome.Cached,
		Key:        outcome.Result.Key,
		Host:       cmp.Or(outcome.Result.Host, "local"),
		DurationMS: outcome.Duration.Milliseconds(),
		Why:        append([]string{}, outcome.Why...),
		Since:      outcome.Since,
		Outputs:    map[string]string{},
		Artifacts:  artifacts,
		Reports:    reports,
		Allowed:    outcome.Allowed,
		Attempts:   outcome.Attempts,
		Pushed:     outcome.Pushed,
		Warnings:   outcome.Warnings,
		Outside:    outcome.Outside,
	}
	maps.Copy(entry.Outputs, outcome.Result.Outputs)
	for _, step := range outcome.Result.Steps {
		entry.Steps = append(entry.Steps, toStepJSON(step))
	}
	if outcome.Failure != nil {
		entry.Failure = toFailureJSON(summary, outcome)
	}
	return entry, nil
}

func toStepJSON(step job.StepResult) stepJSON {
	entry := stepJSON{
		Name:       step.Name,
		Status:     step.Status,
		Cached:     step.Cached,
		Allowed:    step.Allowed,
		DurationMS: step.Duration.Milliseconds(),
		Reached:    step.Reached,
	}
	if step.Status == job.Passed || step.ExitCode != 0 {
		entry.ExitCode = &step.ExitCode
	}
	return entry
}

func toFailureJSON(summary Summary, outcome job.Outcome) *failureJSON {
	pos := summary.failurePosition(outcome)
	// PrintSummary warns of a report that cannot be read.
	tests, _ := readTests(summary.Blobs, outcome.Result.Reports)
	return &failureJSON{
		Message: outcome.Failure.Message,
		File:    pos.File,
		Line:    pos.Line,
		Column:  pos.Column,
		Tests:   tests.Failures,
	}
}

// toFilesJSON lists the files and links of a bundle, which may be nil.
func toFilesJSON(blobs *cas.Store, stored *job.Bundle) ([]fileJSON, error) {
	entries, err := bundle.List(blobs, stored)
	if err != nil {
		return nil, err
	}

	files := []fileJSON{}
	for _, entry := range entries {
		if entry.Mode.IsDir() {
			continue
		}
		files = append(files, fileJSON{
			Path:   entry.Path,
			Digest: entry.Digest,
			Size:   entry.Size,
			Link:   entry.Link,
			Kinds:  entry.Kinds,
		})
	}
	return files, nil
}
