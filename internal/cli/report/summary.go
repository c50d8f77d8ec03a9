package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// maxListedJobs is the number of jobs above which the summary leaves out jobs that passed.
const maxListedJobs = 20

// Pipeline is what a summary needs of a run's pipeline.
type Pipeline interface {
	SourceLines
	// Job returns the job of that name. It must know each job in the run's record.
	Job(name string) *pipeline.Job
}

// Summary is a run that has ended, with all that is needed to explain its failures.
type Summary struct {
	Record   history.Record
	Pipeline Pipeline
	Blobs    *cas.Store
	// ListJobs is false where the progress display has left each job on the screen.
	ListJobs bool
}

// PrintSummary prints a run's warnings and failures, then its jobs and timing, and last its verdict.
func PrintSummary(out screen.Screen, summary Summary) {
	outcomes := summary.Record.Jobs
	printWarnings(out, outcomes)
	for _, outcome := range outcomes {
		if outcome.Failure != nil {
			printFailure(out, summary, outcome)
		}
	}

	out.Printf("\n")
	if summary.ListJobs {
		printJobs(out, outcomes)
	}
	for _, outcome := range outcomes {
		for _, tag := range outcome.Pushed {
			out.Printf("pushed %s@%s\n", tag, outcome.Result.Image.Root.Digest)
		}
	}
	printTiming(out, summary)
	printRunVerdict(out, summary.Record)
}

func printWarnings(out screen.Screen, outcomes []job.Outcome) {
	for _, outcome := range outcomes {
		for _, warning := range outcome.Warnings {
			out.HangStyled(warningLabel(out), outcome.Name+": "+screen.Printable(warning))
		}
	}
	for _, note := range uncachedNotes(outcomes) {
		out.HangStyled(out.Paint(screen.Dim, "note:")+" ", screen.Printable(note))
	}
}

func printRunVerdict(out screen.Screen, record history.Record) {
	style := screen.Red
	if record.Status == job.Passed {
		style = screen.Green
	}
	status := string(record.Status)
	status = out.Paint(style, strings.ToUpper(status[:1])+status[1:])
	runID := out.Paint(screen.Dim, "(run "+record.ID+")")
	duration := human.Duration(record.Duration)
	out.HangStyled("", fmt.Sprintf("%s in %s: %s %s", status, duration, Tally(record.Jobs), runID))
}

// printJobs prints a line for each job. Of too many jobs, it leaves out the cached ones, and then all that passed.
func printJobs(out screen.Screen, outcomes []job.Outcome) {
	listed := slices.Clone(outcomes)
	if len(listed) > maxListedJobs {
		listed = slices.DeleteFunc(listed, isCachedPass)
	}
	if len(listed) > maxListedJobs {
		listed = slices.DeleteFunc(listed, func(outcome job.Outcome) bool { return outcome.Status == job.Passed })
	}

	var names []string
	for _, outcome := range listed {
		names = append(names, outcome.Name)
	}
	nameWidth := screen.NameWidth(names)
	for _, outcome := range listed {
		head := out.OutcomeMark(outcome.Status, outcome.Allowed) + " " + screen.Pad(outcome.Name, nameWidth) + "  "
		out.HangStyled(head, Verdict(outcome)+"  "+out.Paint(screen.Dim, Reason(outcome)))
	}
}

// printFailure prints where and why a job failed, with the ends of its logs and its failed tests.
func printFailure(out screen.Screen, summary Summary, outcome job.Outcome) {
	failure := outcome.Failure
	pos := summary.failurePosition(outcome)
	message := out.Paint(screen.Red, "job "+outcome.Name) + ": " + screen.Printable(failure.Message)
	out.Printf("\n")
	out.HangStyled(positionLabel(out, pos), message)
	printPosition(out, summary.Pipeline, pos, screen.Red)

	logsCommand := "ingot logs " + human.ShellWord(outcome.Name)
	if failure.Step != nil {
		lines := logTail(summary.Blobs, outcome.Result.Steps[*failure.Step])
		printLogTail(out, lines, "its last lines", logsCommand)
	}
	for _, service := range outcome.Services {
		lines := logTail(summary.Blobs, service)
		printLogTail(out, lines, "the last lines of service "+service.Name, logsCommand+" --service "+service.Name)
	}

	printFailedTests(out, summary.Blobs, outcome.Result.Reports)
	out.Fix(failure.Fix)
}

// printLogTail prints the last lines of a log, if there are any, and names the command that prints the whole log.
func printLogTail(out screen.Screen, lines []string, title, logsCommand string) {
	if len(lines) == 0 {
		return
	}
	out.HangStyled("  ", title+" "+out.Paint(screen.Dim, "(`"+logsCommand+"` has all)")+":")
	for _, line := range lines {
		out.Printf("    %s %s\n", out.Paint(screen.Dim, "│"), clipLine(line))
	}
}

func printFailedTests(out screen.Screen, blobs *cas.Store, reports *job.Bundle) {
	tests, err := readTests(blobs, reports)
	if tests.Failed > 0 {
		out.Printf("  %d of %s failed:\n", tests.Failed, human.Count(tests.Tests, "test"))
	}
	for _, test := range tests.Failures {
		out.HangStyled("    "+out.Mark(job.Failed)+" ", clipLine(screen.Printable(describeTest(test))))
	}
	if more := tests.Failed - len(tests.Failures); more > 0 {
		out.Printf("    and %d more\n", more)
	}
	if err != nil {
		out.HangStyled("  "+warningLabel(out), screen.Printable(err.Error()))
	}
}
