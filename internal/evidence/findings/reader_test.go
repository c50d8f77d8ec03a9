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

// samples lists reports that real tools have written. Only the details of the machine were removed from them.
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
	var reader Reader
	for _, text := range texts {
		reader.Add(kind, "report", strings.NewReader(text))
	}
	return reader.Summary()
}

// checkRefused checks that a summary holds nothing but one problem, whose cause contains a text.
func checkRefused(t *testing.T, name string, got Summary, cause string) {
	t.Helper()
	hasOnlyOneProblem := len(got.Unreadable) == 1 && cmp.Equal(got, Summary{Unreadable: got.Unreadable})
	if !hasOnlyOneProblem || !strings.Contains(got.Unreadable[0].Cause, cause) {
		t.Errorf("%.200q: got %+v, want only a problem with %q", name, got, cause)
	}
}

func TestSamplesInEachEncoding(t *testing.T) {
	toUTF16 := func(order unicode.Endianness, text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for _, test := range samples {
		text := sample(t, test.file)
		forms := map[string]string{
			"clean":       text,
			"BOM":         "\uFEFF" + text,
			"UTF-16LE":    toUTF16(unicode.LittleEndian, text),
			"UTF-16BE":    toUTF16(unicode.BigEndian, strings.Replace(text, `"UTF-8"`, `"UTF-16"`, 1)),
			"CRLF":        strings.ReplaceAll(text, "\n", "\r\n"),
			"blank lines": "\n" + strings.ReplaceAll(text, "\n", "\n \n"),
		}
		for form, saved := range forms {
			if test.kind == KindSBOM {
				test.want.SBOMs[0].Digest = digest.FromString(saved)
			}
			if diff := cmp.Diff(test.want, summarize(test.kind, saved)); diff != "" {
				t.Errorf("%s, %s: %s", test.file, form, diff)
			}
		}
	}
}

func TestDamagedSamples(t *testing.T) {
	for _, test := range samples {
		text := strings.TrimSpace(sample(t, test.file))
		for length := range len(text) {
			truncated := text[:length]
			// A Go profile that is truncated between two lines is still valid.
			if test.file == "go.cover" && strings.HasSuffix(truncated, "\n") {
				continue
			}
			name := test.file + " ending " + truncated[max(0, length-20):]
			checkRefused(t, name, summarize(test.kind, truncated), "")
		}
		checkRefused(t, test.file, summarize(test.kind, text+"\nKilled by signal 9\n"), "line ")
		checkRefused(t, test.file, summarize(test.kind, text+"\n\x00\x00\x00"), "line ")

		for _, length := range []int{len(text) / 2, len(text)} {
			failing := io.MultiReader(strings.NewReader(text[:length]), iotest.ErrReader(errors.New("bad disk")))
			var reader Reader
			reader.Add(test.kind, "report", failing)
			checkRefused(t, test.file, reader.Summary(), "bad disk")
		}
		for _, kind := range []Kind{KindJUnit, KindCoverage, KindSARIF, KindSBOM} {
			if kind != test.kind {
				checkRefused(t, test.file+" as "+string(kind), summarize(kind, text+"\n"), "")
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
		checkRefused(t, text, summarize(KindJUnit, text), cause)
	}

	got := summarize(KindJUnit, `<testsuite><testcase/></testsuite>`, `<testsuite tests="0"/>`)
	if !cmp.Equal(got, Summary{Tests: &Tests{1, 1, 0, 0}}) {
		t.Errorf("an empty suite beside another: got %+v", got)
	}
}

func TestProblemWithholdsOnlyItsKind(t *testing.T) {
	var reader Reader
	if got := reader.Summary(); !cmp.Equal(got, Summary{}) {
		t.Errorf("no report: got %+v", got)
	}
	reader.Add("files", "log", iotest.ErrReader(errors.New("it was read")))
	reader.Add(KindCoverage, "b.lcov", strings.NewReader(""))
	reader.Add(KindCoverage, "a.lcov", strings.NewReader(sample(t, "jest.lcov")))
	reader.Add(KindJUnit, "a.xml", strings.NewReader(sample(t, "jest.xml")))
	reader.Add(KindJUnit, "b.xml", strings.NewReader(sample(t, "surefire.xml")))
	reader.Add(KindSARIF, "a.sarif", strings.NewReader(sarif(`"results": []`)))
	const want = `{"tests":{"total":10,"passed":4,"failed":3,"skipped":3},` +
		`"sarif":{"errors":0,"warnings":0,"notes":0},` +
		`"unreadable":[{"path":"b.lcov","cause":"it is empty"}]}`
	if got, err := json.Marshal(reader.Summary()); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCauseIsShortAndPrintable(t *testing.T) {
	got := printableCause(errors.New("\x1b[2J\n" + strings.Repeat("é", 1000)))
	if len(got) > maxCause || !utf8.ValidString(got) || !strings.HasPrefix(got, "?[2J?é") {
		t.Errorf("got %q", got)
	}
}

// fuzzReports checks the properties that hold for any report of a kind, when it is read once and when it is read twice.
func fuzzReports(f *testing.F, kind Kind, seeds ...string) {
	for _, test := range samples {
		if test.kind == kind {
			f.Add(sample(f, test.file))
		}
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		once := summarize(kind, text)
		if len(once.Unreadable) > 0 {
			checkRefused(t, text, once, "")
			cause := once.Unreadable[0].Cause
			if cause == "" || len(cause) > maxCause || !utf8.ValidString(cause) {
				t.Errorf("the cause is %q", cause)
			}
			return
		}

		twice := summarize(kind, text, text)
		var consistent bool
		switch kind {
		case KindJUnit:
			tests := once.Tests
			doubled := Tests{2 * tests.Total, 2 * tests.Passed, 2 * tests.Failed, 2 * tests.Skipped}
			consistent = min(tests.Passed, tests.Failed, tests.Skipped) >= 0 && *twice.Tests == doubled
		case KindCoverage:
			coverage := *once.Coverage
			isFull := coverage.Total > 0 && coverage.Covered == coverage.Total
			consistent = coverage.Covered <= coverage.Total &&
				(coverage.Percent == 100) == isFull &&
				*twice.Coverage == coverage
		case KindSARIF:
			levels := once.SARIF
			consistent = *twice.SARIF == Levels{2 * levels.Errors, 2 * levels.Warnings, 2 * levels.Notes}
		case KindSBOM:
			consistent = once.SBOMs[0].Digest == digest.FromString(text)
		}
		if !consistent {
			t.Errorf("once and twice: %s", cmp.Diff(once, twice))
		}
	})
}

func FuzzJUnit(f *testing.F)    { fuzzReports(f, KindJUnit) }
func FuzzCoverage(f *testing.F) { fuzzReports(f, KindCoverage) }
func FuzzSBOM(f *testing.F)     { fuzzReports(f, KindSBOM, tagValue, cycloneXML) }
func FuzzSARIF(f *testing.F) {
	const results = `"results": [{"ruleId": "E/x"}, {"rule": {"index": 0, "toolComponent": {"index": 0}}}]`
	fuzzReports(f, KindSARIF, sarif(overrides+", "+results))
}
