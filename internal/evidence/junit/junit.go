// Package junit counts the tests in a JUnit XML report, and finds the failed ones.
package junit

import (
	"cmp"
	"io"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/evidence/junit/xmlscan"
)

const (
	// maxClaim is the largest count that a suite may state.
	maxClaim = 100_000_000
	// jestRoot is the name that jest-junit gives a report, unless told another.
	jestRoot = "jest tests"
)

// Summary is what one or more reports say.
type Summary struct {
	// Tests includes the failed and the skipped.
	Tests   int
	Failed  int
	Skipped int
	// Failures holds the first of the failed tests. A failure that a suite
	// only counts has no name, and is not here.
	Failures []Failure
	// Details holds for each of those the start of all that is said of it, and then
	// the test's FILE:LINE if that is given. They are not printable.
	Details []string
}

// Read adds a report to the summary, and keeps up to limit failures in all.
// It streams. After an error, the summary holds the tests up to there.
func (s *Summary) Read(r io.Reader, limit int) error {
	report := reader{
		Scanner: xmlscan.New(transform.NewReader(r, unicode.BOMOverride(transform.Nop))),
		summary: s,
		limit:   limit,
	}
	if root := report.Root(); root != "testsuites" && root != "testsuite" {
		report.Failf("it holds no test suite: its root is <%.40s>", root)
	}
	report.isJest = report.Attr("name") == jestRoot
	before := s.Tests
	statesSkips := report.claim("skipped") > 0
	report.suite(false)
	// With no test shown and no word of skips, it is a report of totals only, whose outcomes are not known.
	if report.unlisted > 0 && s.Tests-before == report.unlisted && !statesSkips {
		report.Failf("a suite counts %d tests and shows none", report.unlisted)
	}
	return report.Close()
}

type reader struct {
	*xmlscan.Scanner
	summary *Summary
	limit   int
	isJest  bool
	// attempts counts the failures seen the way that suites do: Surefire's
	// include each rerun, even of a test that passed in the end.
	attempts int
	// unlisted counts the tests of the suites that show none of theirs.
	unlisted int
}

// suite reads a suite, and believes the worse of its attributes and its cases.
func (r *reader) suite(isInner bool) {
	s := r.summary
	name := r.Attr("name")
	tests := r.claim("tests")
	failures := r.claim("failures") + r.claim("errors")
	skips := r.claim("skipped")
	statesTests := r.Attr("tests") != ""
	before := *s
	attemptsBefore := r.attempts
	r.Children(func(child string) { r.member(name, child) })
	if r.Err() != nil {
		return
	}

	unseen := max(0, failures-(r.attempts-attemptsBefore))
	r.attempts += unseen
	s.Tests += unseen
	s.Failed += unseen

	cases := s.Tests - before.Tests
	skipped := s.Skipped - before.Skipped
	passed := cases - skipped - (s.Failed - before.Failed)
	if cases == 0 && tests > skips {
		if !isInner {
			r.Failf("a suite counts %d tests and shows none", tests)
		}
		// Mocha writes a suite that was skipped whole like this.
		r.unlisted += tests
		skips = tests
	}
	// Skips that are only counted are first those that have no case.
	unseen = max(0, skips-skipped)
	caseless := min(unseen, max(0, tests-cases))
	demoted := unseen - caseless
	if r.isJest && name != jestRoot && statesTests {
		// jest-junit writes a todo like a pass, but leaves it out of the count.
		demoted = max(demoted, passed-max(0, tests-failures-skips))
	}
	s.Tests += caseless
	s.Skipped += caseless + min(demoted, passed)
}

func (r *reader) member(suite, name string) {
	switch name {
	case "testsuite", "testsuites":
		r.suite(true)
	case "testcase":
		r.testCase()
	case "failure", "error":
		// Such as a suite's setup: it counts as a test of its own.
		r.attempts++
		message, detail := r.message()
		r.fail(suite, message, detail)
	case "system-out", "system-err", "properties":
	default:
		r.Children(func(child string) { r.member(suite, child) })
	}
}

func (r *reader) testCase() {
	name := testName(r.Attr("classname"), r.Attr("name"))
	var failed, skipped bool
	// CTest and GoogleTest may give the outcome in an attribute alone.
	switch cmp.Or(r.Attr("result"), r.Attr("status")) {
	case "fail", "failed", "failure", "error":
		failed = true
	case "notrun", "disabled", "skipped", "suppressed":
		skipped = true
	}
	var message, detail string
	file := r.Attr("file")
	line := cmp.Or(r.Attr("line"), "1")
	var failures, errors, reruns int
	r.Children(func(child string) {
		switch child {
		case "failure":
			failures = 1
		case "error":
			errors = 1
		case "rerunFailure", "rerunError":
			reruns++
		case "flakyFailure", "flakyError":
			r.attempts++
			return
		case "skipped":
			skipped = true
			return
		default:
			r.member(name, child)
			return
		}
		failed = true
		if message == "" {
			message, detail = r.message()
		}
	})
	switch {
	case r.Err() != nil:
	case failed:
		r.attempts += max(1, failures+errors+reruns)
		if file != "" {
			detail += "\n" + file + ":" + line
		}
		r.fail(name, message, detail)
	case skipped:
		r.summary.Tests++
		r.summary.Skipped++
	default:
		r.summary.Tests++
	}
}

// claim reads a count from an attribute. An absent one is 0.
func (r *reader) claim(attribute string) int {
	text := cmp.Or(r.Attr(attribute), "0")
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > maxClaim || len(text) >= xmlscan.MaxValue {
		r.Failf("%s=%.24q is not a plausible count", attribute, text)
		return 0
	}
	return n
}
