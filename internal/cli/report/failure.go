package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/evidence/junit"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// This file finds what explains a failed job: its place in the pipeline, the end of its log, and its failed tests.

// FailureLines is how many lines are shown of the end of a failed step's log.
const FailureLines = 15

const (
	// maxTailBytes is how much of the end of a log is read to find those lines.
	maxTailBytes = 64 << 10
	// maxLineWidth is where a quoted line of a log or a report is cut.
	maxLineWidth = 500
	// maxListedTests is how many failed tests of a job are named.
	maxListedTests = 10
)

// failurePosition returns the place in the pipeline that a job's failure points to: a step, an artifact, a service,
// or else the job.
func (s Summary) failurePosition(outcome job.Outcome) pipeline.Position {
	planned := s.Pipeline.Job(outcome.Name)
	failure := outcome.Failure
	if failure.Step != nil && *failure.Step < len(planned.Steps) {
		return planned.Steps[*failure.Step].Pos
	}
	for _, artifact := range planned.Artifacts {
		if artifact.Value == failure.Artifact {
			return artifact.Pos
		}
	}
	for _, service := range planned.Services {
		if service.Name == failure.Service {
			return service.Pos
		}
	}
	return planned.Pos
}

// logTail returns the last lines of a step's log, or nil if the log is empty or not in the store.
func logTail(blobs *cas.Store, step job.StepResult) []string {
	if step.Log == nil {
		return nil
	}
	log, size, err := blobs.File(step.Log.Digest)
	if err != nil {
		return nil
	}
	defer log.Close()

	tail, _ := io.ReadAll(io.NewSectionReader(log, max(0, size-maxTailBytes), maxTailBytes))
	return screen.LastLines(tail, FailureLines)
}

func clipLine(line string) string { return ansi.Truncate(line, maxLineWidth, "…") }

// junitPaths returns the set of paths in a job's reports that are JUnit files.
func junitPaths(blobs *cas.Store, reports *job.Bundle) (map[string]bool, error) {
	entries, err := bundle.List(blobs, reports)
	paths := map[string]bool{}
	for _, entry := range entries {
		if entry.Mode.IsRegular() && slices.Contains(entry.Kinds, string(pipeline.ReportJUnit)) {
			paths[entry.Path] = true
		}
	}
	junit.KeepReports(paths)
	return paths, err
}

// readTests reads a job's JUnit reports. If one is unreadable, it returns the tests of the others with an error that
// names the first unreadable report.
func readTests(blobs *cas.Store, reports *job.Bundle) (junit.Summary, error) {
	var tests junit.Summary
	isJUnit, err := junitPaths(blobs, reports)
	if len(isJUnit) == 0 {
		return tests, err
	}

	var firstUnreadable error
	err = bundle.Walk(blobs, reports, func(entry archive.Entry, content io.Reader) error {
		if !isJUnit[entry.Path] {
			return nil
		}
		err := tests.Read(content, maxListedTests)
		if err != nil && firstUnreadable == nil {
			firstUnreadable = fmt.Errorf("%s cannot be read as JUnit XML: %w", entry.Path, err)
		}
		return nil
	})
	if err != nil {
		return tests, err
	}
	return tests, firstUnreadable
}

// describeTest returns the name of a failed test, with its message if it has one.
func describeTest(test junit.Failure) string {
	return strings.TrimSuffix(test.Test+": "+test.Message, ": ")
}
