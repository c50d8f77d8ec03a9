package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/job"
)

const (
	// These keep a summary well below the 1 MiB at which GitHub drops it.
	tabledJobs        = 100
	explainedFailures = 10
)

// Markdown describes a run for the page of a build.
func (o Outer) Markdown(summary Summary) string {
	var page strings.Builder
	record := summary.Record
	fmt.Fprintf(&page, "### Ingot: %s in %s\n\n%s (run %s)\n\n", record.Status, Duration(record.Duration),
		Tally(record.Jobs), record.ID)
	if record.Error != "" {
		fmt.Fprintf(&page, "%s\n\n", o.inline(record.Error))
	}

	passed := func(outcome job.Outcome) bool { return outcome.Status == job.Passed || outcome.Status == job.Skipped }
	jobs := slices.Concat(
		slices.DeleteFunc(slices.Clone(record.Jobs), passed),
		slices.DeleteFunc(slices.Clone(record.Jobs), func(outcome job.Outcome) bool { return !passed(outcome) }))
	page.WriteString("| | Job | Result | Why |\n|---|---|---|---|\n")
	for _, outcome := range jobs[:min(len(jobs), tabledJobs)] {
		fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", Screen{}.markOf(outcome.Status, outcome.Allowed),
			o.inline(outcome.Name), o.inline(verdict(outcome)), o.inline(strings.TrimPrefix(cause(outcome), "why: ")))
	}
	if more := len(jobs) - tabledJobs; more > 0 {
		fmt.Fprintf(&page, "| | and %d more | | |\n", more)
	}

	notes := uncachedNotes(jobs)
	for _, note := range notes[:min(len(notes), explainedFailures)] {
		fmt.Fprintf(&page, "\n%s\n", o.inline(note))
	}

	jobs = slices.DeleteFunc(jobs, func(outcome job.Outcome) bool { return outcome.Failure == nil })
	for _, outcome := range jobs[:min(len(jobs), explainedFailures)] {
		o.explain(&page, summary, outcome)
	}
	return page.String() + "\n"
}

func (o Outer) explain(page *strings.Builder, summary Summary, outcome job.Outcome) {
	pos := blame(summary.Plan.Job(outcome.Name), outcome.Failure)
	fmt.Fprintf(page, "\n#### %s\n\nAt %s: %s\n\n", o.inline(outcome.Name), o.inline(pos.String()),
		o.inline(withFix(outcome.Failure.Message, outcome.Failure.Fix)))
	// No line can end a block that is indented.
	for _, line := range o.failedLines(summary.Blobs, outcome) {
		fmt.Fprintf(page, "    %s\n", line)
	}
	tests, _ := failedTests(summary.Blobs, outcome.Result.Reports)
	if tests.Failed > 0 {
		fmt.Fprintf(page, "\n%d of %s failed:\n\n", tests.Failed, Count(tests.Tests, "test"))
	}
	for _, test := range tests.Failures {
		fmt.Fprintf(page, "- %s\n", o.inline(strings.TrimSuffix(test.Test+": "+test.Message, ": ")))
	}
}

// inline makes text a part of one line in which nothing is markup.
func (o Outer) inline(text string) string {
	var escaped strings.Builder
	for _, r := range clipLong(strings.Join(strings.Fields(o.safe(text)), " ")) {
		if strings.ContainsRune("\\`*_~[]<>&|#$@", r) {
			fmt.Fprintf(&escaped, "&#%d;", r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
