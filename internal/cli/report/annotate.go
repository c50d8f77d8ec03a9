package report

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Outer reports problems and outcomes to the CI system that Ingot runs inside.
type Outer struct {
	outer.Log
	// Root is the project's folder.
	Root string
	// Path is the project's folder, relative to the top of the checkout.
	Path string
	// Sources returns the project's files that have a base name. It is nil if the project's files are not known.
	Sources func(base string) []string
	// Secrets are masked once more here, as decoding a report or dropping an escape sequence can put one together.
	Secrets *secret.Patterns
}

// Problems annotates each problem of a pipeline.
func (o Outer) Problems(problems pipeline.Problems) {
	for _, problem := range problems {
		annotation := o.annotationAt(problem.Pos)
		annotation.Warning = problem.Warning
		annotation.Message = withFix(problem.Message, problem.Fix)
		o.send(annotation)
	}
}

// Failures annotates the failed jobs of a run. Their failed tests come last, as a system shows only the first few
// annotations.
func (o Outer) Failures(summary Summary) {
	if summary.Record.Error != "" {
		o.send(outer.Annotation{Message: summary.Record.Error})
	}

	var ofTests []outer.Annotation
	for _, outcome := range summary.Record.Jobs {
		if outcome.Failure == nil {
			continue
		}
		ofJob := o.jobAnnotation(summary, outcome)
		o.send(ofJob)
		ofTests = append(ofTests, o.testAnnotations(summary.Blobs, outcome, ofJob)...)
	}
	for _, annotation := range ofTests {
		o.send(annotation)
	}
}

func (o Outer) jobAnnotation(summary Summary, outcome job.Outcome) outer.Annotation {
	lines := []string{withFix(outcome.Failure.Message, outcome.Failure.Fix)}
	lines = append(lines, o.failedStepLines(summary.Blobs, outcome)...)

	annotation := o.annotationAt(summary.failurePosition(outcome))
	annotation.Warning = outcome.Allowed
	annotation.Title = "job " + outcome.Name
	annotation.Message = strings.Join(lines, "\n")
	return annotation
}

// testAnnotations returns an annotation for each failed test of a job. A test whose failure names no file of the
// project gets the position of the job's annotation.
func (o Outer) testAnnotations(blobs *cas.Store, outcome job.Outcome, ofJob outer.Annotation) []outer.Annotation {
	var annotations []outer.Annotation
	tests, _ := readTests(blobs, outcome.Result.Reports)
	for i, test := range tests.Failures {
		annotation := ofJob
		annotation.Title = outcome.Name + ": " + test.Test
		annotation.Message = cmp.Or(test.Message, "the test failed")
		if file, line := o.locate(tests.Details[i]); file != "" {
			annotation.File = path.Join(o.Path, file)
			annotation.Line = line
			annotation.Column = 0
		}
		annotations = append(annotations, annotation)
	}
	return annotations
}

func withFix(message, fix string) string {
	if fix == "" {
		return message
	}
	return message + "\nfix: " + fix
}

// send sanitizes an annotation, and gives it to the system.
func (o Outer) send(annotation outer.Annotation) {
	annotation.Title = clipLine(o.sanitize(annotation.Title))
	annotation.Message = o.sanitize(annotation.Message)
	o.Annotate(annotation)
}

// sanitize makes text printable, and masks the secrets in it. It must come before any clipping or escaping, which
// would hide a secret from the mask.
func (o Outer) sanitize(text string) string { return o.Secrets.Mask(screen.PrintableLines(text)) }

// annotationAt returns an empty annotation at a position. For a position in a file of another repository, it takes
// the `uses` in this project that led there.
func (o Outer) annotationAt(pos pipeline.Position) outer.Annotation {
	for at := &pos; at != nil; at = at.UsedAt {
		if o.hasFile(at.File) {
			file := path.Join(o.Path, filepath.ToSlash(at.File))
			return outer.Annotation{File: file, Line: at.Line, Column: at.Column}
		}
	}
	return outer.Annotation{}
}

// hasFile reports whether a relative path names a file in the project's folder.
func (o Outer) hasFile(name string) bool {
	if !filepath.IsLocal(name) {
		return false
	}
	info, err := os.Stat(filepath.Join(o.Root, name))
	return err == nil && !info.IsDir()
}

// failedStepLines returns the sanitized end of the log of the step that failed.
func (o Outer) failedStepLines(blobs *cas.Store, outcome job.Outcome) []string {
	index := outcome.Failure.Step
	if index == nil || *index >= len(outcome.Result.Steps) {
		return nil
	}
	lines := logTail(blobs, outcome.Result.Steps[*index])
	for i, line := range lines {
		lines[i] = clipLine(o.sanitize(line))
	}
	return lines
}

// fileAndLine matches a file and a line, as the test tools of Go, Node, Java, Rust, .NET and Python write them.
var fileAndLine = regexp.MustCompile(`([\w./@+-]+\.\w+)(?::|:line |", line )(\d{1,9})`)

// locate returns the first place in the text of a test's failure that lies in the project. The file is empty if there
// is no such place.
func (o Outer) locate(failureText string) (file string, line int) {
	const maxCandidates = 20
	for _, match := range fileAndLine.FindAllStringSubmatch(failureText, maxCandidates) {
		file = o.resolveSource(match[1])
		if file != "" {
			line, _ = strconv.Atoi(match[2])
			return file, line
		}
	}
	return "", 0
}

// resolveSource returns the one file of the project that a tool can mean by a name, or "" if there are none or
// several. A tool may leave out the first folders of a relative name.
func (o Outer) resolveSource(name string) string {
	name = strings.TrimPrefix(path.Clean(name), "/workspace")
	name, isAbsolute := strings.CutPrefix(name, "/")
	if o.Sources == nil {
		if o.hasFile(name) {
			return name
		}
		return ""
	}

	var candidates []string
	for _, file := range o.Sources(path.Base(name)) {
		if file == name || !isAbsolute && strings.HasSuffix(file, "/"+name) {
			candidates = append(candidates, file)
		}
	}
	if len(candidates) != 1 {
		return ""
	}
	return candidates[0]
}
