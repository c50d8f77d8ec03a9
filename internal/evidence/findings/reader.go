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

// Reader gathers reports. Its zero value is ready.
type Reader struct {
	tests    junit.Summary
	coverage tally
	levels   Levels
	sboms    []SBOM

	last     map[Kind]string // The path of each kind's latest report.
	spoiled  map[Kind]bool
	problems []Problem
}

// Add reads one report. One of an unknown kind is left unread.
func (r *Reader) Add(kind Kind, path string, content io.Reader) {
	var err error
	switch kind {
	case KindJUnit:
		err = r.tests.Read(content, 0)
	case KindCoverage:
		err = r.coverage.read(content)
	case KindSARIF:
		err = r.levels.read(content)
	case KindSBOM:
		var sbom SBOM
		sbom, err = readSBOM(path, content)
		if err == nil {
			r.sboms = append(r.sboms, sbom)
		}
	default:
		return
	}
	if r.last == nil {
		r.last = map[Kind]string{}
		r.spoiled = map[Kind]bool{}
	}
	r.last[kind] = path
	if err != nil {
		r.spoiled[kind] = true
		r.problems = append(r.problems, Problem{path, cause(err)})
	}
}

// Summary returns what the reports so far say. Its lists are sorted by path.
func (r *Reader) Summary() Summary {
	s := Summary{SBOMs: slices.Clone(r.sboms), Unreadable: slices.Clone(r.problems)}
	switch t := r.tests; {
	case !r.whole(KindJUnit):
	case t.Tests == 0:
		// Jest reports just this when no suite loads, and "none failed" would hold.
		s.Unreadable = append(s.Unreadable, Problem{r.last[KindJUnit], "no JUnit report of the job holds a test"})
	default:
		s.Tests = &Tests{Total: t.Tests, Passed: t.Tests - t.Failed - t.Skipped, Failed: t.Failed, Skipped: t.Skipped}
	}
	if r.whole(KindCoverage) {
		s.Coverage = r.coverage.sum()
	}
	if r.whole(KindSARIF) {
		s.SARIF = new(r.levels)
	}
	slices.SortStableFunc(s.SBOMs, func(a, b SBOM) int { return cmp.Compare(a.Path, b.Path) })
	slices.SortStableFunc(s.Unreadable, func(a, b Problem) int { return cmp.Compare(a.Path, b.Path) })
	return s
}

// whole reports whether there are reports of a kind, and all were read.
func (r *Reader) whole(kind Kind) bool {
	_, found := r.last[kind]
	return found && !r.spoiled[kind]
}

// cause makes an error, which may quote the report, fit to sign and to print.
func cause(err error) string {
	text := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, err.Error())
	if len(text) > maxCause {
		text = strings.ToValidUTF8(text[:maxCause-len("…")], "") + "…"
	}
	return text
}
