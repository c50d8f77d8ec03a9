package report

import (
	"fmt"
	"strings"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

// These limits keep a summary well below the 1 MiB at which GitHub drops it.
const (
	maxTableRows         = 100
	maxNotes             = 10
	maxExplainedFailures = 10
)

// Markdown describes a run for the page of a build.
func (o Outer) Markdown(summary Summary) string {
	var page strings.Builder
	record := summary.Record
	fmt.Fprintf(&page, "### Ingot: %s in %s\n\n", record.Status, human.Duration(record.Duration))
	fmt.Fprintf(&page, "%s (run %s)\n\n", Tally(record.Jobs), record.ID)
	if record.Error != "" {
		fmt.Fprintf(&page, "%s\n\n", o.inline(record.Error))
	}

	outcomes := unsuccessfulFirst(record.Jobs)
	o.writeJobTable(&page, outcomes)

	notes := uncachedNotes(outcomes)
	for _, note := range notes[:min(len(notes), maxNotes)] {
		fmt.Fprintf(&page, "\n%s\n", o.inline(note))
	}

	explained := 0
	for _, outcome := range outcomes {
		if outcome.Failure != nil && explained < maxExplainedFailures {
			o.writeFailure(&page, summary, outcome)
			explained++
		}
	}
	return page.String() + "\n"
}

// unsuccessfulFirst returns the outcomes with the passed and skipped jobs at the end, and otherwise in their order.
func unsuccessfulFirst(outcomes []job.Outcome) []job.Outcome {
	var unsuccessful, others []job.Outcome
	for _, outcome := range outcomes {
		if outcome.Status == job.Passed || outcome.Status == job.Skipped {
			others = append(others, outcome)
		} else {
			unsuccessful = append(unsuccessful, outcome)
		}
	}
	return append(unsuccessful, others...)
}

func (o Outer) writeJobTable(page *strings.Builder, outcomes []job.Outcome) {
	var colorless screen.Screen
	page.WriteString("| | Job | Result | Why |\n|---|---|---|---|\n")
	for _, outcome := range outcomes[:min(len(outcomes), maxTableRows)] {
		mark := colorless.OutcomeMark(outcome.Status, outcome.Allowed)
		verdict := o.inline(Verdict(outcome))
		reason := o.inline(strings.TrimPrefix(Reason(outcome), "why: "))
		fmt.Fprintf(page, "| %s | %s | %s | %s |\n", mark, o.inline(outcome.Name), verdict, reason)
	}
	if more := len(outcomes) - maxTableRows; more > 0 {
		fmt.Fprintf(page, "| | and %d more | | |\n", more)
	}
}

// writeFailure writes the section of a failed job, with the end of its log and its failed tests.
func (o Outer) writeFailure(page *strings.Builder, summary Summary, outcome job.Outcome) {
	pos := summary.failurePosition(outcome)
	message := withFix(outcome.Failure.Message, outcome.Failure.Fix)
	fmt.Fprintf(page, "\n#### %s\n\n", o.inline(outcome.Name))
	fmt.Fprintf(page, "At %s: %s\n\n", o.inline(pos.String()), o.inline(message))

	// The code block is indented, since a line of the log could end a fenced block.
	for _, line := range o.failedStepLines(summary.Blobs, outcome) {
		fmt.Fprintf(page, "    %s\n", line)
	}

	tests, _ := readTests(summary.Blobs, outcome.Result.Reports)
	if tests.Failed > 0 {
		fmt.Fprintf(page, "\n%d of %s failed:\n\n", tests.Failed, human.Count(tests.Tests, "test"))
	}
	for _, test := range tests.Failures {
		fmt.Fprintf(page, "- %s\n", o.inline(describeTest(test)))
	}
}

// inline returns text as a part of one line of Markdown, in which no character counts as markup.
func (o Outer) inline(text string) string {
	const markup = "\\`*_~[]<>&|#$@"
	oneLine := strings.Join(strings.Fields(o.sanitize(text)), " ")

	var escaped strings.Builder
	for _, r := range clipLine(oneLine) {
		if strings.ContainsRune(markup, r) {
			fmt.Fprintf(&escaped, "&#%d;", r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
