package findings

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/ingot-ci/ingot/internal/evidence/junit"
)

// maxCause is the most bytes in a Problem's cause.
const maxCause = 200

// Reader reads the reports of one job, and sums them up. Its zero value is ready to use.
type Reader struct {
	tests    junit.Summary
	coverage coverageMerger
	levels   Levels
	sboms    []SBOM

	// lastPath holds the path of the latest report of each kind.
	lastPath map[Kind]string
	// hasProblem holds the kinds of which a report could not be read.
	hasProblem map[Kind]bool
	problems   []Problem
}

// Add reads one report. It ignores a report of an unknown kind.
func (r *Reader) Add(kind Kind, path string, content io.Reader) {
	var err error
	switch kind {
	case KindJUnit:
		err = r.tests.Read(content, 0)
	case KindCoverage:
		err = r.coverage.read(content)
	case KindSARIF:
		err = readSARIF(content, &r.levels)
	case KindSBOM:
		err = r.addSBOM(path, content)
	default:
		return
	}

	if r.lastPath == nil {
		r.lastPath = map[Kind]string{}
		r.hasProblem = map[Kind]bool{}
	}
	r.lastPath[kind] = path
	if err != nil {
		r.hasProblem[kind] = true
		r.problems = append(r.problems, Problem{Path: path, Cause: printableCause(err)})
	}
}

func (r *Reader) addSBOM(path string, content io.Reader) error {
	sbom, err := readSBOM(path, content)
	if err != nil {
		return err
	}
	r.sboms = append(r.sboms, sbom)
	return nil
}

// Summary returns the figures of the reports that have been added. Its lists are sorted by path.
func (r *Reader) Summary() Summary {
	summary := Summary{SBOMs: slices.Clone(r.sboms), Unreadable: slices.Clone(r.problems)}
	switch {
	case !r.isComplete(KindJUnit):
	case r.tests.Tests == 0:
		// Jest writes a report without tests when no suite loads. "No test failed" must not hold then.
		problem := Problem{Path: r.lastPath[KindJUnit], Cause: "no JUnit report of the job holds a test"}
		summary.Unreadable = append(summary.Unreadable, problem)
	default:
		summary.Tests = &Tests{
			Total:   r.tests.Tests,
			Passed:  r.tests.Tests - r.tests.Failed - r.tests.Skipped,
			Failed:  r.tests.Failed,
			Skipped: r.tests.Skipped,
		}
	}
	if r.isComplete(KindCoverage) {
		summary.Coverage = r.coverage.totals()
	}
	if r.isComplete(KindSARIF) {
		summary.SARIF = new(r.levels)
	}

	slices.SortStableFunc(summary.SBOMs, func(a, b SBOM) int { return cmp.Compare(a.Path, b.Path) })
	slices.SortStableFunc(summary.Unreadable, func(a, b Problem) int { return cmp.Compare(a.Path, b.Path) })
	return summary
}

// isComplete reports whether there are reports of a kind, and all of them could be read.
func (r *Reader) isComplete(kind Kind) bool {
	_, found := r.lastPath[kind]
	return found && !r.hasProblem[kind]
}

// printableCause returns an error's text in a short form that is safe to sign and to print. The error may quote
// the report, which can contain anything.
func printableCause(err error) string {
	text := strings.Map(func(char rune) rune {
		if !unicode.IsPrint(char) {
			return '?'
		}
		return char
	}, err.Error())
	if len(text) > maxCause {
		text = strings.ToValidUTF8(text[:maxCause-len("…")], "") + "…"
	}
	return text
}
