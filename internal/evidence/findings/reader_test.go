package findings

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	"golang.org/x/text/encoding/unicode"
)

// samples are what real tools wrote, less the details of the machine.
var samples = []struct {
	file string
	kind Kind
	want Summary
}{
	// gotestsum 1.13: subtests, a skip and a panic. Then a package that fails, and its compiler error.
	{"gotestsum.xml", KindJUnit, Summary{Tests: &Tests{7, 3, 3, 1}}},
	{"gotestsum-build.xml", KindJUnit, Summary{Tests: &Tests{3, 1, 2, 0}}},
	// pytest 7.2: "3 failed, 2 passed, 1 skipped, 1 xfailed, 1 xpassed, 2 errors", one pass with a failed teardown.
	{"pytest.xml", KindJUnit, Summary{Tests: &Tests{9, 2, 5, 2}}},
	{"pytest-collect.xml", KindJUnit, Summary{Tests: &Tests{1, 0, 1, 0}}},
	// Surefire 2.22 with reruns, which its attributes count as failures.
	{"surefire.xml", KindJUnit, Summary{Tests: &Tests{6, 3, 2, 1}}},
	{"surefire-flaky.xml", KindJUnit, Summary{Tests: &Tests{2, 2, 0, 0}}},
	// jest-junit 17: a skip and a todo. Then a suite that does not load, with reportTestSuiteErrors.
	{"jest.xml", KindJUnit, Summary{Tests: &Tests{4, 1, 1, 2}}},
	{"jest-suite-errors.xml", KindJUnit, Summary{Tests: &Tests{2, 0, 2, 0}}},
	// mocha-junit-reporter 2.2, which lists no skipped test: one skip, and a suite of two. Then that suite alone.
	{"mocha.xml", KindJUnit, Summary{Tests: &Tests{5, 1, 1, 3}}},
	{"mocha-skipped.xml", KindJUnit, Summary{Tests: &Tests{2, 0, 0, 2}}},

	{"go.cover", KindCoverage, Summary{Coverage: &Coverage{6, 7, 85.71}}}, // Two packages, with -coverpkg.
	{"coveragepy.xml", KindCoverage, Summary{Coverage: &Coverage{5, 6, 83.33}}},
	{"coveragepy.lcov", KindCoverage, Summary{Coverage: &Coverage{5, 6, 83.33}}},
	{"jest-cobertura.xml", KindCoverage, Summary{Coverage: &Coverage{4, 5, 80}}},
	{"jest.lcov", KindCoverage, Summary{Coverage: &Coverage{4, 5, 80}}},
	{"jacoco.xml", KindCoverage, Summary{Coverage: &Coverage{2, 4, 50}}},

	{"golangci.sarif", KindSARIF, Summary{SARIF: &Levels{Warnings: 5}}},
	{"npm.spdx.json", KindSBOM, Summary{SBOMs: []SBOM{{Path: "report", Format: "spdx"}}}},
	{"npm.cdx.json", KindSBOM, Summary{SBOMs: []SBOM{{Path: "report", Format: "cyclonedx"}}}},
}

func sample(t testing.TB, file string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func summarize(kind Kind, texts ...string) Summary {
	var r Reader
	for _, text := range texts {
		r.Add(kind, "report", strings.NewReader(text))
	}
	return r.Summary()
}

// refused checks that a summary holds one problem, with such a cause, and nothing else.
func refused(t *testing.T, name string, got Summary, cause string) {
	t.Helper()
	if len(got.Unreadable) != 1 ||
		!strings.Contains(got.Unreadable[0].Cause, cause) || !cmp.Equal(got, Summary{Unreadable: got.Unreadable}) {
		t.Errorf("%.200q: got %+v, want only a problem with %q", name, got, cause)
	}
}

func TestSamplesHoweverSaved(t *testing.T) {
	for _, s := range samples {
		text := sample(t, s.file)
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).
			NewEncoder().String(strings.Replace(text, `"UTF-8"`, `"UTF-16"`, 1))
		for form, saved := range map[string]string{
			"clean": text, "BOM": "\uFEFF" + text, "UTF-16LE": little, "UTF-16BE": big,
			"CRLF":        strings.ReplaceAll(text, "\n", "\r\n"),
			"blank lines": "\n" + strings.ReplaceAll(text, "\n", "\n \n"),
		} {
			if s.kind == KindSBOM {
				s.want.SBOMs[0].Digest = digest.FromString(saved)
			}
			if diff := cmp.Diff(s.want, summarize(s.kind, saved)); diff != "" {
				t.Errorf("%s, %s: %s", s.file, form, diff)
			}
		}
	}
}

func TestDamagedSamples(t *testing.T) {
	for _, s := range samples {
		text := strings.TrimSpace(sample(t, s.file))
		for n := range len(text) {
			// A profile that is cut between two lines is a valid profile.
			if s.file != "go.cover" || !strings.HasSuffix(text[:n], "\n") {
				refused(t, s.file+" ending "+text[max(0, n-20):n], summarize(s.kind, text[:n]), "")
			}
		}
		refused(t, s.file, summarize(s.kind, text+"\nKilled by signal 9\n"), "line ")
		refused(t, s.file, summarize(s.kind, text+"\n\x00\x00\x00"), "line ")

		for _, n := range []int{len(text) / 2, len(text)} {
			var r Reader
			r.Add(s.kind, "report",
				io.MultiReader(strings.NewReader(text[:n]), iotest.ErrReader(errors.New("bad disk"))))
			refused(t, s.file, r.Summary(), "bad disk")
		}
		for _, kind := range []Kind{KindJUnit, KindCoverage, KindSARIF, KindSBOM} {
			if kind != s.kind {
				refused(t, s.file+" as "+string(kind), summarize(kind, text+"\n"), "")
			}
		}
	}
}

func TestJUnitProblems(t *testing.T) {
	for text, cause := range map[string]string{
		sample(t, "jest-unloaded.xml"):                        "holds a test",
		`<testsuite tests="12" failures="0"/>`:                "counts 12 tests and shows none",
		`<testsuites><testsuite tests="2"/></testsuites>`:     "counts 2 tests and shows none",
		`<testsuite failures="-1"><testcase/></testsuite>`:    `failures="-1"`,
		`<testsuite errors="18446744073709551616"/>`:          "plausible",
		`<testsuite><testcase/></testsuite><testsuite/>`:      "more follows",
		`<test-run failed="3"><test-case/></test-run>`:        "<test-run>",
		`<testsuite>` + strings.Repeat("<testsuite>", 10_000): "deep",
	} {
		refused(t, text, summarize(KindJUnit, text), cause)
	}
	if got := summarize(KindJUnit, `<testsuite><testcase/></testsuite>`, `<testsuite tests="0"/>`); !cmp.Equal(got,
		Summary{Tests: &Tests{1, 1, 0, 0}}) {
		t.Errorf("an empty suite beside another: got %+v", got)
	}
}

func TestProblemWithholdsOnlyItsKind(t *testing.T) {
	var r Reader
	if got := r.Summary(); !cmp.Equal(got, Summary{}) {
		t.Errorf("no report: got %+v", got)
	}
	r.Add("files", "log", iotest.ErrReader(errors.New("it was read")))
	r.Add(KindCoverage, "b.lcov", strings.NewReader(""))
	r.Add(KindCoverage, "a.lcov", strings.NewReader(sample(t, "jest.lcov")))
	r.Add(KindJUnit, "a.xml", strings.NewReader(sample(t, "jest.xml")))
	r.Add(KindJUnit, "b.xml", strings.NewReader(sample(t, "surefire.xml")))
	r.Add(KindSARIF, "a.sarif", strings.NewReader(sarif(`"results": []`)))
	const want = `{"tests":{"total":10,"passed":4,"failed":3,"skipped":3},"sarif":{"errors":0,"warnings":0,"notes":0},` +
		`"unreadable":[{"path":"b.lcov","cause":"it is empty"}]}`
	if got, err := json.Marshal(r.Summary()); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCauseIsShortAndPrintable(t *testing.T) {
	got := cause(errors.New("\x1b[2J\n" + strings.Repeat("é", 1000)))
	if len(got) > maxCause || !utf8.ValidString(got) || !strings.HasPrefix(got, "?[2J?é") {
		t.Errorf("got %q", got)
	}
}

// fuzz checks what holds of any report, alone and repeated.
func fuzz(f *testing.F, kind Kind, seeds ...string) {
	for _, s := range samples {
		if s.kind == kind {
			f.Add(sample(f, s.file))
		}
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := summarize(kind, text)
		if len(got.Unreadable) > 0 {
			refused(t, text, got, "")
			if cause := got.Unreadable[0].Cause; cause == "" || len(cause) > maxCause || !utf8.ValidString(cause) {
				t.Errorf("the cause is %q", cause)
			}
			return
		}
		twice := summarize(kind, text, text)
		var sound bool
		switch kind {
		case KindJUnit:
			n := got.Tests
			sound = min(n.Passed, n.Failed, n.Skipped) >= 0 && *twice.Tests == Tests{
				2 * n.Total, 2 * n.Passed, 2 * n.Failed, 2 * n.Skipped,
			}
		case KindCoverage:
			c := got.Coverage
			sound = c.Covered <= c.Total &&
				(c.Percent == 100) == (c.Total > 0 && c.Covered == c.Total) && *twice.Coverage == *c
		case KindSARIF:
			l := got.SARIF
			sound = *twice.SARIF == Levels{2 * l.Errors, 2 * l.Warnings, 2 * l.Notes}
		case KindSBOM:
			sound = got.SBOMs[0].Digest == digest.FromString(text)
		}
		if !sound {
			t.Errorf("once and twice: %s", cmp.Diff(got, twice))
		}
	})
}

func FuzzJUnit(f *testing.F)    { fuzz(f, KindJUnit) }
func FuzzCoverage(f *testing.F) { fuzz(f, KindCoverage) }
func FuzzSBOM(f *testing.F)     { fuzz(f, KindSBOM, tagValue, cycloneXML) }
func FuzzSARIF(f *testing.F) {
	fuzz(f, KindSARIF,
		sarif(overrides+`, "results": [{"ruleId": "E/x"}, {"rule": {"index": 0, "toolComponent": {"index": 0}}}]`))
}
