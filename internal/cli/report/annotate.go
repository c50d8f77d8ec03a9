package report

import (
	"cmp"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Outer tells the CI system that Ingot runs inside of mistakes and results.
type Outer struct {
	outer.Log
	// Root is the project's folder, and Path the way to it from the top of the checkout.
	Root, Path string
	// Sources returns the project's files with a base name. It is nil if they are not known.
	Sources func(base string) []string
	// Secrets are masked once more, as decoding a report or dropping an escape can put one together.
	Secrets *secret.Patterns
}

// Problems annotates each problem.
func (o Outer) Problems(problems pipeline.Problems) {
	for _, problem := range problems {
		a := o.at(problem.Pos)
		a.Warning = problem.Warning
		a.Message = withFix(problem.Message, problem.Fix)
		o.annotate(a)
	}
}

// Failures annotates failed jobs, and only then their tests, as a system shows just the first few.
func (o Outer) Failures(summary Summary) {
	if summary.Record.Error != "" {
		o.annotate(outer.Annotation{Message: summary.Record.Error})
	}
	var ofTests []outer.Annotation
	for _, outcome := range summary.Record.Jobs {
		if outcome.Failure == nil {
			continue
		}
		a := o.at(blame(summary.Plan.Job(outcome.Name), outcome.Failure))
		a.Warning = outcome.Allowed
		a.Title = "job " + outcome.Name
		a.Message = strings.Join(append([]string{withFix(outcome.Failure.Message, outcome.Failure.Fix)},
			o.failedLines(summary.Blobs, outcome)...), "\n")
		o.annotate(a)

		tests, _ := failedTests(summary.Blobs, outcome.Result.Reports)
		for i, test := range tests.Failures {
			b := a
			if file, line := o.locate(tests.Details[i]); file != "" {
				b.File = path.Join(o.Path, file)
				b.Line = line
				b.Column = 0
			}
			b.Title = outcome.Name + ": " + test.Test
			b.Message = cmp.Or(test.Message, "the test failed")
			ofTests = append(ofTests, b)
		}
	}
	for _, a := range ofTests {
		o.annotate(a)
	}
}

func withFix(message, fix string) string {
	if fix == "" {
		return message
	}
	return message + "\nfix: " + fix
}

func (o Outer) annotate(a outer.Annotation) {
	a.Title, a.Message = clipLong(o.safe(a.Title)), o.safe(a.Message)
	o.Annotate(a)
}

// safe comes before any clipping or escaping, which would hide a secret from the mask.
func (o Outer) safe(text string) string { return o.Secrets.Mask(printableLines(text)) }

// at leads from a file that another repository holds to the `uses` in this one.
func (o Outer) at(pos pipeline.Position) outer.Annotation {
	for p := &pos; p != nil; p = p.UsedAt {
		if o.has(p.File) {
			return outer.Annotation{File: path.Join(o.Path, filepath.ToSlash(p.File)), Line: p.Line, Column: p.Column}
		}
	}
	return outer.Annotation{}
}

func (o Outer) has(file string) bool {
	if !filepath.IsLocal(file) {
		return false
	}
	info, err := os.Stat(filepath.Join(o.Root, file))
	return err == nil && !info.IsDir()
}

// failedLines returns the end of the log of the step that failed.
func (o Outer) failedLines(blobs *cas.Store, outcome job.Outcome) []string {
	step := outcome.Failure.Step
	if step == nil || *step >= len(outcome.Result.Steps) || outcome.Result.Steps[*step].Log == nil {
		return nil
	}
	lines := tailOf(blobs, outcome.Result.Steps[*step])
	for i, line := range lines {
		lines[i] = clipLong(o.safe(line))
	}
	return lines
}

// tailOf returns the last lines of a step that has a log, or nil if that is gone.
func tailOf(blobs *cas.Store, step job.StepResult) []string {
	log, size, err := blobs.File(step.Log.Digest)
	if err != nil {
		return nil
	}
	defer log.Close()
	const tailSize = 64 << 10
	tail, _ := io.ReadAll(io.NewSectionReader(log, max(0, size-tailSize), tailSize))
	return lastLines(tail, failureLines)
}

// mention finds a file and a line, as the test tools of Go, Node, Java, Rust, .NET and Python write them.
var mention = regexp.MustCompile(`([\w./@+-]+\.\w+)(?::|:line |", line )(\d{1,9})`)

// locate returns the first place in a test's failure that is in the project.
func (o Outer) locate(detail string) (file string, line int) {
	const tried = 20
	for _, found := range mention.FindAllStringSubmatch(detail, tried) {
		file = o.source(found[1])
		if file != "" {
			line, _ = strconv.Atoi(found[2])
			return file, line
		}
	}
	return "", 0
}

// source returns the one file of the project that a name can mean. A tool may leave out its first folders.
func (o Outer) source(name string) string {
	name, exact := strings.CutPrefix(strings.TrimPrefix(path.Clean(name), "/workspace"), "/")
	if o.Sources == nil && o.has(name) {
		return name
	} else if o.Sources == nil {
		return ""
	}
	files := slices.DeleteFunc(o.Sources(path.Base(name)), func(file string) bool {
		return file != name && (exact || !strings.HasSuffix(file, "/"+name))
	})
	if len(files) != 1 {
		return ""
	}
	return files[0]
}
