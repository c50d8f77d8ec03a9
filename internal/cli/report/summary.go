package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/evidence/junit"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

const (
	failureLines = 15
	shownTests   = 10
	// listedJobs is the most jobs that the summary lists even if they passed.
	listedJobs = 20
)

// Summary is the end of a run, with what is needed to explain its failures.
type Summary struct {
	Record history.Record
	Plan   *pipeline.Plan
	Blobs  *cas.Store
	// ListJobs is false where the display has left each job on the screen.
	ListJobs bool
}

// Summary prints each failure, and then the verdict.
func (s Screen) Summary(summary Summary) {
	record := summary.Record
	for _, outcome := range record.Jobs {
		for _, warning := range outcome.Warnings {
			s.hang(s.paint(yellow, "warning:")+" ", outcome.Name+": "+printable(warning))
		}
	}
	for _, note := range uncachedNotes(record.Jobs) {
		s.hang(s.paint(dim, "note:")+" ", printable(note))
	}
	for _, outcome := range record.Jobs {
		if outcome.Failure != nil {
			s.failure(summary, outcome)
		}
	}
	s.printf("\n")
	s.listJobs(summary)
	for _, outcome := range record.Jobs {
		for _, tag := range outcome.Pushed {
			s.printf("pushed %s@%s\n", tag, outcome.Result.Image.Root.Digest)
		}
	}
	s.timing(summary)
	t := red
	if record.Status == job.Passed {
		t = green
	}
	status := strings.ToUpper(string(record.Status[:1])) + string(record.Status[1:])
	s.hang("", fmt.Sprintf("%s in %s: %s %s", s.paint(t, status), Duration(record.Duration), Tally(record.Jobs),
		s.paint(dim, "(run "+record.ID+")")))
}

// uncachedNotes names the connections that keep jobs from being cached. Jobs with the same ones share a note.
func uncachedNotes(jobs []job.Outcome) []string {
	var causes []string
	namesByCause := map[string][]string{}
	for _, outcome := range jobs {
		if outcome.Outside == nil || outcome.Cached {
			continue
		}
		cause := outcome.Outside.Cause() + "; " + outcome.Outside.Fix()
		if namesByCause[cause] == nil {
			causes = append(causes, cause)
		}
		namesByCause[cause] = append(namesByCause[cause], outcome.Name)
	}
	var notes []string
	for _, cause := range causes {
		names := namesByCause[cause]
		who := names[0]
		if len(names) > 1 {
			who += " and " + Count(len(names)-1, "other job")
		}
		notes = append(notes, who+" will run again next time: "+cause)
	}
	return notes
}

func (s Screen) listJobs(summary Summary) {
	jobs := slices.Clone(summary.Record.Jobs)
	for _, isDull := range []func(job.Outcome) bool{
		func(o job.Outcome) bool { return o.Status == job.Passed && o.Cached },
		func(o job.Outcome) bool { return o.Status == job.Passed },
	} {
		if len(jobs) > listedJobs {
			jobs = slices.DeleteFunc(jobs, isDull)
		}
	}
	if !summary.ListJobs {
		return
	}
	var names []string
	for _, outcome := range jobs {
		names = append(names, outcome.Name)
	}
	width := nameWidth(names)
	for _, outcome := range jobs {
		s.hang(s.markOf(outcome.Status, outcome.Allowed)+" "+pad(outcome.Name, width)+"  ",
			verdict(outcome)+"  "+s.paint(dim, cause(outcome)))
	}
}

// blame returns the place in the pipeline that a failure points to.
func blame(planned *pipeline.Job, failure *job.Failure) pipeline.Position {
	if failure.Step != nil && *failure.Step < len(planned.Steps) {
		return planned.Steps[*failure.Step].Pos
	}
	if i := slices.IndexFunc(planned.Artifacts, func(t pipeline.Text) bool { return t.Value == failure.Artifact }); i >= 0 {
		return planned.Artifacts[i].Pos
	}
	if i := slices.IndexFunc(planned.Services, func(s pipeline.Service) bool { return s.Name == failure.Service }); i >= 0 {
		return planned.Services[i].Pos
	}
	return planned.Pos
}

func (s Screen) failure(summary Summary, outcome job.Outcome) {
	failure := outcome.Failure
	pos := blame(summary.Plan.Job(outcome.Name), failure)
	s.printf("\n")
	s.hang(s.paint(bold, pos.String()+":")+" ", s.paint(red, "job "+outcome.Name)+": "+printable(failure.Message))
	s.place(summary.Plan, pos, red)
	if failure.Step != nil {
		s.logTail(summary.Blobs, outcome.Result.Steps[*failure.Step], "its last lines", ShellWord(outcome.Name))
	}
	for _, service := range outcome.Services {
		s.logTail(summary.Blobs, service, "the last lines of service "+service.Name,
			ShellWord(outcome.Name)+" --service "+service.Name)
	}
	tests, err := failedTests(summary.Blobs, outcome.Result.Reports)
	if tests.Failed > 0 {
		s.printf("  %d of %s failed:\n", tests.Failed, Count(tests.Tests, "test"))
	}
	for _, test := range tests.Failures {
		s.hang("    "+s.Mark(job.Failed)+" ",
			clipLong(printable(strings.TrimSuffix(test.Test+": "+test.Message, ": "))))
	}
	if more := tests.Failed - len(tests.Failures); more > 0 {
		s.printf("    and %d more\n", more)
	}
	if err != nil {
		s.hang("  "+s.paint(yellow, "warning:")+" ", printable(err.Error()))
	}
	s.fix(failure.Fix)
}

func (s Screen) logTail(blobs *cas.Store, step job.StepResult, title, arguments string) {
	if step.Log == nil {
		return
	}
	lines := tailOf(blobs, step)
	if lines == nil {
		return
	}
	s.hang("  ", title+" "+s.paint(dim, "(`ingot logs "+arguments+"` has all)")+":")
	for _, line := range lines {
		s.printf("    %s %s\n", s.paint(dim, "│"), clipLong(line))
	}
}

func junitFiles(blobs *cas.Store, reports *job.Bundle) (map[string]bool, error) {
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

// failedTests reads a job's JUnit reports. The error names the first that is unreadable.
func failedTests(blobs *cas.Store, reports *job.Bundle) (tests junit.Summary, err error) {
	isJUnit, err := junitFiles(blobs, reports)
	if len(isJUnit) == 0 {
		return tests, err
	}
	var unreadable error
	err = bundle.Walk(blobs, reports, func(entry archive.Entry, content io.Reader) error {
		if !isJUnit[entry.Path] {
			return nil
		}
		if err := tests.Read(content, shownTests); err != nil && unreadable == nil {
			unreadable = fmt.Errorf("%s cannot be read as JUnit XML: %w", entry.Path, err)
		}
		return nil
	})
	return tests, cmp.Or(err, unreadable)
}
