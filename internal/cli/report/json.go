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

// The types below are the document of `ingot run --json`. Programs rely on it,
// so fields may be added, but none may change or go.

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

// WriteJSON prints a run for a program to read.
func WriteJSON(w io.Writer, summary Summary) error {
	record := summary.Record
	document := runJSON{
		Version:    1,
		Run:        record.ID,
		Status:     record.Status,
		DurationMS: record.Duration.Milliseconds(),
		Error:      record.Error,
		Jobs:       []jobJSON{},
	}
	document.SavedMS = saved(record.Jobs).Milliseconds()
	document.CriticalPath = []string{}
	for _, outcome := range criticalPath(summary) {
		document.CriticalPath = append(document.CriticalPath, outcome.Name)
	}
	for _, outcome := range record.Jobs {
		described, err := describeJob(summary, outcome)
		if err != nil {
			return err
		}
		document.Jobs = append(document.Jobs, described)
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

func describeJob(summary Summary, outcome job.Outcome) (jobJSON, error) {
	described := jobJSON{
		Name:       outcome.Name,
		Status:     outcome.Status,
		Cached:     outcome.Cached,
		Key:        outcome.Result.Key,
		Host:       cmp.Or(outcome.Result.Host, "local"),
		DurationMS: outcome.Duration.Milliseconds(),
		Why:        append([]string{}, outcome.Why...),
		Outputs:    map[string]string{},
		Warnings:   outcome.Warnings,
		Allowed:    outcome.Allowed,
		Attempts:   outcome.Attempts,
		Pushed:     outcome.Pushed,
		Since:      outcome.Since,
		Outside:    outcome.Outside,
	}
	maps.Copy(described.Outputs, outcome.Result.Outputs)
	for _, step := range outcome.Result.Steps {
		entry := stepJSON{
			Name:       step.Name,
			Status:     step.Status,
			Cached:     step.Cached,
			Allowed:    step.Allowed,
			DurationMS: step.Duration.Milliseconds(),
		}
		entry.Reached = step.Reached
		if step.Status == job.Passed || step.ExitCode != 0 {
			entry.ExitCode = &step.ExitCode
		}
		described.Steps = append(described.Steps, entry)
	}
	if failure := outcome.Failure; failure != nil {
		pos := blame(summary.Plan.Job(outcome.Name), failure)
		// The summary has warned of a report that cannot be read.
		tests, _ := failedTests(summary.Blobs, outcome.Result.Reports)
		described.Failure = &failureJSON{
			Message: failure.Message,
			File:    pos.File,
			Line:    pos.Line,
			Column:  pos.Column,
			Tests:   tests.Failures,
		}
	}
	var artifactErr, reportErr error
	described.Artifacts, artifactErr = describeFiles(summary.Blobs, outcome.Result.Artifacts)
	described.Reports, reportErr = describeFiles(summary.Blobs, outcome.Result.Reports)
	return described, cmp.Or(artifactErr, reportErr)
}

func describeFiles(blobs *cas.Store, b *job.Bundle) ([]fileJSON, error) {
	entries, err := bundle.List(blobs, b)
	files := []fileJSON{}
	for _, entry := range entries {
		if !entry.Mode.IsDir() {
			files = append(files, fileJSON{
				Path:   entry.Path,
				Digest: entry.Digest,
				Size:   entry.Size,
				Link:   entry.Link,
				Kinds:  entry.Kinds,
			})
		}
	}
	return files, err
}
